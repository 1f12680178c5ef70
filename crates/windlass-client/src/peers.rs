//! Calls from a hub's machine to the other hubs of its store.

use std::time::Duration;

use futures::future::join_all;
use reqwest::RequestBuilder;
use windlass_api::Uid;
use windlass_api::hubs::{Build, Condition, Member, PEER_NAME, Roster, SharedFile};
use windlass_api::objects::{Download, ReleaseSpec};
use windlass_api::protocol::Identity;
use windlass_linux::process;
use windlass_pki::keys::{self, Bearer};
use windlass_release::Source;

use crate::Result;
use crate::hub::{HubClient, send};

/// The way to one other hub.
pub struct Peer(pub HubClient);

impl Peer {
    /// `authority` is the CA of the store's etcd.
    pub fn new(authority: &Identity, member: &Member) -> Result<Self> {
        let bearer = Bearer::user("windlass:hub").lasting(Duration::from_hours(24));
        let identity = keys::issue(authority, &bearer)?;
        let client = HubClient::new(&member.address(), &authority.certificate, &identity, None)?;
        Ok(Self(client.under_name(PEER_NAME)))
    }

    /// A request for the content of one file.
    pub fn file(&self, file: &SharedFile) -> RequestBuilder {
        self.0.post("file").json(file)
    }
}

impl Source for Peer {
    fn request(&self, download: &Download) -> windlass_release::Result<RequestBuilder> {
        Ok(self.file(&SharedFile::Download(download.sha256)))
    }
}

/// What this binary is, with a store of this release.
pub fn own_build(store_release: &ReleaseSpec) -> Result<Build> {
    let (binary, size) = process::own_digest()?;
    Ok(Build {
        binary,
        size,
        store_release: store_release.clone(),
    })
}

/// What one hub says of itself.
async fn condition(authority: &Identity, member: &Member) -> Result<Condition> {
    let request = Peer::new(authority, member)?.0.get("condition");
    let answer = send(request.timeout(Duration::from_secs(3))).await?;
    Ok(answer.json().await?)
}

/// What each hub but `own` says of itself, in the roster's order.
pub async fn conditions<'r>(
    authority: &Identity,
    roster: &'r Roster,
    own: Uid,
) -> Vec<(&'r Member, Result<Condition>)> {
    let ask = async |member| (member, condition(authority, member).await);
    join_all(roster.others(own).map(ask)).await
}
