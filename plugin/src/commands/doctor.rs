//! `doctor`.

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::api::PostParams;
use maint_core::names::{COMPONENT, CONTROLLER_USER};

use crate::{
    cluster::Cluster,
    commands::Output,
    failure::{Answer, Failure, Result},
    installation,
    kubeconfig::Flags,
    render, terminal,
    view::{
        doctor::{Observations, Report},
        replicas::Replicas,
    },
};

/// Check the installation, and say how to mend what is wrong. Exits with 1 if a check fails
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  kubectl maint doctor\n  kubectl maint doctor -o json")]
pub struct Args {
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let cluster = Cluster::connect(flags)?;
        let report = Report::new(&examine(&cluster).await?);
        terminal::present(self.output.format, &report, || {
            render::doctor::page(&report, &terminal::reader(cluster.now()))
        })?;
        Ok(report.healthy.into())
    }
}

async fn examine(cluster: &Cluster) -> Result<Observations> {
    let (configurations, roles, bindings) = (cluster.all(), cluster.all(), cluster.all());
    let (windows, configuration) = tokio::join!(cluster.windows(), cluster.find(configurations.get(COMPONENT)));
    let windows = match (windows, &configuration) {
        (Err(Failure::NotInstalled(_)), Ok(Some(_))) => Ok(Vec::new()),
        (Err(failure), _) if !failure.has_code(403) => return Err(failure),
        (windows, _) => windows,
    };
    let shipped = async |kinds: &[&str]| {
        let mut pairs = Vec::new();
        for part in installation::base().into_iter().filter(|part| kinds.contains(&part.kind())) {
            let live = cluster.part(&part).await?.map(|object| object.data);
            pairs.push((part, live));
        }
        Ok(pairs)
    };
    let replicas = async {
        let (deployment, pods) = tokio::try_join!(cluster.deployment(), cluster.pods())?;
        Ok(deployment.map(|deployment| Replicas::new(&deployment, &pods)))
    };
    let probe = async {
        let sent = cluster.now();
        Ok(cluster.probe().await?.map(|echo| {
            // The webhook read its clock at some time between the question and the answer.
            let skew = echo.time - echo.time.clamp(sent, cluster.now().max(sent));
            (echo.build, skew)
        }))
    };
    let (definitions, policy, replicas, controller, probe, impersonates, access) = tokio::join!(
        shipped(&["CustomResourceDefinition"]),
        shipped(&["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"]),
        replicas,
        cluster.controller(),
        probe,
        may_impersonate(cluster),
        async { tokio::try_join!(cluster.list(&roles), cluster.list(&bindings)) },
    );
    let (context, now, own_skew) = (cluster.label.clone(), cluster.now(), -cluster.skew());
    Ok(Observations {
        context,
        now,
        own_skew,
        windows,
        definitions,
        policy,
        configuration,
        replicas,
        controller,
        probe,
        impersonates,
        access,
    })
}

async fn may_impersonate(cluster: &Cluster) -> Result<bool> {
    let right =
        ResourceAttributes { verb: Some("impersonate".into()), resource: Some("users".into()), ..Default::default() };
    let spec = SubjectAccessReviewSpec {
        user: Some(CONTROLLER_USER.into()),
        resource_attributes: Some(right),
        ..Default::default()
    };
    let review = SubjectAccessReview { spec, ..Default::default() };
    Ok(cluster
        .call(cluster.all().create(&PostParams::default(), &review))
        .await?
        .status
        .is_some_and(|status| status.allowed))
}
