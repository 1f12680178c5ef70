//! A Release from what Kubernetes, etcd, containerd, runc and CNI publish themselves.
//!
//! The version's own kubeadm says which etcd, CoreDNS and pause image it was tested with, and in which registry.

use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use reqwest::Response;
use reqwest::header::ACCEPT;
use serde_json::Value;
use url::Url;
use windlass_api::objects::{Artifacts, Download, ImageRecipe, ImageRole, ReleaseSpec};
use windlass_api::{Architecture, Digest, Version};
use windlass_system::keys::sha256;

use crate::upstream::send;
use crate::{Cache, Upstream, catalogue, unpack};

const ARCHITECTURE: Architecture = Architecture::NATIVE;
const KUBERNETES_PROGRAMS: [&str; 6] = [
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubelet",
    "kube-proxy",
    "kubectl",
];
const MANIFESTS: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

/// What to make a Release of.
#[derive(Clone, Debug)]
pub struct Wish {
    /// The version of Kubernetes.
    pub kubernetes: Version,
    /// Has each file at `MIRROR/HOST/PATH`.
    pub mirror: Option<Url>,
    /// Stands in for the registry of Kubernetes' images. A path in it goes before the names of repositories.
    pub registry: Option<Url>,
    /// Instead of the version that kubeadm names.
    pub etcd: Option<Version>,
    /// Instead of the version that kubeadm names.
    pub coredns: Option<Version>,
    /// The version of the CNI plugins.
    pub cni_plugins: Version,
    /// The versions of containerd and runc. Without them, workers use their hosts' own.
    pub runtime: Option<(Version, Version)>,
    /// Without it, there is no such add-on.
    pub metrics_server: Option<Version>,
}

struct Shop<'a> {
    wish: &'a Wish,
    upstream: &'a Upstream,
}

/// Looks up every file with its published checksum. Only kubeadm is downloaded, into `cache`, and removed again.
pub async fn describe(wish: &Wish, cache: &Cache, upstream: &Upstream) -> Result<ReleaseSpec> {
    let shop = Shop { wish, upstream };
    let tested = shop.tested_images(cache).await?;
    let named = |part: &str| {
        let is_it = |image: &&String| {
            image
                .rsplit('/')
                .next()
                .is_some_and(|last| last.starts_with(&format!("{part}:")))
        };
        tested
            .iter()
            .find(is_it)
            .with_context(|| format!("kubeadm names no {part} image"))
    };
    let tag = |image: &str| Version::find_in(image.rsplit(':').next().unwrap_or_default());
    let etcd = wish
        .etcd
        .or(tag(named("etcd")?))
        .context("kubeadm names no version of etcd; give --etcd")?;

    let mut downloads =
        try_join_all(KUBERNETES_PROGRAMS.map(|program| shop.kubernetes(program))).await?;
    downloads.extend([shop.etcd(etcd).await?, shop.cni_plugins().await?]);
    let mut prerequisites = cache
        .locate(&catalogue::newest().spec)?
        .artifacts
        .prerequisites;
    if let Some((containerd, runc)) = wish.runtime {
        downloads.extend([shop.containerd(containerd).await?, shop.runc(runc).await?]);
        prerequisites.retain(|it| !matches!(it.program.as_str(), "containerd" | "runc"));
    }

    let (pause, dns) = (named("pause")?, named("coredns")?);
    let dns = dns
        .rsplit_once(':')
        .zip(wish.coredns)
        .map_or(dns.clone(), |((name, _), tag)| format!("{name}:{tag}"));
    let mut images = vec![
        shop.image(ImageRole::Pause, pause).await?,
        shop.image(ImageRole::Dns, &dns).await?,
    ];
    if let Some((version, registry)) = wish.metrics_server.zip(pause.split('/').next()) {
        let name = format!("{registry}/metrics-server/metrics-server:{version}");
        images.push(shop.image(ImageRole::Metrics, &name).await?);
    }
    let artifacts = Artifacts {
        architecture: ARCHITECTURE,
        downloads,
        images,
        prerequisites,
    };
    Ok(ReleaseSpec {
        kubernetes: wish.kubernetes,
        artifacts: vec![artifacts].into(),
    })
}

/// The digest of `file` in what `sha256sum` wrote, or the one digest of a list that names no file.
fn checksum(sums: &str, file: &str) -> Option<Digest> {
    sums.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let digest = words.next()?.parse().ok()?;
        words
            .next()
            .is_none_or(|name| name.trim_start_matches('*').rsplit('/').next() == Some(file))
            .then_some(digest)
    })
}

impl Shop<'_> {
    async fn get(&self, url: &Url, accepts: &str) -> Result<Response> {
        let request = self.upstream.http.get(url.clone()).header(ACCEPT, accepts);
        let response = send(request)
            .await
            .with_context(|| format!("cannot reach {url}"))?;
        ensure!(
            response.status().is_success(),
            "{url} answers {}",
            response.status()
        );
        Ok(response)
    }

    /// The body of a list or a manifest, neither of which is large.
    async fn read(&self, url: &Url, accepts: &str) -> Result<Vec<u8>> {
        let (mut response, mut body) = (self.get(url, accepts).await?, Vec::new());
        while let Some(chunk) = response.chunk().await? {
            body.extend(chunk);
            ensure!(
                body.len() < 4 << 20,
                "{url} is too large to be a checksum or a manifest"
            );
        }
        Ok(body)
    }

    /// `folder` starts with its host.
    async fn file(
        &self,
        folder: &str,
        file: &str,
        sums: &str,
        programs: Vec<String>,
    ) -> Result<Download> {
        let start = self
            .wish
            .mirror
            .as_ref()
            .map_or("https:/", |mirror| mirror.as_str().trim_end_matches('/'));
        let [url, sums] = [file, sums].map(|name| Url::parse(&format!("{start}/{folder}/{name}")));
        let (url, sums) = (url?, sums?);
        let sha256 = checksum(
            &String::from_utf8_lossy(&self.read(&sums, "*/*").await?),
            file,
        );
        let sha256 = sha256.with_context(|| format!("{sums} has no checksum of {file}"))?;
        let mut response = self.get(&url, "*/*").await?;
        let (is_told, mut size) = (
            response.content_length().is_some(),
            response.content_length().unwrap_or(0),
        );
        while !is_told && let Some(chunk) = response.chunk().await? {
            size += chunk.len() as u64;
        }
        Ok(Download {
            url: Some(url),
            conda: None,
            sha256,
            size,
            programs,
        })
    }

    async fn kubernetes(&self, program: &str) -> Result<Download> {
        let folder = format!(
            "dl.k8s.io/release/{}/bin/linux/{ARCHITECTURE}",
            self.wish.kubernetes
        );
        self.file(
            &folder,
            program,
            &format!("{program}.sha256"),
            vec![program.into()],
        )
        .await
    }

    async fn etcd(&self, version: Version) -> Result<Download> {
        let name = format!("etcd-{version}-linux-{ARCHITECTURE}");
        let programs = ["etcd", "etcdctl"]
            .into_iter()
            .chain((version >= Version(3, 5, 0)).then_some("etcdutl"));
        let programs = programs
            .map(|program| format!("{name}/{program}"))
            .collect();
        self.file(
            &released("etcd-io/etcd", version),
            &format!("{name}.tar.gz"),
            "SHA256SUMS",
            programs,
        )
        .await
    }

    async fn cni_plugins(&self) -> Result<Download> {
        let version = self.wish.cni_plugins;
        let file = format!("cni-plugins-linux-{ARCHITECTURE}-{version}.tgz");
        let programs = ["bridge", "host-local", "loopback", "portmap"]
            .map(String::from)
            .into();
        self.file(
            &released("containernetworking/plugins", version),
            &file,
            &format!("{file}.sha256"),
            programs,
        )
        .await
    }

    /// The static build, which asks nothing of a host's C library.
    async fn containerd(&self, version: Version) -> Result<Download> {
        let file = format!(
            "containerd-static-{}-linux-{ARCHITECTURE}.tar.gz",
            &version.to_string()[1..]
        );
        let programs = ["bin/containerd", "bin/containerd-shim-runc-v2", "bin/ctr"]
            .map(String::from)
            .into();
        self.file(
            &released("containerd/containerd", version),
            &file,
            &format!("{file}.sha256sum"),
            programs,
        )
        .await
    }

    async fn runc(&self, version: Version) -> Result<Download> {
        let (folder, file) = (
            released("opencontainers/runc", version),
            format!("runc.{ARCHITECTURE}"),
        );
        self.file(&folder, &file, "runc.sha256sum", vec!["runc".into()])
            .await
    }

    async fn tested_images(&self, cache: &Cache) -> Result<Vec<String>> {
        let download = self.kubernetes("kubeadm").await?;
        let blob = cache.fetch(&download, self.upstream, drop).await?;
        let scratch = tempfile::tempdir_in(cache.contents())?;
        unpack::programs(&blob, &download.programs, scratch.path())?;
        windlass_system::files::remove(&blob)?;
        let mut kubeadm = tokio::process::Command::new(scratch.path().join("kubeadm"));
        kubeadm.args([
            "config",
            "images",
            "list",
            "--kubernetes-version",
            &self.wish.kubernetes.to_string(),
        ]);
        let output = kubeadm
            .env_clear()
            .output()
            .await
            .context("cannot run kubeadm")?;
        ensure!(
            output.status.success(),
            "kubeadm failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(String::from_utf8_lossy(&output.stdout)
            .lines()
            .map(String::from)
            .collect())
    }

    async fn image(&self, role: ImageRole, name: &str) -> Result<ImageRecipe> {
        let parsed = name
            .split_once('/')
            .and_then(|(host, rest)| Some((host, rest.rsplit_once(':')?)));
        let Some((host, (repository, tag))) = parsed else {
            bail!("{name} is not the name of an image")
        };
        let registry = self
            .wish
            .registry
            .clone()
            .map_or_else(|| format!("https://{host}").parse(), Ok)?;
        let url = |rest: String| {
            registry.join(&format!(
                "/v2{}/{repository}/{rest}",
                registry.path().trim_end_matches('/')
            ))
        };
        let digest = |entry: &Value| {
            let digest = entry["digest"]
                .as_str()
                .and_then(|text| text.strip_prefix("sha256:")?.parse::<Digest>().ok());
            digest.with_context(|| format!("the registry's manifest of {name} lacks a digest"))
        };

        let mut manifest: Value = serde_json::from_slice(
            &self
                .read(&url(format!("manifests/{tag}"))?, MANIFESTS)
                .await?,
        )
        .with_context(|| format!("the registry has no manifest of {name}"))?;
        if let Some(all) = manifest["manifests"].as_array() {
            let fits = |it: &&Value| {
                it["platform"]["os"] == "linux"
                    && it["platform"]["architecture"] == ARCHITECTURE.to_string()
            };
            let wanted = digest(
                all.iter()
                    .find(fits)
                    .with_context(|| format!("{name} is not built for {ARCHITECTURE}"))?,
            )?;
            let body = self
                .read(&url(format!("manifests/sha256:{wanted}"))?, MANIFESTS)
                .await?;
            ensure!(
                sha256(&body) == wanted,
                "the registry's manifest of {name} has been altered"
            );
            manifest = serde_json::from_slice(&body)?;
        }
        let part = |entry: &Value| {
            let (sha256, size) = (
                digest(entry)?,
                entry["size"].as_u64().context("a layer has no size")?,
            );
            Ok(Download {
                url: Some(url(format!("blobs/sha256:{sha256}"))?),
                conda: None,
                sha256,
                size,
                programs: Vec::new(),
            })
        };
        let entries = [&manifest["config"]]
            .into_iter()
            .chain(manifest["layers"].as_array().into_iter().flatten());
        Ok(ImageRecipe {
            role,
            name: name.into(),
            program: None,
            parts: entries.map(part).collect::<Result<_>>()?,
        })
    }
}

fn released(project: &str, version: Version) -> String {
    format!("github.com/{project}/releases/download/{version}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checksum_is_found_in_each_form_that_upstream_publishes() {
        let (digest, other) = (sha256(b"a"), sha256(b"b"));
        let signed = format!(
            "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n{other}  runc.arm64\n{digest} *runc.amd64\n"
        );
        for sums in [
            digest.to_string(),
            format!("{digest}  ./runc.amd64\r\n"),
            signed,
        ] {
            assert_eq!(checksum(&sums, "runc.amd64"), Some(digest), "{sums}");
        }
        assert_eq!(
            checksum(&format!("<html>\n{other}  runc.amd64.asc"), "runc.amd64"),
            None
        );
    }
}
