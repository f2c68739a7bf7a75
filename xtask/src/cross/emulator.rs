//! Linking for another platform, and running its programs here.

use super::{toolchain::tools_dir, wine_server::WineServer};
use crate::{files, process};
use anyhow::{Result, ensure};
use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
};

pub const LINUX_ON_ARM: &str = "aarch64-unknown-linux-gnu";
pub const WINDOWS: &str = "x86_64-pc-windows-gnu";

const ARM_LIBRARIES: &str = "/usr/aarch64-linux-gnu";

/// Rust's `std` takes random bytes from a library that Wine 8 lacks.
const PROCESS_PRNG: &str = "\
unsigned char SystemFunction036(void *, unsigned long);
__declspec(dllexport) int ProcessPrng(void *bytes, unsigned long long size) {
    return SystemFunction036(bytes, size);
}
";

pub struct Emulator {
    linker: &'static str,
    runner: &'static str,
    /// Of the programs that it runs.
    extension: &'static str,
    /// What C's standard output writes for `\n`.
    pub line_end: &'static str,
    /// Where building and running take the least time together.
    opt_level: &'static str,
    environment: Vec<(&'static str, OsString)>,
    server: Option<WineServer>,
}

impl Emulator {
    /// `None` if `triple` has none.
    pub fn of(triple: &str) -> Result<Option<Self>> {
        match triple {
            LINUX_ON_ARM => Self::qemu().map(Some),
            WINDOWS => Self::wine().map(Some),
            _ => Ok(None),
        }
    }

    fn qemu() -> Result<Self> {
        let qemu = Self {
            linker: "aarch64-linux-gnu-gcc",
            runner: "qemu-aarch64",
            extension: "",
            line_end: "\n",
            opt_level: "1",
            environment: vec![("QEMU_LD_PREFIX", ARM_LIBRARIES.into())],
            server: None,
        };
        let packages = "qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross";
        qemu.require_programs(packages)?;
        ensure!(
            Path::new(ARM_LIBRARIES).join("lib/libc.so").exists(),
            "{ARM_LIBRARIES} has no C library. On Debian: apt-get install {packages}"
        );
        Ok(qemu)
    }

    fn wine() -> Result<Self> {
        let libraries = tools_dir()?.join("wine-libraries");
        let prefix = tools_dir()?.join("wine");
        let mut wine = Self {
            linker: "x86_64-w64-mingw32-gcc",
            runner: "wine",
            extension: "exe",
            line_end: "\r\n",
            opt_level: "0",
            environment: vec![
                ("WINEPREFIX", prefix.clone().into()),
                ("WINEPATH", libraries.clone().into()),
                ("WINEDEBUG", "-all".into()),
                // Or Wine offers to download .NET and a browser, and waits in a crash dialog.
                ("WINEDLLOVERRIDES", "mscoree,mshtml,winedbg.exe=".into()),
            ],
            server: None,
        };
        wine.require_programs("wine wine64 gcc-mingw-w64-x86-64-win32")?;

        files::create_dir(&libraries)?;
        let source = libraries.join("bcryptprimitives.c");
        files::write(&source, PROCESS_PRNG)?;
        let mut compiler = Command::new(wine.linker);
        compiler.arg(&source).args(["-shared", "-ladvapi32", "-o"]);
        process::run(compiler.arg(source.with_extension("dll")))?;

        files::create_dir(&prefix)?;
        wine.server = Some(WineServer::start(wine.environment.clone())?);
        Ok(wine)
    }

    fn require_programs(&self, packages: &str) -> Result<()> {
        let dirs: Vec<PathBuf> =
            env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
        for program in [self.linker, self.runner] {
            ensure!(
                dirs.iter().any(|dir| dir.join(program).is_file()),
                "{program} is not installed. On Debian: apt-get install {packages}"
            );
        }
        Ok(())
    }

    /// Makes `cargo` link and run the programs of `triple` with this.
    pub fn configure(&self, cargo: &mut Command, triple: &str) {
        let prefix = format!("CARGO_TARGET_{}", triple.to_uppercase().replace('-', "_"));
        cargo.env(format!("{prefix}_LINKER"), self.linker);
        cargo.env(format!("{prefix}_RUNNER"), self.runner);
        cargo.env("CARGO_PROFILE_CROSS_OPT_LEVEL", self.opt_level);
        cargo.envs(self.environment.clone());
    }

    /// Runs `program`, whose extension may be left out.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(self.runner);
        command.arg(program.with_extension(self.extension));
        command.envs(self.environment.clone());
        command
    }
}
