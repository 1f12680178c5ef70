//! Who has signed in. Sessions are kept in a file, by the digests of their secrets, so that a restart ends none.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use windlass_api::protocol::Secret;
use windlass_api::{Digest, Uid};
use windlass_linux::connection::UnixUser;
use windlass_linux::files;
use windlass_pki::keys::{random, sha256};

pub(super) const LINK_LIFE: SignedDuration = SignedDuration::from_mins(10);
/// Of sessions, and of links that have not been used. Beyond that, a user's oldest ends.
const MOST_EACH: usize = 32;

/// Someone whom the store knows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct User {
    /// The name that RoleBindings give.
    pub name: String,
    /// The groups that they can give instead.
    pub groups: Vec<String>,
}

/// How a user has signed in.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Method {
    Link,
    Oidc,
}

/// On loopback, the Unix user whose browser or tunnel a request comes from. Any user there can get a browser to send
/// them its cookie, by serving another port of the same name, or the console's own while the hub is down.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Caller(pub Option<UnixUser>);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Session {
    /// Its public name.
    pub id: Uid,
    pub user: User,
    pub method: Method,
    pub began: Timestamp,
    pub expires: Timestamp,
    secret: Digest,
    caller: Caller,
    /// What the console shows the hub's API, to be taken for this user. No browser ever has it.
    #[serde(skip, default = "Uid::random")]
    pub pass: Uid,
}

struct Link {
    user: User,
    issued: Timestamp,
    /// When the credentials end with which it was asked for.
    latest_end: Timestamp,
}

#[derive(Default)]
struct Tables {
    /// The oldest first.
    sessions: Vec<Session>,
    links: HashMap<Digest, Link>,
}

pub(crate) struct Sessions {
    file: PathBuf,
    life: SignedDuration,
    tables: Mutex<Tables>,
}

fn new_secret() -> Result<(Secret, Digest)> {
    let secret = hex::encode(random::<20>()?);
    let digest = sha256(secret.as_bytes());
    Ok((Secret(secret), digest))
}

impl Sessions {
    /// No session lasts longer than `life`, nor does one that began under an earlier setting.
    pub fn open(file: PathBuf, life: SignedDuration) -> Result<Self> {
        let mut sessions: Vec<Session> = files::load_unless_damaged(&file)?.unwrap_or_default();
        for session in &mut sessions {
            session.expires = session.expires.min(session.began + life);
        }
        let links = HashMap::new();
        let tables = Mutex::new(Tables { sessions, links });
        Ok(Self { file, life, tables })
    }

    /// Without what has expired by `now`.
    fn tables(&self, now: Timestamp) -> MutexGuard<'_, Tables> {
        let mut tables = self.tables.lock().unwrap_or_else(PoisonError::into_inner);
        tables.sessions.retain(|session| now < session.expires);
        tables.links.retain(|_, link| now < link.issued + LINK_LIFE);
        tables
    }

    /// A full disk must keep no one out, and must not bring an ended session back.
    fn save(&self, tables: &Tables) {
        if let Err(error) = files::save(&self.file, &tables.sessions) {
            tracing::warn!("the console's sessions will not outlast this hub: {error:#}");
            let _ = files::remove(&self.file);
        }
    }

    /// The secret of a new link.
    pub fn invite(&self, user: User, latest_end: Timestamp, now: Timestamp) -> Result<Secret> {
        let (secret, digest) = new_secret()?;
        let links = &mut self.tables(now).links;
        let own = links.iter().filter(|(_, link)| link.user.name == user.name);
        if own.clone().count() >= MOST_EACH
            && let Some((&oldest, _)) = own.min_by_key(|(_, link)| link.issued)
        {
            links.remove(&oldest);
        }
        let link = Link {
            user,
            issued: now,
            latest_end,
        };
        links.insert(digest, link);
        Ok(secret)
    }

    /// Uses a link up, and returns the secret of its session; or nothing, if there is no such link.
    pub fn redeem(&self, link: &str, caller: Caller, now: Timestamp) -> Result<Option<Secret>> {
        let link = self.tables(now).links.remove(&sha256(link.as_bytes()));
        let begin = |link: Link| self.begin(link.user, Method::Link, caller, link.latest_end, now);
        link.map(begin).transpose()
    }

    /// The secret of a new session.
    pub fn begin(
        &self,
        user: User,
        method: Method,
        caller: Caller,
        latest_end: Timestamp,
        now: Timestamp,
    ) -> Result<Secret> {
        let (secret, digest) = new_secret()?;
        let mut tables = self.tables(now);
        let is_own = |session: &Session| session.user.name == user.name;
        if tables
            .sessions
            .iter()
            .filter(|session| is_own(session))
            .count()
            >= MOST_EACH
            && let Some(oldest) = tables.sessions.iter().position(is_own)
        {
            tables.sessions.remove(oldest);
        }
        tracing::info!(user = user.name, ?method, "signed in to the console");
        tables.sessions.push(Session {
            id: Uid::random(),
            user,
            method,
            began: now,
            expires: latest_end.min(now + self.life),
            secret: digest,
            caller,
            pass: Uid::random(),
        });
        self.save(&tables);
        Ok(secret)
    }

    /// The name of the user whom a link would sign in.
    pub fn invitee(&self, link: &str, now: Timestamp) -> Option<String> {
        let links = &self.tables(now).links;
        Some(links.get(&sha256(link.as_bytes()))?.user.name.clone())
    }

    /// The session with that secret, if it is that caller's.
    pub fn find(&self, secret: &str, caller: Caller, now: Timestamp) -> Option<Session> {
        let digest = sha256(secret.as_bytes());
        let sessions = &self.tables(now).sessions;
        sessions
            .iter()
            .find(|session| session.secret == digest && session.caller == caller)
            .cloned()
    }

    /// Every session, the oldest first.
    pub fn all(&self, now: Timestamp) -> Vec<Session> {
        self.tables(now).sessions.clone()
    }

    pub fn end(&self, id: Uid) {
        let mut tables = self.tables(Timestamp::now());
        tables.sessions.retain(|session| session.id != id);
        self.save(&tables);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANYONE: Caller = Caller(None);
    const HOUR: SignedDuration = SignedDuration::from_hours(1);

    fn user(name: &str) -> User {
        let (name, groups) = (name.into(), Vec::new());
        User { name, groups }
    }

    fn open(folder: &tempfile::TempDir) -> Sessions {
        Sessions::open(folder.path().join("sessions.json"), HOUR * 8).unwrap()
    }

    #[test]
    fn link_works_once_and_only_for_ten_minutes() {
        let (folder, now) = (tempfile::tempdir().unwrap(), Timestamp::now());
        let sessions = open(&folder);
        let invite = || sessions.invite(user("a"), Timestamp::MAX, now).unwrap().0;
        let works = |link: &str, at| sessions.redeem(link, ANYONE, at).unwrap().is_some();
        let (first, second) = (invite(), invite());
        assert_eq!(
            [
                works(&first, now),
                works(&first, now),
                works(&second, now + LINK_LIFE)
            ],
            [true, false, false]
        );
    }

    #[test]
    fn session_ends_with_its_life_or_with_the_credentials_that_it_came_from() {
        let now = Timestamp::now();
        for (credentials, life) in [(HOUR, HOUR), (HOUR * 100, HOUR * 8)] {
            let folder = tempfile::tempdir().unwrap();
            let sessions = open(&folder);
            let link = sessions.invite(user("a"), now + credentials, now).unwrap();
            let secret = sessions.redeem(&link.0, ANYONE, now).unwrap().unwrap().0;
            assert!(
                sessions
                    .find(&secret, ANYONE, now + life - HOUR / 60)
                    .is_some()
            );
            assert!(sessions.find(&secret, ANYONE, now + life).is_none());
        }
    }

    #[test]
    fn restart_keeps_a_session_but_not_one_that_was_ended_and_the_file_holds_no_secret() {
        let (folder, now) = (tempfile::tempdir().unwrap(), Timestamp::now());
        let before = open(&folder);
        let begin = |name| {
            before
                .begin(user(name), Method::Oidc, ANYONE, Timestamp::MAX, now)
                .unwrap()
                .0
        };
        let (kept, ended) = (begin("a"), begin("b"));
        before.end(before.find(&ended, ANYONE, now).unwrap().id);
        let after = open(&folder);
        assert_eq!(after.find(&kept, ANYONE, now).unwrap().user, user("a"));
        assert!(after.find(&ended, ANYONE, now).is_none());
        let stored = files::read(&after.file).unwrap();
        let pass = before.find(&kept, ANYONE, now).unwrap().pass.to_string();
        assert!(!stored.contains(&kept) && !stored.contains(&pass));
    }

    #[test]
    fn user_who_signs_in_again_and_again_pushes_out_only_their_own_sessions() {
        let (folder, now) = (tempfile::tempdir().unwrap(), Timestamp::now());
        let sessions = open(&folder);
        let begin = |name| {
            sessions
                .begin(user(name), Method::Oidc, ANYONE, Timestamp::MAX, now)
                .unwrap()
                .0
        };
        let (other, oldest) = (begin("b"), begin("a"));
        for _ in 0..MOST_EACH {
            begin("a");
        }
        assert_eq!(
            [other, oldest].map(|secret| sessions.find(&secret, ANYONE, now).is_some()),
            [true, false]
        );
    }
}
