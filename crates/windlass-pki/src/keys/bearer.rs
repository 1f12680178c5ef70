//! Who a certificate is for, and for how long.

use std::net::IpAddr;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use windlass_api::objects::YEAR;
use windlass_api::{CredentialId, Name};

/// The group that a cluster's spoke binds to `cluster-admin`. Unlike `system:masters`, it can be unbound.
pub const ADMINS: &str = "windlass:admins";

/// The start of the group that tells one kubeconfig from another, so that it can be revoked.
pub(super) const CREDENTIAL_GROUP: &str = "windlass:credential:";

/// The group of the kubeconfig with this ID.
pub fn credential_group(id: CredentialId) -> String {
    format!("{CREDENTIAL_GROUP}{id}")
}

/// The user name of a Node's kubelet. Its kube-proxy has that as a group, and so is refused when the kubelet is.
pub fn node_user(name: &Name) -> String {
    format!("system:node:{name}")
}

/// How long before it is issued a certificate begins, at most, for clocks that differ.
const GRACE: Duration = Duration::from_hours(1);

/// Who a certificate is for.
#[derive(Clone, Debug, Default)]
pub struct Bearer {
    /// The user name.
    pub name: String,
    /// The user's groups.
    pub groups: Vec<String>,
    /// The names at which it serves.
    pub hosts: Vec<String>,
    /// The addresses at which it serves. With neither names nor addresses, it is only a client.
    pub addresses: Vec<IpAddr>,
    /// How long its certificate lasts, unless that is a year.
    pub life: Option<Duration>,
}

impl Bearer {
    /// The same, with a certificate that lasts this long.
    pub fn lasting(self, life: Duration) -> Self {
        Self {
            life: Some(life),
            ..self
        }
    }

    /// The same, with a certificate that is good for this many seconds from now.
    pub fn valid_for(self, seconds: u32) -> Self {
        let wanted = Duration::from_secs(seconds.into());
        self.lasting(wanted + GRACE.min(wanted / 9))
    }

    /// A client in no group.
    pub fn user(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// A client in one group.
    pub fn member(name: impl Into<String>, group: &str) -> Self {
        Self {
            groups: vec![group.into()],
            ..Self::user(name)
        }
    }

    /// A server of one name.
    pub fn server(host: &str) -> Self {
        Self {
            hosts: vec![host.into()],
            ..Self::user(host)
        }
    }

    /// A Node's kubelet.
    pub fn node(name: &Name) -> Self {
        Self::member(node_user(name), "system:nodes")
    }

    /// When a certificate that is issued now is valid.
    pub(super) fn validity(&self) -> Range<SystemTime> {
        let life = self.life.unwrap_or(Duration::from_secs(YEAR.into()));
        let start = SystemTime::now() - GRACE.min(life / 10);
        start..start + life
    }
}
