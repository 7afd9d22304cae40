//! Users' rows in their forms: Arrow batches and serde types, on the way in and on the way out.

mod cell;
pub(crate) mod closed;
mod deserialize;
pub(crate) mod export;
pub(crate) mod import;
pub(crate) mod json;
pub(crate) mod rules;
pub(crate) mod serialize;

pub(crate) use cell::{DAY_MICROS, usual_text, value_at, value_of, values_at};
pub use deserialize::rows_of;
