//! `run hold` and `run unhold`.

use maint_core::{
    machine::RunState,
    names::{HOLD_ANNOTATION, HOLD_UNTIL_ANNOTATION},
    time::{Moment, rfc3339},
};
use serde_json::json;

use super::state_line;
use crate::{
    cluster::{ATTEMPTS, Cluster},
    failure::{Answer, Failure, Result},
    render::runs,
    terminal,
    view::Holders,
    when::When,
};

pub async fn hold(cluster: &Cluster, name: &str, until: Option<When>, reason: Option<String>) -> Result<Answer> {
    let (user, windows) = tokio::try_join!(cluster.whoami(), cluster.windows())?;
    let why = format!("held by {}{}", user.username, reason.map(|reason| format!(": {reason}")).unwrap_or_default());
    for _ in 0..ATTEMPTS {
        let (run, now) = (cluster.run(name).await?, cluster.now());
        if run.state() != RunState::Queued {
            terminal::note(format!("only a queued run can be held, and {}", state_line(&run)));
            return Ok(Answer::No);
        }
        let labels = cluster.labels_for_runs(std::slice::from_ref(&run), &windows).await;
        let (policies, reader) = (Holders::new(&windows, &labels).of(&run), cluster.reader());
        let zone = policies.first().map_or(reader.zone(), |policy| policy.zone());
        let until = until.map(|until| until.moment(zone, now));
        let end = until.map(|until| until.end(zone));
        if let Some(end) = end.filter(|end| *end <= now) {
            return Err(Failure::Input(format!("--until: {} has passed", zone.show(end, now))));
        }
        let annotations = json!({HOLD_ANNOTATION: why, HOLD_UNTIL_ANNOTATION: end.map(rfc3339)});
        if !cluster.annotate_run(&run, annotations).await? {
            continue;
        }
        let held = end.map_or("held".to_owned(), |end| format!("held until {}", zone.show_ahead(end, now)));
        terminal::say(cluster.in_context(format!("maintenancerun.kubemaint.dev/{name} {held}")))?;
        if let Some(Moment::Date(day)) = until {
            terminal::say(format!(
                "That is all of {}, its evening included. To end the hold sooner, give a time too.",
                day.format("%A")
            ))?;
        }
        terminal::say(format!(
            "To let it go: {}",
            cluster.kubectl.command(format!("maint run unhold {}", runs::arguments(&run)))
        ))?;
        let expiry =
            policies.iter().filter_map(|policy| Some(run.ready_at(&run.awaited())? + policy.pace.expire_after)).min();
        if let Some(expiry) = expiry.filter(|expiry| end.is_none_or(|end| *expiry <= end)) {
            cluster.warn(format!("a held run still expires, and this one does so {}", zone.show_ahead(expiry, now)));
        }
        return Ok(Answer::Yes);
    }
    Err(Failure::Cluster(format!("run {name} keeps changing, so it was not held; try again")))
}

pub async fn unhold(cluster: &Cluster, name: &str) -> Result<Answer> {
    for _ in 0..ATTEMPTS {
        let run = cluster.run(name).await?;
        if run.state() != RunState::Queued || run.hold(cluster.now()).is_none() {
            terminal::say(format!("It is not on hold: {}", state_line(&run)))?;
            return Ok(Answer::Yes);
        }
        if cluster.annotate_run(&run, json!({HOLD_ANNOTATION: null, HOLD_UNTIL_ANNOTATION: null})).await? {
            terminal::say(cluster.in_context(format!("maintenancerun.kubemaint.dev/{name} is no longer held")))?;
            return Ok(Answer::Yes);
        }
    }
    Err(Failure::Cluster(format!("run {name} keeps changing, so it is still held; try again")))
}
