//! Leader election. The Lease is written only by compare-and-swap, and no replica trusts another's clock.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::coordination::v1::{
        LeaseSpec, {self},
    },
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, ResourceExt};
use maint_core::{
    api_error::{ApiError, ErrorKind},
    names::{COMPONENT, HELM_IMAGE_ANNOTATION, SYSTEM_NAMESPACE},
    probe::{BUILD_ANNOTATION, Build},
    time::to_timestamp,
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{
    api::{ApiResult, classify},
    clock::now,
    credentials::random,
    index::SharedIndex,
    metrics::Failure,
    options::Options,
    store::Store,
};

/// One stretch of leading.
#[derive(Clone)]
pub struct Term(Arc<Mutex<Instant>>);

impl Term {
    fn end(&self) -> Instant {
        *self.0.lock()
    }

    /// To be called just before acting: a process that was paused resumes in the middle of its work.
    pub fn check(&self) -> ApiResult<()> {
        if Instant::now() < self.end() {
            Ok(())
        } else {
            Err(ApiError::new(ErrorKind::Unavailable, "this replica no longer leads"))
        }
    }
}

pub struct Lease {
    index: Arc<SharedIndex>,
    duration: Duration,
    api: Api<v1::Lease>,
    identity: String,
    helm_image: String,
    /// The version last seen, and since when.
    seen: Option<(Option<String>, Instant)>,
    /// Whether another replica held the Lease when it last existed.
    was_held: bool,
}

impl Lease {
    pub fn new(store: &Store, name: &str, options: &Options) -> anyhow::Result<Self> {
        let host = name.split(':').next().unwrap_or(name);
        let identity = format!("{host}_{}_{}", std::process::id(), &random()?[..8]);
        let api = Api::namespaced(store.client.clone(), SYSTEM_NAMESPACE);
        let (duration, helm_image) = (options.lease_duration, options.helm_image.clone().unwrap_or_default());
        Ok(Self { api, index: store.index.clone(), duration, helm_image, identity, seen: None, was_held: false })
    }

    /// We stop acting well before anybody else may start.
    fn term_end(&self, asked: Instant) -> Instant {
        asked + self.duration * 2 / 3
    }

    pub async fn acquire(&mut self) -> Term {
        loop {
            let asked = Instant::now();
            match timeout_at(self.term_end(asked), self.claim()).await {
                Ok(Ok(true)) => return Term(Arc::new(Mutex::new(self.term_end(asked)))),
                Ok(Err(error)) if !error.is_stale() => Failure::Lease.report(error),
                _ => {}
            }
            sleep(self.duration / 15).await;
        }
    }

    /// Renews the Lease, and returns when the term is over.
    pub async fn hold(&mut self, term: &Term) {
        let mut pause = self.duration / 5;
        loop {
            let renewal = async {
                sleep(pause).await;
                (Instant::now(), self.claim().await)
            };
            match timeout_at(term.end(), renewal).await.ok().filter(|_| term.check().is_ok()) {
                Some((asked, Ok(true))) => {
                    *term.0.lock() = self.term_end(asked);
                    pause = self.duration / 5;
                }
                Some((_, Err(error))) => {
                    Failure::Lease.report(error);
                    pause = self.duration / 30;
                }
                Some((_, Ok(false))) | None => return,
            }
        }
    }

    /// Takes or renews the Lease, unless another holder has renewed it within its duration.
    async fn claim(&mut self) -> ApiResult<bool> {
        let mut lease = self.api.get_opt(COMPONENT).await.map_err(classify)?.unwrap_or_default();
        let (version, spec) = (lease.resource_version(), lease.spec.take().unwrap_or_default());
        let since = self.seen.take().filter(|(seen, _)| *seen == version).map_or(Instant::now(), |(_, since)| since);
        self.seen = Some((version.clone(), since));
        let holder = spec.holder_identity.as_deref().unwrap_or_default();
        let ours = holder == self.identity;
        let mut lasts = self.duration;
        // The holder of a Lease that has been deleted goes on leading until its next renewal.
        if version.is_some() {
            self.was_held = !ours && !holder.is_empty();
            lasts = Duration::from_secs(spec.lease_duration_seconds.unwrap_or(0).max(0) as u64);
        }
        if self.was_held && since.elapsed() < lasts {
            return Ok(false);
        }
        let time = Some(MicroTime(to_timestamp(now())));
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.duration.as_secs_f64().ceil() as i32),
            acquire_time: if ours { spec.acquire_time } else { time.clone() },
            renew_time: time,
            lease_transitions: Some(spec.lease_transitions.unwrap_or(0).saturating_add((!ours).into())),
            ..LeaseSpec::default()
        });
        lease.metadata.name = Some(COMPONENT.into());
        let build = serde_json::json!(Build::this(self.index.is_deny_only())).to_string();
        lease
            .annotations_mut()
            .extend([(BUILD_ANNOTATION.into(), build), (HELM_IMAGE_ANNOTATION.into(), self.helm_image.clone())]);
        let written = match version {
            Some(_) => self.api.replace(COMPONENT, &Default::default(), &lease).await,
            None => self.api.create(&Default::default(), &lease).await,
        };
        written.map_err(classify)?;
        self.was_held = false;
        Ok(true)
    }

    /// Lets another replica take over at once.
    pub async fn release(&self) {
        let release = async {
            let mut lease = self.api.get(COMPONENT).await?;
            let holder = lease.spec.as_mut().and_then(|spec| spec.holder_identity.take());
            if holder.as_ref() == Some(&self.identity) {
                self.api.replace(COMPONENT, &Default::default(), &lease).await?;
            }
            kube::Result::<()>::Ok(())
        };
        if !matches!(timeout(Duration::from_secs(2), release).await, Ok(Ok(()))) {
            Failure::Lease.report("it was not released, and will run out");
        }
    }
}
