//! Records of changes that were denied and not queued, written off the request's path.

use std::collections::HashMap;

use maint_core::{
    admission::{
        NotQueued, Verdict, gitops,
        records::{
            BLOCKED_RECORD_EVERY, BlockedWrite, blocked_name, blocked_record, blocked_write, has_been_woken,
            unblocked_targets, wake_record,
        },
    },
    api::{Author, MaintenanceRun, Target},
    index::Index,
    queue::intake::enqueue::first_status,
    review::Review,
    time::Time,
};
use tokio::sync::mpsc;

use super::helm_releases;
use crate::{api::ApiResult, clock::now, metrics::Failure, store::Store, tasks::Tasks};

enum Job {
    Record(Box<MaintenanceRun>),
    /// The record of a Helm Secret, which gives way to that of its HelmRelease if there is one.
    RecordHelmRelease {
        record: Box<MaintenanceRun>,
        user: Author,
        release: String,
    },
    Clear(Box<Target>),
}

/// Takes jobs without waiting. When too many pile up they are dropped: the tool's next try brings another.
pub struct BlockedRunWriter(mpsc::Sender<Job>);

impl BlockedRunWriter {
    pub fn start(store: Store, tasks: &mut Tasks) -> Self {
        let (sender, jobs) = mpsc::channel(512);
        tasks.spawn(run(store, jobs));
        Self(sender)
    }

    /// For a request that was denied and not queued.
    pub fn record(&self, index: &Index, review: &Review, verdict: &Verdict, why: &NotQueued, now: Time) {
        // A held Kustomization sends nothing but dry runs. No other dry run leaves a trace.
        if review.dry_run && !(gitops::holds_dry_run(review, verdict) && gitops::sender(index, review).is_some()) {
            return;
        }
        let Some(record) = blocked_record(index, review, verdict, why, now).map(Box::new) else { return };
        self.send(match gitops::held_helm_release(review, verdict) {
            Some(release) => Job::RecordHelmRelease { record, user: review.author.clone(), release },
            None => Job::Record(record),
        });
    }

    /// For an admitted request: neither its target nor its sender waits any longer.
    pub fn clear(&self, index: &Index, review: &Review) {
        let by_release = || gitops::recorded_helm_release(index, review.target.home(), &gitops::helm_release(review)?);
        let sender = gitops::sender(index, review).or_else(by_release).map(|sender| sender.target);
        unblocked_targets(review).chain(sender).for_each(|target| self.clear_target(target));
    }

    /// For a report that an Application or a Kustomization has nothing left to deploy.
    pub fn clear_settled(&self, index: &Index, review: &Review) {
        gitops::settled_targets(index, review).into_iter().for_each(|target| self.clear_target(target));
    }

    fn clear_target(&self, target: Target) {
        self.send(Job::Clear(Box::new(Target { labels: Default::default(), ..target })));
    }

    fn send(&self, job: Job) {
        if self.0.try_send(job).is_err() {
            Failure::DropBlockedRecord.report("too many records are waiting to be written");
        }
    }
}

async fn run(store: Store, mut jobs: mpsc::Receiver<Job>) -> anyhow::Result<()> {
    // The records that were written lately, which the index may not show yet.
    let mut recent: HashMap<String, Time> = HashMap::new();
    while let Some(job) = jobs.recv().await {
        let at = now();
        recent.retain(|_, written| at - *written < BLOCKED_RECORD_EVERY);
        let result = match job {
            Job::Clear(target) if has_been_woken(&store.index.read(), &target) => Ok(()),
            Job::Clear(target) => {
                let name = blocked_name(&target);
                let is_known = store
                    .index
                    .read()
                    .runs
                    .of(&target)
                    .iter()
                    .any(|entry| entry.run.name() == name && entry.deleted_at.is_none());
                if recent.remove(&target.key()).is_some() || is_known { delete(&store, &target).await } else { Ok(()) }
            }
            Job::Record(record) => record_once(&store, *record, &mut recent).await,
            Job::RecordHelmRelease { record, user, release } => {
                let record = match helm_releases::find(&store, &record, &user, &release).await {
                    Some(sender) => wake_record(*record, sender, &user),
                    None => *record,
                };
                record_once(&store, record, &mut recent).await
            }
        };
        result.err().filter(|error| !error.is_stale()).inspect(|error| Failure::WriteBlockedRecord.report(error));
    }
    Ok(())
}

async fn record_once(store: &Store, record: MaintenanceRun, recent: &mut HashMap<String, Time>) -> ApiResult<()> {
    let key = record.spec.target.key();
    if recent.contains_key(&key) && !has_been_woken(&store.index.read(), &record.spec.target) {
        return Ok(());
    }
    let Some(write) = blocked_write(&store.index.read(), record) else { return Ok(()) };
    recent.insert(key, now());
    save(store, write).await
}

async fn delete(store: &Store, target: &Target) -> ApiResult<()> {
    let mut record = MaintenanceRun::new(&blocked_name(target), Default::default());
    record.metadata.namespace = Some(target.home().to_owned());
    store.delete(&record).await
}

async fn save(store: &Store, BlockedWrite { record, deletes_earlier }: BlockedWrite) -> ApiResult<()> {
    if deletes_earlier {
        delete(store, &record.spec.target).await?;
    }
    // Only a wake-up is ever done as the author of a record.
    let stored =
        if record.spec.wake.is_some() { store.sign_and_save(record).await? } else { store.save_run(&record).await? };
    store.update_run(&stored, first_status(&stored, None)).await.map(drop)
}
