//! The runtime in which a command's requests are made.

use std::sync::{Once, PoisonError};

use tokio::{sync::Mutex, time::Instant};

use crate::{
    failure::{Failure, Result},
    terminal,
};

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Failure::Cluster(format!("cannot start: {error}")))?;
    let result = runtime.block_on(work);
    // A name look-up that hangs must not keep the process alive after its request has timed out.
    runtime.shutdown_background();
    result
}

/// None stands for no deadline.
pub fn is_past(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| deadline <= Instant::now())
}

pub const INTERRUPTED: &str = "interrupted. No write was cut short; apply again to send whatever is left.";
static LAST_WORDS: std::sync::Mutex<Option<String>> = std::sync::Mutex::new(None);

/// What the program says as a signal ends it, once [`uninterrupted`] has been called.
pub fn say_on_signal(text: String) {
    *LAST_WORDS.lock().unwrap_or_else(PoisonError::into_inner) = Some(text);
}

/// Lets `work` finish before a signal ends the program, as it would at any other time.
pub async fn uninterrupted<T>(work: impl Future<Output = T>) -> T {
    static WORKING: Mutex<()> = Mutex::const_new(());
    static LISTENS: Once = Once::new();
    LISTENS.call_once(|| {
        #[cfg(unix)]
        let listeners = {
            use tokio::signal::unix::{SignalKind, signal};
            [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal)
        };
        #[cfg(windows)]
        let listeners = [tokio::signal::windows::ctrl_c()];
        for mut signals in listeners.into_iter().flatten() {
            tokio::spawn(async move {
                signals.recv().await;
                let _idle = WORKING.lock().await;
                terminal::error(
                    LAST_WORDS.lock().unwrap_or_else(PoisonError::into_inner).as_deref().unwrap_or(INTERRUPTED),
                );
                std::process::exit(130);
            });
        }
    });
    let _working = WORKING.lock().await;
    work.await
}
