//! Requests to gates and receivers. A receiver's address is a secret, so no error quotes one.

use std::{collections::HashMap, error::Error, io, sync::LazyLock, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use maint_core::names::SYSTEM_NAMESPACE;
use parking_lot::Mutex;
use reqwest::{Certificate, Client, IntoUrl, Method, RequestBuilder, Response, redirect};

use crate::api::{classify, within};

const SECRET_TIMEOUT: Duration = Duration::from_secs(4);
const MOST_CLIENTS: usize = 32;

/// By the CA that each trusts besides the public ones.
static CLIENTS: LazyLock<Mutex<HashMap<Option<String>, Client>>> = LazyLock::new(Mutex::default);

/// What an administrator has stored for a gate or a receiver.
#[derive(Default)]
pub struct Access {
    pub url: Option<String>,
    token: Option<String>,
    /// The user's name and the password.
    login: Option<(String, String)>,
    tenant: Option<String>,
    ca: Option<String>,
}

impl Access {
    pub async fn read(cluster: &kube::Client, name: &str) -> Result<Self, String> {
        let api: Api<Secret> = Api::namespaced(cluster.clone(), SYSTEM_NAMESPACE);
        let found = within(SECRET_TIMEOUT, async { api.get_opt(name).await.map_err(classify) }).await;
        let secret = found.map_err(|error| format!("the Secret {name} cannot be read: {error}"))?;
        let secret = secret.ok_or_else(|| format!("the Secret {name} is missing from {SYSTEM_NAMESPACE}"))?;
        // Whoever may edit a window could otherwise have a service account's token sent to them.
        if secret.type_.as_deref() == Some("kubernetes.io/service-account-token") {
            return Err(format!("the Secret {name} holds a service account's token, which is never sent anywhere"));
        }
        let data = secret.data.unwrap_or_default();
        let text = |key: &str| data.get(key).map(|bytes| String::from_utf8_lossy(&bytes.0).trim().to_owned());
        let login = match (text("token"), text("username"), text("password")) {
            (Some(_), _, Some(_)) => {
                return Err(format!("the Secret {name} has both a token and a password; keep one"));
            }
            (None, Some(_), None) | (None, None, Some(_)) => {
                return Err(format!("the Secret {name} needs both a username and a password, or neither"));
            }
            (_, username, password) => username.zip(password),
        };
        Ok(Self { url: text("url"), token: text("token"), login, tenant: text("tenant"), ca: text("ca.crt") })
    }

    pub fn request(&self, method: Method, url: impl IntoUrl) -> Result<RequestBuilder, String> {
        let mut request = self.client()?.request(method, url);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        if let Some((username, password)) = &self.login {
            request = request.basic_auth(username, Some(password));
        }
        if let Some(tenant) = &self.tenant {
            request = request.header("X-Scope-OrgID", tenant);
        }
        Ok(request)
    }

    /// It follows no redirect, and goes by HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
    fn client(&self) -> Result<Client, String> {
        let mut clients = CLIENTS.lock();
        if let Some(client) = clients.get(&self.ca) {
            return Ok(client.clone());
        }
        let own = self.ca.as_ref().map(|pem| {
            let certificates = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|all| !all.is_empty());
            certificates.ok_or("the ca.crt of its Secret holds no certificate")
        });
        // The image has no files but the program, so the public roots are compiled in.
        let public = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().filter_map(|der| Certificate::from_der(der).ok());
        #[expect(deprecated, reason = "ring is the one provider that the workspace builds")]
        let provider = rustls::crypto::ring::default_provider();
        drop(provider.install_default());
        let client = Client::builder()
            .tls_certs_merge(public.chain(own.transpose()?.into_iter().flatten()))
            .redirect(redirect::Policy::none())
            .user_agent(concat!("maint-webhook/", env!("CARGO_PKG_VERSION")))
            .build()
            .map_err(|_| "the ca.crt of its Secret, or a proxy variable, cannot be used")?;
        if clients.len() == MOST_CLIENTS {
            clients.clear();
        }
        clients.insert(self.ca.clone(), client.clone());
        Ok(client)
    }
}

/// The body of an answer, up to the first chunk that makes it longer than `most` bytes.
pub async fn read_body(mut response: Response, most: usize) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    while body.len() <= most
        && let Some(chunk) = response.chunk().await.map_err(|error| describe(&error))?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// What went wrong, in our own words.
pub fn describe(error: &reqwest::Error) -> String {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    let cause = causes.find_map(|cause| cause.downcast_ref::<io::Error>());
    let innermost = std::iter::successors(cause, |outer| outer.get_ref()?.downcast_ref::<io::Error>()).last();
    match innermost.map(io::Error::kind) {
        _ if error.is_timeout() => "it did not answer in time",
        _ if error.is_builder() => "its address or its token cannot be sent",
        Some(io::ErrorKind::ConnectionRefused) => "the connection was refused",
        Some(io::ErrorKind::InvalidData) if error.is_connect() => {
            "TLS failed; if its certificate is from a CA of your own, put that in its Secret as ca.crt"
        }
        _ if error.is_connect() => "it cannot be found or reached",
        _ => "the connection broke",
    }
    .to_owned()
}

/// For an answer that is no success.
pub fn describe_status(status: http::StatusCode) -> String {
    format!("it answered {status}{}", if status.is_redirection() { ", and redirects are not followed" } else { "" })
}
