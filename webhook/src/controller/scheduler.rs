//! Asks core's scheduler what to work on whenever anything changes, and runs the tasks that it gives.

use std::{collections::HashMap, sync::Arc, time::Duration};

use chrono::TimeDelta;
use maint_core::{
    index::Index,
    machine::RunState,
    queue::schedule::{
        readiness::wait_reason,
        scheduler::{Scheduler, Subject, Task},
        window_status::Enforcement,
    },
};
use tokio::{sync::watch, task::JoinSet};
use tracing::Instrument;

use super::{changed_within, lease::Term, runs};
use crate::{
    api::{ApiResult, Schemas},
    clock::now,
    metrics::Failure,
    store::Store,
};

pub async fn run(
    store: Store,
    schemas: Arc<Schemas>,
    term: Term,
    mut enforcement: watch::Receiver<Arc<Enforcement>>,
) -> anyhow::Result<()> {
    let mut scheduler = Scheduler::default();
    let mut running: JoinSet<(Subject, ApiResult<Option<TimeDelta>>)> = JoinSet::new();
    let mut changes = store.index.changes();
    let mut logged_reasons = HashMap::new();
    loop {
        changes.mark_unchanged();
        while let Some(ended) = running.try_join_next() {
            let (subject, result) = ended?;
            scheduler.finished(subject, &result, now());
        }
        let began = std::time::Instant::now();
        let plan = scheduler.plan(&store.index.read(), &enforcement.borrow_and_update().clone(), now());
        for (subject, task) in plan.tasks {
            let work = execute(store.clone(), schemas.clone(), term.clone(), task);
            running.spawn(async move { (subject, work.await) });
        }
        if tracing::enabled!(tracing::Level::DEBUG) {
            log_wait_reasons(&store.index.read(), &mut logged_reasons);
        }
        // However much there is to look at, that takes at most a fifth of a core.
        if began.elapsed() > Duration::from_millis(1) {
            tokio::time::sleep((began.elapsed() * 4).min(Duration::from_millis(50))).await;
        }
        tokio::select! {
            () = changed_within(&mut changes, (plan.wake_at - now()).to_std().unwrap_or_default()) => {}
            Ok(()) = enforcement.changed() => {}
            Some(ended) = running.join_next() => {
                let (subject, result) = ended?;
                scheduler.finished(subject, &result, now());
            }
        }
    }
}

async fn execute(store: Store, schemas: Arc<Schemas>, term: Term, task: Task) -> ApiResult<Option<TimeDelta>> {
    let (span, failure) = match &task {
        Task::Run { entry, .. } => (tracing::info_span!("reconcile", run = entry.run.key()), Failure::ReconcileRun),
        Task::Window(window) => {
            (tracing::info_span!("window", window = window.metadata.name), Failure::WriteWindowStatus)
        }
    };
    let work = async {
        let result = match task {
            Task::Run { entry, is_due } => runs::work_on(&store, &schemas, &term, &entry, is_due).await,
            Task::Window(window) => store.put_window_status(&window).await.map(|()| None),
        };
        match &result {
            Err(error) if error.is_stale() => tracing::debug!(error = error.message, "somebody else wrote first"),
            Err(error) => failure.report(error),
            Ok(_) => {}
        }
        result
    };
    work.instrument(span).await
}

/// Says why each queued run waits, whenever that changes. `logged` has what was last said, by UID.
fn log_wait_reasons(index: &Index, logged: &mut HashMap<String, String>) {
    let mut before = std::mem::take(logged);
    for entry in index.runs.unfinished().filter(|entry| entry.run.state() == RunState::Queued) {
        let reason = wait_reason(index, entry, now()).map_or("it may start, in its turn".into(), |why| why.to_string());
        if before.remove(entry.run.uid()).as_ref() != Some(&reason) {
            tracing::debug!(run = entry.run.key(), reason, "waits");
        }
        logged.insert(entry.run.uid().to_owned(), reason);
    }
}
