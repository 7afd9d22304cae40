//! The way in: transactions, their memory, and commits.

mod appender;
mod batch;
mod budget;
mod commit;
mod committer;
mod corrections;
mod delete;
mod deletion;
mod dropped;
mod event_key;
mod intake;
mod outcome;
mod pending;
mod primary_key;
mod queue;
mod request;
mod transaction;

pub use appender::Appender;
pub use dropped::{DropReason, DroppedRow, DroppedRows};
pub(crate) use intake::Intake;
pub use outcome::Commit;
pub use transaction::Transaction;
