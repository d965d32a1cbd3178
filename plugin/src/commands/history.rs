//! `history`.

use chrono::TimeDelta;
use clap::ValueEnum;
use maint_core::{
    api::{Action, HistoryEntry, HistorySpec},
    names::SYSTEM_NAMESPACE,
    policy::EVENTS,
    problem::{BadValue, keyword},
    report::history::KEPT_FOR,
    text::fits,
    time::format_duration,
};

use crate::{
    cluster::Cluster,
    failure::{Answer, ErrorKind, Failure, Result, readable},
    kubeconfig::Flags,
    render::{
        Format, {self},
    },
    terminal, values,
    view::{Window, history::History},
};

/// Show who has changed and frozen windows, who has let what in, and how runs went.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl maint history -n shop --since 24h
  kubectl maint history -n shop --action Failed,RolledBack --actor alice
  kubectl maint history -A -o csv > history.csv")]
pub struct Args {
    /// Show the history of all namespaces
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Only what has happened within this time [default: all that is kept, which is 7 days unless installed otherwise]
    #[arg(long, value_name = "DURATION", value_parser = values::length)]
    since: Option<TimeDelta>,
    /// Only these actions, such as Failed,Overrode
    #[arg(long, value_name = "ACTION", value_delimiter = ',', value_parser = action)]
    action: Vec<Action>,
    /// Only what this user has done or sent
    #[arg(long, value_name = "USER")]
    actor: Option<String>,
    /// Only what has happened to this run
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    run: Option<String>,
    /// Print data instead of text
    #[arg(short, long, value_name = "FORMAT", ignore_case = true)]
    output: Option<Export>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Export {
    Json,
    Yaml,
    Csv,
}

fn action(input: &str) -> Result<Action, BadValue> {
    let recorded = EVENTS.into_iter().filter(|(_, action)| !matches!(action, Action::Upcoming | Action::Summary));
    keyword(input, &recorded.chain([("Approved", Action::Approved), ("Warned", Action::Warned)]).collect::<Vec<_>>())
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let cluster = Cluster::connect(flags)?;
        let pages = self.fetch(&cluster).await?;
        let kept =
            pages.iter().filter_map(|page| page.kept_days).max().map_or(KEPT_FOR, |days| TimeDelta::days(days.into()));
        if let Some(since) = self.since.filter(|since| *since > kept) {
            let (days, since) = (kept.num_days(), format_duration(since));
            terminal::warn(format!(
                "the history is kept for {days} days, not {since}; `install --history-days` sets that"
            ));
        }
        let stored = pages.into_iter().flat_map(|page| page.entries).filter(|entry| self.wants(entry)).collect();
        let history = History::new(stored, cluster.now() - self.since.unwrap_or(kept).min(kept));
        match self.output {
            Some(Export::Json) => terminal::print(&render::document(Format::Json, &history)?)?,
            Some(Export::Yaml) => terminal::print(&render::document(Format::Yaml, &history)?)?,
            Some(Export::Csv) => terminal::print(&render::history::csv(&history))?,
            None if history.entries.is_empty() => terminal::note("No history found."),
            None => terminal::show(&render::history::page(&history, self.all_namespaces, &cluster.reader()))?,
        }
        Ok(Answer::Yes)
    }

    fn wants(&self, entry: &HistoryEntry) -> bool {
        (self.action.is_empty() || self.action.contains(&entry.action))
            && self.actor.as_ref().is_none_or(|user| *user == entry.actor)
            && (self.run.is_none() || self.run == entry.run)
    }

    async fn fetch(&self, cluster: &Cluster) -> Result<Vec<HistorySpec>> {
        let namespace = cluster.namespace();
        if self.all_namespaces {
            match cluster.history(None).await {
                Err(failure) if failure.is(ErrorKind::Forbidden) => {
                    terminal::warn(format!(
                        "you may not read every namespace's history, so this is only {namespace}'s"
                    ));
                }
                all => return all,
            }
        }
        let mut pages = cluster.history(Some(namespace)).await.map_err(Failure::or_other_namespace)?;
        // The edits of the cluster's windows are kept in maint-system.
        if namespace != SYSTEM_NAMESPACE {
            let windows = readable(cluster.windows().await)?;
            let over = readable(cluster.windows_over(namespace, &windows).await)?;
            let is_about =
                |entry: &HistoryEntry, window: &Window| entry.subject.strip_prefix("window ") == Some(window.name());
            // Of a window that selects namespaces by labels, only what it covers now is known.
            let concerns = |entry: &HistoryEntry| match entry.covers.as_slice() {
                [] => {
                    entry.reason.contains("match.")
                        || over.iter().any(|it| is_about(entry, it))
                        || !windows.iter().any(|it| is_about(entry, it))
                }
                covered => covered.iter().any(|pattern| fits(pattern, namespace)),
            };
            match cluster.history(Some(SYSTEM_NAMESPACE)).await {
                Err(failure) if failure.is(ErrorKind::Forbidden) => {}
                found => pages.extend(found?.into_iter().map(|mut page| {
                    page.entries.retain(|entry| entry.namespace.is_none() && concerns(entry));
                    page
                })),
            }
        }
        Ok(pages)
    }
}
