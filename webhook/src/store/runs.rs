//! Runs.

use maint_core::{
    api::{Action, MaintenanceRun, RunStatus, migrate},
    api_error::{ApiError, ErrorKind},
    machine::RunState,
    queue::{intake::withdrawal::RunUpdate, run_status},
    report::{history, notices},
};
use serde_json::json;

use super::Store;
use crate::{
    api::{ApiResult, ImpersonatedClient, Slim, optional},
    metrics::METRICS,
};

fn parse(run: Slim<MaintenanceRun>) -> ApiResult<MaintenanceRun> {
    run.parse()
        .map(migrate::run)
        .map_err(|error| ApiError::new(ErrorKind::Unknown, &format!("a run cannot be read: {error}")))
}

impl Store {
    pub async fn get_run(&self, namespace: &str, name: &str) -> ApiResult<Option<MaintenanceRun>> {
        let found = self.get(Some(namespace), name).await;
        optional(found)?.map(parse).transpose()
    }

    pub fn is_signed(&self, run: &MaintenanceRun) -> bool {
        run.is_signed(&*self.signer)
    }

    /// Call this only for a run that has our signature.
    pub fn as_author(&self, run: &MaintenanceRun) -> Option<ImpersonatedClient> {
        ImpersonatedClient::new(
            self.client.clone(),
            run,
            self.index.reach().identity(self.signer.reveal(&run.spec.author)?),
        )
    }

    /// For a run that has just been given its author, whose `extra` is in the clear.
    pub async fn encrypt_and_save(&self, mut run: MaintenanceRun) -> ApiResult<MaintenanceRun> {
        let encrypted = self.signer.encrypt(&mut run.spec.author);
        encrypted.map_err(|error| ApiError::new(ErrorKind::Refused, &error.to_string()))?;
        self.save_run(run).await
    }

    /// Signs and creates a run that has no UID yet, or else replaces the spec of this very version of it. A stored run
    /// must have had our signature.
    pub async fn save_run(&self, mut run: MaintenanceRun) -> ApiResult<MaintenanceRun> {
        // Today's signature counts only together with that of the status.
        if let Some(status) = run.status.clone().filter(|status| status.signature.is_empty()) {
            run.metadata = self.put_run_status(&run, status, true).await?.metadata;
        }
        run.sign(&*self.signer);
        let saved =
            if run.metadata.uid.is_none() { self.create(&run).await } else { self.put_spec(&run, &run.spec).await };
        Ok(self.remember(parse(saved?)?))
    }

    /// Call this only for a run that has our signature.
    pub async fn update_run(&self, run: &MaintenanceRun, update: RunUpdate) -> ApiResult<MaintenanceRun> {
        match update {
            RunUpdate::Status(status) => self.put_run_status(run, *status, true).await,
            RunUpdate::Spec(run) => self.save_run(*run).await,
            RunUpdate::Patch(patch) => Ok(self.remember(parse(self.merge(run, &patch).await?)?)),
        }
    }

    /// Also tells of a new state. The status of a deleted run is kept in the index alone.
    ///
    /// `is_signed` says that `run` has our signature. The status of any other gets none, or we would vouch for a forgery.
    pub async fn put_run_status(
        &self,
        run: &MaintenanceRun,
        status: RunStatus,
        is_signed: bool,
    ) -> ApiResult<MaintenanceRun> {
        let status = if is_signed {
            run.signed_status(status, &*self.signer)
        } else {
            RunStatus { signature: String::new(), ..status }
        };
        let is_deleted = self.index.read().runs.get(run.uid()).is_some_and(|entry| entry.deleted_at.is_some());
        let stored = if is_deleted {
            MaintenanceRun { status: Some(status), ..run.clone() }
        } else {
            match self.put_status(run, &status).await {
                Err(error) if error.is_too_large() => return self.deflate(run).await.and(Err(error)),
                stored => parse(stored?)?,
            }
        };
        let is_news = |state: &RunState| *state != RunState::Queued || !run.starts_at_once();
        if let Some(state) = run_status::reached(run.progress(), stored.progress()).filter(is_news) {
            tracing::info!(run = stored.key(), state = state.to_string(), author = stored.spec.author.username, "run");
            self.run_event(&stored, state);
            self.add_to_history(&stored, state.into());
            METRICS.run_reached(state);
        }
        if let Some(rollback) =
            stored.progress().rollback.as_ref().filter(|_| stored.progress().rolled_back && !run.progress().rolled_back)
        {
            tracing::info!(run = stored.key(), author = stored.spec.author.username, "rolled back");
            let message = format!("run {} was rolled back: {}", stored.name(), rollback.cause);
            self.add_to_history(&stored, Action::RolledBack);
            self.rollback_event(&stored.spec.target, stored.uid(), &message);
        }
        if let Some(missed) =
            notices::of_missed_opening(&stored).filter(|_| stored.progress().missed != run.progress().missed)
        {
            tracing::warn!(run = stored.key(), "{}", missed.reason);
            self.index.history.add_for_run(missed.into());
        }
        Ok(self.remember(stored))
    }

    fn add_to_history(&self, run: &MaintenanceRun, action: Action) {
        if !run.was_turned_back() {
            self.index.history.add_for_run(history::of_run(run, action, crate::clock::now()));
        }
    }

    /// A run that users have filled with metadata until etcd takes no more could never end, nor free its slots.
    async fn deflate(&self, run: &MaintenanceRun) -> ApiResult<()> {
        let patch = json!({"metadata": {"labels": null, "finalizers": null, "ownerReferences": null}});
        self.merge(run, &patch).await.map(drop)
    }

    /// Puts a run that has just been read or written into the index, if that knows of it.
    pub fn remember(&self, run: MaintenanceRun) -> MaintenanceRun {
        self.index.write(|index| {
            let catalog = index.windows.catalog().clone();
            index.runs.refresh(run.clone(), &catalog);
        });
        run
    }
}
