//! Plans `SELECT k, sum(v) / 2 FROM t GROUP BY 1 ORDER BY 2`, which DataFusion refuses unless the column has a name.

use std::ops::ControlFlow;

use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::sqlparser::ast::{Expr, Ident, OrderByKind, Query, SelectItem, SetExpr, VisitMut, VisitorMut};

/// The logical plan of a statement. Columns get names only if it fails without, so no others' names change.
pub(super) async fn plan(state: &SessionState, mut statement: Statement) -> Result<LogicalPlan> {
    match state.statement_to_plan(statement.clone()).await {
        Err(error) if error.to_string().contains("Column in ORDER BY must be in GROUP BY") => {
            name_sorted_columns(&mut statement);
            state.statement_to_plan(statement).await
        }
        planned => planned,
    }
}

fn name_sorted_columns(statement: &mut Statement) {
    match statement {
        Statement::Statement(statement) => _ = VisitMut::visit(&mut **statement, &mut Namer),
        Statement::Explain(explain) => name_sorted_columns(&mut explain.statement),
        Statement::CopyTo(copy) => {
            if let CopyToSource::Query(query) = &mut copy.source {
                _ = VisitMut::visit(&mut **query, &mut Namer);
            }
        }
        _ => {}
    }
}

/// Names each computed column that is sorted by its place, after its own text.
struct Namer;

impl VisitorMut for Namer {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        if let (Some(order), SetExpr::Select(select)) = (&query.order_by, &mut *query.body)
            && let OrderByKind::Expressions(keys) = &order.kind
        {
            for place in keys.iter().filter_map(|key| key.expr.to_string().parse::<usize>().ok()?.checked_sub(1)) {
                if let Some(SelectItem::UnnamedExpr(expr)) = select.projection.get(place).cloned()
                    && !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
                {
                    let alias = Ident::with_quote('"', expr.to_string());
                    select.projection[place] = SelectItem::ExprWithAlias { expr, alias };
                }
            }
        }
        ControlFlow::Continue(())
    }
}
