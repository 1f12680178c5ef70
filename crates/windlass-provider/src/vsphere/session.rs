//! One session with one vCenter: calls, properties and tasks. It logs in again when the session has ended.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::{CONTENT_TYPE, COOKIE, SET_COOKIE};
use tokio::sync::{Mutex, OnceCell};
use windlass_api::objects::VsphereSource;
use windlass_system::{Backoff, tls};

use super::lockout::{Lockout, Verdict};
use super::trouble::{Fault, Trouble, expect};
use super::xml::{Element, Managed, branch, envelope, leaf};
use super::{CALL_DEADLINE, Credentials};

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
    ) -> Result<Self, Trouble> {
        let builder = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none());
        let builder = builder
            .connect_timeout(Duration::from_secs(10))
            .timeout(CALL_DEADLINE);
        let http = tls::trusting(builder, source.ca.as_deref(), source.fingerprint)
            .and_then(|it| Ok(it.build()?));
        let http = http.map_err(|error| Trouble::Untrusted(format!("{error:#}")))?;
        let (url, (services, cookie)) =
            (format!("https://{}/sdk", source.server), Default::default());
        Ok(Self {
            http,
            url,
            credentials,
            lockout,
            services,
            cookie,
        })
    }

    /// The call's answer, and the cookie that came with it.
    async fn send(
        &self,
        method: &str,
        body: &str,
        cookie: Option<&str>,
    ) -> Result<(Element, Option<String>), Fault> {
        let request = self
            .http
            .post(&self.url)
            .header(CONTENT_TYPE, "text/xml; charset=utf-8");
        let request = cookie
            .into_iter()
            .fold(request, |request, cookie| request.header(COOKIE, cookie));
        let mut response = request
            .header("SOAPAction", VERSION)
            .body(body.to_owned())
            .send()
            .await
            .map_err(unreachable)?;
        let cookies = response
            .headers()
            .get_all(SET_COOKIE)
            .iter()
            .filter_map(|it| it.to_str().ok()?.split(';').next());
        let cookie = cookies
            .into_iter()
            .find(|it| it.starts_with("vmware_soap_session="))
            .map(String::from);
        let (status, mut text) = (response.status(), Vec::new());
        while let Some(chunk) = response
            .chunk()
            .await
            .map_err(unreachable)?
            .filter(|_| text.len() < LARGEST_ANSWER)
        {
            text.extend(chunk);
        }
        let answer = Element::parse(&String::from_utf8_lossy(&text))
            .and_then(|it| it.at("Body")?.children.first().cloned());
        match answer {
            Some(fault) if fault.name == "Fault" => {
                let detail = fault
                    .at("detail")
                    .and_then(|detail| detail.children.first());
                Err(Fault::of(method, detail, fault.text_at("faultstring")))
            }
            Some(answer) if answer.name.strip_suffix("Response") == Some(method) => {
                // A read in a session that has ended succeeds, and gives the fault in place of each property.
                let objects = answer
                    .all("returnval")
                    .flat_map(|result| result.all("objects"));
                let missing = objects.flat_map(|object| object.all("missingSet")).next();
                let fault = missing.map(|missing| Fault::localized(method, missing.at("fault")));
                fault.map_or(Ok((answer, cookie)), Err)
            }
            _ => Err(Trouble::Unreachable(format!(
                "{} gives HTTP {status}, and no SOAP",
                self.url
            ))
            .into()),
        }
    }

    /// One of the objects that every vCenter has, such as `searchIndex`.
    pub async fn service(&self, name: &str) -> Result<Managed, Fault> {
        let fetch = async || {
            let body = envelope(
                "RetrieveServiceContent",
                &Managed::new("ServiceInstance", "ServiceInstance"),
                &[],
            );
            self.send("RetrieveServiceContent", &body, None)
                .await
                .map(|(answer, _)| answer)
        };
        let services = self.services.get_or_try_init(fetch).await?;
        Ok(expect(
            services
                .at("returnval")
                .and_then(|all| all.at(name)?.managed()),
            name,
        )?)
    }

    /// The session's cookie. If that is `ended`, it logs in again first.
    async fn cookie(&self, ended: Option<&str>) -> Result<String, Fault> {
        let mut cookie = self.cookie.lock().await;
        match cookie
            .clone()
            .filter(|cookie| Some(cookie.as_str()) != ended)
        {
            Some(current) => Ok(current),
            None => {
                *cookie = None;
                Ok(cookie.insert(self.log_in().await?).clone())
            }
        }
    }

    async fn log_in(&self) -> Result<String, Fault> {
        let Credentials {
            username,
            password,
            version,
        } = &self.credentials;
        let arguments = [leaf("userName", username), leaf("password", &password.0)];
        let body = envelope("Login", &self.service("sessionManager").await?, &arguments);
        let (lockout, refused) = (
            self.lockout.lock().await,
            Trouble::LoginRefused(username.clone()),
        );
        let unrecorded = |error| {
            Trouble::Refused(format!(
                "the hub cannot keep count of refused logins: {error:#}"
            ))
        };
        match lockout
            .verdict(version, Timestamp::now())
            .map_err(unrecorded)?
        {
            Verdict::Try => {}
            Verdict::Refused => return Err(refused.into()),
            Verdict::TooSoon => {
                let why = format!(
                    "{username} has just had two passwords refused, so the next waits up to three minutes"
                );
                return Err(Trouble::Refused(why).into());
            }
        }
        match self.send("Login", &body, None).await {
            Err(Fault::Other(Trouble::LoginRefused(_))) => {
                lockout
                    .note_refusal(version, Timestamp::now())
                    .map_err(unrecorded)?;
                Err(refused.into())
            }
            answer => Ok(expect(answer?.1, "session cookie")?),
        }
    }

    /// What the method returns, if anything. vCenter does nothing for a session that has ended, so that is sent again.
    pub async fn call(
        &self,
        method: &str,
        this: &Managed,
        arguments: &[Element],
    ) -> Result<Option<Element>, Fault> {
        let (body, cookie) = (envelope(method, this, arguments), self.cookie(None).await?);
        let answer = match self.send(method, &body, Some(&cookie)).await {
            Err(Fault::NotAuthenticated) => {
                self.send(method, &body, Some(&self.cookie(Some(&cookie)).await?))
                    .await
            }
            answer => answer,
        };
        Ok(answer?.0.at("returnval").cloned())
    }

    pub async fn properties(&self, object: &Managed, paths: &[&str]) -> Result<Properties, Fault> {
        let wanted = [leaf("type", &object.kind)]
            .into_iter()
            .chain(paths.iter().map(|path| leaf("pathSet", path)));
        let filter = [
            branch("propSet", wanted),
            branch("objectSet", [object.named("obj")]),
            leaf("reportMissingObjectsInResults", false),
        ];
        let (collector, arguments) = (
            self.service("propertyCollector").await?,
            [branch("specSet", filter), branch("options", [])],
        );
        let result = self
            .call("RetrievePropertiesEx", &collector, &arguments)
            .await?;
        let found = expect(
            result.as_ref().and_then(|result| result.at("objects")),
            &object.id,
        )?;
        Ok(found
            .all("propSet")
            .filter_map(|it| Some((it.text_at("name")?.into(), it.at("val")?.clone())))
            .collect())
    }

    /// Starts a task, and returns its result once it has ended.
    pub async fn run(
        &self,
        method: &str,
        this: &Managed,
        arguments: &[Element],
    ) -> Result<Option<Element>, Fault> {
        let task = expect(
            self.call(method, this, arguments)
                .await?
                .and_then(|it| it.managed()),
            "task",
        )?;
        let lost = |fault| {
            Trouble::Unreachable(format!(
                "{} cannot be followed: {}",
                task.id,
                Trouble::from(fault)
            ))
        };
        let info = self.until_ended(&task).await.map_err(lost)?;
        match info.text_at("state") {
            Some("success") => Ok(info.at("result").cloned()),
            _ => Err(Fault::localized(method, info.at("error"))),
        }
    }

    pub async fn until_ended(&self, task: &Managed) -> Result<Element, Fault> {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
        let ended = async {
            let mut misses = 0;
            loop {
                match self
                    .properties(task, &["info"])
                    .await
                    .map(|mut properties| properties.remove("info"))
                {
                    Ok(Some(info))
                        if matches!(info.text_at("state"), Some("success" | "error")) =>
                    {
                        return Ok(info);
                    }
                    Ok(_) => misses = 0,
                    Err(Fault::Other(Trouble::Unreachable(_))) if misses < MOST_MISSES => {
                        misses += 1
                    }
                    Err(fault) => return Err(fault),
                }
                tokio::time::sleep(backoff.pause()).await;
            }
        };
        let overdue =
            || Trouble::Unreachable(format!("{} has not ended in an hour", task.id)).into();
        tokio::time::timeout(TASK_DEADLINE, ended)
            .await
            .unwrap_or_else(|_| Err(overdue()))
    }
}

fn unreachable(error: reqwest::Error) -> Trouble {
    let cause = anyhow::Error::new(error)
        .root_cause()
        .to_string()
        .replace("unexpected error: ", "");
    if cause.contains("certificate") {
        Trouble::Untrusted(cause)
    } else {
        Trouble::Unreachable(cause)
    }
}
