//! Pulls the uses of outer columns up out of a subquery's plan, a node at a time.

use std::sync::Arc;

use datafusion::common::{DFSchema, JoinType, NullHandling};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    Aggregate, Distinct, DistinctOn, Expr, Join, Limit, LogicalPlan, SortExpr, Union, Window, lit,
};

use super::build::{filter, join, join_conditions, must_not_repeat, project, sole_array, substitute, substitute_all};
use super::correlated::{Correlated, Keyed, Outer};
use crate::error::refuse;

fn unsupported<T>(what: &str) -> Result<T> {
    refuse!("a subquery cannot use an outer column in or under {what}; write it as a join")
}

fn sort_keys(keys: &[SortExpr], schema: &DFSchema, columns: &[Expr]) -> Result<Vec<SortExpr>> {
    keys.iter().map(|key| Ok(key.with_expr(substitute(key.expr.clone(), schema, columns)?))).collect()
}

impl Outer<'_> {
    pub fn pull(&self, plan: &LogicalPlan) -> Result<Correlated> {
        if !self.is_in_plan(plan) {
            let mut rows = plan.clone();
            let columns = self.names.rename(&mut rows)?;
            return Ok(Correlated::new(rows, Vec::new(), columns));
        }
        match plan {
            LogicalPlan::Subquery(node) => self.pull(&node.subquery),
            LogicalPlan::SubqueryAlias(node) => self.pull(&node.input),
            LogicalPlan::Filter(node) => {
                let input = self.pull(&node.input)?;
                let predicate = substitute(node.predicate.clone(), node.input.schema(), &input.columns)?;
                self.restrict(input, split_conjunction_owned(predicate))
            }
            LogicalPlan::Projection(node) => self.select(self.pull(&node.input)?, &node.expr, node.input.schema()),
            LogicalPlan::Sort(node) if node.fetch.is_none() => {
                let input = self.pull(&node.input)?;
                Ok(Correlated { order: sort_keys(&node.expr, node.input.schema(), &input.columns)?, ..input })
            }
            LogicalPlan::Limit(node) => self.limit(node),
            LogicalPlan::Aggregate(node) => self.group(node),
            LogicalPlan::Distinct(Distinct::All(input)) => {
                let input = self.pull(input)?;
                let groups = input.columns.clone();
                self.aggregate(input, groups, Vec::new())
            }
            LogicalPlan::Distinct(Distinct::On(node)) => self.distinct_on(node),
            LogicalPlan::Window(node) => self.window(node),
            LogicalPlan::Union(node) => self.union(node),
            LogicalPlan::Join(node) => self.join(node),
            LogicalPlan::Values(_) => unsupported("VALUES"),
            LogicalPlan::Unnest(node) if let Some(at) = sole_array(node) => {
                let mut bound = self.bind(self.pull(&node.input)?, &self.domain()?)?;
                bound.columns[at] =
                    self.names.unnest(&mut bound.rows, bound.columns[at].clone(), NullHandling::Drop)?;
                Ok(bound)
            }
            LogicalPlan::Unnest(_) => unsupported("this unnest"),
            LogicalPlan::RecursiveQuery(_) => unsupported("WITH RECURSIVE"),
            _ => unsupported("this clause"),
        }
    }

    /// Keeps the rows that meet `conditions`.
    fn restrict(&self, mut subquery: Correlated, conditions: Vec<Expr>) -> Result<Correlated> {
        if let Some(having) = &mut subquery.single {
            having.extend(conditions);
            return Ok(subquery);
        }
        let (correlated, local): (Vec<_>, _) = conditions.into_iter().partition(|condition| self.is_in(condition));
        subquery.conditions.extend(correlated);
        Ok(Correlated { rows: filter(subquery.rows, local)?, ..subquery })
    }

    /// Columns are computed after the join where they can be, so that a row that nothing picks cannot fail.
    fn select(&self, input: Correlated, list: &[Expr], schema: &DFSchema) -> Result<Correlated> {
        let columns = substitute_all(list, schema, &input.columns)?;
        if !columns.iter().any(must_not_repeat) {
            return Ok(Correlated { columns, ..input });
        }
        let mut bound = self.bind(Correlated { columns, ..input }, &self.domain()?)?;
        for column in &mut bound.columns {
            *column = self.names.extend(&mut bound.rows, column.clone())?;
        }
        Ok(bound)
    }

    /// Numbers each outer row's rows in their order, starting again for each value of `partition`.
    fn numbered(&self, input: Correlated, partition: Vec<Expr>) -> Result<(Correlated, Expr)> {
        let partition_count = partition.len();
        let exprs = partition.into_iter().chain(input.order.iter().map(|key| key.expr.clone())).collect();
        let Keyed { mut subquery, mut keys, exprs } = self.keyed(input, exprs)?;
        keys.extend(exprs.into_iter().take(partition_count));
        let number = self.names.number(&mut subquery.rows, keys, subquery.order.clone())?;
        Ok((subquery, number))
    }

    fn limit(&self, node: &Limit) -> Result<Correlated> {
        let count = |count: Option<&Expr>| match count.map(|count| count.as_literal()) {
            None => Ok(None),
            Some(Some(value)) if value.is_null() => Ok(None),
            Some(Some(value)) if let Ok(count) = value.to_string().parse::<u64>() => Ok(Some(count)),
            _ => unsupported("a LIMIT or OFFSET that is not a plain number"),
        };
        let skip = count(node.skip.as_deref())?.unwrap_or(0);
        let fetch = count(node.fetch.as_deref())?;
        let (subquery, number) = self.numbered(self.pull(&node.input)?, Vec::new())?;
        let last = fetch.map_or(u64::MAX, |fetch| fetch.saturating_add(skip));
        self.restrict(subquery, vec![number.clone().gt(lit(skip)), number.lt_eq(lit(last))])
    }

    fn distinct_on(&self, node: &DistinctOn) -> Result<Correlated> {
        let mut input = self.pull(&node.input)?;
        let schema = node.input.schema();
        input.order = sort_keys(node.sort_expr.as_deref().unwrap_or_default(), schema, &input.columns)?;
        let partition = substitute_all(&node.on_expr, schema, &input.columns)?;
        let (subquery, number) = self.numbered(input, partition)?;
        self.select(self.restrict(subquery, vec![number.eq(lit(1u64))])?, &node.select_expr, schema)
    }

    fn group(&self, node: &Aggregate) -> Result<Correlated> {
        if node.group_expr.iter().any(|group| matches!(group, Expr::GroupingSet(_))) {
            return unsupported("ROLLUP, CUBE or GROUPING SETS");
        }
        // In standard SQL, such an aggregate is one of the outer query's.
        if node.aggr_expr.iter().any(|call| self.is_in(call) && !call.any_column_refs()) {
            refuse!("an aggregate in a subquery must use a column of that subquery; move it to the outer query");
        }
        let input = self.pull(&node.input)?;
        let groups = substitute_all(&node.group_expr, node.input.schema(), &input.columns)?;
        let calls = substitute_all(&node.aggr_expr, node.input.schema(), &input.columns)?;
        self.aggregate(input, groups, calls)
    }

    fn window(&self, node: &Window) -> Result<Correlated> {
        let input = self.pull(&node.input)?;
        let calls = substitute_all(&node.window_expr, node.input.schema(), &input.columns)?;
        let Keyed { mut subquery, keys, exprs: calls } = self.keyed(input, calls)?;
        let mut named = Vec::new();
        for mut call in calls.into_iter().map(Expr::unalias) {
            if let Expr::WindowFunction(call) = &mut call {
                call.params.partition_by.splice(0..0, keys.iter().cloned());
            }
            subquery.columns.push(self.names.add(&mut named, call));
        }
        Ok(Correlated { rows: LogicalPlan::Window(Window::try_new(named, Arc::new(subquery.rows))?), ..subquery })
    }

    fn union(&self, node: &Union) -> Result<Correlated> {
        let mut inputs = Vec::new();
        for input in &node.inputs {
            let domain = self.domain()?;
            let bound = self.bind(self.pull(input)?, &domain)?;
            let mut list = Vec::new();
            self.names.add_all(&mut list, [bound.columns, domain.values].concat());
            inputs.push(Arc::new(project(bound.rows, list)?));
        }
        let mut rows = LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?);
        let mut columns = self.names.rename(&mut rows)?;
        let values = columns.split_off(node.schema.fields().len());
        Ok(Correlated::new(rows, self.matching(&values)?, columns))
    }

    fn join(&self, node: &Join) -> Result<Correlated> {
        let mut left = self.plural(self.pull(&node.left)?)?;
        let mut right = self.plural(self.pull(&node.right)?)?;
        let mut on = substitute_all(&join_conditions(node), node.left.schema(), &left.columns)?;
        on = substitute_all(&on, node.right.schema(), &right.columns)?;
        if node.join_type == JoinType::Inner {
            let (correlated, local) = on.into_iter().partition(|condition| self.is_in(condition));
            let rows = join(left.rows, right.rows, JoinType::Inner, local)?;
            let conditions = [left.conditions, right.conditions, correlated].concat();
            return Ok(Correlated::new(rows, conditions, [left.columns, right.columns].concat()));
        }
        if node.join_type == JoinType::Full {
            return unsupported("FULL JOIN");
        }
        let is_swapped = matches!(node.join_type, JoinType::Right | JoinType::RightSemi | JoinType::RightAnti);
        let kind = if is_swapped { node.join_type.swap() } else { node.join_type };
        if is_swapped {
            std::mem::swap(&mut left, &mut right);
        }
        // Which rows find a partner depends on the outer row, so that must be known before the join.
        on.append(&mut right.conditions);
        if on.iter().any(|condition| self.is_in(condition)) {
            let domain = self.domain()?;
            left = self.bind(left, &domain)?;
            on = self.replace(on, &domain.values)?;
        }
        let mut added = Vec::new();
        if kind == JoinType::LeftMark {
            added.push(self.names.mark(&mut left.rows, right.rows, on)?);
        } else if kind == JoinType::Left {
            right = right.nullable(self.names)?;
            left.rows = join(left.rows, right.rows, kind, on)?;
            added = right.columns;
        } else {
            left.rows = join(left.rows, right.rows, kind, on)?;
        }
        let columns = if is_swapped { [added, left.columns] } else { [left.columns, added] };
        Ok(Correlated::new(left.rows, left.conditions, columns.concat()))
    }
}
