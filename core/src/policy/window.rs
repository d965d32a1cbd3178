//! A window, read: what it guards, when it is open and how it paces.

use std::{collections::BTreeSet, sync::Arc};

use chrono::TimeDelta;
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    api::{
        Author, FreezeAuthor, GateStatus, Labels, MaintenanceOverride, MaintenanceWindow, Span, Target, Tool,
        WindowSpec,
        pacing::{Pace, Pacing},
    },
    machine::WindowFacts,
    policy::{
        Rule, Scope, Unattended, presets,
        scope::{is_namespace, selects, sheds},
        team_limits,
    },
    problem::{BadValue, Problem, keyword, nearest},
    review::{Operation, Review},
    schedule::{Interval, Outlook, Schedule},
    text::fits,
    time::{Time, Zone, created, parse_duration},
};

/// What happens to a guarded change outside the window. Over several windows the greatest wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WhenClosed {
    Warn,
    Queue,
    Deny,
}

impl std::str::FromStr for WhenClosed {
    type Err = BadValue;

    fn from_str(input: &str) -> Result<Self, BadValue> {
        keyword(input, &[("Queue", Self::Queue), ("Deny", Self::Deny), ("Warn", Self::Warn)])
    }
}

/// One generation of one window.
///
/// Reading never fails. A window with problems is never open. It guards what it last guarded while it was valid, and
/// whatever can be made out of its spec.
#[derive(Debug)]
pub struct Policy {
    /// `NAME`, or `NAMESPACE/NAME` for a namespace's own window.
    pub name: String,
    pub uid: String,
    pub created: Option<Time>,
    pub generation: i64,
    pub problems: Vec<Problem>,
    pub when_closed: WhenClosed,
    pub scope: Scope,
    pub rules: Vec<Arc<Rule>>,
    /// Those whose changes it holds whole.
    pub tools: BTreeSet<Tool>,
    /// Whether it names `kubectl-apply`, and so holds new workloads too, and a release whatever that changes.
    pub(crate) is_strict: bool,
    pub pace: Pace,
    pub max_override: TimeDelta,
    pub override_approvals: usize,
    pub unattended: Unattended,
    /// Whether a halt stops only the runs of the failed run's namespace.
    pub halts_by_namespace: bool,
    supervises: bool,
    /// What the gates last said, from the status. Only the leader asks them.
    gate_statuses: Mutex<Vec<GateStatus>>,
    managers: Vec<String>,
    /// The id of each freeze, in the order of the spec.
    freezes: Vec<String>,
    /// From the status, which learns of them a moment after the spec has changed.
    freeze_authors: Mutex<Vec<FreezeAuthor>>,
    /// What `status.lastValid` should hold.
    last_valid: Option<String>,
    /// None exactly if there are problems.
    schedule: Option<Schedule>,
    /// The latest outlook, and the time for which it was worked out.
    outlook: Mutex<Option<(Time, Arc<Outlook>)>>,
}

/// A window's claim on a change.
#[derive(Clone, Debug)]
pub struct Guard {
    pub policy: Arc<Policy>,
    /// Whether every rule that the change sets off lets it be queued.
    pub queueable: bool,
    pub ground: Ground,
}

/// Why a window claims a change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ground {
    Rule,
    /// It takes away a label that the window selects on.
    Unlabelling,
    /// A deployer sends it, whose next request a rule may guard.
    Deployer,
}

/// Reads one field; if it is bad, notes the problem and reads the default instead.
fn field<T>(
    problems: &mut Vec<Problem>,
    name: &str,
    (text, default): (&str, T),
    parse: impl Fn(&str) -> Result<T, BadValue>,
) -> T {
    parse(text).map_err(|bad| problems.push(bad.at(name))).unwrap_or(default)
}

fn positive(text: &str) -> Result<TimeDelta, BadValue> {
    Some(parse_duration(text)?).filter(|d| !d.is_zero()).ok_or_else(|| BadValue::new(text, "must be more than 0s"))
}

impl Policy {
    pub fn read(window: &MaintenanceWindow) -> Self {
        Self::read_with(window, Vec::new())
    }

    /// Reads a window that is already known to have `problems`.
    pub fn read_with(window: &MaintenanceWindow, mut problems: Vec<Problem>) -> Self {
        let namespace = window.metadata.namespace.as_deref();
        problems.extend(namespace.into_iter().flat_map(|namespace| team_limits::problems(&window.spec, namespace)));
        let mut policy = Self::read_spec(&window.spec.clone().with_kept_freezes(), problems);
        policy.name = window.key();
        policy.note_status(window);
        policy.uid = window.metadata.uid.clone().unwrap_or_default();
        policy.created = created(&window.metadata);
        policy.generation = window.metadata.generation.unwrap_or_default();
        if policy.problems.is_empty() {
            policy.last_valid = Some(without_times(&window.spec));
        } else if let Some(text) = window.status.as_ref().and_then(|status| status.last_valid.as_ref()) {
            policy.last_valid = Some(text.clone());
            if let Ok(spec) = serde_json::from_str(text) {
                policy.keep_guarding(Self::read_spec(&spec, Vec::new()));
            }
        }
        if let Some(namespace) = namespace {
            policy.scope.confine_to(namespace);
            policy.rules.retain(team_limits::is_for_teams);
            policy.unattended.gates.clear();
            policy.unattended.subscriptions.clear();
        }
        policy
    }

    /// Takes in what admission needs of a later status of the same generation.
    pub(crate) fn note_status(&self, window: &MaintenanceWindow) {
        let stored = window.status.iter().flat_map(|status| &status.freeze_authors);
        *self.freeze_authors.lock() = stored.filter(|author| self.has_freeze(&author.freeze)).cloned().collect();
        *self.gate_statuses.lock() = window.status.as_ref().map(|status| status.gates.clone()).unwrap_or_default();
    }

    /// Whether changes in the open window wait for its gates and become runs. A window that only warns holds nothing.
    pub fn supervises(&self) -> bool {
        self.supervises && self.when_closed != WhenClosed::Warn
    }

    /// Why a gate holds changes in `namespace`, or else in any, going by the status.
    pub(crate) fn gate_objection(&self, namespace: Option<&str>) -> Option<String> {
        let said = self.gate_statuses.lock();
        self.unattended.gates.iter().enumerate().find_map(|(at, gate)| match said.get(at) {
            Some(status) => status.objection(gate, |name| namespace.is_none_or(|own| own == name)),
            None => Some(gate.unanswered()),
        })
    }

    /// Whether the spec has the freeze with this id.
    pub fn has_freeze(&self, id: &str) -> bool {
        self.freezes.iter().any(|own| own == id)
    }

    /// Who has set the freeze at this place in the spec, if that is known.
    pub fn freeze_author(&self, index: usize) -> Option<String> {
        let id = self.freezes.get(index)?;
        self.freeze_authors.lock().iter().find(|author| author.freeze == *id).map(|author| author.user.clone())
    }

    /// Who has set the freezes that hold at `now`.
    pub fn frozen_by(&self, now: Time) -> BTreeSet<String> {
        let schedule = self.schedule.iter().filter(|_| !self.freeze_authors.lock().is_empty());
        let holding =
            schedule.flat_map(|times| times.each_freeze(Interval::new(now, now + TimeDelta::milliseconds(1))));
        holding.filter_map(|(index, ..)| self.freeze_author(index)).collect()
    }

    /// Whether the override counts in this window at `now`.
    pub fn honours(&self, found: &MaintenanceOverride, now: Time) -> bool {
        found.in_force(self.max_override, now) && found.approvers().len() >= self.override_approvals
    }

    fn read_spec(spec: &WindowSpec, mut problems: Vec<Problem>) -> Self {
        let found = &mut problems;
        let schedule = Schedule::read(spec).map_err(|problem| found.push(problem)).ok();
        let scope = Scope::read(spec, found);
        let presets = read_presets(spec, found);
        let rules = read_rules(spec, &presets, found);
        let unattended = Unattended::read(spec, found);
        Self {
            name: String::new(),
            uid: String::new(),
            created: None,
            generation: 0,
            when_closed: field(found, "spec.whenClosed", (&spec.when_closed, WhenClosed::Deny), str::parse),
            scope,
            rules,
            tools: presets.iter().flat_map(|name| presets::tools(name)).collect(),
            is_strict: presets.iter().any(|name| Tool::of_preset(name) == Some(Tool::Deployer)),
            pace: read_pace(spec, found),
            max_override: field(found, "spec.maxOverride", (&spec.max_override, TimeDelta::hours(4)), parse_duration),
            override_approvals: read_approvals(spec, found),

            freezes: spec.freezes.iter().map(Span::id).collect(),
            freeze_authors: Mutex::default(),
            halts_by_namespace: read_halt_scope(spec, found),
            supervises: spec.queue.supervise_direct_changes.unwrap_or(unattended.looks_after_runs()),
            unattended,
            gate_statuses: Mutex::default(),
            managers: spec.queue.managers.iter().map(|manager| manager.trim().to_owned()).collect(),
            last_valid: None,
            schedule: schedule.filter(|_| problems.is_empty()),
            problems,
            outlook: Mutex::default(),
        }
    }

    /// Makes an invalid window at least as strict as it was when it was `valid`.
    fn keep_guarding(&mut self, valid: Self) {
        self.when_closed = self.when_closed.max(valid.when_closed);
        self.scope = valid.scope.with_namespaces_of(&self.scope);
        let added = std::mem::replace(&mut self.rules, valid.rules);
        for rule in added {
            if !self.rules.contains(&rule) {
                self.rules.push(rule);
            }
        }
        self.tools.extend(valid.tools);
        self.is_strict |= valid.is_strict;
        self.supervises = valid.supervises;
        self.pace = valid.pace;
        self.halts_by_namespace = valid.halts_by_namespace;
        let Unattended { rollback_on_failure, soak, gates, .. } = valid.unattended;
        self.unattended = Unattended { rollback_on_failure, soak, gates, ..std::mem::take(&mut self.unattended) };
        self.managers = valid.managers;
    }

    /// The latest valid spec without its times, as JSON.
    pub fn last_valid(&self) -> Option<&str> {
        self.last_valid.as_deref()
    }

    /// The keys of the labels that this window selects objects and namespaces by.
    pub(crate) fn label_keys(&self) -> impl Iterator<Item = &str> {
        let of_rules = self.rules.iter().map(|rule| &rule.selector);
        let selectors = [&self.scope.namespace_selector, &self.scope.object_selector].into_iter().chain(of_rules);
        selectors.flat_map(|selector| &selector.0).map(|requirement| requirement.key.as_str())
    }

    /// The window's times, unless it has problems.
    pub fn schedule(&self) -> Option<&Schedule> {
        self.schedule.as_ref()
    }

    pub fn zone(&self) -> &Zone {
        static UTC: Zone = Zone::UTC;
        self.schedule.as_ref().map_or(&UTC, Schedule::zone)
    }

    pub fn outlook(&self, now: Time) -> Arc<Outlook> {
        let mut latest = self.outlook.lock();
        if let Some((_, outlook)) = latest.as_ref().filter(|(at, outlook)| (*at..outlook.steady_until).contains(&now)) {
            return outlook.clone();
        }
        let never = || Outlook { steady_until: now + TimeDelta::days(1), ..Outlook::default() };
        let outlook = Arc::new(self.schedule.as_ref().map_or_else(never, |schedule| schedule.outlook(now)));
        *latest = Some((now, outlook.clone()));
        outlook
    }

    /// What the window's state machine goes by. `waiting` says whether any run is queued for it.
    pub fn facts(&self, pacing: &Pacing, waiting: bool, now: Time) -> WindowFacts {
        let outlook = self.outlook(now);
        WindowFacts {
            invalid: self.schedule.is_none(),
            in_span: outlook.in_span,
            frozen: outlook.frozen,
            in_buffer: outlook.in_buffer,
            running: !pacing.slots.is_empty(),
            halted: pacing.halted(&self.pace),
            cooling: waiting && pacing.cooling_until(&self.pace, now).is_some(),
        }
    }

    /// Whether changes by this field manager may be replayed.
    pub fn replays(&self, manager: &str) -> bool {
        self.managers.iter().any(|pattern| fits(pattern, manager))
    }

    /// Whether some change by `user` to `target` could be guarded.
    pub fn covers(&self, target: &Target, user: &Author, namespace_labels: &Labels) -> bool {
        self.rules.iter().any(|rule| rule.is_for(target) && rule.selector.matches(&target.labels))
            && self.scope.surrounds(target, &target.labels, namespace_labels)
            && self.scope.object_selector.matches(&target.labels)
            && !self.scope.exempts_in(target, user)
    }

    /// Whether this window guards the change.
    pub fn guard(self: &Arc<Self>, review: &Review, namespace_labels: &Labels) -> Option<Guard> {
        let (target, scope) = (&review.target, &self.scope);
        if scope.exempts_in(target, &review.author) {
            return None;
        }
        let rules = || self.rules.iter().filter(|rule| rule.is_for(target));
        let surrounded =
            scope.surrounds(target, review.new_labels.as_ref().unwrap_or(&target.labels), namespace_labels);
        if surrounded && selects(&scope.object_selector, review) {
            let fires = |queue: &bool| rules().any(|rule| rule.queue == *queue && rule.fires(review));
            if let Some(queueable) = [false, true].into_iter().find(fires) {
                return Some(Guard { policy: self.clone(), queueable, ground: Ground::Rule });
            }
        }
        let object_leaves = || {
            let leaves = |rule: &Arc<Rule>| {
                let was_in = rule.selector.matches(&target.labels) && scope.object_selector.matches(&target.labels);
                rule.follows_labels()
                    && was_in
                    && (sheds(&scope.object_selector, review) || sheds(&rule.selector, review))
            };
            surrounded && review.subresource != "finalize" && rules().any(leaves)
        };
        let namespace_leaves =
            || is_namespace(target) && scope.names(&target.name) && sheds(&scope.namespace_selector, review);
        let unlabels = review.operation == Operation::Update && (object_leaves() || namespace_leaves());
        unlabels.then(|| Guard { policy: self.clone(), queueable: false, ground: Ground::Unlabelling })
    }
}

/// What a window needs of a valid spec to stay shut for the same changes.
fn without_times(spec: &WindowSpec) -> String {
    let kept =
        json!({"whenClosed": spec.when_closed, "match": spec.matches, "exempt": spec.exempt, "queue": spec.queue});
    kept.to_string()
}

/// In place of an unknown preset, takes the one that was most likely meant.
fn read_presets(spec: &WindowSpec, problems: &mut Vec<Problem>) -> Vec<&'static str> {
    let named = &spec.matches.presets;
    if named.is_empty() && spec.matches.resources.is_empty() {
        return vec![presets::DEFAULT];
    }
    let read = |name: &String| {
        presets::find(name).unwrap_or_else(|bad| {
            problems.push(bad.at("spec.match.presets"));
            nearest(name, presets::names()).unwrap_or(presets::DEFAULT)
        })
    };
    named.iter().map(read).collect()
}

fn read_rules(spec: &WindowSpec, presets: &[&str], problems: &mut Vec<Problem>) -> Vec<Arc<Rule>> {
    let mut rules = team_limits::rules_of(&presets::with_implied(presets));
    for (index, rule) in spec.matches.resources.iter().enumerate() {
        let rule = Rule::read(rule, &format!("spec.match.resources[{index}]"));
        rules.extend(rule.map(Arc::new).map_err(|problem| problems.push(problem)));
    }
    rules
}

fn read_approvals(spec: &WindowSpec, problems: &mut Vec<Problem>) -> usize {
    if !(0..=10).contains(&spec.override_approvals) {
        let bad = BadValue::new(&spec.override_approvals.to_string(), "is not a number from 0 to 10");
        problems.push(bad.at("spec.overrideApprovals"));
    }
    spec.override_approvals.unsigned_abs() as usize
}

fn read_halt_scope(spec: &WindowSpec, problems: &mut Vec<Problem>) -> bool {
    let text = spec.queue.halt_scope.as_deref().unwrap_or("Namespace");
    field(problems, "spec.queue.haltScope", (text, true), |text| {
        keyword(text, &[("Window", false), ("Namespace", true)])
    })
}

fn read_pace(spec: &WindowSpec, problems: &mut Vec<Problem>) -> Pace {
    let queue = &spec.queue;
    if queue.max_concurrent < 1 {
        let bad = BadValue::new(&queue.max_concurrent.to_string(), "must be at least 1");
        problems.push(bad.at("spec.queue.maxConcurrent"));
    }
    let halts = |text: &str| keyword(text, &[("Continue", false), ("Halt", true)]);
    Pace {
        min_interval: field(
            problems,
            "spec.queue.minInterval",
            (&queue.min_interval, TimeDelta::zero()),
            parse_duration,
        ),
        max_concurrent: queue.max_concurrent.max(1) as usize,
        run_timeout: field(problems, "spec.queue.runTimeout", (&queue.run_timeout, TimeDelta::minutes(10)), positive),
        halt_on_failure: field(problems, "spec.queue.onFailure", (&queue.on_failure, true), halts),
        expire_after: field(problems, "spec.queue.expireAfter", (&queue.expire_after, TimeDelta::days(14)), positive),
        direct_changes: queue.pace_direct_changes,
    }
}
