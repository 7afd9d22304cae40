//! Queries: the builder, its binding to a table, and the forms that results take.

mod afresh;
mod answer;
mod batches;
mod bind;
mod builder;
mod combiner;
mod distinct;
mod extent;
mod fill;
mod finish;
pub(crate) mod gaps;
mod gather;
mod look_back;
mod look_up;
mod order;
mod page;
mod partial;
mod runner;
mod series;
mod snapshot;
mod spilled;
mod stream;
mod suggestion;

pub(crate) use afresh::{query_afresh, query_async};
pub use answer::Answer;
use builder::ASCENDING;
pub use builder::Query;
pub use combiner::Combiner;
pub use extent::Extent;
pub use fill::Fill;
pub use page::{Cursor, Page};
pub use partial::SplitQuery;
pub use snapshot::Snapshot;
pub use stream::RowStream;
