//! `override list`, `override approve` and `override end`.

use std::{cmp::Reverse, collections::BTreeMap};

use kube::{
    ResourceExt,
    api::{DeleteParams, Patch},
};
use maint_core::{
    api::{MaintenanceOverride, MaintenanceRun},
    problem::nearest,
};
use serde_json::json;

use crate::{
    cluster::{ATTEMPTS, Cluster, Settled, patch_params},
    commands::Output,
    failure::{Answer, ErrorKind, Failure, Result},
    kubeconfig::Flags,
    phrases::count,
    render::{
        runs,
        status::override_scope,
        {self},
    },
    terminal, values,
    view::{
        diff::Diff,
        overrides::{Override, lacking_approvals},
    },
};

#[derive(Debug, clap::Subcommand)]
pub enum Action {
    /// List overrides, the newest first
    #[command(after_help = "Examples:\n  kubectl maint override list -A")]
    List(List),
    /// Approve somebody else's override. It takes the right to override in that namespace
    #[command(after_help = "Examples:\n  kubectl maint override approve override-x7k2p -n shop")]
    Approve(Name),
    /// End an override now, by deleting it. The history keeps its entries
    #[command(after_help = "Examples:\n  kubectl maint override end override-x7k2p -n shop")]
    End(Name),
}

#[derive(Debug, clap::Args)]
pub struct List {
    /// List the overrides of all namespaces
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Debug, clap::Args)]
pub struct Name {
    /// The override
    #[arg(value_parser = values::name)]
    name: String,
}

impl Action {
    pub async fn run(&self, flags: &Flags) -> Result<Answer> {
        let cluster = Cluster::connect(flags)?;
        match self {
            Self::List(args) => args.list(&cluster).await,
            Self::Approve(Name { name }) => approve(&cluster, name).await,
            Self::End(Name { name }) => {
                find(&cluster, name).await?;
                let api = cluster.within::<MaintenanceOverride>(cluster.namespace());
                cluster.call(api.delete(name, &DeleteParams::default())).await?;
                terminal::say(cluster.in_context(format!("maintenanceoverride.kubemaint.dev/{name} ended")))?;
                Ok(Answer::Yes)
            }
        }
    }
}

impl List {
    async fn list(&self, cluster: &Cluster) -> Result<Answer> {
        let namespace = (!self.all_namespaces).then(|| cluster.namespace());
        let (stored, windows) = tokio::join!(cluster.overrides(namespace), cluster.windows());
        let (mut stored, windows) = (stored.map_err(Failure::or_other_namespace)?, windows?);
        stored.sort_by_key(|one| Reverse(one.creation_timestamp()));
        let mut over = BTreeMap::new();
        let mut all = Vec::new();
        for one in &stored {
            let home = one.namespace().unwrap_or_default();
            if !over.contains_key(&home) {
                over.insert(home.clone(), cluster.windows_over(&home, &windows).await?);
            }
            all.push(Override::new(one, &over[&home], cluster.now()));
        }
        if all.is_empty() && self.output.format.is_none() {
            let place = namespace.map(|name| format!(" in {name} namespace")).unwrap_or_default();
            terminal::note(format!("No overrides found{place}."));
            return Ok(Answer::Yes);
        }
        let page = || render::overrides::page(&all, self.all_namespaces, &cluster.reader());
        terminal::present(self.output.format, &json!({"overrides": all}), page)?;
        Ok(Answer::Yes)
    }
}

async fn find(cluster: &Cluster, name: &str) -> Result<MaintenanceOverride> {
    let namespace = cluster.namespace();
    if let Some(found) = cluster.find(cluster.within(namespace).get(name)).await? {
        return Ok(found);
    }
    let others: Vec<String> = cluster.overrides(Some(namespace)).await?.iter().map(ResourceExt::name_any).collect();
    let hint = nearest(name, others.iter().map(String::as_str)).map(|name| format!("; did you mean {name}?"));
    Err(Failure::Input(format!("there is no override {name:?} in namespace {namespace}{}", hint.unwrap_or_default())))
}

/// The API server's policy decides whether the approval counts.
async fn approve(cluster: &Cluster, name: &str) -> Result<Answer> {
    let user = cluster.whoami().await?.username;
    let api = cluster.within::<MaintenanceOverride>(cluster.namespace());
    for attempt in 0..ATTEMPTS {
        let found = find(cluster, name).await?;
        if found.spec.until <= cluster.now() {
            terminal::note(format!("override {name} has ended, so there is nothing to approve"));
            return Ok(Answer::No);
        }
        if attempt == 0 && found.spec.run.is_some() && !show_run(cluster, &found).await? {
            return Ok(Answer::No);
        }
        let mut approvals = found.status.clone().unwrap_or_default().approvals;
        if !approvals.contains(&user) {
            approvals.push(user.clone());
        }
        let patch =
            json!({"metadata": {"resourceVersion": found.resource_version()}, "status": {"approvals": approvals}});
        match cluster.call(api.patch_status(name, &patch_params(false), &Patch::Merge(patch))).await {
            Err(failure) if failure.is(ErrorKind::Conflict) => continue,
            approved => return confirm(cluster, name, &approved?).await,
        }
    }
    Err(Failure::Cluster(format!("override {name} keeps changing, so it was not approved; try again")))
}

/// Shows what an override for a run would let in. False if that is nothing any more.
async fn show_run(cluster: &Cluster, found: &MaintenanceOverride) -> Result<bool> {
    let (spec, name) = (&found.spec, found.spec.run.as_deref().unwrap_or_default());
    let is_it = |run: &MaintenanceRun| run.name() == name && spec.run_uid.as_deref().is_none_or(|uid| uid == run.uid());
    let mut run = cluster.runs(Some(cluster.namespace())).await.unwrap_or_default().into_iter().find(is_it);
    if run.is_none() {
        // A release in another namespace has objects in this one.
        run = cluster.runs(None).await.unwrap_or_default().into_iter().find(is_it);
    }
    let Some(run) = run else {
        terminal::warn(format!("run {name} is gone, or you may not read it, so what it changes cannot be shown"));
        return Ok(true);
    };
    if !found.is_for_content_of(&run) {
        let again =
            cluster.kubectl.for_others().command(format!("maint run now {} --reason WHY", runs::arguments(&run)));
        terminal::note(format!(
            "NOT APPROVED: run {name} has changed since the override was made. To ask again: {again}"
        ));
        return Ok(false);
    }
    terminal::show(&runs::diff(&run, &Diff::new(&run), &cluster.reader()))?;
    Ok(true)
}

async fn confirm(cluster: &Cluster, name: &str, approved: &MaintenanceOverride) -> Result<Answer> {
    let is_seen = |live: &MaintenanceOverride| {
        live.status.as_ref().is_some_and(|status| status.observed_approvals as usize >= approved.approvers().len())
    };
    if let Settled::Pending(why) = cluster.settle(async || Ok(Some(find(cluster, name).await?).filter(is_seen))).await?
    {
        return Err(Failure::Cluster(format!("the approval is stored, but not in force yet: {why}")));
    }
    terminal::say(cluster.in_context(format!("maintenanceoverride.kubemaint.dev/{name} approved")))?;
    terminal::say(format!(
        "It is for {}, by {}: {}",
        override_scope(approved),
        approved.spec.created_by,
        approved.spec.reason
    ))?;
    let windows = cluster.windows_over(cluster.namespace(), &cluster.windows().await?).await?;
    let lacking = lacking_approvals(approved, &windows);
    if lacking > 0 {
        terminal::note(format!("It still waits for {}.", count(lacking, "approval")));
    }
    Ok(Answer::Yes)
}
