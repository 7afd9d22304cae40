//! The way in: transactions, their memory, and commits.

mod admission;
mod appender;
mod batch;
mod budget;
mod commit;
mod committer;
mod delete;
mod dropped;
mod event_key;
mod outcome;
mod pending;
mod queue;
mod request;
mod transaction;

pub use appender::Appender;
pub(crate) use budget::Budget;
pub(crate) use commit::Commits;
pub(crate) use committer::Committer;
pub use dropped::{DropReason, DroppedRow, DroppedRows};
pub use outcome::Commit;
pub use transaction::Transaction;
