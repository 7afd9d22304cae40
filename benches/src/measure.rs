//! Times and memory.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::Result;

/// The seconds that `work` takes.
pub fn seconds<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    std::hint::black_box(work()?);
    Ok(start.elapsed().as_secs_f64())
}

/// The median seconds of at least five warm runs, and of as many as fit in half a second. The peers are timed so too.
pub fn median_seconds<T>(work: impl FnMut() -> Result<T>) -> Result<f64> {
    median_within(Duration::from_millis(500), work)
}

/// The median seconds of at least five warm runs, and of as many as fit in `patience`.
pub fn median_within<T>(patience: Duration, mut work: impl FnMut() -> Result<T>) -> Result<f64> {
    work()?;
    let (mut times, start) = (Vec::new(), Instant::now());
    while times.len() < 5 || start.elapsed() < patience {
        times.push(seconds(&mut work)?);
    }
    times.sort_by(f64::total_cmp);
    Ok(times[times.len() / 2])
}

/// The bytes of this process that are in memory and are not mapped files, as Linux reports them.
pub fn heap_resident_bytes() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line =
        status.lines().find_map(|line| line.strip_prefix("RssAnon:")).ok_or("no RssAnon in /proc/self/status")?;
    Ok(line.trim().trim_end_matches(" kB").parse::<u64>()? * 1024)
}

/// The greatest [`heap_resident_bytes`] while `work` runs, sampled every five milliseconds.
pub fn peak_bytes(work: impl FnOnce() -> Result) -> Result<u64> {
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            let mut peak = 0;
            while !done.load(Relaxed) {
                peak = heap_resident_bytes()?.max(peak);
                std::thread::park_timeout(Duration::from_millis(5));
            }
            Ok(peak)
        });
        let outcome = work();
        done.store(true, Relaxed);
        sampler.thread().unpark();
        outcome.and(sampler.join().map_err(|_| "the sampler panicked")?)
    })
}
