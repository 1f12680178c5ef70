//! Which hub and which namespace a command is about.

use anyhow::Result;
use windlass_api::{Kind, Name, Subject};

use super::connection::{Session, namespace_of_team};
use crate::home::Home;
use crate::ui::note;

/// Where a command is to act.
pub struct Scope {
    pub home: Home,
    pub namespace: Option<Name>,
}

impl Scope {
    /// Without a namespace, it takes that of a team's kubeconfig.
    pub fn find(namespace: Option<Name>) -> Result<Self> {
        let home = Home::find()?;
        let namespace = namespace.or_else(namespace_of_team);
        Ok(Self { home, namespace })
    }

    pub fn namespace(&self) -> Name {
        self.namespace.clone().unwrap_or(Name::fixed("default"))
    }

    pub fn subject(&self, kind: Kind, name: &Name) -> Subject {
        Subject::new(kind, Some(&self.namespace()), name)
    }

    /// A session that, for a user who may not see every namespace, keeps to this one.
    pub async fn open(&self) -> Result<Session> {
        let mut session = Session::open(&self.home).await?;
        session.0.namespace = self.namespace();
        if session.is_paused() {
            note(
                "warning: the hub has been restored, and does nothing until `windlass hub resume`",
            );
        }
        Ok(session)
    }

    /// A session, and an object that has been seen to exist.
    pub async fn open_at(&self, kind: Kind, name: &Name) -> Result<(Session, Subject)> {
        let session = self.open().await?;
        let subject = self.subject(kind, name);
        session.get(&subject).await?;
        Ok((session, subject))
    }
}
