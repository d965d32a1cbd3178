//! `check`.

use std::collections::BTreeSet;

use maint_core::{
    api::{Author, MaintenanceOverride, MaintenanceRun},
    text::some_of,
    time::{Moment, Time, Zone},
};

use crate::{
    cluster::{Cluster, Query, kinds::Reference},
    commands::{
        Output,
        fleet::{Fleet, Report},
    },
    failure::{Answer, Failure, Result, readable},
    kubeconfig::Flags,
    manifest::{Manifest, Sources},
    render::{
        fleet::Summary,
        {self},
    },
    terminal,
    view::{
        Window,
        check::{Check, Inputs, Subject},
    },
    when::When,
};

/// Say whether a change would be let in, and change nothing. Exits with 1 if it would be denied
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  # Would any guarded change in this namespace be held?
  kubectl maint check -n shop
  # Would applying these files be denied?
  kubectl maint check -f manifests/
  # One object, at another time
  kubectl maint check deploy/web -n shop --at '2027-01-09 23:00'")]
pub struct Args {
    #[command(flatten)]
    subject: SubjectArgs,
    /// Judge at this time, in the windows' zone, instead of now. Pacing is left out
    #[arg(long, value_name = "TIME")]
    at: Option<When>,
    #[command(flatten)]
    fleet: Fleet,
    #[command(flatten)]
    output: Output,
}

#[derive(Debug, clap::Args)]
pub struct SubjectArgs {
    /// The object; without this, -f or -k, the whole namespace
    #[arg(value_name = "KIND/NAME", conflicts_with_all = ["filename", "kustomize"])]
    object: Option<Reference>,
    #[command(flatten)]
    sources: Sources,
    /// The field manager that would apply the files
    #[arg(long, value_name = "NAME", default_value = "kubectl")]
    field_manager: String,
}

impl SubjectArgs {
    /// Reads the files. Call it before connecting: a credential plugin may take over standard input.
    pub fn query(&self, flags: &Flags) -> Result<Query> {
        Ok(match (&self.object, self.sources.first()) {
            (Some(reference), _) => Query::Object(reference.clone()),
            (None, None) => Query::Namespace,
            (None, Some(_)) => {
                let manifests = self.sources.read()?;
                if let Some(namespace) = flags.given_namespace() {
                    warn_of_other_namespaces(&manifests, namespace);
                }
                Query::Apply(manifests, self.field_manager.clone())
            }
        })
    }
}

pub fn warn_of_other_namespaces(manifests: &[Manifest], given: &str) {
    let named = manifests.iter().filter_map(|manifest| manifest.object["metadata"]["namespace"].as_str());
    let others: BTreeSet<&str> = named.map(str::trim).filter(|name| !name.is_empty() && *name != given).collect();
    if !others.is_empty() {
        terminal::warn(format!("-n {given} is ignored for objects that name their namespace: {}", some_of(others, 5)));
    }
}

/// Everything that the verdicts on one query depend on.
pub struct Fetched {
    windows: Vec<Window>,
    overrides: Vec<MaintenanceOverride>,
    runs: Vec<MaintenanceRun>,
    user: Author,
    pub subjects: Vec<Subject>,
}

impl Fetched {
    pub async fn gather(cluster: &Cluster, query: &Query) -> Result<Self> {
        let (windows, user) = tokio::try_join!(cluster.windows(), cluster.whoami())?;
        let subjects = cluster.subjects(query, &windows, &user).await?;
        let mut fetched = Self { windows, overrides: Vec::new(), runs: Vec::new(), user, subjects };
        fetched.read_overrides_and_runs(cluster).await?;
        Ok(fetched)
    }

    /// Reads windows and overrides again. True if a window's spec has changed, so that the subjects may be out of date.
    pub async fn refresh(&mut self, cluster: &Cluster) -> Result<bool> {
        let before = std::mem::replace(&mut self.windows, cluster.windows().await?);
        self.read_overrides_and_runs(cluster).await?;
        Ok(!before.iter().map(|window| &window.stored.spec).eq(self.windows.iter().map(|window| &window.stored.spec)))
    }

    /// Where the overrides that count live.
    pub fn namespaces(&self) -> BTreeSet<&str> {
        self.subjects.iter().map(|subject| subject.target.home()).collect()
    }

    async fn read_overrides_and_runs(&mut self, cluster: &Cluster) -> Result<()> {
        let is_sync = self.subjects.iter().any(|subject| subject.target.gitops_tool().is_some());
        let has_queue = is_sync || self.windows.iter().any(|window| window.policy.pace.direct_changes);
        let (mut overrides, mut runs) = (Vec::new(), Vec::new());
        for home in self.namespaces() {
            overrides.extend(readable(cluster.overrides(Some(home)).await)?);
            if has_queue {
                runs.extend(readable(cluster.runs(Some(home)).await)?);
            }
        }
        let homes = self.subjects.iter().map(|subject| Some(subject.target.home())).collect::<BTreeSet<_>>();
        cluster.add_records(&mut self.windows, homes).await?;
        self.overrides = overrides;
        self.runs = runs;
        Ok(())
    }

    pub fn inputs(&self) -> Inputs<'_> {
        Inputs { windows: &self.windows, overrides: &self.overrides, runs: &self.runs, user: &self.user }
    }

    /// A local time is read in the zone of the windows that guard the subjects, if they agree on what it means.
    fn resolve(&self, at: When, now: Time) -> Result<Time> {
        let guards: Vec<_> = self.inputs().guards(&self.subjects).into_iter().flat_map(|(_, guards)| guards).collect();
        let zones: Vec<&Zone> = guards.iter().map(|guard| guard.policy.zone()).collect();
        let read = |zone: &Zone| at.moment(zone, now).start(zone);
        let first = &zones.first().map_or(Zone::UTC, |zone| (*zone).clone());
        match zones.iter().find(|zone| read(zone) != read(first)) {
            None => Ok(read(first)),
            Some(other) => Err(Failure::Input(format!(
                "--at {:?} is ambiguous, because the windows are in {} and {}; give an offset, as in {}",
                at.moment(first, now).to_string(),
                first.name(),
                other.name(),
                Moment::Instant(read(first)),
            ))),
        }
    }
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let query = self.subject.query(flags)?;
        if self.fleet.is_given() {
            let report = async |cluster: &Cluster| {
                let check = self.judge(cluster, &query).await?;
                let data = serde_json::json!(check);
                Ok(Report { answer: check.admitted.into(), data, summary: Summary::of_check(&check) })
            };
            return self.fleet.run(flags, self.output, report).await;
        }
        let cluster = Cluster::connect(flags)?;
        let check = self.judge(&cluster, &query).await?;
        terminal::present(self.output.format, &check, || render::check::page(&check, &cluster.reader()))?;
        Ok(check.admitted.into())
    }

    async fn judge(&self, cluster: &Cluster, query: &Query) -> Result<Check> {
        let (fetched, controller) = tokio::join!(Fetched::gather(cluster, query), cluster.controller());
        let (fetched, now) = (fetched?, cluster.now());
        let at = self.at.filter(|at| *at != When::Now).map_or(Ok(now), |at| fetched.resolve(at, now))?;
        let check = fetched.inputs().check(&fetched.subjects, at, now);
        if controller.is_down() && at == now {
            terminal::warn("the webhook is down, so a guarded change may fail even in an open window");
        }
        Ok(check)
    }
}
