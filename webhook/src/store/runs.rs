//! Runs.

use http::Method;
use kube::Resource;
use maint_core::{
    api::{Action, MaintenanceRun, RunStatus},
    api_error::{ApiError, ErrorKind},
    queue::{intake::withdrawal::RunUpdate, run_status},
    report::{history, notices},
};
use serde_json::json;

use super::{Store, path, path_of};
use crate::{
    api::{ApiResult, ImpersonatedClient, JSON, MERGE_PATCH, Slim, optional, segment},
    metrics::METRICS,
};

fn parse(run: Slim<MaintenanceRun>) -> ApiResult<MaintenanceRun> {
    run.parse().map_err(|error| ApiError::new(ErrorKind::Unknown, &format!("a run cannot be read: {error}")))
}

impl Store {
    pub async fn get_run(&self, namespace: &str, name: &str) -> ApiResult<Option<MaintenanceRun>> {
        let found = self.send(Method::GET, &path::<MaintenanceRun>(Some(namespace), name), None).await;
        optional(found)?.map(parse).transpose()
    }

    pub fn is_signed(&self, run: &MaintenanceRun) -> bool {
        self.signer.verifies(run)
    }

    /// Call this only for a run that has our signature.
    pub fn as_author(&self, run: &MaintenanceRun) -> Option<ImpersonatedClient> {
        ImpersonatedClient::new(self.client.clone(), run, self.signer.reveal(&run.spec.author)?)
    }

    pub async fn sign_and_save(&self, mut run: MaintenanceRun) -> ApiResult<MaintenanceRun> {
        self.signer.sign(&mut run).map_err(|error| ApiError::new(ErrorKind::Refused, &error.to_string()))?;
        self.save_run(&run).await
    }

    /// Creates a run that has no UID yet, or else replaces the spec of this very version of it.
    pub async fn save_run(&self, run: &MaintenanceRun) -> ApiResult<MaintenanceRun> {
        let saved = if run.metadata.uid.is_none() {
            let path = MaintenanceRun::url_path(&(), Some(&segment(run.spec.target.home())));
            self.send(Method::POST, &path, Some((JSON, &json!(run)))).await
        } else {
            let patch = json!([
                {"op": "replace", "path": "/metadata/resourceVersion", "value": run.version()},
                {"op": "replace", "path": "/spec", "value": run.spec},
            ]);
            self.send(Method::PATCH, &path_of(run), Some(("application/json-patch+json", &patch))).await
        };
        Ok(self.remember(parse(saved?)?))
    }

    pub async fn update_run(&self, run: &MaintenanceRun, update: RunUpdate) -> ApiResult<MaintenanceRun> {
        match update {
            RunUpdate::Status(status) => self.put_run_status(run, *status).await,
            RunUpdate::Patch(patch) => {
                Ok(self.remember(parse(self.send(Method::PATCH, &path_of(run), Some((MERGE_PATCH, &patch))).await?)?))
            }
        }
    }

    /// Also tells of a new state. The status of a deleted run is kept in the index alone.
    pub async fn put_run_status(&self, run: &MaintenanceRun, status: RunStatus) -> ApiResult<MaintenanceRun> {
        let is_deleted = self.index.read().runs.get(run.uid()).is_some_and(|entry| entry.deleted_at.is_some());
        let stored = if is_deleted {
            MaintenanceRun { status: Some(status), ..run.clone() }
        } else {
            match self.put_status(run, &status).await {
                Err(error) if error.is_too_large() => return self.deflate(run).await.and(Err(error)),
                stored => parse(stored?)?,
            }
        };
        if let Some(state) = run_status::reached(run.progress(), stored.progress()) {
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
        self.index.history.add_for_run(history::of_run(run, action, crate::clock::now()));
    }

    /// A run that users have filled with metadata until etcd takes no more could never end, nor free its slots.
    async fn deflate(&self, run: &MaintenanceRun) -> ApiResult<()> {
        let patch = json!({"metadata": {"labels": null, "finalizers": null, "ownerReferences": null}});
        self.send::<MaintenanceRun>(Method::PATCH, &path_of(run), Some((MERGE_PATCH, &patch))).await.map(drop)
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
