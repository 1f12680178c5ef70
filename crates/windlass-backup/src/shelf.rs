//! A folder or a bucket, in which files are put whole or not at all.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path as Key;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig, WriteMultipart};
use windlass_api::{Digest, Location};
use windlass_system::files;
use windlass_system::keys::Hasher;

/// A hub writes clusters' backups only into a folder that holds this file.
pub const MARKER: &str = ".windlass-backups";

/// The way into a bucket. The machine's own role in a cloud is never asked for.
pub struct Access(AmazonS3Builder);

impl Access {
    /// All that it is made from.
    pub const VARIABLES: [&str; 7] = [
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "AWS_REGION",
        "AWS_DEFAULT_REGION",
        "AWS_ENDPOINT_URL",
        Self::AUTHORITY_VARIABLE,
    ];
    /// Names a file with the authority of the server's certificate.
    pub const AUTHORITY_VARIABLE: &str = "AWS_CA_BUNDLE";

    /// From AWS's usual variables, which `variable` looks up. `authority` is trusted beside the machine's own.
    pub fn from(
        variable: impl Fn(&str) -> Option<String>,
        authority: Option<&[u8]>,
    ) -> Result<Self> {
        let mut client = ClientOptions::new()
            .with_allow_http(true)
            .with_timeout(Duration::from_secs(1800));
        if let Some(pem) = authority {
            let certificates = object_store::Certificate::from_pem_bundle(pem)
                .ok()
                .filter(|all| !all.is_empty());
            let certificates =
                certificates.context("its certificate authority is not in PEM form")?;
            client = certificates
                .into_iter()
                .fold(client, ClientOptions::with_root_certificate);
        }
        let region = variable("AWS_REGION")
            .or_else(|| variable("AWS_DEFAULT_REGION"))
            .unwrap_or("us-east-1".into());
        let needed = |name| variable(name).with_context(|| format!("{name} is not set"));
        let retry = RetryConfig {
            max_retries: 3,
            retry_timeout: Duration::from_secs(30),
            ..Default::default()
        };
        let mut builder = AmazonS3Builder::new()
            .with_client_options(client)
            // A bucket with Object Lock takes no upload without a checksum, and not every store can delete in bulk.
            .with_checksum_algorithm(object_store::aws::Checksum::SHA256)
            .with_disable_bulk_delete(true)
            .with_retry(retry)
            .with_access_key_id(needed("AWS_ACCESS_KEY_ID")?)
            .with_secret_access_key(needed("AWS_SECRET_ACCESS_KEY")?)
            .with_region(&region);
        // The client panics on what it cannot put in a URL or a header.
        let is_plain = |text: String| text.chars().all(|c| c.is_ascii_graphic());
        for name in ["AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN"] {
            ensure!(
                variable(name).is_none_or(is_plain),
                "{name} holds a space, or a character that is not ASCII"
            );
        }
        let is_word = |text: String| text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        ensure!(is_word(region), "AWS_REGION is not the name of a region");
        if let Some(endpoint) = variable("AWS_ENDPOINT_URL") {
            let server = endpoint
                .strip_prefix("https://")
                .or(endpoint.strip_prefix("http://"));
            let is_one = server.is_some_and(|it| {
                it.trim_end_matches('/')
                    .parse::<windlass_api::ServerAddress>()
                    .is_ok()
            });
            ensure!(
                is_one && url::Url::parse(&endpoint).is_ok(),
                "AWS_ENDPOINT_URL is not a URL such as https://s3.example.org:9000"
            );
            builder = builder.with_endpoint(endpoint.trim_end_matches('/'));
        }
        Ok(Self(
            variable("AWS_SESSION_TOKEN")
                .into_iter()
                .fold(builder, AmazonS3Builder::with_token),
        ))
    }
}

/// Reaches locations. One in a bucket takes an [`Access`].
pub struct Shelf(pub Option<Access>);

enum Place<'l> {
    File(&'l Path),
    Object(AmazonS3, Key),
}

fn measure(mut file: &File) -> Result<(Digest, u64)> {
    file.rewind()?;
    let mut hasher = Hasher::default();
    let size = std::io::copy(&mut file, &mut hasher)?;
    Ok((hasher.finish(), size))
}

impl Shelf {
    fn place<'l>(&self, location: &'l Location) -> Result<Place<'l>> {
        Ok(match location {
            Location::Folder(path) => Place::File(path),
            Location::S3 { bucket, key } => {
                let Access(builder) = self.0.as_ref().context("there are no credentials for S3")?;
                Place::Object(
                    builder.clone().with_bucket_name(bucket).build()?,
                    Key::parse(key)?,
                )
            }
        })
    }

    /// Stores a file, and reads it back. It returns the digest and the size that both then had.
    pub async fn put(&self, location: &Location, file: &File) -> Result<(Digest, u64)> {
        let (sent, mut hasher) = (measure(file)?, Hasher::default());
        self.write(location, file)
            .await
            .map_err(|error| anyhow!("cannot write {location}: {error}"))?;
        self.get(location, &mut hasher).await?;
        ensure!(
            hasher.finish() == sent.0,
            "{location} does not read back as it was written"
        );
        Ok(sent)
    }

    async fn write(&self, location: &Location, mut file: &File) -> Result<()> {
        file.rewind()?;
        match self.place(location)? {
            Place::File(path) => {
                let mut draft = files::draft(path).map_err(|error| anyhow!("{error:#}"))?;
                std::io::copy(&mut file, &mut draft)?;
                files::commit(draft, path, files::PRIVATE)
            }
            Place::Object(bucket, key) => {
                let (mut upload, mut buffer) = (
                    WriteMultipart::new(bucket.put_multipart(&key).await?),
                    vec![0; 1 << 20],
                );
                let sent = async {
                    while let count @ 1.. = file.read(&mut buffer)? {
                        upload.wait_for_capacity(4).await?;
                        upload.write(&buffer[..count]);
                    }
                    anyhow::Ok(upload.wait_for_capacity(0).await?)
                };
                if let Err(error) = sent.await {
                    // Its parts would be stored, and paid for, for ever.
                    let _ = upload.abort().await;
                    return Err(error);
                }
                Ok(upload.finish().await.map(drop)?)
            }
        }
    }

    /// Copies a file.
    pub async fn get(&self, location: &Location, mut to: impl Write) -> Result<()> {
        let copied = async {
            match self.place(location)? {
                Place::File(path) => drop(std::io::copy(&mut File::open(path)?, &mut to)?),
                Place::Object(bucket, key) => {
                    let mut chunks = bucket.get(&key).await?.into_stream();
                    while let Some(chunk) = chunks.try_next().await? {
                        to.write_all(&chunk)?;
                    }
                }
            }
            anyhow::Ok(())
        };
        copied
            .await
            .map_err(|error| anyhow!("cannot read {location}: {error}"))
    }

    /// Deletes a file. One that is not there counts as deleted.
    pub async fn delete(&self, location: &Location) -> Result<()> {
        match self.place(location)? {
            Place::File(path) => files::remove(path),
            Place::Object(bucket, key) => match bucket.delete(&key).await {
                Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
                Err(error) => Err(anyhow!("cannot delete {location}: {error}")),
            },
        }
    }

    /// The names of the files right below a location, in order.
    pub async fn list(&self, location: &Location) -> Result<Vec<String>> {
        let mut names: Vec<String> = match self.place(location)? {
            Place::File(path) => files::entries(path)
                .iter()
                .filter_map(|it| Some(it.file_name()?.to_str()?.into()))
                .collect(),
            Place::Object(bucket, key) => {
                let listed = bucket
                    .list_with_delimiter(Some(&key))
                    .await
                    .map_err(|error| anyhow!("cannot list {location}: {error}"))?;
                listed
                    .objects
                    .iter()
                    .filter_map(|object| Some(object.location.filename()?.into()))
                    .collect()
            }
        };
        names.sort();
        Ok(names)
    }
}
