//! The way in: transactions, their memory, and commits.

mod budget;
mod commit;
mod committer;
mod delete;
mod pending;
mod transaction;

pub(crate) use budget::Budget;
pub use commit::Commit;
pub(crate) use commit::{CommitQueue, Request};
pub(crate) use committer::Committer;
pub use transaction::Transaction;
