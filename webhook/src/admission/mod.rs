//! Admission. The verdict entry judges and never writes; the recorder writes and never denies.
//! Anybody can call the first, and only who knows the secret path can call the second.

mod admitted;
mod answer;
mod blocked;
mod direct;
mod edits;
mod enqueue;
mod finishing;
mod helm_releases;
mod lookups;
mod outcomes;
mod own_resources;
mod recorder;
mod releases;
mod rights;
mod rollbacks;
mod verdict;
mod window_notes;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::post,
};
use http::{StatusCode, header::CONNECTION};
use maint_core::{names::GROUP, policy::registration::Job, release::is_payload, review::Review};
use tracing::Instrument;

use crate::{
    api::Schemas,
    clock,
    credentials::Credentials,
    metrics::{Failure, METRICS, VerdictLabel},
    server::Bodies,
    store::Store,
    tasks::Tasks,
};

/// How long a request waits for a replica that is just catching up, as after a restart of the API server.
const CATCH_UP: Duration = Duration::from_secs(2);

/// What the handlers share.
struct AdmissionState {
    credentials: Arc<Credentials>,
    bodies: Bodies,
    verdicts: verdict::VerdictEntry,
    recorder: recorder::Recorder,
}

pub fn routes(store: Store, schemas: Arc<Schemas>, credentials: Arc<Credentials>, tasks: &mut Tasks) -> Router {
    let outcomes = Arc::new(outcomes::RecorderOutcomes::default());
    let recorder = recorder::Recorder::start(store.clone(), schemas.clone(), outcomes.clone(), tasks);
    let verdicts = verdict::VerdictEntry { store, schemas, outcomes, rights: Default::default() };
    let state = AdmissionState { credentials, bodies: Bodies::default(), verdicts, recorder };
    let route = |routes: Router<Arc<AdmissionState>>, job: Job| {
        routes.route(&job.path("{token}"), post(move |State(state), request| handle(state, job, request)))
    };
    [Job::Verdict, Job::Recorder].into_iter().fold(Router::new(), route).with_state(Arc::new(state))
}

async fn handle(state: Arc<AdmissionState>, job: Job, request: Request) -> Response {
    let began = Instant::now();
    let token = request.uri().path().rsplit('/').next().unwrap_or_default();
    if job == Job::Recorder && !state.credentials.accepts_token(token) {
        return StatusCode::NOT_FOUND.into_response();
    }
    // The API server always adds its timeout. Without it, no recorder is being called beside us.
    let has_recorder = request.uri().query().is_some_and(|query| query.contains("timeout="));
    let unreadable = |response: Response| {
        METRICS.verdict(VerdictLabel::Unreadable);
        response
    };
    let body = match state.bodies.read(request.into_body()).await {
        Ok(body) => body,
        Err(refusal) => return unreadable(refusal.into_response()),
    };
    let mut review = match Review::parse(&body.bytes) {
        Ok(review) => review,
        Err(error) => return unreadable((StatusCode::BAD_REQUEST, format!("{error}\n")).into_response()),
    };
    // The rare paths are boxed, so that the common one stays a small future.
    let verdict::VerdictEntry { store, schemas, .. } = &state.verdicts;
    if !store.index.is_fresh() && !Box::pin(catch_up(store)).await {
        return cut_off();
    }
    let (entry, answer) = match job {
        Job::Verdict if review.target.group == GROUP => {
            ("resources", Box::pin(own_resources::check(store, schemas, &review).instrument(span(&review))).await)
        }
        // A window that guards Secrets must not keep a release from being queued, nor its payload from going.
        Job::Verdict if is_payload(&review.target) => ("verdict", answer::Answer::allow()),
        Job::Verdict if review.run().is_some() => match Box::pin(releases::admit_write(store, &review)).await {
            Some(answer) => ("verdict", answer),
            None => ("verdict", Box::pin(state.verdicts.answer(&mut review, has_recorder)).await),
        },
        Job::Verdict => ("verdict", state.verdicts.answer(&mut review, has_recorder).await),
        Job::Recorder => {
            let span = span(&review);
            ("recorder", Box::pin(state.recorder.answer(&mut review).instrument(span)).await)
        }
    };
    METRICS.answered(entry, began.elapsed());
    answer.into_response(&review.uid)
}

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
    index.wait((Instant::now() + CATCH_UP).into(), |_| index.is_fresh().then_some(())).await.is_some()
}

/// A failure and not a denial, so that Warn windows and fail-open treat it as the outage that it is. The API server
/// shows the text only with a 500, and closing the connection moves it on to a replica that is ready.
fn cut_off() -> Response {
    let text = "this replica cannot read the maintenance windows. Try again, or run: kubectl maint doctor";
    METRICS.verdict(VerdictLabel::Error);
    Failure::Verdict.report("the watches are not fresh");
    (StatusCode::INTERNAL_SERVER_ERROR, [(CONNECTION, "close")], text).into_response()
}
