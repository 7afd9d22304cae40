//! The latest or earliest row of each key: `DISTINCT ON`, and `row_number() = 1`.

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, DistinctOn, Expr, Filter, LogicalPlan, Operator, SortExpr, Window};
use furldb::Value;
use furldb::plumbing::parts::Edge;

use super::plan::{grouped, read};
use super::{Analyser, EdgeRows, Request, Scope, Term, Translated, Translation, value_of};
use crate::value::json::is_json;

impl Scope<'_> {
    /// The request for the first row of each of the `keys` in this `order`, with the same outputs.
    fn first_rows(&self, keys: &[Expr], order: &[SortExpr]) -> Translated<Request> {
        let keys = keys.iter().map(|key| self.term(key)).collect::<Translated<Vec<_>>>()?;
        let order = order.iter().map(|key| self.sort_key(key)).collect::<Translated<Vec<_>>>()?;
        let mut order = order.into_iter().filter(|(term, _)| !keys.contains(term));
        let table = &self.request.table;
        let edge = match order.next() {
            Some((Term::Column(name), way)) if name == table.time && way.descending => Edge::Latest,
            Some((Term::Column(name), _)) if name == table.time => Edge::Earliest,
            _ => return Err("the rows of each key must be in the order of the time column".into()),
        };
        let mut tie_breakers = Vec::new();
        for (term, way) in order {
            let column = term.as_column().and_then(|name| table.find_column(name)).filter(|_| way.descending);
            let Some(column) = column else { return Err("only columns with DESC can follow the time".into()) };
            if column.nullable && !way.nulls_last {
                let is_null = Term::Computed(furldb::col(&column.name).is_null().into(), DataType::Boolean);
                tie_breakers.push(Term::OfRow(is_null.into()));
            }
            tie_breakers.push(Term::OfRow(term.into()));
        }
        if keys.iter().any(|key| self.type_of(key).is_some_and(|of| is_json(&of))) {
            return Err("the engine tells JSON values apart by their text".into());
        }
        let mut request = grouped(self.request.clone(), keys)?;
        request.edge_rows = Some(EdgeRows { edge, tie_breakers });
        request.outputs =
            self.request.outputs.iter().map(|term| of_first_row(&request, term.clone())).collect::<Translated<_>>()?;
        Ok(request)
    }

    pub(super) fn distinct_on(&self, on: &DistinctOn) -> Translated<Request> {
        let order = on.sort_expr.as_deref().unwrap_or_default();
        let mut request = self.first_rows(&on.on_expr, order)?;
        let output = |expr| of_first_row(&request, self.term(expr)?);
        request.outputs = on.select_expr.iter().map(output).collect::<Translated<_>>()?;
        request.order = order.iter().take(on.on_expr.len()).map(|key| self.sort_key(key)).collect::<Translated<_>>()?;
        Ok(request)
    }

    /// Whether a condition holds for the first row of each key, and for no other.
    fn takes_first(&self, condition: &Expr) -> bool {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return false };
        let holds = |number: &Expr, op: Option<Operator>, bound: &Expr| {
            let bound = match self.constant(bound).as_ref().and_then(value_of) {
                Some(Value::Int64(bound)) => bound,
                Some(Value::UInt64(bound)) => bound.try_into().unwrap_or(0),
                _ => return false,
            };
            self.plain_term(number) == Some(Term::RowNumber)
                && matches!((op, bound), (Some(Operator::Eq | Operator::LtEq), 1) | (Some(Operator::Lt), 2))
        };
        holds(left, Some(*op), right) || holds(right, op.swap(), left)
    }
}

/// A term of every row, as a request for edge rows gives it. A computed one could fail on a row that is not given.
fn of_first_row(request: &Request, term: Term) -> Translated<Term> {
    match term {
        _ if request.groups.iter().flatten().any(|key| *key == term) => Ok(term),
        Term::Column(_) => Ok(Term::OfRow(term.into())),
        _ => Err(format!("{term} is neither a key nor a column")),
    }
}

/// Whether a plan is a window, perhaps with other names for its columns.
pub(super) fn numbers_rows(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => numbers_rows(plan.inputs()[0]),
        other => matches!(other, LogicalPlan::Window(_)),
    }
}

fn row_number(window: &Window) -> Option<WindowFunction> {
    let [call] = &window.window_expr[..] else { return None };
    match call.clone().unalias_nested().data {
        Expr::WindowFunction(call) if call.fun.name() == "row_number" => Some(*call),
        _ => None,
    }
}

/// The request for just those rows of a plan that [numbers rows](numbers_rows) which have the number 1.
fn read_firsts(plan: &LogicalPlan, analyser: Option<&dyn Analyser>) -> Translated<Translation> {
    let input = plan.inputs()[0];
    if let LogicalPlan::Window(window) = plan {
        let call = row_number(window).ok_or("it has a window other than row_number()")?;
        let Translation { source, request } = read(input, analyser)?;
        let scope = Scope::over(&request, input, analyser);
        let mut request = scope.first_rows(&call.params.partition_by, &call.params.order_by)?;
        request.outputs.push(Term::RowNumber);
        return Ok(Translation { source, request });
    }
    let mut translation = read_firsts(input, analyser)?;
    if let LogicalPlan::Projection(projection) = plan {
        let scope = Scope::over(&translation.request, input, analyser);
        translation.request.outputs = projection.expr.iter().map(|expr| scope.term(expr)).collect::<Translated<_>>()?;
    }
    Ok(translation)
}

/// A filter over a plan that [numbers rows](numbers_rows).
pub(super) fn read_numbered(filter: &Filter, analyser: Option<&dyn Analyser>) -> Translated<Translation> {
    let mut translation = read_firsts(&filter.input, analyser)?;
    let scope = Scope::over(&translation.request, &filter.input, analyser);
    let (firsts, others): (Vec<_>, Vec<_>) =
        split_conjunction(&filter.predicate).into_iter().partition(|condition| scope.takes_first(condition));
    if firsts.is_empty() {
        return Err("it takes other rows than the first of each key".into());
    }
    let others = others.into_iter().map(|condition| scope.filter(condition)).collect::<Translated<Vec<_>>>()?;
    translation.request.filters.extend(others);
    Ok(translation)
}
