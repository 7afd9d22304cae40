//! Sees to it that each clause of a statement is honoured or refused.
//!
//! The parser reads the SQL of many databases, and DataFusion's planner passes over much of that in silence.

mod aliases;
mod catalog;
mod from_items;
mod growth;
mod json;
mod letter_case;
mod macros;
mod named_arguments;
mod refusals;
mod rows;
mod scope;
mod spelling;
mod using;
mod values;
mod wildcards;
mod writes;

use std::ops::ControlFlow;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{
    Expr, Function, Ident, ObjectNamePart, Query, SetExpr, TableWithJoins, VisitMut, VisitorMut,
};

pub(super) use self::aliases::write_out_alias;
pub(super) use self::letter_case::match_letter_case;
pub(super) use self::macros::{expand_macros, macro_names};
pub(super) use self::refusals::statement as refuse_clauses_of;
pub(super) use self::writes::is_default;

/// Refuses what `statement` has that would be ignored, and rewrites what DataFusion would misread.
pub(super) async fn settle(state: &SessionState, statement: &mut Statement) -> Result<()> {
    walk(statement, &mut growth::Growth::default())?;
    walk(statement, &mut catalog::CatalogNames { state })?;
    walk(statement, &mut from_items::FromItems { state })?;
    walk(statement, &mut refusals::Refusals { state })?;
    walk(statement, &mut values::Values::new(state))?;
    place_all_arguments(statement)?;
    let mut speller = spelling::Speller::default();
    walk(statement, &mut speller)?;
    if speller.needs_scopes {
        let mut resolver = using::Resolver::new(state, statement).await?;
        walk(statement, &mut resolver)?;
    }
    json::cast_inserted(state, statement).await
}

/// Gives named arguments their places. The query of a view gets no other rewrite, since an earlier release may have stored it.
pub(super) fn place_all_arguments(statement: &mut Statement) -> Result<()> {
    walk(statement, &mut named_arguments::Placer)
}

type Flow = ControlFlow<DataFusionError>;

fn flow(outcome: Result<()>) -> Flow {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

fn visit(node: &mut impl VisitMut, visitor: &mut impl VisitorMut<Break = DataFusionError>) -> Result<()> {
    node.visit(visitor).break_value().map_or(Ok(()), Err)
}

pub(super) fn walk(statement: &mut Statement, visitor: &mut impl VisitorMut<Break = DataFusionError>) -> Result<()> {
    match statement {
        Statement::Statement(statement) => visit(statement, visitor),
        Statement::Explain(explain) => walk(&mut explain.statement, visitor),
        Statement::CopyTo(copy) => match &mut copy.source {
            CopyToSource::Query(query) => visit(query, visitor),
            CopyToSource::Relation(_) => Ok(()),
        },
        Statement::CreateExternalTable(table) => refusals::external_columns(&table.columns),
        Statement::Reset(_) => Ok(()),
    }
}

pub(super) fn normalized(name: &Ident) -> String {
    IdentNormalizer::default().normalize(name.clone())
}

fn name_of(call: &Function) -> String {
    call.name.0.last().and_then(ObjectNamePart::as_ident).map(normalized).unwrap_or_default()
}

/// `SELECT * FROM tables`
fn select_all(tables: Vec<TableWithJoins>) -> Result<Box<Query>> {
    select_where(tables, None)
}

/// `SELECT * FROM tables WHERE condition`
pub(super) fn select_where(tables: Vec<TableWithJoins>, condition: Option<Expr>) -> Result<Box<Query>> {
    let mut query = crate::statement::parser("SELECT *")?.parser.parse_query()?;
    if let SetExpr::Select(select) = &mut *query.body {
        select.from = tables;
        select.selection = condition;
    }
    Ok(query)
}
