//! One Wine server for a whole run.
//!
//! Debian's ends with each program, and the next program fails if it connects just then.

use anyhow::{Context, Result, ensure};
use std::{
    ffi::OsString,
    process::{Command, ExitStatus, Stdio},
};

/// It ends when this is dropped, or else after a quarter of an hour without work.
pub struct WineServer {
    environment: Vec<(&'static str, OsString)>,
}

impl WineServer {
    /// `environment` names the prefix, whose folder exists.
    pub fn start(environment: Vec<(&'static str, OsString)>) -> Result<Self> {
        let server = Self { environment };
        // It refuses to start if an earlier run has left one, which serves as well.
        server.run("wineserver", "-p900")?;
        // Wine's services start with the first program, and would keep its pipes open.
        let status = server.run("wine", "wineboot")?;
        ensure!(status.success(), "wine wineboot: {status}");
        Ok(server)
    }

    fn run(&self, program: &str, argument: &str) -> Result<ExitStatus> {
        let mut command = Command::new(program);
        command.arg(argument).envs(self.environment.clone());
        let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status();
        status.with_context(|| format!("cannot run {program}"))
    }
}

impl Drop for WineServer {
    fn drop(&mut self) {
        _ = self.run("wineserver", "-k");
    }
}
