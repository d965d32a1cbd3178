//! Carries out what `core` decides for a denied change.

use std::{sync::Arc, time::Duration};

use maint_core::{
    admission::{Fate, NotQueued, wording},
    api::MaintenanceRun,
    api_error::{ApiError, ErrorKind},
    change::{Call, mark},
    index::naming::run_name,
    queue::intake::enqueue::{
        Next, Request, StoredRuns, {self},
    },
};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use crate::{
    api::{ApiResult, ImpersonatedClient},
    clock::now,
    metrics::Failure,
    store::Store,
};

/// How often everything is tried when the API server fails.
const TRIES: u32 = 3;
/// How often a target that keeps changing is marked.
const MARK_TRIES: u32 = 5;
/// What follows the storing of a run may last this much longer, and still ends before the API server gives up.
const FOLLOW_UP_WITHIN: Duration = Duration::from_secs(3);

pub async fn enqueue(
    store: &Store,
    request: &Request,
    deadline: Instant,
    warnings: &mut Vec<String>,
) -> ApiResult<Fate> {
    let mut failures = 0;
    let mut presumed = enqueue::presumed_runs(&store.index.read(), request, now());
    loop {
        match try_once(store, request, presumed.take(), deadline, warnings).await {
            Err(error) if Instant::now() > deadline => return Err(error),
            Err(error) if error.is_stale() => {}
            Err(error) if !error.is_refusal() && failures + 1 < TRIES => {
                failures += 1;
                tokio::time::sleep(Duration::from_millis(100) * failures).await;
            }
            result => return result,
        }
    }
}

async fn try_once(
    store: &Store,
    request: &Request,
    presumed: Option<StoredRuns>,
    deadline: Instant,
    warnings: &mut Vec<String>,
) -> ApiResult<Fate> {
    let mut stored = match presumed {
        Some(presumed) => presumed,
        None => read_runs(store, request).await?,
    };
    loop {
        if Instant::now() > deadline {
            return Err(ApiError::new(ErrorKind::Unavailable, "the API server is too slow"));
        }
        let next = enqueue::next(request, &stored, &store.index.read(), now());
        let run = match next {
            Next::Update(at, update) => {
                stored.runs[at] = store.update_run(&stored.runs[at], update).await?;
                continue;
            }
            Next::Store(run) => *run,
            Next::Queued(at) => return Ok(Fate::Queued(Arc::new(stored.runs.swap_remove(at)))),
            Next::Withdrew(at) => return Ok(Fate::Withdrew(Arc::new(stored.runs.swap_remove(at)))),
            Next::TooLarge => return Ok(Fate::NotQueued(NotQueued::TooLarge)),
            Next::TooMany => return Ok(Fate::NotQueued(NotQueued::TooMany)),
        };
        let run = match store.encrypt_and_save(run).await {
            Err(error) if error.is_refusal() => {
                Failure::StoreRun.report(&error);
                return Ok(Fate::NotQueued(NotQueued::Storage(error.message)));
            }
            saved => saved?,
        };
        tracing::Span::current().record("run", run.key());
        // The change is queued. The controller makes up for whatever of the rest fails or comes too late.
        let follow_up = follow_up(store, &run, &stored, &request.old, warnings);
        if timeout_at(deadline.min(Instant::now()) + FOLLOW_UP_WITHIN, follow_up).await.is_err() {
            Failure::FirstStatus.report("it took too long, and is left to the controller");
        }
        return Ok(Fate::Queued(Arc::new(run)));
    }
}

async fn read_runs(store: &Store, request: &Request) -> ApiResult<StoredRuns> {
    let target = &request.target;
    let (mut number, mut names) = {
        let index = store.index.read();
        let first = enqueue::first_number(&index, target);
        (first, enqueue::names_to_read(&index, request, first))
    };
    let mut runs: Vec<MaintenanceRun> = Vec::new();
    while let Some(run) = store.get_run(target.home(), &run_name(target, number)).await? {
        names.extend(runs.pop().map(|earlier| earlier.name().to_owned()));
        runs.push(run);
        number += 1;
    }
    for name in names {
        runs.extend(store.get_run(target.home(), &name).await?);
    }
    runs.retain(|run| store.is_signed(run));
    Ok(StoredRuns { runs, free_number: number })
}

/// Marks the target and sets the states before the author's command returns, so that their next one finds them.
async fn follow_up(store: &Store, run: &MaintenanceRun, stored: &StoredRuns, old: &Value, warnings: &mut Vec<String>) {
    let is_replaced = |other: &&MaintenanceRun| run.spec.replaces.as_ref().is_some_and(|old| old.run == other.name());
    if let Some(replaced) = stored.runs.iter().find(is_replaced).filter(|other| other.progress().outcome.is_none()) {
        let ended = store.update_run(replaced, enqueue::superseded(replaced, run, now())).await;
        ended.err().filter(|error| !error.is_stale()).inspect(|error| Failure::SupersedeRun.report(error));
    }
    let mut marked = None;
    if let Some(author) = store.as_author(run).filter(|_| enqueue::marks_at_once(run)) {
        match mark_target(&author, run, old).await {
            Ok(target) => marked = target,
            Err(error) => {
                Failure::WriteTarget.report(format!("Mark: {error}"));
                warnings.push(wording::unmarked_warning(run, &error));
            }
        }
    }
    if run.status.is_none() {
        if marked.is_none() {
            store.index.new_targets.put(run, old);
        }
        let written = store.update_run(run, enqueue::first_status(run, marked.as_ref())).await;
        written.err().filter(|error| !error.is_stale()).inspect(|error| Failure::FirstStatus.report(error));
    }
}

/// Gives the target with its marks, unless it is gone.
async fn mark_target(author: &ImpersonatedClient, run: &MaintenanceRun, seen: &Value) -> ApiResult<Option<Value>> {
    let mut live = seen.clone();
    let mut tries = 0;
    loop {
        let Some(write) = mark(run, &live) else { return Ok(Some(live)) };
        tries += 1;
        match author.call(&Call::Write(write), false).await {
            Err(error) if error.is_stale() && tries < MARK_TRIES => match author.read().await? {
                Some(changed) => live = changed,
                None => return Ok(None),
            },
            written => return written.map(Some),
        }
    }
}
