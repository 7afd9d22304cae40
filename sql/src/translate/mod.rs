//! Turns logical plans into engine queries. It decides nothing about routing.
//!
//! The same code reads a plan straight from the SQL planner and one that has been coerced and optimised. Where the two
//! could mean different things it declines, with the reason, and DataFusion does that part.

mod constant;
mod edge_rows;
mod filter;
mod look_up;
mod metric;
mod plan;
mod request;
mod shape;
mod sketches;
mod term;
mod value;
mod widen;

use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::scalar::ScalarValue;

pub(crate) use self::constant::value_of;
pub(crate) use self::plan::{Translation, translate};
pub use self::request::{EdgeRows, EngineQuery, Request, Term};
pub use self::shape::{Pick, Shape};

/// A translation, or why there is none.
pub(crate) type Translated<T> = Result<T, String>;

/// What expressions are read against: a request, and the schema that names its outputs.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    request: &'a Request,
    schema: &'a DFSchema,
    /// Set if the plan comes straight from the SQL planner, with the node whose columns the schema has.
    unanalysed: Option<(&'a dyn Analyser, &'a LogicalPlan)>,
}

/// Does for single expressions what DataFusion's analyser and optimiser would for their whole plan.
pub(crate) trait Analyser {
    /// The value of an expression without columns, such as `now() - INTERVAL '1 day'`.
    fn constant(&self, expr: &Expr) -> Option<ScalarValue>;

    /// An expression over the columns of `input`, with its casts and calls. `None` if that would change its type.
    fn expression(&self, expr: &Expr, input: &LogicalPlan) -> Option<Expr>;
}

impl<'a> Scope<'a> {
    /// The scope in which field `n` of `schema` is output `n` of `request`.
    pub fn new(request: &'a Request, schema: &'a DFSchema) -> Self {
        Self { request, schema, unanalysed: None }
    }

    /// The same for the columns of a plan. One that has not been analysed needs an `analyser`.
    fn over(request: &'a Request, plan: &'a LogicalPlan, analyser: Option<&'a dyn Analyser>) -> Self {
        Self { request, schema: plan.schema(), unanalysed: analyser.map(|analyser| (analyser, plan)) }
    }
}
