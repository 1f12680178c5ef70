//! Writing a backup, and opening one. Nothing is believed until all of it has been read.

use std::fs::{File, Permissions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;
use windlass_api::Recipient;
use windlass_linux::{Context, files};
use windlass_pki::keys::digest_of;

use crate::{Error, Key, Result};

/// The end of every backup's name.
pub const EXTENSION: &str = ".backup";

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
    let mut file = File::open(path).context("it has no snapshot")?;
    let length = file.metadata()?.len().checked_sub(32);
    let (found, _) = digest_of((&file).take(length.context("its snapshot is empty")?))?;
    let mut stated = [0; 32];
    file.read_exact(&mut stated)?;
    if found.0 != stated {
        return Err(Error::DamagedSnapshot);
    }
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
    let recipient = recipient.to_string().parse::<age::x25519::Recipient>();
    let recipient = recipient.map_err(|why| Error::Recipient(why.to_string()))?;
    let mut sealed =
        age::Encryptor::with_recipients([&recipient as _].into_iter())?.wrap_output(to)?;
    pack(&mut sealed, record, snapshot, others)?;
    sealed.finish()?;
    Ok(())
}

fn pack(
    to: impl Write,
    record: &impl Serialize,
    snapshot: &Path,
    others: &[PathBuf],
) -> Result<()> {
    let mut packed = zstd::Encoder::new(to, 0)?;
    packed.include_checksum(true)?;
    let mut tar = tar::Builder::new(packed);
    let record = files::encode(record)?;
    let mut header = tar::Header::new_gnu();
    header.set_size(record.len() as u64);
    header.set_mode(files::PRIVATE);
    tar.append_data(&mut header, RECORD, &record[..])?;
    tar.append_path_with_name(snapshot, SNAPSHOT)?;
    for other in others {
        tar.append_path_with_name(other, other.file_name().unwrap_or_default())?;
    }
    tar.into_inner()?.finish()?;
    Ok(())
}

/// Unpacks a backup into a new folder in `scratch`. With a key, one that is not encrypted is refused.
pub fn open<T: DeserializeOwned>(
    mut file: &File,
    key: Option<&Key>,
    scratch: &Path,
) -> Result<Opened<T>> {
    file.rewind()?;
    let mut file = BufReader::new(file);
    let folder = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(scratch)?;
    let is_encrypted = file.fill_buf()?.starts_with(b"age-encryption.org/");
    let unpacked = match key {
        Some(key) if is_encrypted => match decrypted(file, key) {
            Ok(plain) => unpack(plain, folder.path()),
            Err(age::DecryptError::NoMatchingKeys) => return Err(Error::WrongKey),
            Err(error) => return Err(Error::Damaged(error.to_string())),
        },
        Some(_) => return Err(Error::NotEncrypted),
        None if is_encrypted => return Err(Error::NeedsKey),
        None => unpack(file, folder.path()),
    };
    unpacked.map_err(|error| match error.kind() {
        ErrorKind::StorageFull => Error::NoRoomToUnpack(scratch.into()),
        _ => Error::Damaged(error.to_string()),
    })?;
    verify_snapshot(&folder.path().join(SNAPSHOT))?;
    let record = std::fs::read(folder.path().join(RECORD)).context("it has no record")?;
    let contents = files::decode(&record)?;
    Ok(Opened { contents, folder })
}

fn decrypted(sealed: impl BufRead, key: &Key) -> Result<impl Read, age::DecryptError> {
    age::Decryptor::new_buffered(sealed)?.decrypt([&key.0 as _].into_iter())
}

fn unpack(plain: impl Read, folder: &Path) -> io::Result<()> {
    let mut tar = tar::Archive::new(zstd::Decoder::new(plain)?);
    for entry in tar.entries()? {
        let mut entry = entry?;
        // Whatever it calls itself, it becomes a plain file in the folder.
        let path = entry.path()?.into_owned();
        let name = path.file_name().ok_or(ErrorKind::InvalidData)?;
        io::copy(&mut entry, &mut File::create_new(folder.join(name))?)?;
    }
    // The checksums come at the very end.
    io::copy(&mut tar.into_inner(), &mut io::sink()).map(drop)
}

/// Writes an encrypted backup as the plain one that it holds.
pub fn decrypt(mut file: &File, key: &Key, mut plain: impl Write) -> Result<()> {
    file.rewind()?;
    io::copy(&mut decrypted(BufReader::new(file), key)?, &mut plain)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use windlass_pki::keys::sha256;

    use super::*;

    #[test]
    fn backup_opens_only_whole_and_with_its_key() {
        let scratch = tempfile::tempdir().unwrap();
        let key = Key::generate();
        let [snapshot, path] = ["snapshot", "backup"].map(|name| scratch.path().join(name));
        let data = Vec::from_iter((0..4000u32).flat_map(|number| sha256(&number.to_le_bytes()).0));
        std::fs::write(&snapshot, [&data[..], &sha256(&data).0].concat()).unwrap();
        let file = File::create(&path).unwrap();
        let recipient = key.recipient().unwrap();
        seal(&file, Some(&recipient), &"a secret", &snapshot, &[]).unwrap();
        let whole = std::fs::read(&path).unwrap();
        let opens = |bytes: &[u8], key| {
            std::fs::write(&path, bytes).unwrap();
            open::<String>(&File::open(&path).unwrap(), key, scratch.path())
                .map(|opened| opened.contents)
                .map_err(|error| error.to_string())
        };
        assert_eq!(opens(&whole, Some(&key)).unwrap(), "a secret");
        let other = Key::generate();
        assert_eq!(
            opens(&whole, Some(&other)).unwrap_err(),
            "it was made for another key"
        );
        assert!(opens(&whole, None).is_err());
        assert!(opens(&[&whole[..], b"x"].concat(), Some(&key)).is_err());
        for at in (0..whole.len())
            .step_by(9973)
            .chain([30, 150, whole.len() - 1])
        {
            let mut altered = whole.clone();
            altered[at] ^= 1;
            assert!(opens(&altered, Some(&key)).is_err(), "{at}");
            assert!(opens(&whole[..at], Some(&key)).is_err(), "{at}");
        }

        std::fs::write(&snapshot, data).unwrap();
        assert!(seal(&File::create(&path).unwrap(), None, &"", &snapshot, &[]).is_err());
    }
}
