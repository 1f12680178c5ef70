//! Why vCenter could not do something, sorted by what a user must do about it.

use super::xml::Element;

/// None of these says that a VM is gone.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Trouble {
    /// No answer came, or none that was vCenter's.
    #[error("vCenter does not answer: {0}")]
    Unreachable(String),
    /// Its certificate is not the expected one.
    #[error("vCenter's certificate is not trusted: {0}")]
    Untrusted(String),
    /// It does not take the user name or the password.
    #[error("vCenter refuses the login of {0}")]
    LoginRefused(String),
    /// The user may not do this.
    #[error("vCenter's user lacks the privilege {0}")]
    PrivilegeMissing(String),
    /// A path in the settings leads nowhere.
    #[error("{0}")]
    PathMissing(String),
    /// Anything else, in vCenter's words where it has any.
    #[error("{0}")]
    Refused(String),
}

/// A call's failure, before it is known what that means.
#[derive(Debug)]
pub(super) enum Fault {
    /// The session has ended.
    NotAuthenticated,
    /// The object that the call names does not exist.
    NotFound(String),
    Other(Trouble),
}

impl Fault {
    /// `fault` is a `MethodFault`, and `words` are vCenter's for it.
    pub fn of(doing: &str, fault: Option<&Element>, words: Option<&str>) -> Self {
        let text = |path| {
            fault
                .and_then(|fault| fault.text_at(path))
                .unwrap_or_default()
        };
        let class = fault.map_or("", |it| {
            it.class
                .as_deref()
                .unwrap_or(it.name.trim_end_matches("Fault"))
        });
        Self::Other(match class {
            "NotAuthenticated" => return Self::NotAuthenticated,
            "ManagedObjectNotFound" => return Self::NotFound(text("obj").into()),
            "InvalidLogin" => Trouble::LoginRefused(String::new()),
            "NoPermission" => {
                let kind = fault
                    .and_then(|fault| fault.at("object")?.kind.as_deref())
                    .unwrap_or_default();
                Trouble::PrivilegeMissing(format!(
                    "{} on {kind} {}, for {doing}",
                    text("privilegeId"),
                    text("object")
                ))
            }
            _ => {
                let details = fault
                    .iter()
                    .flat_map(|it| it.all("faultMessage"))
                    .filter_map(|it| it.text_at("message"));
                let words: Vec<_> = words
                    .into_iter()
                    .chain(details)
                    .filter(|words| !words.is_empty())
                    .collect();
                Trouble::Refused(format!("{doing} failed: {} ({class})", words.join(" ")))
            }
        })
    }

    /// The same, for a `LocalizedMethodFault`.
    pub fn localized(doing: &str, error: Option<&Element>) -> Self {
        Self::of(
            doing,
            error.and_then(|it| it.at("fault")),
            error.and_then(|it| it.text_at("localizedMessage")),
        )
    }
}

impl From<Trouble> for Fault {
    fn from(trouble: Trouble) -> Self {
        Self::Other(trouble)
    }
}

impl From<Fault> for Trouble {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::NotAuthenticated => {
                Self::Refused("vCenter ends each session as soon as it begins".into())
            }
            Fault::NotFound(object) => Self::Refused(format!("vCenter no longer has {object}")),
            Fault::Other(trouble) => trouble,
        }
    }
}

/// For an answer that lacks a part.
pub(super) fn expect<T>(part: Option<T>, what: &str) -> Result<T, Trouble> {
    part.ok_or_else(|| Trouble::Refused(format!("vCenter's answer has no {what}")))
}
