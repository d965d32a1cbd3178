//! `override`.

use std::sync::Arc;

use chrono::{SubsecRound, TimeDelta};
use kube::ResourceExt;
use maint_core::{
    api::{MaintenanceOverride, OverrideSpec, OverrideTarget},
    policy::{Policy, WhenClosed},
    time::{Time, format_duration},
};

use super::override_list::Action;
use crate::{
    cluster::{Cluster, Query, Settled, kinds::Reference},
    commands::Output,
    failure::{Answer, Failure, Result},
    kubeconfig::Flags,
    phrases::count,
    render::{
        Line, Tone,
        status::override_scope,
        {self},
    },
    terminal, values,
    view::check::Inputs,
};

/// Let changes into one namespace or one object for a while. Queued runs stay queued
#[derive(Debug, clap::Args)]
#[command(subcommand_negates_reqs = true, disable_help_subcommand = true)]
#[command(after_help = "Examples:
  # One object
  kubectl maint override deploy/web -n shop --for 30m --reason 'hotfix for 4711'
  # A whole namespace
  kubectl maint override -n shop --for 1h --reason 'rollback of the release'")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// The object; the whole namespace if left out
    #[arg(value_name = "KIND/NAME")]
    object: Option<Reference>,
    /// How long it lasts; a window's maxOverride may end it sooner
    #[arg(long = "for", value_name = "DURATION", required = true, value_parser = values::length)]
    length: Option<TimeDelta>,
    /// Why the change cannot wait; recorded with your name
    #[arg(long, required = true, value_parser = values::reason)]
    reason: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub fn lists_all_namespaces(&self) -> bool {
        matches!(&self.action, Some(Action::List(list)) if list.all_namespaces)
    }

    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        if let Some(action) = &self.action {
            return action.run(flags).await;
        }
        let cluster = Cluster::connect(flags)?;
        let (windows, user) = tokio::try_join!(cluster.windows(), cluster.whoami())?;
        let query = self.object.clone().map_or(Query::Namespace, Query::Object);
        let subjects = cluster.subjects(&query, &windows, &user).await?;
        let inputs = Inputs { windows: &windows, overrides: &[], runs: &[], user: &user };
        // A sync needs one in each of its namespaces.
        let mut places = inputs.guards(&subjects);
        if places.iter().any(|(_, guards)| !guards.is_empty()) {
            places.retain(|(_, guards)| !guards.is_empty());
        } else {
            places.truncate(1);
        }
        let Some(&(subject, _)) = places.first() else { return Ok(Answer::No) };
        let mut policies: Vec<_> =
            places.iter().flat_map(|(_, guards)| guards).map(|guard| guard.policy.clone()).collect();
        policies.sort_by(|a, b| a.name.cmp(&b.name));
        policies.dedup_by(|a, b| a.name == b.name);
        // An override on a node also lets its pods be evicted.
        if policies.is_empty() && subject.target.resource == "nodes" {
            let evicts = |policy: &&Arc<Policy>| policy.rules.iter().any(|rule| rule.subresource == "eviction");
            policies.extend(windows.iter().map(|window| &window.policy).filter(evicts).cloned());
        }
        if policies.is_empty() {
            terminal::warn(format!("no window guards {} for you", subject.name()));
        }
        let Some(Allowance { length, shortfall }) =
            allowance(&policies, self.length.unwrap_or_default(), cluster.now())
        else {
            return Ok(Answer::No);
        };
        let target = &subject.target;
        if inputs.holds_rest_of_release(subject, cluster.now()) {
            terminal::warn(format!(
                "an override of {} does not cover a Helm upgrade of it; for that, override namespace {}",
                target.reference(),
                target.home()
            ));
        }
        if target.gitops_tool().is_some() {
            let runs = cluster.runs(Some(target.home())).await.unwrap_or_default();
            Inputs { runs: &runs, ..inputs }.hold_on(subject, cluster.now()).into_iter().for_each(terminal::warn);
        }
        let named =
            OverrideTarget { group: Some(target.group.clone()), kind: target.kind.clone(), name: target.name.clone() };
        let spec = OverrideSpec {
            until: (cluster.now() + length).trunc_subsecs(if length < TimeDelta::minutes(1) { 3 } else { 0 }),
            reason: self.reason.unwrap_or_default(),
            target: self.object.is_some().then_some(named),
            ..OverrideSpec::default()
        };
        let mut made = Vec::new();
        for (place, _) in places.iter().rev() {
            made.push(in_force(&cluster, cluster.create_override(place.target.home(), spec.clone()).await?).await?);
        }
        let Some(mut granted) = made.last().cloned() else { return Ok(Answer::No) };
        granted.metadata.managed_fields = None;
        self.output.name_context(&cluster);
        let needed = approvals_needed(&policies);
        if needed > 0 {
            self.output.format.map(|format| terminal::print(&render::document(format, &granted)?)).transpose()?;
            return ask_for_approvals(&cluster, &made, needed, self.output.format.is_none());
        }
        terminal::present(self.output.format, &granted, || {
            let reader = cluster.reader();
            let until = reader.zone().show_ahead(granted.spec.until - shortfall, reader.now);
            let mut page = reader.page();
            for one in &made {
                let (name, home) = (one.name_any(), one.namespace().unwrap_or_default());
                page.push(cluster.in_context(format!("maintenanceoverride.kubemaint.dev/{name} created")));
                page.paragraph(Line::new(
                    Tone::Caution,
                    format!("Changes to {} are let in until {until}.", override_scope(one)),
                ));
                page.push(format!(
                    "To end it sooner: {}",
                    reader.kubectl.command(format!("maint override end {name} -n {home}"))
                ));
            }
            page
        })?;
        Ok(Answer::Yes)
    }
}

/// How many approvals the strictest of `policies` asks for.
pub fn approvals_needed(policies: &[Arc<Policy>]) -> usize {
    let binding = policies.iter().filter(|policy| policy.when_closed != WhenClosed::Warn);
    binding.map(|policy| policy.override_approvals).max().unwrap_or_default()
}

/// Ends a command whose overrides do not count yet. `is_text` says that standard output is for people.
pub fn ask_for_approvals(
    cluster: &Cluster,
    made: &[MaintenanceOverride],
    needed: usize,
    is_text: bool,
) -> Result<Answer> {
    for granted in made {
        let (name, namespace) = (granted.name_any(), granted.namespace().unwrap_or_default());
        let until = cluster.reader().zone().show_ahead(granted.spec.until, cluster.now());
        let lines = [
            cluster.in_context(format!("maintenanceoverride.kubemaint.dev/{name} created")),
            format!(
                "It counts only with {} by others who may override in {namespace}, and ends {until}.",
                count(needed, "approval")
            ),
            format!(
                "To approve it: {}",
                cluster.kubectl.for_others().command(format!("maint override approve {name} -n {namespace}"))
            ),
        ];
        for line in lines {
            if is_text { terminal::say(line)? } else { terminal::note(line) }
        }
    }
    Ok(Answer::No)
}

/// How much of an override is of any use.
pub struct Allowance {
    /// Until the last window stops honouring it.
    pub length: TimeDelta,
    /// How much sooner a window that is closed now stops honouring it.
    shortfall: TimeDelta,
}

/// Warns of each window that allows less than `wanted`. None if the override would let nothing in.
pub fn allowance(policies: &[Arc<Policy>], wanted: TimeDelta, now: Time) -> Option<Allowance> {
    let binding = || policies.iter().filter(|policy| policy.when_closed != WhenClosed::Warn);
    for policy in binding().filter(|policy| policy.max_override < wanted) {
        let Policy { name, max_override, .. } = &**policy;
        if !max_override.is_zero() {
            terminal::warn(format!(
                "window {name} ends an override after {} (maxOverride)",
                format_duration(*max_override)
            ));
            continue;
        }
        let effect = if policy.outlook(now).admits() { "holds changes once it closes" } else { "still holds changes" };
        terminal::warn(format!("window {name} allows no overrides (maxOverride is 0s), so it {effect}"));
    }
    let length = binding().map(|policy| policy.max_override).max().map_or(wanted, |longest| longest.min(wanted));
    let closed = binding().filter(|policy| !policy.outlook(now).admits());
    let honoured_by_all = closed.map(|policy| policy.max_override).fold(length, TimeDelta::min);
    if honoured_by_all.is_zero() {
        terminal::note("No override was made.");
        return None;
    }
    Some(Allowance { length, shortfall: length - honoured_by_all })
}

async fn in_force(cluster: &Cluster, granted: MaintenanceOverride) -> Result<MaintenanceOverride> {
    let (api, name) = (cluster.within(&granted.namespace().unwrap_or_default()), granted.name_any());
    let look = async || {
        if granted.spec.until <= cluster.now() {
            return Err(Failure::Cluster(format!("override {name} ended before the webhook confirmed it")));
        }
        let live: MaintenanceOverride = cluster.call(api.get(&name)).await?;
        Ok(Some(live).filter(|live| live.status.as_ref().is_some_and(|status| status.active)))
    };
    match cluster.settle(look).await? {
        Settled::Done(live) => Ok(live),
        Settled::Pending(why) => Err(Failure::Cluster(format!(
            "override {name} is stored, but not in force yet: {why}.\n\
             To let changes in without the webhook: {}",
            cluster.kubectl.command("maint fail-open --reason WHY")
        ))),
    }
}
