//! `fsm`.

use std::fmt::Display;

use clap::ValueEnum;
use maint_core::machine::{Machine, RUN, STAGES, WINDOW};
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, pick},
    failure::{Answer, Result},
    kubeconfig::Flags,
    render::{
        Format, Reader, document,
        fsm::{
            Place, {self},
        },
    },
    terminal,
};

/// Print the state machine of windows or of runs, from the tables that the controller goes by
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl maint fsm
  kubectl maint fsm window default
  kubectl maint fsm run web-4f7a2-1 -n shop
  kubectl maint fsm run -o dot | dot -Tsvg > run.svg")]
pub struct Args {
    /// Which machine
    #[arg(ignore_case = true, default_value = "window")]
    machine: Which,
    /// Mark where this window or run is now
    #[arg(conflicts_with = "transitions")]
    name: Option<String>,
    /// List every transition below the table
    #[arg(long)]
    transitions: bool,
    /// The notation
    #[arg(short, long, value_name = "FORMAT", ignore_case = true, default_value = "text")]
    output: Notation,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Which {
    Window,
    Run,
    /// The stages of a run, with its soak and its rollback
    Lifecycle,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Notation {
    Text,
    Mermaid,
    Dot,
    Json,
    Yaml,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let Some(name) = &self.name else {
            let reader = terminal::reader(chrono::Utc::now(), Default::default());
            return match self.machine {
                Which::Window => self.show(&WINDOW, None, &reader),
                Which::Run => self.show(&RUN, None, &reader),
                Which::Lifecycle => self.show(&STAGES, None, &reader),
            };
        };
        let cluster = Cluster::connect(flags)?;
        match self.machine {
            Which::Window => {
                let windows = pick(cluster.windows().await?, Some(name))?;
                let place = windows.first().map(|window| {
                    let row = WINDOW.decide(&window.facts(cluster.now()));
                    Place { subject: format!("Window {name}"), state: row.state, when: Some(row.when) }
                });
                self.show(&WINDOW, place, &cluster.reader())
            }
            Which::Run => {
                let run = cluster.run(name).await?;
                let when = run.progress().outcome.is_none().then(|| RUN.decide(&run.facts()).when);
                let place = Place { subject: format!("Run {}", run.key()), state: run.state(), when };
                self.show(&RUN, Some(place), &cluster.reader())
            }
            Which::Lifecycle => {
                let run = cluster.run(name).await?;
                let row = STAGES.decide(&run.stage_facts(run.progress()));
                let place = Place { subject: format!("Run {}", run.key()), state: row.state, when: Some(row.when) };
                self.show(&STAGES, Some(place), &cluster.reader())
            }
        }
    }

    fn show<F: Default + Clone, S: Copy + Ord + Display, A: Display>(
        &self,
        machine: &Machine<F, S, A>,
        place: Option<Place<S>>,
        reader: &Reader,
    ) -> Result<Answer> {
        let state = place.as_ref().map(|place| place.state);
        let text = match self.output {
            Notation::Text if self.transitions => machine.text(),
            Notation::Text => return terminal::show(&fsm::page(machine, place.as_ref(), reader)).map(|()| Answer::Yes),
            Notation::Mermaid => machine.mermaid_at(state),
            Notation::Dot => machine.dot_at(state),
            Notation::Json => document(Format::Json, &data(machine, state))?,
            Notation::Yaml => document(Format::Yaml, &data(machine, state))?,
        };
        terminal::print(&text).map(|()| Answer::Yes)
    }
}

fn data<F: Default + Clone, S: Copy + Ord + Display, A: Display>(
    machine: &Machine<F, S, A>,
    state: Option<S>,
) -> Value {
    let rows = machine
        .table()
        .map(|row| json!({"state": row.state.to_string(), "when": row.when, "action": row.action.to_string()}));
    let edges = machine.edges().into_iter();
    let edges =
        edges.map(|edge| json!({"from": edge.from.to_string(), "to": edge.to.to_string(), "causes": edge.causes}));
    let mut data = json!({"name": machine.name, "rows": rows.collect::<Value>(), "edges": edges.collect::<Value>()});
    if let Some(state) = state {
        data["state"] = state.to_string().into();
    }
    data
}
