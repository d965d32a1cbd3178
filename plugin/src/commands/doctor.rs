//! `doctor`.

use std::collections::BTreeSet;

use futures::{StreamExt, future::try_join_all, stream};
use k8s_openapi::{
    api::{
        authorization::v1::{SubjectAccessReview, SubjectAccessReviewSpec},
        rbac::v1::{ClusterRole, PolicyRule, Role},
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::api::{ApiResource, ListParams, Patch, PostParams};
use maint_core::{
    api::{MaintenanceWindow, Target},
    names::{API_SERVICE, COMPONENT, CONTROLLER_USER, TEST_ANNOTATION},
    reach::Reach,
    tools::syncs::deployer_of,
};
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Settled, patch_params},
    commands::Output,
    failure::{Answer, ErrorKind, Failure, Result},
    installation,
    installation::{IMPERSONATION_ROLE, Part},
    kubeconfig::Flags,
    render, terminal,
    view::{
        Window,
        doctor::{Committed, Observations, Report, unreached_namespaces},
        replicas::Replicas,
    },
};

/// Check the installation, and say how to mend what is wrong. Exits with 1 if a check fails
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  kubectl maint doctor\n  kubectl maint doctor --send-test\n  kubectl maint doctor -o json"
)]
pub struct Args {
    /// Have the controller send a test message to every receiver
    #[arg(long)]
    send_test: bool,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let cluster = Cluster::connect(flags)?;
        let tested = if self.send_test { Some(send_test(&cluster).await?) } else { None };
        let report = Report::new(&Observations { tested, ..observe(&cluster).await? });
        terminal::present(self.output.format, &report, || render::doctor::page(&report, &cluster.reader()))?;
        Ok(report.healthy.into())
    }
}

/// Says whether the message has reached every receiver.
async fn send_test(cluster: &Cluster) -> Result<bool> {
    let asked = cluster.now().to_rfc3339();
    let notifying = async || {
        let mut windows = cluster.windows().await?;
        windows.retain(|window| !window.policy.unattended.subscriptions.is_empty());
        Ok::<_, Failure>(windows)
    };
    let patch = Patch::Merge(json!({"metadata": {"annotations": {TEST_ANNOTATION: asked}}}));
    for window in notifying().await? {
        cluster.call(cluster.all::<MaintenanceWindow>().patch(window.name(), &patch_params(false), &patch)).await?;
    }
    let has_it = |window: &Window| {
        window.stored.status.as_ref().is_some_and(|status| status.test_message.as_ref() == Some(&asked))
    };
    let settled = cluster.settle(async || Ok(notifying().await?.iter().all(has_it).then_some(()))).await?;
    Ok(matches!(settled, Settled::Done(())))
}

async fn observe(cluster: &Cluster) -> Result<Observations> {
    let (configurations, api_services) = (cluster.all(), cluster.all());
    let (windows, configuration) = tokio::join!(cluster.windows(), cluster.find(configurations.get(COMPONENT)));
    let windows = match (windows, &configuration) {
        (Err(Failure::NotInstalled { .. }), Ok(Some(_))) => Ok(Vec::new()),
        (Err(failure), _) if !failure.is(ErrorKind::Forbidden) => return Err(failure),
        (windows, _) => windows,
    };
    let base = installation::base();
    let shipped = async |kinds: &[&str]| {
        let with_live = async |part: &Part| Ok((part.clone(), cluster.part(part).await?.map(|object| object.data)));
        try_join_all(base.iter().filter(|part| kinds.contains(&part.kind())).map(with_live)).await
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
            (echo, skew)
        }))
    };
    let (definitions, policy, replicas, controller, probe, impersonates, api_service) = tokio::join!(
        shipped(&["CustomResourceDefinition"]),
        shipped(&["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"]),
        replicas,
        cluster.controller(),
        probe,
        reach(cluster),
        cluster.find(api_services.get(API_SERVICE)),
    );
    let mut network_policies = Vec::new();
    for namespace in unreached_namespaces(windows.as_deref().unwrap_or_default()) {
        network_policies.extend(cluster.list(&cluster.within(&namespace)).await.unwrap_or_default());
    }
    Ok(Observations {
        network_policies,
        committed: committed(cluster, windows.as_deref().unwrap_or_default()).await,
        context: cluster.label.clone(),
        kubectl: cluster.kubectl.clone(),
        now: cluster.now(),
        own_skew: -cluster.skew(),
        guarded_definitions: guarded_definitions(cluster, windows.as_deref().unwrap_or_default()).await,
        windows,
        namespaces: cluster.all_namespace_labels().await,
        definitions,
        policy,
        configuration,
        replicas,
        controller,
        probe,
        impersonates,
        tested: None,
        api_service,
    })
}

/// As far as the user may read them.
async fn committed(cluster: &Cluster, windows: &[Window]) -> Vec<Committed> {
    let deployed =
        windows.iter().filter_map(|window| Some((window, deployer_of(&json!({"metadata": window.stored.metadata}))?)));
    let read = async |(window, object): (&Window, Target)| {
        let live = cluster.send(object.get_request()).await.ok()?;
        Some((window.name().to_owned(), object, live))
    };
    stream::iter(deployed).map(read).buffered(8).filter_map(std::future::ready).collect().await
}

async fn guarded_definitions(cluster: &Cluster, windows: &[Window]) -> Result<Vec<Value>> {
    let rules = windows.iter().flat_map(|window| &window.policy.rules);
    // The group of a CRD has a dot.
    let names: BTreeSet<String> =
        rules.filter(|rule| rule.group.contains('.')).map(|rule| rule.qualified_name()).collect();
    let api = cluster.dynamic(&ApiResource::erase::<CustomResourceDefinition>(&()), None);
    let found = try_join_all(names.iter().map(|name| cluster.find(api.get(name)))).await?;
    Ok(found.into_iter().flatten().map(|definition| json!(definition)).collect())
}

/// With those whom the installation's own roles name.
async fn reach(cluster: &Cluster) -> Result<(Reach, Vec<String>)> {
    for (reach, right) in Reach::tests() {
        let spec = SubjectAccessReviewSpec {
            user: Some(CONTROLLER_USER.into()),
            resource_attributes: Some(right),
            ..Default::default()
        };
        let review = SubjectAccessReview { spec, ..Default::default() };
        let answer = cluster.call(cluster.all().create(&PostParams::default(), &review)).await?;
        if answer.status.is_some_and(|status| status.allowed) {
            return Ok((reach, if reach == Reach::Named { named(cluster).await? } else { Vec::new() }));
        }
    }
    Ok((Reach::Nobody, Vec::new()))
}

async fn named(cluster: &Cluster) -> Result<Vec<String>> {
    let names = |rules: Option<Vec<PolicyRule>>| {
        rules.into_iter().flatten().flat_map(|rule| rule.resource_names.unwrap_or_default())
    };
    let users = cluster.find(cluster.all::<ClusterRole>().get(IMPERSONATION_ROLE)).await?;
    let roles = cluster
        .call(cluster.all::<Role>().list(&ListParams::default().fields(&format!("metadata.name={IMPERSONATION_ROLE}"))))
        .await?;
    let accounts = roles.into_iter().flat_map(|Role { metadata, rules }| {
        names(rules).map(move |name| {
            format!("system:serviceaccount:{}:{name}", metadata.namespace.as_deref().unwrap_or_default())
        })
    });
    Ok(names(users.and_then(|role| role.rules)).chain(accounts).collect())
}
