//! Puts what the recorder has seen into the status of windows, off the request's path and many at a time.

use std::{collections::BTreeMap, sync::Arc};

use maint_core::{
    admission::rollbacks,
    api::{FreezeAuthor, MaintenanceWindow, Notice, ReversibleChange},
    policy::Policy,
    report::notices,
};
use tokio::sync::mpsc;

use crate::{metrics::Failure, store::Store, tasks::Tasks};

const MOST_WAITING: usize = 2048;

#[derive(Clone)]
pub enum Note {
    Change(ReversibleChange),
    Notice(Box<Notice>),
    Freeze(FreezeAuthor),
}

#[derive(Clone)]
pub struct WindowNotes(mpsc::Sender<(Arc<Policy>, Note)>);

impl WindowNotes {
    pub fn start(store: Store, tasks: &mut Tasks) -> Self {
        let (sender, mut waiting) = mpsc::channel::<(Arc<Policy>, Note)>(MOST_WAITING);
        tasks.spawn(async move {
            let mut batch = Vec::new();
            while waiting.recv_many(&mut batch, MOST_WAITING).await > 0 {
                let mut by_window: BTreeMap<String, (Arc<Policy>, Vec<Note>)> = BTreeMap::new();
                for (policy, note) in batch.drain(..) {
                    by_window.entry(policy.name.clone()).or_insert((policy, Vec::new())).1.push(note);
                }
                for (policy, notes) in by_window.into_values() {
                    write(&store, &policy, &notes).await;
                }
            }
            std::future::pending().await
        });
        Self(sender)
    }

    pub fn add(&self, policy: Arc<Policy>, note: Note) {
        if self.0.try_send((policy, note)).is_err() {
            Failure::WriteWindowNote.report("too many notes are waiting to be written");
        }
    }
}

async fn write(store: &Store, policy: &Policy, notes: &[Note]) {
    let with_notes = |window: &MaintenanceWindow| {
        let mut window = window.clone();
        let status = window.status.get_or_insert_default();
        for note in notes.iter().cloned() {
            match note {
                Note::Change(change) => rollbacks::add_record(status, change),
                Note::Notice(notice) => notices::add_to_status(status, *notice),
                Note::Freeze(author) => {
                    status.freeze_authors.retain(|known| known.freeze != author.freeze);
                    status.freeze_authors.push(author);
                }
            }
        }
        Ok(window)
    };
    match store.change_window(policy, with_notes).await {
        Ok(None) => {}
        Ok(Some(_)) => Failure::WriteWindowNote.report(format!("window {} is gone, or keeps changing", policy.name)),
        Err(error) => Failure::WriteWindowNote.report(format!("window {}: {error}", policy.name)),
    }
}
