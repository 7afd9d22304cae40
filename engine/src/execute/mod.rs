//! Runs the tasks of a route: on the caller's thread, and for a large query on the pool's too.

mod aggregate;
mod crowding;
mod joining;
mod listing;
mod parallel;
mod partitions;
mod pool;
mod slices;
mod walk;
mod work;

pub(crate) use aggregate::{Aggregate, Narrow};
pub(crate) use listing::SortedListing;
pub(crate) use parallel::run;
pub(crate) use pool::{Pool, in_parallel};
pub(crate) use walk::{Goal, Walk, without};
pub(crate) use work::{Open, Reader, Work};
