//! Diagrams of a machine, derived from its table by flipping one fact at a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
};

use super::Machine;

/// A change of state, with every single change of fact that brings it about.
#[derive(Debug, PartialEq)]
pub struct Edge<S> {
    pub from: S,
    pub to: S,
    pub causes: Vec<&'static str>,
}

impl<F: Default + Clone, S: Copy + Ord + Display, A: Display> Machine<F, S, A> {
    pub fn edges(&self) -> Vec<Edge<S>> {
        let mut edges: BTreeMap<(S, S), BTreeSet<&str>> = BTreeMap::new();
        for before in self.situations() {
            let from = self.decide(&before).state;
            for fact in self.facts {
                let mut after = before.clone();
                let value = (fact.field)(&mut after);
                *value = !*value;
                let cause = if *value { fact.rises } else { fact.falls.unwrap_or_default() };
                let to = self.decide(&after).state;
                if from != to && !cause.is_empty() && !(self.is_final)(from) && (self.possible)(&after) {
                    edges.entry((from, to)).or_default().insert(cause);
                }
            }
        }
        edges.into_iter().map(|((from, to), causes)| Edge { from, to, causes: causes.into_iter().collect() }).collect()
    }

    /// The table and the transitions, for a terminal.
    pub fn text(&self) -> String {
        let width = self.table().map(|row| row.when.len()).max().unwrap_or_default();
        let mut out = format!("The {} machine: the first row that holds wins.\n\n", self.name);
        out += &format!("{:<12} {:<width$}  ACTION\n", "STATE", "WHEN");
        out.extend(self.table().map(|row| format!("{:<12} {:<width$}  {}\n", row.state, row.when, row.action)));
        out += &format!("\n{:<12} {:<12} ON\n", "FROM", "TO");
        out.extend(self.edges().iter().map(|e| format!("{:<12} {:<12} {}\n", e.from, e.to, e.causes.join(", "))));
        out
    }

    pub fn mermaid(&self) -> String {
        self.mermaid_at(None)
    }

    /// With `state` highlighted.
    pub fn mermaid_at(&self, state: Option<S>) -> String {
        let lines = self.edges().into_iter().map(|e| format!("    {} --> {}: {}\n", e.from, e.to, e.causes.join(", ")));
        let mark = state.map(|state| format!("    classDef now stroke-width:4px\n    class {state} now\n"));
        format!("stateDiagram-v2\n{}", lines.chain(mark).collect::<String>())
    }

    pub fn dot(&self) -> String {
        self.dot_at(None)
    }

    /// With `state` highlighted.
    pub fn dot_at(&self, state: Option<S>) -> String {
        let line = |e: Edge<S>| format!("    {} -> {} [label=\"{}\"];\n", e.from, e.to, e.causes.join("\\n"));
        let mark = state.map(|state| format!("    {state} [penwidth=4];\n"));
        let lines: String = self.edges().into_iter().map(line).chain(mark).collect();
        format!("digraph {} {{\n    node [shape=box, style=rounded];\n{lines}}}\n", self.name)
    }
}
