//! `install`.

use std::{collections::BTreeSet, time::Duration};

use chrono::TimeDelta;
use clap::ArgAction;
use k8s_openapi::api::{admissionregistration::v1::ValidatingWebhookConfiguration, core::v1::Namespace};
use kube::api::DynamicObject;
use maint_core::{
    api::{Author, MaintenanceWindow},
    names::{API_SERVICE, COMPONENT, SYSTEM_NAMESPACE},
    policy::route::unavailability,
    probe::Build,
    problem::BadValue,
    report::{history::history_days, message::cluster_name},
    text::printable,
    time::format_duration,
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    cluster::{Cluster, adopted},
    commands::Output,
    failure::{Answer, Failure, Result},
    installation::{
        Options, Part, Port, {self},
    },
    kubeconfig::Flags,
    render::{
        Format, Line, Tone, {self},
    },
    terminal, values,
    values::without_blanks,
    view::replicas::{Replicas, runs_outside},
};

const POLL: Duration = Duration::from_millis(250);

/// Install the webhook and controller into maint-system, or upgrade them. Returns once they enforce
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl maint install --image registry.example.com/maint-webhook:0.1.0
  # Act only as one CI account
  kubectl maint install --replay-as system:serviceaccount:ci:deployer

  # Without the right to impersonate: changes are denied, never queued
  kubectl maint install --deny-only
  # The manifests, to read or to keep in Git; this needs no cluster
  kubectl maint install --dry-run -o yaml > maint.yaml")]
pub struct Args {
    /// The webhook's image; an upgrade keeps a custom one unless this is given
    #[arg(long, value_parser = values::image)]
    image: Option<String>,
    /// Give the controller no right to impersonate, so that Queue acts as Deny; an upgrade keeps this choice
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true,
        default_missing_value = "true", value_parser = values::boolean)]
    deny_only: Option<bool>,
    /// Let the controller act only as this user or system:serviceaccount:NAMESPACE:NAME; can be repeated, and '' is
    /// anybody. An upgrade keeps them
    #[arg(long, value_name = "SUBJECT", value_parser = |input: &str| values::or_none(input, subject))]
    replay_as: Option<Vec<String>>,

    /// Add a NetworkPolicy that lets only this range, the API server's, reach admission; can be repeated, and '' removes it
    #[arg(long, value_name = "CIDR", value_parser = |input: &str| values::or_none(input, range))]
    network_policy: Option<Vec<String>>,

    /// Accept only callers whose certificate is from a CA in ca.crt of this ConfigMap in maint-system; '' for any
    #[arg(long, value_name = "CONFIGMAP", value_parser = |input: &str| values::or_none(input, values::name))]
    client_ca: Option<String>,

    /// The common name that such a certificate must have; can be repeated, and '' is any
    #[arg(long, value_name = "NAME")]
    client_name: Option<Vec<String>>,

    /// Use the nodes' network, for an API server that cannot reach pods; an upgrade keeps this choice
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true,
        default_missing_value = "true", value_parser = values::boolean)]
    host_network: Option<bool>,
    /// Where the pods serve admission; a first installation has 8443
    #[arg(long, value_parser = clap::value_parser!(u16).range(1024..))]
    port: Option<u16>,
    /// Where the pods serve health checks and metrics; a first installation has 8080
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1024..))]
    admin_port: Option<u16>,
    /// What notices call this cluster; '' for nothing. An upgrade keeps it
    #[arg(long, value_name = "NAME", value_parser = |input: &str| values::or_none(input, cluster_name))]
    cluster_name: Option<String>,
    /// The image with helm and sh in which `helm upgrade` runs by default; '' for none. An upgrade keeps it
    #[arg(long, value_name = "IMAGE", value_parser = |input: &str| values::or_none(input, values::image))]
    helm_image: Option<String>,

    /// For how many days the history is kept, from 1 to 400; a first installation has 7
    #[arg(long, value_name = "DAYS", value_parser = history_days)]
    history_days: Option<u32>,
    /// Wait until the webhook enforces
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true,
        default_missing_value = "true", default_value = "true", value_parser = values::boolean)]
    wait: bool,
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = values::length)]
    timeout: TimeDelta,
    /// Print what a first installation consists of, and do not ask the cluster
    #[arg(
        long,
        value_name = "WHERE",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "client",
        value_parser = ["client"],
    )]
    dry_run: Option<String>,
    #[command(flatten)]
    output: Output,
}

fn subject(input: &str) -> Result<String, BadValue> {
    let name = input.trim();
    let account = Author { username: name.to_owned(), ..Author::default() }.service_account();
    let is_account =
        account.is_some_and(|(namespace, name)| values::name(&namespace).is_ok() && values::name(&name).is_ok());
    let is_user = !name.starts_with("system:serviceaccount") && !name.contains('*') && printable(name) == name;
    (is_account || is_user)
        .then(|| name.to_owned())
        .ok_or_else(|| BadValue::new(input, "is neither a user's name nor system:serviceaccount:NAMESPACE:NAME"))
}

fn range(input: &str) -> Result<String, BadValue> {
    let range = input
        .trim()
        .parse::<ipnet::IpNet>()
        .map_err(|_| BadValue::new(input, "is not a range such as 192.0.2.0/28"))?;
    Ok(range.trunc().to_string())
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        if self.dry_run.is_some() {
            return self.print(&installation::parts(&self.options(None)?)).map(|()| Answer::Yes);
        }
        if self.output.format.is_some() {
            return Err(Failure::Input("-o needs --dry-run".into()));
        }
        let cluster = Cluster::connect(flags)?;
        let live = cluster.own_deployment("upgrade").await?;
        let live = live.and_then(|deployment| Options::of(&json!(deployment)));
        let (options, earlier) =
            (self.options(live.clone())?, installation::extras(&live.unwrap_or_else(Options::shipped)));
        let parts = installation::parts(&options);
        for namespace in
            parts.iter().filter_map(Part::namespace).filter(|name| *name != SYSTEM_NAMESPACE).collect::<BTreeSet<_>>()
        {
            if cluster.find(cluster.all::<Namespace>().get_metadata(namespace)).await?.is_none() {
                return Err(Failure::Input(format!(
                    "--replay-as names a service account in namespace {namespace}, which does not exist"
                )));
            }
        }
        terminal::say(Line::new(Tone::Strong, format!("Installing {} into context {}", options.image, cluster.label)))?;
        for part in &parts {
            let what = apply(&cluster, part).await?;
            terminal::say(format!("{} {what}", part.reference()))?;
        }
        for part in earlier.iter().rev().filter(|old| !parts.iter().any(|part| part.is_same_object(old))) {
            if cluster.remove(part).await? {
                terminal::say(format!("{} deleted", part.reference()))?;
            }
        }
        adopt_windows(&cluster).await;
        if self.wait { self.await_enforcement(&cluster).await } else { Ok(Answer::Yes) }
    }

    /// What was asked for, over what is running, over what is shipped.
    fn options(&self, live: Option<Options>) -> Result<Options> {
        let mut options = live.unwrap_or_else(Options::shipped);
        match &self.image {
            Some(image) => options.image.clone_from(image),
            None if options.has_custom_image() => {
                terminal::warn(format!("keeping the image {}; to change it, pass --image", options.image));
            }
            None => options.image = Options::shipped().image,
        }
        match self.deny_only {
            Some(deny_only) => options.set_deny_only(deny_only),
            None if options.is_deny_only() => {
                terminal::note("It stays deny-only; to change that, pass --deny-only=false.")
            }
            None => {}
        }
        for (flag, given) in [("--cluster-name=", &self.cluster_name), ("--helm-image=", &self.helm_image)] {
            if let Some(value) = given {
                options.set(flag, Some(value.clone()).filter(|value| !value.is_empty()));
            }
        }
        if let Some(days) = self.history_days {
            options.set("--history-days=", Some(days.to_string()));
        }
        options.host_network = self.host_network.unwrap_or(options.host_network);
        if let Some(named) = &self.replay_as {
            options.replay_as = without_blanks(named);
        }
        if let Some(ranges) = &self.network_policy {
            options.api_server_ranges = without_blanks(ranges);
        }
        if let Some(name) = &self.client_ca {
            options.set_client_ca(Some(name.clone()).filter(|name| !name.is_empty()));
        }
        if let Some(names) = self.client_name.as_deref().map(without_blanks) {
            if !names.is_empty() && !options.has_client_ca() {
                return Err(Failure::Input("--client-name needs --client-ca".into()));
            }
            options.set("--client-name=", names);
        }
        if options.host_network && !options.api_server_ranges.is_empty() {
            return Err(Failure::Input(
                "a NetworkPolicy does not protect pods on the nodes' network; choose one".into(),
            ));
        } else if options.is_deny_only() && self.replay_as.is_some() && !options.replay_as.is_empty() {
            return Err(Failure::Input(
                "a deny-only installation acts as nobody; add --deny-only=false to --replay-as".into(),
            ));
        }
        for (port, number) in [(Port::Admission, self.port), (Port::Admin, self.admin_port)] {
            if let Some(number) = number {
                options.set_port(port, number);
            }
        }
        if options.port(Port::Admission) == options.port(Port::Admin) {
            return Err(Failure::Input(format!("--port and --admin-port are both {}", options.port(Port::Admin))));
        }
        Ok(options)
    }

    fn print(&self, parts: &[Part]) -> Result<()> {
        let objects: Vec<_> = parts.iter().map(|part| &part.0).collect();
        match self.output.format {
            Some(Format::Json) => terminal::print(&render::document(
                Format::Json,
                &json!({"apiVersion": "v1", "kind": "List", "items": objects}),
            )?),
            Some(Format::Yaml) => objects
                .iter()
                .try_for_each(|object| terminal::print(&format!("---\n{}", render::document(Format::Yaml, object)?))),
            None => parts.iter().try_for_each(|part| terminal::say(format!("{} created (dry run)", part.reference()))),
        }
    }

    async fn await_enforcement(&self, cluster: &Cluster) -> Result<Answer> {
        let deadline = Instant::now() + self.timeout.to_std().unwrap_or_default();
        let mut told = String::new();
        loop {
            let lacking = match enforcement(cluster).await {
                Ok(Ok(build)) => return announce(cluster, &build).await,
                Ok(Err(lacking)) => lacking,
                // The API server takes a moment to serve new CRDs.
                Err(failure) if failure.is_transient() || failure.is_absent() => format!("the API server: {failure}"),
                Err(failure) => return Err(failure),
            };
            if lacking != told {
                terminal::say(format!("Waiting for {lacking}"))?;
                told = lacking;
            }
            if Instant::now() >= deadline {
                let limit = format_duration(self.timeout);
                let doctor = cluster.kubectl.command("maint doctor");
                terminal::note(format!(
                    "Everything is applied, but not ready after {limit}. To find out why: {doctor}"
                ));
                return Ok(Answer::No);
            }
            sleep(POLL).await;
        }
    }
}

async fn apply(cluster: &Cluster, part: &Part) -> Result<&'static str> {
    let before = cluster.part(part).await?;
    if before.as_ref().is_some_and(|object| object.metadata.deletion_timestamp.is_some()) {
        return Err(Failure::Cluster(format!(
            "{} is still being deleted; try again when it has gone",
            part.reference()
        )));
    }
    // Fields that an earlier release applied, and this one omits, go only if one manager has applied both.
    cluster.adopt_fields(&cluster.dynamic(&part.resource(), part.namespace()), part.name()).await?;
    let after = cluster.apply(part).await?;
    let content = |mut object: DynamicObject| {
        object.data.as_object_mut().map(|fields| fields.remove("status"));
        (object.metadata.labels, object.data)
    };
    Ok(match before.map(content) {
        None => "created",
        Some(before) if before == content(after) => "unchanged",
        Some(_) => "configured",
    })
}

/// Keeps the freezes that an earlier release made from being taken over by Flux.
async fn adopt_windows(cluster: &Cluster) {
    // On a first installation the kind is not served yet, and there are none.
    let windows = cluster.windows().await.unwrap_or_default();
    for window in windows
        .iter()
        .filter(|window| window.policy.namespace().is_none() && adopted(&window.stored.metadata).is_some())
    {
        if let Err(failure) = cluster.adopt_fields(&cluster.all::<MaintenanceWindow>(), window.name()).await {
            terminal::warn(format!("window {} keeps its former field manager: {failure}", window.name()));
        }
    }
}

/// The build that enforces, or what is still lacking.
async fn enforcement(cluster: &Cluster) -> Result<Result<Build, String>> {
    let configurations = cluster.all::<ValidatingWebhookConfiguration>();
    let (configuration, deployment, pods) =
        tokio::try_join!(cluster.call(configurations.get(COMPONENT)), cluster.deployment(), cluster.pods())?;
    let api_service = cluster.find(cluster.all().get(API_SERVICE)).await?;
    let replicas = deployment.map(|deployment| Replicas::new(&deployment, &pods));
    if let Some(Replicas { wanted, ready, obstacle, .. }) =
        replicas.filter(|replicas| !replicas.complete && !runs_outside(Some(&configuration), api_service.as_ref()))
    {
        let why = obstacle.map(|why| format!(": {why}")).unwrap_or_default();
        return Ok(Err(format!("the rollout, {ready} of {wanted} replicas ready{why}")));
    }
    if cluster.controller().await.is_down() {
        return Ok(Err("a leader".into()));
    }
    let Some(echo) = cluster.probe().await? else { return Ok(Err("the API server to reach the webhook".into())) };
    if !echo.trusted {
        let why = api_service.as_ref().and_then(unavailability).map(|why| format!(": {why}")).unwrap_or_default();
        return Ok(Err(format!("reviews to come through the APIService{why}")));
    }
    Ok(match cluster.windows().await?.iter().find(|window| !window.is_observed()) {
        Some(window) => Err(format!("window {} to be enforced", window.name())),
        None => Ok(echo.build),
    })
}

async fn announce(cluster: &Cluster, build: &Build) -> Result<Answer> {
    let mut page = cluster.reader().page();
    let mode = if build.deny_only { ", deny-only" } else { "" };
    page.push(Line::new(Tone::Good, format!("{COMPONENT} {} is enforcing{mode}.", build.version)));
    if cluster.windows().await?.is_empty() {
        render::windows::none_yet(&mut page, &cluster.reader());
    }
    terminal::show(&page).map(|()| Answer::Yes)
}
