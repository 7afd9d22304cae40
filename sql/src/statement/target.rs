//! The table whose rows a statement changes, and the queries that find those rows.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Expr, Ident, Query, TableFactor, TableWithJoins};
use furldb::TableDef;

use super::Context;
use super::clauses::{normalized, select_where};
use crate::Result;
use crate::error::refuse;

pub(super) struct Target {
    pub def: Arc<TableDef>,
    /// As the statement has it.
    pub relation: TableWithJoins,
    /// What the statement calls it.
    pub alias: Ident,
}

pub(super) fn only_readable<T>(name: &str) -> Result<T> {
    refuse!("{name:?} can only be read; write to the table that its rows come from")
}

impl Context<'_> {
    pub(super) async fn plan_query(&self, query: Box<Query>) -> Result<LogicalPlan> {
        self.plan_statement(Statement::Statement(Box::new(ast::Statement::Query(query)))).await
    }
}

impl Target {
    pub async fn new(context: &mut Context<'_>, relation: TableWithJoins) -> Result<Self> {
        let TableFactor::Table { name, alias, .. } = &relation.relation else {
            refuse!("only the rows of a table can be changed")
        };
        let Some(own) = name.0.last().and_then(|part| part.as_ident()) else {
            refuse!("{name} is not the name of a table")
        };
        let name = normalized(own);
        let alias = alias.as_ref().map_or(own, |alias| &alias.name).clone();
        let Some(def) = context.source.tables().into_iter().find(|table| table.name == name) else {
            context.plan_query(select_where(vec![relation], None)?).await?;
            return only_readable(&name);
        };
        context.written()?;
        Ok(Self { def, relation, alias })
    }

    /// `SELECT *` of its rows for which `condition` holds, with some row of the `others` if there are any.
    pub fn rows_where(&self, others: Vec<TableWithJoins>, mut condition: Option<Expr>) -> Result<Box<Query>> {
        if !others.is_empty() {
            condition = Some(Expr::Exists { subquery: select_where(others, condition)?, negated: false });
        }
        Ok(select_where(vec![self.relation.clone()], condition)?)
    }
}
