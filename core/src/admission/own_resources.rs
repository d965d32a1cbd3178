//! What is said to a window or an override as it is written.

use std::sync::Arc;

use chrono::TimeDelta;

use crate::{
    api::{Labels, MAX_TEAM_WINDOWS, MaintenanceOverride, MaintenanceWindow},
    index::Index,
    names::SYSTEM_NAMESPACE,
    policy::{Catalog, Policy},
    problem::Problem,
    review::Review,
    text::{printable, shorten},
    time::{Time, format_duration, rfc3339},
};

/// For the clock of whoever worked out `until`.
const CLOCK_SLACK: TimeDelta = TimeDelta::minutes(1);

/// Every replica keeps them in memory.
const MOST_OVERRIDES: usize = 2000;

/// What is said of a window that takes a look at the cluster.
#[derive(Default)]
pub struct WindowAdvice {
    /// For a new window of a namespace: how many others that has.
    pub siblings: usize,
    /// From the schemas of the kinds that it guards.
    pub about_rules: Vec<Problem>,
    /// From [`check_among_others`].
    pub among_others: Vec<String>,
}

/// The warnings for a write that may go ahead, or else its problems. Without `advice`, a window is given back.
pub(super) fn check(
    index: &Index,
    review: &Review,
    advice: Option<&WindowAdvice>,
    now: Time,
) -> Result<Result<Vec<String>, String>, Box<MaintenanceWindow>> {
    let [old, new] = [&review.old, &review.new].map(|object| object.as_ref()?.top.get("spec"));
    let is_window = review.target.resource.ends_with("maintenancewindows");
    let has_new_spec = review.new.is_some() && old.zip(new).is_none_or(|(old, new)| !old.same(new));
    if !has_new_spec || !(is_window || review.target.resource == "maintenanceoverrides") {
        return Ok(Ok(Vec::new()));
    }
    let Some(object) = review.object() else {
        return Ok(Err("spec: has too many values to be checked; use selectors, or several windows".into()));
    };
    let unreadable = |error| vec![Problem::new("spec", error)];
    let mut among_others = Vec::new();
    let checked = if is_window {
        match (serde_json::from_value(object), advice) {
            (Err(error), _) => Err(unreadable(error)),
            (Ok(window), None) => return Err(Box::new(window)),
            (Ok(window), Some(advice)) => {
                among_others.extend(advice.among_others.iter().map(|text| printable(text)));
                let own = check_room(advice.siblings).and_then(|()| check_window(&window));
                own.map(|warnings| [warnings, advice.about_rules.clone()].concat())
            }
        }
    } else {
        let check = |found| check_override(&found, index, now).map_err(|problem| vec![problem]);
        serde_json::from_value(object).map_err(unreadable).and_then(check)
    };
    let lines = |all: Vec<Problem>| all.into_iter().take(10).map(|one| shorten(&printable(&one.to_string()), 400));
    Ok(match checked {
        Ok(warnings) => Ok(lines(warnings).chain(among_others).collect()),
        Err(problems) => Err(lines(problems).collect::<Vec<_>>().join("\n")),
    })
}

/// The warnings for a window that can be stored, or else its problems.
pub fn check_window(window: &MaintenanceWindow) -> Result<Vec<Problem>, Vec<Problem>> {
    let policy = Policy::read(window);
    let mut warnings = policy.schedule().ok_or_else(|| policy.problems.clone())?.warnings();
    let guards_pods = policy.rules.iter().any(|rule| rule.group.is_empty() && rule.resource == "pods");
    if policy.rules.iter().any(|rule| rule.guards_cordon()) && !guards_pods {
        let advice =
            "kubectl drain goes on to evict pods after a denied cordon; add the preset evictions to hold that too";
        warnings.push(Problem::new("spec.match", advice));
    }
    Ok(warnings)
}

/// Warnings about how a valid window goes with the others. `is_new` says that it is being created.
pub fn check_among_others(window: &MaintenanceWindow, is_new: bool, neighbours: &Neighbours, now: Time) -> Vec<String> {
    let policy = Policy::read(window);
    let namespaces = neighbours.namespaces.iter().map(|(name, labels)| (name.as_str(), labels));
    let never_open = neighbours.catalog.never_open_with(&policy, namespaces, now);
    let labels = neighbours.namespaces.first().map(|(_, labels)| labels.clone()).unwrap_or_default();
    let ignored = neighbours.catalog.ignored_settings(&policy, &window.spec, &labels);
    let unfrozen = neighbours.catalog.missed_freeze(&policy, now).filter(|_| is_new);
    [never_open, ignored, unfrozen].into_iter().flatten().collect()
}

/// What [`check_among_others`] needs of the index, copied so that its search holds no lock.
pub struct Neighbours {
    catalog: Arc<Catalog>,
    namespaces: Vec<(String, Labels)>,
}

impl Neighbours {
    pub fn of(window: &MaintenanceWindow, index: &Index) -> Self {
        let scope = Policy::read(window).scope;
        let all = index.namespaces.iter().map(|(name, known)| (name.clone(), known.labels()));
        let mut namespaces: Vec<_> = all.filter(|(name, labels)| scope.has_namespace(name, labels)).collect();
        namespaces.sort_by(|a, b| a.0.cmp(&b.0));
        Self { catalog: index.windows.catalog().clone(), namespaces }
    }
}

/// Refuses a new window in a namespace that has `count` already.
fn check_room(count: usize) -> Result<(), Vec<Problem>> {
    let why = || Problem::new("metadata.namespace", format!("a namespace may have at most {MAX_TEAM_WINDOWS} windows"));
    if count < MAX_TEAM_WINDOWS { Ok(()) } else { Err(vec![why()]) }
}

/// Refuses an override that no window would honour to its end, and warns of each window that would not.
fn check_override(found: &MaintenanceOverride, index: &Index, now: Time) -> Result<Vec<Problem>, Problem> {
    let length = found.spec.until - now;
    if length <= TimeDelta::zero() {
        return Err(Problem::new("spec.until", format!("{} has passed", rfc3339(found.spec.until))));
    }
    let home = found.metadata.namespace.as_deref().unwrap_or_default();
    if index.overrides_in(home).count() >= MOST_OVERRIDES {
        let why = format!("a namespace may have at most {MOST_OVERRIDES} overrides; delete those that have ended");
        return Err(Problem::new("metadata.namespace", why));
    }
    let labels = index.labels_of(home).unwrap_or_default();
    let is_concerned = |policy: &&Arc<Policy>| {
        (home == SYSTEM_NAMESPACE && policy.namespace().is_none()) || policy.scope.has_namespace(home, &labels)
    };
    let policies: Vec<_> = index.windows.catalog().policies().iter().filter(is_concerned).collect();
    let limit = |policy: &&Arc<Policy>| {
        let (name, most) = (&policy.name, policy.max_override);
        if most.is_zero() {
            Some(format!("window {name:?} allows no overrides (maxOverride is 0s)"))
        } else if length > most + CLOCK_SLACK {
            Some(format!("window {name:?} honours an override for at most {} (maxOverride)", format_duration(most)))
        } else {
            None
        }
    };
    let mut limits: Vec<Problem> =
        policies.iter().filter_map(limit).map(|why| Problem::new("spec.until", why)).collect();
    if !limits.is_empty() && limits.len() == policies.len() { Err(limits.swap_remove(0)) } else { Ok(limits) }
}
