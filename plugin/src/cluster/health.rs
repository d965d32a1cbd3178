//! Signs of life from the webhook.

use k8s_openapi::api::{admissionregistration::v1::ValidatingWebhookConfiguration, coordination::v1::Lease};
use maint_core::{
    api::{MaintenanceWindow, WindowSpec},
    names::{COMPONENT, FAIL_OPEN_ANNOTATION, HELM_IMAGE_ANNOTATION, SYSTEM_NAMESPACE},
    probe::{
        Echo, {self},
    },
};

use super::{Cluster, post_params};
use crate::{
    failure::{Failure, Result},
    view::{Controller, Health},
};

impl Cluster {
    pub async fn controller(&self) -> Controller {
        let lease = self.find(self.within::<Lease>(SYSTEM_NAMESPACE).get(COMPONENT)).await;
        lease.map_or(Controller::Unknown, |lease| Controller::read(lease.as_ref(), self.now()))
    }

    pub async fn health(&self) -> Health {
        let configurations = self.all::<ValidatingWebhookConfiguration>();
        let (controller, configuration) =
            tokio::join!(self.controller(), self.find(configurations.get_metadata(COMPONENT)));
        let registered = configuration.as_ref().ok().map(Option::is_some);
        let annotations = configuration.ok().flatten().and_then(|found| found.metadata.annotations);
        Health { controller, registered, fail_open: annotations.and_then(|mut all| all.remove(FAIL_OPEN_ANNOTATION)) }
    }

    /// What `install --helm-image` has said.
    pub async fn helm_image(&self) -> Result<Option<String>> {
        let lease = self.find(self.within::<Lease>(SYSTEM_NAMESPACE).get(COMPONENT)).await?;
        Ok(lease
            .and_then(|lease| lease.metadata.annotations?.remove(HELM_IMAGE_ANNOTATION))
            .filter(|image| !image.is_empty()))
    }

    /// The webhook's answer to a dry run through the API server. None if the API server did not reach it.
    pub async fn probe(&self) -> Result<Option<Echo>> {
        let question = MaintenanceWindow::new(probe::NAME, WindowSpec::default());
        match self.call(self.all().create(&post_params(true), &question)).await {
            Ok(_) => Ok(None),
            Err(Failure::Refused(status)) => {
                Echo::from_message(&status.message).map(Some).ok_or(Failure::Refused(status))
            }
            Err(other) => Err(other),
        }
    }
}
