//! The webhook's verdict on changes that nobody has sent.

use std::{collections::BTreeSet, sync::Arc};

use maint_core::{
    admission,
    admission::{
        Caller, Facts, Fate, Judgement, Need, Verdict, admission_notice, helm_upgrade_guards, judge, judge_any_change,
        wording,
    },
    api::{Author, Labels, MaintenanceOverride, MaintenanceRun, Target},
    index::Index,
    policy::{Catalog, Ground, Guard, Rule, WhenClosed, presets},
    review::Review,
    text::some_of,
    time::{Time, created, rfc3339},
};
use serde::Serialize;

use super::{
    Window, catalog,
    window::{index, without_namespace_selectors},
};

/// These guard work on nodes. Their kinds live in namespaces, but no deployment to a namespace touches them.
const NODE_PRESETS: [&str; 2] = ["evictions", "bottlerocket"];
/// The field managers of Helm, and of Flux's Helm controller.
const HELM_MANAGERS: [&str; 2] = ["helm", "helm-controller"];

/// Something to judge.
#[derive(Debug)]
pub struct Subject {
    pub target: Target,
    /// None if the user may not read them.
    pub namespace_labels: Option<Labels>,
    pub extent: Extent,
}

#[derive(Debug)]
pub enum Extent {
    /// Any guarded change in the target's namespace, to one of these groups and resources.
    Namespace(BTreeSet<(String, String)>),
    /// Any guarded change to the target.
    Object,
    /// One change, as the body of a review, and the field manager that would send it.
    Change { review: Vec<u8>, manager: String },
}

/// What a verdict depends on.
pub struct Inputs<'a> {
    pub windows: &'a [Window],
    pub overrides: &'a [MaintenanceOverride],
    /// Needed only for a sync, and where direct changes are paced.
    pub runs: &'a [MaintenanceRun],
    pub user: &'a Author,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub at: String,
    pub admitted: bool,
    pub results: Vec<Finding>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub subject: String,
    pub admitted: bool,
    pub verdict: Decision,
    pub reason: String,
    /// The windows that guard the subject.
    pub windows: Vec<String>,
    next_open: Option<String>,
    #[serde(skip)]
    pub opens: Option<Time>,
    /// Why it is held, without the time.
    #[serde(skip)]
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Decision {
    Admitted,
    Warned,
    Queued,
    Denied,
}

impl Subject {
    pub fn name(&self) -> String {
        match (&self.extent, &self.target.namespace) {
            (Extent::Namespace(_), _) => format!("namespace {}", self.target.home()),
            (_, Some(namespace)) => format!("{} in {namespace}", self.target.reference()),
            (_, None) => self.target.reference(),
        }
    }

    fn review(&self) -> Option<Review<'_>> {
        let Extent::Change { review, manager } = &self.extent else { return None };
        let mut review = Review::parse(review).ok()?;
        review.manager = Some(manager.into());
        review.dry_run = true;
        Some(review)
    }

    /// If the change could be a part of a Helm upgrade: the Secret with which that begins, and its windows.
    fn helm_upgrade(&self, catalog: &Catalog, user: &Author) -> Option<(Target, Vec<Guard>)> {
        let may_be_helm = match &self.extent {
            Extent::Namespace(_) => false,
            Extent::Object => true,
            Extent::Change { manager, .. } => HELM_MANAGERS.contains(&manager.as_str()),
        };
        let labels = self.namespace_labels.clone().unwrap_or_default();
        (may_be_helm && self.target.is_managed_by_helm())
            .then(|| helm_upgrade_guards(catalog, &self.target, user, &labels))
    }

    /// The verdict, and what would become of one change that is denied.
    fn judge(&self, index: &Index, user: &Author, caller: Caller, at: Time) -> (Verdict, Option<Fate>) {
        let namespaces = [(self.target.home().to_owned(), self.namespace_labels.clone().unwrap_or_default())].into();
        let mut facts = Facts { namespaces, has_awaited_record: true, ..Facts::default() };
        while let Some(review) = &self.review() {
            match judge(index, review, caller, &facts, at) {
                Ok(Judgement { verdict, decision: admission::Decision::Foretell(fate), .. }) => {
                    return (verdict, Some(fate));
                }
                Ok(Judgement { verdict, .. }) => return (verdict, None),
                // The namespace that an Application deploys to.
                Err(Need::Namespace(name)) => drop(facts.namespaces.insert(name, Labels::new())),
                Err(_) => break,
            }
        }
        (judge_any_change(index, &self.target, self.guards(index.windows.catalog(), user), caller, at), None)
    }

    fn guards(&self, catalog: &Catalog, user: &Author) -> Vec<Guard> {
        let labels = self.namespace_labels.clone().unwrap_or_default();
        let Extent::Namespace(kinds) = &self.extent else {
            let any_change = || catalog.guards_of_any_change(&self.target, user, &labels);
            return self.review().map_or_else(any_change, |review| catalog.guards(&review, &labels));
        };
        let for_nodes: Vec<_> =
            NODE_PRESETS.into_iter().filter_map(|name| presets::rules(name).ok()).flatten().collect();
        let counts = |rule: &Arc<Rule>| {
            !for_nodes.contains(&rule) && kinds.contains(&(rule.group.clone(), rule.resource.clone()))
        };
        let guards = catalog.policies().iter().filter(|policy| {
            policy.scope.has_namespace(self.target.home(), &labels)
                && !policy.scope.exempts_in(&self.target, user)
                && (policy.rules.iter().any(counts) || !policy.tools.is_empty())
        });
        guards.map(|policy| Guard { policy: policy.clone(), queueable: false, ground: Ground::Rule }).collect()
    }
}

impl Inputs<'_> {
    /// Each subject with the windows that guard it.
    pub fn guards<'s>(&self, subjects: &'s [Subject]) -> Vec<(&'s Subject, Vec<Guard>)> {
        let exact = catalog(self.windows);
        let widened = catalog(&without_namespace_selectors(self.windows));
        let catalog = |subject: &Subject| if subject.namespace_labels.is_some() { &exact } else { &widened };
        subjects.iter().map(|subject| (subject, subject.guards(catalog(subject), self.user))).collect()
    }

    /// Judges at `at`. Slots and alerts are known only for the present, so pacing and gates count only if `at` is `now`.
    pub fn check(&self, subjects: &[Subject], at: Time, now: Time) -> Check {
        let mut overrides = self.overrides.to_vec();
        overrides.retain(|granted| at >= now || created(&granted.metadata) <= Some(at));
        let exact = index(self.windows, &overrides, self.runs);
        let widened = index(&without_namespace_selectors(self.windows), &overrides, self.runs);
        let caller = if at == now { Caller::ApiServer } else { Caller::Planner };
        let find = |subject: &Subject| {
            let index = if subject.namespace_labels.is_some() { &exact } else { &widened };
            let (own, fate) = subject.judge(index, self.user, caller, at);
            if let Some(hold) = self.hold_on(subject, at) {
                let held = finding(subject, &own, None, false, at);
                let (admitted, verdict, cause) = (false, Decision::Denied, "its run is on hold".into());
                return Finding { admitted, verdict, reason: hold, cause, next_open: None, opens: None, ..held };
            }
            let upgrade = subject.helm_upgrade(index.windows.catalog(), self.user);
            let upgrade = upgrade.map(|(secret, guards)| judge_any_change(index, &secret, guards, caller, at));
            match upgrade.filter(|upgrade| {
                !own.denies() && upgrade.effect() > own.effect() && own.reversals(at).next().is_none()
            }) {
                Some(upgrade) => held_upgrade(subject, &upgrade, at),
                None => finding(subject, &own, fate, index.replay_blocker.is_none(), at),
            }
        };
        let results: Vec<Finding> = subjects.iter().map(find).collect();
        Check { at: rfc3339(at), admitted: results.iter().all(|finding| finding.admitted), results }
    }

    /// What to say if `subject` is a sync whose run is on hold.
    pub fn hold_on(&self, subject: &Subject, at: Time) -> Option<String> {
        let mut own = self.runs.iter().filter(|run| run.spec.target.key() == subject.target.key());
        own.find_map(|run| wording::hold_notice(run, at))
    }

    /// Whether a closed window would still hold a Helm upgrade under an override of `subject` alone.
    pub fn holds_rest_of_release(&self, subject: &Subject, now: Time) -> bool {
        let catalog = catalog(self.windows);
        subject
            .helm_upgrade(&catalog, self.user)
            .is_some_and(|(_, guards)| Verdict::new(&catalog, guards, &[], now).denies())
    }
}

/// For an object that would be let in itself, while the start of its Helm upgrade would not.
fn held_upgrade(subject: &Subject, verdict: &Verdict, at: Time) -> Finding {
    let cause = wording::cause(verdict, at);
    let reason = format!(
        "{cause}. {} Helm manages this object, and its upgrade is judged as a whole: only an override of the \
         namespace covers that.",
        wording::opening(verdict, at)
    );
    let opens = verdict.opens.filter(|opens| *opens > at);
    Finding {
        subject: subject.name(),
        admitted: !verdict.denies(),
        verdict: if verdict.denies() { Decision::Denied } else { Decision::Warned },
        reason,
        windows: verdict.guards.iter().map(|guard| guard.policy.name.clone()).collect(),
        next_open: opens.map(rfc3339),
        opens,
        cause,
    }
}

fn open(verdict: &Verdict, windows: &[String], at: Time) -> String {
    let last_starts = verdict.guards.iter().filter_map(|Guard { policy, .. }| {
        Some((policy.outlook(at).next_close? - policy.schedule()?.buffer(), policy.zone()))
    });
    let until = last_starts.min_by_key(|(time, _)| *time);
    let until = until.map(|(time, zone)| format!("; changes are let in until {}", zone.show_ahead(time, at)));
    let names = some_of(windows.iter().map(|name| format!("{name:?}")), 3);
    let (noun, verb) = if windows.len() == 1 { ("window", "is") } else { ("windows", "are") };
    format!("maintenance {noun} {names} {verb} open{}", until.unwrap_or_default())
}

/// `fate` is that of one denied change. `can_replay` says that a run would ever start.
fn finding(subject: &Subject, verdict: &Verdict, fate: Option<Fate>, can_replay: bool, at: Time) -> Finding {
    let windows: Vec<String> = verdict.guards.iter().map(|guard| guard.policy.name.clone()).collect();
    let cause = wording::cause(verdict, at);
    let held = format!("{cause}. {}", wording::opening(verdict, at));
    let is_change = matches!(subject.extent, Extent::Change { .. });
    let (decision, reason) = match (verdict.effect(), fate, verdict.overrides().first()) {
        (None, ..) if let Some(policy) = verdict.reversals(at).next() => (Decision::Admitted, admission_notice(policy)),
        (None, _, Some(used)) => (Decision::Admitted, wording::override_notice(used)),
        (None, ..) if windows.is_empty() && is_change => {
            (Decision::Admitted, "no window guards this change".to_owned())
        }
        (None, ..) if windows.is_empty() => (Decision::Admitted, "no window guards it".to_owned()),
        (None, ..) => (Decision::Admitted, open(verdict, &windows, at)),
        (Some(WhenClosed::Warn), ..) => (Decision::Warned, held),
        (_, Some(Fate::Queueable), _) if can_replay => (Decision::Queued, held),
        (_, Some(Fate::NotQueued(why)), _) => (Decision::Denied, format!("{held} It would not be queued: {why}.")),
        _ => (Decision::Denied, held),
    };
    let opens = verdict.opens.filter(|opens| *opens > at);
    let (subject, admitted) = (subject.name(), !verdict.denies());
    Finding { subject, admitted, verdict: decision, reason, windows, next_open: opens.map(rfc3339), opens, cause }
}
