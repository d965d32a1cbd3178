//! Checks windows and overrides as they are written, and answers probes.

use std::time::Duration;

use kube::{Api, Client, api::ListParams};
use maint_core::{
    admission::own_resources::{Neighbours, check_among_others, check_override, check_room, check_window},
    api::{MAX_TEAM_WINDOWS, MaintenanceWindow, NamespacedMaintenanceWindow, Target},
    policy::Rule,
    probe::{
        Build, Echo, {self},
    },
    problem::{Problem, nearest},
    review::{Operation, Review},
    text::{printable, shorten},
};

use super::answer::Answer;
use crate::{
    api::{ApiResult, Schemas, classify, segment, served_resources, within},
    clock::now,
    metrics::Failure,
    store::Store,
};

/// Advice is not worth holding an edit up for.
const ADVICE_TIMEOUT: Duration = Duration::from_secs(4);

pub async fn check(store: &Store, schemas: &Schemas, review: &Review<'_>) -> Answer {
    if review.target.name == probe::NAME {
        return Answer::deny(Echo { build: Build::this(store.index.is_deny_only()), time: now() }.message());
    }
    let Some(object) = review.object() else {
        return Answer::deny("spec: has too many values to be checked; use selectors, or several windows".into());
    };
    let mut among_others = Vec::new();
    let checked = match review.target.resource.as_str() {
        "maintenancewindows" | "namespacedmaintenancewindows" => match serde_json::from_value(object) {
            Ok(window) => {
                let is_new = review.operation == Operation::Create;
                let neighbours = Neighbours::of(&window, &store.index.read());
                among_others = check_among_others(&window, is_new, &neighbours, now());
                let room = if is_new { has_room(&store.client, &window).await } else { Ok(()) };
                let checked = check_and_advise(&store.client, schemas, &window).await;
                room.map_err(|problem| vec![problem]).and(checked)
            }
            Err(error) => Err(vec![Problem::new("spec", error)]),
        },
        "maintenanceoverrides" => serde_json::from_value(object)
            .map_err(|error| Problem::new("spec", error))
            .and_then(|found| check_override(&found, &store.index.read(), now()))
            .map_err(|problem| vec![problem]),
        _ => Ok(Vec::new()),
    };
    let lines =
        |problems: Vec<Problem>| problems.into_iter().take(10).map(|p| shorten(&printable(&p.to_string()), 400));
    match checked {
        Ok(warnings) => Answer::allow().warn(lines(warnings)).warn(among_others.iter().map(|text| printable(text))),
        Err(problems) => Answer::deny(lines(problems).collect::<Vec<_>>().join("\n")),
    }
}

/// Asks the API server, since the index is behind when several windows are made at once.
async fn has_room(client: &Client, window: &MaintenanceWindow) -> Result<(), Problem> {
    let Some(namespace) = &window.metadata.namespace else { return Ok(()) };
    let api: Api<NamespacedMaintenanceWindow> = Api::namespaced(client.clone(), &segment(namespace));
    let list =
        async { api.list_metadata(&ListParams::default().limit(MAX_TEAM_WINDOWS as u32)).await.map_err(classify) };
    let listed = within(ADVICE_TIMEOUT, list).await.inspect_err(|error| Failure::Discovery.report(error));
    let others = listed.into_iter().flatten().filter(|other| other.metadata.name != window.metadata.name);
    check_room(others.count())
}

async fn check_and_advise(
    client: &Client,
    schemas: &Schemas,
    window: &MaintenanceWindow,
) -> Result<Vec<Problem>, Vec<Problem>> {
    let mut warnings = check_window(window)?;
    let advice = async {
        for (index, rule) in window.spec.matches.resources.iter().enumerate() {
            let field = format!("spec.match.resources[{index}]");
            if let Ok(rule) = Rule::read(rule, &field) {
                warnings.extend(advise(client, schemas, &rule, &field).await?);
            }
        }
        Ok(())
    };
    if let Err(error) = within(ADVICE_TIMEOUT, advice).await {
        Failure::Discovery.report(error);
    }
    Ok(warnings)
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
