//! What a replica does with the requests of Argo CD and Flux.

use chrono::TimeDelta;
use maint_core::{
    admission::{Caller, Cause, Decision, Effect, Facts, Need, RecordUpdate, RecordWrite, ToolPart, judge},
    api::MaintenanceRun,
    api_error::ErrorKind,
    index::naming::run_name,
    machine::RunState,
    queue::intake::{enqueue, syncs::SyncRequest, withdrawal::Withdrawal},
    review::Review,
    time::Time,
};

use super::{
    api::{Answer, error},
    history::World,
    replica::Replica,
};

const DENIED: &str = "admission webhook \"window.kubemaint.dev\" denied the request";

impl Replica {
    /// A request of the sync `name`.
    pub async fn admit_tool(&self, name: &str, review: &Review<'_>) -> Result<(), String> {
        let sent = self.world.with(|world| world.api.now);
        let answer = self.answer_tool(name, review).await;
        self.world.with(|World { api, promises, .. }| {
            // The API server stops waiting.
            let answer = answer.and_then(|it| {
                if api.now - sent < TimeDelta::seconds(10) { Ok(it) } else { error(ErrorKind::TimedOut) }
            });
            if answer.is_err() {
                promises.syncs.met_a_fault(name);
            }
            if answer == Ok(true) { Ok(()) } else { Err(DENIED.to_owned()) }
        })
    }

    async fn answer_tool(&self, name: &str, review: &Review<'_>) -> Answer<bool> {
        let mut facts = Facts { has_turn: true, ..Facts::default() };
        let (mut now, sent) = (self.now(), self.world.with(|world| world.api.now));
        self.watch([sent - TimeDelta::seconds(5); 3]);
        let judgement = loop {
            let judged = judge(&self.index.borrow(), review, Caller::ApiServer, &facts, now);
            match judged {
                Ok(judgement) => break judgement,
                Err(Need::Author) => facts.is_author_named = Some(true),
                // The wait is taken to be long enough.
                Err(Need::Record) => {
                    self.watch([Time::default(), Time::default(), self.world.with(|world| world.api.now)]);
                    facts.has_awaited_record = true;
                }
                Err(Need::StoredRecord { name, .. }) => {
                    self.world.read(|_| ()).await?;
                    self.watch([Time::default(), Time::default(), self.world.with(|world| world.api.now)]);
                    facts.read_records.push(name);
                }
                Err(Need::Run { name, .. }) => facts.run = Some(self.get_run(&name).await?),
                Err(Need::Slots(windows, claim)) => facts.reservation = Some(self.reserve(windows, *claim).await?),
                Err(other) => unreachable!("{other:?}"),
            }
            if facts.reservation.is_none() {
                now = self.now();
            }
        };
        let is_admitted = matches!(judgement.decision, Decision::Admit);
        self.world.with(|world| {
            let holds: Vec<_> = judgement.verdict.holds.iter().map(|hold| hold.cause).collect();
            let (object, dry_run, guards) = (review.target.reference(), review.dry_run, judgement.verdict.guards.len());
            world.trace(|| format!("{name} asks for {object}, dry run {dry_run}: {guards} judge, held by {holds:?}"));
        });
        self.world.with(|World { promises, setup, .. }| {
            if judgement.verdict.holds.iter().any(|hold| hold.cause == Cause::Turn) {
                promises.note("sync: a retry waited for its turn");
            }
            if is_admitted && !judgement.verdict.guards.is_empty() {
                promises.syncs.judged(name, now, setup);
            }
        });
        for effect in judgement.effects {
            let stored = match effect {
                Effect::EnqueueSync(request) => self.enqueue_sync(&request).await,
                Effect::FollowPart(part) => Ok(self.follow_part(&part, review).await?),
                Effect::Follow(run) => self.save_run(*run, None).await.map(|_| self.catch_up()),
                Effect::Advance(update) => self.advance(&update).await,
                Effect::Settle(run) => self.settle(&run).await,
                _ => Ok(()),
            };
            if stored.is_err() {
                self.world.with(|world| world.promises.syncs.met_a_fault(name));
            }
        }
        Ok(is_admitted)
    }

    /// A replica waits for the run that it has made.
    fn catch_up(&self) {
        self.watch([Time::default(), self.world.with(|world| world.api.now), Time::default()]);
    }

    async fn enqueue_sync(&self, request: &SyncRequest) -> Answer<()> {
        let known = request.known_run(&self.index.borrow()).map(|run| run.name().to_owned());
        let mut found = match known {
            Some(name) => self.get_run(&name).await?.filter(|run| request.may_join(run)),
            None => None,
        };
        let mut number = enqueue::first_number(&self.index.borrow(), &request.target());
        while found.is_none()
            && let Some(run) = self.get_run(&run_name(&request.target(), number)).await?
        {
            found = Some(run).filter(|run| request.may_join(run));
            number += 1;
        }
        let run = match found {
            Some(run) => run,
            None => self.save_run(request.new_run(number, self.now()), None).await?,
        };
        self.catch_up();
        match request.commit_update(&run).or_else(|| run.status.is_none().then(|| enqueue::first_status(&run, None))) {
            Some(update) => self.update_run(&run, update).await.map(drop),
            None => Ok(()),
        }
    }

    async fn follow_part(&self, part: &ToolPart, review: &Review<'_>) -> Answer<()> {
        loop {
            let stored = self.get_run(part.run.name()).await?;
            let added = part.added_to(&self.index.borrow(), stored.as_ref(), review, self.now());
            let Ok(added) = added else {
                self.world.with(|world| world.promises.note("sync: its turn ended under a request"));
                return error(ErrorKind::Refused);
            };
            let Some(mut run) = added else { return Ok(()) };
            run.metadata.generation = run.metadata.generation.map(|n| n + 1);
            match self.save_run(run, None).await {
                Err(error) if error.is_stale() => {}
                saved => return saved.map(drop),
            }
        }
    }

    async fn advance(&self, update: &RecordUpdate) -> Answer<()> {
        let name = update.record_name();
        let stored = self.world.read(|api| api.records.objects.get(&name).cloned()).await?;
        match update.write(stored.as_ref(), self.now()) {
            Some(RecordWrite::Put(record)) => self.world.write(|world| world.api.put_record(*record).map(drop)).await?,
            Some(RecordWrite::Delete) => {
                self.world
                    .write(move |World { api, .. }| {
                        api.records.delete(&name, api.now);
                        Ok(())
                    })
                    .await?
            }
            None => {}
        }
        self.watch([Time::default(), Time::default(), self.world.with(|world| world.api.now)]);
        Ok(())
    }

    async fn settle(&self, known: &MaintenanceRun) -> Answer<()> {
        let Some(run) = self.get_run(known.name()).await?.filter(|run| run.state() == RunState::Queued) else {
            return Ok(());
        };
        self.update_run(&run, Withdrawal::TakenBack("nothing is left".into()).update(&run)).await.map(drop)
    }
}
