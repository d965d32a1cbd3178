//! Reads and dry-runs every object of a release.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use futures::{StreamExt, future::try_join_all, stream};
use maint_core::{
    admission::Forecast,
    api::Target,
    change::{Call, Shape, Write, client_side_managers},
    names::RELEASE_MANAGER,
    release::{
        Attempt, DryRunRefusal, HOOK_ANNOTATION, Item, LeftOut, Plan, PlannedObject, Tier, hide_values, lacks_own_room,
        qualified_name,
    },
};
use serde_json::{Value, json};

use super::{about, input::Wanted};
use crate::{
    cluster::{ATTEMPTS, Cluster, kinds::Kinds},
    failure::{ErrorKind, Failure, Result},
};

/// How many objects are looked at at once.
pub const AT_ONCE: usize = 16;
const MOST_REFUSALS_SHOWN: usize = 10;

/// What the API server has said of one object.
struct Probe {
    live: Option<Value>,
    applied: Result<Value>,
    denial: Option<String>,
}

/// By API version and kind.
pub struct Shapes(HashMap<(String, String), Arc<Shape>>);

impl Shapes {
    pub fn of(&self, target: &Target) -> Arc<Shape> {
        self.0.get(&(target.api_version(), target.kind.clone())).cloned().unwrap_or_default()
    }
}

/// The refusals of the API server, as one failure.
pub fn refused(mut refusals: Vec<String>) -> Result<()> {
    let more = refusals.len().saturating_sub(MOST_REFUSALS_SHOWN);
    refusals.truncate(MOST_REFUSALS_SHOWN);
    refusals.extend((more > 0).then(|| format!("{more} more objects are refused too.")));
    let message = format!("{}\nNothing was applied, and nothing was queued.", refusals.join("\n"));
    if refusals.is_empty() { Ok(()) } else { Err(Failure::Rejected(message)) }
}

/// The request of `kubectl apply --server-side`.
fn apply(manifest: &Value, force: bool) -> Call {
    let manifest = manifest.clone();
    if force {
        Call::Write(Write::Apply { manager: RELEASE_MANAGER.into(), manifest })
    } else {
        Call::ApplyUnforced(manifest)
    }
}

fn advice(one: &Wanted, live: Option<&Value>, failure: &Failure, force: bool) -> String {
    if failure.is(ErrorKind::Conflict) && !force {
        "\nTo take those fields over, as kubectl does, add --force-conflicts.".into()
    } else if failure.is_invalid() && one.target.resource == "jobs" && failure.to_string().contains("immutable") {
        format!(
            "\nTo have the Job made anew and waited for, give it the annotation {HOOK_ANNOTATION}: before (or after)."
        )
    } else if failure.is_invalid() && live.is_some_and(|live| client_side_managers(live).next().is_some()) {
        "\nA client-side apply has written it, whose list items stay beside yours. Run `kubectl apply --server-side` once on the files that are live, which no window holds, and send this again.".into()
    } else {
        String::new()
    }
}

impl Cluster {
    /// `hooks` are the objects with a hook's annotation. Whether Helm's run depends on the `attempt`, which
    /// is told whether any other object exists.
    pub(super) async fn probe_release(
        &self,
        mut wanted: Vec<Wanted<'_>>,
        hooks: Vec<Wanted<'_>>,
        kinds: &Kinds,
        force: bool,
        attempt: impl FnOnce(bool) -> Attempt,
    ) -> Result<Plan> {
        let mut probes = self.probe_each(&wanted, kinds, force).await;
        // Others may have made its namespace and its CRDs.
        let exists = |(one, probe): (&Wanted, &Probe)| Tier::of(&one.target) > Tier::Foundation && probe.live.is_some();
        let attempt = attempt(wanted.iter().zip(&probes).any(exists));
        let is_upgrade = !attempt.is_install;
        let (ordinary, mut left_out) = (wanted.len(), Vec::new());
        for hook in hooks {
            let mut timing = hook.timing(is_upgrade)?;
            // Any other object is written once.
            timing.phases.truncate(if hook.target.runs_to_an_end() { 2 } else { 1 });
            left_out.extend(timing.phases.is_empty().then(|| {
                LeftOut::skipped(
                    hook.target.clone(),
                    if is_upgrade { "it is no hook of an upgrade" } else { "it is no hook of an install" },
                )
            }));
            for phase in timing.phases {
                let clashes = |other: &&Wanted| {
                    let may_repeat = other.phase.runs(&other.target) && other.phase != phase;
                    other.target.key() == hook.target.key() && !may_repeat
                };
                if let Some(Wanted { source, .. }) = wanted.iter().find(clashes) {
                    let name = qualified_name(&hook.target);
                    return Err(Failure::Input(format!(
                        "{}: {name} is a duplicate; it is also in {source}",
                        hook.source
                    )));
                }
                wanted.push(Wanted { phase, weight: timing.weight, ..hook.clone() });
            }
        }
        probes.extend(self.probe_each(&wanted[ordinary..], kinds, force).await);
        Ok(Plan { left_out, attempt, ..self.plan(&wanted, probes, force).await? })
    }

    /// For objects whose phases are known.
    pub(super) async fn probe_and_plan(&self, wanted: &[Wanted<'_>], kinds: &Kinds, force: bool) -> Result<Plan> {
        self.plan(wanted, self.probe_each(wanted, kinds, force).await, force).await
    }

    async fn probe_each(&self, wanted: &[Wanted<'_>], kinds: &Kinds, force: bool) -> Vec<Probe> {
        stream::iter(wanted).map(|one| self.probe_object(one, kinds, force)).buffered(AT_ONCE).collect().await
    }

    async fn plan(&self, wanted: &[Wanted<'_>], probes: Vec<Probe>, force: bool) -> Result<Plan> {
        let existing = wanted.iter().zip(&probes).filter(|(_, probe)| probe.live.is_some() && probe.applied.is_ok());
        let shapes = self.shapes(existing.map(|(one, _)| &one.target).collect()).await?;
        let (mut objects, mut failures) = (Vec::new(), Vec::new());
        for (at, (one, Probe { live, applied, denial })) in wanted.iter().zip(probes).enumerate() {
            let Wanted { source, target, manifest, phase, weight } = one;
            let shape = shapes.of(target);
            let applied = applied.map_err(|failure| failures.push((at, failure))).ok();
            let mut item = match live.as_ref().zip(applied.as_ref()).filter(|_| !phase.runs(target)) {
                Some((live, applied)) => Item::existing(target.clone(), manifest, live, applied, &shape),
                None => Item::created(target.clone(), manifest),
            };
            item.phase = *phase;
            let (live, applied) = if item.is_hook() { (None, None) } else { (live, applied) };
            let source = (*source).to_owned();
            objects.push(PlannedObject {
                source,
                item,
                weight: *weight,
                live,
                applied,
                shape,
                denial,
                unchecked: None,
            });
        }
        let mut plan = Plan { objects, ..Plan::default() };
        let failed: BTreeSet<usize> = failures.iter().map(|(at, _)| *at).collect();
        let mut refusals = Vec::new();
        for (at, mut failure) in failures {
            let one @ Wanted { source, target, manifest, .. } = &wanted[at];
            if failure.is_absent() && plan.objects[at].live.is_none() && plan.prepares_for(target) {
                match self.validate_elsewhere(one).await {
                    Ok(()) => continue,
                    Err(found) => failure = found,
                }
            }
            let message = failure.to_string();
            let refusal = DryRunRefusal {
                kind: failure.classify().kind,
                is_malformed: failure.is_malformed(),
                message: &message,
            };
            if let Some(first) = plan.makes_room_for(target, &refusal, &failed).map(qualified_name) {
                let object = &mut plan.objects[at];
                object.item = Item::untried(target.clone(), manifest, object.live.as_ref(), force);
                object.item.phase = one.phase;
                let why = hide_values(&message, manifest);
                object.unchecked = Some(format!("until {first} is written, the API server says: {why}"));
            } else if failure.is_rejection() {
                refusals.push(
                    about(source, target, manifest, &failure)
                        + &advice(one, plan.objects[at].live.as_ref(), &failure, force),
                );
            } else {
                return Err(Failure::Cluster(about(source, target, manifest, &failure)));
            }
        }
        refused(refusals).map(|()| plan)
    }

    async fn probe_object(
        &self,
        one @ Wanted { target, manifest, .. }: &Wanted<'_>,
        kinds: &Kinds,
        force: bool,
    ) -> Probe {
        let mut tries = 0;
        loop {
            let live = match self.live(target).await {
                Ok(live) => live,
                Err(failure) => return Probe { live: None, applied: Err(failure), denial: None },
            };
            if one.phase.runs(target) {
                let applied = self.try_hook(one, live.as_ref()).await;
                return Probe { live: None, applied, denial: None };
            }

            let (applied, warnings) = self.send_for_warnings(apply(manifest, force).request(target, true)).await;
            // What somebody else has changed between the two requests must not pass for a part of the release.
            let version = |object: &Value| object["metadata"]["resourceVersion"].as_str().map(str::to_owned);
            let has_moved = applied.as_ref().is_ok_and(|applied| version(applied) != live.as_ref().and_then(version));
            tries += 1;
            if has_moved && tries < ATTEMPTS {
                continue;
            }
            // The release may be about to add the version, to a kind that has this object already.
            let live = match kinds.served(target).filter(|served| served.version != target.version) {
                Some(served) if applied.as_ref().is_err_and(Failure::is_absent) => {
                    self.live(&served).await.ok().flatten()
                }
                _ => live,
            };
            return Probe { live, applied, denial: self.denial_among(warnings, manifest) };
        }
    }

    /// Prints the other warnings of a dry run. Ours is about a plain request, and would mislead the author of a release.
    pub(super) fn denial_among(&self, warnings: Vec<String>, manifest: &Value) -> Option<String> {
        let (denials, others): (Vec<_>, Vec<_>) =
            warnings.into_iter().partition(|text| Forecast::from_warning(text).is_some());
        others.iter().for_each(|text| self.warn(hide_values(text, manifest)));
        Some(Forecast::from_warning(denials.first()?)?.cause)
    }

    /// The API server looks for the name last, so an earlier hook of that name hides no other refusal.
    async fn try_hook(&self, Wanted { target, manifest, .. }: &Wanted<'_>, earlier: Option<&Value>) -> Result<Value> {
        if let Some(uid) = earlier.and_then(|earlier| earlier["metadata"]["uid"].as_str()) {
            self.try_deleting(target, uid).await?;
        }
        let (answer, warnings) = self.send_for_warnings(Call::Create(manifest.clone()).request(target, true)).await;
        self.denial_among(warnings, manifest);
        match answer {
            Err(failure)
                if failure.is(ErrorKind::Conflict) || lacks_own_room(&failure.to_string(), earlier.is_some()) =>
            {
                Ok(Value::Null)
            }
            answer => answer,
        }
    }

    /// An object cannot be tried in a namespace that is still to be created, so the command's namespace stands in.
    /// Only the object's own faults count there.
    async fn validate_elsewhere(&self, Wanted { target, manifest, .. }: &Wanted<'_>) -> Result<()> {
        let stand_in = [self.namespace(), "default"].into_iter().find(|name| *name != target.home());
        let Some(namespace) = stand_in.filter(|_| target.namespace.is_some()) else { return Ok(()) };
        let target = Target { namespace: Some(namespace.to_owned()), ..target.clone() };
        if !matches!(self.live(&target).await, Ok(None)) {
            return Ok(());
        }
        let mut manifest = manifest.clone();
        manifest["metadata"]["namespace"] = json!(namespace);

        match self.send_for_warnings(apply(&manifest, false).request(&target, true)).await.0 {
            Err(failure) if failure.is_malformed() => Err(failure),
            _ => Ok(()),
        }
    }

    pub(super) async fn shapes(&self, targets: Vec<&Target>) -> Result<Shapes> {
        let mut kinds: BTreeMap<String, BTreeSet<(&str, &str)>> = BTreeMap::new();
        for target in targets {
            kinds.entry(target.api_version()).or_default().insert((&target.group, &target.kind));
        }
        let documents = try_join_all(kinds.keys().map(|api_version| self.openapi(api_version))).await?;
        let mut shapes = HashMap::new();
        for ((api_version, kinds), document) in kinds.into_iter().zip(documents) {
            for (group, kind) in kinds {
                let shape = Shape::from_openapi(&document, group, kind).unwrap_or_default();
                shapes.insert((api_version.clone(), kind.to_owned()), shape);
            }
        }
        Ok(Shapes(shapes))
    }
}
