//! The console's address and port, and its one-time links.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use tokio::net::TcpListener;
use url::Url;
use windlass_api::Uid;
use windlass_api::operator::ConsoleLink;
use windlass_api::protocol::Secret;
use windlass_linux::files;

use super::sessions::{LINK_LIFE, Sessions, User};
use super::settings::{Settings, USUAL_SESSION, is_loopback};

const USUAL_PORTS: std::ops::Range<u16> = 7444..7544;
/// Browsers send a cookie to every port of its host. Under a name of its own, the console's does not go to whatever
/// `kubectl port-forward` has put on `localhost`.
const USUAL_HOST: &str = "windlass.localhost";

/// A console that has its port, and is ready to be served.
pub struct Entrance {
    pub(crate) settings: Settings,
    pub(crate) listener: TcpListener,
    pub(crate) sessions: Sessions,
    /// The folder in which uploads are kept while they are examined.
    pub(crate) uploads: PathBuf,
}

impl Entrance {
    /// Without `settings`, the console is for this machine alone, on the first of its usual ports that is free.
    pub async fn open(settings: Option<Settings>, folder: &Path) -> Result<Self> {
        let (settings, listener) = match settings {
            Some(settings) => {
                let listener = TcpListener::bind(settings.listen).await;
                let failure = format!("cannot listen at {}", settings.listen);
                (settings, listener.context(failure)?)
            }
            None => on_loopback().await?,
        };
        let uploads = folder.join("uploads");
        files::create_dir(folder, 0o700)?;
        files::remove(&uploads)?;
        files::create_dir(&uploads, 0o700)?;
        Ok(Self {
            sessions: Sessions::open(folder.join("sessions.json"), settings.session)?,
            settings,
            listener,
            uploads,
        })
    }

    /// A link that signs `user` in, until `latest_end` at most.
    pub fn link(&self, user: User, latest_end: Timestamp) -> Result<ConsoleLink> {
        let secret = self.sessions.invite(user, latest_end, Timestamp::now())?;
        let Settings { url, listen, .. } = &self.settings;
        Ok(ConsoleLink {
            url: Secret(format!("{url}enter/{}", secret.0)),
            minutes: LINK_LIFE.as_mins() as u32,
            loopback_port: is_loopback(url).then_some(listen.port()),
        })
    }

    /// The user for whom the console calls the hub's API with this bearer token, if it is the console's.
    pub fn user_of(&self, token: &str) -> Option<User> {
        let pass: Uid = token.parse().ok()?;
        let mut sessions = self.sessions.all(Timestamp::now()).into_iter();
        Some(sessions.find(|session| session.pass == pass)?.user)
    }

    /// The origin of a request with this `Host` header, if that is one of the console's own names. A tunnel to a
    /// console on loopback may end at any port.
    pub(crate) fn origin_at(&self, host: &str) -> Option<String> {
        let own = &self.settings.url;
        let asked = Url::parse(&format!("{}://{host}", own.scheme())).ok()?;
        let is_own = asked.origin() == own.origin() || (is_loopback(own) && is_loopback(&asked));
        is_own.then(|| asked.origin().ascii_serialization())
    }
}

async fn on_loopback() -> Result<(Settings, TcpListener)> {
    for port in USUAL_PORTS {
        if let Ok(listener) = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
            let settings = Settings {
                url: format!("http://{USUAL_HOST}:{port}").parse()?,
                listen: listener.local_addr()?,
                certificate: None,
                session: USUAL_SESSION,
                oidc: None,
            };
            return Ok((settings, listener));
        }
    }
    anyhow::bail!("none of the ports {USUAL_PORTS:?} is free on loopback")
}
