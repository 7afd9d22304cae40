//! Columns, dictionaries, sketches, indexes and the segment layout of the furl storage engine.

mod error;
pub mod sketch;

pub use error::{Error, Result};
