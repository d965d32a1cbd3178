//! Histories with one theme each, which the mixed ones would seldom reach.

use maint_core::release::Revisit;

use super::{
    history::{CALM_FROM, History, World},
    second,
    senders::Sender,
    tools::Sync,
    users::Incident,
};
use crate::simulation::BTreeSet;

/// A history in which nobody deploys but Argo CD and Flux.
pub fn play_syncs(seed: u64, is_traced: bool) -> BTreeSet<String> {
    let mut history = History::new(seed, is_traced, |setup, script, rng| {
        setup.windows.truncate(1);
        setup.windows[0].is_plain = true;
        *script = (0..rng.usize(2..8)).map(|_| (second(rng.i64(5..40)), Incident::Commit)).collect();
        script.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
    });
    history.world.with(Sync::install);
    history.play_until("the faults end", |world| world.api.now >= second(CALM_FROM));
    history.calm_down();
    history.play_until("every commit is live, every run ends and every slot is freed", |world| {
        world.syncs.iter().all(|sync| !sync.is_busy && !sync.is_behind(world))
            && world.api.runs.objects.values().all(|run| run.progress().outcome.is_some())
            && world.api.windows.objects.values().all(|window| window.pacing().slots.is_empty())
    });
    history.world.with(|World { promises, .. }| {
        let of_syncs = promises.happened.iter().filter(|what| what.starts_with("sync"));
        of_syncs.chain(&promises.syncs.happened).cloned().collect()
    })
}

/// A history of three releases that wait for each other and for dates.
pub fn play_order(seed: u64, is_traced: bool) -> BTreeSet<String> {
    let mut history = History::new(seed, is_traced, |setup, script, rng| {
        setup.windows.truncate(2);
        let planned = Incident::Release(Sender::Planned, 1);
        let others = [
            Incident::Release(Sender::Planned, 2),
            Incident::Release(Sender::Revisits(Revisit::Undo), 1),
            Incident::Cancel,
            Incident::RunNow,
        ];
        *script = (0..rng.usize(4..12))
            .map(|_| (second(rng.i64(5..60)), others.get(rng.usize(..10)).copied().unwrap_or(planned)))
            .collect();
        script.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
    });
    history.world.with(|world| world.interruptions = 0);
    history.play_until("the faults end", |world| world.api.now >= second(CALM_FROM));
    history.calm_down();
    history.play_until("every run ends", |World { api, .. }| {
        api.now > second(80) && api.runs.objects.values().all(|run| run.progress().outcome.is_some())
    });
    history.world.with(|World { promises, setup, api, .. }| {
        promises.at_the_end(setup, api);
        api.runs.objects.values().flat_map(|run| super::order::ended(run, api)).collect()
    })
}
