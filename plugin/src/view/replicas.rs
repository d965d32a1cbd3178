//! How far the webhook's pods have come.

use k8s_openapi::{
    api::{
        admissionregistration::v1::ValidatingWebhookConfiguration,
        apps::v1::Deployment,
        core::v1::{ContainerStatus, Pod},
    },
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};
use maint_core::names::OUTSIDE_SERVICE;

#[derive(Debug, PartialEq)]
pub struct Replicas {
    pub wanted: i32,
    pub ready: i32,
    /// Whether all are ready and of the latest template, and no older one is left.
    pub complete: bool,
    /// Why one of them is not running.
    pub obstacle: Option<String>,
}

impl Replicas {
    pub fn new(deployment: &Deployment, pods: &[Pod]) -> Self {
        let wanted = deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1);
        let status = deployment.status.clone().unwrap_or_default();
        let counts = [status.replicas, status.updated_replicas, status.available_replicas];
        let complete = status.observed_generation >= deployment.metadata.generation
            && counts.iter().all(|n| n.unwrap_or(0) == wanted);
        let refused = status.conditions.into_iter().flatten().find(|condition| condition.type_ == "ReplicaFailure");
        let obstacle = refused.and_then(|condition| condition.message).or_else(|| pods.iter().find_map(obstacle));
        Self { wanted, ready: status.ready_replicas.unwrap_or(0), complete, obstacle }
    }
}

fn obstacle(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref()?;
    let waiting = |container: &ContainerStatus| {
        let reason = container
            .state
            .as_ref()?
            .waiting
            .as_ref()?
            .reason
            .as_ref()
            .filter(|reason| *reason != "ContainerCreating")?;
        Some(format!("{reason} ({})", container.image))
    };
    let unscheduled = || {
        let mut conditions = status.conditions.iter().flatten();
        conditions.find(|condition| condition.type_ == "PodScheduled" && condition.status == "False")?.message.clone()
    };
    status.container_statuses.iter().flatten().find_map(waiting).or_else(unscheduled)
}

/// Whether the webhook has registered an address outside the cluster.
pub fn runs_outside(configuration: Option<&ValidatingWebhookConfiguration>, api_service: Option<&APIService>) -> bool {
    let service = api_service.and_then(|found| found.spec.as_ref()?.service.as_ref()?.name.as_deref());
    let mut entries = configuration.into_iter().flat_map(|found| found.webhooks.iter().flatten());
    service == Some(OUTSIDE_SERVICE) || entries.any(|entry| entry.client_config.url.is_some())
}
