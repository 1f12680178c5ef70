//! A folder or a bucket, in which files are put whole or not at all.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use futures::TryStreamExt;
use object_store::aws::AmazonS3;
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt, WriteMultipart};
use windlass_api::protocol::Disk;
use windlass_api::{Digest, Location};
use windlass_linux::{Context, Failure, files};
use windlass_pki::keys::{Hasher, digest_of};

use crate::{Access, Error, Result};

/// A hub writes clusters' backups only into a folder that holds this file.
pub const MARKER: &str = ".windlass-backups";

/// Fails if this many more bytes in `folder` would crowd the store, which may be on the same disk.
pub fn check_room(folder: &Path, bytes: u64) -> Result<()> {
    files::create_dir(folder, 0o700)?;
    let (free, size) = files::space(folder)?;
    let wanted = bytes + Disk::LOW.min(size / 10);
    if free < wanted {
        return Err(Error::NoRoomToStore(folder.into(), wanted / 1_000_000));
    }
    Ok(())
}

/// Reaches locations. One in a bucket takes an [`Access`].
pub struct Storage(pub Option<Access>);

enum Target<'l> {
    File(&'l Path),
    Object(AmazonS3, Key),
}

/// The text of a bucket's error holds its causes already, so it is not kept as a source.
fn cannot(verb: &str, location: &Location, error: impl Display) -> Error {
    Failure::new(format!("cannot {verb} {location}: {error:#}")).into()
}

impl Storage {
    fn target<'l>(&self, location: &'l Location) -> Result<Target<'l>> {
        match location {
            Location::Folder(path) => Ok(Target::File(path)),
            Location::S3 { bucket, key } => {
                let Access(builder) = self.0.as_ref().context("there are no credentials for S3")?;
                let bucket = builder.clone().with_bucket_name(bucket).build()?;
                let key = Key::parse(key).map_err(object_store::Error::from)?;
                Ok(Target::Object(bucket, key))
            }
        }
    }

    /// Stores a file, and reads it back. It returns the digest and the size that both then had.
    pub async fn put(&self, location: &Location, mut file: &File) -> Result<(Digest, u64)> {
        file.rewind()?;
        let (digest, size) = digest_of(file)?;
        file.rewind()?;
        let written = self.write(location, file).await;
        written.map_err(|error| cannot("write", location, error))?;
        let mut hasher = Hasher::default();
        self.get(location, &mut hasher).await?;
        if hasher.finish() != digest {
            let message = format!("{location} does not read back as it was written");
            return Err(Failure::new(message).into());
        }
        Ok((digest, size))
    }

    async fn write(&self, location: &Location, mut file: &File) -> Result<()> {
        match self.target(location)? {
            Target::File(path) => {
                let mut draft = files::draft(path)?;
                io::copy(&mut file, &mut draft)?;
                files::commit(draft, path, files::PRIVATE)?;
            }
            Target::Object(bucket, key) => {
                let mut upload = WriteMultipart::new(bucket.put_multipart(&key).await?);
                if let Err(error) = send_parts(file, &mut upload).await {
                    // Its parts would be stored, and paid for, for ever.
                    let _ = upload.abort().await;
                    return Err(error);
                }
                upload.finish().await?;
            }
        }
        Ok(())
    }

    /// Copies a file.
    pub async fn get(&self, location: &Location, to: impl Write) -> Result<()> {
        let copied = self.read(location, to).await;
        copied.map_err(|error| cannot("read", location, error))
    }

    async fn read(&self, location: &Location, mut to: impl Write) -> Result<()> {
        match self.target(location)? {
            Target::File(path) => {
                io::copy(&mut File::open(path)?, &mut to)?;
            }
            Target::Object(bucket, key) => {
                let mut chunks = bucket.get(&key).await?.into_stream();
                while let Some(chunk) = chunks.try_next().await? {
                    to.write_all(&chunk)?;
                }
            }
        }
        Ok(())
    }

    /// Deletes a file. One that is not there counts as deleted.
    pub async fn delete(&self, location: &Location) -> Result<()> {
        match self.target(location)? {
            Target::File(path) => Ok(files::remove(path)?),
            Target::Object(bucket, key) => match bucket.delete(&key).await {
                Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
                Err(error) => Err(cannot("delete", location, error)),
            },
        }
    }

    /// The names of the files right below a location, in order.
    pub async fn list(&self, location: &Location) -> Result<Vec<String>> {
        let mut names: Vec<String> = match self.target(location)? {
            Target::File(folder) => files::entries(folder)
                .iter()
                .filter_map(|path| Some(path.file_name()?.to_str()?.into()))
                .collect(),
            Target::Object(bucket, key) => {
                let listed = bucket.list_with_delimiter(Some(&key)).await;
                let listed = listed.map_err(|error| cannot("list", location, error))?;
                let keys = listed.objects.iter().map(|object| &object.location);
                keys.filter_map(Key::filename).map(String::from).collect()
            }
        };
        names.sort();
        Ok(names)
    }
}

async fn send_parts(mut file: &File, upload: &mut WriteMultipart) -> Result<()> {
    let mut buffer = vec![0; 1 << 20];
    while let count @ 1.. = file.read(&mut buffer)? {
        upload.wait_for_capacity(4).await?;
        upload.write(&buffer[..count]);
    }
    Ok(upload.wait_for_capacity(0).await?)
}
