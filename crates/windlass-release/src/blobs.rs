//! A folder of files that are named by their digests.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use reqwest::header::RANGE;
use reqwest::{RequestBuilder, StatusCode};
use tokio::task::spawn_blocking;
use windlass_api::Digest;
use windlass_linux::{Context, files};
use windlass_pki::keys::digest_of;

use crate::error::fail;
use crate::{Error, Result, upstream};

/// A folder of files that are named by their digests.
#[derive(Clone, Debug)]
pub struct Blobs(PathBuf);

impl Blobs {
    /// The blobs in `folder`.
    pub fn new(folder: PathBuf) -> Self {
        Self(folder.join("sha256"))
    }

    /// Where a blob is, or would be.
    pub fn path(&self, digest: Digest) -> PathBuf {
        self.0.join(digest.to_string())
    }

    /// The digest of each.
    pub fn digests(&self) -> Vec<Digest> {
        let paths = files::entries(&self.0);
        paths
            .iter()
            .filter_map(|path| digest_in_name(path))
            .collect()
    }

    /// Removes every blob that is not wanted, and every draft.
    pub fn retain(&self, is_wanted: impl Fn(Digest) -> bool) -> Result<()> {
        for path in files::entries(&self.0) {
            if !digest_in_name(&path).is_some_and(&is_wanted) {
                files::remove(&path)?;
            }
        }
        Ok(())
    }

    /// A file in which to collect a blob whose digest is not known yet.
    pub fn draft(&self) -> Result<tempfile::NamedTempFile> {
        Ok(files::draft(&self.0.join("draft"))?)
    }

    /// Stores `content` under its digest, which must be `digest`.
    pub fn put(&self, digest: Digest, mut content: impl Read) -> Result<()> {
        let mut draft = self.draft()?;
        io::copy(&mut content, &mut draft)?;
        let (found, _) = digest_of(draft.reopen()?)?;
        if found != digest {
            return fail(format!("what should have the digest {digest} has {found}"));
        }
        Ok(files::commit(draft, &self.path(digest), files::PUBLIC)?)
    }

    /// Gets a blob unless it is here, going on from whatever an earlier try left. `progress` is told the bytes held.
    pub async fn fetch(
        &self,
        digest: Digest,
        size: u64,
        request: RequestBuilder,
        progress: impl Fn(u64),
    ) -> Result<PathBuf> {
        let path = self.path(digest);
        let partial = path.with_extension("partial");
        if path.exists() {
            return Ok(path);
        }
        let file = files::append(&partial, files::PUBLIC)?;
        // The hub and a command may want the same file at once.
        let mut file = spawn_blocking(move || file.lock().map(|()| file)).await??;
        if path.exists() {
            files::remove(&partial)?;
            return Ok(path);
        }
        receive(&mut file, size, request, progress).await?;
        spawn_blocking(move || {
            file.rewind()?;
            let (found, _) = digest_of(&file)?;
            if found != digest {
                file.set_len(0)?;
                let problem = format!("what arrived has the digest {found}, not {digest}");
                return Err(Error::WrongContent(problem));
            }
            file.sync_all()?;
            std::fs::rename(&partial, &path)?;
            Ok(path)
        })
        .await?
    }
}

fn digest_in_name(path: &Path) -> Option<Digest> {
    path.file_name()?.to_str()?.parse().ok()
}

async fn receive(
    file: &mut File,
    size: u64,
    mut request: RequestBuilder,
    progress: impl Fn(u64),
) -> Result<()> {
    let mut held = file.metadata()?.len();
    if held >= size {
        return Ok(());
    } else if held > 0 {
        request = request.header(RANGE, format!("bytes={held}-"));
    }
    let mut response = upstream::send(request).await?;
    match response.status() {
        StatusCode::PARTIAL_CONTENT => {}
        StatusCode::OK => {
            file.set_len(0)?;
            held = 0;
        }
        status => {
            let server = response.url().host_str().unwrap_or("the server");
            return fail(format!("{server} answered {status}"));
        }
    }
    let without_url = reqwest::Error::without_url;
    while let Some(chunk) = response.chunk().await.map_err(without_url)? {
        held += chunk.len() as u64;
        if held > size {
            file.set_len(0)?;
            let problem = format!("more than the expected {size} bytes arrived");
            return Err(Error::WrongContent(problem));
        }
        file.write_all(&chunk).context("cannot store it")?;
        progress(held);
    }
    if held != size {
        return fail(format!("only {held} of {size} bytes arrived"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;
    use windlass_pki::keys::sha256;

    use super::*;

    const BODY: &str = "0123456789";

    /// Gives each of `answers` to one request, and notes the requests.
    async fn server(
        answers: &'static [&str],
    ) -> (impl Fn() -> RequestBuilder, Arc<Mutex<Vec<String>>>) {
        windlass_pki::tls::init();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let noted = requests.clone();
        tokio::spawn(async move {
            for answer in answers {
                let (mut stream, _) = listener.accept().await.unwrap();
                let mut request = [0; 1024];
                let length = stream.read(&mut request).await.unwrap();
                let request = String::from_utf8_lossy(&request[..length]).into_owned();
                noted.lock().unwrap().push(request);
                let answer = format!("HTTP/1.0 {answer}");
                stream.write_all(answer.as_bytes()).await.unwrap();
            }
        });
        let client = || reqwest::Client::builder().no_proxy().build().unwrap();
        (move || client().get(&url), requests)
    }

    async fn fetch_twice(answers: &'static [&str]) -> (Error, Vec<String>) {
        let dir = tempfile::tempdir().unwrap();
        let blobs = Blobs::new(dir.path().into());
        let digest = sha256(BODY.as_bytes());
        let (request, requests) = server(answers).await;
        let error = blobs.fetch(digest, 10, request(), drop).await.unwrap_err();
        assert!(!blobs.path(digest).exists());
        let path = blobs.fetch(digest, 10, request(), drop).await.unwrap();
        assert_eq!(files::read(&path).unwrap(), BODY);
        blobs
            .fetch(digest, 10, request(), drop)
            .await
            .expect("the server is gone, so this comes from the cache");
        (error, requests.lock().unwrap().clone())
    }

    #[tokio::test]
    async fn broken_download_resumes_where_it_stopped() {
        let (_, requests) = fetch_twice(&["200 OK\r\n\r\n0123", "206 Partial\r\n\r\n456789"]).await;
        assert!(requests[1].contains("range: bytes=4-"));
    }

    #[tokio::test]
    async fn server_that_ignores_ranges_is_read_from_the_start() {
        let (error, _) = fetch_twice(&["200 OK\r\n\r\n0123", "200 OK\r\n\r\n0123456789"]).await;
        assert!(error.to_string().contains("only 4 of 10") && !error.is_wrong_content());
    }

    #[tokio::test]
    async fn wrong_bytes_are_thrown_away() {
        let (error, requests) =
            fetch_twice(&["200 OK\r\n\r\n012345678X", "200 OK\r\n\r\n0123456789"]).await;
        assert!(error.to_string().contains("digest") && !requests[1].contains("range"));
        let wrapped = Error::from(Err::<(), _>(error).context("no").unwrap_err());
        assert!(wrapped.is_wrong_content());
    }
}
