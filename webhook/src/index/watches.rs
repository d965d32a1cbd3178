//! The watches that fill the index.

use std::{
    collections::{HashMap, HashSet},
    fmt::Debug,
    sync::Arc,
};

use k8s_openapi::{
    api::{
        admissionregistration::v1::{
            ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding, ValidatingWebhookConfiguration,
        },
        core::v1,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    core::PartialObjectMeta,
    runtime::watcher::{Config, Event},
};
use maint_core::{
    api::{
        MaintenanceOverride, MaintenanceRecord, MaintenanceRun, MaintenanceWindow, NamespacedMaintenanceWindow,
        migrate, precedes,
    },
    index::Entry,
    names::{API_SERVICE, COMPONENT},
    policy::{Drain, Policy, route::Route},
    report::history,
};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::{
    SharedIndex,
    freshness::{WATCH_SECONDS, WatchFreshness},
};
use crate::{
    api::{Slim, only, watch},
    clock::now,
    credentials::RunSigner,
    metrics::Failure,
    tasks::Tasks,
};

/// What a watch has found out.
enum Update<K> {
    /// A listed object comes from a fresh list, which is right even if it is older than the index.
    Put {
        key: String,
        object: K,
        is_listed: bool,
    },
    Deleted {
        key: String,
        object: K,
    },
    /// A list is complete, and these are its keys.
    Listed(HashSet<String>),
}

trait Watched: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static {}
impl<K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static> Watched for K {}

struct Watches<'a> {
    client: &'a Client,
    index: &'a Arc<SharedIndex>,
    tasks: &'a mut Tasks,
    synced: Vec<oneshot::Receiver<()>>,
}

/// Starts every watch, and returns once each has listed everything.
pub async fn start(client: &Client, index: &Arc<SharedIndex>, signer: Arc<RunSigner>, tasks: &mut Tasks) {
    let mut watches = Watches { client, index, tasks, synced: Vec::new() };
    let [of_windows, of_teams, of_overrides, of_namespaces] = index.freshness.clone();
    watches.add_for_verdicts(
        of_windows,
        Config::default().page_size(100),
        noting_restores(windows::<MaintenanceWindow>(false)),
    );
    watches.add_for_verdicts(of_teams, Config::default().page_size(50), windows::<NamespacedMaintenanceWindow>(true));
    // Which labels are kept of the others depends on the windows.
    watches.synced().await;
    // A page is held in memory whole, and users can inflate any of these to a megabyte and a half.
    watches.add_for_verdicts(of_overrides, Config::default().page_size(16), apply_override);
    watches.add_for_verdicts(of_namespaces, Config::default().page_size(100), apply_namespace);
    watches
        .add(Config::default().page_size(16), noting_restores(move |index, update| apply_run(index, update, &signer)));
    watches.add(Config::default().page_size(200), apply_record);
    watches.add(Config::default().page_size(50), apply_node);
    watches.add(Config::default().page_size(20), apply_definition);
    watches.add(only(COMPONENT), |index, update: Update<ValidatingWebhookConfiguration>| {
        if let Some(found) = update.single() {
            let route = found.as_ref().and_then(Route::of);
            index.write(|index| index.has_foreign_entries = route == Some(Route::Foreign));
            index.set_prerequisite(|all| all.is_untrusted = route.is_some_and(|route| route != Route::Trusted));
            index.registered.send_modify(|known| known.configuration = found.map(Arc::new));
        }
    });
    watches.add(only(API_SERVICE), |index, update: Update<APIService>| {
        if let Some(found) = update.single() {
            index.registered.send_modify(|known| known.api_service = found.map(Arc::new));
        }
    });
    watches.add(only(COMPONENT), |index, update: Update<ValidatingAdmissionPolicy>| {
        if let Some(found) = update.single() {
            let spec = found.and_then(|policy| policy.spec).unwrap_or_default();
            let is_whole = spec.validations.is_some() && spec.failure_policy.as_deref() == Some("Fail");
            index.set_prerequisite(|all| all.has_policy = is_whole);
        }
    });
    watches.add(only(COMPONENT), |index, update: Update<ValidatingAdmissionPolicyBinding>| {
        if let Some(found) = update.single() {
            let spec = found.and_then(|binding| binding.spec).unwrap_or_default();
            let denies = spec.validation_actions.iter().flatten().any(|action| action == "Deny");
            let is_whole = denies && spec.policy_name.as_deref() == Some(COMPONENT) && spec.match_resources.is_none();
            index.set_prerequisite(|all| all.has_binding = is_whole);
        }
    });
    watches.synced().await;
}

impl Watches<'_> {
    async fn synced(&mut self) {
        futures::future::join_all(self.synced.drain(..)).await;
    }

    fn add<K: Watched>(&mut self, config: Config, apply: impl FnMut(&SharedIndex, Update<K>) + Send + 'static) {
        let handler = self.handler(apply, None);
        self.tasks.spawn(watch(Api::all(self.client.clone()), config, handler));
    }

    /// A watch that is begun anew, with a list, whenever `freshness` runs out.
    fn add_for_verdicts<K: Watched>(
        &mut self,
        freshness: Arc<WatchFreshness>,
        config: Config,
        apply: impl FnMut(&SharedIndex, Update<K>) + Send + 'static,
    ) {
        let mut handler = self.handler(apply, Some(freshness.clone()));
        let api = Api::<K>::all(freshness.clone().observing(self.client.clone()));
        let config = config.timeout(WATCH_SECONDS);
        self.tasks.spawn(async move {
            loop {
                tokio::select! {
                    biased;
                    () = freshness.expired() => {}
                    ended = watch(api.clone(), config.clone(), &mut handler) => return ended,
                }
                Failure::Watch.report(format!("{}: no verdicts until this is read again", api.resource_url()));
            }
        });
    }

    fn handler<K: Resource, F: FnMut(&SharedIndex, Update<K>)>(
        &mut self,
        mut apply: F,
        freshness: Option<Arc<WatchFreshness>>,
    ) -> impl FnMut(Event<K>) + use<K, F> {
        let (synced, receiver) = oneshot::channel();
        self.synced.push(receiver);
        let index = self.index.clone();
        let mut synced = Some(synced);
        let mut listed = HashSet::new();
        let key = |object: &K| object.namespace().map_or(object.name_any(), |ns| format!("{ns}/{}", object.name_any()));
        move |event| match event {
            Event::Init => listed.clear(),
            Event::InitApply(object) => {
                listed.insert(key(&object));
                apply(&index, Update::Put { key: key(&object), object, is_listed: true });
            }
            Event::InitDone => {
                apply(&index, Update::Listed(std::mem::take(&mut listed)));
                index.write(|_| freshness.iter().for_each(|freshness| freshness.restore()));
                synced.take().map(|synced| synced.send(()));
            }
            Event::Apply(object) => apply(&index, Update::Put { key: key(&object), object, is_listed: false }),
            Event::Delete(object) => apply(&index, Update::Deleted { key: key(&object), object }),
        }
    }
}

impl<K> Update<K> {
    /// For a watch of one name: the object or its absence, if the update says anything new.
    fn single(self) -> Option<Option<K>> {
        match self {
            Self::Put { object, .. } => Some(Some(object)),
            Self::Deleted { .. } => Some(None),
            Self::Listed(keys) => keys.is_empty().then_some(None),
        }
    }

    /// Whether the object with this key is still there.
    fn keeps(&self, name: &str) -> bool {
        match self {
            Self::Put { .. } => true,
            Self::Deleted { key, .. } => key != name,
            Self::Listed(keys) => keys.contains(name),
        }
    }
}

/// A list has the latest version of each object. So if one is older than the watch has shown, etcd has been restored.
fn noting_restores<K: Resource>(mut apply: impl FnMut(&SharedIndex, Update<K>)) -> impl FnMut(&SharedIndex, Update<K>) {
    let mut versions = HashMap::<String, String>::new();
    move |index, update| {
        if let Update::Put { key, object, is_listed } = &update {
            let version = object.resource_version().unwrap_or_default();
            if versions.insert(key.clone(), version.clone()).is_some_and(|seen| *is_listed && precedes(&version, &seen))
            {
                tracing::warn!(key, "etcd has been restored, so every queue waits for kubectl maint resume");
                index.write(|index| index.windows.note_restore(now()));
            }
        } else if let Update::Deleted { key, .. } = &update {
            versions.remove(key);
        } else {
            versions.retain(|key, _| update.keeps(key));
        }
        apply(index, update);
    }
}

fn windows<K: Watched>(are_namespaced: bool) -> impl FnMut(&SharedIndex, Update<Slim<K>>) {
    let mut latest = 0;
    move |index, update| apply_window(index, update, are_namespaced, &mut latest)
}

/// `latest` is the highest resourceVersion of any window of this kind since the last list.
fn apply_window<K: Watched>(index: &SharedIndex, update: Update<Slim<K>>, are_namespaced: bool, latest: &mut u64) {
    let is_list_end = matches!(update, Update::Listed(_));
    let before = index.read().windows.version();
    if let Update::Put { object, is_listed, .. } = update {
        *latest = (*latest).max(object.resource_version().and_then(|version| version.parse().ok()).unwrap_or(0));
        let (window, problem) = object.into_window();
        // After etcd has been restored, a generation may come again with another spec.
        let known = index.read().windows.known_policy(&window).filter(|_| !is_listed);
        let policy = known.unwrap_or_else(|| {
            let policy = Policy::read_with(&window, problem.into_iter().collect());
            if let Some(problem) = policy.problems.first() {
                tracing::warn!(
                    window = policy.name,
                    problem = problem.to_string(),
                    "a window is invalid and stays shut"
                );
            }
            Arc::new(policy)
        });
        index.write(|index| {
            index.windows.put(window, policy, is_listed);
            if !is_listed {
                index.windows.publish();
            }
        });
    } else {
        index.write(|index| {
            index.windows.retain(|name| name.contains('/') != are_namespaced || update.keeps(name));
            index.windows.publish();
            if is_list_end {
                let own = index.windows.iter().filter(|(_, policy)| policy.namespace().is_some() == are_namespaced);
                *latest = own.filter_map(|(window, _)| window.resource_version()?.parse().ok()).max().unwrap_or(0);
            }
        });
    }
    // The other kind's watch may have published this one's list already.
    if is_list_end || index.read().windows.version() != before {
        index.windows_version.send_modify(|versions| versions[usize::from(are_namespaced)] = *latest);
    }
}

fn apply_run(index: &SharedIndex, update: Update<Slim<MaintenanceRun>>, signer: &RunSigner) {
    match update {
        Update::Put { key, object, is_listed } => match object.parse().map(migrate::run) {
            Ok(run) => {
                let is_signed = run.is_signed(signer);
                let catalog = index.read().windows.catalog().clone();
                let entry = Entry::new(run, is_signed, &catalog);
                index.write(|index| index.runs.put(entry, is_listed, now()));
            }
            Err(error) => Failure::ReadObject.report(format!("run {key} is left alone: {error}")),
        },
        Update::Deleted { object, .. } => {
            index.write(|index| index.runs.delete(&object.uid().unwrap_or_default(), now()))
        }
        Update::Listed(keys) => index.write(|index| {
            let gone = index.runs.stored().filter(|run| !keys.contains(&run.key())).map(|run| run.uid().to_owned());
            gone.collect::<Vec<_>>().iter().for_each(|uid| index.runs.delete(uid, now()));
        }),
    }
}

fn apply_record(index: &SharedIndex, update: Update<Slim<MaintenanceRecord>>) {
    match update {
        Update::Put { key, object, is_listed } => match object.parse() {
            Ok(record) => index.write(|index| index.records.put(record, is_listed)),
            Err(error) => Failure::ReadObject.report(format!("record {key} is left alone: {error}")),
        },
        Update::Deleted { key, object } => {
            index.write(|index| index.records.delete(&key, object.uid().unwrap_or_default()))
        }
        Update::Listed(keys) => index.write(|index| index.records.retain(|key| keys.contains(key))),
    }
}

fn apply_override(index: &SharedIndex, update: Update<Slim<MaintenanceOverride>>) {
    match update {
        Update::Put { key, object, is_listed } => match object.parse() {
            Ok(found) => {
                // Whichever replica sees it first records it, so deleting it at once hides nothing.
                if !is_listed || has_news(&found) {
                    index.history.add(history::of_override(&found, now()));
                }
                index.write(|index| index.put_override(key, found));
            }
            Err(error) => Failure::ReadObject.report(format!("override {key} lets nothing in: {error}")),
        },
        _ => index.write(|index| index.retain_overrides(|key| update.keeps(key))),
    }
}

/// Whether no leader has seen the override as it is.
fn has_news(found: &MaintenanceOverride) -> bool {
    found.status.as_ref().is_none_or(|status| status.observed_approvals as usize != status.approvals.len())
}

fn apply_namespace(index: &SharedIndex, update: Update<PartialObjectMeta<v1::Namespace>>) {
    index.write(|index| match update {
        Update::Put { key, object, .. } => index.put_namespace(key, object.metadata),
        Update::Deleted { key, .. } => drop(index.namespaces.remove(&key)),
        Update::Listed(keys) => index.namespaces.retain(|key, _| keys.contains(key)),
    });
}

fn apply_node(index: &SharedIndex, update: Update<v1::Node>) {
    let Update::Put { key, object, .. } = update else {
        return index.write(|index| index.drains.retain(|key, _| update.keeps(key)));
    };
    let drain = Drain::of(&object);
    // Most events are a kubelet's reports, and must not wake the controller.
    if index.read().drains.get(&key) == drain.as_ref() {
        return;
    }
    index.write(|index| match drain {
        Some(drain) => index.drains.insert(key, drain),
        None => index.drains.remove(&key),
    });
}

fn apply_definition(index: &SharedIndex, update: Update<PartialObjectMeta<CustomResourceDefinition>>) {
    index.definitions.send_if_modified(|known| {
        let mut definitions = (**known).clone();
        match update {
            Update::Put { key, object, .. } => drop(definitions.insert(key, object.metadata.generation.unwrap_or(0))),
            _ => definitions.retain(|key, _| update.keeps(key)),
        }
        let has_changed = definitions != **known;
        if has_changed {
            *known = Arc::new(definitions);
        }
        has_changed
    });
}
