//! What is written to one object of a release.
//!
//! The payload is untrusted. What reaches an existing object is its step, merged with what is live, since that is
//! what people were shown. The manifest is sent instead only where a dry run has just shown that it does the same.

use serde_json::{Value, json};

use crate::{
    api::{Conflict, ObjectChange, Step},
    change::{Place, Shape, Write, differences, replay_except},
    names::{LAST_APPLIED, RELEASE_MANAGER},
    release::{Item, content, content_digest, hidden_conflict, qualified_name},
    text::shorten,
};

/// The write that an item needs, given the live object.
pub enum ObjectPlan {
    Create,
    /// It was to be created, and is there.
    Exists,
    /// It was to stay as it is, and its controller has removed it.
    Skip,
    Merge(Merged),
    Conflicts(Vec<Conflict>),
}

pub struct Merged {
    pub object: Value,
    /// The fields that are left as somebody else has set them.
    pub kept: Vec<Conflict>,
    /// Whether that is only the count of replicas, which autoscalers change all day.
    pub(super) is_routine: bool,
}

impl Item {
    pub fn plan_on(&self, live: Option<&Value>, shape: &Shape) -> ObjectPlan {
        let is_going = live.is_some_and(|live| !live["metadata"]["deletionTimestamp"].is_null());
        let live = match (self.change, live) {
            (ObjectChange::Unchanged, _) if self.target.runs_to_an_end() && (is_going || live.is_none()) => {
                return ObjectPlan::Skip;
            }
            _ if is_going => return self.lost("being deleted"),
            (ObjectChange::Created, None) => return ObjectPlan::Create,
            (ObjectChange::Created, Some(_)) => return ObjectPlan::Exists,
            (_, None) => return self.lost("deleted"),
            (_, Some(live)) => live,
        };
        if self.step.is_some() && live["metadata"]["uid"] != *self.target.uid {
            return self.lost("deleted and made again");
        }
        let merged = self.merge(self.step.as_slice(), live, shape);
        if merged.is_routine { ObjectPlan::Merge(merged) } else { ObjectPlan::Conflicts(merged.kept) }
    }

    /// `live` with `steps` carried over, except where somebody else has changed the same field.
    pub(crate) fn merge(&self, steps: &[Step], live: &Value, shape: &Shape) -> Merged {
        let (object, conflicts) = replay_except(steps, live, shape, &[]);
        let (places, kept): (Vec<Place>, Vec<Conflict>) = conflicts.into_iter().unzip();
        Merged {
            object: if places.is_empty() { object } else { replay_except(steps, live, shape, &places).0 },
            kept: kept.into_iter().map(|conflict| self.named(conflict)).collect(),
            is_routine: places.iter().all(Place::is_replicas),
        }
    }

    /// Whether the manifest claims to make the whole change to `live`, and could name its version. The API server
    /// copies a manifest into a last-applied annotation, where a resourceVersion would spoil the next apply.
    pub(crate) fn manifest_fits(&self, live: &Value) -> bool {
        self.step.is_some()
            && live["metadata"]["annotations"][LAST_APPLIED].is_null()
            && self.base.as_ref().is_some_and(|base| *base == content_digest(live))
    }

    /// A server-side apply of the manifest, to this very version of `live` if it can name one.
    pub fn apply(&self, live: Option<&Value>) -> Write {
        let live = live.filter(|live| live["metadata"]["annotations"][LAST_APPLIED].is_null());
        let pins = live.map(|live| ["uid", "resourceVersion"].map(|name| (name, live["metadata"][name].clone())));
        self.apply_with(pins.into_iter().flatten())
    }

    /// An apply that fails if the object exists. The API server ignores a resourceVersion when it creates, and no
    /// object has this one.
    pub(crate) fn create(&self) -> Write {
        self.apply_with([("resourceVersion", json!("1"))].into_iter())
    }

    fn apply_with(&self, pins: impl Iterator<Item = (&'static str, Value)>) -> Write {
        let mut manifest = self.manifest();
        if let Some(metadata) = manifest["metadata"].as_object_mut() {
            metadata.extend(pins.map(|(name, value)| (name.to_owned(), value)));
        }
        Write::Apply { manager: RELEASE_MANAGER.into(), manifest }
    }

    /// Where an object that somebody else has created differs from what applying the manifest would make of it.
    pub(crate) fn conflicts_with_existing(&self, live: &Value, applied: &Value) -> Vec<Conflict> {
        let found = differences(&content(live), &content(applied), &Shape::default()).into_iter();
        let text = |value: Option<Value>| shorten(&value.unwrap_or_default().to_string(), 200);
        let conflicts = found.map(|one| Conflict {
            field: one.place.to_string(),
            old: text(None),
            queued: text(one.new),
            live: text(one.old),
        });
        conflicts.map(|conflict| self.named(conflict)).collect()
    }

    fn lost(&self, how: &str) -> ObjectPlan {
        ObjectPlan::Conflicts(vec![self.whole_conflict(how)])
    }

    /// `how` says what somebody has done to the object.
    pub(crate) fn whole_conflict(&self, how: &str) -> Conflict {
        let [old, queued, live] = ["there", self.change.as_str(), how].map(|text| json!(text).to_string());
        Conflict { field: qualified_name(&self.target), old, queued, live }
    }

    pub(crate) fn named(&self, conflict: Conflict) -> Conflict {
        let field = format!("{}: {}", qualified_name(&self.target), conflict.field);
        hidden_conflict(&self.target, Conflict { field, ..conflict })
    }
}
