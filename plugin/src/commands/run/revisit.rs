//! `run undo` and `run retry`.

use maint_core::{
    index::naming::{release_target, run_name},
    release::Revisit,
};

use crate::{
    cluster::Cluster,
    commands::shipping::Shipping,
    failure::{Answer, Result},
    values,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The run, as `kubectl maint run list` names it
    #[arg(value_parser = values::name)]
    run: String,
    /// Take over fields that other field managers own, as in `kubectl apply --server-side`
    #[arg(long)]
    force_conflicts: bool,
    #[command(flatten)]
    shipping: Shipping,
}

impl Args {
    pub async fn run(self, cluster: &Cluster, how: Revisit) -> Result<Answer> {
        let run = cluster.run(&self.run).await?;
        let release = match run.spec.kind.is_release() {
            true => run.spec.target.clone(),
            // It must not pass for a release that has the object's name.
            false => release_target(cluster.namespace(), &run_name(&run.spec.target, "edit")),
        };
        let survey = async || cluster.revisit((&run, how), &release, self.force_conflicts).await;
        self.shipping.ship(cluster, survey, |_| Ok(())).await
    }
}
