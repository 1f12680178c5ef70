//! Sysctls, modules and files. What each was is stored before it is first changed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustix::process::{getegid, geteuid};
use serde::{Deserialize, Serialize};
use windlass_api::tuning::{File, Tuning, sysctl_path};
use windlass_linux::{files, programs};

use crate::error::describe;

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
            Ok(found) if found.is_file() && found.len() <= LARGEST_ORIGINAL => Self::File {
                base64: BASE64_STANDARD.encode(fs::read(path)?),
                mode: found.mode() & 0o7777,
                user: found.uid(),
                group: found.gid(),
            },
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
            let content = BASE64_STANDARD.decode(base64)?;
            return replace(path, &content, *mode, (*user, *group));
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
    (geteuid().as_raw(), getegid().as_raw())
}

fn has_file(file: &File) -> bool {
    let is_right = |found: fs::Metadata| {
        found.is_file()
            && Some(found.mode() & 0o7777) == file.permissions()
            && found.uid() == own().0
    };
    fs::symlink_metadata(&file.path).is_ok_and(is_right)
        && fs::read(&file.path).is_ok_and(|content| content == file.content.as_bytes())
}

fn sysctl(name: &str) -> PathBuf {
    Path::new("/proc/sys").join(sysctl_path(name))
}

/// The kernel parts several numbers by tabs.
fn words(value: &str) -> String {
    value.split_whitespace().collect::<Vec<_>>().join(" ")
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
    if Path::new("/sys/module").join(name).exists() {
        return true;
    }
    let kernel = rustix::system::uname();
    let version = kernel.release().to_string_lossy();
    let built_in = fs::read_to_string(format!("/lib/modules/{version}/modules.builtin"));
    let built_in = built_in.unwrap_or_default().replace('-', "_");
    let file = format!("/{name}.ko");
    built_in.lines().any(|line| line.ends_with(&file))
}

/// The settings that do not read as `tuning` has them.
pub(super) fn differences(tuning: &Tuning) -> Vec<String> {
    let mut differences = Vec::new();
    for module in &tuning.kernel_modules {
        if !has_module(module) {
            differences.push(format!("module {module}"));
        }
    }
    for file in tuning.files.values().filter(|file| !has_file(file)) {
        differences.push(format!("file {}", file.path));
    }
    for (name, value) in &tuning.sysctls {
        if !has_sysctl(name, value) {
            differences.push(format!("sysctl {name}"));
        }
    }
    differences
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
            let original = Original::of(path.as_ref()).with_context(context)?;
            originals.files.insert(path.clone(), original);
            files::save(&record, &originals)?;
        }
        let mode = file.permissions().unwrap_or(files::PUBLIC);
        if !has_file(file)
            && let Err(error) = replace(path.as_ref(), file.content.as_bytes(), mode, own())
        {
            // The error's own text names a temporary file, which differs at every try.
            match error.root_cause().downcast_ref::<std::io::Error>() {
                Some(cause) => bail!("{}: {}", context(), cause.kind()),
                None => bail!("{}: {error}", context()),
            }
        }
    }
    for module in &tuning.kernel_modules {
        if has_module(module) {
            continue;
        }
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
    let sysctls = &mut originals.sysctls;
    for (name, value) in sysctls.extract_if(.., |name, _| !tuning.sysctls.contains_key(name)) {
        // It may have gone with its module or interface, and some can never be lowered. Neither outlasts a reboot.
        if !has_sysctl(&name, &value)
            && let Err(error) = write_sysctl(&name, &value)
        {
            tracing::warn!("{error:#}");
        }
    }
    let is_unwanted = |module: &String| !tuning.kernel_modules.contains(module);
    let modules: Vec<_> = originals.modules.extract_if(.., is_unwanted).collect();
    for module in modules {
        if has_module(&module)
            && let Err(error) = programs::run("modprobe", ["--remove", "--", &module], "").await
        {
            let error = describe(error);
            tracing::warn!("the module {module} stays until the next boot: {error}");
        }
    }
    let files = &mut originals.files;
    for (path, original) in files.extract_if(.., |path, _| !tuning.files.contains_key(path)) {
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
        let mut tuning = Tuning::default();
        for file in paths.iter().map(file) {
            tuning.files.insert(file.path.clone(), file);
        }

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
