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
mod pending;
mod request;
mod transaction;
mod truncate;

pub use appender::Appender;
pub(crate) use budget::Budget;
pub use commit::Commit;
pub(crate) use commit::CommitQueue;
pub(crate) use committer::Committer;
pub use dropped::{DropReason, DroppedRow, DroppedRows};
pub use transaction::Transaction;
