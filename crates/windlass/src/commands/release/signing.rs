//! `release sign`, `release trust` and `release verify`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use windlass_api::signing::Signer;
use windlass_api::{Meta, Name};
use windlass_client::records::TRUST;
use windlass_pki::keys::SigningKey;
use windlass_release::signatures::{self, Trust};

use crate::home::Home;
use crate::releases;
use crate::session::Session;
use crate::ui::{BadInput, note, print, refuse};

#[derive(clap::Args)]
pub struct Sign {
    release: Name,
    /// The file from `windlass keygen --signing`
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
}

#[derive(clap::Args)]
pub struct Signers {
    /// Each key to trust, in place of the present ones; with none, they are listed
    #[arg(value_name = "ed25519:…")]
    signers: Vec<Signer>,
    /// Take any release again
    #[arg(long, conflicts_with = "signers")]
    any: bool,
}

#[derive(clap::Args)]
pub struct Verify {
    file: PathBuf,
    /// The keys of which one must have signed it
    #[arg(required = true, value_name = "ed25519:…")]
    signers: Vec<Signer>,
}

pub(super) fn read_key(file: &Path) -> Result<SigningKey> {
    if let Some(Ok(_)) = file.to_str().map(str::parse::<Signer>) {
        refuse!("that is a key's public half; give the file from `windlass keygen --signing`");
    }
    let read = || {
        let mut text = String::new();
        File::open(file)?.take(1 << 16).read_to_string(&mut text)?;
        anyhow::Ok(SigningKey::read(text.trim_start_matches('\u{feff}'))?)
    };
    let key = read().with_context(|| format!("cannot read the key {}", file.display()));
    Ok(key.map_err(BadInput::of)?)
}

pub async fn sign(home: &Home, Sign { release, key }: Sign) -> Result<()> {
    let key = read_key(&key)?;
    let session = Session::open(home).await?;
    let objects = session.snapshot().await?.objects;
    let mut release = releases::find(objects.releases.values(), &release)?.clone();
    signatures::sign(&mut release, &key);
    let trust = TRUST.load(&session.client).await?.unwrap_or_default();
    if trust.check_signature(&release).is_err() {
        refuse!(
            "the hub does not trust {}; `windlass release trust` lists the keys that it does",
            key.signer()
        );
    }
    releases::store_signature(&session, &release).await?;
    print(format!(
        "{} is signed by {}",
        release.subject(),
        key.signer()
    ));
    Ok(())
}

pub async fn trust(home: &Home, Signers { signers, any }: Signers) -> Result<()> {
    let session = Session::open(home).await?;
    let mut trust = TRUST.load(&session.client).await?.unwrap_or_default();
    if any || !signers.is_empty() {
        let cache = home.cache();
        let before = trust;
        trust = Trust {
            signers: signers.into_iter().collect(),
            ..Trust::default()
        };
        // A cluster must not be left with a release that its hub refuses.
        for release in session.snapshot().await?.objects.releases.values() {
            if before.check(&cache, release).is_ok() && trust.check(&cache, release).is_err() {
                trust.kept.insert(release.id());
                note(format!(
                    "{} is not signed by one of these, and stays usable until you delete it.",
                    release.subject()
                ));
            }
        }
        TRUST.save(&session.client, &trust).await?;
        for dropped in before.signers.difference(&trust.signers).filter(|_| !any) {
            note(format!("{dropped} is no longer trusted."));
        }
    }
    if trust.signers.is_empty() {
        print("The hub takes any release.");
    } else {
        note("The hub takes its built-in releases, and those that one of these keys has signed:");
        trust.signers.iter().for_each(print);
    }
    Ok(())
}

pub fn verify(Verify { file, signers }: Verify) -> Result<()> {
    let bundle = releases::open_bundle(&file)?;
    let trust = Trust {
        signers: signers.into_iter().collect(),
        ..Trust::default()
    };
    let verdict = trust
        .check_signature(&bundle.release)
        .and(trust.check_charts(&bundle.charts));
    verdict.with_context(|| file.display().to_string())?;
    print(format!(
        "{} is whole, and its signature is good.",
        file.display()
    ));
    Ok(())
}
