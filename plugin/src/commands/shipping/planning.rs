//! `--after` and `--not-before`.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use futures::future::try_join_all;
use maint_core::{
    api::{Link, Waits},
    api_error::ErrorKind,
    index::{
        links::link_to_latest,
        naming::{release_target, run_number},
    },
    machine::RunState,
    problem::BadValue,
    schedule::Schedule,
    text::some_of,
    time::{Moment, Time, Zone, parse_duration, rfc3339},
};

use crate::{
    cluster::Cluster,
    failure::{Failure, Result},
    values,
    view::release::Survey,
    when::When,
};
const LONGEST_SOAK: TimeDelta = TimeDelta::days(365);
/// A date that is further past is taken for a slip, such as last year's number. The release would go in at once.
const STALE_DATE: TimeDelta = TimeDelta::days(1);

#[derive(Debug, clap::Args)]
pub struct Planning {
    /// Start only once the latest run of this release has succeeded, and never if it does not; can be repeated
    #[arg(long, value_name = "NAMESPACE/RELEASE", value_parser = release)]
    after: Vec<(Option<String>, String)>,

    /// How long ago those must have succeeded
    #[arg(long, value_name = "DURATION", requires = "after", value_parser = soak)]
    after_soak: Option<u32>,

    /// Wait for the first opening from then on, such as thursday or "2027-03-04 22:00", in the window's zone
    #[arg(long, value_name = "TIME")]
    not_before: Option<When>,
}

fn release(input: &str) -> Result<(Option<String>, String), BadValue> {
    match input.split_once('/') {
        Some((namespace, name)) => Ok((Some(values::name(namespace)?), values::name(name)?)),
        None => Ok((None, values::name(input)?)),
    }
}

fn soak(input: &str) -> Result<u32, BadValue> {
    let length = Some(parse_duration(input)?).filter(|length| *length <= LONGEST_SOAK);
    length.map(|length| length.num_seconds() as u32).ok_or_else(|| BadValue::new(input, "is longer than 365 days"))
}

impl Planning {
    /// Puts what the flags say into `survey`.
    pub(super) async fn add_to(&self, cluster: &Cluster, survey: &mut Survey) -> Result<()> {
        let schedules: Vec<&Schedule> = survey.own_windows().filter_map(|window| window.policy.schedule()).collect();
        let date = self.not_before.map(|when| first_moment(when, &schedules, cluster.now()));
        if let Some(date) = date.filter(|date| *date < cluster.now() - STALE_DATE) {
            return Err(Failure::Input(format!("--not-before {} is more than a day ago", rfc3339(date))));
        }
        let waits = &mut survey.sending.waits;
        waits.not_before = date.or(waits.not_before).filter(|at| cluster.now() < *at);
        if self.after.len() > Waits::MOST_LINKS {
            return Err(Failure::Input(format!("--after may be given at most {} times", Waits::MOST_LINKS)));
        } else if !self.after.is_empty() {
            let links = self
                .after
                .iter()
                .map(|(home, name)| link(cluster, home.as_deref().unwrap_or(cluster.namespace()), name));
            waits.after = try_join_all(links).await?;
            waits.after_soak_seconds = self.after_soak.unwrap_or_default();
        }
        Ok(())
    }
}

/// A day means its own night, so an opening that has begun the evening before does not count.
fn first_moment(when: When, schedules: &[&Schedule], now: Time) -> Time {
    let zone = &schedules.first().map_or(Zone::UTC, |times| times.zone().clone());
    let moment = when.moment(zone, now);
    let start = moment.start(zone);
    let reach_in = schedules
        .iter()
        .filter(|times| matches!(moment, Moment::Date(_)) && times.opening_start(start).is_some_and(|at| at < start));
    reach_in.filter_map(|times| times.next_closing(start)).filter(|end| *end < moment.end(zone)).fold(start, Time::max)
}

async fn link(cluster: &Cluster, namespace: &str, name: &str) -> Result<Link> {
    let refuse =
        |why: String| Failure::Rejected(format!("NOT APPLIED. NOT QUEUED: --after {namespace}/{name}: {why}."));
    let runs = match cluster.runs(Some(namespace)).await {
        Err(failure) if failure.is(ErrorKind::Forbidden) => {
            return Err(refuse(format!(
                "you may not list the runs in namespace {namespace}, which takes the role maint-viewer there"
            )));
        }
        runs => runs?,
    };
    let key = release_target(namespace, name).key();
    let own = || runs.iter().filter(|run| run.spec.target.key() == key);
    let link = link_to_latest(own()).ok_or_else(|| {
        let names: BTreeSet<&str> =
            runs.iter().filter(|run| run.spec.kind.is_release()).map(|run| run.spec.target.name.as_str()).collect();
        let others = if names.is_empty() { "none has".into() } else { format!("these have: {}", some_of(names, 10)) };
        refuse(format!("that release has no run, so send it first (in that namespace, {others})"))
    })?;
    match own().find(|run| run_number(run) == Some(link.number)) {
        Some(run) if let Some(undone) = run.undoes() => {
            Err(refuse(format!("its latest run undoes run {undone}, so send it again first")))
        }
        Some(run) if run.state().is_finished() && run.state() != RunState::Succeeded => {
            Err(refuse(format!("its latest run ended {}, so send it again first", run.state())))
        }
        _ => Ok(link),
    }
}

#[cfg(test)]
mod tests {
    use maint_core::time::Time;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_day_means_its_own_night_and_a_time_means_itself() {
        let spec = json!({"timeZone": "Europe/Berlin", "schedule": [{"start": "22:00", "stop": "02:00"}]});
        let times = Schedule::read(&serde_json::from_value(spec).unwrap()).unwrap();
        let monday: Time = "2027-01-04T12:00:00Z".parse().unwrap();
        let from = |when: &str| first_moment(when.parse().unwrap(), &[&times], monday).to_string();
        assert_eq!(from("thursday"), "2027-01-07 01:00:00 UTC");
        assert_eq!(from("2027-01-07 00:30"), "2027-01-06 23:30:00 UTC");
    }
}
