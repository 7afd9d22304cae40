//! The thread that commits for async callers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::OnceLock;

use crossbeam::channel::{self, Sender};
use futures_channel::oneshot;

use super::Transaction;
use crate::{Commit, Error, Result};

type Submission = (Transaction, oneshot::Sender<Result<Commit>>);

/// The thread starts with the first commit, and ends when this is dropped.
#[derive(Default)]
pub(crate) struct Committer(OnceLock<Result<Sender<Submission>>>);

impl Committer {
    pub fn submit(&self, transaction: Transaction) -> impl Future<Output = Result<Commit>> + Send + use<> {
        let (sender, outcome) = oneshot::channel();
        // If the thread is gone, the sender is dropped here, and the future reports that.
        let submitted = self.0.get_or_init(start).clone().map(|queue| drop(queue.send((transaction, sender))));
        async move {
            submitted?;
            outcome.await.unwrap_or_else(|_| Err(Error::Panicked("while committing".into())))
        }
    }
}

fn start() -> Result<Sender<Submission>> {
    let (queue, submissions) = channel::unbounded();
    let thread = std::thread::Builder::new().name("furl-commit".into()).spawn(move || {
        for first in &submissions {
            let group = [first].into_iter().chain(submissions.try_iter()).collect();
            // A panic drops the group's senders, which tells their futures.
            let _ = catch_unwind(AssertUnwindSafe(|| commit_together(group)));
        }
    });
    thread.map(|_| queue).map_err(Error::io("start", Path::new("the thread for async commits")))
}

fn commit_together(group: Vec<Submission>) {
    let database = group[0].0.database.clone();
    let (mut requests, mut senders, mut outcomes) = (Vec::new(), Vec::new(), Vec::new());
    for (mut transaction, sender) in group {
        match transaction.prepare(None) {
            Ok(request) => {
                requests.push(request);
                senders.push(sender);
            }
            Err(error) => outcomes.push((sender, Err(error))),
        }
    }
    outcomes.extend(senders.into_iter().zip(database.commit_all(requests)));
    // Whoever has awaited its commit may close the database and open it again at once.
    drop(database);
    outcomes.into_iter().for_each(|(sender, outcome)| drop(sender.send(outcome)));
}
