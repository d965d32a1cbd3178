//! How the windows over one namespace go together.

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock},
};

use super::{
    Catalog, Policy, Rule, WhenClosed,
    team_limits::{CLUSTER_PRESETS, rules_of},
};
use crate::{
    api::{Labels, Queue, Target, WindowSpec, split_window_key},
    schedule::{Schedule, next_admission},
    time::Time,
};

/// How many different sets of windows are searched for a common opening.
const MOST_SEARCHES: usize = 30;

/// Those of a run's windows that say when it has failed, whether it soaks and whether it is rolled back. A failure
/// halts every window, a soak keeps the slot in each, and a rollback passes every closing. So a namespace's own window
/// counts only where none of the cluster's holds the run.
pub(crate) fn windows_deciding_rollback(windows: &[Arc<Policy>]) -> impl Iterator<Item = &Arc<Policy>> {
    let has_cluster_window = windows.iter().any(|policy| policy.namespace().is_none());
    windows.iter().filter(move |policy| policy.namespace().is_none() || !has_cluster_window)
}

impl Policy {
    /// The namespace whose own window this is.
    pub fn namespace(&self) -> Option<&str> {
        split_window_key(&self.name).0
    }

    /// Whether the window guards deployments to a namespace with these labels.
    pub fn binds(&self, namespace: &str, labels: &Labels) -> bool {
        static FOR_CLUSTER: LazyLock<Vec<Arc<Rule>>> = LazyLock::new(|| rules_of(&CLUSTER_PRESETS));
        let is_for_cluster = |rule: &Arc<Rule>| {
            FOR_CLUSTER.iter().any(|known| Arc::ptr_eq(known, rule))
                || (rule.group.is_empty() && rule.resource == "nodes")
        };
        self.scope.has_namespace(namespace, labels)
            && (!self.tools.is_empty() || !self.rules.iter().all(is_for_cluster))
    }

    /// Whether the window could guard some change to `target`, whose namespace has these labels.
    pub fn is_over(&self, target: &Target, labels: &Labels) -> bool {
        match &target.namespace {
            Some(namespace) => self.binds(namespace, labels),
            None => self.rules.iter().any(|rule| rule.is_for(target)),
        }
    }

    /// Whether both windows are likely to hold one change.
    fn meets(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.scope.object_selector, &other.scope.object_selector);
        let guards =
            |rule: &Arc<Rule>| other.rules.iter().any(|r| r.group == rule.group && r.resource == rule.resource);
        other.when_closed != WhenClosed::Warn
            && (ours.is_empty() || theirs.is_empty() || ours == theirs)
            && (self.rules.iter().any(guards) || !self.tools.is_disjoint(&other.tools))
    }
}

impl Catalog {
    /// Says where `policy`, new or edited, is never open together with the other windows over the same changes.
    /// Freezes that have no end are taken to be lifted.
    pub fn never_open_with<'a>(
        &self,
        policy: &Policy,
        namespaces: impl IntoIterator<Item = (&'a str, &'a Labels)>,
        now: Time,
    ) -> Option<String> {
        let own = policy.schedule().filter(|_| policy.when_closed != WhenClosed::Warn)?.thawed();
        next_admission(&[&own], now)?;
        let mut searched: BTreeSet<Vec<&str>> = BTreeSet::new();
        for (namespace, labels) in namespaces.into_iter().filter(|(name, labels)| policy.binds(name, labels)) {
            let others = self.policies().iter().filter(|other| other.name != policy.name);
            let others: Vec<_> = others.filter(|other| other.binds(namespace, labels) && policy.meets(other)).collect();
            let names: Vec<&str> = others.iter().map(|other| other.name.as_str()).collect();
            if others.is_empty() || !searched.insert(names.clone()) {
                continue;
            }
            let thawed: Vec<Schedule> =
                others.iter().filter_map(|other| other.schedule()).map(Schedule::thawed).collect();
            if next_admission(&thawed.iter().chain([&own]).collect::<Vec<_>>(), now).is_none() {
                return Some(format!(
                    "window {} is never open together with {}, so no change that they all guard gets into namespace \
                     {namespace}",
                    policy.name,
                    names.join(" and "),
                ));
            }
            if searched.len() >= MOST_SEARCHES {
                break;
            }
        }
        None
    }

    /// Says which settings of `policy` will not count, and why. `labels` are those of its namespace, if it has one.
    pub fn ignored_settings(&self, policy: &Policy, spec: &WindowSpec, labels: &Labels) -> Option<String> {
        let (name, queue, default) = (&policy.name, &spec.queue, Queue::default());
        if queue.supervise_direct_changes == Some(true) && !policy.supervises() {
            return Some(format!("superviseDirectChanges of window {name} does not count while whenClosed is Warn"));
        }
        let mut over = self.over(policy.namespace()?, labels);
        let deciding = over.find(|other| other.namespace().is_none() && policy.meets(other))?;
        let set = [
            (
                "rollbackOnFailure",
                queue.rollback_on_failure.is_some_and(|own| deciding.unattended.rollback_on_failure != Some(own)),
            ),
            ("soak", policy.unattended.soak > deciding.unattended.soak),
            (
                "runTimeout",
                queue.run_timeout != default.run_timeout && policy.pace.run_timeout != deciding.pace.run_timeout,
            ),
        ];
        let ignored: Vec<&str> = set.into_iter().filter(|(_, is_set)| *is_set).map(|(field, _)| field).collect();
        (!ignored.is_empty()).then(|| {
            let (fields, deciding) = (ignored.join(" and "), &deciding.name);
            format!(
                "{fields} of window {name} will not count: the cluster's window {deciding} decides that for its runs"
            )
        })
    }

    /// Says so if the new window `policy` is not frozen, although all that `freeze` would have frozen with it are.
    pub fn missed_freeze(&self, policy: &Policy, now: Time) -> Option<String> {
        let is_peer = |other: &&Arc<Policy>| other.namespace() == policy.namespace() && other.name != policy.name;
        let peers: Vec<_> = self.policies().iter().filter(is_peer).collect();
        let is_frozen = |policy: &Policy| policy.outlook(now).frozen;
        (!peers.is_empty() && peers.iter().all(|peer| is_frozen(peer)) && !is_frozen(policy)).then(|| {
            let name = &policy.name;
            let command = format!("kubectl maint freeze {name} --reason WHY");
            format!("window {name} is not frozen, although the others are. To freeze it: {command}")
        })
    }
}
