//! Cranelift's settings for the processor that this runs on.

use cranelift_codegen::isa;
use scuttle_runtime::codegen::IS_SUPPORTED;
use std::env::consts::{ARCH, OS};

pub(crate) fn isa() -> Result<isa::Builder, String> {
    let native = if IS_SUPPORTED { native() } else { None };
    native.unwrap_or_else(|| Err(format!("there is no back end for {OS} on {ARCH}")))
}

cfg_select! {
    any(
        target_os = "linux",
        target_os = "macos",
        target_os = "windows",
        target_os = "android",
        target_os = "freebsd",
        target_os = "netbsd",
        target_os = "openbsd",
        target_os = "illumos",
    ) => {
        fn native() -> Option<Result<isa::Builder, String>> {
            use cranelift_codegen::settings::Configurable;

            let mut builder = cranelift_native::builder().map_err(String::from);
            if let Ok(builder) = &mut builder
                && cfg!(target_arch = "aarch64")
            {
                // Cranelift turns this on for macOS, whose arm64 ABI does not ask for it. Stack
                // walks look up return addresses, so compiled frames must hold them as they are.
                builder
                    .set("sign_return_address", "false")
                    .expect("Cranelift has this setting");
            }
            Some(builder)
        }
    }
    _ => {
        fn native() -> Option<Result<isa::Builder, String>> {
            None
        }
    }
}
