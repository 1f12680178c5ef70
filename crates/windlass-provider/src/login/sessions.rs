//! One session for all who have the same server, trust and credentials. A server allows only so many.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::json;
use windlass_api::Digest;
use windlass_api::protocol::Secret;
use windlass_pki::keys::sha256;
use windlass_pki::tls;

use super::access::{Access, Barrier, CALL_DEADLINE, Login};
use super::lockout::{Lockout, Rests};
use crate::error::with_causes;

/// A session is ended once it has not been used for a whole period of this length.
const IDLE: Duration = Duration::from_mins(12);

/// A session that can be ended.
pub(crate) trait LogOut: Send + Sync + 'static {
    fn log_out(&self) -> impl Future<Output = ()> + Send;
}

pub(crate) struct Sessions<S> {
    /// Where refused logins are recorded.
    records: PathBuf,
    rests: Rests,
    tables: Arc<Mutex<Tables<S>>>,
}

struct Tables<S> {
    /// Each with whether it has been used in this period.
    sessions: HashMap<Digest, (Arc<S>, bool)>,
    lockouts: HashMap<Digest, Arc<tokio::sync::Mutex<Lockout>>>,
}

fn lock<S>(tables: &Mutex<Tables<S>>) -> MutexGuard<'_, Tables<S>> {
    tables.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<S: LogOut> Sessions<S> {
    pub fn new(logins: &Path, rests: Rests) -> Self {
        let tables = Tables {
            sessions: HashMap::new(),
            lockouts: HashMap::new(),
        };
        Self {
            records: logins.into(),
            rests,
            tables: Arc::new(tables.into()),
        }
    }

    /// The session for `access`, which `make` makes if there is none.
    pub fn open(&self, access: &Access, make: impl FnOnce(Login) -> S) -> Result<Arc<S>, Barrier> {
        let Access {
            server,
            ca,
            fingerprint,
            credentials,
            ..
        } = *access;
        let unusable = |error| {
            Barrier::CredentialsMissing(format!("the Secret {credentials} cannot be used: {error}"))
        };
        let (secret, username, password) = access.read().map_err(unusable)?;
        let version = secret.version(&[username, password]);
        let digest = |parts: serde_json::Value| sha256(parts.to_string().as_bytes());
        let key = digest(json!([server, ca, fingerprint, version]));
        let mut tables = lock(&self.tables);
        if let Some((session, is_used)) = tables.sessions.get_mut(&key) {
            *is_used = true;
            return Ok(session.clone());
        }
        let builder = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .timeout(CALL_DEADLINE);
        let build = || anyhow::Ok(tls::trusting(builder, ca, fingerprint)?.build()?);
        let account = digest(json!([server, username.to_lowercase()]));
        let file = self.records.join(format!("{account}.json"));
        let record = Arc::new(
            Lockout {
                file,
                rests: self.rests,
            }
            .into(),
        );
        let session = Arc::new(make(Login {
            http: build().map_err(|error| Barrier::Untrusted(with_causes(error)))?,
            server: server.clone(),
            username: username.into(),
            password: Secret(password.into()),
            version,
            lockout: tables.lockouts.entry(account).or_insert(record).clone(),
        }));
        tables.sessions.insert(key, (session.clone(), true));
        tokio::spawn(end_when_idle(self.tables.clone(), key));
        Ok(session)
    }
}

async fn end_when_idle<S: LogOut>(tables: Arc<Mutex<Tables<S>>>, key: Digest) {
    let idle = loop {
        tokio::time::sleep(IDLE).await;
        let mut tables = lock(&tables);
        let Some((session, is_used)) = tables.sessions.get_mut(&key) else {
            return;
        };
        if !std::mem::take(is_used) && Arc::strong_count(session) == 1 {
            break tables.sessions.remove(&key);
        }
    };
    if let Some((session, _)) = idle {
        session.log_out().await;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::request::UserSecret;

    struct Counted(Arc<AtomicUsize>);

    impl LogOut for Counted {
        async fn log_out(&self) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn session_is_shared_and_is_ended_once_no_one_uses_it() {
        let folder = tempfile::tempdir().unwrap();
        let sessions = Sessions::new(folder.path(), Rests::AVI);
        let data = [
            ("server", "a.invalid"),
            ("username", "u"),
            ("password", "p"),
        ];
        let data = data.map(|(key, value)| (key.into(), value.into()));
        let access = Access {
            server: &"a.invalid".parse().unwrap(),
            ca: None,
            fingerprint: "0".repeat(64).parse().ok(),
            credentials: &"login".parse().unwrap(),
            secret: &Ok(UserSecret::new(
                data.into(),
                None,
                windlass_api::Digest([1; 32]),
            )),
        };
        let ended = Arc::new(AtomicUsize::new(0));
        let open = || sessions.open(&access, |_| Counted(ended.clone())).unwrap();
        let held = open();
        assert!(Arc::ptr_eq(&held, &open()));
        tokio::time::sleep(IDLE * 5).await;
        assert_eq!(ended.load(Ordering::Relaxed), 0);
        drop(held);
        tokio::time::sleep(IDLE * 5).await;
        assert_eq!(ended.load(Ordering::Relaxed), 1);
    }
}
