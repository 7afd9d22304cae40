//! Filters: as predicates on canonical values, and as matchers on the codes of one segment.

mod leaf;
mod matcher;
mod pattern;
mod predicate;
mod spans;

pub(crate) use matcher::{Matcher, Source};
pub use pattern::{like, prefix, regex};
pub use predicate::{Check, Predicate, Test, Values};
pub use spans::{Cut, Spans};
