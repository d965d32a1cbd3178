//! Admission: reads a review, gets `judge` the facts that it asks for, carries out its effects, and answers.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use deferred::DeferredWrites;
use facts::Gathered;
use http::{
    HeaderName, HeaderValue, StatusCode,
    header::{CONNECTION, CONTENT_TYPE},
};
use maint_core::{
    admission::{Answer, Caller, Decision, Judgement, VerdictLabel, judge},
    names::{ADMISSION_GROUP, BARE_PATH, GROUP, TRUSTED_PATH},
    review::Review,
    text::shorten,
};
use rights::RightsCache;
use serde_json::json;
use tokio::time::Instant;
use tracing::Instrument;

use crate::{
    admission::named_authors::NamedAuthors,
    api::Schemas,
    clock,
    clock::now,
    metrics::{Failure, METRICS},
    server::{Bodies, Callers, Peer},
    store::{Locks, Store},
    tasks::Tasks,
};
mod deferred;
mod direct;
mod edits;
mod effects;
mod enqueue;
mod facts;
mod helm_releases;
mod named_authors;
mod recent;
mod releases;
mod revisions;
mod rights;
mod syncs;
mod window_advice;

/// The facts are gathered and a run is stored within this time, which is less than the API server waits.
const DECIDES_WITHIN: Duration = Duration::from_secs(5);

/// What the handlers share.
struct Admission {
    store: Store,
    schemas: Arc<Schemas>,
    callers: Arc<Callers>,
    bodies: Bodies,
    /// By the key of a run's target.
    turns: Locks,
    rights: RightsCache,
    named_authors: NamedAuthors,
    deferred: DeferredWrites,
}

pub fn routes(store: Store, schemas: Arc<Schemas>, callers: Arc<Callers>, tasks: &mut Tasks) -> Router {
    let deferred = DeferredWrites::start(store.clone(), tasks);
    let admission = Admission {
        store,
        schemas,
        callers,
        bodies: Bodies::default(),
        turns: Locks::default(),
        rights: RightsCache::default(),
        named_authors: NamedAuthors::default(),
        deferred,
    };
    // The APIService is available only while this answers, and clients refuse an empty list.
    let reviews = json!({"name": "reviews", "singularName": "", "namespaced": false, "kind": "AdmissionReview", "verbs": ["create"]});
    let version = format!("{ADMISSION_GROUP}/v1");
    let discovery =
        json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": version, "resources": [reviews]});
    Router::new()
        .route(TRUSTED_PATH, post(handle))
        .route(BARE_PATH, post(handle))
        .route(&format!("/apis/{version}"), get(async move || (JSON, discovery.to_string())))
        .with_state(Arc::new(admission))
}

const JSON: [(HeaderName, HeaderValue); 1] = [(CONTENT_TYPE, HeaderValue::from_static("application/json"))];

async fn handle(State(admission): State<Arc<Admission>>, request: Request) -> Response {
    let began = Instant::now();
    let is_trusted = request.uri().path() == TRUSTED_PATH
        && request
            .extensions()
            .get::<Arc<Peer>>()
            .is_some_and(|peer| admission.callers.is_api_server(peer, request.headers()));
    let unreadable = |response: Response| {
        METRICS.verdict(VerdictLabel::Unreadable);
        response
    };
    let body = match admission.bodies.read(request.into_body()).await {
        Ok(body) => body,
        Err(refusal) => return unreadable(refusal.into_response()),
    };
    let review = match Review::parse(&body.bytes) {
        Ok(review) => review,
        Err(error) => return unreadable((StatusCode::BAD_REQUEST, format!("{error}\n")).into_response()),
    };
    // The rare paths are boxed, so that the common one stays a small future.
    if !admission.store.index.is_fresh() && !Box::pin(catch_up(&admission.store)).await {
        return cut_off();
    }
    let answer = admission.answer(&review, if is_trusted { Caller::ApiServer } else { Caller::Unknown }).await;
    let is_about_us = review.target.group == GROUP;
    if !is_about_us {
        report(&review, &answer);
    }
    METRICS.answered(if is_about_us { "resources" } else { "verdict" }, began.elapsed());
    match answer.body() {
        Ok(body) => (JSON, body).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

impl Admission {
    async fn answer<'a>(&self, review: &'a Review<'a>, caller: Caller) -> Answer {
        let mut gathered = Gathered::new(Instant::now() + DECIDES_WITHIN);
        let mut at = now();
        let mut judgement = loop {
            let need = match judge(&self.store.index.read(), review, caller, &gathered.facts, at) {
                Ok(judgement) => break judgement,
                Err(need) => need,
            };
            if let Err(error) =
                Box::pin(self.gather(need, review, caller, &mut gathered).instrument(span(review))).await
            {
                span(review).in_scope(|| Failure::Verdict.report(&error));
                break Judgement::failed(review, &error, at);
            }
            // A change that has its slots was in time.
            if gathered.facts.reservation.is_none() {
                at = now();
            }
        };
        for effect in std::mem::take(&mut judgement.effects) {
            if let Some(effect) = self.defer(effect, &judgement.review) {
                Box::pin(self.carry_out(effect, &mut judgement, gathered.deadline).instrument(span(review))).await;
            }
            if matches!(judgement.decision, Decision::Fail(_)) {
                break;
            }
        }
        drop(gathered);
        if let Some(place) = judgement.place_of_rights() {
            let rights = self.rights.of(&self.store.client, &review.author, place).await;
            judgement.denial_mut().into_iter().for_each(|denial| denial.rights = rights);
        }
        judgement.answer()
    }
}

fn report(review: &Review, answer: &Answer) {
    METRICS.verdict(answer.label);
    if answer.label != VerdictLabel::Allowed && METRICS.may_log_verdict() {
        let verdict: &str = answer.label.into();
        let (user, operation) = (shorten(&review.author.username, 253), review.operation.as_str());
        let namespace = review.target.namespace.as_deref().map(|name| shorten(name, 253));
        let (uid, object) = (shorten(&review.uid, 253), shorten(&review.target.reference(), 253));
        tracing::info!(verdict, uid, namespace, object, user, operation, run = answer.run());
    }
}

/// How long a request waits for a replica that is just catching up, as after a restart of the API server.
const CATCH_UP: Duration = Duration::from_secs(2);

/// For work that may log. A plain verdict makes none, since that would cost a good part of its time.
fn span(review: &Review) -> tracing::Span {
    let short = |text: &str| maint_core::text::shorten(text, 253);
    let (namespace, object) = (review.target.namespace.as_deref().map(short), short(&review.target.reference()));
    tracing::info_span!("request", uid = short(&review.uid), namespace, object, run = tracing::field::Empty)
}

async fn catch_up(Store { index, client, .. }: &Store) -> bool {
    if clock::has_jumped() {
        drop(tokio::time::timeout(CATCH_UP, client.apiserver_version()).await);
    }
    index.wait(Instant::now() + CATCH_UP, |_| index.is_fresh().then_some(())).await.is_some()
}

/// A failure and not a denial, so that Warn windows and fail-open treat it as the outage that it is. The API server
/// shows the text only with a 500, and closing the connection moves it on to a replica that is ready.
fn cut_off() -> Response {
    let text = "this replica cannot read the maintenance windows. Try again, or run: kubectl maint doctor";
    METRICS.verdict(VerdictLabel::Error);
    Failure::Verdict.report("the watches are not fresh");
    (StatusCode::INTERNAL_SERVER_ERROR, [(CONNECTION, "close")], text).into_response()
}
