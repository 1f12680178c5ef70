//! Files that survive a power cut.
//!
//! What root creates here takes the owner of the folder that it is in. So a user's state and cache folders stay the
//! user's under sudo, and a control plane's folder stays readable by the user that it runs as.

use std::fs::{
    File, Permissions, {self},
};
use std::io::{ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

/// The mode of a file that only its owner may read.
pub const PRIVATE: u32 = 0o600;
/// The mode of a file that anyone may read.
pub const PUBLIC: u32 = 0o644;

fn parent_of(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

/// Gives `path` to the owner of its folder, when root has made it.
pub fn inherit_owner(path: &Path) -> std::io::Result<()> {
    let parent = fs::metadata(parent_of(path))?;
    if rustix::process::geteuid().is_root() {
        lchown(path, Some(parent.uid()), Some(parent.gid()))
    } else {
        Ok(())
    }
}

/// Makes a folder, and any above it, whatever the umask. One that exists is left as it is.
pub fn create_dir(path: &Path, mode: u32) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    create_dir(parent_of(path), 0o755)?;
    let created = match fs::DirBuilder::new().mode(mode).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && path.is_dir() => return Ok(()),
        created => created,
    };
    created
        .and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode)))
        .and_then(|()| inherit_owner(path))
        .and_then(|()| File::open(parent_of(path))?.sync_all())
        .with_context(|| format!("cannot create {}", path.display()))
}

/// A file that will become `path` when it is passed to [`commit`].
pub fn draft(path: &Path) -> Result<NamedTempFile> {
    create_dir(parent_of(path), 0o755)?;
    NamedTempFile::new_in(parent_of(path))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Puts a draft in place: all of it, or none.
pub fn commit(draft: NamedTempFile, path: &Path, mode: u32) -> Result<()> {
    let commit = || {
        draft
            .as_file()
            .set_permissions(Permissions::from_mode(mode))?;
        inherit_owner(draft.path())?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        File::open(parent_of(path))?.sync_all()
    };
    commit().with_context(|| format!("cannot write {}", path.display()))
}

/// Replaces a file's content at once. A file that already has that content is not touched.
pub fn write(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    if fs::read(path).is_ok_and(|present| present == content.as_ref()) {
        return Ok(());
    }
    let mut draft = draft(path)?;
    draft
        .write_all(content.as_ref())
        .with_context(|| format!("cannot write {}", path.display()))?;
    commit(draft, path, mode)
}

/// Reads a file as text.
pub fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Opens a file to add to, making it if need be.
pub fn append(path: &Path, mode: u32) -> Result<File> {
    create_dir(parent_of(path), 0o755)?;
    let file = File::options()
        .append(true)
        .read(true)
        .create(true)
        .mode(mode)
        .open(path);
    file.and_then(|file| inherit_owner(path).map(|()| file))
        .with_context(|| format!("cannot open {}", path.display()))
}

/// Removes a file or a whole folder. One that is not there counts as removed.
pub fn remove(path: &Path) -> Result<()> {
    let is_dir = fs::symlink_metadata(path).is_ok_and(|metadata| metadata.is_dir());
    match if is_dir {
        fs::remove_dir_all(path)
    } else {
        fs::remove_file(path)
    } {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot remove {}", path.display()))
        }
        _ => Ok(()),
    }
}

/// Every mount point at or below `folder`, the newest first.
pub fn mounts_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let Ok(folder) = folder.canonicalize() else {
        return Ok(Vec::new());
    };
    let unescaped = |point: &str| {
        point
            .replace(r"\040", " ")
            .replace(r"\011", "\t")
            .replace(r"\012", "\n")
            .replace(r"\134", "\\")
    };
    let table = String::from_utf8_lossy(&fs::read("/proc/self/mounts")?).into_owned();
    let points = table
        .lines()
        .rev()
        .filter_map(|line| line.split(' ').nth(1))
        .map(|point| PathBuf::from(unescaped(point)));
    Ok(points.filter(|point| point.starts_with(&folder)).collect())
}

/// What is in a folder. One that cannot be read holds nothing.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect()
}

/// The free bytes and the size of the file system that `path` is on. What is kept for root alone is not free.
pub fn space(path: &Path) -> Result<(u64, u64)> {
    let disk = rustix::fs::statvfs(path)
        .with_context(|| format!("cannot measure the disk of {}", path.display()))?;
    Ok((disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize))
}

/// The last lines of a log, from its last megabyte. Its folder may be another user's, so no link is followed.
pub fn tail(path: &Path, lines: usize) -> Result<Vec<String>> {
    use rustix::fs::{Mode, OFlags};
    let opened = rustix::fs::open(
        path,
        OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::empty(),
    );
    let mut file = File::from(opened.with_context(|| format!("cannot read {}", path.display()))?);
    let metadata = file.metadata()?;
    anyhow::ensure!(
        metadata.is_file() && metadata.nlink() <= 1,
        "{} is not a plain file",
        path.display()
    );
    let start = file.seek(SeekFrom::Start(metadata.len().saturating_sub(1 << 20)))?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let whole: Vec<_> = text.lines().skip(usize::from(start > 0)).collect();
    Ok(whole[whole.len().saturating_sub(lines)..]
        .iter()
        .map(|line| line.to_string())
        .collect())
}

/// The version of every JSON record that Windlass stores.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Record<T> {
    version: u32,
    data: T,
}

/// A value as a versioned record.
pub fn encode(data: &impl Serialize) -> Result<Vec<u8>> {
    Ok(serde_json::to_vec_pretty(&Record {
        version: VERSION,
        data,
    })?)
}

/// The value in a versioned record.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let Record::<serde::de::IgnoredAny> { version, .. } = serde_json::from_slice(bytes)?;
    ensure!(
        version == VERSION,
        "it has format version {version}; use the Windlass that wrote it, or a newer one"
    );
    Ok(serde_json::from_slice::<Record<T>>(bytes)?.data)
}

/// Stores a value as a versioned record that only its owner may read.
pub fn save(path: &Path, data: &impl Serialize) -> Result<()> {
    write(path, encode(data)?, PRIVATE)
}

/// The value that [`save`] stored, if it did. A damaged record is an error, never an absence.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read
            .map_err(Into::into)
            .and_then(|bytes| decode(&bytes))
            .map(Some),
    }
    .with_context(|| format!("cannot read {}", path.display()))
}

/// The stored value, or else a new one, which is stored before it is returned.
pub fn load_or_save<T: Serialize + DeserializeOwned>(
    path: &Path,
    make: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if let Some(stored) = load(path)? {
        return Ok(stored);
    }
    let made = make()?;
    save(path, &made)?;
    Ok(made)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn log_that_is_a_link_is_not_read() {
        let folder = tempfile::tempdir().unwrap();
        let [key, soft, hard] = ["key", "soft", "hard"].map(|name| folder.path().join(name));
        std::fs::write(&key, "secret\n").unwrap();
        std::os::unix::fs::symlink(&key, &soft).unwrap();
        assert_eq!(
            (tail(&key, 1).unwrap(), tail(&soft, 1).ok()),
            (vec!["secret".into()], None)
        );
        std::fs::hard_link(&key, &hard).unwrap();
        assert!(tail(&hard, 1).is_err());
    }

    #[test]
    fn damaged_or_newer_record_is_an_error_not_an_absence() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("deep/record.json");
        assert_eq!(load::<u32>(&path).unwrap(), None);
        save(&path, &7).unwrap();
        assert_eq!(load_or_save(&path, || Ok(8)).unwrap(), 7);
        fs::write(&path, "{\"vers").unwrap();
        assert!(load_or_save(&path, || Ok(8)).is_err());
        fs::write(&path, r#"{"version": 2, "data": "other"}"#).unwrap();
        assert!(format!("{:#}", load::<u32>(&path).unwrap_err()).contains("format version 2"));
    }
}
