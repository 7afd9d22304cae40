//! Single values with PostgreSQL's meaning: reading them from text, printing them and computing with them.

pub(crate) mod clock;
pub(crate) mod decimal;
pub(crate) mod interval;
pub(crate) mod json;
pub(crate) mod number_template;
pub(crate) mod pattern;
pub(crate) mod text;
pub(crate) mod time_template;
pub(crate) mod time_text;
pub(crate) mod types;
