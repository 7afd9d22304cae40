//! The threads that commit for async callers.
//!
//! Commits to the same tables wait in one group, and are made together. Groups that have nothing to do with each other
//! run side by side, so a long delete or a table whose merges are behind holds up only its own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use futures_channel::oneshot;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{Commit, Transaction};
use crate::error::{Error, Result};
use crate::limits;
use crate::storage::manifest::TableId;

/// Threads start as they are needed, up to this many.
const MOST_THREADS: usize = 16;

struct Submission {
    transaction: Transaction,
    outcome: oneshot::Sender<Result<Commit>>,
}

/// The tables that a commit writes to.
#[derive(Clone, PartialEq)]
struct Footprint {
    /// Ascending.
    tables: Vec<TableId>,
    /// Those that it deletes from.
    deleted: Vec<TableId>,
}

impl Footprint {
    fn of(transaction: &Transaction) -> Self {
        let deleted: Vec<_> = transaction.request.deleted_tables().chain(transaction.request.keyed_tables()).collect();
        let mut tables: Vec<_> = transaction.request.tables.iter().map(|pending| pending.table).collect();
        tables.extend(&deleted);
        tables.sort_unstable();
        tables.dedup();
        Self { tables, deleted }
    }

    /// Whether the two must be made in the order in which they came.
    fn is_ordered_with(&self, other: &Self) -> bool {
        let deletes_from = |one: &Self, other: &Self| one.deleted.iter().any(|table| other.tables.contains(table));
        self.tables == other.tables || deletes_from(self, other) || deletes_from(other, self)
    }
}

struct Group {
    footprint: Footprint,
    submissions: Vec<Submission>,
}

#[derive(Default)]
struct Queue {
    waiting: Vec<Group>,
    /// The commits in them.
    queued: usize,
    running: Vec<Footprint>,
    threads: usize,
    is_closed: bool,
}

impl Queue {
    fn push(&mut self, submission: Submission) {
        let footprint = Footprint::of(&submission.transaction);
        self.queued += 1;
        match self.waiting.iter_mut().rfind(|group| group.footprint.is_ordered_with(&footprint)) {
            Some(group) if group.footprint == footprint && footprint.deleted.is_empty() => {
                group.submissions.push(submission)
            }
            _ => self.waiting.push(Group { footprint, submissions: vec![submission] }),
        }
    }

    /// The place of the first group that need wait for no other.
    fn ready(&self) -> Option<usize> {
        (0..self.waiting.len()).find(|&at| {
            let mut earlier = self.running.iter().chain(self.waiting[..at].iter().map(|group| &group.footprint));
            !earlier.any(|earlier| earlier.is_ordered_with(&self.waiting[at].footprint))
        })
    }
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    has_work: Condvar,
}

/// Its threads end when this is dropped.
#[derive(Default)]
pub(super) struct Committer(Arc<Shared>);

impl Committer {
    pub fn submit(&self, transaction: Transaction) -> impl Future<Output = Result<Commit>> + Send + use<> {
        let (sender, outcome) = oneshot::channel();
        let submitted = self.enqueue(Submission { transaction, outcome: sender });
        async move {
            submitted?;
            outcome.await.unwrap_or_else(|_| Err(Error::Panicked("while committing".into())))
        }
    }

    fn enqueue(&self, submission: Submission) -> Result<()> {
        let mut queue = self.0.queue.lock();
        if queue.queued >= limits::QUEUED_COMMITS {
            return Err(Error::QueueFull);
        }
        if queue.threads == 0 {
            self.0.start_thread(&mut queue)?;
        }
        queue.push(submission);
        self.0.call_for_help(&mut queue);
        Ok(())
    }
}

impl Drop for Committer {
    fn drop(&mut self) {
        self.0.queue.lock().is_closed = true;
        self.0.has_work.notify_all();
    }
}

impl Shared {
    fn start_thread(self: &Arc<Self>, queue: &mut Queue) -> Result<()> {
        let shared = self.clone();
        let thread = std::thread::Builder::new().name("furl-commit".into()).spawn(move || shared.work());
        thread.map_err(Error::io("start", Path::new("a thread for async commits")))?;
        queue.threads += 1;
        Ok(())
    }

    /// Has a thread take the next group, if one is ready.
    fn call_for_help(self: &Arc<Self>, queue: &mut Queue) {
        if queue.ready().is_none() {
            return;
        }
        if queue.running.len() < queue.threads {
            self.has_work.notify_one();
        } else if queue.threads < MOST_THREADS {
            // Without another thread, the group waits for one of those that there are.
            let _ = self.start_thread(queue);
        }
    }

    fn work(self: Arc<Self>) {
        let mut queue = self.queue.lock();
        while !queue.is_closed {
            let Some(at) = queue.ready() else {
                self.has_work.wait(&mut queue);
                continue;
            };
            let Group { footprint, submissions } = queue.waiting.remove(at);
            queue.queued -= submissions.len();
            queue.running.push(footprint.clone());
            self.call_for_help(&mut queue);
            // A panic drops the group's senders, which tells their futures.
            let _ =
                MutexGuard::unlocked(&mut queue, || catch_unwind(AssertUnwindSafe(|| commit_together(submissions))));
            queue.running.retain(|running| *running != footprint);
        }
    }
}

fn commit_together(group: Vec<Submission>) {
    let intake = group[0].transaction.intake.clone();
    let mut requests = Vec::new();
    let mut senders = Vec::new();
    let mut outcomes = Vec::new();
    for Submission { mut transaction, outcome } in group {
        match transaction.prepare(None) {
            Ok(()) => {
                requests.push(std::mem::take(&mut transaction.request));
                senders.push(outcome);
            }
            Err(error) => outcomes.push((outcome, Err(error))),
        }
    }
    outcomes.extend(senders.into_iter().zip(intake.commit_all(requests).into_iter().map(|ended| ended.outcome)));
    // Whoever has awaited its commit may close the database and open it again at once.
    drop(intake);
    for (sender, outcome) in outcomes {
        // The future may have been dropped.
        let _ = sender.send(outcome);
    }
}
