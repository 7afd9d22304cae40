//! The way in: transactions, their memory, and commits.

mod appender;
mod batch;
mod budget;
mod commit;
mod committer;
mod delete;
mod dropped;
mod event_key;
mod intake;
mod outcome;
mod pending;
mod queue;
mod request;
mod transaction;

pub use appender::Appender;
pub use dropped::{DropReason, DroppedRow, DroppedRows};
pub(crate) use intake::Intake;
pub use outcome::Commit;
pub use transaction::Transaction;
