//! DataFusion's relational rules, without those that can change an answer.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Distinct, DistinctOn, Expr, Filter, Join, LogicalPlan, Operator, Projection, ident, lit,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::dependencies::ForgetDependencies;
use super::edge_rows;
use super::join_filters::BelowJoins;
use super::join_inputs::HideFromJoins;
use super::offsets::MindingOffsets;
use super::sorts::RestoreSorts;
use super::subqueries::join_conditions;
use crate::setup::pushes_down;

type Rule = Arc<dyn OptimizerRule + Send + Sync>;
type Guard = fn(LogicalPlan, &dyn OptimizerRule, &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>>;

/// Physical rules that lose rows: the first those of NULL and tied groups, the second those that a frame looks ahead to.
const UNSOUND: [&str; 2] = ["LimitAggregation", "LimitPushPastWindows"];

/// More inner joins than this take long to put in order.
const MANY_JOINS: usize = 32;

/// Removes or guards each of the builder's rules that is unsound.
pub(crate) fn mend_rules(builder: &mut SessionStateBuilder) {
    let physical = &mut builder.physical_optimizers().get_or_insert_default().rules;
    physical.retain(|rule| !UNSOUND.contains(&rule.name()));
    for rule in physical.iter_mut() {
        match rule.name() {
            "EnsureRequirements" => *rule = Arc::new(MindingOffsets(rule.clone())),
            "FilterPushdown" | "FilterPushdown(Post)" => *rule = Arc::new(BelowJoins(rule.clone())),
            _ => {}
        }
    }
    let place = physical.iter().position(|rule| rule.name() == "join_selection").map_or(0, |at| at + 1);
    physical.insert(place, Arc::new(HideFromJoins));
    let place = physical.iter().position(|rule| rule.name() == "SanityCheckPlan").unwrap_or(physical.len());
    physical.insert(place, Arc::new(RestoreSorts));
    let rules = &mut builder.optimizer().get_or_insert_default().rules;
    let forget: Rule = Arc::new(ForgetDependencies);
    let mut find_keys = None;
    for rule in std::mem::take(rules) {
        let guarded = |guard: Guard| Arc::new(Guarded { rule: rule.clone(), guard }) as Rule;
        match rule.name() {
            // `JoinSubqueries` has left them nothing to do.
            "rewrite_set_comparison" | "decorrelate_predicate_subquery" | "decorrelate_lateral_join" => {}
            "replace_distinct_aggregate" => rules.push(guarded(replace_distinct)),
            "eliminate_duplicated_expr" => rules.push(guarded(only_in_groups)),
            "eliminate_join" | "optimize_projections" => rules.extend([forget.clone(), rule]),
            "extract_equijoin_predicate" => rules.push(find_keys.insert(guarded(extract_keys)).clone()),
            "eliminate_cross_join" => rules.push(guarded(reorder_joins)),
            "push_down_leaf_projections" => rules.push(guarded(push_paths)),
            "push_down_filter" => {
                rules.push(guarded(push_filter));
                // The keys that `reorder_joins` took out are back in their joins by now.
                rules.extend(find_keys.clone());
            }
            _ => rules.push(rule),
        }
    }
    rules.push(Arc::new(NameJoinKeys));
}

/// A computed key becomes a column of the join's input, and a cast would have the name of the column that it casts.
#[derive(Debug)]
struct NameJoinKeys;

impl OptimizerRule for NameJoinKeys {
    fn name(&self) -> &str {
        "furl_name_join_keys"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Join(mut join) = plan else { return Ok(Transformed::no(plan)) };
        for (at, key) in join.on.iter_mut().flat_map(|(left, right)| [left, right]).enumerate() {
            *key = match std::mem::take(key).unalias() {
                column @ Expr::Column(_) => column,
                computed => computed.alias(format!("#join_key{at}")),
            };
        }
        Ok(Transformed::yes(LogicalPlan::Join(join)))
    }
}

/// A rule that is applied through a function of ours.
#[derive(Debug)]
struct Guarded {
    rule: Rule,
    guard: Guard,
}

impl OptimizerRule for Guarded {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        (self.guard)(plan, &*self.rule, config)
    }
}

/// The rule drops a `DISTINCT` whose columns it believes to be a key.
fn replace_distinct(
    plan: LogicalPlan,
    rule: &dyn OptimizerRule,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    match plan {
        LogicalPlan::Distinct(Distinct::On(ref on))
            if pushes_down(&config.options())
                && let Some(rows) = edge_rows::distinct_on(on)? =>
        {
            Ok(Transformed::yes(rows))
        }
        LogicalPlan::Distinct(Distinct::All(input)) if !input.schema().fields().is_empty() => {
            let groups = input.schema().iter().map(Expr::from).collect();
            Ok(Transformed::yes(LogicalPlan::Aggregate(Aggregate::try_new(input, groups, Vec::new())?)))
        }
        LogicalPlan::Distinct(Distinct::On(on)) if on.on_expr.iter().any(|key| !matches!(key, Expr::Column(_))) => {
            rule.rewrite(LogicalPlan::Distinct(Distinct::On(with_named_keys(on)?)), config)
        }
        other => rule.rewrite(other, config),
    }
}

/// The keys become columns of the input, since a cast would have the name of the column that it casts.
fn with_named_keys(mut on: DistinctOn) -> Result<DistinctOn> {
    let mut columns: Vec<_> = on.input.schema().iter().map(Expr::from).collect();
    for (at, key) in on.on_expr.iter_mut().enumerate() {
        let name = format!("#distinct_key{at}");
        columns.push(std::mem::replace(key, ident(&name)).unalias().alias(name));
    }
    // The order starts with the keys.
    for (sorted, key) in on.sort_expr.iter_mut().flatten().zip(&on.on_expr) {
        sorted.expr = key.clone();
    }
    on.input = Arc::new(LogicalPlan::Projection(Projection::try_new(columns, on.input)?));
    Ok(on)
}

/// The rule fails on a projection that gives a column its own name as an alias. A path can as well stay where it is.
fn push_paths(
    plan: LogicalPlan,
    rule: &dyn OptimizerRule,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    if !matches!(plan, LogicalPlan::Projection(_)) {
        return rule.rewrite(plan, config);
    }
    rule.rewrite(plan.clone(), config).or(Ok(Transformed::no(plan)))
}

/// The rule drops the sort keys that come after what it believes to be a key.
fn only_in_groups(
    plan: LogicalPlan,
    rule: &dyn OptimizerRule,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    if matches!(plan, LogicalPlan::Aggregate(_)) { rule.rewrite(plan, config) } else { Ok(Transformed::no(plan)) }
}

fn without_keys(join: Join) -> LogicalPlan {
    let filter = conjunction(join_conditions(&join));
    LogicalPlan::Join(Join { on: Vec::new(), filter, null_equality: NullEquality::NullEqualsNothing, ..join })
}

/// NULL matches NULL in all keys of a join or in none, and the rule would add `=` to the keys of the first kind.
fn extract_keys(
    plan: LogicalPlan,
    rule: &dyn OptimizerRule,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    match plan {
        LogicalPlan::Join(join) if join.null_equality == NullEquality::NullEqualsNull && join.filter.is_some() => {
            Ok(Transformed::yes(rule.rewrite(without_keys(join), config)?.data))
        }
        other => rule.rewrite(other, config),
    }
}

/// The rule pools the keys of all inner joins. It forgets in which of them NULL matches NULL, and loses a key over two
/// tables if its new order parts them. It keeps other conditions, so such keys become those.
fn reorder_joins(
    plan: LogicalPlan,
    rule: &dyn OptimizerRule,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    if !is_worth_reordering(&plan)? {
        return Ok(Transformed::no(plan));
    }
    let is_at_risk = |join: &Join| {
        let is_compound = |key: &Expr| key.column_refs().len() > 1;
        join.null_equality == NullEquality::NullEqualsNull
            || join.on.iter().any(|(left, right)| is_compound(left) || is_compound(right))
    };
    let plan = plan.transform_up_with_subqueries(|plan| match plan {
        LogicalPlan::Join(join) if join.join_type == JoinType::Inner && is_at_risk(&join) => {
            Ok(Transformed::yes(without_keys(join)))
        }
        other => Ok(Transformed::no(other)),
    })?;
    plan.transform_data(|plan| rule.rewrite(plan, config))
}

/// The rule's time grows with the fourth power of the joins. Where there are many, it runs only if one has no key.
fn is_worth_reordering(plan: &LogicalPlan) -> Result<bool> {
    let mut joins = 0;
    let mut lacks_key = false;
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::Join(join @ Join { join_type: JoinType::Inner, .. }) = node {
            joins += 1;
            lacks_key |= join.on.is_empty();
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(lacks_key || (1..=MANY_JOINS).contains(&joins))
}

/// The rule moves a condition without columns under an aggregate, which gives a row even for no rows, and moves one
/// with `random()` to where there are other rows to draw for.
fn push_filter(
    plan: LogicalPlan,
    rule: &dyn OptimizerRule,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Filter(Filter { predicate, mut input, .. }) = plan else { return rule.rewrite(plan, config) };
    let mut conditions = split_conjunction_owned(predicate);
    while let LogicalPlan::Filter(inner) = &*input {
        conditions.splice(0..0, split_conjunction_owned(inner.predicate.clone()));
        input = inner.input.clone();
    }
    let must_stay = |condition: &Expr| match &*input {
        LogicalPlan::Aggregate(_) => condition.is_volatile() || !condition.any_column_refs(),
        LogicalPlan::Join(_) | LogicalPlan::Window(_) | LogicalPlan::Unnest(_) => condition.is_volatile(),
        _ => false,
    };
    let conditions = conditions.into_iter().map(|condition| with_full_names(condition, input.schema()));
    let conditions = conditions.collect::<Result<Vec<_>>>()?;
    let (staying, moving): (Vec<_>, Vec<_>) = conditions.into_iter().map(harmless_form).partition(must_stay);
    let pushed = match conjunction(moving) {
        Some(predicate) => rule.rewrite(LogicalPlan::Filter(Filter::try_new(predicate, input)?), config)?,
        None => Transformed::no(Arc::unwrap_or_clone(input)),
    };
    match conjunction(staying) {
        Some(predicate) => pushed.map_data(|input| Filter::try_new(predicate, input.into()).map(LogicalPlan::Filter)),
        None => Ok(pushed),
    }
}

/// The rule replaces a column only if it is named as the input names it. One that came through a union has no table.
fn with_full_names(condition: Expr, input: &DFSchema) -> Result<Expr> {
    let in_full = |part: Expr| match &part {
        Expr::Column(column) if let Ok(field) = input.qualified_field_from_column(column) => {
            Ok(Transformed::yes(Expr::from(field)))
        }
        _ => Ok(Transformed::no(part)),
    };
    Ok(condition.transform_up(in_full)?.data)
}

/// The rule also merges the comparisons of a column with constants, rightly only if each constant is on the right and
/// is not NULL. And from `lower(s) = s`, later rules would take a sort by either for one by the other, and then disagree.
fn harmless_form(condition: Expr) -> Expr {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq};
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Eq | Lt | LtEq | Gt | GtEq), right }) = &condition else {
        return condition;
    };
    match (left.as_literal(), right.as_literal(), op.swap()) {
        (Some(value), ..) | (_, Some(value), _) if value.is_null() => lit(false),
        (Some(_), None, Some(op)) => Expr::BinaryExpr(BinaryExpr::new(right.clone(), op, left.clone())),
        _ if *op == Eq && !left.column_refs().is_disjoint(&right.column_refs()) => condition.is_true(),
        _ => condition,
    }
}
