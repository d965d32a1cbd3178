//! What a release is to do, worked out from what the API server has said of its objects.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use super::{
    Attempt, HOOK_ANNOTATION, Item, Payload, Tier,
    hooks::{HOOKS_HAVE_TIMEOUTS, reads},
    order::sort_for_writing,
    qualified_name,
};
use crate::{
    api::{ObjectChange, Phase, Target},
    api_error::ErrorKind,
    change::Shape,
    text::some_of,
    tools::undoing_tool,
};
/// All of a release, before anything is written or stored.
#[derive(Debug, Default)]
pub struct Plan {
    /// After [`Self::settle`], in the order in which they are written.
    pub objects: Vec<PlannedObject>,
    pub left_out: Vec<LeftOut>,
    pub attempt: Attempt,
}

/// One object, with what the cluster has said of it.
#[derive(Debug)]
pub struct PlannedObject {
    /// The file that it came from.
    pub source: String,
    pub item: Item,
    /// Its place among the hooks.
    pub weight: i64,
    pub live: Option<Value>,
    /// What a dry run made of it. None if it needs something that the release has yet to create.
    pub applied: Option<Value>,
    pub shape: Arc<Shape>,
    /// Why the webhook would deny the change, if it has said so of that dry run.
    pub denial: Option<String>,
    /// Why it could not be checked, if the release has to make room for it first.
    pub unchecked: Option<String>,
}

/// An object that is named and not touched.
#[derive(Debug)]
pub struct LeftOut {
    pub target: Target,
    pub word: &'static str,
    pub why: String,
}

impl PlannedObject {
    /// One that is in no file.
    pub fn bare(source: &str, item: Item, live: Option<Value>) -> Self {
        Self {
            source: source.into(),
            item,
            weight: 0,
            live,
            applied: None,
            shape: Arc::default(),
            denial: None,
            unchecked: None,
        }
    }
}

impl LeftOut {
    pub fn skipped(target: Target, why: &str) -> Self {
        Self { target, word: "skipped", why: why.into() }
    }

    /// It has left the release, and is not pruned.
    pub fn kept(target: Target, why: String) -> Self {
        Self { target, word: "kept", why }
    }
}

/// How the API server has refused the dry run of an object.
pub struct DryRunRefusal<'a> {
    pub kind: ErrorKind,
    /// Whether it is about the object's own fields.
    pub is_malformed: bool,
    pub message: &'a str,
}

impl Plan {
    /// Whether the release creates something that the new object `target` cannot be tried without.
    pub fn prepares_for(&self, target: &Target) -> bool {
        let mut created =
            self.objects.iter().map(|object| &object.item).filter(|it| it.change == ObjectChange::Created);
        created.any(|item| Item::is_needed_by(&item.target, target))
    }

    /// The object after whose write `target` may no longer be refused. `refused` are the indexes of all that are.
    pub fn makes_room_for(
        &self,
        target: &Target,
        refusal: &DryRunRefusal,
        refused: &BTreeSet<usize>,
    ) -> Option<&Target> {
        if ![ErrorKind::Refused, ErrorKind::NotFound, ErrorKind::NotServed].contains(&refusal.kind) {
            return None;
        }
        let is_taken = ["already allocated", "already defined"].iter().any(|words| refusal.message.contains(words));
        let makes_room = |item: &&Item| {
            let is_rival = ["services", "ingresses"].contains(&item.target.resource.as_str());
            (is_taken || !is_rival) && item.may_make_room_for(target, refusal.is_malformed)
        };
        let accepted = self.objects.iter().enumerate().filter(|(at, _)| !refused.contains(at));
        accepted.map(|(_, object)| &object.item).find(makes_room).map(|item| &item.target)
    }

    /// Leaves the hooks out if the `stored` list says that these files have succeeded, and nothing has changed since. A
    /// release of nothing but hooks always runs them.
    pub fn skip_finished_hooks(&mut self, stored: Option<&Value>) {
        let is_hook = |item: &Item| matches!(item.phase, Phase::Before | Phase::After);
        let others = || self.objects.iter().map(|it| &it.item).filter(|item| !is_hook(item));
        let is_idle = others().any(|item| item.phase == Phase::Main)
            && others().all(|item| item.change == ObjectChange::Unchanged);
        if is_idle && self.has_hooks() && self.attempt.has_succeeded(stored) {
            let hooks = self.objects.extract_if(.., |object| is_hook(&object.item));
            self.left_out.extend(hooks.map(|hook| LeftOut::skipped(hook.item.target, "these files have succeeded")));
        }
    }

    /// Puts the objects in order.
    pub fn settle(&mut self) {
        sort_for_writing(&mut self.objects, |object| (&object.item, object.weight));
    }

    pub fn payload(&self, name: &str, salt: String) -> Payload {
        let mut payload =
            Payload::new(name.to_owned(), salt, self.objects.iter().map(|object| object.item.clone()).collect());
        payload.attempt = self.attempt.clone();
        payload
    }

    /// Whether something follows its rollouts, so that they have to be waited for.
    pub fn goes_on_after_rollouts(&self) -> bool {
        self.objects.iter().any(|object| object.item.phase >= Phase::After)
    }

    /// How many times it may have to wait for `runTimeout`: for each hook, and for rollouts that something follows.
    pub(crate) fn waits(&self) -> usize {
        self.objects.iter().filter(|object| object.item.is_hook()).count().min(HOOKS_HAVE_TIMEOUTS as usize)
            + usize::from(self.goes_on_after_rollouts())
    }

    /// What its author should know, whatever becomes of it.
    pub fn warnings(&self) -> Vec<String> {
        let changed = || self.objects.iter().filter(|object| object.item.change != ObjectChange::Unchanged);
        let mut by_tool: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for PlannedObject { item, live, .. } in changed() {
            if let Some(tool) = live.as_ref().and_then(undoing_tool) {
                by_tool.entry(tool).or_default().push(item.target.reference());
            }
        }
        let managed = by_tool.into_iter().map(|(tool, names)| {
            format!("{} belong{} to {tool}", some_of(&names, 3), if names.len() == 1 { "s" } else { "" })
        });
        let unchecked = changed().filter_map(|PlannedObject { item, unchecked, .. }| {
            Some(format!("{} could not be checked beforehand: {}", qualified_name(&item.target), unchecked.as_ref()?))
        });
        let jobs =
            changed().map(|object| &object.item).filter(|it| it.phase == Phase::Main && it.target.resource == "jobs");
        let jobs = jobs.map(|item| {
            let advice = format!("to make it a hook, give it the annotation {HOOK_ANNOTATION}: before (or after)");
            format!("{} starts with the workloads, and is not waited for; {advice}", item.target.reference())
        });
        let items = || changed().map(|object| &object.item);
        let later = items().filter(|it| it.phase == Phase::Main && it.change == ObjectChange::Configured);
        let stale =
            later.filter(|it| ["configmaps", "secrets"].contains(&it.target.resource.as_str())).filter_map(|later| {
                let reads = |hook: &&Item| {
                    hook.target.namespace == later.target.namespace && reads(&hook.manifest(), &later.target)
                };
                let hook = items().filter(|it| it.phase == Phase::Before && it.is_hook()).find(reads)?;
                Some(format!(
                    "hook {} reads {} before the release changes it, and so sees the old values",
                    hook.target.reference(),
                    later.target.reference()
                ))
            });
        managed.chain(unchecked).chain(jobs).chain(stale).collect()
    }

    pub fn changes_nothing(&self) -> bool {
        self.objects.iter().all(|object| object.item.change == ObjectChange::Unchanged)
    }

    /// Whether it runs a hook, so that its list must say how that went.
    pub fn has_hooks(&self) -> bool {
        self.objects.iter().any(|object| object.item.is_hook())
    }

    /// The workloads that it prunes, if it leaves none and brings nothing new, as a truncated pipe would.
    pub fn wiped_workloads(&self) -> Vec<String> {
        let items = || self.objects.iter().map(|object| &object.item).filter(|item| item.phase != Phase::List);
        let is_workload = |item: &Item| Tier::of(&item.target) == Tier::Workload && !item.target.runs_to_an_end();
        let is_alive =
            items().any(|it| it.phase == Phase::Main && (is_workload(it) || it.change == ObjectChange::Created));
        let pruned = items().filter(|item| !is_alive && item.phase == Phase::Prune && is_workload(item));
        pruned.map(|item| qualified_name(&item.target)).collect()
    }
}
