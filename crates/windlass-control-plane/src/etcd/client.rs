//! The way to an etcd member.

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use windlass_api::protocol::Authority;

use super::session::Session;
use crate::error::Result;

/// A client of this replica's etcd member, and through it of the others.
#[derive(Clone)]
pub struct Etcd {
    authority: Authority,
    member: SocketAddrV4,
}

impl Etcd {
    /// For the member whose client port on this host is `port`.
    pub fn new(port: u16, authority: Authority) -> Self {
        Self::at(SocketAddrV4::new(Ipv4Addr::LOCALHOST, port), authority)
    }

    /// For a member on any host.
    pub fn at(member: SocketAddrV4, authority: Authority) -> Self {
        Self { authority, member }
    }

    /// Opens a session with a new certificate that lasts for `life`.
    pub fn session(&self, life: Duration) -> Result<Session> {
        Session::open(self.member, &self.authority, life)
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
