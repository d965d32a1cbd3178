//! The task for one run: takes it as far as it can go, and then stays with it while it rolls out.

use chrono::TimeDelta;
use maint_core::{
    api::MaintenanceRun,
    index::{Entry, Index},
    queue::intake::at_once::next_in_line,
};

use super::{driver::Driver, lease::Term, target_watches::TargetWatches};
use crate::{
    api::{ApiResult, Schemas},
    clock::now,
    store::Store,
};

/// `is_due` says that it is the run's turn to start. Gives the time after which to look at it again, if any.
pub async fn work_on(
    store: &Store,
    schemas: &Schemas,
    term: &Term,
    entry: &Entry,
    mut is_due: bool,
) -> ApiResult<Option<TimeDelta>> {
    let Some((mut run, is_signed)) = load(store, entry).await? else { return Ok(None) };
    let author = store.as_author(&run).filter(|_| is_signed && !store.index.is_deny_only());
    let mut driver = Driver { store, schemas, term, is_signed, author, watches: TargetWatches::default() };
    loop {
        let (latest, pause) = driver.drive(run, std::mem::take(&mut is_due)).await?;
        let Some(pause) = pause.filter(|_| latest.facts().written) else { return Ok(pause) };
        // Somebody may be waiting at a terminal for this run to make way.
        let may_make_way = latest.spec.kind.is_release() && !latest.is_writing();
        let is_awaited = |index: &Index| may_make_way && next_in_line(index, entry).is_some();
        let until = tokio::time::Instant::now() + pause.to_std().unwrap_or_default();
        store.index.wait(until, |index| is_awaited(index).then_some(())).await;
        run = latest;
    }
}

/// The whole run, and whether it has our signature. None if it is no longer what the scheduler decided on.
async fn load(store: &Store, entry: &Entry) -> ApiResult<Option<(MaintenanceRun, bool)>> {
    let known = &entry.run;
    if entry.is_whole || entry.deleted_at.is_some() {
        return Ok(Some((known.clone(), entry.is_signed)));
    }
    match store.get_run(known.spec.target.home(), known.name()).await?.filter(|run| run.uid() == known.uid()) {
        Some(run) if run.version() == known.version() => return Ok(Some((run.clone(), store.is_signed(&run)))),
        Some(newer) => drop(store.remember(newer)),
        None => store.index.write(|index| index.runs.delete(known.uid(), now())),
    }
    Ok(None)
}
