//! The entries for our own resources.

use k8s_openapi::api::admissionregistration::v1::{ValidatingWebhook, WebhookClientConfig};

use super::entry::{Routes, labelled, observing};
use crate::{
    cel::{DRY_RUN, USER, all, any, quote},
    names, probe,
    review::Operation,
};
fn routes(all: &[(&str, &[Operation])]) -> Routes {
    let each = all.iter().flat_map(|(resource, operations)| operations.iter().map(move |how| (resource, how)));
    each.map(|(resource, how)| (names::GROUP.to_owned(), (*resource).to_owned(), *how)).collect()
}

fn is_named(name: &str) -> String {
    format!("request.?name.orValue('') == {}", quote(name))
}

/// Checks windows and overrides, answers probes, and sees who edits, resumes, holds or ends something.
pub(super) fn resources() -> ValidatingWebhook {
    use Operation::*;
    let routes = routes(&[
        ("maintenancewindows", &[Create, Update, Delete]),
        ("namespacedmaintenancewindows", &[Create, Update, Delete]),
        ("maintenanceoverrides", &[Create, Delete]),
        ("maintenanceruns", &[Create, Update]),
        ("maintenancerecords", &[Delete]),
    ]);
    let steers = [names::RESUME_ANNOTATION, names::HOLD_ANNOTATION, names::HOLD_UNTIL_ANNOTATION].map(|key| {
        format!("object.?metadata.?annotations[?{key}] != oldObject.?metadata.?annotations[?{key}]", key = quote(key))
    });
    let edits = "(request.resource.resource != 'maintenanceruns' && object.?spec != oldObject.?spec)".to_owned();
    let by_somebody =
        all([format!("{USER} != {}", quote(names::CONTROLLER_USER)), any([edits].into_iter().chain(steers))]);
    observing("resources", &routes, vec![any([is_named(probe::NAME), by_somebody])])
}

/// Sees who stores the payload of a release. No other Secret is sent to it.
pub(super) fn releases() -> ValidatingWebhook {
    let routes = Routes::from([(String::new(), "secrets".to_owned(), Operation::Create)]);
    let is_payload = format!("object.?type.orValue('') == {} && !{DRY_RUN}", quote(names::RELEASE_LABEL));
    let entry = observing("releases", &routes, vec![is_payload]);
    ValidatingWebhook { object_selector: Some(labelled(names::RELEASE_LABEL, "")), ..entry }
}

/// The entry by which the controller tries the trusted route, wherever the other entries point.
pub fn route_probe(trusted: WebhookClientConfig) -> ValidatingWebhook {
    let entry =
        observing("route", &routes(&[("maintenanceruns", &[Operation::Create])]), vec![is_named(probe::ROUTE_NAME)]);
    ValidatingWebhook { client_config: trusted, ..entry }
}
