//! `helm upgrade`.

use std::{fs, io, io::Read, path::PathBuf};

use k8s_openapi::api::core::v1::ServiceAccount;
use maint_core::{index::naming::release_target, lifecycle::rollout, problem::BadValue, release::helm_job::HelmJob};

use crate::{
    cluster::{Cluster, release::Options},
    commands::shipping::Shipping,
    failure::{Answer, Failure, Result},
    helm::Helm,
    kubeconfig::Flags,
    manifest::Manifest,
    terminal, values,
};

/// Let Helm itself upgrade a release, now or at the opening
#[derive(Debug, clap::Subcommand)]
#[command(after_help = "Examples:\n  kubectl maint helm upgrade shop ./chart -n shop")]
pub enum Command {
    Upgrade(Upgrade),
}

/// Resolve a chart and its values now, try them, and let Helm upgrade in a Job once the windows allow it
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl maint helm upgrade shop ./chart -f prod.yaml --set image.tag=2.0

  # From a repository, once staging has succeeded
  kubectl maint helm upgrade shop charts/shop --version 2.0 --after staging/shop")]
pub struct Upgrade {
    /// The Helm release
    #[arg(value_parser = release_name)]
    release: String,

    /// A folder, a package, REPOSITORY/NAME or an oci:// address
    chart: String,

    /// A file of values, or - for standard input; can be repeated
    #[arg(short = 'f', long, value_name = "FILE", value_delimiter = ',')]
    values: Vec<PathBuf>,

    /// As in Helm; can be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,

    /// As in Helm; can be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set_string: Vec<String>,

    /// The chart's version in its repository [default: the latest]
    #[arg(long)]
    version: Option<String>,

    /// The address of the chart's repository
    #[arg(long, value_name = "URL")]
    repo: Option<String>,

    /// Install the release if it does not exist
    #[arg(short, long)]
    install: bool,

    /// Keep the values of the last revision, as in Helm
    #[arg(long, conflicts_with = "reset_values")]
    reuse_values: bool,

    /// Go back to the chart's own values, as in Helm
    #[arg(long)]
    reset_values: bool,

    /// Always so: Helm rolls a failed upgrade back
    #[arg(long, alias = "rollback-on-failure")]
    atomic: bool,
    /// An image that has helm and sh [default: that of `install --helm-image`]
    #[arg(long, value_parser = values::image)]
    image: Option<String>,

    /// The service account in the namespace as which Helm upgrades
    #[arg(long, value_name = "NAME", default_value = "helm-upgrade", value_parser = values::name)]
    service_account: String,

    #[command(flatten)]
    shipping: Shipping,
}

fn release_name(input: &str) -> Result<String, BadValue> {
    Some(values::name(input)?)
        .filter(|name| name.len() <= 53)
        .ok_or_else(|| BadValue::new(input, "is longer than the 53 characters that Helm allows"))
}

fn read_values(path: &PathBuf) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read =
        if path.as_os_str() == "-" { io::stdin().read_to_end(&mut bytes).map(|_| bytes) } else { fs::read(path) };
    read.map_err(|error| Failure::Input(format!("{}: {error}", path.display())))
}

impl Upgrade {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let cluster = Cluster::connect(flags)?;
        let helm = Helm::new(flags, cluster.namespace())?;
        let (image, (), windows) =
            tokio::try_join!(self.image(&cluster), self.check_account(&cluster), cluster.windows())?;
        let job = self.job(&helm)?;
        let secret = job.secret().map_err(Failure::Input)?;
        let upgrade = helm.rehearse(&job, &secret)?;
        terminal::note(format!("Helm release {}: {}", self.release, upgrade.charts()));
        upgrade.objects.iter().for_each(|object| terminal::note(format!("  {object}")));

        let over =
            windows.into_iter().map(|window| window.policy).filter(|policy| policy.scope.names(cluster.namespace()));
        let job = job.job(&image, &self.service_account, rollout::timeout(&over.collect::<Vec<_>>()));
        let manifests = [secret, job].map(|object| Manifest { source: "the Helm upgrade".into(), object });
        let survey = async || {
            let target = release_target(cluster.namespace(), &self.release);
            let mut survey = cluster.survey(target, &manifests, Options { force: true, prune: false }).await?;
            survey.sending.helm = Some(upgrade.clone());
            Ok(survey)
        };
        self.shipping.ship(&cluster, survey, |_| Ok(())).await
    }

    fn job(&self, helm: &Helm) -> Result<HelmJob> {
        let with =
            |flag: &str, values: &[String]| values.iter().map(|value| format!("--{flag}={value}")).collect::<Vec<_>>();
        let source = [with("version", self.version.as_slice()), with("repo", self.repo.as_slice())].concat();
        let switches =
            [("--install", self.install), ("--reuse-values", self.reuse_values), ("--reset-values", self.reset_values)];
        Ok(HelmJob {
            release: self.release.clone(),
            files: self.values.iter().map(read_values).collect::<Result<_>>()?,
            chart: helm.package(&self.chart, &source)?,
            settings: [with("set", &self.set), with("set-string", &self.set_string)].concat(),
            switches: switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_owned()).collect(),
        })
    }

    async fn image(&self, cluster: &Cluster) -> Result<String> {
        let image = if self.image.is_some() { self.image.clone() } else { cluster.helm_image().await? };
        image.ok_or_else(|| Failure::Input(format!(
"Helm needs an image that has helm and sh. Name one with --image, or have an administrator run once:\n  {}",
cluster.kubectl.command("maint install --helm-image IMAGE"))))
    }

    async fn check_account(&self, cluster: &Cluster) -> Result<()> {
        let (home, name) = (cluster.namespace(), &self.service_account);
        if cluster.find(cluster.within::<ServiceAccount>(home).get_metadata(name)).await?.is_some() {
            return Ok(());
        }
        let [account, binding] = [
            format!("serviceaccount {name}"),
            format!("rolebinding {name} --clusterrole edit --serviceaccount {home}:{name}"),
        ]
        .map(|what| cluster.kubectl.command(format!("create {what} -n {home}")));
        Err(Failure::Rejected(format!(
            "NOT APPLIED. NOT QUEUED: Helm runs as the service account {name}, which namespace {home} lacks. Its admin runs once:\n  {account}\n  {binding}"
        )))
    }
}
