//! Files that are written when the program has ended.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

/// A regular file, by whatever name.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Identity(u64, u64);

impl Identity {
    fn of(metadata: io::Result<Metadata>) -> Option<Self> {
        let metadata = metadata.ok().filter(Metadata::is_file)?;
        Some(Self(metadata.dev(), metadata.ino()))
    }
}

fn duplicate(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

/// Creates files before the program runs, so that a bad path costs no run.
pub struct Outputs {
    /// The files that must not be written over, and what they hold.
    in_use: Vec<(Option<Identity>, &'static str)>,
}

impl Outputs {
    /// For a run of the program at `input`, if there is one.
    pub fn beside(input: Option<&Path>) -> Self {
        let input = input.and_then(|path| Identity::of(fs::metadata(path)));
        let stdin = Identity::of(duplicate(io::stdin()).and_then(|it| it.metadata()));
        Self {
            in_use: vec![(input, "the program"), (stdin, "the standard input")],
        }
    }

    /// Creates the file at `path`, if there is one; `-` is standard output. Messages call what goes
    /// in it `contents`.
    pub fn create(
        &mut self,
        path: Option<&Path>,
        contents: &'static str,
    ) -> Result<Option<OutputFile>> {
        let Some(path) = path else { return Ok(None) };
        let file = self
            .open(path, contents)
            .with_context(|| complaint(contents, path))?;
        let path = path.to_owned();
        Ok(Some(OutputFile {
            file,
            path,
            contents,
        }))
    }

    fn open(&mut self, path: &Path, contents: &'static str) -> Result<File> {
        if path == Path::new("-") {
            return Ok(duplicate(io::stdout())?);
        }
        // With the option's value left out, the program takes its place.
        let is_program = path
            .extension()
            .is_some_and(|it| it == "lua" || it == "sir");
        ensure!(!is_program, "that is the name of a program");
        let file = File::options().create(true).append(true).open(path)?;
        let identity = Identity::of(file.metadata());
        if identity.is_none() {
            return Ok(file);
        }
        // Through a descriptor of its own, it would write over what the program prints.
        let mut streams = [duplicate(io::stdout()), duplicate(io::stderr())]
            .into_iter()
            .flatten();
        if let Some(stream) = streams.find(|it| Identity::of(it.metadata()) == identity) {
            return Ok(stream);
        }
        if let Some((_, other)) = self.in_use.iter().find(|(it, _)| *it == identity) {
            bail!("that file is for {other}");
        }
        self.in_use.push((identity, contents));
        file.set_len(0)?;
        Ok(file)
    }
}

pub struct OutputFile {
    file: File,
    path: PathBuf,
    contents: &'static str,
}

impl OutputFile {
    pub fn write(&self, text: &str) -> Result<()> {
        let written = (&self.file).write_all(text.as_bytes());
        written.with_context(|| complaint(self.contents, &self.path))
    }
}

fn complaint(contents: &str, path: &Path) -> String {
    format!("cannot write {contents} to {}", path.display())
}
