//! Mirrors and authorities of registries. containerd reads these files at every pull.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;
use windlass_api::tuning::{Registry, Tuning};
use windlass_system::files::{
    PUBLIC, {self},
};

pub(crate) fn folder_in(machine: &Path) -> PathBuf {
    machine.join("registries")
}

pub(super) fn write(machine: &Path, tuning: &Tuning) -> Result<()> {
    for entry in std::fs::read_dir(folder_in(machine))
        .into_iter()
        .flatten()
        .flatten()
    {
        if entry
            .file_name()
            .to_str()
            .is_none_or(|name| !tuning.registries.contains_key(name))
        {
            files::remove(&entry.path())?;
        }
    }
    for (name, registry) in &tuning.registries {
        let folder = folder_in(machine).join(name);
        let ca = folder.join("ca.crt");
        // Without a hosts.toml, containerd trusts the certificates that it finds in the folder.
        for (path, content) in [
            (&ca, registry.ca.clone()),
            (&folder.join("hosts.toml"), hosts(registry, &ca)?),
        ] {
            content.map_or_else(
                || files::remove(path),
                |content| files::write(path, content, PUBLIC),
            )?;
        }
    }
    Ok(())
}

/// Each mirror is written by itself, since their order in the file is the order in which they are tried.
fn hosts(registry: &Registry, ca: &Path) -> Result<Option<String>> {
    let trust = if registry.ca.is_some() {
        json!({"ca": ca})
    } else {
        json!({})
    };
    let mut text = toml::to_string(&trust)?;
    let mut seen = std::collections::BTreeSet::new();
    for mirror in registry
        .mirrors
        .iter()
        .filter(|mirror| seen.insert(*mirror))
    {
        let mut host = trust.clone();
        host["capabilities"] = json!(["pull", "resolve"]);
        text += &toml::to_string(&json!({"host": {mirror.as_str(): host}}))?;
    }
    Ok(Some(text).filter(|_| !registry.mirrors.is_empty()))
}
