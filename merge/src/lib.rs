//! What happens to rows in the furl storage engine: sorting, merging and folding into metric states, the
//! merge policy and the scheduler. Nothing here knows of files, manifests or plans. Applications use `furldb`.

mod buffer;
pub mod fold;
mod frame;
mod interleave;
mod json;
mod key;
mod merge;
pub mod policy;
pub mod scheduler;
mod sort;
mod state;

pub use buffer::{Buffer, BufferColumn};
pub use frame::{Collector, Frame};
pub use json::{Fields, PathTally};
pub use key::{Direction, sorted_rows};
pub use merge::Merge;
pub use sort::Sorter;
pub use state::{Amount, Edge, Finished, Measure, Reading, Sample, State, Trace, fields_of_rows};
