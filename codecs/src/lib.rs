//! Columns, dictionaries, sketches, indexes and the segment layout of the furl storage engine.

mod error;

pub use error::{Error, Result};
