//! Files that are written when the program has ended.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;

/// The file is created before the program runs, so that a bad path costs no run.
pub struct OutputFile {
    file: File,
    path: PathBuf,
    contents: &'static str,
}

impl OutputFile {
    /// Creates the file at `path`, if there is one. Messages call what goes in it `contents`.
    pub fn create(path: Option<&Path>, contents: &'static str) -> anyhow::Result<Option<Self>> {
        let Some(path) = path else { return Ok(None) };
        Ok(Some(Self {
            file: File::create(path).with_context(|| complaint(contents, path))?,
            path: path.to_owned(),
            contents,
        }))
    }

    pub fn write(&self, text: &str) -> anyhow::Result<()> {
        let written = (&self.file).write_all(text.as_bytes());
        written.with_context(|| complaint(self.contents, &self.path))
    }
}

fn complaint(contents: &str, path: &Path) -> String {
    format!("cannot write {contents} to {}", path.display())
}
