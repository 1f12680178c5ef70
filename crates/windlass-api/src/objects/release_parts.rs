//! The versions of a release's parts, and upstream's rules about them.

use super::{Artifacts, ImageRole, Prerequisite, ReleaseSpec};
use crate::{Architecture, Digest, Name, Version};

/// The built-in releases whose etcd can lose writes.
const WITH_OLD_ETCD: [&str; 4] = ["v1.32.3", "v1.33.4", "v1.34.0", "v1.34.3"];

/// The patch that etcd must run before it goes to the next minor version.
const LAST_STOPS: [Version; 2] = [Version(3, 5, 32), Version(3, 6, 11)];

/// Whether this name stands for the same release with a mended etcd, wherever there is one.
pub fn is_to_be_mended(name: &Name) -> bool {
    WITH_OLD_ETCD.contains(&name.as_str())
}

/// Whether a name is that of a minor version, such as `v1.34`, and so stands for its newest patch.
pub fn is_minor_version(name: &Name) -> bool {
    let parts = name
        .as_str()
        .strip_prefix('v')
        .and_then(|rest| rest.split_once('.'));
    parts.is_some_and(|(major, minor)| major.parse::<u32>().and(minor.parse::<u32>()).is_ok())
}

/// Whether a Release can be what a user means by `asked`. `v1.34.3-etcd3.5.32` answers to `v1.34.3`, and to `v1.34`.
pub fn answers_to(release: &Name, asked: &Name) -> bool {
    match release.as_str().strip_prefix(asked.as_str()) {
        Some("") => true,
        Some(rest) if is_minor_version(asked) => {
            // A release candidate or a build of the user's own has another suffix, and is never taken unasked.
            let patch = rest
                .split("-etcd")
                .next()
                .and_then(|it| it.strip_prefix('.'));
            patch.is_some_and(|patch| patch.parse::<u32>().is_ok())
        }
        Some(rest) => rest.starts_with("-etcd") && is_to_be_mended(asked),
        None => false,
    }
}

/// The version that a name spells, if upstream may have published it and Windlass can run it.
pub fn upstream_version(name: &Name) -> Option<Version> {
    let version: Version = name.as_str().parse().ok()?;
    (version.to_string() == name.as_str() && super::refusal_of(version).is_none())
        .then_some(version)
}

/// Whether a lone member can lose a write that it has acknowledged: etcd's issue 14370.
pub fn loses_writes(etcd: Version) -> bool {
    etcd < Version(3, 4, 21) || (Version(3, 5, 0)..Version(3, 5, 5)).contains(&etcd)
}

/// `etcd`, or the later patch of it from which the next minor version can be reached.
pub fn with_a_way_up(etcd: Version) -> Version {
    let stop = LAST_STOPS
        .into_iter()
        .find(|stop| stop.minors_ahead_of(etcd) == 0);
    stop.map_or(etcd, |stop| stop.max(etcd))
}

/// What keeps etcd from going from one version to another.
pub fn etcd_obstacle(old: Version, new: Version) -> Option<String> {
    let needed = with_a_way_up(old);
    match new.minors_ahead_of(old) {
        1 if needed != old => Some(format!(
            "etcd must run {needed} or a later patch before it goes to {}.{}",
            new.0, new.1
        )),
        0 | 1 => None,
        _ => Some("etcd goes up one minor version at a time, and never down one".into()),
    }
}

/// The oldest containerd for a version of Kubernetes. Distributions patch 1.6 without raising its number, so any will do
/// for as long as Kubernetes works with one.
pub fn least_containerd(kubernetes: Version) -> Version {
    match kubernetes.1 {
        ..=34 => Version(1, 6, 0),
        35 => Version(1, 7, 28),
        _ => Version(2, 2, 0),
    }
}

impl Artifacts {
    /// The version of one of its programs, if the name or the address of the download says so.
    pub fn version_of(&self, program: &str) -> Option<Version> {
        let download = self.download_of(program)?;
        let (_, after_name) = download.label().split_once(program)?;
        let in_folder = || Version::find_in(download.url.as_ref()?.path_segments()?.nth_back(1)?);
        Version::find_in(after_name).or_else(in_folder)
    }
}

impl ReleaseSpec {
    /// The version of its etcd, if that is known.
    pub fn etcd(&self) -> Option<Version> {
        self.artifacts.first()?.version_of("etcd")
    }

    /// The digests of the files that it takes from apt.
    pub fn packages(&self) -> impl Iterator<Item = Digest> {
        let downloads = self.artifacts.iter().flat_map(|set| &set.downloads);
        downloads
            .filter(|download| download.deb.is_some())
            .map(|download| download.sha256)
    }

    /// Why its Kubernetes cannot use the containerd that it brings.
    pub fn runtime_obstacle(&self) -> Option<String> {
        let least = least_containerd(self.kubernetes);
        let mut own = self
            .artifacts
            .iter()
            .filter_map(|set| set.version_of("containerd"));
        let old = own.find(|version| *version < least)?;
        Some(format!(
            "Kubernetes {} needs containerd {least} or later, and not {old}",
            self.kubernetes
        ))
    }

    /// What a worker must have: what the release lists, and a containerd that suits its Kubernetes.
    pub fn prerequisites(&self, architecture: Architecture) -> Vec<Prerequisite> {
        let Some(artifacts) = self.artifacts_for(architecture) else {
            return Vec::new();
        };
        let mut all = artifacts.prerequisites.clone();
        let (program, least_version) =
            (Name::fixed("containerd"), least_containerd(self.kubernetes));
        let is_enough = |listed: &Prerequisite| {
            listed.program == program && listed.least_version >= least_version
        };
        if artifacts.download_of("containerd").is_none() && !all.iter().any(is_enough) {
            all.push(Prerequisite {
                program,
                least_version,
            });
        }
        all
    }

    /// The name and the version of each part, for people.
    pub fn parts(&self) -> [(&'static str, String); 6] {
        let artifacts = self.artifacts.first();
        let told = |version: Option<Version>| {
            version.map_or("unknown".into(), |version| version.to_string())
        };
        let of = |program, otherwise: &str| match artifacts
            .filter(|set| set.download_of(program).is_some())
        {
            Some(set) => told(set.version_of(program)),
            None => otherwise.into(),
        };
        let dns = artifacts.and_then(|set| set.image(ImageRole::Dns));
        let dns = dns.and_then(|image| Version::find_in(image.name.rsplit(':').next()?));
        [
            ("Kubernetes", self.kubernetes.to_string()),
            ("etcd", of("etcd", "none")),
            ("containerd", of("containerd", "host's")),
            ("runc", of("runc", "host's")),
            ("CoreDNS", told(dns)),
            ("Helm", of("helm", "none")),
        ]
    }

    /// What a step from `old` to this changes, and whether a cluster can come back from it.
    pub fn describe_step_from(&self, old: &Self) -> String {
        let mut parts = Vec::new();
        for ((part, before), (_, after)) in old.parts().into_iter().zip(self.parts()) {
            if before == after {
                parts.push(format!("{part} {after}"));
            } else {
                parts.push(format!("{part} {before} → {after}"));
            }
        }
        let can_return = self.milestone().can_go_to(old.milestone());
        let verdict = if can_return {
            "can be undone"
        } else {
            "cannot be undone"
        };
        format!("{}; {verdict}", parts.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn etcd_goes_up_one_minor_version_and_only_from_the_patch_that_its_guide_names() {
        let may_go = |old: &str, new: &str| {
            etcd_obstacle(old.parse().unwrap(), new.parse().unwrap()).is_none()
        };
        for (old, new) in [
            ("3.4.16", "3.5.30"),
            ("3.5.32", "3.6.5"),
            ("3.6.11", "3.7.1"),
            ("3.5.30", "3.5.16"),
        ] {
            assert!(may_go(old, new), "{old} to {new}");
        }
        for (old, new) in [
            ("3.4.23", "3.6.11"),
            ("3.5.30", "3.6.11"),
            ("3.6.8", "3.7.0"),
            ("3.5.32", "3.4.23"),
        ] {
            assert!(!may_go(old, new), "{old} to {new}");
        }
    }

    #[test]
    fn only_a_built_in_name_stands_for_another_release() {
        let answers = |release, asked| answers_to(&Name::fixed(release), &Name::fixed(asked));
        assert!(answers("v1.34.3-etcd3.4.23", "v1.34.3") && answers("mine", "mine"));
        assert!(
            !answers("v1.34.4-etcd3.5.32", "v1.34.4") && !answers("v1.34.3-upstream", "v1.34.3")
        );
        assert!(!answers("v1.34.3", "v1.34.3-etcd3.4.23"));
    }
}
