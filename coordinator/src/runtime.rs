//! The one way in which commands run asynchronous work.

use anyhow::Result;

/// Runs `work` on this thread, and does not wait for a resolver or a child that still hangs afterwards.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .thread_stack_size(512 << 10)
        .build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}
