//! Why vCenter could not do something, sorted by what must be done about it.

use windlass_api::Code;
use windlass_api::provisioning::ProviderError;

use super::xml::Element;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Fault {
    /// The user's Secret cannot be used.
    #[error("{0}")]
    CredentialsMissing(String),
    /// No answer came, or none that was vCenter's.
    #[error("vCenter does not answer: {0}")]
    Unreachable(String),
    #[error("vCenter's certificate is not trusted: {0}")]
    Untrusted(String),
    #[error("vCenter refuses the login of {0}")]
    LoginRefused(String),
    /// The session has ended. A user sees this only if a new one has ended too.
    #[error("vCenter ends each session as soon as it begins")]
    NotAuthenticated,
    #[error("vCenter's user lacks the privilege {0}")]
    PrivilegeMissing(String),
    /// A path in the settings leads nowhere.
    #[error("{0}")]
    PathMissing(String),
    /// The object that the call names does not exist.
    #[error("vCenter no longer has {0}")]
    NotFound(String),
    /// Anything else, in vCenter's words where it has any.
    #[error("{0}")]
    Refused(String),
}

pub(super) type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    /// `fault` is a `MethodFault`, and `words` are vCenter's for it.
    pub fn of(doing: &str, fault: Option<&Element>, words: Option<&str>) -> Self {
        let empty = Element::default();
        let fault = fault.unwrap_or(&empty);
        let text = |path| fault.text_at(path).unwrap_or_default();
        let class = fault.class.as_deref();
        match class.unwrap_or(fault.name.trim_end_matches("Fault")) {
            "NotAuthenticated" => Self::NotAuthenticated,
            "ManagedObjectNotFound" => Self::NotFound(text("obj").into()),
            "InvalidLogin" => Self::LoginRefused(String::new()),
            "NoPermission" => {
                let object = fault.at("object").unwrap_or(&empty);
                let kind = object.kind.as_deref().unwrap_or_default();
                let privilege = text("privilegeId");
                let id = &object.text;
                Self::PrivilegeMissing(format!("{privilege} on {kind} {id}, for {doing}"))
            }
            class => {
                let details = fault.all("faultMessage");
                let details = details.filter_map(|detail| detail.text_at("message"));
                let mut words: Vec<_> = words.into_iter().chain(details).collect();
                words.retain(|words| !words.is_empty());
                Self::Refused(format!("{doing} failed: {} ({class})", words.join(" ")))
            }
        }
    }

    /// The same, for a `LocalizedMethodFault`.
    pub fn localized(doing: &str, error: Option<&Element>) -> Self {
        let words = error.and_then(|error| error.text_at("localizedMessage"));
        Self::of(doing, error.and_then(|error| error.at("fault")), words)
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let error = anyhow::Error::new(error);
        let mut cause = error.root_cause();
        // An `io::Error` does not give the error that it wraps as its source.
        while let Some(inner) = cause.downcast_ref().and_then(std::io::Error::get_ref) {
            cause = inner;
        }
        match cause.downcast_ref() {
            // This is how the check of a fingerprint fails.
            Some(rustls::Error::General(why)) => Self::Untrusted(why.clone()),
            Some(rustls::Error::InvalidCertificate(_) | rustls::Error::NoCertificatesPresented) => {
                Self::Untrusted(cause.to_string())
            }
            _ => Self::Unreachable(cause.to_string()),
        }
    }
}

impl From<Fault> for ProviderError {
    fn from(fault: Fault) -> Self {
        let code = match fault {
            Fault::CredentialsMissing(_) => Code::VsphereCredentialsMissing,
            Fault::Unreachable(_) => Code::VsphereUnreachable,
            Fault::Untrusted(_) => Code::VsphereUntrusted,
            Fault::LoginRefused(_) => Code::VsphereLoginRefused,
            Fault::PrivilegeMissing(_) => Code::VspherePrivilegeMissing,
            Fault::PathMissing(_) => Code::VspherePathMissing,
            Fault::NotAuthenticated | Fault::NotFound(_) | Fault::Refused(_) => {
                Code::VsphereRefused
            }
        };
        let message = fault.to_string();
        Self { code, message }
    }
}

/// For an answer that lacks a part.
pub(super) fn expect<T>(part: Option<T>, what: &str) -> Result<T> {
    part.ok_or_else(|| Fault::Refused(format!("vCenter's answer has no {what}")))
}
