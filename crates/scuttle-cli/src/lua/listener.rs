//! What `--remarks` and `--perf-map` write.

use std::fs::File;
use std::io::Write;

use anyhow::Context;
use scuttle_lua_jit::{Listener, Remark};

pub struct Reporter {
    perf_map: Option<File>,
}

impl Reporter {
    pub fn new(perf_map: bool) -> anyhow::Result<Self> {
        // `perf` looks nowhere else.
        let path = format!("/tmp/perf-{}.map", std::process::id());
        let file = perf_map.then(|| File::create(&path)).transpose();
        Ok(Self {
            perf_map: file.with_context(|| format!("cannot write {path}"))?,
        })
    }
}

impl Listener for Reporter {
    fn remarks(&self, name: &str, remarks: &[Remark]) {
        let mut lines: Vec<(String, usize)> = Vec::new();
        for remark in remarks {
            let place = remark
                .subject
                .first()
                .map(ToString::to_string)
                .unwrap_or_default();
            let cause = remark
                .cause
                .as_ref()
                .map(|cause| format!(" ({cause})"))
                .unwrap_or_default();
            let line = format!(
                "{place}: {} {}: {}{cause}",
                remark.pass, remark.fate, remark.reason
            );
            match lines.iter_mut().find(|(known, _)| *known == line) {
                Some((_, copies)) => *copies += 1,
                None => lines.push((line, 1)),
            }
        }
        let mut text = format!("compiled {name}\n");
        for (line, copies) in lines {
            text += &if copies == 1 {
                format!("  {line}\n")
            } else {
                format!("  {line} [{copies} copies]\n")
            };
        }
        // A closed standard error is no reason to stop the program.
        std::io::stderr().write_all(text.as_bytes()).ok();
    }

    fn installed(&self, name: &str, bytes: &[u8]) {
        if let Some(mut file) = self.perf_map.as_ref() {
            let line = format!("{:x} {:x} {name}\n", bytes.as_ptr().addr(), bytes.len());
            file.write_all(line.as_bytes()).ok();
        }
    }
}
