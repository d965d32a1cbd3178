//! The state machines of windows and runs, and the stages of a run. Each is an ordered table from observed facts to a state and an action.

mod diagram;
mod reason;
mod run;
mod stage;
mod window;

pub use diagram::Edge;
pub use reason::Reason;
pub use run::{RUN, RunAction, RunFacts, RunState};
pub use stage::{STAGES, Stage, StageFacts};
pub use window::{WINDOW, WindowAction, WindowFacts, WindowState};

/// A state machine with no memory: the first row that holds wins.
pub struct Machine<F: 'static, S: 'static, A: 'static> {
    pub name: &'static str,
    pub rows: &'static [Row<F, S, A>],
    /// Wins when no other row holds.
    pub otherwise: Row<F, S, A>,
    facts: &'static [Fact<F>],
    /// Whether a combination of facts can really be observed.
    possible: fn(&F) -> bool,
    /// Whether a state is recorded as an outcome, after which the table is not asked again.
    is_final: fn(S) -> bool,
}

pub struct Row<F, S, A> {
    /// `holds` in words.
    pub when: &'static str,
    holds: fn(&F) -> bool,
    pub state: S,
    pub action: A,
}

/// One fact, with the words for its becoming true and, if it can, false again.
struct Fact<F> {
    field: fn(&mut F) -> &mut bool,
    rises: &'static str,
    falls: Option<&'static str>,
}

impl<F: Default + Clone, S: Copy, A> Machine<F, S, A> {
    pub fn decide(&self, facts: &F) -> &Row<F, S, A> {
        self.rows.iter().find(|row| (row.holds)(facts)).unwrap_or(&self.otherwise)
    }

    /// Every row, in order.
    pub fn table(&self) -> impl Iterator<Item = &Row<F, S, A>> {
        self.rows.iter().chain([&self.otherwise])
    }

    /// Every combination of facts that can really be observed.
    pub fn situations(&self) -> impl Iterator<Item = F> {
        let situation = |bits: u32| {
            let mut facts = F::default();
            for (index, fact) in self.facts.iter().enumerate() {
                *(fact.field)(&mut facts) = bits >> index & 1 == 1;
            }
            facts
        };
        (0..1 << self.facts.len()).map(situation).filter(self.possible)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unreachable_rows<F: Default + Clone, S: Copy, A>(machine: &Machine<F, S, A>) -> Vec<&'static str> {
        let reached: Vec<&str> = machine.situations().map(|facts| machine.decide(&facts).when).collect();
        machine.table().map(|row| row.when).filter(|when| !reached.contains(when)).collect()
    }

    #[test]
    fn every_row_of_every_table_is_reachable() {
        assert_eq!(unreachable_rows(&WINDOW), [""; 0]);
        assert_eq!(unreachable_rows(&RUN), [""; 0]);
        assert_eq!(unreachable_rows(&STAGES), [""; 0]);
    }

    #[test]
    fn a_window_admits_exactly_when_it_is_valid_in_a_span_unfrozen_and_out_of_the_buffer() {
        for facts in WINDOW.situations() {
            let row = WINDOW.decide(&facts);
            let open = !facts.invalid && facts.in_span && !facts.frozen && !facts.in_buffer;
            assert_eq!(row.state.is_open(), open, "{facts:?}");
            assert_eq!(row.action != WindowAction::Hold, open, "{facts:?}");
        }
    }

    #[test]
    fn a_run_is_written_only_when_nothing_speaks_against_it() {
        for facts in RUN.situations().filter(|facts| RUN.decide(facts).action == RunAction::Start) {
            assert_eq!(facts, RunFacts { due: true, ..RunFacts::default() });
        }
    }

    #[test]
    fn a_written_run_ends_only_by_what_its_target_shows() {
        for facts in RUN.situations().filter(|facts| facts.written) {
            let ends = facts.complete || facts.rollout_failed || facts.target_gone || facts.timed_out;
            assert_eq!(RUN.decide(&facts).state.is_finished(), ends, "{facts:?}");
        }
    }
}
