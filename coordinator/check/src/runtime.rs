//! The Tokio runtime that all commands use.

use anyhow::Result;
use tokio::runtime::Builder;

/// With fewer agents, waking another thread costs more than it saves.
const AGENTS_PER_THREAD: usize = 512;
/// Capped because the coordinator often shares its host with slurmctld.
const THREADS: usize = 8;

/// Runs `work` on this thread, and does not wait for a resolver or a child that
/// still hangs afterwards.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    run(Builder::new_current_thread(), work)
}

/// Like [`block_on`], sized for `agents`. In a large cluster the connections get their own threads,
/// which share the handshakes and keep answering while this thread diagnoses.
pub fn block_on_agents<T>(agents: usize, work: impl Future<Output = Result<T>>) -> Result<T> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = (agents / AGENTS_PER_THREAD).min(cores).min(THREADS);
    if threads == 0 {
        return block_on(work);
    }
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(threads);
    run(builder, work)
}

fn run<T>(mut builder: Builder, work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = builder.enable_all().thread_stack_size(512 << 10).build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}
