//! Keeps long computations off the threads that serve the network.

use tokio::task::JoinError;
use trueup_core::kubernetes::object::Document;

/// Work on less takes under a millisecond, and another thread would cost more time and memory than it.
const SMALL_BYTES: usize = 32 << 10;

pub fn size_of(objects: &[Document]) -> usize {
    objects.iter().map(|object| object.0.len()).sum()
}

/// Does work whose time grows with `bytes`.
pub async fn compute<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, JoinError> {
    if bytes < SMALL_BYTES { Ok(work()) } else { tokio::task::spawn_blocking(work).await }
}
