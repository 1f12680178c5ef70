//! Sysctls, modules and files. What each was is stored before it is first changed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use windlass_api::tuning::{File, Tuning, sysctl_path};
use windlass_system::{files, programs};

const LARGEST_ORIGINAL: u64 = 8 << 20;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Originals {
    sysctls: BTreeMap<String, String>,
    /// Those that were not loaded.
    modules: BTreeSet<String>,
    files: BTreeMap<String, Original>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Original {
    Absent,
    Link(PathBuf),
    File {
        base64: String,
        mode: u32,
        user: u32,
        group: u32,
    },
}

impl Original {
    fn of(path: &Path) -> Result<Self> {
        Ok(match fs::symlink_metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Self::Absent,
            Err(error) => return Err(error.into()),
            Ok(found) if found.is_symlink() => Self::Link(fs::read_link(path)?),
            Ok(found) if found.is_file() && found.len() <= LARGEST_ORIGINAL => {
                let base64 = BASE64_STANDARD.encode(fs::read(path)?);
                Self::File {
                    base64,
                    mode: found.mode() & 0o7777,
                    user: found.uid(),
                    group: found.gid(),
                }
            }
            Ok(_) => bail!("what is there is not a small plain file, so it could not be put back"),
        })
    }

    fn restore(&self, path: &Path) -> Result<()> {
        if let Self::File {
            base64,
            mode,
            user,
            group,
        } = self
        {
            return replace(
                path,
                &BASE64_STANDARD.decode(base64)?,
                *mode,
                (*user, *group),
            );
        }
        // Whatever has made a folder of it since keeps that.
        if !fs::symlink_metadata(path).is_ok_and(|found| found.is_dir()) {
            files::remove(path)?;
            if let Self::Link(target) = self {
                symlink(target, path)?;
            }
        }
        Ok(())
    }
}

fn replace(path: &Path, content: &[u8], mode: u32, (user, group): (u32, u32)) -> Result<()> {
    let mut draft = files::draft(path)?;
    draft.write_all(content)?;
    let file = draft.reopen()?;
    files::commit(draft, path, mode)?;
    fchown(&file, Some(user), Some(group))?;
    // A change of owner clears the set-ID bits.
    Ok(file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))?)
}

fn own() -> (u32, u32) {
    (
        rustix::process::geteuid().as_raw(),
        rustix::process::getegid().as_raw(),
    )
}

fn has_file(file: &File) -> bool {
    let is_right = |found: fs::Metadata| {
        found.is_file()
            && Some(found.mode() & 0o7777) == file.permissions()
            && found.uid() == own().0
    };
    fs::symlink_metadata(&file.path).is_ok_and(is_right)
        && fs::read(&file.path).is_ok_and(|it| it == file.content.as_bytes())
}

fn sysctl(name: &str) -> PathBuf {
    Path::new("/proc/sys").join(sysctl_path(name))
}

/// The kernel parts several numbers by tabs.
fn words(value: &str) -> String {
    Vec::from_iter(value.split_whitespace()).join(" ")
}

fn read_sysctl(name: &str) -> Result<String> {
    fs::read_to_string(sysctl(name))
        .map(|value| words(&value))
        .with_context(|| format!("cannot read the sysctl {name}"))
}

fn write_sysctl(name: &str, value: &str) -> Result<()> {
    fs::write(sysctl(name), format!("{value}\n"))
        .with_context(|| format!("cannot set the sysctl {name} to {value:?}"))
}

fn has_sysctl(name: &str, value: &str) -> bool {
    read_sysctl(name).is_ok_and(|present| present == words(value))
}

/// One that is built into the kernel may have no folder in `/sys/module`.
fn has_module(name: &str) -> bool {
    let list = format!(
        "/lib/modules/{}/modules.builtin",
        rustix::system::uname().release().to_string_lossy()
    );
    let is_built_in = |list: String| {
        list.replace('-', "_")
            .lines()
            .any(|line| line.ends_with(&format!("/{name}.ko")))
    };
    Path::new("/sys/module").join(name).exists() || fs::read_to_string(list).is_ok_and(is_built_in)
}

/// The settings that do not read as `tuning` has them.
pub(super) fn differences(tuning: &Tuning) -> Vec<String> {
    let modules = tuning
        .kernel_modules
        .iter()
        .filter(|it| !has_module(it))
        .map(|it| format!("module {it}"));
    let files = tuning
        .files
        .values()
        .filter(|it| !has_file(it))
        .map(|it| format!("file {}", it.path));
    let sysctls = tuning
        .sysctls
        .iter()
        .filter(|(name, value)| !has_sysctl(name, value))
        .map(|(it, _)| format!("sysctl {it}"));
    modules.chain(files).chain(sysctls).collect()
}

/// Puts back what `tuning` no longer has, sets what it has, and reads that back.
pub(super) async fn apply(folder: &Path, tuning: &Tuning) -> Result<()> {
    let record = folder.join("originals.json");
    let mut originals: Originals = files::load(&record)?.unwrap_or_default();
    let before = originals.clone();
    restore(&mut originals, tuning).await?;
    if originals != before {
        files::save(&record, &originals)?;
    }
    // A file may configure a module, and a module may bring a sysctl.
    for (path, file) in &tuning.files {
        let context = || format!("cannot write the file {path}");
        if !originals.files.contains_key(path) {
            originals.files.insert(
                path.clone(),
                Original::of(path.as_ref()).with_context(context)?,
            );
            files::save(&record, &originals)?;
        }
        if !has_file(file) {
            replace(
                path.as_ref(),
                file.content.as_bytes(),
                file.permissions().unwrap_or(files::PUBLIC),
                own(),
            )
            .map_err(|error| {
                anyhow!(
                    "{}: {}",
                    context(),
                    error
                        .downcast_ref::<std::io::Error>()
                        .map_or(error.to_string(), |it| it.kind().to_string())
                )
            })?;
        }
    }
    for module in tuning
        .kernel_modules
        .iter()
        .filter(|module| !has_module(module))
    {
        originals.modules.insert(module.clone());
        files::save(&record, &originals)?;
        programs::run("modprobe", ["--", module], "").await?;
        ensure!(
            has_module(module),
            "{module} is not the name of the module that modprobe has loaded for it"
        );
    }
    for (name, value) in &tuning.sysctls {
        if !originals.sysctls.contains_key(name) {
            originals.sysctls.insert(name.clone(), read_sysctl(name)?);
            files::save(&record, &originals)?;
        }
        if !has_sysctl(name, value) {
            write_sysctl(name, value)?;
            ensure!(
                has_sysctl(name, value),
                "the sysctl {name} was set to {value:?}, but reads {:?}",
                read_sysctl(name)?
            );
        }
    }
    Ok(())
}

async fn restore(originals: &mut Originals, tuning: &Tuning) -> Result<()> {
    for (name, value) in originals
        .sysctls
        .extract_if(.., |name, _| !tuning.sysctls.contains_key(name))
    {
        // It may have gone with its module or interface, and some can never be lowered. Neither outlasts a reboot.
        if !has_sysctl(&name, &value)
            && let Err(error) = write_sysctl(&name, &value)
        {
            tracing::warn!("{error:#}");
        }
    }
    for module in Vec::from_iter(
        originals
            .modules
            .extract_if(.., |module| !tuning.kernel_modules.contains(module)),
    ) {
        if has_module(&module)
            && let Err(error) = programs::run("modprobe", ["--remove", "--", &module], "").await
        {
            tracing::warn!("the module {module} stays until the next boot: {error:#}");
        }
    }
    for (path, original) in originals
        .files
        .extract_if(.., |path, _| !tuning.files.contains_key(path))
    {
        if Original::of(path.as_ref()).ok().as_ref() != Some(&original) {
            original
                .restore(path.as_ref())
                .with_context(|| format!("cannot put the file {path} back"))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn file_that_a_policy_replaced_comes_back_as_it_was() {
        let dir = tempfile::tempdir().unwrap();
        let paths = ["plain", "link", "new/file"].map(|name| dir.path().join(name));
        files::write(&paths[0], b"\xff", 0o600).unwrap();
        symlink("plain", &paths[1]).unwrap();
        let states = || paths.each_ref().map(|path| Original::of(path).unwrap());
        let file = |path: &PathBuf| File {
            path: path.display().to_string(),
            content: "ours".into(),
            mode: "0640".into(),
        };
        let tuning = Tuning {
            files: paths
                .iter()
                .map(file)
                .map(|it| (it.path.clone(), it))
                .collect(),
            ..Tuning::default()
        };

        let before = states();
        assert_eq!(differences(&tuning).len(), 3);
        for _ in 0..2 {
            apply(dir.path(), &tuning).await.unwrap();
            assert!(differences(&tuning).is_empty());
            fs::write(&paths[0], "drift").unwrap();
        }
        apply(dir.path(), &Tuning::default()).await.unwrap();
        assert!(states() == before);
    }
}
