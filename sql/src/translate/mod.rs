//! Turns logical plans into engine queries. It decides nothing about routing.
//!
//! The same code reads a plan straight from the SQL planner and one that has been coerced and optimised. Where the two
//! could mean different things it declines, with the reason, and DataFusion does that part.

mod constant;
mod filter;
mod metric;
mod plan;
mod request;
mod sketches;
mod term;

use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;

pub(crate) use self::constant::value_of;
pub(crate) use self::filter::Wanted;
pub(crate) use self::plan::{Translation, translate};
pub use self::request::{EngineQuery, Request, Shape, Term};

/// A translation, or why there is none.
pub(crate) type Translated<T> = Result<T, String>;

/// What expressions are read against: a request, and the schema that names its outputs.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    request: &'a Request,
    schema: &'a DFSchema,
    fold: Option<&'a Fold<'a>>,
}

/// Gives the value of an expression without columns, such as `now() - INTERVAL '1 day'`.
pub(crate) type Fold<'a> = dyn Fn(&Expr) -> Option<datafusion::scalar::ScalarValue> + 'a;

impl<'a> Scope<'a> {
    /// The scope in which field `n` of `schema` is output `n` of `request`.
    pub fn new(request: &'a Request, schema: &'a DFSchema) -> Self {
        Self { request, schema, fold: None }
    }
}
