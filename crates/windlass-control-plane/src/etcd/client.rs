//! The way to an etcd member on this host.

use std::io::Write;
use std::time::Duration;

use windlass_api::protocol::Identity;

use super::session::Session;
use crate::error::Result;

/// A client of this replica's etcd member, and through it of the others.
#[derive(Clone)]
pub struct Etcd {
    authority: Identity,
    port: u16,
}

impl Etcd {
    /// For the member whose client port on this host is `port`.
    pub fn new(port: u16, authority: &Identity) -> Self {
        let authority = authority.clone();
        Self { authority, port }
    }

    /// Opens a session with a new certificate that lasts for `life`.
    pub fn session(&self, life: Duration) -> Result<Session> {
        Session::open(self.port, &self.authority, life)
    }

    /// The session in `held`, which is first replaced if there is none or its certificate is due.
    pub fn renew<'a>(&self, held: &'a mut Option<Session>, life: Duration) -> Result<&'a Session> {
        let session = match held.take() {
            Some(session) if session.is_young() => session,
            _ => self.session(life)?,
        };
        Ok(held.insert(session))
    }

    /// Copies its database, by way of a certificate that lasts for `life`.
    pub async fn snapshot(&self, life: Duration, file: impl Write) -> Result<()> {
        Ok(self.session(life)?.snapshot(file).await?)
    }

    /// Sets keys, and deletes those that have no value.
    pub async fn write(
        &self,
        life: Duration,
        changes: impl IntoIterator<Item = (String, Option<Vec<u8>>)>,
    ) -> Result<()> {
        let session = self.session(life)?;
        for (key, value) in changes {
            session.write(&key, value).await?;
        }
        Ok(())
    }
}
