//! What to do when something else writes the entries of the webhook configuration too.
//!
//! Hosted platforms add terms to every `namespaceSelector`, and add them again as often as they are removed. Such terms
//! are kept. Any other edit is repaired, but less and less often if it keeps coming back.

use chrono::TimeDelta;
use k8s_openapi::{
    api::admissionregistration::v1::{ValidatingWebhook, ValidatingWebhookConfiguration},
    apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement as Term,
};

use crate::{
    names::FIELD_MANAGER,
    policy::{Catalog, registration},
    time::Time,
};

/// The labels by which the admissions enforcer of AKS leaves its own namespaces out.
const PLATFORM_KEYS: [&str; 2] = ["control-plane", "kubernetes.azure.com/managedby"];
/// An edit that comes back within this time of its repair is taken to be a controller's.
const MEMORY: TimeDelta = TimeDelta::minutes(10);
const PROMPT_REPAIRS: u32 = 3;
const LONGEST_BACKOFF: TimeDelta = TimeDelta::minutes(1);

/// What one leader has learnt about the other writers.
#[derive(Debug, Default)]
pub struct Rewrites {
    last_write: Option<LastWrite>,
    /// How many writes in a row only undid somebody else's.
    repairs: u32,
    /// Other writers' terms that the last write removed.
    removed: Vec<Term>,
    /// Those that came back.
    kept: Vec<Term>,
}

#[derive(Debug)]
struct LastWrite {
    /// The entries as the windows gave them.
    own: Vec<ValidatingWebhook>,
    uid: Option<String>,
    generation: Option<i64>,
    at: Time,
}

#[derive(Debug, PartialEq)]
pub enum Plan {
    /// These entries are to be stored, unless they are already.
    Store(Vec<ValidatingWebhook>),
    /// The stored entries are wrong, and stay so until this time.
    BackOff(Time),
}

impl Rewrites {
    /// Decides on `stored`, given the entries that the windows need.
    pub fn plan(&mut self, stored: &ValidatingWebhookConfiguration, own: &[ValidatingWebhook], now: Time) -> Plan {
        let stored_entries = stored.webhooks.as_deref().unwrap_or_default();
        let foreign = self.foreign(stored_entries, own);
        // A copy from before the last write still has what that write removed.
        let is_current =
            |last: &&LastWrite| last.uid == stored.metadata.uid && last.generation <= stored.metadata.generation;
        let recent = self.last_write.as_ref().filter(is_current).filter(|last| now < last.at + MEMORY);
        let has_come_back = |term: &Term| recent.is_some() && self.removed.contains(term);
        let keeps =
            |term: &Term| PLATFORM_KEYS.contains(&&*term.key) || self.kept.contains(term) || has_come_back(term);
        self.kept = foreign.into_iter().filter(keeps).collect();

        let wanted: Vec<_> = own.iter().map(|entry| self.with_kept_terms(entry, stored_entries)).collect();
        let repaired = recent.filter(|last| last.own == own && wanted != stored_entries);
        match repaired.map(|last| last.at + self.backoff()) {
            Some(until) if now < until => Plan::BackOff(until),
            _ => Plan::Store(wanted),
        }
    }

    /// Records that the entries of `before` were replaced, and that the API server answered with `after`.
    pub fn note_write(
        &mut self,
        before: &ValidatingWebhookConfiguration,
        after: &ValidatingWebhookConfiguration,
        own: Vec<ValidatingWebhook>,
        now: Time,
    ) {
        let is_repair = self.last_write.as_ref().is_some_and(|last| last.own == own && now < last.at + MEMORY);
        self.repairs = if is_repair { self.repairs + 1 } else { 0 };
        self.removed = self.foreign(before.webhooks.as_deref().unwrap_or_default(), &own);
        let metadata = &after.metadata;
        self.last_write = Some(LastWrite { own, uid: metadata.uid.clone(), generation: metadata.generation, at: now });
    }

    /// Lets the next repair go at once, for when the edit to undo is `fail-open`.
    pub fn reset_backoff(&mut self) {
        self.repairs = 0;
    }

    /// The other writers' terms that are left in place.
    pub fn kept(&self) -> &[Term] {
        &self.kept
    }

    fn backoff(&self) -> TimeDelta {
        let doublings = self.repairs.checked_sub(PROMPT_REPAIRS);
        doublings.map_or(TimeDelta::zero(), |count| TimeDelta::seconds(2 << count.min(6)).min(LONGEST_BACKOFF))
    }

    /// The terms in `stored` that are not ours now, and were not at the last write.
    fn foreign(&self, stored: &[ValidatingWebhook], own: &[ValidatingWebhook]) -> Vec<Term> {
        let former = self.last_write.as_ref().map_or(&[][..], |last| &last.own);
        let mut foreign = foreign_terms(stored, own);
        foreign.retain(|term| !former.iter().any(|entry| terms(entry).contains(term)));
        foreign
    }

    /// Terms stay in their stored order, so that neither side has a reason to write.
    fn with_kept_terms(&self, own: &ValidatingWebhook, stored: &[ValidatingWebhook]) -> ValidatingWebhook {
        let stored = stored.iter().find(|entry| entry.name == own.name).map(terms).unwrap_or_default();
        let mut entry = own.clone();
        if stored.iter().any(|term| self.kept.contains(term)) {
            let staying = stored.iter().filter(|term| terms(own).contains(term) || self.kept.contains(term));
            let missing = terms(own).iter().filter(|term| !stored.contains(term));
            let all = staying.chain(missing).cloned().collect();
            entry.namespace_selector.get_or_insert_default().match_expressions = Some(all);
        }
        entry
    }
}

/// The field manager, other than ours, that has changed the entries last.
pub fn last_writer(stored: &ValidatingWebhookConfiguration) -> Option<&str> {
    let others = stored.metadata.managed_fields.iter().flatten().filter(|entry| {
        let has_entries = entry.fields_v1.as_ref().is_some_and(|fields| fields.0["f:webhooks"].is_object());
        has_entries && entry.manager.as_deref() != Some(FIELD_MANAGER)
    });
    others.max_by_key(|entry| &entry.time)?.manager.as_deref()
}

impl Catalog {
    /// The terms of the namespace selectors in `stored` that these windows do not give.
    pub fn foreign_terms(&self, stored: &[ValidatingWebhook]) -> Vec<Term> {
        foreign_terms(stored, &registration::entries(self, &Default::default(), false, &Default::default()))
    }
}

/// The terms of the namespace selectors in `stored` that none of `own` has, each once.
fn foreign_terms(stored: &[ValidatingWebhook], own: &[ValidatingWebhook]) -> Vec<Term> {
    let mut foreign = Vec::new();
    for term in stored.iter().flat_map(terms) {
        if !foreign.contains(term) && !own.iter().any(|entry| terms(entry).contains(term)) {
            foreign.push(term.clone());
        }
    }
    foreign
}

fn terms(entry: &ValidatingWebhook) -> &[Term] {
    entry.namespace_selector.as_ref().and_then(|selector| selector.match_expressions.as_deref()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(keys: &[&str]) -> Vec<ValidatingWebhook> {
        let term = |key: &&str| Term { key: (*key).into(), operator: "DoesNotExist".into(), values: None };
        let mut entry = ValidatingWebhook { name: "window".into(), ..Default::default() };
        entry.namespace_selector.get_or_insert_default().match_expressions = Some(keys.iter().map(term).collect());
        vec![entry]
    }

    /// A leader and the stored configuration.
    #[derive(Default)]
    struct World {
        rewrites: Rewrites,
        stored: ValidatingWebhookConfiguration,
        now: Time,
    }

    impl World {
        fn store(&mut self, entries: Vec<ValidatingWebhook>) {
            self.stored.webhooks = Some(entries);
            *self.stored.metadata.generation.get_or_insert(0) += 1;
        }

        /// Whether the leader wrote.
        fn reconcile(&mut self, own: &[&str]) -> bool {
            let before = self.stored.clone();
            match self.rewrites.plan(&before, &entries(own), self.now) {
                Plan::Store(wanted) if before.webhooks.as_ref() != Some(&wanted) => self.store(wanted),
                _ => return false,
            }
            self.rewrites.note_write(&before, &self.stored, entries(own), self.now);
            true
        }
    }

    #[test]
    fn a_term_of_aks_is_kept_at_once_and_any_other_once_it_has_come_back() {
        for (key, writes) in [("control-plane", [false, false]), ("example.com/managed", [true, false])] {
            let mut world = World::default();
            world.reconcile(&["ours"]);
            let rounds = [(); 2].map(|()| {
                world.store(entries(&[key, "ours"]));
                world.reconcile(&["ours"])
            });
            assert_eq!(rounds, writes);
            world.reconcile(&["new"]);
            assert_eq!(world.stored.webhooks, Some(entries(&[key, "new"])));
        }
    }

    #[test]
    fn a_term_that_a_window_has_dropped_goes_even_if_a_platform_could_have_added_it() {
        let mut world = World::default();
        world.reconcile(&["ours", "control-plane"]);
        world.reconcile(&["ours"]);
        assert_eq!(world.stored.webhooks, Some(entries(&["ours"])));
    }

    #[test]
    fn a_copy_from_before_the_last_write_is_not_taken_for_a_term_that_came_back() {
        let mut world = World::default();
        world.store(entries(&["ours", "by-hand"]));
        let stale = world.stored.clone();
        world.reconcile(&["ours"]);
        assert_eq!(world.rewrites.plan(&stale, &entries(&["ours"]), world.now), Plan::Store(entries(&["ours"])));
    }

    #[test]
    fn repairs_slow_down_but_a_change_of_ours_never_waits() {
        let mut world = World::default();
        world.reconcile(&["ours"]);
        let mut repairs = Vec::new();
        for second in 0..200 {
            world.now = Time::default() + TimeDelta::seconds(second);
            world.store(Vec::new());
            repairs.extend(world.reconcile(&["ours"]).then_some(second));
        }
        assert_eq!(repairs, [0, 1, 2, 4, 8, 16, 32, 64, 124, 184]);
        assert!(world.reconcile(&["new"]));
    }
}
