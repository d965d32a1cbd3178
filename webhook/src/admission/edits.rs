//! Notes who has edited, frozen or resumed a window, held a run, or ended an override. Only admission knows who that was.

use std::{sync::Arc, time::Duration};

use maint_core::{
    api::{FreezeAuthor, MaintenanceWindow, Span},
    index::Index,
    policy::Policy,
    report::{history, notices},
    review::Review,
    text::shorten,
};
use tokio::time::Instant;
use tracing::Instrument;

use super::deferred::{DeferredWrites, Job};
use crate::{clock::now, metrics::Failure, store::Store};

/// The longest that other webhooks can hold the edit up.
const LANDS_WITHIN: Duration = Duration::from_secs(30);

/// The edit may still be refused, so it is noted only once it has landed.
pub fn record(store: &Store, deferred: &DeferredWrites, review: &Review<'_>) {
    let (user, at) = (&review.author.username, now());
    let mut entries = history::of_resume(&store.index.read(), review, user, at);
    match review.target.resource.as_str() {
        "maintenanceruns" => entries.extend(history::of_hold(&store.index.read(), review, user, at)),
        "maintenanceoverrides" => {
            let found = review.old_object().and_then(|object| serde_json::from_value(object).ok());
            entries.extend(found.and_then(|found| history::of_ended_override(&found, user, at)));
        }
        "maintenancerecords" => {}
        _ => record_window(store, deferred, review),
    }
    if entries.is_empty() {
        return;
    }
    let (store, edit) = (store.clone(), history::Edit::of(review));
    tokio::spawn(async move {
        let has_landed = |index: &Index| edit.has_landed(index).then_some(());
        if store.index.wait(Instant::now() + LANDS_WITHIN, has_landed).await.is_some() {
            store.index.history.add(entries);
        }
    });
}

fn record_window(store: &Store, deferred: &DeferredWrites, review: &Review<'_>) {
    let read = |object| {
        let window: MaintenanceWindow = serde_json::from_value(object).ok()?;
        Some(MaintenanceWindow { spec: window.spec.with_kept_freezes(), ..window })
    };
    let (old, new) = (review.old_object().and_then(read), review.object().and_then(read));
    if old.as_ref().map(|old| &old.spec) == new.as_ref().map(|new| &new.spec) {
        return;
    }
    let user = shorten(&review.author.username, 253);
    let (store, deferred, at) = (store.clone(), deferred.clone(), now());
    let note = async move {
        let entries = history::of_window(old.as_ref(), new.as_ref(), &user, at);
        let Some(new) = new else {
            await_deletion(&store, old.as_ref()?).await?;
            store.index.history.add(entries);
            return Some(());
        };
        let policy = await_edit(&store, &new).await?;
        store.index.history.add(entries);
        let is_new = |freeze: &&Span| old.as_ref().is_none_or(|old| !old.spec.freezes.contains(freeze));
        let edited = Policy::read(&new);
        for notice in old.iter().flat_map(|old| notices::of_edit(&old.spec, &new, &user, at)) {
            notices::record(&edited, notice)
                .into_iter()
                .for_each(|record| deferred.add(Job::Remember(Box::new(record))));
        }
        let added: Vec<String> = new.spec.freezes.iter().filter(is_new).map(Span::id).collect();
        if !added.is_empty() {
            note_freezes(&store, &policy, &added, &user).await;
        }
        Some(())
    };
    tokio::spawn(note.in_current_span());
}

async fn await_deletion(store: &Store, old: &MaintenanceWindow) -> Option<()> {
    let key = old.key();
    let is_there = |known: &&Arc<MaintenanceWindow>| {
        known.metadata.uid == old.metadata.uid && known.metadata.deletion_timestamp.is_none()
    };
    let is_gone = |index: &Index| index.windows.get(&key).filter(is_there).is_none().then_some(());
    store.index.wait(Instant::now() + LANDS_WITHIN, is_gone).await
}

/// The window's policy, once `new` has been stored. None if it has not.
async fn await_edit(store: &Store, new: &MaintenanceWindow) -> Option<Arc<Policy>> {
    let edited = Policy::read(new);
    let has_landed = |policy: &&Arc<Policy>| policy.uid == edited.uid && policy.generation >= edited.generation;
    let find = |index: &Index| index.windows.catalog().get(&edited.name).filter(has_landed).cloned();
    let policy = store.index.wait(Instant::now() + LANDS_WITHIN, find).await?;
    // Another edit may have taken that generation.
    let stored = store.get_window(&edited.name).await.ok();
    let is_ours =
        |stored: MaintenanceWindow| stored.metadata.generation != new.metadata.generation || stored.spec == new.spec;
    stored.is_none_or(is_ours).then_some(policy)
}

async fn note_freezes(store: &Store, policy: &Policy, freezes: &[String], user: &str) {
    let with_authors = |window: &MaintenanceWindow| {
        let mut window = window.clone();
        let authors = &mut window.status.get_or_insert_default().freeze_authors;
        authors.retain(|known| !freezes.contains(&known.freeze));
        authors.extend(freezes.iter().map(|freeze| FreezeAuthor { freeze: freeze.clone(), user: user.to_owned() }));
        Ok(window)
    };
    if let Err(error) = store.change_window(policy, with_authors).await {
        Failure::WriteWindowNote.report(format!("window {}: {error}", policy.name));
    }
}
