//! Histories of a small cluster, each drawn from a seed: two replicas that may both lead, authors who race, clocks that
//! jump, watches that lag, requests that fail, and a crash between any two requests.
//!
//! `make simulate` plays 10,000 of them, and `SEEDS=5000..6000` picks others. A single seed prints its history.

mod admission;
mod api;
mod history;
mod hooks;
mod notices;
mod objects;
mod order;
mod promises;

mod releases;
mod replica;
mod senders;
mod syncs;
mod themes;
mod tool_admission;
mod tools;
mod users;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    panic, thread,
};

use maint_core::time::Time;
use parking_lot::Mutex;

/// Each of these must happen in 10,000 histories, or the simulation has stopped reaching what it is there to test.
const MUST_HAPPEN: &[&str] = &[
    "Succeeded",
    "Failed",
    "Superseded",
    "Cancelled",
    "Conflicted",
    "fence",
    "RolledBack",
    "SoakFailed",
    "RollbackFailed",
    "Abandoned",
    "a gate held a run",
    "a run passed a held one",
    "a write outlived its sender",
    "a run was started after a failure",
    "two leaders wanted one slot",
    "a run passed a broken one",
    "a window was replaced under a run in progress",
    "a queue outlasted an invalid window",
    "a direct change took a slot",
    "a supervised change was undone",
    "a supervised change never landed",
    "a gate held a direct change",
    "a namespace was halted",
    "an unknown caller was denied",
    "an author who is not named got no run",
    "a notice was sent twice",
    "an override started a run",
    "a team's window held a run",
    "a release went live and was undone",
    "a lying payload was refused",
    "a lying payload was queued",
    "release: RolledOut",
    "release: it went in at once",
    "release: NotAdmitted",
    "release: Outdated",
    "release: it made way for the next",
    "release: an undo passed a closed window",
    "release: an undo succeeded",
    "release: its hooks were skipped",
    "release: what a pod names was kept",
    "release: sent again after HookFailed",
    "release: sent again after TimedOut",
    "release: sent again after PartlyWritten",
    "release: sent again after SoakFailed",
    "release: sent again after FieldChanged",
    "release: sent again after RollbackFailed",
    "release: a Job that never ran was made again",
    "release: FieldChanged",
    "release: LaterChange",
    "release: Refused",
    "release: PartlyWritten",
    "release: TimedOut",
    "release: TargetDeleted",
    "release: Abandoned",
    "release: HookFailed",
    "release: an earlier hook was deleted",
    "release: a hook that never started was deleted",
    "release: it pruned",
    "release: SoakFailed",
    "release: RolledBack",
    "release: RollbackFailed",
    "release: a part could not be undone",
    "release: somebody's later edit stayed",
    "release: somebody created an object first",
    "sync: Replay Succeeded",
    "sync: Replay Failed",
    "sync: Replay Cancelled",
    "sync: Direct Succeeded",
    "sync: Direct Failed",
    "sync: a retry waited for its turn",
    "sync: it finished past a closing",
    "order: it kept its date",
    "order: it followed another",
    "order: its link was carried over",
    "order: a failure cancelled it",
    "order: an undo cancelled it",
];

fn second(n: i64) -> Time {
    Time::from_timestamp(1_800_000_000 + n, 0).unwrap()
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SEEDS") else { return 0..100 };
    let (first, end) = text.split_once("..").expect("SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

/// Every other seed also has a history in which Argo CD and Flux deploy, and the others one of dates and links.
fn play_both(seed: u64, is_traced: bool) -> BTreeSet<String> {
    let mut happened = history::play(seed, is_traced);
    if seed % 4 < 2 {
        happened.extend(themes::play_syncs(seed, is_traced));
    } else {
        happened.extend(themes::play_order(seed, is_traced));
    }
    happened
}

#[test]
fn every_history_keeps_the_promises_and_every_run_ends() {
    let seeds = seeds();
    let is_traced = seeds.end - seeds.start == 1;
    let (happened, broken) = (Mutex::new(BTreeMap::<String, u64>::new()), Mutex::new(Vec::new()));
    let play = |parity: u64| {
        for seed in seeds.clone().filter(|seed| seed % 2 == parity).take_while(|_| broken.lock().len() < 10) {
            match panic::catch_unwind(|| play_both(seed, is_traced)) {
                Ok(played) => played.into_iter().for_each(|what| *happened.lock().entry(what).or_default() += 1),
                Err(_) => broken.lock().push(format!("make simulate SEEDS={seed}..{}", seed + 1)),
            }
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| play(0));
        play(1);
    });
    let (happened, broken) = (happened.into_inner(), broken.into_inner());
    assert!(broken.is_empty(), "promises were broken; to see how: {broken:#?}");
    println!("histories in which it happened: {happened:#?}");
    if seeds.end - seeds.start >= 10_000 {
        let missing: Vec<_> = MUST_HAPPEN.iter().filter(|what| !happened.contains_key(**what)).collect();
        assert!(missing.is_empty(), "no history had {missing:?}");
    }
}

/// Histories with races that are too rare for the first 100 seeds. A change to what a history draws gives these seeds
/// other histories, and then calls for a long run.
#[test]
fn the_rarest_histories_keep_the_promises_too() {
    for seed in [956, 1_516, 5_390, 5_467, 6_200, 43_008, 70_449, 87_985, 222_375, 453_479, 931_548] {
        history::play(seed, false);
    }
    for seed in [756, 1_377, 1_876, 2_653, 3_932, 3_936, 4_512, 8_849] {
        themes::play_syncs(seed, false);
    }
}
