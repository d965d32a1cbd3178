//! `apply`.

use std::{collections::BTreeSet, path::Path, time::Duration};

use chrono::TimeDelta;
use maint_core::{
    admission::apply::ApplyDecision,
    api::{MaintenanceRun, Phase},
    lifecycle::AtOnce,
    machine::{Reason, RunState},
    problem::BadValue,
    queue::intake::{release::release_target, sharing::takes_the_place_of},
    release::{Item, Payload},
    text::{hex, shell_word, some_of},
    time::parse_duration,
};
use tokio::time::{Instant, sleep};

use super::{
    check::warn_of_other_namespaces,
    run::state_line,
    wait::{await_run, conclude, deadline},
};
use crate::{
    cluster::{ATTEMPTS, Cluster, Settled, release::Options},
    commands::Output,
    failure::{Answer, Failure, Result},
    kubeconfig::Flags,
    manifest::{Manifest, Sources},
    render,
    runtime::uninterrupted,
    terminal, values,
    view::{
        queue,
        release::{Outcome, Survey},
    },
};

/// What the value of a label may be.
const LONGEST_NAME: usize = 63;

/// How long a supervised release is given to start, if something is known against that and if nothing is.
const STARTS_WITHIN: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(30));

/// Apply a set of objects as a whole: now if no window holds any of them, and otherwise all together at the opening
#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("input").args(["filename", "kustomize"]).required(true))]
#[command(after_help = "Examples:
  # Apply a folder now, or queue all of it
  kubectl maint apply -f manifests/ -n shop
  # In a pipeline: follow it to the end of its rollouts
  kubectl maint apply -k overlays/prod --name shop --wait --timeout 8h
  # Also delete what has left the files
  kubectl maint apply -f manifests/ --name shop --prune
  # See what would happen
  kubectl maint apply -f manifests/ -R --dry-run")]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
    /// The release; a later apply of the same name takes a queued one's place [default: the folder's or file's name]
    #[arg(long, value_parser = release_name)]
    name: Option<String>,
    /// Take over fields that other field managers own, as in `kubectl apply --server-side`
    #[arg(long)]
    force_conflicts: bool,
    /// Delete the objects that the last `--prune` of this release had and this one lacks, once it has succeeded
    #[arg(long, requires = "name")]
    prune: bool,
    /// Let --prune delete every workload of the release, although its files bring nothing new
    #[arg(long, requires = "prune")]
    prune_all_workloads: bool,
    /// Say what would happen, and store nothing
    #[arg(long)]
    dry_run: bool,
    /// Wait until the release is rolled out. Exits with 1 if it is not
    #[arg(long, conflicts_with = "dry_run")]
    wait: bool,
    /// Give up waiting after this long; a queued release stays queued [default: never]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<TimeDelta>,
    #[command(flatten)]
    output: Output,
}

fn release_name(input: &str) -> Result<String, BadValue> {
    Some(values::name(input)?)
        .filter(|name| name.len() <= LONGEST_NAME)
        .ok_or_else(|| BadValue::new(input, "is longer than 63 characters"))
}

/// After the folder or the file. Standard input has no name, so there it is that of the first workload or object.
fn default_name(path: &Path, manifests: &[Manifest]) -> Option<String> {
    let given = if path == Path::new("-") {
        let workload = manifests.iter().find(|manifest| manifest.object["spec"]["template"].is_object());
        workload.or(manifests.first())?.object["metadata"]["name"].as_str()?.to_owned()
    } else if path.is_file() {
        path.file_stem()?.to_string_lossy().into_owned()
    } else {
        // `.` and `..` have no name of their own.
        let named = if path.file_name().is_some() { path.to_owned() } else { path.canonicalize().ok()? };
        named.file_name()?.to_string_lossy().into_owned()
    };
    let words: Vec<&str> = given.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name: String = words.join("-").chars().take(LONGEST_NAME).collect();
    release_name(name.trim_end_matches('-')).ok()
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let manifests = self.sources.read()?;
        let path = self.sources.first().unwrap_or(Path::new("-"));
        let name = self.name.clone().or_else(|| default_name(path, &manifests));
        if let Some(namespace) = flags.given_namespace() {
            warn_of_other_namespaces(&manifests, namespace);
        }
        let unnamed = || Failure::Input(format!("{}: this gives the release no name; use --name", path.display()));
        let name = name.ok_or_else(unnamed)?;
        let cluster = Cluster::connect(flags)?;
        let deadline = deadline(self.timeout);
        let (survey, mut outcome, written) = self.send(&cluster, &name, &manifests, deadline).await?;
        let has_waited = written.is_some() && survey.plan.objects.iter().any(|object| object.item.phase != Phase::Main);
        if self.timeout.is_some() && !self.wait && !has_waited {
            terminal::warn("--timeout is ignored without --wait");
        }
        let page = || render::release::outcome(&outcome, &cluster.label, &cluster.reader());
        match self.output.format {
            None if outcome.verdict != Outcome::DENIED => terminal::show(&page())?,
            _ => self.output.name_context(&cluster),
        }
        let answer = match (&outcome.run, written) {
            _ if outcome.verdict == Outcome::DENIED => Err(Failure::Rejected(format!("NOT APPLIED: {}", outcome.why))),
            (_, Some(release)) if self.wait || survey.plan.goes_on_after_rollouts() => {
                Ok(await_rollouts(&cluster, &survey, release, deadline).await)
            }
            (Some(name), _) if self.wait => match await_run(&cluster, name, deadline).await? {
                None => Ok(Answer::No),
                Some(run) => {
                    outcome.applied = run.state == RunState::Succeeded || run.stored.is_written_in_full();
                    outcome.state = Some(run.state);
                    outcome.why.clone_from(&run.stored.progress().message);
                    if self.output.format.is_none() {
                        terminal::say(state_line(&run.stored))?;
                    }
                    Ok(conclude(&run))
                }
            },
            _ => Ok(Answer::Yes),
        };
        if let Some(format) = self.output.format {
            terminal::print(&render::document(format, &outcome)?)?;
        }
        answer
    }

    /// Applies the release, queues it, or does neither.
    async fn send(
        &self,
        cluster: &Cluster,
        name: &str,
        manifests: &[Manifest],
        deadline: Option<Instant>,
    ) -> Result<(Survey, Outcome, Option<AtOnce>)> {
        for _ in 0..ATTEMPTS {
            let target = release_target(cluster.namespace(), name);
            let survey =
                cluster.survey(target, manifests, Options { force: self.force_conflicts, prune: self.prune }).await?;
            let is_being_written =
                |run: &&MaintenanceRun| run.state() == RunState::Running && !run.is_written_in_full();
            if let Some(run) = survey.own_runs().find(is_being_written).filter(|_| !self.dry_run) {
                await_writes(cluster, run).await?;
                continue;
            }
            self.check_intent(&survey)?;
            survey.plan.warnings().into_iter().for_each(terminal::warn);
            let payload = survey.plan.payload(name, hex(&rand::random::<[u8; 16]>()));
            let (decision, mut outcome) = survey.decide(&payload, cluster.now());
            if decision == ApplyDecision::Queue && !self.dry_run && make_room_for_secrets(cluster, &survey).await? {
                continue;
            }
            for (namespace, halt) in survey.halts() {
                let resume = cluster.kubectl.command(format!("maint resume -n {}", shell_word(namespace)));
                terminal::warn(format!("{halt}. To go on: {resume}"));
            }
            let mut written = None;
            match decision {
                ApplyDecision::Refuse(_) => {}
                ApplyDecision::Apply if self.dry_run => {}
                ApplyDecision::Apply => {
                    if !withdraw_queued(cluster, &survey).await? {
                        continue;
                    }
                    written = Some(write(cluster, &survey, payload, deadline).await?);
                    outcome.applied = true;
                }
                ApplyDecision::Queue => {
                    outcome.may_run_now &= cluster.may_override(cluster.namespace()).await?;
                    outcome.run = self.queue(cluster, &survey, &payload).await?;
                    if outcome.is_supervised {
                        await_start(cluster, &survey, &mut outcome, deadline).await?;
                    }
                }
            }
            return Ok((survey, outcome, written));
        }
        Err(Failure::Cluster("an earlier run of this release keeps changing, so nothing was applied; try again".into()))
    }

    /// Refuses what a guessed name or a truncated pipe would do.
    fn check_intent(&self, survey: &Survey) -> Result<()> {
        let wiped = survey.plan.wiped_workloads();
        if !wiped.is_empty() && !self.prune_all_workloads {
            return Err(Failure::Input(format!(
                "nothing was applied: these files have no workload and nothing new, so they may be cut short. They would prune {}.\nIf that is meant, add --prune-all-workloads.",
                some_of(&wiped, 20)
            )));
        }
        if let Some(run) = survey.namesake_of_other_objects().filter(|_| self.name.is_none()) {
            let (name, run) = (&survey.target.name, run.name());
            return Err(Failure::Input(format!(
                "nothing was applied: run {run} is also of a release called {name}, and has other objects. Give this one a --name."
            )));
        }
        Ok(())
    }

    /// Gives the run, unless this is a dry run.
    async fn queue(&self, cluster: &Cluster, survey: &Survey, payload: &Payload) -> Result<Option<String>> {
        payload.check().map_err(|why| Failure::Input(format!("the release cannot be queued: {why}")))?;
        let secrets = payload.to_secrets(cluster.namespace()).map_err(|why| {
            let largest = survey.plan.objects.iter().max_by_key(|object| object.item.manifest.len());
            let source = largest.map_or("", |object| &object.source);
            Failure::Input(format!("the release is too large to be queued: {why}. Its largest object is in {source}"))
        })?;
        if self.dry_run {
            return cluster.try_storing_release(&secrets).await.map(|()| None);
        }
        let name = cluster.store_release(&secrets).await?;
        let queued = || survey.runs.iter().filter(|run| run.state() == RunState::Queued);
        if queued().next().is_some()
            && let Ok(new) = cluster.run(&name).await
        {
            let is_own = |run: &MaintenanceRun| run.spec.target.key() == new.spec.target.key();
            for old in queued().filter(|old| is_own(old) || takes_the_place_of(&new, old)) {
                let (key, author) = (old.key(), &old.spec.author.username);
                terminal::warn(format!("this supersedes run {key} by {author}, which will not be applied"));
            }
        }
        Ok(Some(name))
    }
}

/// A Secret waits in its own namespace, or other people could read it. Says whether one had to be created for that.
async fn make_room_for_secrets(cluster: &Cluster, survey: &Survey) -> Result<bool> {
    let namespaces: Vec<&Item> = survey.new_namespaces_with_secrets().collect();
    for item in &namespaces {
        cluster.create_ahead(item).await?;
        terminal::warn(format!("{} is created now, so that its Secrets can wait there", item.target.reference()));
    }
    Ok(!namespaces.is_empty())
}

/// Cancels the queued runs of the release. False if one has changed since the survey, and may have begun.
async fn withdraw_queued(cluster: &Cluster, survey: &Survey) -> Result<bool> {
    let why = format!("withdrawn by a later apply of the release by {}", survey.author.username);
    for run in survey.own_runs().filter(|run| run.state() == RunState::Queued) {
        if !cluster.withdraw(run, &why).await? {
            return Ok(false);
        }
        terminal::warn(format!("queued run {} is withdrawn: this apply takes its place", run.name()));
    }
    Ok(true)
}

/// Waits until the previous run has written every object.
async fn await_writes(cluster: &Cluster, run: &MaintenanceRun) -> Result<()> {
    let is_settled = |run: &MaintenanceRun| run.state() != RunState::Running || run.is_written_in_full();
    match cluster.settle(async || Ok(Some(cluster.run(run.name()).await?).filter(is_settled))).await? {
        Settled::Done(_) => Ok(()),
        Settled::Pending(why) => {
            Err(Failure::Cluster(format!("nothing was applied: run {} is still being written, and {why}", run.name())))
        }
    }
}

/// For a release in an open window that supervises it: waits until its objects are written, unless it has to wait.
async fn await_start(
    cluster: &Cluster,
    survey: &Survey,
    outcome: &mut Outcome,
    deadline: Option<Instant>,
) -> Result<()> {
    let Some(name) = outcome.run.clone() else { return Ok(()) };
    let began = Instant::now();
    loop {
        let (run, windows) =
            tokio::try_join!(cluster.run(&name), cluster.windows_with_records(Some(cluster.namespace())))?;
        let Some(run) = queue(vec![run], &windows, &survey.namespace_labels, &[], cluster.now()).pop() else {
            return Ok(());
        };
        outcome.applied = run.state == RunState::Succeeded || run.stored.is_written_in_full();
        let is_late = deadline.is_some_and(|deadline| deadline <= Instant::now());
        match (run.state, &run.wait) {
            _ if outcome.applied => outcome.why.clear(),
            (state, _) if state.is_finished() => return Err(Failure::Rejected(state_line(&run.stored))),
            (RunState::Running, _) if is_late => {
                return Err(Failure::Rejected(format!("timed out: {}", state_line(&run.stored))));
            }
            // The slot may be its own, if the windows were read after the run.
            (RunState::Queued, Some(wait)) if began.elapsed() > STARTS_WITHIN.0 => outcome.why = format!("{wait}."),
            (RunState::Queued, None) if began.elapsed() > STARTS_WITHIN.1 => {}
            _ => {
                sleep((began.elapsed() / 4).clamp(Duration::from_millis(50), Duration::from_secs(1))).await;
                continue;
            }
        }
        return Ok(());
    }
}

/// Writes a release that no window holds.
async fn write(cluster: &Cluster, survey: &Survey, payload: Payload, deadline: Option<Instant>) -> Result<AtOnce> {
    let seen = survey.plan.objects.iter().map(|object| (object.live.as_ref(), &*object.shape));
    let windows = survey.own_windows().map(|window| (window.stored.clone(), window.policy.clone()));
    let mut release = AtOnce::start(payload, (&survey.target, &survey.author), seen, windows, cluster.now());
    while let Some(pause) = uninterrupted(cluster.drive(&mut release, &survey.plan.objects, false)).await {
        let message = &release.lifecycle.run().progress().message;
        if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            return Err(Failure::Rejected(format!("timed out: {message}\nApply again to send the rest.")));
        }
        terminal::progress(message);
        sleep(pause.to_std().unwrap_or_default()).await;
    }
    let (run, status) = (release.lifecycle.run(), release.lifecycle.run().progress());
    if !run.is_written_in_full() {
        let message = match status.reason {
            Some(Reason::HookFailed) => {
                format!("the release has stopped: {}\nMend the hook, and apply again.", status.message)
            }
            _ => format!("the release {}\nApply again to send the rest.", status.message),
        };
        // A write that may still land got no answer, which is the cluster's fault.
        return Err(if status.abandoned_at.is_some() { Failure::Cluster(message) } else { Failure::Rejected(message) });
    }
    for kept in &status.kept {
        terminal::warn(format!("{} is left as somebody else has just set it", kept.field));
    }
    Ok(release)
}

/// Follows a release that was applied at once, and so has no stored run.
async fn await_rollouts(cluster: &Cluster, survey: &Survey, mut release: AtOnce, deadline: Option<Instant>) -> Answer {
    let mut complete = BTreeSet::new();
    loop {
        let pause = cluster.drive(&mut release, &survey.plan.objects, true).await;
        let run = release.lifecycle.run();
        let rollouts = render::release::rollouts(run);
        for (name, _) in rollouts.iter().filter(|(name, awaited)| awaited.is_none() && complete.insert(name.clone())) {
            terminal::note(format!("{name} is rolled out"));
        }
        let line = render::release::awaited(&rollouts).unwrap_or_else(|| run.progress().message.clone());
        match pause {
            None if run.state() == RunState::Succeeded && survey.plan.goes_on_after_rollouts() => {
                terminal::note(&run.progress().message);
                return Answer::Yes;
            }
            None if run.state() == RunState::Succeeded => return Answer::Yes,
            None => terminal::note(format!("the release has failed: {}", run.progress().message)),
            Some(_) if deadline.is_some_and(|deadline| deadline <= Instant::now()) => {
                terminal::note(format!("Timed out waiting for {line}"));
            }
            Some(pause) => {
                terminal::progress(&line);
                sleep(pause.to_std().unwrap_or_default()).await;
                continue;
            }
        }
        return Answer::No;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_release_is_named_after_its_folder_or_else_its_workload() {
        let objects =
            [json!({"metadata": {"name": "a"}}), json!({"metadata": {"name": "b"}, "spec": {"template": {}}})];
        let manifests = objects.map(|object| Manifest { source: String::new(), object });
        let name = |path: &str| default_name(Path::new(path), &manifests);
        assert_eq!(name("deploy/My Shop_v2/").as_deref(), Some("my-shop-v2"));
        assert_eq!(name("Cargo.toml").as_deref(), Some("cargo"));
        assert_eq!(name(".").as_deref(), Some("plugin"));
        assert_eq!(name("-").as_deref(), Some("b"));
        assert_eq!(name("年末"), None);
    }
}
