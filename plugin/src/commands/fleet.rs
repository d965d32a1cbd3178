//! `--contexts`: one command in several clusters at once.

use std::time::Duration;

use futures::{StreamExt, stream::FuturesUnordered};
use maint_core::text::{shell_word, some_of};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Output;
use crate::{
    cluster::Cluster,
    failure::{Answer, Failure, Result},
    kubeconfig::{
        Flags, {self},
    },
    render::fleet::{Row, Summary, page},
    terminal,
};

/// A cluster that takes longer than this is named as slow.
const SLOW: Duration = Duration::from_secs(3);

#[derive(Debug, clap::Args)]
pub struct Fleet {
    /// Act on these contexts at once, such as 'staging,prod-*'
    #[arg(long, value_name = "CONTEXT", value_delimiter = ',')]
    contexts: Vec<String>,
}

/// What a command has found or done in one cluster.
pub struct Report {
    pub answer: Answer,
    /// What it prints for `-o json`.
    pub data: Value,
    pub summary: Summary,
}

struct Reply<'a> {
    context: &'a str,
    took: Duration,
    result: Result<Report>,
}

impl Fleet {
    pub fn is_given(&self) -> bool {
        !self.contexts.is_empty()
    }

    /// Runs `command` in each cluster, and prints one table or document for all.
    pub async fn run(
        &self,
        flags: &Flags,
        output: Output,
        command: impl AsyncFn(&Cluster) -> Result<Report>,
    ) -> Result<Answer> {
        let contexts = self.choose(flags)?;
        let began = Instant::now();
        let ask = async |context| {
            let own = Flags { context: Some(String::from(context)), ..flags.clone() };
            let work = async { command(&Cluster::connect_aside(own).await?).await };
            let result = terminal::in_context(context, work).await;
            Reply { context, took: began.elapsed(), result }
        };
        let mut waiting: Vec<&str> = contexts.iter().map(String::as_str).collect();
        let mut pending: FuturesUnordered<_> = waiting.iter().map(|context| ask(*context)).collect();
        let mut replies = Vec::new();
        while !waiting.is_empty() {
            terminal::progress(&format!("waiting for {}", some_of(&waiting, 5)));
            let Some(reply) = pending.next().await else { break };
            waiting.retain(|context| *context != reply.context);
            replies.push(reply);
        }
        replies.sort_by_key(|reply| contexts.iter().position(|context| context == reply.context));
        let data = json!({"contexts": replies.iter().map(Reply::record).collect::<Vec<_>>()});
        let reader = terminal::reader(chrono::Utc::now(), flags.kubectl());
        terminal::present(output.format, &data, || page(replies.iter().map(Reply::row).collect(), &reader))?;
        ending(&replies)
    }

    fn choose(&self, flags: &Flags) -> Result<Vec<String>> {
        let single = [
            ("--context", &flags.context),
            ("--cluster", &flags.cluster),
            ("--server", &flags.server),
            ("--token", &flags.token),
        ];
        if let Some((flag, _)) = single.iter().find(|(_, value)| value.as_ref().is_some_and(|value| !value.is_empty()))
        {
            return Err(Failure::Input(format!("{flag} is for one cluster, so it cannot go with --contexts")));
        }
        let known = kubeconfig::load(flags)?.contexts.into_iter().map(|context| context.name).collect();
        kubeconfig::matching_contexts(&self.contexts, known)
    }
}

impl Reply<'_> {
    fn record(&self) -> Value {
        let mut record = self.result.as_ref().map_or(json!({}), |report| report.data.clone());
        record["context"] = json!(self.context);
        record["error"] = json!(self.result.as_ref().err().map(ToString::to_string));
        record
    }

    fn row(&self) -> Row<'_> {
        let summary = match &self.result {
            Ok(report) => report.summary.clone(),
            Err(failure) => Summary::failed(matches!(failure, Failure::Unreachable(_)), &failure.to_string()),
        };
        let is_reached = self.result.is_ok();
        Row { context: self.context, took: self.took, is_reached, is_slow: is_reached && self.took > SLOW, summary }
    }
}

/// The ending with the highest exit code.
fn ending(replies: &[Reply]) -> Result<Answer> {
    let failures: Vec<(&str, &Failure)> =
        replies.iter().filter_map(|reply| Some((reply.context, reply.result.as_ref().err()?))).collect();
    let Some(highest) = failures.iter().map(|(_, failure)| failure.exit_code()).max() else {
        return Ok(replies.iter().flat_map(|reply| &reply.result).all(|report| report.answer == Answer::Yes).into());
    };
    let names: Vec<&str> = failures.iter().map(|(context, _)| *context).collect();
    let message = format!(
        "it did not succeed in {}.\nTo try again there alone, use: --contexts={}",
        names.join(", "),
        shell_word(&names.join(","))
    );
    Err(match highest {
        1 => Failure::Rejected(message),
        2 => Failure::Input(message),
        _ => Failure::Cluster(message),
    })
}
