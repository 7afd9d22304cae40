//! Queries: the builder, its binding to a table, and the forms that results take.

mod answer;
mod bind;
mod builder;
mod combiner;
mod finish;
mod partial;
mod snapshot;
mod stream;

pub use answer::Answer;
pub(crate) use builder::ASCENDING;
pub use builder::Query;
pub use combiner::Combiner;
pub use partial::{Extent, SplitQuery};
pub use snapshot::Snapshot;
pub use stream::RowStream;
