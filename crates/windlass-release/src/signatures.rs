//! Signing releases and bundles, and judging their signatures.
//!
//! What is signed is JSON with no spaces and with its keys in order. It names every file by its digest.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windlass_api::objects::{PinnedChart, Release};
use windlass_api::signing::{SIGNATURE, Signature, Signer};
use windlass_api::{Meta, ReleaseId};
use windlass_pki::keys::{SigningKey, has_signed};

use crate::{Cache, catalogue, mended};

fn statement(mut content: Value) -> Vec<u8> {
    content.sort_all_objects();
    content.to_string().into_bytes()
}

fn of_release(release: &Release) -> Vec<u8> {
    statement(json!({"windlass.dev/release": release.name(), "spec": release.spec}))
}

fn of_charts(charts: &[PinnedChart]) -> Vec<u8> {
    statement(json!({"windlass.dev/charts": charts}))
}

/// Signs a Release's name and spec, in place of any signature that it has.
pub fn sign(release: &mut Release, key: &SigningKey) {
    attach(release, key.sign(&of_release(release)));
}

pub(crate) fn attach(release: &mut Release, signature: Signature) {
    let annotations = release.metadata.annotations.get_or_insert_default();
    annotations.insert(SIGNATURE.into(), signature.to_string());
}

/// The signature that a Release carries, whoever has made it.
pub fn signature_of(release: &Release) -> Option<Signature> {
    release.annotation(SIGNATURE)?.parse().ok()
}

/// The charts of a bundle.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Charts {
    /// Each of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub charts: Vec<PinnedChart>,
    /// Their signature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub charts_signature: Option<Signature>,
}

impl Charts {
    /// These charts, signed if there is a key.
    pub fn new(charts: Vec<PinnedChart>, key: Option<&SigningKey>) -> Self {
        let charts_signature = key.map(|key| key.sign(&of_charts(&charts)));
        Self {
            charts,
            charts_signature,
        }
    }
}

/// Why a signature is not good enough.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Distrust {
    /// There is none.
    #[error("{0} is not signed")]
    Unsigned(String),
    /// It is another key's, or of other content.
    #[error("{0} is signed by a key that is not trusted, or has changed since it was signed")]
    Unknown(String),
}

/// Whose releases a hub takes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trust {
    /// With none, it takes any.
    pub signers: BTreeSet<Signer>,
    /// The Releases that it had taken before it was given these signers.
    pub kept: BTreeSet<ReleaseId>,
}

impl Trust {
    fn verify(
        &self,
        what: String,
        content: &[u8],
        found: Option<Signature>,
    ) -> Result<(), Distrust> {
        let is_by = |signature| {
            let mut signers = self.signers.iter();
            signers.any(|signer| has_signed(*signer, content, signature))
        };
        match found {
            _ if self.signers.is_empty() => Ok(()),
            Some(signature) if is_by(signature) => Ok(()),
            Some(_) => Err(Distrust::Unknown(what)),
            None => Err(Distrust::Unsigned(what)),
        }
    }

    /// Fails unless one of the signers has signed this Release.
    pub fn check_signature(&self, release: &Release) -> Result<(), Distrust> {
        let what = release.subject().to_string();
        self.verify(what, &of_release(release), signature_of(release))
    }

    /// Fails unless the hub takes this Release. The built-in ones come with the binary, and need no signature.
    pub fn check(&self, cache: &Cache, release: &Release) -> Result<(), Distrust> {
        if self.kept.contains(&release.id()) || is_built_in(cache, release) {
            return Ok(());
        }
        self.check_signature(release)
    }

    /// Fails unless one of the signers has signed these charts, or there are none.
    pub fn check_charts(&self, charts: &Charts) -> Result<(), Distrust> {
        if charts.charts.is_empty() {
            return Ok(());
        }
        let what = "the bundle's list of charts".into();
        self.verify(what, &of_charts(&charts.charts), charts.charts_signature)
    }
}

fn is_built_in(cache: &Cache, release: &Release) -> bool {
    let is_it = |own: &Release| own.name() == release.name() && own.spec == release.spec;
    catalogue::built_in().iter().any(is_it) || mended::all(cache).iter().any(is_it)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key() -> SigningKey {
        SigningKey::read(&SigningKey::generate().unwrap().0).unwrap()
    }

    fn trusting(signer: Signer) -> Trust {
        Trust {
            signers: [signer].into(),
            ..Trust::default()
        }
    }

    #[test]
    fn signature_holds_only_for_its_key_its_name_and_its_files() {
        let (key, cache) = (key(), Cache::new("/nowhere"));
        let trust = trusting(key.signer());
        let mut release = Release::new("mine", catalogue::newest().spec.clone());
        assert!(matches!(
            trust.check(&cache, &release),
            Err(Distrust::Unsigned(_))
        ));
        assert_eq!(trust.check(&cache, catalogue::newest()), Ok(()));
        assert_eq!(Trust::default().check(&cache, &release), Ok(()));

        sign(&mut release, &key);
        assert_eq!(trust.check(&cache, &release), Ok(()));
        let (mut renamed, mut changed) = (release.clone(), release.clone());
        renamed.metadata.name = Some("other".into());
        changed.spec = catalogue::built_in()[0].spec.clone();
        let stranger = trusting(self::key().signer());
        for (trust, release) in [
            (&trust, &renamed),
            (&trust, &changed),
            (&stranger, &release),
        ] {
            assert!(matches!(
                trust.check(&cache, release),
                Err(Distrust::Unknown(_))
            ));
        }
    }

    /// Users have stored signatures of this text, so a new field must be left out while it has its default.
    #[test]
    fn what_is_signed_never_changes() {
        let digest = "1".repeat(64);
        let spec = format!(
            r#"{{"artifacts":[{{"architecture":"amd64","downloads":[{{"conda":"a.conda","programs":["bin/etcd"],"sha256":"{digest}","size":8}}],"images":[{{"name":"p","role":"Pause"}}],"prerequisites":[]}}],"kubernetes":"v1.34.3"}}"#
        );
        let release = Release::new("mine", serde_json::from_str(&spec).unwrap());
        assert_eq!(
            String::from_utf8(of_release(&release)).unwrap(),
            format!(r#"{{"spec":{spec},"windlass.dev/release":"mine"}}"#)
        );
    }
}
