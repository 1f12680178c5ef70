//! The console's address and port, and its one-time links.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr};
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
    pub(crate) listeners: Vec<TcpListener>,
    pub(crate) sessions: Sessions,
    /// The folder in which uploads are kept while they are examined.
    pub(crate) uploads: PathBuf,
}

impl Entrance {
    /// Without `settings`, the console is for this machine alone, on the first of its usual ports that is free.
    pub async fn open(settings: Option<Settings>, folder: &Path) -> Result<Self> {
        let (settings, listeners) = match settings {
            Some(settings) => {
                let failure = format!("cannot listen at {}", settings.listen);
                let listeners = listen(&settings).await.context(failure)?;
                (settings, listeners)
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
            listeners,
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
            loopback_port: self.is_on_loopback().then_some(listen.port()),
        })
    }

    /// The user for whom the console calls the hub's API with this bearer token, if it is the console's.
    pub fn user_of(&self, token: &str) -> Option<User> {
        let pass: Uid = token.parse().ok()?;
        let mut sessions = self.sessions.all(Timestamp::now()).into_iter();
        Some(sessions.find(|session| session.pass == pass)?.user)
    }

    /// Whether only the hub's own machine reaches it.
    pub(crate) fn is_on_loopback(&self) -> bool {
        is_loopback(&self.settings.url)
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

/// A browser tries a name of loopback over IPv6 first, so no one else may have the console's port there.
async fn listen(settings: &Settings) -> std::io::Result<Vec<TcpListener>> {
    let mut listeners = vec![TcpListener::bind(settings.listen).await?];
    if is_loopback(&settings.url) && settings.listen.is_ipv4() {
        match TcpListener::bind((Ipv6Addr::LOCALHOST, settings.listen.port())).await {
            Err(error) if error.kind() == ErrorKind::AddrInUse => return Err(error),
            // A machine need not have IPv6.
            bound => listeners.extend(bound),
        }
    }
    Ok(listeners)
}

async fn on_loopback() -> Result<(Settings, Vec<TcpListener>)> {
    for port in USUAL_PORTS {
        let settings = Settings {
            url: format!("http://{USUAL_HOST}:{port}").parse()?,
            listen: (Ipv4Addr::LOCALHOST, port).into(),
            certificate: None,
            session: USUAL_SESSION,
            oidc: None,
        };
        if let Ok(listeners) = listen(&settings).await {
            return Ok((settings, listeners));
        }
    }
    anyhow::bail!("none of the ports {USUAL_PORTS:?} is free on loopback")
}
