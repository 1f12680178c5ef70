//! Addresses that Avi gives out and serves. Every step can be repeated after a crash.
//!
//! A call whose answer was lost, or whose hub was killed, may still make an object. So a cluster counts as having none
//! only by a list that was begun after that call's deadline.

mod balancers;
mod bodies;
mod check;
mod fault;
mod owned;
mod session;
mod site;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fault::Fault;
use ipnet::IpNet;
use owned::Owned;
use session::{Session, Tenant};
use tokio::time::Instant;
use windlass_api::balancing::{BalancerOrder, BalancerOutcome};
use windlass_api::objects::Avi;
use windlass_api::provisioning::{Checked, ProviderError};
use windlass_api::{ClusterId, Code, NetworkId};

use crate::checklist::Checklist;
use crate::login::{Access, CALL_DEADLINE, Rests, Sessions};
use crate::request::UserSecret;

/// Every Avi controller that a hub uses.
pub struct Controllers {
    sessions: Sessions<Session>,
    /// For each cluster and Network, when the last call that went unanswered can no longer arrive.
    doubts: Mutex<HashMap<(ClusterId, NetworkId), Instant>>,
}

impl Controllers {
    pub(crate) fn new(logins: &Path) -> Self {
        Self {
            sessions: Sessions::new(logins, Rests::AVI),
            doubts: Mutex::default(),
        }
    }

    fn doubts(&self) -> MutexGuard<'_, HashMap<(ClusterId, NetworkId), Instant>> {
        self.doubts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes that a call may be on its way. A hub that starts must assume so of all that is stored as being in Avi.
    pub fn doubt(&self, cluster: ClusterId, network: NetworkId) {
        self.doubts()
            .insert((cluster, network), Instant::now() + CALL_DEADLINE);
    }

    fn open(&self, avi: &Avi, secret: &Result<UserSecret, String>) -> Result<Arc<Session>, Fault> {
        let access = Access {
            server: &avi.server,
            ca: avi.ca.as_deref(),
            fingerprint: avi.fingerprint,
            credentials: &avi.credentials,
            secret,
        };
        Ok(self.sessions.open(&access, Session::new)?)
    }

    /// Makes a controller match an order. `secret` is the one that its `credentials` name, or why that cannot be read.
    pub async fn carry_out(
        &self,
        order: &BalancerOrder,
        secret: &Result<UserSecret, String>,
    ) -> Result<BalancerOutcome, ProviderError> {
        let session = self.open(&order.avi, secret)?;
        let tenant = Tenant {
            session: &session,
            name: &order.avi.tenant,
        };
        let is_certain = {
            let mut doubts = self.doubts();
            doubts.retain(|_, until| *until > Instant::now());
            !doubts.contains_key(&(order.cluster.uid, order.network))
        };
        let mut owned = Owned::list(tenant, order).await?;
        let outcome = balancers::carry_out(&mut owned, order).await;
        if owned.is_in_doubt {
            self.doubt(order.cluster.uid, order.network);
        }
        let mut outcome = outcome?;
        if !is_certain && order.balancers.is_empty() && outcome.removal.is_ok() {
            let message =
                "an earlier call may still reach Avi, so the hub looks again within a minute"
                    .into();
            outcome.removal = Err(ProviderError {
                code: Code::AviUpdating,
                message,
            });
        }
        Ok(outcome)
    }

    /// Tries the login, the permissions and all that the settings name, and changes nothing.
    pub async fn check(
        &self,
        avi: &Avi,
        cidr: IpNet,
        secret: &Result<UserSecret, String>,
    ) -> Vec<Checked> {
        let mut list = Checklist::default();
        if let Some(session) = list.note("credentials", self.open(avi, secret), |_| {
            format!("the Secret {}", avi.credentials)
        }) {
            check::run(
                &mut list,
                Tenant {
                    session: &session,
                    name: &avi.tenant,
                },
                avi,
                cidr,
            )
            .await;
        }
        list.0
    }
}
