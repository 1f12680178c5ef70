//! The file that puts the console on a site's own name, with its certificate and its identity provider.

use std::fs::File;
use std::io::Read;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::SignedDuration;
use openidconnect::core::CoreProviderMetadata;
use serde::Deserialize;
use serde_saphyr::{Spanned, UserMessageFormatter};
use tokio_rustls::rustls::ServerConfig;
use url::{Host, Url};
use windlass_pki::tls;

const LARGEST_FILE: u64 = 1 << 20;
pub(super) const USUAL_SESSION: SignedDuration = SignedDuration::from_hours(8);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Written {
    url: Spanned<Url>,
    listen: Option<Spanned<String>>,
    certificate: Option<Spanned<PathBuf>>,
    key: Option<Spanned<PathBuf>>,
    session_seconds: Option<Spanned<u32>>,
    oidc: Option<WrittenOidc>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WrittenOidc {
    issuer: Spanned<openidconnect::IssuerUrl>,
    client_id: String,
    client_secret_file: Option<Spanned<PathBuf>>,
    certificate_authority: Option<Spanned<PathBuf>>,
    scopes: Option<Vec<String>>,
    username_claim: Option<String>,
    groups_claim: Option<String>,
}

/// A console on a site's own name.
pub struct Settings {
    pub(crate) url: Url,
    pub(crate) listen: SocketAddr,
    pub(crate) certificate: Option<Certificate>,
    pub(crate) session: SignedDuration,
    pub(crate) oidc: Option<Provider>,
}

/// The files of a certificate with its chain, and of its key.
#[derive(Clone)]
pub(crate) struct Certificate {
    pub chain: PathBuf,
    pub key: PathBuf,
}

/// An OpenID Connect provider, and how the console is known there.
pub(crate) struct Provider {
    pub issuer: openidconnect::IssuerUrl,
    pub client_id: String,
    pub client_secret: Option<openidconnect::ClientSecret>,
    pub http: reqwest::Client,
    pub scopes: Vec<String>,
    pub username_claim: String,
    pub groups_claim: String,
    /// What it has last said of itself, and when.
    pub metadata: tokio::sync::Mutex<Option<(Instant, CoreProviderMetadata)>>,
}

impl Certificate {
    pub fn load(&self) -> Result<ServerConfig> {
        let (chain, key) = (read_text(&self.chain)?, read_text(&self.key)?);
        Ok(tls::for_browsers(chain.as_bytes(), key.as_bytes())?)
    }
}

fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    let size = read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        size as u64 <= LARGEST_FILE,
        "{} is larger than 1 MiB",
        path.display()
    );
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Whether a browser takes this URL to be on its own machine.
pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// The settings' file, for errors and for the files that it names.
struct Source<'p>(&'p Path);

impl Source<'_> {
    fn flaw<T>(&self, field: &str, at: &Spanned<T>, problem: &str, fix: &str) -> anyhow::Error {
        let (file, line) = (self.0.display(), at.referenced.line());
        anyhow!("{file}:{line}: {field}: {problem}\n  Fix: {fix}")
    }

    fn beside(&self, path: &Spanned<PathBuf>) -> PathBuf {
        self.0.parent().unwrap_or(self.0).join(&path.value)
    }

    fn text_of(&self, field: &str, path: &Spanned<PathBuf>) -> Result<String> {
        let fix = "name a file, by its full path or from this file's folder";
        let text = read_text(&self.beside(path));
        text.map_err(|error| self.flaw(field, path, &format!("{error:#}"), fix))
    }

    fn certificate(&self, written: &Written) -> Result<Option<Certificate>> {
        let (chain, key) = match (&written.certificate, &written.key) {
            (None, None) => return Ok(None),
            (Some(chain), Some(key)) => (chain, key),
            (Some(chain), None) => {
                bail!(self.flaw("certificate", chain, "has no key", "add `key`"))
            }
            (None, Some(key)) => {
                bail!(self.flaw("key", key, "has no certificate", "add `certificate`"))
            }
        };
        if written.url.value.scheme() != "https" {
            bail!(self.flaw(
                "url",
                &written.url,
                "does not use the certificate",
                "write https://"
            ));
        }
        self.text_of("certificate", chain)?;
        self.text_of("key", key)?;
        let certificate = Certificate {
            chain: self.beside(chain),
            key: self.beside(key),
        };
        if let Err(error) = certificate.load() {
            let problem = format!("cannot be used with that key: {error:#}");
            let fix = "name a certificate and its own key, both in PEM form and without a password";
            bail!(self.flaw("certificate", chain, &problem, fix));
        }
        Ok(Some(certificate))
    }

    /// Without TLS of its own, the console is only for this machine, or for a proxy on it.
    fn listen(&self, written: &Written, has_certificate: bool) -> Result<SocketAddr> {
        let url = &written.url;
        let port = url.value.port_or_known_default().unwrap_or_default();
        let fix = "add `certificate` and `key`; or, behind a proxy that has them, `listen: 127.0.0.1:7444`";
        match &written.listen {
            Some(listen) => match listen.value.parse::<SocketAddr>() {
                Ok(address) if has_certificate || address.ip().is_loopback() => Ok(address),
                Ok(_) => bail!(self.flaw("listen", listen, "would send sessions unencrypted", fix)),
                Err(_) => bail!(self.flaw(
                    "listen",
                    listen,
                    "is not an IP address and a port",
                    "write both, such as 0.0.0.0:8443"
                )),
            },
            None if has_certificate => Ok((IpAddr::from(Ipv4Addr::UNSPECIFIED), port).into()),
            None if url.value.scheme() == "http" => Ok((Ipv4Addr::LOCALHOST, port).into()),
            None => bail!(self.flaw("url", url, "needs a certificate", fix)),
        }
    }

    fn provider(&self, written: WrittenOidc) -> Result<Provider> {
        if written.issuer.value.url().scheme() != "https" {
            let fix = "write the provider's https:// address";
            bail!(self.flaw("oidc.issuer", &written.issuer, "is not encrypted", fix));
        }
        let mut client_secret = None;
        if let Some(file) = &written.client_secret_file {
            let text = self.text_of("oidc.clientSecretFile", file)?;
            client_secret = Some(openidconnect::ClientSecret::new(text.trim().into()));
        }
        let mut http = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .timeout(std::time::Duration::from_secs(15));
        if let Some(file) = &written.certificate_authority {
            let field = "oidc.certificateAuthority";
            let pem = self.text_of(field, file)?;
            let unfit = || self.flaw(field, file, "is not a certificate", "name one in PEM form");
            windlass_pki::keys::Claims::of_pem(&pem).map_err(|_| unfit())?;
            http = tls::trusting(http, Some(&pem), None).map_err(|_| unfit())?;
        }
        Ok(Provider {
            issuer: written.issuer.value,
            client_id: written.client_id,
            client_secret,
            metadata: Default::default(),
            http: http.build()?,
            scopes: written
                .scopes
                .unwrap_or(vec!["email".into(), "profile".into()]),
            username_claim: written.username_claim.unwrap_or("email".into()),
            groups_claim: written.groups_claim.unwrap_or("groups".into()),
        })
    }
}

impl Written {
    fn read(file: &Path) -> Result<Self> {
        let mut track = serde_path_to_error::Track::new();
        let read = serde_saphyr::with_deserializer_from_str(&read_text(file)?, |yaml| {
            Self::deserialize(serde_path_to_error::Deserializer::new(yaml, &mut track))
        });
        read.map_err(|error| {
            let line = error.location().map_or(1, |location| location.line());
            // `Spanned` adds a step of its own.
            let field = match track.path().to_string().trim_end_matches(".value") {
                "." | "?" => String::new(),
                field => format!("{field}: "),
            };
            let problem = error.without_snippet().render_with_formatter(&UserMessageFormatter);
            let fix = "correct it; the least that the file holds is `url: https://NAME`, `certificate` and `key`";
            anyhow!("{}:{line}: {field}{problem}\n  Fix: {fix}", file.display())
        })
    }
}

impl Settings {
    /// Where it listens, if other machines reach it there.
    pub fn open_address(&self) -> Option<SocketAddr> {
        Some(self.listen).filter(|listen| !listen.ip().is_loopback())
    }

    /// Reads and checks the file, and those that it names.
    pub fn read(file: &Path) -> Result<Self> {
        let source = Source(file);
        let written = Written::read(file)?;
        let url = &written.url;
        let is_safe = url.value.scheme() == "https"
            || (url.value.scheme() == "http" && is_loopback(&url.value));
        if !is_safe {
            bail!(source.flaw("url", url, "is not encrypted", "start it with https://"));
        }
        let origin = url.value.origin().ascii_serialization();
        if url.value.as_str() != format!("{origin}/") {
            let problem = "has more than a name and a port";
            bail!(source.flaw("url", url, problem, &format!("write {origin}")));
        }
        let session = match &written.session_seconds {
            None => USUAL_SESSION,
            Some(seconds) if (5..=7 * 86400).contains(&seconds.value) => {
                SignedDuration::from_secs(seconds.value.into())
            }
            Some(seconds) => {
                let fix = "write a number from 5 to 604800, which is a week";
                bail!(source.flaw("sessionSeconds", seconds, "is out of range", fix))
            }
        };
        let certificate = source.certificate(&written)?;
        Ok(Self {
            listen: source.listen(&written, certificate.is_some())?,
            url: written.url.value,
            certificate,
            session,
            oidc: written.oidc.map(|oidc| source.provider(oidc)).transpose()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: impl AsRef<[u8]>) -> Result<Settings, String> {
        tls::init();
        let folder = tempfile::tempdir().unwrap();
        let write =
            |name, content: &[u8]| std::fs::write(folder.path().join(name), content).unwrap();
        let [own, other] =
            ["own", "other"].map(|name| windlass_pki::keys::new_authority(name).unwrap());
        write("own.crt", own.certificate.as_bytes());
        write("own.key", own.key.0.as_bytes());
        write("other.key", other.key.0.as_bytes());
        write("console.yaml", text.as_ref());
        let place = format!("{}/", folder.path().display());
        Settings::read(&folder.path().join("console.yaml"))
            .map_err(|error| error.to_string().replace(&place, ""))
    }

    #[test]
    fn console_with_a_certificate_listens_everywhere_and_one_without_only_on_loopback() {
        let listens = |text| read(text).unwrap().listen.to_string();
        let saved_on_windows =
            "\u{feff}url: https://a.example\r\ncertificate: own.crt\r\nkey: own.key\r\n";
        assert_eq!(listens(saved_on_windows), "0.0.0.0:443");
        assert_eq!(listens("url: http://localhost:9000"), "127.0.0.1:9000");
        assert_eq!(
            listens("url: https://a.example\nlisten: 127.0.0.1:81"),
            "127.0.0.1:81"
        );
    }

    #[test]
    fn unsafe_or_mistaken_setting_is_refused_with_its_line_and_field() {
        for (text, start) in [
            ("url: http://a.example", "1: url: is not encrypted"),
            (
                "url: http://localhost\nlisten: 8443",
                "2: listen: is not an IP address and a port",
            ),
            ("url: https://a.example", "1: url: needs a certificate"),
            ("url: https://a.example/console", "1: url: has more than"),
            (
                "url: http://localhost\nlisten: 0.0.0.0:80",
                "2: listen: would send",
            ),
            (
                "url: https://a\ncertificate: own.crt",
                "2: certificate: has no key",
            ),
            (
                "url: https://a\ncertificate: own.crt\nkey: no.key",
                "3: key: cannot read no.key",
            ),
            (
                "url: https://a\ncertificate: own.crt\nkey: other.key",
                "2: certificate: cannot be used",
            ),
            (
                "url: http://localhost\nsessionSeconds: 0",
                "2: sessionSeconds: is out of range",
            ),
            ("url: http://localhost\nodic: {}", "2: odic: unknown field"),
            (
                "url: http://localhost\nsessionSeconds: 8h",
                "2: sessionSeconds: invalid",
            ),
            (
                "url: http://localhost\noidc:\n  clientId:",
                "3: oidc.clientId: null is not",
            ),
            ("", "1: unexpected end of file"),
            (
                "url: http://localhost\noidc:\n  clientId: a\n  issuer: http://a",
                "4: oidc.issuer: is not",
            ),
        ] {
            let error = read(text).err().unwrap_or_default();
            assert!(
                error.starts_with(&format!("console.yaml:{start}")),
                "{text}: {error}"
            );
        }
    }
}
