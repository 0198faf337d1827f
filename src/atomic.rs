//! Writes that either happen whole, or leave what was there.

use hwgen_compiler::{Error, Result};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

/// Follows a link, so that the link stays, and creates the folder around the path.
fn destination(path: &Path) -> io::Result<(PathBuf, tempfile::TempDir)> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let parent = path.parent().ok_or_else(|| io::Error::other("it is the root folder"))?;
    fs::create_dir_all(parent)?;
    let scratch = tempfile::Builder::new().prefix(".hwgen-").tempdir_in(parent)?;
    Ok((path, scratch))
}

pub fn write_file(path: &Path, contents: &[u8]) -> Result<()> {
    copy_to_file(path, contents)
}

pub fn copy_to_file(path: &Path, mut contents: impl io::Read) -> Result<()> {
    let mut write = || {
        // A pipe or a device cannot be replaced.
        if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return io::copy(&mut contents, &mut fs::File::create(path)?).map(drop);
        }
        let (path, scratch) = destination(path)?;
        io::copy(&mut contents, &mut fs::File::create(scratch.path().join("file"))?)?;
        fs::rename(scratch.path().join("file"), path)
    };
    write().map_err(|error| Error::io("write", path, error))
}

/// Fails as a write would, before the long work of computing what to write.
pub fn check_writable(path: &Path) -> Result<()> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_dir() => Err(Error::io("write", path, "it is a folder")),
        Ok(metadata) if !metadata.is_file() => Ok(()),
        _ => destination(path).map(drop).map_err(|error| Error::io("write", path, error)),
    }
}

/// Makes `path` a folder of these files. Entries of an earlier folder are kept if their names are neither among them
/// nor `outdated`.
pub fn write_folder(path: &Path, files: &[(PathBuf, Vec<u8>)], outdated: &[&str]) -> Result<()> {
    let write = || {
        let (path, scratch) = destination(path)?;
        let new = scratch.path().join("new");
        for (name, contents) in files {
            let file = new.join(name);
            fs::create_dir_all(file.parent().unwrap_or(&new))?;
            fs::write(file, contents)?;
        }
        if !path.exists() {
            return fs::rename(new, path);
        }
        for entry in fs::read_dir(&path)? {
            let entry = entry?;
            if !new.join(entry.file_name()).exists() && outdated.iter().all(|name| entry.file_name() != *name) {
                link_tree(&entry.path(), &new.join(entry.file_name()))?;
            }
        }
        exchange(&new, &path, &scratch.path().join("old"))
    };
    write().map_err(|error| Error::io("write", path, error))
}

fn link_tree(from: &Path, to: &Path) -> io::Result<()> {
    if !fs::symlink_metadata(from)?.is_dir() {
        return fs::hard_link(from, to).or_else(|_| fs::copy(from, to).map(drop));
    }
    fs::create_dir(to)?;
    fs::read_dir(from)?
        .try_for_each(|entry| entry.and_then(|entry| link_tree(&entry.path(), &to.join(entry.file_name()))))
}

/// In one step where the system can, and otherwise in two, by way of `aside`.
fn exchange(new: &Path, path: &Path, aside: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if rustix::fs::renameat_with(rustix::fs::CWD, new, rustix::fs::CWD, path, rustix::fs::RenameFlags::EXCHANGE).is_ok()
    {
        return Ok(());
    }
    fs::rename(path, aside)?;
    fs::rename(new, path).inspect_err(|_| _ = fs::rename(aside, path))
}
