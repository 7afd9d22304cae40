//! Runs one worker on each of several threads, and stops them all at the first failure.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Error, Result};

/// Calls `step` on each worker, each on its own thread, until it returns `None` or any call fails.
///
/// A step returns the position in the file of the piece that it took, and the outcome. Of several failures the one
/// nearest the start of the file is returned.
pub fn run<W: Send>(workers: &mut [W], step: impl Fn(&mut W) -> Option<(u64, Result<()>)> + Sync) -> Result<()> {
    let failed = AtomicBool::new(false);
    let work = |worker: &mut W| -> Option<(u64, Error)> {
        while !failed.load(Ordering::Relaxed) {
            let (position, outcome) = step(worker)?;
            if let Err(error) = outcome {
                failed.store(true, Ordering::Relaxed);
                return Some((position, error));
            }
        }
        None
    };
    let first_failure = std::thread::scope(|scope| {
        let threads: Vec<_> = workers.iter_mut().map(|worker| scope.spawn(|| work(worker))).collect();
        let failures = threads
            .into_iter()
            .filter_map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        failures.min_by_key(|(position, _)| *position)
    });
    first_failure.map_or(Ok(()), |(_, error)| Err(error))
}
