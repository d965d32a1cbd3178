//! `run list`.

use serde::Serialize;

use crate::{
    cluster::Cluster,
    commands::Output,
    failure::{Answer, Failure, Result},
    render, terminal,
    view::{Run, queue},
};

/// List runs: those still to come in the order they will start, then finished ones
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  kubectl maint run list -n shop\n  kubectl maint run list -A -o json")]
pub struct Args {
    /// List the runs of all namespaces
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Record {
    runs: Vec<Run>,
}

impl Args {
    pub async fn list(self, cluster: &Cluster) -> Result<Answer> {
        let namespace = (!self.all_namespaces).then(|| cluster.namespace());
        let (runs, windows, overrides) = tokio::join!(
            cluster.runs(namespace),
            cluster.windows_with_records(namespace),
            cluster.overrides(namespace)
        );
        let runs = runs.map_err(Failure::or_other_namespace)?;
        let windows = windows?;
        let labels = cluster.labels_for_runs(&runs, &windows).await;
        let reader = cluster.reader();
        let record = Record { runs: queue(runs, &windows, &labels, &overrides.unwrap_or_default(), reader.now) };
        if record.runs.is_empty() && self.output.format.is_none() {
            terminal::note(
                namespace.map_or("No runs found.".into(), |name| format!("No runs found in {name} namespace.")),
            );
            return Ok(Answer::Yes);
        }
        terminal::present(self.output.format, &record, || {
            let mut page = reader.page();
            render::runs::table(&mut page, &record.runs, self.all_namespaces, &reader);
            page
        })?;
        Ok(Answer::Yes)
    }
}
