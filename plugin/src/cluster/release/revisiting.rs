//! Plans the release that sends a run again, or takes it back.

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use maint_core::{
    api::{MaintenanceRun, Phase, Target},
    change::{Call, Shape, Write},
    names::RELEASE_MANAGER,
    release::{
        Listed, Payload, PayloadSecrets, Plan, PlannedObject, Repetition, Revisit, Sending, list_target,
        payload_targets, read_list, revisit_obstacle,
    },
};
use serde_json::Value;

use super::{
    about,
    input::Wanted,
    probing::{AT_ONCE, refused},
    pruning::Leaving,
};
use crate::{
    cluster::Cluster,
    failure::{Failure, Result},
    view::release::Survey,
};

impl Cluster {
    /// Writes nothing. `release` is the target of the new run.
    pub async fn revisit(
        &self,
        (run, how): (&MaintenanceRun, Revisit),
        release: &Target,
        force: bool,
    ) -> Result<Survey> {
        let word = if how == Revisit::Undo { "undone" } else { "sent again" };
        let refusal = |why: String| {
            Failure::Rejected(format!("run {} cannot be {word}: {why}.\nNothing was written.", run.name()))
        };
        let homes: BTreeSet<String> =
            run.object_targets().chain([release]).map(|target| target.home().to_owned()).collect();
        let plan = async |runs: &[MaintenanceRun]| {
            if let Some(why) = revisit_obstacle(run, runs, how) {
                return Err(refusal(why));
            }
            let payload = match run.spec.kind.is_release() {
                true => Some(self.payload_of(run).await?.map_err(refusal)?),
                false => None,
            };
            let targets: Vec<&Target> = run.object_targets().collect();
            let lives: Vec<_> = stream::iter(&targets)
                .map(|target| self.live(target))
                .buffered(AT_ONCE)
                .try_collect()
                .await
                .map_err(|failure| if failure.is_rejection() { refusal(failure.to_string()) } else { failure })?;
            let shapes = self
                .shapes(
                    targets.iter().zip(&lives).filter(|(_, live)| live.is_some()).map(|(target, _)| *target).collect(),
                )
                .await?;
            let has_list = payload.iter().flat_map(|payload| &payload.items).any(|item| item.phase == Phase::List);
            let list = if has_list { self.live(&list_target(release)).await? } else { None };
            let listed = list.as_ref().and_then(read_list).unwrap_or_default();
            let mut repetitions = Vec::new();
            for (at, (target, live)) in targets.into_iter().zip(lives).enumerate() {
                let (shape, item) = (shapes.of(target), payload.as_ref().and_then(|payload| payload.items.get(at)));
                let repetition = match item {
                    Some(item) => how.of_item((run, at), &listed, item, live.as_ref(), &shape),
                    None => how.of_change(run, live.as_ref(), &shape),
                };
                let phase = item.map(|item| item.phase).filter(|phase| *phase != Phase::Prune).unwrap_or_default();
                repetitions.push(Found {
                    target: target.clone(),
                    phase,
                    live,
                    shape,
                    repetition: repetition.map_err(refusal)?,
                });
            }
            let mut plan =
                self.plan_repetitions(&format!("run {}", run.name()), repetitions, (release, runs), force).await?;
            if let Some(payload) = payload.filter(|_| has_list) {
                plan.attempt = how.attempt(&payload.attempt, list.as_ref());
                self.add_list(release, list, &mut plan).await?;
            }
            Ok(plan)
        };
        let survey = self.survey_with(release, &homes, self.windows().await?, plan).await?;
        let undoes = (how == Revisit::Undo).then(|| run.name().to_owned());
        let waits = run.waits().filter(|_| !run.facts().written).cloned().unwrap_or_default();
        Ok(Survey { sending: Sending { undoes, waits, ..Sending::default() }, ..survey })
    }

    /// Or else why there is none.
    async fn payload_of(&self, run: &MaintenanceRun) -> Result<Result<Payload, String>> {
        let mut found = Vec::new();
        for target in payload_targets(run) {
            match self.live(&target).await {
                Ok(Some(secret)) => found.push(serde_json::from_value(secret).unwrap_or_default()),
                Ok(None) => {
                    return Ok(Err("its payload has gone; only those of a release's two latest runs are kept".into()));
                }
                Err(failure) if failure.is_rejection() => {
                    return Ok(Err(format!("its payload cannot be read: {failure}")));
                }
                Err(failure) => return Err(failure),
            }
        }
        let main = found.remove(0);
        Ok(Payload::of_run(run, &PayloadSecrets { main, annexes: found }))
    }

    async fn plan_repetitions(
        &self,
        source: &str,
        all: Vec<Found>,
        (release, runs): (&Target, &[MaintenanceRun]),
        force: bool,
    ) -> Result<Plan> {
        let (mut wanted, mut listed, mut rest, mut refusals) = (Vec::new(), Vec::new(), Plan::default(), Vec::new());
        for (weight, Found { target, phase, live, shape, repetition }) in (0..).zip(all) {
            let named = |uid: &str| Target { uid: uid.to_owned(), labels: Default::default(), ..target.clone() };
            match repetition {
                Repetition::Apply(manifest) => {
                    wanted.push(Wanted { source, target: named(""), manifest, phase, weight })
                }
                Repetition::Delete(uid) => listed.push(Listed { target: named(&uid), leaving: false }),
                Repetition::Keep(item) => rest.objects.push(PlannedObject::bare(source, item, live)),
                Repetition::Leave(left) => rest.left_out.push(left),
                Repetition::Nothing => {}
                Repetition::Merge(item, merged) => {
                    let write = Write::merged(RELEASE_MANAGER, live.as_ref().unwrap_or(&Value::Null), merged.clone());
                    match self.send_for_warnings(Call::Write(write).request(&target, true)).await {
                        (Ok(applied), warnings) => {
                            let denial = self.denial_among(warnings, &merged);
                            rest.objects.push(PlannedObject {
                                applied: Some(applied),
                                shape,
                                denial,
                                ..PlannedObject::bare(source, item, live)
                            });
                        }
                        (Err(failure), _) if failure.is_rejection() => {
                            refusals.push(about(source, &target, &merged, &failure))
                        }
                        (Err(failure), _) => return Err(failure),
                    }
                }
            }
        }
        refused(refusals)?;
        let mut plan = self.probe_and_plan(&wanted, &self.kinds().await?, force).await?;
        plan.objects.extend(rest.objects);
        plan.left_out = rest.left_out;
        if !listed.is_empty() {
            self.add_pruning(Leaving { listed, lists: self.lists_beside(release).await? }, (release, runs), &mut plan)
                .await?;
        }
        Ok(plan)
    }
}

/// One object of the old run.
struct Found {
    target: Target,
    phase: Phase,
    live: Option<Value>,
    shape: Arc<Shape>,
    repetition: Repetition,
}
