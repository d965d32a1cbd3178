//! After a 429, a replica's own requests wait for as long as the API server has asked.

use std::{sync::Arc, time::Duration};

use http::{HeaderMap, StatusCode, header};
use kube::Client;
use parking_lot::Mutex;
use tokio::time::Instant;

/// An admission request must still be answered in time.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// How long the answer asks for. The 429 of another webhook has no such header.
fn pause(status: StatusCode, headers: &HeaderMap) -> Option<Duration> {
    let seconds = headers
        .get(header::RETRY_AFTER)
        .filter(|_| status == StatusCode::TOO_MANY_REQUESTS)?
        .to_str()
        .ok()?
        .parse()
        .ok()?;
    Some(Duration::from_secs(seconds).min(LONGEST_PAUSE))
}

/// A request as an author counts in the author's own flow, and its run backs off alone. A Lease must be renewed on time.
fn shares_our_flow<B>(request: &http::Request<B>) -> bool {
    !request.headers().contains_key("impersonate-user")
        && !request.uri().path().starts_with("/apis/coordination.k8s.io/")
}

pub(super) fn patient(client: Client) -> Client {
    let (namespace, not_before) = (client.default_namespace().to_owned(), Arc::new(Mutex::new(None::<Instant>)));
    let send = tower::service_fn(move |request| {
        let (client, not_before, is_ours) = (client.clone(), not_before.clone(), shares_our_flow(&request));
        async move {
            let until = not_before.lock().filter(|until| is_ours && Instant::now() < *until);
            if let Some(until) = until {
                tokio::time::sleep_until(until).await;
            }
            let response = client.send(request).await?;
            if let Some(pause) = pause(response.status(), response.headers()).filter(|_| is_ours) {
                *not_before.lock() = Some(Instant::now() + pause);
            }
            Ok::<_, kube::Error>(response)
        }
    });
    Client::new(send, namespace)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_429_that_asks_for_a_pause_gets_one_and_never_for_long() {
        let asked = |status: u16, seconds: Option<&str>| {
            let headers = seconds.map(|seconds| (header::RETRY_AFTER, seconds.parse().unwrap())).into_iter().collect();
            pause(status.try_into().unwrap(), &headers).map(|pause| pause.as_secs())
        };
        assert_eq!(
            [asked(429, Some("1")), asked(429, Some("32")), asked(429, None), asked(503, Some("1"))],
            [Some(1), Some(2), None, None]
        );
    }
}
