//! What the cluster has to say of a window that is being written.

use std::time::Duration;

use kube::{Api, Client, api::ListParams};
use maint_core::{
    admission::own_resources::{Neighbours, WindowAdvice, check_among_others},
    api::{MAX_TEAM_WINDOWS, MaintenanceWindow, NamespacedMaintenanceWindow, Target},
    policy::Rule,
    problem::{Problem, nearest},
};

use crate::{
    api::{ApiResult, Schemas, classify, served_resources, within},
    clock::now,
    metrics::Failure,
    store::Store,
};

/// Advice is not worth holding an edit up for.
const ADVICE_TIMEOUT: Duration = Duration::from_secs(4);

pub async fn gather(store: &Store, schemas: &Schemas, window: &MaintenanceWindow, is_new: bool) -> WindowAdvice {
    let neighbours = Neighbours::of(window, &store.index.read());
    let among_others = check_among_others(window, is_new, &neighbours, now());
    let mut advice = WindowAdvice { among_others, ..WindowAdvice::default() };
    let look_up = async {
        if let Some(namespace) = window.metadata.namespace.as_ref().filter(|_| is_new) {
            // The index is behind when several windows are made at once.
            let api: Api<NamespacedMaintenanceWindow> = Api::namespaced(store.client.clone(), namespace);
            let listed =
                api.list_metadata(&ListParams::default().limit(MAX_TEAM_WINDOWS as u32)).await.map_err(classify)?;
            advice.siblings = listed.iter().filter(|other| other.metadata.name != window.metadata.name).count();
        }
        for (index, rule) in window.spec.matches.resources.iter().enumerate() {
            let field = format!("spec.match.resources[{index}]");
            if let Ok(rule) = Rule::read(rule, &field) {
                advice.about_rules.extend(advise(&store.client, schemas, &rule, &field).await?);
            }
        }
        Ok(())
    };
    if let Err(error) = within(ADVICE_TIMEOUT, look_up).await {
        Failure::Discovery.report(error);
    }
    advice
}

/// What the API server's own description of the kind says against a rule.
async fn advise(client: &Client, schemas: &Schemas, rule: &Rule, field: &str) -> ApiResult<Vec<Problem>> {
    let served = served_resources(client, &rule.group).await?;
    let Some(found) = served.iter().find(|kind| kind.plural == rule.resource) else {
        let similar = nearest(&rule.resource, served.iter().map(|kind| kind.plural.as_str()));
        let hint = similar.map_or("it will be guarded once it is".into(), |name| format!("did you mean {name}?"));
        return Ok(vec![Problem::new(field, format!("{} is not installed; {hint}", rule.qualified_name()))]);
    };
    let (kind, version) = (found.kind.clone(), found.version.clone());
    let target =
        Target { group: rule.group.clone(), version, resource: rule.resource.clone(), kind, ..Target::default() };
    let shape = schemas.shape(&target).await?;
    let missed = rule.fields.iter().filter(|_| rule.subresource.is_empty()).filter_map(|path| {
        let message =
            format!("{path} is not in the schema of {} {}: {}", target.kind, target.version, shape.misses(path)?);
        Some(Problem::new(format!("{field}.fields"), message))
    });
    Ok(missed.collect())
}
