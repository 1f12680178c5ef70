//! Telling, with no API server to ask, whether a call is from one of the cluster's users.

use std::time::Duration;

use jiff::Timestamp;
use windlass_api::protocol::{ControlPlaneDuty, Keyring};
use windlass_pki::keys::{Bearer, Claims, Token};

pub(super) enum Caller {
    /// With a certificate, it is who that names, for as long as that lasts.
    User(Option<Bearer>),
    /// A kubelet, a controller or a pod. They never stop calling.
    Component,
    Stranger,
}

/// `certificate` has been verified, and `token` has not.
pub(super) fn identify(
    certificate: Option<Claims>,
    token: Option<&str>,
    keys: &Keyring,
    duty: &ControlPlaneDuty,
) -> Caller {
    let now = Timestamp::now().as_second();
    if let Some(claims) = certificate {
        if claims
            .credential()
            .is_some_and(|id| duty.revoked.contains(&id))
        {
            return Caller::Stranger;
        }
        if claims.name.starts_with("system:") {
            return Caller::Component;
        }
        let left = Duration::from_secs((claims.life.end - now).max(0).unsigned_abs());
        let bearer = Bearer {
            groups: claims.groups,
            ..Bearer::user(claims.name)
        };
        return Caller::User(Some(
            bearer.valid_for(left.as_secs().try_into().unwrap_or(u32::MAX)),
        ));
    }
    let token = token.and_then(Token::read);
    let is_own = |token: &Token| {
        keys.sets()
            .any(|(_, keys)| token.is_signed_by(&keys.service_account))
    };
    match token.filter(|token| token.expires.is_none_or(|end| end > now)) {
        Some(token) if is_own(&token) && token.is_of_a_pod => Caller::Component,
        Some(token) if is_own(&token) => Caller::User(None),
        // Only the API server fetches an identity provider's keys. It refuses a forged token once it is up.
        Some(token) if is_trusted_issuer(&token.issuer, duty) => Caller::User(None),
        _ => Caller::Stranger,
    }
}

fn is_trusted_issuer(issuer: &str, duty: &ControlPlaneDuty) -> bool {
    let settings = &duty.api_server;
    let config = settings.authentication.as_deref().unwrap_or_default();
    let config = serde_saphyr::from_str::<serde_json::Value>(config).unwrap_or_default();
    let mut listed = config["jwt"].as_array().into_iter().flatten();
    listed.any(|entry| entry["issuer"]["url"] == issuer)
        || settings
            .oidc
            .iter()
            .any(|oidc| oidc.issuer_url.as_str() == issuer)
}
