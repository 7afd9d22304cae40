//! The way in: transactions, their memory, and commits.

mod admission;
mod appender;
mod batch;
mod budget;
mod commit;
mod committer;
mod delete;
mod event_key;
mod pending;
mod transaction;

pub use appender::Appender;
pub(crate) use budget::Budget;
pub use commit::Commit;
pub(crate) use commit::{CommitQueue, Request};
pub(crate) use committer::Committer;
pub use transaction::Transaction;
