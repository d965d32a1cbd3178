//! What an item of a release comes to, without the lifecycle around it.

use serde_json::Value;

use crate::{
    change::{Shape, Write, is_same_content},
    queue::{
        payload::{Item, MANAGER},
        write::ObjectPlan,
    },
    resources::Conflict,
};

#[derive(Debug, PartialEq)]
pub enum Plan {
    Nothing,
    Write(Write),
    /// It was to be created, and is there.
    Exists,
    Conflicts(Vec<Conflict>),
}

impl Item {
    /// What the item comes to on the live object.
    pub fn plan(&self, live: Option<&Value>, shape: &Shape) -> Plan {
        match (self.plan_on(live, shape), live) {
            (ObjectPlan::Merge(_), Some(live)) if self.manifest_fits(live) => Plan::Write(self.apply(Some(live))),
            (ObjectPlan::Merge(merged), Some(live)) if !is_same_content(live, &merged.object, shape) => {
                Plan::Write(Write::merged(MANAGER, live, merged.object))
            }
            (ObjectPlan::Merge(_) | ObjectPlan::Skip, _) => Plan::Nothing,
            (ObjectPlan::Create, _) => Plan::Write(self.apply(None)),
            (ObjectPlan::Exists, _) => Plan::Exists,
            (ObjectPlan::Conflicts(conflicts), _) => Plan::Conflicts(conflicts),
        }
    }

    /// Whether the fields of a client-side apply change hands, which takes a write of its own.
    pub fn migrates(&self) -> bool {
        self.step.as_ref().is_some_and(|step| !step.migrated.is_empty())
    }
}
