//! The console's two cookies. No script can read them, and no form of another site sends them.

use axum::http::HeaderMap;
use axum::http::header::{COOKIE, HeaderName, SET_COOKIE};
use axum::http::request::Parts;
use jiff::{SignedDuration, Timestamp};

use crate::entrance::sessions::Session;
use crate::entrance::{Entrance, Settings};

#[derive(Clone, Copy)]
pub(super) enum Cookie {
    Session,
    /// An attempt to sign in at the identity provider.
    Attempt,
}

impl Cookie {
    /// It has the port, so that two hubs on one machine do not sign each other's users out.
    fn name(self, settings: &Settings) -> String {
        let prefix = if is_encrypted(settings) {
            "__Host-"
        } else {
            ""
        };
        let purpose = match self {
            Self::Session => "session",
            Self::Attempt => "attempt",
        };
        format!("{prefix}windlass-{purpose}-{}", settings.listen.port())
    }

    pub fn read<'h>(self, settings: &Settings, headers: &'h HeaderMap) -> Option<&'h str> {
        let name = self.name(settings);
        let lines = headers.get_all(COOKIE).iter();
        // Another application's cookie need not be text.
        let pairs = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        let mut pairs = pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='));
        Some(pairs.find(|(key, _)| *key == name)?.1)
    }

    pub fn set(
        self,
        settings: &Settings,
        value: &str,
        life: SignedDuration,
    ) -> (HeaderName, String) {
        let secure = if is_encrypted(settings) {
            "; Secure"
        } else {
            ""
        };
        let (name, seconds) = (self.name(settings), life.as_secs());
        let line =
            format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
        (SET_COOKIE, line)
    }

    pub fn clear(self, settings: &Settings) -> (HeaderName, String) {
        self.set(settings, "", SignedDuration::ZERO)
    }
}

/// The session of a request.
pub(super) fn session_of(entrance: &Entrance, request: &Parts) -> Option<Session> {
    let secret = Cookie::Session.read(&entrance.settings, &request.headers)?;
    entrance
        .sessions
        .find(secret, *request.extensions.get()?, Timestamp::now())
}

fn is_encrypted(settings: &Settings) -> bool {
    settings.url.scheme() == "https"
}
