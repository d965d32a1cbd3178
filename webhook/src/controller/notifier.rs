//! Fills the outbox and sends what is in it. Each receiver goes at its own pace, and no run waits for any.

use std::{collections::HashMap, time::Duration};

use chrono::TimeDelta;
use http::{
    Method,
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use maint_core::{
    api::Notice,
    index::ReceiverState,
    policy::Subscription,
    report::{
        message::{Envelope, compose},
        outbox::{
            Delivery, Outbox, {self},
        },
    },
    time::Time,
};
use tokio::task::JoinSet;

use super::outbound::{Access, describe, describe_status, read_body};
use crate::{
    api::ApiResult,
    clock::now,
    metrics::{Failure, METRICS},
    store::{Store, outbox::StoredOutbox},
};

const TICK: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(10);
/// More notices than any message has room for.
const MOST_AT_ONCE: usize = 200;
const LONGEST_ANSWER: usize = 4096;
/// How often the Secret of a receiver that has nothing to hear is looked at, unless that makes more than one look a second.
const CHECK_EVERY: TimeDelta = TimeDelta::seconds(10);

/// What this leader remembers of one receiver.
#[derive(Default)]
struct Line {
    is_busy: bool,
    failures: u32,
    /// How often the first pending message has met a refusal that looks lasting.
    refusals: u32,
    /// How many of the first pending notices go in messages of their own.
    singles: usize,
    not_before: Time,
    checked_at: Time,
    /// The ids of what has been delivered or dropped, until the stored outbox says so too.
    delivered: Vec<String>,
    state: ReceiverState,
}

enum Outcome {
    Checked,
    NoSecret(String),
    Unreached(String),
    /// With the ids of the message's notices.
    Answered {
        delivery: Delivery,
        ids: Vec<String>,
        why: String,
        retry_after: Option<String>,
    },
}

/// `cluster` is what the notices call this cluster.
pub async fn run(store: Store, cluster: Option<String>) -> anyhow::Result<()> {
    store.index.write(|index| index.retain_receivers(|_| false));
    let mut stored = StoredOutbox::new(store.client.clone());
    let mut lines: HashMap<String, Line> = HashMap::new();
    let mut requests: JoinSet<(String, Outcome)> = JoinSet::new();
    loop {
        let receivers = outbox::receivers(store.index.read().windows.catalog());
        if !receivers.is_empty() || !lines.is_empty() {
            match update_outbox(&store, &mut stored, &mut lines).await {
                Err(error) => {
                    Failure::StoreOutbox.report(&error);
                    if error.is_refusal() {
                        let problem = Some(format!("the outbox cannot be stored, so nothing is sent: {error}"));
                        let state = ReceiverState { delivery_problem: problem, ..ReceiverState::default() };
                        receivers.into_keys().for_each(|name| show(&store, name, &state));
                    }
                }
                Ok(outbox) => {
                    let checked = lines.iter().filter(|(_, line)| line.checked_at != Time::default());
                    checked.for_each(|(name, line)| show(&store, name.clone(), &line.state));
                    let check_every = CHECK_EVERY.max(TimeDelta::seconds(receivers.len() as i64));
                    for (name, subscription) in receivers {
                        let (line, at) = (lines.entry(name.clone()).or_default(), now());
                        let is_due = |due: Time| due.max(line.not_before) <= at;
                        let mailbox = outbox.0.get(&name).filter(|mailbox| mailbox.due_at().is_some_and(is_due));
                        if !line.is_busy && (mailbox.is_some() || (at - line.checked_at).abs() >= check_every) {
                            line.is_busy = true;
                            let pending = mailbox.iter().flat_map(|mailbox| mailbox.pending.iter().cloned());
                            let pending: Vec<Notice> =
                                pending.take(if line.singles > 0 { 1 } else { MOST_AT_ONCE }).collect();
                            let (client, cluster, refusals) = (store.client.clone(), cluster.clone(), line.refusals);
                            requests.spawn(async move {
                                (name, send(&client, &subscription, cluster.as_deref(), &pending, refusals).await)
                            });
                        }
                    }
                }
            }
        }
        tokio::select! {
            () = tokio::time::sleep(TICK) => {}
            Some(ended) = requests.join_next() => {
                let (name, outcome) = ended?;
                if let Some(line) = lines.get_mut(&name) {
                    line.take_in(&name, outcome);
                    show(&store, name, &line.state);
                }
            }
        }
    }
}

/// For the condition CanNotify.
fn show(store: &Store, receiver: String, state: &ReceiverState) {
    if store.index.read().receivers.get(&receiver) != Some(state) {
        store.index.write(|index| index.put_receiver(receiver, state.clone()));
    }
}

/// The outbox with what is new and without what has been delivered, once that is stored.
async fn update_outbox(
    store: &Store,
    stored: &mut StoredOutbox,
    lines: &mut HashMap<String, Line>,
) -> ApiResult<Outbox> {
    let mut outbox = stored.read().await?;
    lines.iter().for_each(|(name, line)| outbox.delivered(name, &line.delivered));
    let dropped = outbox.collect(&store.index.read(), now());
    stored.write(&outbox).await?;
    if dropped > 0 {
        Failure::DropNotice.report(format!("{dropped} were for a receiver that no window names any more"));
    }
    let known = lines.len();
    lines.retain(|name, _| outbox.0.contains_key(name));
    if lines.len() < known {
        store.index.write(|index| index.retain_receivers(|name| lines.contains_key(name)));
    }
    lines.values_mut().for_each(|line| line.delivered.clear());
    Ok(outbox)
}

impl Line {
    fn take_in(&mut self, name: &str, outcome: Outcome) {
        self.is_busy = false;
        self.checked_at = now();
        self.state.secret_problem = None;
        let mut asked_for = None;
        match outcome {
            Outcome::Checked => return,
            Outcome::NoSecret(why) => {
                Failure::Notify.report(&why);
                self.failures += 1;
                self.state.secret_problem = Some(why);
            }
            Outcome::Unreached(why) => self.note_failure(name, why),
            Outcome::Answered { delivery: Delivery::Taken, ids, .. } => {
                tracing::info!(receiver = name, notices = ids.len(), "notified");
                METRICS.notices_sent.inc_by(ids.len() as u64);
                self.state.delivery_problem = None;
                self.state.last_delivered.clone_from(&ids);
                self.go_past(ids);
            }
            Outcome::Answered { delivery: Delivery::Drop, ids, why, .. } => {
                Failure::DropNotice.report(format!("{name}: {} notices are dropped, since {why}", ids.len()));
                self.state.delivery_problem = Some(format!("{why}, so notices were dropped"));
                self.go_past(ids);
            }
            Outcome::Answered { delivery, ids, why, retry_after } => {
                self.note_failure(name, why);
                self.refusals += u32::from(delivery == Delivery::Refused);
                if delivery == Delivery::Split {
                    self.singles = ids.len();
                }
                asked_for = retry_after;
            }
        }
        self.not_before = now() + outbox::pause(self.failures, asked_for.as_deref(), now());
    }

    fn note_failure(&mut self, name: &str, why: String) {
        Failure::Notify.report(format!("{name}: {why}"));
        self.failures += 1;
        self.state.delivery_problem = Some(why);
    }

    fn go_past(&mut self, ids: Vec<String>) {
        self.failures = 0;
        self.refusals = 0;
        self.singles = self.singles.saturating_sub(ids.len());
        self.delivered.extend(ids);
    }
}

/// Sends the first of `pending`. With none, only looks at the Secret. The body of the answer is never shown.
async fn send(
    client: &kube::Client,
    Subscription { secret, format, .. }: &Subscription,
    cluster: Option<&str>,
    pending: &[Notice],
    refusals: u32,
) -> Outcome {
    let prepared = Access::read(client, secret).await.and_then(|access| {
        let url = access.url.as_ref().ok_or_else(|| format!("the Secret {secret} has no key url"))?;
        let url = reqwest::Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or_else(|| format!("the key url of the Secret {secret} is not an http or https URL"))?;
        let message = compose(Envelope::new(cluster, url.path()), *format, pending);
        Ok((access.request(Method::POST, url)?.timeout(TIMEOUT), message))
    });
    let (request, message) = match prepared {
        Err(why) => return Outcome::NoSecret(why),
        Ok((_, None)) => return Outcome::Checked,
        Ok((request, Some(message))) => (request, message),
    };
    let request = request.header(CONTENT_TYPE, message.content_type).header("webhook-id", &message.id);
    let response = match request.body(message.body.to_string()).send().await {
        Ok(response) => response,
        Err(error) => return Outcome::Unreached(describe(&error)),
    };
    let status = response.status();
    let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()).map(str::to_owned);
    let body = read_body(response, LONGEST_ANSWER).await.unwrap_or_default();
    let delivery = Delivery::of(status.as_u16(), &body, message.notices.len(), refusals);
    let why = if status.is_success() { "it reported that the delivery failed".into() } else { describe_status(status) };
    Outcome::Answered { delivery, ids: message.notices, why, retry_after }
}
