//! Files and folders, with errors that name them.

use anyhow::{Context, Result, ensure};
use std::{
    fs,
    path::{Path, PathBuf},
};

/// The text of a file.
pub fn read(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// Writes a file.
pub fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

/// Creates `dir` and its parents, as far as they are missing.
pub fn create_dir(dir: &Path) -> Result<()> {
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))
}

/// Makes `dir` a folder with nothing in it.
pub fn empty_dir(dir: &Path) -> Result<()> {
    if dir.exists() {
        fs::remove_dir_all(dir).with_context(|| format!("cannot remove {}", dir.display()))?;
    }
    create_dir(dir)
}

/// The files in `dir` that have `extension`, in order.
pub fn list(dir: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(dir).with_context(|| format!("cannot list {}", dir.display()))?;
    let mut paths = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|it| it == extension));
    paths.sort();
    Ok(paths)
}

/// A file's name without its extension.
pub fn stem(path: &Path) -> String {
    path.file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

/// `path` as an absolute path, since programs run in folders of their own.
pub fn existing(path: &Path) -> Result<PathBuf> {
    let absolute = path.canonicalize();
    absolute.with_context(|| format!("cannot find {}", path.display()))
}

/// The folder of `checkout` that holds `marker`: its subfolder `within`, or itself.
pub fn suite_dir(checkout: &Path, within: &str, marker: &str) -> Result<PathBuf> {
    let checkout = existing(checkout)?;
    let inner = checkout.join(within);
    let dir = if inner.is_dir() { inner } else { checkout };
    ensure!(
        dir.join(marker).is_file(),
        "{} has no {marker}",
        dir.display()
    );
    Ok(dir)
}
