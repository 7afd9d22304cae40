//! JSON values, with the meaning of PostgreSQL's `jsonb`.
//!
//! A value is held as its *canonical text*, which is what PostgreSQL prints: `{"b": 1.50, "aa": [1, null]}`. Keys are in
//! order of length and then of bytes, the last of a repeated key counts, and numbers keep their digits without an exponent.
//! A raw segment [splits](Splitter) each value into fields.

mod canonical;
mod compare;
mod field;
mod split;
mod view;

pub use canonical::{Canonicalizer, canonical, united, write_string};
pub use field::{Field, Kind, Leaf, Path};
pub use split::Splitter;
pub use view::Json;

/// The most arrays and objects that may lie inside one another.
pub const MAX_DEPTH: usize = 100;
/// The greatest exponent of a number, of either sign.
pub const MAX_EXPONENT: usize = 1_000;
