//! The benchmarks. `docs/performance.md` says what each figure means.

mod commands;
mod defaults;
mod load;
mod peers;
mod queue;
mod releases;
mod requests;
mod teams;
mod writes;

use std::fmt;

use clap::ValueEnum;
use maint_tests::{Cluster, Setup};
pub use peers::serve_bare;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Part {
    /// Denials a second, straight to each server
    Load,
    /// Writes through the API server, idleness, and the time from an opening to the write
    Writes,
    /// What the default window adds to writes, also beside the webhook in MAINT_EARLIER
    Defaults,
    /// The requests that a queued change costs, and a drain beside direct changes
    Requests,
    /// A burst, and queues of 500 and 5,000 runs
    Queue,
    /// Queueing a release of 200 objects
    Releases,
    /// 1,000 namespaces with a window each, and a flood of warnings
    Teams,
    /// Each command of the plugin, beside one window and beside 1,000 namespaces and 5,000 runs
    Commands,
}

/// Runs the given parts, or all, each on a control plane of its own.
pub fn run(parts: &[Part]) {
    assert!(!maint_tests::built().ends_with("debug"), "a debug build measures nothing; use `make bench`");
    println!("| measure | median (least to most) | target | |\n| --- | --- | --- | --- |");
    for &part in Part::value_variants().iter().filter(|part| parts.is_empty() || parts.contains(part)) {
        let cluster = Cluster::bare("bench", &Setup { no_controllers: true, ..Setup::default() });
        cluster.install("manifests");
        if part != Part::Load && part != Part::Teams {
            cluster.add_webhook("");
        }
        match part {
            Part::Load => load::run(&cluster),
            Part::Writes => writes::run(&cluster),
            Part::Defaults => defaults::run(&cluster),
            Part::Requests => requests::run(&cluster),
            Part::Queue => queue::run(&cluster),
            Part::Teams => teams::run(&cluster),
            Part::Commands => commands::run(&cluster),
            Part::Releases => releases::run(&cluster),
        }
    }
}

/// The values of repeated runs.
#[derive(Clone, Default)]
struct Samples(Vec<f64>);

impl Samples {
    fn quantile(&self, share: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[((sorted.len() - 1) as f64 * share).round() as usize]
    }

    fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// Run by run.
    fn over(&self, other: &Self) -> Self {
        self.0.iter().zip(&other.0).map(|(a, b)| a / b).collect()
    }
}

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

impl From<f64> for Samples {
    fn from(value: f64) -> Self {
        Self(vec![value])
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = [100.0, 10.0, 0.1].iter().take_while(|size| self.median() < **size).count();
        write!(f, "{:.places$}", self.median())?;
        match self.0.len() {
            1 => Ok(()),
            _ => write!(f, " ({:.places$} to {:.places$})", self.quantile(0.0), self.quantile(1.0)),
        }
    }
}

enum Target {
    None,
    AtLeast(f64),
    AtMost(f64),
}

fn report(measure: &str, samples: impl Into<Samples>, target: Target) {
    let samples = samples.into();
    let (target, met) = match target {
        Target::None => (String::new(), None),
        Target::AtLeast(least) => (format!("at least {least}"), Some(samples.median() >= least)),
        Target::AtMost(most) => (format!("at most {most}"), Some(samples.median() <= most)),
    };
    println!("| {measure} | {samples} | {target} | {} |", met.map_or("", |met| if met { "met" } else { "MISSED" }));
}

/// What the webhook's memory is made of at this point.
fn report_memory(cluster: &Cluster, when: &str) {
    let (heap, code) = cluster.webhooks()[0].process.memory_parts();
    report(&format!("heap and stacks {when}, MiB"), heap, Target::None);
    report(&format!("program code {when}, MiB"), code, Target::None);
}

/// Does `work` for every number below `count`, from several clients at once, and gives the results in any order.
fn in_parallel<T: Send>(count: usize, clients: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let work = &work;
        let client = |first| scope.spawn(move || (first..count).step_by(clients).map(work).collect::<Vec<T>>());
        let clients: Vec<_> = (0..clients).map(client).collect();
        clients.into_iter().flat_map(|client| client.join().expect("a client")).collect()
    })
}
