//! All windows, indexed so that a request meets only those that could guard it.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;

use crate::{
    api::{Author, Labels, MAX_TEAM_WINDOWS, Target},
    policy::{Ground, Guard, Policy},
    review::Review,
    schedule::{Schedule, next_admission},
    time::Time,
};

/// A set of windows that does not change. When one of them does, a new catalog is made.
#[derive(Debug, Default)]
pub struct Catalog {
    /// In order of name.
    policies: Vec<Arc<Policy>>,
    by_resource: HashMap<String, ResourceIndex>,
    label_keys: HashSet<String>,
    /// Those that hold the changes of a tool whole.
    with_tools: Vec<Arc<Policy>>,
    allows_rollbacks: bool,
    selects_namespaces: bool,
    /// For the sets of windows that have been asked about.
    openings: Mutex<HashMap<Vec<usize>, Opening>>,
}

/// The windows over one resource, each indexed by one thing that a request must have to concern it.
#[derive(Debug, Default)]
struct ResourceIndex {
    by_object_label: ByLabel,
    by_namespace: HashMap<String, Vec<usize>>,
    by_namespace_label: ByLabel,
    others: Vec<usize>,
    all: Vec<usize>,
}

/// When the question was asked, and the next common opening.
type Opening = (Time, Option<Time>);
type ByLabel = HashMap<String, HashMap<String, Vec<usize>>>;

impl Catalog {
    pub fn new(policies: impl IntoIterator<Item = Arc<Policy>>) -> Self {
        let mut policies: Vec<_> = policies.into_iter().collect();
        drop_surplus(&mut policies);
        policies.sort_by(|a, b| a.name.cmp(&b.name));
        let mut by_resource: HashMap<String, ResourceIndex> = HashMap::new();
        for (index, policy) in policies.iter().enumerate() {
            let labelled = policy.scope.selects_namespaces().then_some("namespaces");
            let resources: BTreeSet<&str> = policy.rules.iter().map(|rule| &*rule.resource).chain(labelled).collect();
            for resource in resources {
                by_resource.entry(resource.to_owned()).or_default().insert(index, policy);
            }
        }
        let label_keys = policies.iter().flat_map(|policy| policy.label_keys()).map(str::to_owned).collect();
        let with_tools = policies.iter().filter(|policy| !policy.tools.is_empty()).cloned().collect();
        let allows_rollbacks = policies.iter().any(|policy| !policy.unattended.rollbacks_for.is_zero());
        let selects_namespaces = policies.iter().any(|policy| policy.scope.selects_namespaces());
        Self {
            policies,
            by_resource,
            label_keys,
            with_tools,
            allows_rollbacks,
            selects_namespaces,
            openings: Mutex::default(),
        }
    }

    /// In order of name.
    pub fn policies(&self) -> &[Arc<Policy>] {
        &self.policies
    }

    /// Whether any window has allowRollbacksFor.
    pub fn allows_rollbacks(&self) -> bool {
        self.allows_rollbacks
    }

    /// Whether any window goes by the labels of namespaces.
    pub fn selects_namespaces(&self) -> bool {
        self.selects_namespaces
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Policy>> {
        self.position(name).map(|index| &self.policies[index])
    }

    pub(crate) fn with_tools(&self) -> impl Iterator<Item = &Arc<Policy>> {
        self.with_tools.iter()
    }

    /// The windows that guard deployments to a namespace with these labels, in order of name.
    pub fn over<'a>(&'a self, namespace: &'a str, labels: &'a Labels) -> impl Iterator<Item = &'a Arc<Policy>> {
        self.policies.iter().filter(|policy| policy.binds(namespace, labels))
    }

    /// Whether any window selects objects or namespaces by the label `key`.
    pub fn selects_by(&self, key: &str) -> bool {
        self.label_keys.contains(key)
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.policies.binary_search_by(|policy| policy.name.as_str().cmp(name)).ok()
    }

    /// The windows that guard a change, in order of name.
    pub fn guards(&self, review: &Review, namespace_labels: &Labels) -> Vec<Guard> {
        if review.is_relocated() {
            return self.with_tools().filter_map(|policy| policy.guard_relocated(review, namespace_labels)).collect();
        }
        let labels: Vec<&Labels> = [&review.target.labels].into_iter().chain(&review.new_labels).collect();
        let candidates = self.candidates(&review.target, review.labels_known.then_some(&labels), namespace_labels);
        candidates.filter_map(|policy| policy.guard(review, namespace_labels)).collect()
    }

    /// The windows that would guard some change by `user` to `target`, in order of name.
    pub fn covering(&self, target: &Target, user: &Author, namespace_labels: &Labels) -> Vec<Guard> {
        let candidates = self.candidates(target, Some(&[&target.labels]), namespace_labels);
        let guard = |policy: &Arc<Policy>| Guard {
            policy: policy.clone(),
            queueable: policy.rules.iter().any(|rule| rule.is_for(target) && rule.queue),
            ground: Ground::Rule,
        };
        candidates.filter(|policy| policy.covers(target, user, namespace_labels)).map(guard).collect()
    }

    fn candidates(
        &self,
        target: &Target,
        labels: Option<&[&Labels]>,
        namespace_labels: &Labels,
    ) -> impl Iterator<Item = &Arc<Policy>> + use<'_> {
        let mut found = Vec::new();
        match (self.by_resource.get(&target.resource), &target.namespace, labels) {
            (None, ..) => {}
            (Some(windows), Some(namespace), Some(labels)) => {
                found.extend(&windows.others);
                found.extend(windows.by_namespace.get(namespace).into_iter().flatten());
                found.extend(look_up(&windows.by_namespace_label, namespace_labels));
                found.extend(labels.iter().flat_map(|labels| look_up(&windows.by_object_label, labels)));
                found.sort_unstable();
                found.dedup();
            }
            (Some(windows), ..) => found.extend(&windows.all),
        }
        found.into_iter().map(|index: usize| &self.policies[index])
    }

    /// The first time from `now` on at which all of `policies` let something new start.
    pub fn next_admission(&self, policies: &[&Policy], now: Time) -> Option<Time> {
        let schedules: Vec<&Schedule> = policies.iter().map(|policy| policy.schedule()).collect::<Option<_>>()?;
        if policies.iter().all(|policy| policy.outlook(now).admits()) {
            return Some(now);
        }
        if let [only] = policies {
            return only.outlook(now).next_open;
        }
        let Some(key) = policies.iter().map(|policy| self.position(&policy.name)).collect::<Option<Vec<_>>>() else {
            return next_admission(&schedules, now);
        };
        let mut known = self.openings.lock();
        let fresh = |(asked, opening): &&Opening| *asked <= now && opening.is_none_or(|at| now < at);
        if let Some((_, opening)) = known.get(&key).filter(fresh) {
            return *opening;
        }
        if known.len() > 4096 {
            known.clear();
        }
        let opening = next_admission(&schedules, now);
        known.insert(key, (now, opening));
        opening
    }
}

fn look_up<'a>(windows: &'a ByLabel, labels: &'a Labels) -> impl Iterator<Item = &'a usize> {
    labels.iter().filter_map(|(key, value)| windows.get(key)?.get(value)).flatten()
}

impl ResourceIndex {
    fn insert(&mut self, index: usize, policy: &Policy) {
        let scope = &policy.scope;
        let under = |windows: &mut ByLabel, anchor: &crate::policy::selector::Requirement| {
            let by_value = windows.entry(anchor.key.clone()).or_default();
            anchor.values.iter().for_each(|value| by_value.entry(value.clone()).or_default().push(index));
        };
        self.all.push(index);
        if let Some(anchor) = scope.object_selector.anchor().filter(|_| !scope.is_confined) {
            under(&mut self.by_object_label, anchor);
        } else if !scope.namespaces.is_empty() && scope.patterns.is_empty() {
            scope.namespaces.iter().for_each(|name| self.by_namespace.entry(name.clone()).or_default().push(index));
        } else if let Some(anchor) = scope.namespace_selector.anchor() {
            under(&mut self.by_namespace_label, anchor);
        } else {
            self.others.push(index);
        }
    }
}

/// Keeps the oldest windows of each namespace. More can be made only while the webhook is down.
fn drop_surplus(policies: &mut Vec<Arc<Policy>>) {
    policies.sort_by(|a, b| (a.created, &a.name).cmp(&(b.created, &b.name)));
    let mut counts: HashMap<String, usize> = HashMap::new();
    policies.retain(|policy| {
        let Some(namespace) = policy.namespace() else { return true };
        let count = counts.entry(namespace.to_owned()).or_default();
        *count += 1;
        *count <= MAX_TEAM_WINDOWS
    });
}
