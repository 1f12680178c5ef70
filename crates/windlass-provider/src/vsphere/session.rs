//! One session with one vCenter: calls, properties and tasks. It logs in again when the session has ended.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::{CONTENT_TYPE, COOKIE, SET_COOKIE};
use tokio::sync::{Mutex, OnceCell};
use windlass_api::objects::VsphereSource;
use windlass_linux::Backoff;
use windlass_pki::tls;

use super::fault::{Fault, Result, expect};
use super::lockout::{Lockout, Verdict};
use super::spec::Credentials;
use super::xml::{Element, Managed, branch, envelope, leaf};
use crate::error::with_causes;

pub(super) const CALL_DEADLINE: Duration = Duration::from_secs(30);
/// Every later vCenter still speaks this version.
const VERSION: &str = "urn:vim25/6.5";
const LARGEST_ANSWER: usize = 4 << 20;
/// How many looks at a task may fail in a row before it counts as lost.
const MOST_MISSES: u32 = 10;
const TASK_DEADLINE: Duration = Duration::from_hours(1);

/// An object's properties by their paths. One that is not set is missing.
pub(super) type Properties = BTreeMap<String, Element>;

pub(super) struct Session {
    http: reqwest::Client,
    url: String,
    credentials: Credentials,
    /// Shared by the sessions of one account, which log in one at a time.
    lockout: Arc<Mutex<Lockout>>,
    services: OnceCell<Element>,
    cookie: Mutex<Option<String>>,
}

impl Session {
    pub fn new(
        source: &VsphereSource,
        credentials: Credentials,
        lockout: Arc<Mutex<Lockout>>,
    ) -> Result<Self> {
        let builder = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .timeout(CALL_DEADLINE);
        let build = || {
            let builder = tls::trusting(builder, source.ca.as_deref(), source.fingerprint)?;
            anyhow::Ok(builder.build()?)
        };
        Ok(Self {
            http: build().map_err(|error| Fault::Untrusted(with_causes(error)))?,
            url: format!("https://{}/sdk", source.server),
            credentials,
            lockout,
            services: OnceCell::new(),
            cookie: Mutex::default(),
        })
    }

    /// The call's answer, and the cookie that came with it.
    async fn send(
        &self,
        method: &str,
        body: &str,
        cookie: Option<&str>,
    ) -> Result<(Element, Option<String>)> {
        let mut request = self.http.post(&self.url).body(body.to_owned());
        request = request.header(CONTENT_TYPE, "text/xml; charset=utf-8");
        if let Some(cookie) = cookie {
            request = request.header(COOKIE, cookie);
        }
        let mut response = request.header("SOAPAction", VERSION).send().await?;
        let cookies = response.headers().get_all(SET_COOKIE).iter();
        let cookie = cookies
            .filter_map(|header| header.to_str().ok()?.split(';').next())
            .find(|cookie| cookie.starts_with("vmware_soap_session="))
            .map(String::from);
        let mut text = Vec::new();
        while let Some(chunk) = response.chunk().await?
            && text.len() < LARGEST_ANSWER
        {
            text.extend(chunk);
        }
        let answer = Element::parse(&String::from_utf8_lossy(&text))
            .and_then(|envelope| envelope.at("Body")?.children.first().cloned())
            .unwrap_or_default();
        if answer.name == "Fault" {
            let detail = answer.at("detail").and_then(|all| all.children.first());
            return Err(Fault::of(method, detail, answer.text_at("faultstring")));
        }
        if answer.name.strip_suffix("Response") != Some(method) {
            let why = format!("{} gives HTTP {}, and no SOAP", self.url, response.status());
            return Err(Fault::Unreachable(why));
        }
        // A read in a session that has ended succeeds, and gives the fault in place of each property.
        for object in answer.all("returnval").flat_map(|set| set.all("objects")) {
            if let Some(missing) = object.at("missingSet") {
                return Err(Fault::localized(method, missing.at("fault")));
            }
        }
        Ok((answer, cookie))
    }

    /// One of the objects that every vCenter has, such as `searchIndex`.
    pub async fn service(&self, name: &str) -> Result<Managed> {
        let fetch = async || {
            let method = "RetrieveServiceContent";
            let instance = Managed::new("ServiceInstance", "ServiceInstance");
            let body = envelope(method, &instance, &[]);
            Ok::<_, Fault>(self.send(method, &body, None).await?.0)
        };
        let services = self.services.get_or_try_init(fetch).await?.at("returnval");
        expect(services.and_then(|all| all.at(name)?.managed()), name)
    }

    /// The session's cookie. If that is `ended`, it logs in again first.
    async fn cookie(&self, ended: Option<&str>) -> Result<String> {
        let mut cookie = self.cookie.lock().await;
        if let Some(current) = cookie.as_deref()
            && Some(current) != ended
        {
            return Ok(current.into());
        }
        *cookie = None;
        Ok(cookie.insert(self.log_in().await?).clone())
    }

    async fn log_in(&self) -> Result<String> {
        let Credentials {
            username,
            password,
            version,
        } = &self.credentials;
        let arguments = [leaf("userName", username), leaf("password", &password.0)];
        let body = envelope("Login", &self.service("sessionManager").await?, &arguments);
        let lockout = self.lockout.lock().await;
        let refused = Fault::LoginRefused(username.clone());
        let unrecorded = |error| {
            let why = format!("the hub cannot keep count of refused logins: {error:#}");
            Fault::Refused(why)
        };
        let verdict = lockout.verdict(version, Timestamp::now());
        match verdict.map_err(unrecorded)? {
            Verdict::Try => {}
            Verdict::Refused => return Err(refused),
            Verdict::TooSoon => {
                let why = format!(
                    "{username} has just had two passwords refused, so the next waits up to three minutes"
                );
                return Err(Fault::Refused(why));
            }
        }
        match self.send("Login", &body, None).await {
            Err(Fault::LoginRefused(_)) => {
                let noted = lockout.note_refusal(version, Timestamp::now());
                noted.map_err(unrecorded)?;
                Err(refused)
            }
            answer => expect(answer?.1, "session cookie"),
        }
    }

    /// What the method returns, if anything. vCenter does nothing for a session that has ended, so that is sent again.
    pub async fn call(
        &self,
        method: &str,
        this: &Managed,
        arguments: &[Element],
    ) -> Result<Option<Element>> {
        let body = envelope(method, this, arguments);
        let cookie = self.cookie(None).await?;
        let mut answer = self.send(method, &body, Some(&cookie)).await;
        if matches!(answer, Err(Fault::NotAuthenticated)) {
            let renewed = self.cookie(Some(&cookie)).await?;
            answer = self.send(method, &body, Some(&renewed)).await;
        }
        Ok(answer?.0.at("returnval").cloned())
    }

    pub async fn properties(&self, object: &Managed, paths: &[&str]) -> Result<Properties> {
        let mut wanted = vec![leaf("type", &object.kind)];
        wanted.extend(paths.iter().map(|path| leaf("pathSet", path)));
        let filter = [
            branch("propSet", wanted),
            branch("objectSet", [object.named("obj")]),
            leaf("reportMissingObjectsInResults", false),
        ];
        let collector = self.service("propertyCollector").await?;
        let arguments = [branch("specSet", filter), branch("options", [])];
        let result = self.call("RetrievePropertiesEx", &collector, &arguments);
        let result = result.await?.unwrap_or_default();
        let found = expect(result.at("objects"), &object.id)?.all("propSet");
        let entry = |set: &Element| Some((set.text_at("name")?.into(), set.at("val")?.clone()));
        Ok(found.filter_map(entry).collect())
    }

    pub async fn property(&self, object: &Managed, path: &str) -> Result<Option<Element>> {
        Ok(self.properties(object, &[path]).await?.remove(path))
    }

    /// Starts a task, and returns its result once it has ended.
    pub async fn run(
        &self,
        method: &str,
        this: &Managed,
        arguments: &[Element],
    ) -> Result<Option<Element>> {
        let task = self.call(method, this, arguments).await?;
        let task = expect(task.and_then(|task| task.managed()), "task")?;
        let lost = |fault| Fault::Unreachable(format!("{} cannot be followed: {fault}", task.id));
        let info = self.until_ended(&task).await.map_err(lost)?;
        match info.text_at("state") {
            Some("success") => Ok(info.at("result").cloned()),
            _ => Err(Fault::localized(method, info.at("error"))),
        }
    }

    pub async fn until_ended(&self, task: &Managed) -> Result<Element> {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
        let has_ended = |info: &Element| matches!(info.text_at("state"), Some("success" | "error"));
        let ended = async {
            let mut misses = 0;
            loop {
                match self.property(task, "info").await {
                    Ok(Some(info)) if has_ended(&info) => return Ok(info),
                    Ok(_) => misses = 0,
                    Err(Fault::Unreachable(_)) if misses < MOST_MISSES => misses += 1,
                    Err(fault) => return Err(fault),
                }
                tokio::time::sleep(backoff.pause()).await;
            }
        };
        let overdue = |_| Fault::Unreachable(format!("{} has not ended in an hour", task.id));
        let ended = tokio::time::timeout(TASK_DEADLINE, ended).await;
        ended.map_err(overdue)?
    }
}
