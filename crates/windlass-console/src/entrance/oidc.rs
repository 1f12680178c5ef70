//! Signing in with OpenID Connect: the authorization code flow, with PKCE.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreGenderClaim, CoreProviderMetadata,
};
use openidconnect::{
    AuthorizationCode, ClientId, CsrfToken, EndpointMaybeSet, EndpointNotSet, EndpointSet,
    HttpRequest, HttpResponse, Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier,
    RedirectUrl, Scope, TokenResponse, UserInfoClaims,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::sessions::User;
use super::settings::Provider;

/// Where the provider sends the browser back to.
pub(crate) const CALLBACK: &str = "/oidc/callback";
/// How long a user has for the provider's pages.
pub(crate) const PATIENCE: SignedDuration = SignedDuration::from_mins(15);
/// It goes before each name and group, so that the provider can claim none of the store's own.
const PREFIX: &str = "oidc:";

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

/// What the browser keeps, sealed, while it is at the provider.
#[derive(Serialize, Deserialize)]
pub(crate) struct Attempt {
    state: CsrfToken,
    nonce: Nonce,
    verifier: PkceCodeVerifier,
    began: Timestamp,
    /// The page that the user had asked for.
    pub wanted: String,
}

/// What the provider sends back.
#[derive(Deserialize)]
pub(crate) struct Callback {
    state: Option<String>,
    code: Option<AuthorizationCode>,
    error: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
struct OtherClaims(HashMap<String, Value>);

impl openidconnect::AdditionalClaims for OtherClaims {}

async fn send(http: reqwest::Client, request: HttpRequest) -> reqwest::Result<HttpResponse> {
    let answer = http.execute(request.try_into()?).await?;
    let mut response = HttpResponse::default();
    *response.status_mut() = answer.status();
    *response.headers_mut() = answer.headers().clone();
    *response.body_mut() = answer.bytes().await?.into();
    Ok(response)
}

impl Provider {
    /// The provider is asked again after a minute, so one that is away or changes its keys needs no restart of the hub.
    async fn metadata(&self) -> Result<CoreProviderMetadata> {
        let mut held = self.metadata.lock().await;
        if let Some((asked, metadata)) = &*held
            && asked.elapsed() < Duration::from_mins(1)
        {
            return Ok(metadata.clone());
        }
        let http = |request| send(self.http.clone(), request);
        let metadata = CoreProviderMetadata::discover_async(self.issuer.clone(), &http).await;
        let metadata = metadata.with_context(|| format!("cannot use {}", self.issuer.as_str()))?;
        Ok(held.insert((Instant::now(), metadata)).1.clone())
    }

    async fn client(&self, console: &Url) -> Result<Client> {
        let metadata = self.metadata().await?;
        let id = ClientId::new(self.client_id.clone());
        let client = CoreClient::from_provider_metadata(metadata, id, self.client_secret.clone());
        Ok(client.set_redirect_uri(RedirectUrl::from_url(console.join(CALLBACK)?)))
    }

    /// Where to send the browser.
    pub async fn begin(&self, console: &Url, wanted: String) -> Result<(Url, Attempt)> {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let flow = CoreAuthenticationFlow::AuthorizationCode;
        let client = self.client(console).await?;
        let (url, state, nonce) = client
            .authorize_url(flow, CsrfToken::new_random, Nonce::new_random)
            .add_scopes(self.scopes.iter().cloned().map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        let attempt = Attempt {
            state,
            nonce,
            verifier,
            began: Timestamp::now(),
            wanted,
        };
        Ok((url, attempt))
    }

    /// Who has signed in.
    pub async fn finish(
        &self,
        console: &Url,
        attempt: Attempt,
        callback: Callback,
    ) -> Result<User> {
        let is_own = callback.state.as_ref() == Some(attempt.state.secret());
        let is_in_time = Timestamp::now() < attempt.began + PATIENCE;
        ensure!(
            is_own && is_in_time,
            "this attempt is not the last one that this browser began, or it took too long"
        );
        let Some(code) = callback.code else {
            bail!(
                "the provider answers {}",
                callback.error.unwrap_or("nothing".into())
            );
        };
        let http = |request| send(self.http.clone(), request);
        let client = self.client(console).await?;
        let exchange = client
            .exchange_code(code)?
            .set_pkce_verifier(attempt.verifier);
        let tokens = exchange.request_async(&http).await;
        let tokens = tokens.context("the provider gives no token")?;
        let id_token = tokens
            .id_token()
            .context("the provider gives no ID token")?;
        let verified = id_token.claims(&client.id_token_verifier(), &attempt.nonce);
        let subject = verified
            .context("the ID token is not valid")?
            .subject()
            .clone();

        let token = id_token.to_string();
        let payload = token.split('.').nth(1).unwrap_or_default();
        let mut claims: HashMap<String, Value> =
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(payload)?)?;
        // Many providers put only the subject in the token, and the rest at their UserInfo endpoint.
        let has_all =
            claims.contains_key(&self.username_claim) && claims.contains_key(&self.groups_claim);
        if !has_all
            && let Ok(request) = client.user_info(tokens.access_token().clone(), Some(subject))
        {
            let more: UserInfoClaims<OtherClaims, CoreGenderClaim> = request
                .request_async(&http)
                .await
                .context("the provider does not say who this is")?;
            claims.extend(HashMap::<String, Value>::deserialize(
                serde_json::to_value(more)?,
            )?);
        }
        user_in(&claims, &self.username_claim, &self.groups_claim)
    }
}

fn user_in(claims: &HashMap<String, Value>, username: &str, groups: &str) -> Result<User> {
    let prefixed = |claim: &Value| {
        // A name goes to the store in a header, which would lose spaces at its end.
        let is_fit = |name: &&str| {
            !name.is_empty() && name.trim() == *name && !name.contains(char::is_control)
        };
        Some(format!("{PREFIX}{}", claim.as_str().filter(is_fit)?))
    };
    let Some(name) = claims.get(username).and_then(prefixed) else {
        bail!(
            "the provider gives no usable claim `{username}`; the hub's administrator can set `usernameClaim` or `scopes`"
        );
    };
    let is_unverified = claims
        .get("email_verified")
        .is_some_and(|flag| flag != true && flag != "true");
    ensure!(
        username != "email" || !is_unverified,
        "the provider has not verified that e-mail address"
    );
    let named = match claims.get(groups) {
        Some(Value::Array(several)) => several.iter().collect(),
        one => Vec::from_iter(one),
    };
    let mut groups = Vec::from_iter(named.into_iter().filter_map(prefixed));
    groups.push("system:authenticated".into());
    Ok(User { name, groups })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn user(claims: Value) -> Option<User> {
        user_in(&serde_json::from_value(claims).unwrap(), "email", "groups").ok()
    }

    #[test]
    fn provider_cannot_claim_a_name_or_a_group_of_the_stores_own() {
        let claimed =
            user(json!({"email": "admin", "groups": ["system:masters", "a\nb", 7]})).unwrap();
        assert_eq!(claimed.name, "oidc:admin");
        assert_eq!(
            claimed.groups,
            ["oidc:system:masters", "system:authenticated"]
        );
        assert_eq!(
            user(json!({"email": "a", "groups": "one"})).unwrap().groups[0],
            "oidc:one"
        );
    }

    #[test]
    fn name_that_is_unverified_or_could_pass_for_another_is_refused() {
        for claims in [
            json!({"email": "a@b", "email_verified": false}),
            json!({"email": "a@b "}),
            json!({"sub": "a"}),
        ] {
            assert_eq!(user(claims), None);
        }
    }
}
