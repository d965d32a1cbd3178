//! The tasks that must run for as long as the process does, and the phases of its life.

use anyhow::anyhow;
use tokio::{sync::watch, task::JoinSet};

pub type Tasks = JoinSet<anyhow::Result<()>>;

/// Where the process is in its life.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Phase {
    Starting,
    Ready,
    /// Still answering, while the Service drops this replica.
    Draining,
    Stopping,
}

/// Returns once the process has reached `wanted`.
pub async fn reached(phase: &mut watch::Receiver<Phase>, wanted: Phase) {
    drop(phase.wait_for(|phase| *phase >= wanted).await);
}

/// Why the first of `tasks` to end has ended. Even a clean end is a failure.
pub async fn first_exit(tasks: &mut Tasks) -> anyhow::Error {
    match tasks.join_next().await {
        Some(Ok(Err(error))) => error,
        Some(Err(panic)) => panic.into(),
        Some(Ok(Ok(()))) | None => anyhow!("a task ended unasked"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_fails_panics_or_returns_is_a_first_exit() {
        let mut tasks = Tasks::new();
        tasks.spawn(std::future::pending());
        tasks.spawn(async { Err(anyhow!("the watch ended")) });
        assert_eq!(first_exit(&mut tasks).await.to_string(), "the watch ended");
        tasks.spawn(async { panic!("out of range") });
        assert!(first_exit(&mut tasks).await.to_string().contains("out of range"));
        tasks.spawn(async { Ok(()) });
        assert_eq!(first_exit(&mut tasks).await.to_string(), "a task ended unasked");
    }
}
