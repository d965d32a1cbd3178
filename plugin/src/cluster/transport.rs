//! The HTTP client: kube's, with short patience, one run of a credential plugin, and an eye on response headers.

use std::{
    collections::HashSet,
    error::Error,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use chrono::{DateTime, TimeDelta, Utc};
use http::{HeaderMap, Request, header};
use kube::{
    Client, Config,
    client::{AuthError, Body, ConfigExt, retry::RetryPolicy},
};
use tower::{BoxError, ServiceBuilder, retry::RetryLayer};

use crate::{failure::Failure, terminal};

/// Covers the TLS handshake too.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// `Date` has whole seconds, so a smaller difference between the clocks cannot be told from none.
const LEAST_SKEW: TimeDelta = TimeDelta::seconds(2);

/// Put on a request whose warnings are of no use to the reader.
#[derive(Clone)]
pub struct Quiet;

/// Put on a request whose sender reads the warnings, and shows what it likes of them.
#[derive(Clone, Default)]
pub struct Warnings(Arc<Mutex<Vec<String>>>);

impl Warnings {
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// What responses have said in their headers.
#[derive(Default)]
pub struct Headers {
    warnings: Mutex<HashSet<String>>,
    skew_ms: AtomicI64,
}

impl Headers {
    /// How far the API server's clock is ahead of this machine's.
    pub fn skew(&self) -> TimeDelta {
        TimeDelta::milliseconds(self.skew_ms.load(Ordering::Relaxed))
    }

    /// Shows a warning, unless it has been shown.
    pub fn warn(&self, text: String) {
        if self.warnings.lock().unwrap_or_else(PoisonError::into_inner).insert(text.clone()) {
            terminal::warn(text);
        }
    }

    fn read(&self, headers: &HeaderMap, quiet: bool, collector: Option<Warnings>) {
        if let Some(date) =
            headers.get(header::DATE).and_then(|date| DateTime::parse_from_rfc2822(date.to_str().ok()?).ok())
        {
            let skew = date.to_utc() - Utc::now();
            self.skew_ms.store(if skew.abs() > LEAST_SKEW { skew.num_milliseconds() } else { 0 }, Ordering::Relaxed);
        }
        let warnings = headers.get_all(header::WARNING).iter().filter(|_| !quiet);
        let texts = warnings.filter_map(|value| warning(&String::from_utf8_lossy(value.as_bytes())));
        match collector {
            Some(Warnings(collected)) => collected.lock().unwrap_or_else(PoisonError::into_inner).extend(texts),
            None => texts.for_each(|text| self.warn(text)),
        }
    }
}

/// The text of `299 - "text"`.
fn warning(header: &str) -> Option<String> {
    let mut quoted = header.strip_prefix("299 ")?.split_once('"')?.1.chars();
    let mut text = String::new();
    loop {
        match quoted.next()? {
            '"' => return Some(text),
            '\\' => text.push(quoted.next()?),
            c => text.push(c),
        }
    }
}

pub fn client(mut config: Config, headers: Arc<Headers>) -> Result<Client, Failure> {
    let hint = config.auth_info.exec.as_ref().and_then(|exec| exec.install_hint.clone());
    let failure = |error| no_credentials(&error, hint.as_deref());
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    config.default_retry = false;
    // kube would run a credential plugin three times, and some take a second or ask for a touch.
    let auth = config.auth_layer().map_err(failure)?;
    if auth.is_some() {
        let user = &mut config.auth_info;
        (user.exec, user.auth_provider, user.token, user.token_file, user.password) = (None, None, None, None, None);
    }
    let namespace = config.default_namespace.clone();
    let inner = Client::try_from(config).map_err(failure)?;
    let send = move |request: Request<Body>| {
        let (inner, headers) = (inner.clone(), headers.clone());
        async move {
            let quiet = request.extensions().get::<Quiet>().is_some();
            let collector = request.extensions().get::<Warnings>().cloned();
            let response = inner.send(request).await?;
            headers.read(response.headers(), quiet, collector);
            Ok::<_, BoxError>(response)
        }
    };
    let retries = RetryPolicy::new(Duration::from_millis(200), Duration::from_secs(1), 2, true).unwrap_or_default();
    Ok(Client::new(
        ServiceBuilder::new().layer(RetryLayer::new(retries)).option_layer(auth).service_fn(send),
        namespace,
    ))
}

/// kube's own message for a failed plugin repeats its output, which may hold a credential.
fn no_credentials(error: &kube::Error, install_hint: Option<&str>) -> Failure {
    Failure::Cluster(match error {
        kube::Error::Auth(AuthError::AuthExecRun { cmd, out }) => {
            format!("the credential plugin {cmd} failed ({})\n{}", out.status, String::from_utf8_lossy(&out.stderr))
        }
        kube::Error::Auth(AuthError::AuthExecStart(cause)) => {
            format!("cannot start the kubeconfig's credential plugin: {cause}\n{}", install_hint.unwrap_or_default())
        }
        other => format!("cannot use the credentials: {}", root_cause(other)),
    })
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string();
    root.split(" (os error").next().unwrap_or_default().to_owned()
}

/// One plain sentence for whatever went wrong with a request to `server`.
pub fn explain(error: kube::Error, server: &str) -> Failure {
    match error {
        kube::Error::Api(status) => Failure::Refused(status),
        kube::Error::Auth(_) => no_credentials(&error, None),
        kube::Error::Service(cause) if cause.is::<AuthError>() => match cause.downcast() {
            Ok(cause) => no_credentials(&kube::Error::Auth(*cause), None),
            Err(cause) => Failure::Cluster(root_cause(&*cause)),
        },
        kube::Error::SerdeError(cause) => {
            Failure::Cluster(format!("cannot understand the answer of {server}: {cause}"))
        }
        kube::Error::BuildRequest(_) | kube::Error::HttpError(_) => Failure::Input(root_cause(&error)),
        _ => {
            let cause = match root_cause(&error) {
                cause if cause.contains("deadline has elapsed") || cause.contains("timed out") => {
                    format!("no answer within {}s", CONNECT_TIMEOUT.as_secs())
                }
                cause if cause.contains("UnknownIssuer") => "its certificate is signed by an unknown authority".into(),
                cause => cause,
            };
            Failure::Unreachable(format!("cannot reach the cluster at {server}: {cause}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_is_unquoted() {
        assert_eq!(warning(r#"299 - "window \"a\" \\ b""#).unwrap(), r#"window "a" \ b"#);
        assert_eq!(warning(r#"110 proxy "stale""#), None);
    }
}
