//! Reading windows, and editing them without losing anybody else's edit.

use futures::future::try_join_all;
use kube::{
    api::{DeleteParams, GetParams, Patch},
    core::Request,
};
use maint_core::{
    api::{ENFORCED, MaintenanceRecord, MaintenanceWindow, NamespacedMaintenanceWindow, WindowSpec, split_window_key},
    problem::nearest,
};
use serde_json::{Value, json};

use super::{ATTEMPTS, Cluster, Settled, adopted, patch_params, post_params};
use crate::{
    failure::{ErrorKind, Failure, Result, readable},
    view::Window,
};

/// A window before and after a write.
pub struct Edit {
    pub before: Option<Window>,
    pub after: Window,
}

impl Edit {
    pub fn is_change(&self) -> bool {
        self.before.as_ref().is_none_or(|before| before.stored.spec != self.after.stored.spec)
    }
}

/// The window of that name, or all.
pub fn pick(mut windows: Vec<Window>, name: Option<&str>) -> Result<Vec<Window>> {
    let Some(name) = name else { return Ok(windows) };
    if windows.iter().all(|window| window.name() != name) {
        let hint = nearest(name, windows.iter().map(Window::name)).map(|name| format!("; did you mean {name}?"));
        return Err(Failure::Input(format!("there is no maintenance window {name:?}{}", hint.unwrap_or_default())));
    }
    windows.retain(|window| window.name() == name);
    Ok(windows)
}

/// The window of that name, or else all that belong to `namespace`, or to the cluster.
pub fn pick_owned(mut windows: Vec<Window>, name: Option<&str>, namespace: Option<&str>) -> Result<Vec<Window>> {
    windows.retain(|window| name.is_some() || window.policy.namespace() == namespace);
    pick(windows, name)
}

/// The collection that has the window with this key, and its name there.
fn locate(key: &str) -> (Request, &str) {
    let (namespace, name) = split_window_key(key);
    (Request::new(MaintenanceWindow::collection(namespace)), name)
}

impl Cluster {
    /// The cluster's in order of name, and then namespaces' own.
    pub async fn windows(&self) -> Result<Vec<Window>> {
        let own =
            self.list(&self.all::<MaintenanceWindow>()).await.map_err(|failure| self.or_not_installed(failure))?;
        let of_teams = self.list(&self.all::<NamespacedMaintenanceWindow>()).await?;
        Ok(own.into_iter().chain(of_teams.into_iter().map(|window| window.0)).map(Window::from).collect())
    }

    /// Gives each of `windows` its records in these namespaces; None stands for all.
    pub async fn add_records<'a>(
        &self,
        windows: &mut [Window],
        namespaces: impl IntoIterator<Item = Option<&'a str>>,
    ) -> Result<()> {
        let keeps_any = |Window { policy, .. }: &Window| {
            policy.halts_by_namespace || !policy.tools.is_empty() || !policy.unattended.rollbacks_for.is_zero()
        };
        if !windows.iter().any(keeps_any) {
            return Ok(());
        }
        let lists = namespaces
            .into_iter()
            .map(async |namespace| readable(self.list(&self.scoped::<MaintenanceRecord>(namespace)).await));
        for record in try_join_all(lists).await?.concat() {
            if let Some(window) = windows.iter_mut().find(|window| window.policy.uid == record.spec.window_uid) {
                window.records.push(record);
            }
        }
        Ok(())
    }

    /// [`Self::windows`] with their records in one namespace, or else in all that the user may read.
    pub async fn windows_with_records(&self, namespace: Option<&str>) -> Result<Vec<Window>> {
        let mut windows = self.windows().await?;
        self.add_records(&mut windows, [namespace]).await?;
        if namespace.is_none() && windows.iter().all(|window| window.records.is_empty()) {
            self.add_records(&mut windows, [Some(self.namespace())]).await?;
        }
        Ok(windows)
    }

    pub async fn window(&self, key: &str) -> Result<Option<Window>> {
        let (request, name) = locate(key);
        match self.send::<MaintenanceWindow>(request.get(name, &GetParams::default())).await {
            Err(failure) if failure.is_absent() => Ok(None),
            found => Ok(Some(found?.into())),
        }
    }

    /// Sends a JSON merge patch.
    pub async fn patch_window(&self, key: &str, patch: Value, dry_run: bool) -> Result<MaintenanceWindow> {
        let (request, name) = locate(key);
        self.send(request.patch(name, &patch_params(dry_run), &Patch::Merge(patch))).await
    }

    pub async fn delete_window(&self, key: &str) -> Result<()> {
        let (request, name) = locate(key);
        self.send::<Value>(request.delete(name, &DeleteParams::default())).await.map(drop)
    }

    async fn create_window(&self, window: &MaintenanceWindow, dry_run: bool) -> Result<MaintenanceWindow> {
        let body = json!(window.manifest()).to_string().into_bytes();
        let created = self.send(locate(&window.key()).0.create(&post_params(dry_run), body)).await;
        created.map_err(|failure| match &window.metadata.namespace {
            Some(name) if failure.is(ErrorKind::NotFound) => Failure::Input(format!("there is no namespace {name}")),
            _ => self.or_not_installed(failure),
        })
    }

    /// Stores the spec that `edit` makes of the window, which may not exist yet. If somebody else writes in between,
    /// `edit` is asked again. Only changed fields are sent, so those that this version does not know survive.
    pub async fn edit_window(
        &self,
        name: &str,
        dry_run: bool,
        edit: impl Fn(Option<&Window>) -> Result<WindowSpec>,
    ) -> Result<Edit> {
        for _ in 0..ATTEMPTS {
            let before = self.window(name).await?;
            let earlier = before.as_ref().map_or(&[][..], |window| &window.stored.spec.freezes);
            let wanted =
                Window::from(MaintenanceWindow::with_key(name, edit(before.as_ref())?.keeping_new_freezes(earlier)));
            if !wanted.policy.problems.is_empty() {
                return Err(Failure::problems(&format!("window {name}"), &wanted.policy.problems));
            }
            let written = match &before {
                Some(same) if same.stored.spec == wanted.stored.spec => Ok(same.stored.clone()),
                Some(Window { stored, .. }) => {
                    let spec = merge_patch(&json!(stored.spec), &json!(wanted.stored.spec));
                    let mut patch =
                        json!({"metadata": {"resourceVersion": stored.metadata.resource_version}, "spec": spec});
                    if let Some(entries) = adopted(&stored.metadata) {
                        patch["metadata"]["managedFields"] = json!(entries);
                    }
                    self.patch_window(name, patch, dry_run).await
                }
                None => self.create_window(&wanted.stored, dry_run).await,
            };
            match written {
                Err(failure) if failure.is(ErrorKind::Conflict) || failure.is_absent() => {}
                written => return Ok(Edit { before, after: written?.into() }),
            }
        }
        Err(Failure::Cluster(format!("window {name} keeps changing, so nothing was written; try again")))
    }

    /// Waits until the webhook goes by this generation of the window, or a later one.
    pub async fn await_enforcement(&self, written: &Window) -> Result<Settled<Window>> {
        let is_enforced = |window: &Window| {
            let observed = window.stored.status.as_ref().and_then(|status| status.observed_generation);
            observed >= written.stored.metadata.generation
                && window.stored.condition(ENFORCED).is_some_and(|condition| condition.status == "True")
        };
        let deleted = || Failure::Cluster(format!("somebody has just deleted window {}", written.name()));
        self.settle(async || Ok(Some(self.window(written.name()).await?.ok_or_else(deleted)?).filter(is_enforced)))
            .await
    }

    /// As [`Self::await_enforcement`], for an edit that is worth having even while nothing acts on it.
    pub async fn enforced_or_warn(&self, written: Window) -> Result<Window> {
        match self.await_enforcement(&written).await? {
            Settled::Done(window) => Ok(window),
            Settled::Pending(why) => {
                let doctor = self.kubectl.command("maint doctor");
                self.warn(format!("the edit is stored, but not in force yet: {why}. To find out why: {doctor}"));
                Ok(written)
            }
        }
    }
}

/// The JSON merge patch that turns `old` into `new`.
fn merge_patch(old: &Value, new: &Value) -> Value {
    let Some((old, new)) = old.as_object().zip(new.as_object()) else { return new.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    changed
        .map(|(key, value)| (key.clone(), merge_patch(old.get(key).unwrap_or(&Value::Null), value)))
        .chain(removed)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_names_only_what_changes() {
        let old = json!({"same": 1, "gone": 2, "map": {"a": "1", "b": "2"}, "list": [1, 2]});
        let new = json!({"same": 1, "map": {"b": "2", "c": "3"}, "list": [1]});
        assert_eq!(merge_patch(&old, &new), json!({"gone": null, "map": {"a": null, "c": "3"}, "list": [1]}));
    }
}
