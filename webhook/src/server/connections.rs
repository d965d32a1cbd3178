//! Accepts connections, limits how many there are and how long a slow one may stay, and ends them gracefully.
//!
//! At the limit, the connection that has been idle longest is closed, so that a new caller is always served.

use std::{collections::HashMap, pin::pin, sync::Arc, time::Duration};

use axum::Router;
use http::{HeaderValue, header::CONNECTION};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::{AbortHandle, Id, JoinSet},
    time::{Instant, sleep, sleep_until, timeout_at},
};
use tower::ServiceExt;

use crate::{
    metrics::Failure,
    tasks::{Phase, reached},
};

/// For the handshake and the head of the first request.
const FIRST_REQUEST_WITHIN: Duration = Duration::from_secs(5);
/// Longer than the 90 s for which the API server keeps an idle connection. If we closed one first, a request could
/// cross the closing and fail.
const IDLE: Duration = Duration::from_secs(120);

/// Of two connections, the lesser is closed first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Activity {
    is_busy: bool,
    since: Instant,
    has_spoken: bool,
}

/// Serves until the process stops, and then until the requests under way are answered. Each request has what the
/// `handshake` has found out as an extension.
///
/// A peer that `may_idle` has no deadline for its first request. After a burst the API server keeps connections that
/// it has never used, and a request that crosses their closing would fail.
pub async fn serve<S, P, F>(
    listener: TcpListener,
    most: usize,
    handshake: impl Fn(TcpStream) -> F,
    may_idle: fn(&P) -> bool,
    routes: Router,
    mut phase: watch::Receiver<Phase>,
) where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    P: Clone + Send + Sync + 'static,
    F: Future<Output = Option<(S, P)>> + Send + 'static,
{
    let mut tasks = JoinSet::new();
    let mut open: HashMap<Id, (AbortHandle, Arc<Mutex<Activity>>)> = HashMap::new();
    loop {
        let accepted = tokio::select! {
            biased;
            Some(ended) = tasks.join_next_with_id() => {
                open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                continue;
            }
            () = reached(&mut phase, Phase::Stopping) => break,
            accepted = listener.accept() => accepted,
        };
        let Ok((stream, _)) = accepted.inspect_err(|error| Failure::AcceptConnection.report(error)) else {
            // Out of file descriptors, most likely.
            sleep(Duration::from_millis(50)).await;
            continue;
        };
        if open.len() >= most {
            let idlest = open.iter().min_by_key(|(_, (_, activity))| *activity.lock()).map(|(id, _)| *id);
            idlest.and_then(|id| open.remove(&id)).inspect(|(task, _)| task.abort());
            Failure::DropConnection.report(format!("there are {most} connections, so the idlest is closed"));
        }
        drop(stream.set_nodelay(true));
        let activity = Arc::new(Mutex::new(Activity { is_busy: false, since: Instant::now(), has_spoken: false }));
        let task = tasks.spawn(serve_one(handshake(stream), may_idle, activity.clone(), routes.clone(), phase.clone()));
        open.insert(task.id(), (task, activity));
    }
    drop(listener);
    while tasks.join_next().await.is_some() {}
}

async fn serve_one<S: AsyncRead + AsyncWrite + Unpin + Send + 'static, P: Clone + Send + Sync + 'static>(
    handshake: impl Future<Output = Option<(S, P)>>,
    may_idle: fn(&P) -> bool,
    activity: Arc<Mutex<Activity>>,
    routes: Router,
    mut phase: watch::Receiver<Phase>,
) {
    let deadline = Instant::now() + FIRST_REQUEST_WITHIN;
    let Ok(Some((stream, peer))) = timeout_at(deadline, handshake).await else { return };
    let set_busy = |is_busy| *activity.lock() = Activity { is_busy, since: Instant::now(), has_spoken: true };
    let current = phase.clone();
    let service = service_fn(|mut request: http::Request<Incoming>| {
        request.extensions_mut().insert(peer.clone());
        set_busy(true);
        let answer = routes.clone().oneshot(request);
        let is_draining = *current.borrow() >= Phase::Draining;
        async move {
            let mut response = answer.await?;
            set_busy(false);
            if is_draining {
                // Moves the caller to another replica between two requests, where nothing can be lost.
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, std::convert::Infallible>(response)
        }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(32 << 10);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    let stays_silent = async {
        sleep_until(deadline).await;
        if may_idle(&peer) || activity.lock().has_spoken {
            std::future::pending::<()>().await;
        }
    };
    tokio::select! {
        _ = connection.as_mut() => return,
        () = stays_silent => return,
        () = reached(&mut phase, Phase::Stopping) => connection.as_mut().graceful_shutdown(),
    }
    drop(connection.await);
}
