//! Threads that help large queries. A query never waits for one to become free.

use std::sync::OnceLock;

use crossbeam::channel::{self, Sender};

type Help = Box<dyn FnOnce() + Send>;

pub(crate) struct Pool {
    threads: usize,
    /// The threads start with the first request, and end when this is dropped.
    requests: OnceLock<Sender<Help>>,
}

impl Pool {
    pub fn new(threads: usize) -> Self {
        Self { threads, requests: OnceLock::new() }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Has a thread run `help`, which must not panic, unless many requests are waiting already.
    pub fn request(&self, help: impl FnOnce() + Send + 'static) {
        let requests = self.requests.get_or_init(|| {
            let (requests, queue) = channel::bounded::<Help>(4 * self.threads);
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
        // The caller does the work itself if nobody comes.
        let _ = requests.try_send(Box::new(help));
    }
}
