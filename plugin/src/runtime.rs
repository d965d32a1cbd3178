//! The runtime in which a command's requests are made.

use crate::failure::{Failure, Result};

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Failure::Cluster(format!("cannot start: {error}")))?;
    let result = runtime.block_on(work);
    // A name look-up that hangs must not keep the process alive after its request has timed out.
    runtime.shutdown_background();
    result
}
