//! Filters: as predicates on canonical values, and as matchers on the codes of one segment.

mod comparison;
mod leaf;
mod matcher;
mod pattern;
mod predicate;
mod probe;
mod spans;

pub(crate) use comparison::Comparison;
pub(crate) use matcher::{Lanes, Matcher};
pub use pattern::{like, prefix, regex};
pub use predicate::{Check, Predicate, Test, Values};
pub(crate) use probe::CodeTest;
pub use spans::{Cut, Spans};
