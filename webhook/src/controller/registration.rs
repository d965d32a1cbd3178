//! Keeps the webhook configuration equal to what the windows guard.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::api::admissionregistration::v1::{ValidatingWebhook, ValidatingWebhookConfiguration};
use kube::{Api, Client, ResourceExt, api::PostParams};
use maint_core::{
    api_error::ErrorKind,
    names::{BARE_PATH, COMPONENT, FAIL_OPEN_ANNOTATION, FIELD_MANAGER, SYSTEM_NAMESPACE},
    policy::{
        Catalog,
        registration::{entries, route_probe},
        rewrites::{Plan, Rewrites, last_writer},
    },
    probe::{self},
    queue::schedule::window_status::Enforcement,
    time::rfc3339,
};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use super::{
    lease::Term,
    owner,
    route::{Addresses, probe},
};
use crate::{
    api::{ApiResult, Definitions, backoff, classify, served_resources, within},
    clock::now,
    credentials::Credentials,
    index::SharedIndex,
    metrics::Failure,
    store::Store,
};

/// The time that API servers get to load a new configuration, and other replicas a new window, before we say that
/// it is in force.
const SETTLE_CONFIGURATION: Duration = Duration::from_millis(200);
const SETTLE_WINDOW: Duration = Duration::from_millis(30);
const RECHECK: Duration = Duration::from_secs(60);
const PROBE_EVERY: Duration = Duration::from_secs(2);

/// A reason and a message, if the windows are not enforced.
type Problem = Option<(&'static str, String)>;

pub struct Registrar {
    client: Client,
    index: Arc<SharedIndex>,
    credentials: Arc<Credentials>,
    addresses: Addresses,
    /// Why the trusted route cannot be used, if it cannot.
    untrusted: watch::Receiver<Option<String>>,
    term: Term,
    rewrites: Rewrites,
}

/// Everything that the configuration is made from.
struct Inputs {
    catalog: Arc<Catalog>,
    definitions: Definitions,
    stored: Option<Arc<ValidatingWebhookConfiguration>>,
    namespace_uid: Option<String>,
    bundle: String,
    untrusted: Option<String>,
}

impl Inputs {
    fn is_same(&self, other: &Self) -> bool {
        let version = |inputs: &Self| inputs.stored.as_ref().map(|stored| stored.resource_version());
        Arc::ptr_eq(&self.catalog, &other.catalog)
            && Arc::ptr_eq(&self.definitions, &other.definitions)
            && version(self) == version(other)
            && self.bundle == other.bundle
            && self.untrusted == other.untrusted
    }
}

impl Registrar {
    pub fn new(
        store: &Store,
        credentials: Arc<Credentials>,
        addresses: Addresses,
        untrusted: watch::Receiver<Option<String>>,
        term: Term,
    ) -> Self {
        Self {
            client: store.client.clone(),
            index: store.index.clone(),
            credentials,
            addresses,
            untrusted,
            term,
            rewrites: Rewrites::default(),
        }
    }

    pub async fn run(mut self, enforcement: watch::Sender<Arc<Enforcement>>) -> anyhow::Result<()> {
        let mut conflicts = 0;
        loop {
            let inputs = self.inputs();
            let problem = match self.register(&inputs).await {
                Err(error) if error.kind == ErrorKind::Conflict && conflicts < 5 => {
                    conflicts += 1;
                    tokio::time::sleep(backoff(conflicts, PROBE_EVERY)).await;
                    continue;
                }
                Err(error) => {
                    Failure::Register.report(&error);
                    Some(("NotRegistered", error.message))
                }
                Ok(problem) => problem,
            };
            conflicts = 0;
            let deadline = Instant::now() + if problem.is_some() { PROBE_EVERY } else { RECHECK };
            let missing = missing_resources(&self.client, &inputs).await;
            enforcement.send_replace(Arc::new(Enforcement {
                catalog: Some(inputs.catalog.clone()),
                problem,
                missing,
                untrusted: inputs.untrusted.clone(),
            }));
            self.await_change(&inputs, deadline).await;
        }
    }

    fn inputs(&self) -> Inputs {
        let index = self.index.read();
        Inputs {
            catalog: index.windows.catalog().clone(),
            definitions: self.index.definitions.borrow().clone(),
            stored: self.index.registered.borrow().configuration.clone(),
            namespace_uid: index.namespaces.get(SYSTEM_NAMESPACE).map(|namespace| namespace.uid.clone()),
            bundle: self.credentials.bundle(),
            untrusted: self.untrusted.borrow().clone(),
        }
    }

    async fn await_change(&self, inputs: &Inputs, deadline: Instant) {
        let mut windows = self.index.windows_version.subscribe();
        let mut definitions = self.index.definitions.subscribe();
        let mut configuration = self.index.registered.subscribe();
        let mut untrusted = self.untrusted.clone();
        let mut credentials = self.credentials.changes();
        while self.inputs().is_same(inputs) {
            tokio::select! {
                            () = sleep_until(deadline) => break,
                            _ = windows.changed() => {}
                            _ = definitions.changed() => {}
                            _ = configuration.changed() => {}
            _ = credentials.changed() => {}
            Ok(()) = untrusted.changed() => {}
            }
        }
    }

    async fn register(&mut self, inputs: &Inputs) -> ApiResult<Problem> {
        let Some(stored) = &inputs.stored else {
            let message = format!("the ValidatingWebhookConfiguration {COMPONENT} is missing; install again");
            return Ok(Some(("NoConfiguration", message)));
        };
        let mut wanted = ValidatingWebhookConfiguration::clone(stored);
        let mut problem = None;
        let trusted = self.addresses.trusted(&inputs.bundle);
        let address =
            if inputs.untrusted.is_none() { trusted.clone() } else { self.addresses.direct(BARE_PATH, &inputs.bundle) };
        if let Some(reason) = stored.annotations().get(FAIL_OPEN_ANNOTATION) {
            // A probe says something about our entries only if the stored ones have the same address.
            let is_addressed_to_us =
                stored.webhooks.iter().flatten().next().is_some_and(|entry| entry.client_config == address);
            if is_addressed_to_us && matches!(probe(&self.client, probe::NAME).await, Ok(Some(_))) {
                tracing::info!("a probe got through, so failures are no longer ignored");
                wanted.annotations_mut().remove(FAIL_OPEN_ANNOTATION);
                self.rewrites.reset_backoff();
            } else {
                let message = format!("failures are ignored until the API server reaches the webhook: {reason}");
                problem = Some(("FailOpen", message));
            }
        }
        let groups = inputs.definitions.keys().filter_map(|name| Some(name.split_once('.')?.1)).collect();
        let mut own = entries(&inputs.catalog, &groups, problem.is_some(), &address);
        own.push(route_probe(trusted));
        match self.plan(stored, &own) {
            Plan::Store(entries) => wanted.webhooks = Some(entries),
            Plan::BackOff(until) => {
                let writer = last_writer(stored).unwrap_or("something");
                let until = rfc3339(until);
                let message =
                    format!("{writer} keeps rewriting the webhook configuration; the next repair is at {until}");
                Failure::Register.report(&message);
                return Ok(Some(("Contested", message)));
            }
        }
        let owners = owner::owners(&self.client, stored.owner_references(), inputs.namespace_uid.as_deref()).await;
        wanted.metadata.owner_references = Some(owners).filter(|owners| !owners.is_empty());
        if wanted == **stored {
            tokio::time::sleep(SETTLE_WINDOW).await;
            return Ok(problem);
        }
        self.term.check()?;
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
        let written = Api::all(self.client.clone()).replace(COMPONENT, &params, &wanted).await.map_err(classify)?;
        tracing::info!(entries = own.len(), "the webhook configuration was updated");
        self.rewrites.note_write(stored, &written, own, now());
        tokio::time::sleep(SETTLE_CONFIGURATION).await;
        Ok(problem)
    }

    fn plan(&mut self, stored: &ValidatingWebhookConfiguration, own: &[ValidatingWebhook]) -> Plan {
        let known = self.rewrites.kept().to_vec();
        let plan = self.rewrites.plan(stored, own, now());
        for term in self.rewrites.kept().iter().filter(|term| !known.contains(term)) {
            let writer = last_writer(stored);
            tracing::warn!(key = term.key, writer, "another writer's term in the namespace selectors is kept");
        }
        plan
    }
}

/// The guarded resources that are known not to be served.
async fn missing_resources(client: &Client, inputs: &Inputs) -> BTreeSet<String> {
    let mut by_group: BTreeMap<&str, BTreeMap<&str, String>> = BTreeMap::new();
    for rule in inputs.catalog.policies().iter().flat_map(|policy| &policy.rules) {
        by_group.entry(&rule.group).or_default().entry(&rule.resource).or_insert_with(|| rule.qualified_name());
    }
    let mut missing = BTreeSet::new();
    for (group, mut resources) in by_group {
        resources.retain(|_, name| !inputs.definitions.contains_key(name));
        if resources.is_empty() {
            continue;
        }
        match within(Duration::from_secs(2), served_resources(client, group)).await {
            Ok(served) => {
                resources.retain(|resource, _| !served.iter().any(|kind| kind.plural == *resource));
                missing.extend(resources.into_values());
            }
            Err(error) => Failure::Discovery.report(error),
        }
    }
    missing
}
