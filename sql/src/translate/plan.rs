//! Whole plans: a scan, and the filters, aggregate, order and limit above it.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{Distinct, Expr, ExprSchemable, FetchType, LogicalPlan, SkipType, SortExpr};
use furldb::Direction;

use super::{Analyser, Request, Scope, Term, Translated, edge_rows, look_up};
use crate::value::json::is_json;
use crate::{FurlTable, Source};

/// A plan as one request. Its outputs are the plan's columns.
#[derive(Clone, Debug)]
pub(crate) struct Translation {
    /// Whom to ask.
    pub source: Arc<dyn Source>,
    /// What to ask.
    pub request: Request,
}

/// The one request that gives the rows of `plan`. One that has not been analysed needs an `analyser`.
pub(crate) fn translate(plan: &LogicalPlan, analyser: Option<&dyn Analyser>) -> Translated<Translation> {
    let translation = read(plan, analyser)?;
    translation.check_sketches()?;
    let request = &translation.request;
    let is_key = |term: &Term| match &request.groups {
        Some(groups) => matches!(term, Term::Metric(..) | Term::OfRow(_)) || groups.contains(term),
        None => !matches!(term, Term::Metric(..)),
    };
    match request.terms().into_iter().find(|term| !is_key(term)) {
        Some(term) => Err(format!("the engine gives {term} only as a group")),
        None => Ok(translation),
    }
}

/// The same, before it is known whether the engine can give all of its outputs.
pub(super) fn read(plan: &LogicalPlan, analyser: Option<&dyn Analyser>) -> Translated<Translation> {
    let input = match plan {
        LogicalPlan::Join(join) => return look_up::read_join(join, analyser),
        LogicalPlan::Filter(filter) if edge_rows::numbers_rows(&filter.input) => {
            return edge_rows::read_numbered(filter, analyser);
        }
        LogicalPlan::Distinct(Distinct::On(on)) => &on.input,
        LogicalPlan::TableScan(scan) => {
            let table = FurlTable::behind(&*scan.source).ok_or("it does not read a furl table")?;
            let request = table.narrowed(scan.projection.as_deref(), &scan.filters, scan.fetch);
            return Ok(Translation { source: table.source.clone(), request: request.ok_or("its scan is filtered")? });
        }
        LogicalPlan::SubqueryAlias(alias) => return read(&alias.input, analyser),
        LogicalPlan::Projection(projection) => &projection.input,
        LogicalPlan::Filter(filter) => &filter.input,
        LogicalPlan::Aggregate(aggregate) => &aggregate.input,
        LogicalPlan::Distinct(Distinct::All(input)) => input,
        LogicalPlan::Sort(sort) => &sort.input,
        LogicalPlan::Limit(limit) => &limit.input,
        _ => return Err("it has a join, a window, a union or the like".into()),
    };
    let Translation { source, mut request } = read(input, analyser)?;
    let scope = Scope::over(&request, input, analyser);
    let terms = |exprs: &[Expr]| exprs.iter().map(|expr| scope.term(expr)).collect::<Translated<Vec<_>>>();
    match plan {
        LogicalPlan::Projection(projection) => request.outputs = terms(&projection.expr)?,
        LogicalPlan::Filter(filter) => {
            let filter = scope.filter(&filter.predicate)?;
            request.filters.push(filter);
        }
        LogicalPlan::Aggregate(aggregate) => {
            let metrics = aggregate.aggr_expr.iter().map(|expr| scope.metric(expr)).collect::<Translated<Vec<_>>>()?;
            // A key that is named twice is one column.
            let keys = &aggregate.group_expr;
            let distinct = (0..keys.len()).filter(|&at| !keys[..at].contains(&keys[at]));
            let groups = distinct.map(|at| scope.term(&keys[at])).collect::<Translated<_>>()?;
            request = grouped(request, groups)?;
            request.outputs.extend(metrics);
        }
        LogicalPlan::Distinct(Distinct::On(on)) => request = scope.distinct_on(on)?,
        LogicalPlan::Distinct(_) => {
            let groups = request.outputs.clone();
            request = grouped(request, groups)?;
        }
        LogicalPlan::Sort(_) if request.limit.is_some() => return Err("it sorts after a limit".into()),
        LogicalPlan::Sort(sort) => {
            request.order = sort.expr.iter().map(|key| scope.sort_key(key)).collect::<Translated<_>>()?;
            request.limit = sort.fetch;
        }
        LogicalPlan::Limit(limit) => match (limit.get_skip_type(), limit.get_fetch_type()) {
            (Ok(SkipType::Literal(0)), Ok(FetchType::Literal(rows))) => request = request.limited(rows),
            _ => return Err("it has an offset".into()),
        },
        _ => {}
    }
    Ok(Translation { source, request })
}

pub(super) fn grouped(request: Request, groups: Vec<Term>) -> Translated<Request> {
    if request.groups.is_some() || request.limit.is_some() {
        return Err("it aggregates the result of an aggregate or a limit".into());
    }
    Ok(Request { outputs: groups.clone(), groups: Some(groups), order: Vec::new(), ..request })
}

impl Scope<'_> {
    pub(super) fn sort_key(&self, key: &SortExpr) -> Translated<(Term, Direction)> {
        match self.term(&key.expr)? {
            _ if key.expr.get_type(self.schema).is_ok_and(|of| is_json(&of)) => {
                Err("the engine does not sort by JSON".into())
            }
            Term::Metric(..) if matches!(key.expr.get_type(self.schema), Ok(DataType::Binary)) => {
                Err("the engine does not sort by a sketch".into())
            }
            Term::RowNumber => Err("it sorts by a constant".into()),
            term => Ok((term, Direction { descending: !key.asc, nulls_last: !key.nulls_first })),
        }
    }
}
