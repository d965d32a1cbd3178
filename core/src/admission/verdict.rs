//! What the windows that guard a change say to it.

use std::sync::Arc;

use chrono::TimeDelta;

use crate::{
    api::{
        Author, MaintenanceOverride, Target, Tool,
        pacing::{Pacing, Wait},
    },
    index::holders::distinct,
    machine::{WINDOW, WindowState},
    policy::{Catalog, Ground, Guard, Policy, WhenClosed},
    review::{Operation, Review},
    schedule::{Schedule, next_admission},
    text::shorten,
    time::{Time, rfc3339},
    tools::{KUSTOMIZE_CONTROLLER, deployers::Deployer, flux::is_flux_dry_run},
};

/// The answer for one change at one time. With no `holds` and no `paced`, the change is admitted.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// The windows that judge the change, which leaves out those that know it as a part or a reverse of another.
    pub guards: Vec<Guard>,
    /// The windows that do not let the change in, the strictest first.
    pub holds: Vec<Hold>,
    /// The open windows in which the change needs a slot.
    pub paced: Vec<Arc<Policy>>,
    /// The windows that let the change in, each with its reason. One may be paced as well.
    pub passes: Vec<(Arc<Policy>, Pass)>,
    /// If there are holds: when all the windows that count are next open together.
    pub opens: Option<Time>,
}

/// Why a window lets a change in.
#[derive(Clone, Debug, PartialEq)]
pub enum Pass {
    Open,
    /// Without it, the change would have been held or paced.
    Override(Arc<MaintenanceOverride>),
    /// It is an eviction from a node whose drain began in the window.
    Draining,
    /// It is a part of an upgrade or a sync that the window has let begin.
    Finishing,
    /// It is the exact reverse of a recent change.
    Rollback,
    /// A hook or a sync sends it, whose run has the slot and has passed the gates.
    OwnRun,
}

#[derive(Clone, Debug)]
pub struct Hold {
    pub policy: Arc<Policy>,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// Invalid, Frozen, Closed or Closing.
    Shut(WindowState),
    /// A halt holds no direct change, so this is never [`Wait::Halted`].
    NoSlot(Wait),
    Gate,
    /// Its sync is queued, and its run does not have its turn.
    Turn,
}

/// Why a denied change is not queued.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NotQueued {
    #[error("the window's whenClosed is Deny")]
    Denies,
    #[error("this installation is deny-only, so Queue acts as Deny")]
    DenyOnly,
    #[error("the webhook cannot tell that this request comes from the API server")]
    Untrusted,
    #[error("{0} is never queued")]
    Never(&'static str),
    #[error("the window does not queue this kind of change")]
    Rule,
    #[error("{} keeps its own state and must send the change again", client_name(.0))]
    Manager(String),
    #[error("the request names no field manager")]
    NoManager,
    #[error("{0} controls the object")]
    Owned(String),
    #[error("it would expire before it could run")]
    Expires,
    #[error("its windows have no opening within expireAfter of {}", rfc3339(*.0))]
    NoOpeningAfter(Time),
    #[error("it can wait only in a window's queue, and no window is over its objects")]
    NowhereToWait,
    #[error("release {0} waits for this one, so --after would make a circle")]
    Circle(String),
    #[error("it is larger than the limit of 512 KiB for a run, or its object is too large to merge")]
    TooLarge,
    #[error("the namespace has reached the limit of 1,000 unfinished runs")]
    TooMany,
    #[error("the namespace is terminating")]
    Terminating,
    #[error("the user's name or groups cannot be impersonated")]
    Identity,
    #[error("this installation may not act as {0}, whom `install --replay-as` does not name")]
    NotNamed(String),
    #[error("it is the replay of a run")]
    Replay,
    #[error("the run could not be stored: {0}")]
    Storage(String),
    #[error("no run was recorded in time; look at `kubectl maint run list` before you send it again")]
    Unconfirmed,
}

impl Verdict {
    /// Judges a change that `guards` claim. `overrides` are those whose scope it is in.
    pub fn new(catalog: &Catalog, guards: Vec<Guard>, overrides: &[Arc<MaintenanceOverride>], now: Time) -> Self {
        let mut verdict = Self::default();
        let mut binding: Vec<&Policy> = Vec::new();
        for Guard { policy, ground, .. } in &guards {
            let state = WINDOW.decide(&policy.facts(&Pacing::default(), false, now)).state;
            let paced = policy.pace.direct_changes && *ground == Ground::Rule;
            match overrides.iter().find(|candidate| policy.honours(candidate, now)) {
                Some(used) if !state.is_open() || (policy.pace.direct_changes && *ground != Ground::Unlabelling) => {
                    verdict.passes.push((policy.clone(), Pass::Override(used.clone())));
                    continue;
                }
                _ if !state.is_open() => verdict.holds.push(Hold { policy: policy.clone(), cause: Cause::Shut(state) }),
                _ => {
                    verdict.paced.extend(paced.then(|| policy.clone()));
                    verdict.passes.push((policy.clone(), Pass::Open));
                }
            }
            binding.push(policy);
        }
        verdict.sort_holds();
        if let Some(effect) = verdict.effect() {
            binding.retain(|policy| policy.when_closed != WhenClosed::Warn || effect == WhenClosed::Warn);
            verdict.opens = catalog.next_admission(&binding, now);
        }
        Self { guards, ..verdict }
    }

    fn sort_holds(&mut self) {
        self.holds.sort_by_key(|hold| std::cmp::Reverse(hold.policy.when_closed));
    }

    /// Gives `policy` another reason, or none.
    pub(super) fn set_pass(&mut self, policy: &Arc<Policy>, pass: Option<Pass>) {
        self.passes.retain(|(other, _)| other.name != policy.name);
        self.passes.extend(pass.map(|pass| (policy.clone(), pass)));
    }

    /// The overrides that let the change in, each once.
    pub fn overrides(&self) -> Vec<&Arc<MaintenanceOverride>> {
        let mut all = Vec::new();
        for (_, pass) in &self.passes {
            if let Pass::Override(used) = pass
                && !all.contains(&used)
            {
                all.push(used);
            }
        }
        all
    }

    /// The windows that would have held the change, or made it wait for a slot, were it no rollback.
    pub fn reversals(&self, now: Time) -> impl Iterator<Item = &Arc<Policy>> {
        let passed = self.passes.iter().filter(|(_, pass)| *pass == Pass::Rollback).map(|(policy, _)| policy);
        passed.filter(move |policy| !policy.outlook(now).admits() || policy.pace.direct_changes)
    }

    /// Whether a window that decides holds the changes of `tool` whole.
    pub(super) fn holds_whole(&self, tool: Tool, user: &Author) -> bool {
        self.denies() && self.deciding().any(|hold| hold.policy.holds_whole(tool, user))
    }

    /// The strictest `whenClosed` among the holds.
    pub fn effect(&self) -> Option<WhenClosed> {
        self.holds.first().map(|hold| hold.policy.when_closed)
    }

    pub fn denies(&self) -> bool {
        self.effect() > Some(WhenClosed::Warn)
    }

    /// Whether the change is admitted only if it gets a slot.
    pub fn needs_slot(&self) -> bool {
        !self.denies() && !self.paced.is_empty()
    }

    /// Treats each paced window that has no slot for the change as closed.
    pub fn settle_pacing(&mut self, wait: impl Fn(&Policy) -> Option<Wait>, now: Time) {
        for policy in std::mem::take(&mut self.paced) {
            if let Some(wait) = wait(&policy) {
                self.hold_for_slot(policy, wait, now);
            }
        }
    }

    pub(super) fn hold_for_slot(&mut self, policy: Arc<Policy>, wait: Wait, now: Time) {
        let free = if let Wait::Interval(end) = wait { end } else { now };
        self.opens = self.opens.filter(|_| self.denies()).max(Some(free));
        self.set_pass(&policy, None);
        self.holds.push(Hold { policy, cause: Cause::NoSlot(wait) });
        self.sort_holds();
    }

    pub(super) fn hold_for_turn(&mut self, policy: Arc<Policy>, now: Time) {
        if !self.denies() {
            self.opens = Some(now);
        }
        self.set_pass(&policy, None);
        self.holds.push(Hold { policy, cause: Cause::Turn });
        self.sort_holds();
    }

    pub(super) fn is_held_by(&self, policy: &Policy) -> bool {
        self.holds.iter().any(|hold| hold.policy.name == policy.name)
    }

    /// Adds what the windows say of the same change in another of its namespaces.
    pub(super) fn absorb(&mut self, other: &Self) {
        self.opens = match (self.denies(), other.denies()) {
            (true, true) => self.opens.zip(other.opens).map(|(own, others)| own.max(others)),
            (true, false) => self.opens,
            (false, _) => other.opens.or(self.opens),
        };
        let holds: Vec<Hold> = other.holds.iter().filter(|hold| !self.is_held_by(&hold.policy)).cloned().collect();
        self.holds.extend(holds);
        self.sort_holds();
        self.guards = distinct(self.guards.drain(..).chain(other.guards.iter().cloned()));
        self.paced.extend(other.paced.iter().cloned());
        self.paced.sort_by(|a, b| a.name.cmp(&b.name));
        self.paced.dedup_by(|a, b| a.name == b.name);
        self.passes.extend(other.passes.iter().cloned());
    }

    /// Whether `policy` lets the change in just because it is open.
    pub(super) fn is_open(&self, policy: &Policy) -> bool {
        self.passes.iter().any(|(other, pass)| other.name == policy.name && *pass == Pass::Open)
    }

    /// Treats each open window that supervises the change as closed while one of its gates objects in `namespace`.
    pub fn settle_gates(&mut self, namespace: &str, overrides: &[Arc<MaintenanceOverride>], now: Time) {
        let open = self.guards.iter().filter(|guard| guard.policy.supervises() && guard.policy.outlook(now).admits());
        let gated = open.map(|guard| guard.policy.clone()).filter(|it| it.gate_objection(Some(namespace)).is_some());
        for policy in gated.collect::<Vec<_>>() {
            let used = overrides.iter().find(|candidate| policy.honours(candidate, now));
            self.set_pass(&policy, used.cloned().map(Pass::Override));
            if used.is_none() {
                if !self.denies() {
                    self.opens = Some(now);
                }
                self.holds.insert(0, Hold { policy, cause: Cause::Gate });
            }
        }
        self.sort_holds();
    }

    /// The holds that deny, or else those that warn.
    pub fn deciding(&self) -> impl Iterator<Item = &Hold> {
        self.holds.iter().filter(|hold| hold.policy.when_closed != WhenClosed::Warn || !self.denies())
    }

    /// The windows whose queue a run would join.
    fn queues(&self) -> impl Iterator<Item = &Guard> {
        self.guards.iter().filter(|guard| guard.policy.when_closed != WhenClosed::Warn)
    }

    /// Whether the denied change may be queued, whoever sent it.
    pub fn may_queue(&self, review: &Review, now: Time) -> Result<(), NotQueued> {
        if self.effect() == Some(WhenClosed::Deny) {
            return Err(NotQueued::Denies);
        }
        if review.run().is_some() {
            return Err(NotQueued::Replay);
        }
        if let Some(deployer) = self.held_deployer(review).filter(|_| review.operation != Operation::Delete) {
            let by_tool = || NotQueued::Manager(deployer.name.into());
            return Err(deployer.command().map_or_else(by_tool, NotQueued::Never));
        }
        if review.target.is_helm_revision() {
            return Err(NotQueued::Manager("Helm".into()));
        }
        if let Some(what) = never_stored(review) {
            return Err(NotQueued::Never(what));
        }
        if review.relocated_by == Some(Tool::ArgoCd) {
            return Err(NotQueued::Manager("Argo CD".into()));
        }
        if is_flux_dry_run(review) {
            return Err(NotQueued::Manager(KUSTOMIZE_CONTROLLER.into()));
        }
        if !self.queues().all(|guard| guard.queueable) {
            let unlabels = self.guards.iter().any(|guard| guard.ground == Ground::Unlabelling);
            return Err(if unlabels { NotQueued::Never("the removal of a selected label") } else { NotQueued::Rule });
        }
        if let Some(manager) = &review.manager {
            self.may_replay(manager)?;
        }
        if let Some(owner) = review.owner() {
            return Err(NotQueued::Owned(owner));
        }
        // A freeze with no end and an invalid window both wait for a person, who may come at any time.
        let hoped_for = || {
            let thawed: Vec<Schedule> =
                self.queues().filter_map(|g| g.policy.schedule()).map(Schedule::thawed).collect();
            next_admission(&thawed.iter().collect::<Vec<_>>(), now)
        };
        let patience = self.queues().map(|guard| guard.policy.pace.expire_after).min().unwrap_or(TimeDelta::zero());
        self.opens.or_else(hoped_for).filter(|opens| *opens < now + patience).map(drop).ok_or(NotQueued::Expires)
    }

    /// The deployer that sends the request, if the other objects of its command are held too.
    pub(super) fn held_deployer(&self, review: &Review) -> Option<&'static Deployer> {
        self.deciding().any(|hold| hold.policy.has_tool(Tool::Deployer)).then(|| review.deployer())?
    }

    /// Whether every window would replay a change by this field manager.
    pub fn may_replay(&self, manager: &str) -> Result<(), NotQueued> {
        let all_do = self.queues().all(|guard| guard.policy.replays(manager));
        if all_do { Ok(()) } else { Err(NotQueued::Manager(manager.to_owned())) }
    }

    /// Whether an override could let the change in.
    pub fn may_override(&self) -> bool {
        self.deciding().all(|hold| !hold.policy.max_override.is_zero())
    }
}

/// The tool behind a field manager. A client that names none is recorded under the start of its user agent.
pub(super) fn client_name(manager: &str) -> &str {
    match manager {
        _ if let Some(deployer) = Deployer::of_manager(manager).filter(|it| !it.is_kubectl()) => deployer.name,
        "OpenAPI-Generator" => "a program that uses a Kubernetes client library",
        other => other,
    }
}

/// What the change is, if it is of a sort that is never stored in a run.
pub(crate) fn never_stored(review: &Review) -> Option<&'static str> {
    let Target { group, resource, .. } = &review.target;
    match (group.as_str(), resource.as_str(), review.operation) {
        ("", "secrets", _) => Some("a Secret"),
        ("", "nodes", _) => Some("a change to a node"),
        _ if review.is_eviction() => Some("an eviction"),
        (.., Operation::Delete) => Some("a deletion"),
        (.., Operation::Create) => Some("a creation"),
        _ if !review.subresource.is_empty() => Some("a change through a subresource"),
        _ => None,
    }
}

impl Review<'_> {
    /// Whether what this request changes may be kept in a run.
    pub fn may_be_stored(&self) -> bool {
        never_stored(self).is_none()
    }

    /// Whether the controller can act as the author.
    pub fn check_author(&self) -> Result<(), NotQueued> {
        if !self.is_replayable {
            return Err(NotQueued::NotNamed(shorten(&self.author.username, 253)));
        }
        self.author.impersonation_headers().map(drop).ok_or(NotQueued::Identity)
    }
}
