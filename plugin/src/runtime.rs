//! The runtime in which a command's requests are made.

use std::sync::Once;

use tokio::sync::Mutex;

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
                terminal::error("interrupted. No write was cut short; apply again to send whatever is left.");
                std::process::exit(130);
            });
        }
    });
    let _working = WORKING.lock().await;
    work.await
}
