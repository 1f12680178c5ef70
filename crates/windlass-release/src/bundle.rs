//! One release as one file, for carrying across an air gap.
//!
//! It is a tar archive of `bundle.json`, a versioned record of the Release, any charts and any signatures, and of `blobs/DIGEST` for each download.
//! After the archive comes the SHA-256 digest of all before it, as 32 bytes.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use windlass_api::objects::{Artifacts, Flaw, Release, ReleaseSpec};
use windlass_api::signing::Signature;
use windlass_api::{Architecture, Digest, Meta, Name};
use windlass_linux::{Context, files};
use windlass_pki::keys::digest_of;

use crate::error::fail;
use crate::image::append;
use crate::signatures::{self, Charts};
use crate::{Cache, Error, Result};

const RECORD: &str = "bundle.json";
const SEAL: u64 = 32;

#[derive(Serialize, Deserialize)]
struct Record {
    name: Name,
    spec: ReleaseSpec,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    signature: Option<Signature>,
    #[serde(flatten)]
    charts: Charts,
}

/// A file that has been found whole.
#[derive(Debug)]
pub struct Bundle {
    path: PathBuf,
    /// The Release that it holds.
    pub release: Release,
    /// The charts that come with it.
    pub charts: Charts,
}

impl Bundle {
    /// Writes a release and charts whose downloads are all in `cache`, and returns the digest of the file.
    pub fn write(cache: &Cache, release: &Release, charts: &Charts, path: &Path) -> Result<Digest> {
        let record = files::encode(&Record {
            name: release.name(),
            spec: release.spec.clone(),
            signature: signatures::signature_of(release),
            charts: charts.clone(),
        })?;
        let mut tar = tar::Builder::new(files::draft(path)?);
        append(&mut tar, RECORD, record.len() as u64, &record[..])?;
        for digest in digests(&cache.locate(&release.spec)?.artifacts, charts) {
            let blob = File::open(cache.blobs().path(digest))?;
            let name = format!("blobs/{digest}");
            append(&mut tar, &name, blob.metadata()?.len(), blob)?;
        }
        let mut draft = tar.into_inner()?;
        let (seal, _) = digest_of(draft.reopen()?)?;
        draft.write_all(&seal.0)?;
        // What is wrong with it should show on this side of the gap.
        Self::open(draft.path())
            .context("the download cache is damaged; delete it, and run this again")?;
        let (digest, _) = digest_of(draft.reopen()?)?;
        files::commit(draft, path, files::PUBLIC)?;
        Ok(digest)
    }

    /// Whether a file starts as a bundle does.
    pub fn begins(path: &Path) -> bool {
        let mut start = [0; RECORD.len()];
        let read_start = |mut file: File| file.read_exact(&mut start);
        path.is_file()
            && File::open(path).and_then(read_start).is_ok()
            && start == RECORD.as_bytes()
    }

    /// Reads all of a file, and fails unless it is just as it was written.
    pub fn open(path: &Path) -> Result<Self> {
        if !path.metadata()?.is_file() {
            return Err(Error::NotABundle);
        }
        let mut file = File::open(path)?;
        if !Self::begins(path) {
            return Err(Error::NotABundle);
        }
        let length = file.metadata()?.len().saturating_sub(SEAL);
        let (digest, _) = digest_of((&file).take(length))?;
        let mut seal = [0; SEAL as usize];
        if file.read_exact(&mut seal).is_err() || digest != Digest(seal) {
            return Err(Error::DamagedBundle);
        }

        let mut held = BTreeSet::new();
        let Record {
            name,
            spec,
            signature,
            charts,
        } = walk(path, |digest, blob| {
            if digest_of(blob)?.0 != digest {
                return fail(format!("its file {digest} has been altered"));
            }
            held.insert(digest);
            Ok(())
        })?;
        let mut release = Release::new(name.as_str(), spec);
        if let Some(signature) = signature {
            signatures::attach(&mut release, signature);
        }
        if let Some(Flaw { field, problem, .. }) = release.flaws().first() {
            return fail(format!("its Release is not valid: {field}: {problem}"));
        }
        let Some(artifacts) = release.spec.artifacts_for(Architecture::NATIVE) else {
            return fail(format!("it has nothing for {}", Architecture::NATIVE));
        };
        if held != digests(artifacts, &charts) {
            return fail("its files are not those that its Release names");
        }
        Ok(Self {
            path: path.into(),
            release,
            charts,
        })
    }

    /// Puts its downloads in `cache`.
    pub fn unpack(&self, cache: &Cache) -> Result<()> {
        let blobs = cache.blobs();
        walk(&self.path, |digest, blob| {
            if blobs.path(digest).exists() {
                return Ok(());
            }
            blobs.put(digest, blob)
        })?;
        let mut charts = self.charts.charts.iter();
        charts.try_for_each(|chart| cache.note_chart(chart))
    }
}

fn digests(artifacts: &Artifacts, Charts { charts, .. }: &Charts) -> BTreeSet<Digest> {
    let files = artifacts.files().into_iter().map(|file| file.sha256);
    files
        .chain(charts.iter().map(|chart| chart.sha256))
        .collect()
}

fn walk(path: &Path, mut take: impl FnMut(Digest, &mut dyn Read) -> Result<()>) -> Result<Record> {
    let mut tar = tar::Archive::new(BufReader::new(File::open(path)?));
    let mut entries = tar.entries()?;
    let first = entries.next().ok_or(Error::NotABundle)??;
    let mut record = Vec::new();
    first.take(1 << 20).read_to_end(&mut record)?;
    let record = files::decode(&record)?;
    for entry in entries {
        let mut entry = entry?;
        let path = entry.path()?.to_string_lossy().into_owned();
        let Some(Ok(digest)) = path.strip_prefix("blobs/").map(str::parse) else {
            return Err(Error::NotABundle);
        };
        take(digest, &mut entry)?;
    }
    Ok(record)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use windlass_api::objects::REQUIRED_PROGRAMS;
    use windlass_pki::keys::sha256;

    use super::*;

    #[test]
    fn bundle_comes_back_whole_and_any_cut_or_changed_byte_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let [near, far] = ["a", "b"].map(|name| Cache::new(dir.path().join(name)));
        let path = dir.path().join("f");
        let digest = sha256(b"programs");
        near.blobs().put(digest, &b"programs"[..]).unwrap();
        let downloads = json!([{"conda": "a.conda", "sha256": digest, "size": 8, "programs": REQUIRED_PROGRAMS}]);
        let images = json!([{"role": "Pause", "name": "p"}, {"role": "Dns", "name": "d", "program": "etcd"}]);
        let artifacts = json!([{"architecture": Architecture::NATIVE, "downloads": downloads, "images": images}]);
        let spec = serde_json::from_value(json!({"kubernetes": "v1.34.3", "artifacts": artifacts}))
            .unwrap();
        let release = Release::new("mine", spec);

        let announced = Bundle::write(&near, &release, &Charts::default(), &path).unwrap();
        let bundle = Bundle::open(&path).unwrap();
        let whole = std::fs::read(&path).unwrap();
        bundle.unpack(&far).unwrap();
        assert_eq!((&bundle.release, announced), (&release, sha256(&whole)));
        assert_eq!(
            std::fs::read(far.blobs().path(digest)).unwrap(),
            b"programs"
        );

        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 1;
            for damaged in [&whole[..at], &changed] {
                std::fs::write(&path, damaged).unwrap();
                assert!(
                    Bundle::open(&path).is_err(),
                    "damage at byte {at} goes unnoticed"
                );
            }
        }
    }
}
