//! Writing a backup, and opening one. Nothing is believed until all of it has been read.

use std::fs::File;
use std::io::{
    BufRead, BufReader, Read, Seek, Write, {self},
};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;
use windlass_api::Recipient;
use windlass_system::files;
use windlass_system::keys::Hasher;

use crate::Key;

const RECORD: &str = "backup.json";
/// The name of etcd's snapshot, which every backup has.
pub const SNAPSHOT: &str = "etcd.db";

/// A backup that is whole. Its files last as long as this does.
pub struct Opened<T> {
    /// Its record.
    pub contents: T,
    /// Its files, each by its name.
    pub folder: TempDir,
}

/// A snapshot of etcd ends with the digest of the rest of it.
fn verify_snapshot(path: &Path) -> Result<()> {
    let (mut file, mut hasher, mut digest) = (
        File::open(path).context("it has no snapshot")?,
        Hasher::default(),
        [0; 32],
    );
    let length = file
        .metadata()?
        .len()
        .checked_sub(32)
        .context("its snapshot is empty")?;
    io::copy(&mut Read::take(&mut file, length), &mut hasher)?;
    file.read_exact(&mut digest)?;
    ensure!(
        hasher.finish().0 == digest,
        "its snapshot does not have the digest that etcd gave it"
    );
    Ok(())
}

/// Writes a backup of a snapshot and `others`, which are known by their file names. Without a recipient it is plain.
pub fn seal(
    to: &File,
    recipient: Option<&Recipient>,
    record: &impl Serialize,
    snapshot: &Path,
    others: &[PathBuf],
) -> Result<()> {
    verify_snapshot(snapshot)?;
    let Some(recipient) = recipient else {
        return pack(to, record, snapshot, others);
    };
    let recipient: age::x25519::Recipient = recipient
        .to_string()
        .parse()
        .map_err(|why| anyhow!("the recipient is mistyped: {why}"))?;
    let mut sealed =
        age::Encryptor::with_recipients([&recipient as _].into_iter())?.wrap_output(to)?;
    pack(&mut sealed, record, snapshot, others)?;
    Ok(sealed.finish().map(drop)?)
}

fn pack(
    to: impl Write,
    record: &impl Serialize,
    snapshot: &Path,
    others: &[PathBuf],
) -> Result<()> {
    let mut packed = zstd::Encoder::new(to, 0)?;
    packed.include_checksum(true)?;
    let (mut tar, record, mut header) = (
        tar::Builder::new(packed),
        files::encode(record)?,
        tar::Header::new_gnu(),
    );
    header.set_size(record.len() as u64);
    header.set_mode(files::PRIVATE);
    tar.append_data(&mut header, RECORD, &record[..])?;
    tar.append_path_with_name(snapshot, SNAPSHOT)?;
    for other in others {
        tar.append_path_with_name(other, other.file_name().unwrap_or_default())?;
    }
    Ok(tar.into_inner()?.finish().map(drop)?)
}

/// Unpacks a backup into a new folder in `scratch`. With a key, one that is not encrypted is refused.
pub fn open<T: DeserializeOwned>(
    mut file: &File,
    key: Option<&Key>,
    scratch: &Path,
) -> Result<Opened<T>> {
    file.rewind()?;
    let (mut file, folder) = (
        BufReader::new(file),
        tempfile::Builder::new()
            .permissions(private())
            .tempdir_in(scratch)?,
    );
    let damaged =
        |error: &dyn std::fmt::Display| anyhow!("it is cut short or has been altered ({error})");
    let plain: Box<dyn Read> = match (key, file.fill_buf()?.starts_with(b"age-encryption.org/")) {
        (Some(key), true) => {
            match age::Decryptor::new_buffered(file)
                .and_then(|it| it.decrypt([&key.0 as _].into_iter()))
            {
                Ok(plain) => Box::new(plain),
                Err(age::DecryptError::NoMatchingKeys) => bail!("it was made for another key"),
                Err(error) => return Err(damaged(&error)),
            }
        }
        (None, true) => {
            bail!(
                "it is encrypted; give its key with --key. The hub's own is hub/backup.key in the state folder"
            )
        }
        (Some(_), false) => bail!("it is not an encrypted backup"),
        (None, false) => Box::new(file),
    };
    unpack(plain, folder.path()).map_err(|error| match error.kind() {
        io::ErrorKind::StorageFull => {
            anyhow!("there is no room to unpack it in {}", scratch.display())
        }
        _ => damaged(&error),
    })?;
    verify_snapshot(&folder.path().join(SNAPSHOT))?;
    let contents =
        files::decode(&std::fs::read(folder.path().join(RECORD)).context("it has no record")?)?;
    Ok(Opened { contents, folder })
}

fn private() -> std::fs::Permissions {
    std::os::unix::fs::PermissionsExt::from_mode(0o700)
}

fn unpack(plain: impl Read, folder: &Path) -> io::Result<()> {
    let mut tar = tar::Archive::new(zstd::Decoder::new(plain)?);
    for entry in tar.entries()? {
        let mut entry = entry?;
        // Whatever it calls itself, it becomes a plain file in the folder.
        let name = entry
            .path()?
            .file_name()
            .map(PathBuf::from)
            .ok_or(io::ErrorKind::InvalidData)?;
        io::copy(&mut entry, &mut File::create_new(folder.join(name))?)?;
    }
    // The checksums come at the very end.
    io::copy(&mut tar.into_inner(), &mut io::sink()).map(drop)
}

/// Writes an encrypted backup as the plain one that it holds.
pub fn decrypt(mut file: &File, key: &Key, mut plain: impl Write) -> Result<()> {
    file.rewind()?;
    let mut opened =
        age::Decryptor::new_buffered(BufReader::new(file))?.decrypt([&key.0 as _].into_iter())?;
    Ok(io::copy(&mut opened, &mut plain).map(drop)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backup_opens_only_whole_and_with_its_key() {
        let (scratch, key) = (tempfile::tempdir().unwrap(), Key::generate());
        let (snapshot, path) = (
            scratch.path().join("snapshot"),
            scratch.path().join("backup"),
        );
        let data = Vec::from_iter(
            (0..4000u32).flat_map(|number| windlass_system::keys::sha256(&number.to_le_bytes()).0),
        );
        std::fs::write(
            &snapshot,
            [&data[..], &windlass_system::keys::sha256(&data).0].concat(),
        )
        .unwrap();
        seal(
            &File::create(&path).unwrap(),
            Some(&key.recipient().unwrap()),
            &"a secret",
            &snapshot,
            &[],
        )
        .unwrap();
        let whole = std::fs::read(&path).unwrap();
        let opens = |bytes: &[u8], key| {
            std::fs::write(&path, bytes).unwrap();
            open::<String>(&File::open(&path).unwrap(), key, scratch.path())
                .map(|it| it.contents)
                .map_err(|it| it.to_string())
        };
        assert_eq!(opens(&whole, Some(&key)).unwrap(), "a secret");
        let other = Key::generate();
        assert_eq!(
            opens(&whole, Some(&other)).unwrap_err(),
            "it was made for another key"
        );
        assert!(
            opens(&whole, None).is_err()
                && opens(&[&whole[..], b"x"].concat(), Some(&key)).is_err()
        );
        for at in (0..whole.len())
            .step_by(9973)
            .chain([30, 150, whole.len() - 1])
        {
            let mut altered = whole.clone();
            altered[at] ^= 1;
            assert!(
                opens(&altered, Some(&key)).is_err() && opens(&whole[..at], Some(&key)).is_err(),
                "{at}"
            );
        }

        std::fs::write(&snapshot, data).unwrap();
        assert!(seal(&File::create(&path).unwrap(), None, &"", &snapshot, &[]).is_err());
    }
}
