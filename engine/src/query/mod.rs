//! Queries: the builder, its binding to a table, and the forms that results take.

mod answer;
mod batches;
mod bind;
mod builder;
mod combiner;
mod distinct;
mod extent;
mod finish;
mod gather;
mod order;
mod partial;
mod snapshot;
mod spilled;
mod stream;
mod suggestion;

pub use answer::Answer;
use builder::ASCENDING;
pub use builder::Query;
pub use combiner::Combiner;
pub use extent::Extent;
pub use partial::SplitQuery;
pub use snapshot::Snapshot;
pub use stream::RowStream;
