//! Threads that help large queries, or run async ones. Nobody waits for one to become free.

use std::sync::OnceLock;

use crossbeam::channel::{self, Sender};
use parking_lot::Mutex;

use crate::error::{Error, Result};

type Help = Box<dyn FnOnce() + Send>;

pub(crate) struct Pool {
    threads: usize,
    most_waiting: usize,
    /// The threads start with the first request, and end when this is dropped.
    requests: OnceLock<Sender<Help>>,
}

impl Pool {
    pub fn new(threads: usize, most_waiting: usize) -> Self {
        Self { threads, most_waiting, requests: OnceLock::new() }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Has a thread run `help`, which must not panic, unless many requests are waiting already. Returns whether one will.
    pub fn request(&self, help: impl FnOnce() + Send + 'static) -> bool {
        let requests = self.requests.get_or_init(|| {
            let (requests, queue) = channel::bounded::<Help>(self.most_waiting);
            for _ in 0..self.threads {
                let queue = queue.clone();
                if let Err(error) = std::thread::Builder::new()
                    .name("furl-query".into())
                    .spawn(move || queue.iter().for_each(|help| help()))
                {
                    tracing::warn!(%error, "queries run on fewer threads than were asked for");
                }
            }
            requests
        });
        requests.try_send(Box::new(help)).is_ok()
    }
}

/// Does long pieces of `work` on this thread and up to `threads - 1` new ones, and returns the results in order. A
/// thread stops at its first error.
pub(crate) fn in_parallel<T: Send, R: Send>(
    threads: usize,
    items: Vec<T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let (helpers, items) = (threads.min(items.len()).saturating_sub(1), Mutex::new(items.into_iter().enumerate()));
    let take_part = || {
        std::iter::from_fn(|| items.lock().next()).map(|(at, item)| Ok((at, work(item)?))).collect::<Result<Vec<_>>>()
    };
    let shares: Vec<_> = std::thread::scope(|scope| {
        let helpers: Vec<_> = (0..helpers).map(|_| scope.spawn(take_part)).collect();
        let own = take_part();
        let panicked = |_| Err(Error::Panicked("in a helping thread".into()));
        helpers.into_iter().map(|helper| helper.join().unwrap_or_else(panicked)).chain([own]).collect()
    });
    let mut results: Vec<_> = shares.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    results.sort_by_key(|&(at, _)| at);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
