//! Arithmetic on single numbers, with PostgreSQL's meaning. The engine's expressions and SQL's functions both use it.

mod arithmetic;
mod decimal;
mod failure;
mod float;
mod histogram;
mod text;
mod total;

pub use arithmetic::Operator;
pub use decimal::{Decimal, MOST_DIGITS, Numeral, Rounding, fits, multiply, power_of_ten};
pub use failure::Failure;
pub use float::{round_float, shortened};
pub use histogram::{width_bucket_of_decimals, width_bucket_of_floats};
pub use text::{float_text, parse_boolean, parse_float};
pub use total::Total;
