//! What the plugin sends: a release's files, the same files again, and a run backwards or once more.

use chrono::TimeDelta;
use maint_core::{
    admission::releases::PayloadContext,
    api::{Author, MaintenanceRun, ObjectChange, Phase, Target, Waits},
    change::{Shape, Write},
    index::{
        links::link_to_latest,
        naming::{release_target, run_name},
    },
    machine::RunState,
    names::RELEASE_MANAGER,
    queue::{
        intake::{
            at_once::predecessor,
            enqueue,
            release::{new_release_run, still_waiting},
        },
        schedule::reason::reason,
    },
    release::{
        Attempt, Item, Payload, PayloadSecrets, Plan, PlannedObject, Repetition, Revisit, Sending, list_target,
        read_list, revisit_obstacle,
    },
};
use serde_json::{Value, json};

use super::{
    api::Api,
    history::World,
    hooks::LEAVES,
    objects::{TARGETS, *},
    replica::Replica,
};

/// The objects of each release. They have a ConfigMap and a Deployment in common.
const RELEASES: [(&str, &[&str]); 2] =
    [("front", &["shared", "flags", "extra", "web", "api"]), ("back", &["shared", "api", "db"])];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sender {
    NewFiles,
    Liar,
    /// One workload, as a release that may have a date and a link.
    Planned,
    SameFiles,
    Revisits(Revisit),
}

/// One version of a release.
#[derive(Clone)]
pub struct Files {
    name: &'static str,
    manifests: Vec<Value>,
    hooks: Vec<(&'static str, Phase)>,
    prunes: bool,
}

impl Files {
    /// About two objects in three have `value`.
    fn draw(World { api, rng, .. }: &mut World, value: &str) -> Self {
        let (name, objects) = RELEASES[rng.usize(..2)];
        let (bad, prunes) = (format!("{value}-bad"), rng.u8(..4) == 0);
        let wanted = |name: &&str| match api.targets.get(*name) {
            Some(live) => manifest(name, [value_of(live), value_of(live), value, value, value, &bad][rng.usize(..6)]),
            None => manifest(name, value),
        };
        let manifests = objects.iter().filter(|name| !prunes || **name != LEAVES).map(wanted).collect();
        let hooks =
            [("migrate", Phase::Before), ("smoke", Phase::After)].into_iter().filter(|_| rng.u8(..4) == 0).collect();
        Self { name, manifests, hooks, prunes }
    }

    fn plan(&self, World { api, promises, .. }: &mut World) -> Option<Plan> {
        let mut items: Vec<Item> = self.manifests.iter().map(|wanted| applied(api, wanted)).collect::<Option<_>>()?;
        let jobs =
            self.hooks.iter().map(|(name, _)| json!({"metadata": {"name": name}, "spec": {}})).collect::<Vec<_>>();
        items.extend(self.hooks.iter().zip(&jobs).map(|((name, phase), job)| hook(name, *phase, job)));
        items.extend(
            api.targets
                .get(LEAVES)
                .filter(|_| self.prunes)
                .map(|live| Item::pruned(target(live), live, &Shape::default())),
        );
        let release = release_target("shop", self.name);
        let list = api.hooks.objects.get(&list_target(&release).name).cloned();
        let attempt = Attempt::new(self.manifests.iter().chain(&jobs), list.as_ref(), true, self.prunes);
        let mut plan = Plan { attempt, ..plan_of(items) };
        plan.skip_finished_hooks(list.as_ref());
        if !plan.left_out.is_empty() {
            self.hooks.iter().for_each(|(name, _)| api.hooks.assert_done_for(&plan.attempt.files, name));
            promises.note("release: its hooks were skipped");
        }
        if self.prunes || plan.has_hooks() {
            plan.add_list(&release, list);
        }
        Some(plan)
    }
}

fn hook(name: &str, phase: Phase, job: &Value) -> Item {
    let mut hook = Item::created(Target::named("batch", "Job", "jobs", "shop", name), job);
    hook.phase = phase;
    hook
}

fn plan_of(items: Vec<Item>) -> Plan {
    Plan { objects: items.into_iter().map(|item| PlannedObject::bare("", item, None)).collect(), ..Plan::default() }
}

/// None if its dry run is refused.
fn applied(api: &Api, wanted: &Value) -> Option<Item> {
    let name = wanted["metadata"]["name"].as_str().unwrap();
    let Some(live) = api.targets.get(name) else { return Some(Item::created(target(wanted), wanted)) };
    let applied =
        api.dry_run(name, &Write::Apply { manager: RELEASE_MANAGER.into(), manifest: wanted.clone() }).ok()?;
    Some(Item::existing(target(live), wanted, live, &applied, &Shape::default()))
}

/// The release that sends `run` again or backwards, unless that is refused.
fn revisit(api: &Api, run: &MaintenanceRun, how: Revisit) -> Option<Plan> {
    let all: Vec<_> = api.runs.objects.values().cloned().collect();
    revisit_obstacle(run, &all, how).is_none().then_some(())?;
    let main = api.payloads.get(&run.spec.kind.release()?.payload)?.clone();
    let payload = Payload::of_run(run, &PayloadSecrets { main, annexes: Vec::new() }).unwrap();
    let list = api.hooks.objects.get(&list_target(&run.spec.target).name).cloned();
    let listed = list.as_ref().and_then(read_list).unwrap_or_default();
    let mut items = Vec::new();
    for (at, item) in payload.items.iter().enumerate() {
        let live = api.targets.get(&item.target.name);
        items.extend(match how.of_item((run, at), &listed, item, live, &Shape::default()).ok()? {
            Repetition::Apply(job) if item.is_hook() => Some(hook(&item.target.name, item.phase, &job)),
            // Somebody's edit had taken its value over.
            Repetition::Apply(wanted) if wanted.get("data").or(wanted.get("spec")).is_none() => return None,
            Repetition::Apply(wanted) => Some(applied(api, &wanted)?),
            Repetition::Merge(item, _) | Repetition::Keep(item) => Some(item),
            Repetition::Delete(uid) => {
                live.filter(|it| it["metadata"]["uid"] == uid).map(|it| Item::pruned(target(it), it, &Shape::default()))
            }
            Repetition::Leave(_) | Repetition::Nothing => None,
        });
    }
    let mut plan = plan_of(items);
    if payload.items.iter().any(|item| item.phase == Phase::List) {
        plan.attempt = how.attempt(&payload.attempt, list.as_ref());
        plan.add_list(&run.spec.target, list);
    }
    Some(plan)
}

fn runs_of<'a>(api: &'a Api, name: &'a str) -> impl DoubleEndedIterator<Item = &'a MaintenanceRun> {
    api.runs.objects.values().filter(move |run| run.spec.kind.is_release() && run.spec.target.name == name)
}

/// What the plugin makes of the cluster as it is. None if it would wait or refuse.
fn survey(world: &mut World, sender: Sender, value: &str) -> Option<Payload> {
    if matches!(sender, Sender::NewFiles | Sender::Liar) {
        world.files = Some(Files::draw(world, value));
    }
    if sender == Sender::Planned {
        let (name, bad) = (TARGETS[world.rng.usize(..3)], if world.rng.u8(..5) == 0 { "-bad" } else { "" });
        world.files = Some(Files {
            name,
            manifests: vec![manifest(name, &format!("{value}{bad}"))],
            hooks: Vec::new(),
            prunes: false,
        });
    }
    let files = world.files.clone()?;
    let latest = runs_of(&world.api, files.name).next_back().cloned();
    let mut plan = match sender {
        Sender::Revisits(how) => revisit(&world.api, latest.as_ref()?, how)?,
        _ => files.plan(world)?,
    };
    let is_in_the_way =
        |run: &MaintenanceRun| run.is_writing() || (run.starts_at_once() && run.state() == RunState::Queued);
    if plan.changes_nothing() || runs_of(&world.api, files.name).any(is_in_the_way) {
        return None;
    }
    if let Some(latest) =
        latest.as_ref().filter(|_| matches!(sender, Sender::SameFiles | Sender::Revisits(Revisit::Retry)))
    {
        world.promises.note(&format!("release: sent again after {}", reason(latest, None)));
    }
    plan.settle();
    let mut payload = plan.payload(files.name, value.into());
    // Half of them claim that the windows let them in, whatever those say.
    payload.sending.at_once = sender != Sender::Liar && world.rng.bool();
    payload.sending.follows = Some(predecessor(runs_of(&world.api, files.name)));
    payload.sending.undoes =
        latest.filter(|_| sender == Sender::Revisits(Revisit::Undo)).map(|run| run.name().to_owned());
    if sender == Sender::Planned {
        let World { api, rng, .. } = world;
        let waits = Waits {
            not_before: (rng.u8(..4) == 0).then(|| api.now + TimeDelta::seconds(rng.i64(1..60))),
            after: TARGETS
                .into_iter()
                .filter(|_| rng.bool())
                .filter_map(|name| link_to_latest(runs_of(api, name)))
                .collect(),
            after_soak_seconds: rng.u32(..2) * 40,
        };
        payload.sending = Sending { at_once: payload.sending.at_once && waits.is_empty(), waits, ..payload.sending };
    }
    Some(payload)
}

/// `honest` with an attempt to get the value [`SMUGGLED`] into one of its objects.
fn with_a_lie(World { api, rng, .. }: &mut World, honest: &Payload) -> Option<Payload> {
    let mut payload = honest.clone();
    let at = rng.usize(..payload.items.len());
    let item = &mut payload.items[at];
    let live = api.targets.get(&item.target.name).filter(|_| item.phase == Phase::Main)?;
    let (smuggled, shape) = (with_value(live.clone(), SMUGGLED), Shape::default());
    let wanted = manifest(&item.target.name, SMUGGLED);
    let forward = Item::existing(target(live), &wanted, live, &smuggled, &shape);
    match (rng.u8(..3), item.change) {
        (0, _) => payload.items.push(forward),
        (1, _) => {
            *item = forward;
            item.change = ObjectChange::Unchanged;
        }
        // It is said to have that value now, so that a rollback would put it "back".
        (_, ObjectChange::Unchanged) => {
            *item = Item::existing(target(live), &manifest(&item.target.name, value_of(live)), &smuggled, live, &shape);
        }
        _ => item.manifest = wanted.to_string(),
    }
    Some(payload)
}

impl Replica {
    /// One that is not sent to go in at once goes no further unless a window holds it.
    pub async fn send_release(&self, sender: Sender, value: &str) -> Option<()> {
        let lies = sender == Sender::Liar;
        let honest = self.world.with(|world| survey(world, sender, value))?;
        let payload = if lies { self.world.with(|world| with_a_lie(world, &honest))? } else { honest.clone() };
        if payload.check().is_err() {
            assert!(lies, "an honest payload is refused");
            self.world.with(|world| world.promises.note("a lying payload was refused"));
            return None;
        }
        let (target, author) =
            (release_target("shop", &payload.name), Author { username: "dave".into(), ..Author::default() });
        let secret = payload.to_secrets("shop").unwrap().main;
        let guards = PayloadContext::of(&self.index.borrow(), &payload, &target)
            .check(&payload, &target, &author, self.now())
            .ok()?;
        let mut number = enqueue::first_number(&self.index.borrow(), &target);
        let mut earlier = still_waiting(&self.index.borrow(), &target, number);
        while let Some(run) = self.get_run(&run_name(&target, number)).await.ok()? {
            earlier.push(run);
            number += 1;
        }
        let run = new_release_run((&secret, &payload), (&target, &author), &guards, (&earlier, number), self.now());
        self.world.with(|world| {
            world.promises.releases.sent(&run, &honest);
            if lies {
                world.promises.note("a lying payload was queued");
            }
            world.promises.disturbed.extend(payload.items.iter().map(|item| item.target.name.clone()));
            world.api.hooks.files.insert(secret.metadata.name.clone().unwrap(), payload.attempt.files.clone());
            world.api.payloads.insert(secret.metadata.name.clone().unwrap(), secret);
        });
        let run = self.save_run(run, None).await.ok()?;
        self.update_run(&run, enqueue::first_status(&run, None)).await.ok().map(drop)
    }
}
