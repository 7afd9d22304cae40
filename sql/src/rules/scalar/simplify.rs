//! Takes the place of DataFusion's simplifier, which drops casts that round and turns NULL into false.
//!
//! Each rewrite here gives the same value for every row, NULL included. It may only spare a row an error.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::DFSchema;
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr::{Case, InList, ScalarFunction};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, binary_expr, lit};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_expr::create_physical_expr;
use datafusion::scalar::ScalarValue;

use super::align::is_comparison;
use super::{columns_for, rewrite_keeping_names, unwrap};
use crate::functions::{COALESCE, NULLIF, as_cast, is_own};

/// The most nodes that are evaluated twice to keep `coalesce` lazy. Nested calls would double at each level.
const MOST_REPEATED_NODES: usize = 100;

#[derive(Debug)]
pub(crate) struct Simplify;

impl OptimizerRule for Simplify {
    fn name(&self) -> &str {
        "furl_simplify"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let context = SimplifyContext::builder()
            .with_schema(Arc::new(columns_for(&plan)?))
            .with_config_options(config.options())
            .with_query_execution_start_time(config.query_execution_start_time())
            .build();
        rewrite_keeping_names(plan, |expr| simplify(expr, &context))
    }
}

/// Simplifies an expression that has been through the analyser. As in PostgreSQL, a constant that cannot be worked out
/// is an error even if there is no row, unless it stands where it may not be needed.
pub(crate) fn simplify(expr: Expr, context: &SimplifyContext) -> Result<Transformed<Expr>> {
    let mut simplifier = Simplifier { context, has_failed: false };
    let simplified = simplifier.all(expr)?;
    if simplifier.has_failed {
        simplified.data.apply(|expr| match expr {
            Expr::Case(_) => Ok(TreeNodeRecursion::Jump),
            Expr::ScalarFunction(call) if call.name() == COALESCE.name => Ok(TreeNodeRecursion::Jump),
            _ if is_constant(expr) => simplifier.evaluate(expr).map(|_| TreeNodeRecursion::Jump),
            _ => Ok(TreeNodeRecursion::Continue),
        })?;
    }
    Ok(simplified)
}

struct Simplifier<'a> {
    context: &'a SimplifyContext,
    /// Whether a constant has been left as it is because working it out fails.
    has_failed: bool,
}

/// Whether an expression computes with literals alone, and always gives the same.
fn is_constant(expr: &Expr) -> bool {
    use Expr::*;
    let computes = match expr {
        ScalarFunction(_) => !expr.is_volatile_node(),
        BinaryExpr(_) | Like(_) | Not(_) | Negative(_) | Between(_) | Case(_) | Cast(_) | TryCast(_) | InList(_) => {
            true
        }
        IsNull(_) | IsNotNull(_) | IsTrue(_) | IsNotTrue(_) | IsFalse(_) | IsNotFalse(_) => true,
        other => matches!(other, IsUnknown(_) | IsNotUnknown(_)),
    };
    let stop_at_variable = |operand: &Expr| {
        Ok(if matches!(operand, Literal(..)) { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
    };
    computes && expr.apply_children(stop_at_variable).is_ok_and(|end| end != TreeNodeRecursion::Stop)
}

/// The value of a boolean literal.
fn truth(expr: &Expr) -> Option<Option<bool>> {
    if let Expr::Literal(ScalarValue::Boolean(truth), _) = expr { Some(*truth) } else { None }
}

fn is_null(expr: &Expr) -> bool {
    expr.as_literal().is_some_and(ScalarValue::is_null)
}

impl Simplifier<'_> {
    fn all(&mut self, expr: Expr) -> Result<Transformed<Expr>> {
        expr.transform_up(|expr| {
            let mut step = expr.map_children(|operand| match operand {
                // A function that is called by another name has that as an alias.
                Expr::Alias(alias) if alias.metadata.is_none() => Ok(Transformed::yes(*alias.expr)),
                other => Ok(Transformed::no(other)),
            })?;
            if let Some(simpler) = self.one(&step.data)? {
                step = Transformed::yes(if matches!(simpler, Expr::Literal(..)) {
                    simpler
                } else {
                    self.all(simpler)?.data
                });
            }
            Ok(step)
        })
    }

    fn evaluate(&self, expr: &Expr) -> Result<Expr> {
        static NO_COLUMNS: LazyLock<DFSchema> = LazyLock::new(DFSchema::empty);
        let mut properties = ExecutionProps::new();
        properties.config_options = Some(self.context.config_options().clone());
        let physical = create_physical_expr(expr, &NO_COLUMNS, &properties, &PhysicalPlanningContext::default())?;
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        let row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &one_row)?;
        let value = ScalarValue::try_from_array(&physical.evaluate(&row)?.into_array(1)?, 0)?;
        let metadata = FieldMetadata::from(physical.return_field(row.schema_ref())?.metadata());
        Ok(Expr::Literal(value, (!metadata.is_empty()).then_some(metadata)))
    }

    /// A simpler form of an expression whose operands are as simple as they get.
    fn one(&mut self, expr: &Expr) -> Result<Option<Expr>> {
        if let Expr::ScalarFunction(call) = expr
            && let Some(other) = self.own_form(call)?
        {
            return Ok(Some(other));
        }
        if is_constant(expr) {
            match self.evaluate(expr) {
                Ok(literal) => return Ok(Some(literal)),
                // Text that is not of its type is a mistake wherever it stands.
                Err(error) if as_cast(expr).is_some_and(|(text, _)| super::operators::text_literal(text).is_some()) => {
                    return Err(error);
                }
                Err(_) => self.has_failed = true,
            }
        }
        let schema = self.context.schema();
        Ok(match expr {
            Expr::Not(inner) if let Expr::Not(same) = &**inner => Some(*same.clone()),
            Expr::Not(inner)
                if let Expr::BinaryExpr(pair) = &**inner
                    && is_comparison(pair.op) =>
            {
                pair.op.negate().map(|opposite| binary_expr(*pair.left.clone(), opposite, *pair.right.clone()))
            }
            Expr::BinaryExpr(pair) if matches!(pair.op, Operator::And | Operator::Or) => connective(pair),
            Expr::BinaryExpr(pair) if is_comparison(pair.op) => {
                comparison(pair).or_else(|| unwrap::comparison(pair, schema))
            }
            Expr::InList(list) if list.list.len() == 1 => {
                let operator = if list.negated { Operator::NotEq } else { Operator::Eq };
                Some(binary_expr(*list.expr.clone(), operator, list.list[0].clone()))
            }
            Expr::InList(list) => unwrap::list(list, schema).or_else(|| with_visible_columns(list, schema)),
            Expr::Between(range)
                if range.low.as_literal().and(range.high.as_literal()).is_some() && is_small(&range.expr) =>
            {
                let within =
                    range.expr.clone().gt_eq(*range.low.clone()).and(range.expr.clone().lt_eq(*range.high.clone()));
                Some(if range.negated { Expr::Not(within.into()) } else { within })
            }
            Expr::Cast(cast)
                if *cast.field.data_type() == super::type_of(&cast.expr, schema)
                    && cast.field.metadata().is_empty() =>
            {
                Some(*cast.expr.clone())
            }
            Expr::Case(case) => branches(case),
            Expr::ScalarFunction(call) if call.name() == COALESCE.name => coalesce(&call.args),
            _ => None,
        })
    }

    /// What a function says that it stands for. Some, such as `now`, cannot be run in any other way.
    fn own_form(&self, call: &ScalarFunction) -> Result<Option<Expr>> {
        // `array_has` would become an `IN`, with other rules for NULL.
        if call.name() == "array_has" || is_own(&call.func) {
            return Ok(None);
        }
        Ok(match call.func.simplify(call.args.clone(), self.context)? {
            ExprSimplifyResult::Simplified(other) => Some(other),
            ExprSimplifyResult::Original(_) => None,
        })
    }
}

/// Whether an expression may be evaluated twice.
fn is_small(expr: &Expr) -> bool {
    let mut nodes = 0;
    let rules_out = expr.exists(|part| {
        nodes += 1;
        Ok(nodes > MOST_REPEATED_NODES || part.is_volatile_node() || matches!(part, Expr::ScalarSubquery(_)))
    });
    rules_out.is_ok_and(|is_ruled_out| !is_ruled_out)
}

/// DataFusion takes a list for constants if each item gives one value for no rows, as a `CASE` can. Furl's functions
/// never do, so one item goes through `coalesce`.
fn with_visible_columns(list: &InList, schema: &DFSchema) -> Option<Expr> {
    let is_visible = |item: &Expr| match item {
        Expr::ScalarFunction(call) => is_own(&call.func),
        other => matches!(other, Expr::Column(_)),
    };
    let at = list.list.iter().position(Expr::any_column_refs).filter(|_| !list.list.iter().any(is_visible))?;
    let mut list = list.clone();
    let null = ScalarValue::try_from(super::type_of(&list.list[at], schema)).ok()?;
    super::replace(&mut list.list[at], |item| COALESCE.call(vec![item, lit(null)]));
    Some(Expr::InList(list))
}

fn connective(BinaryExpr { left, op, right }: &BinaryExpr) -> Option<Expr> {
    let decides = *op == Operator::Or;
    match (truth(left).flatten(), truth(right).flatten()) {
        (Some(known), _) | (_, Some(known)) if known == decides => Some(lit(decides)),
        (Some(_), _) => Some(*right.clone()),
        (_, Some(_)) => Some(*left.clone()),
        _ if decides => common_factors(left, right),
        _ => None,
    }
}

/// `(a AND b) OR (a AND c)` is `a AND (b OR c)`, in which a join finds its keys.
fn common_factors(left: &Expr, right: &Expr) -> Option<Expr> {
    let sides = [left, right].map(split_conjunction);
    let common: Vec<&Expr> =
        sides[0].iter().copied().filter(|part| sides[1].contains(part) && !part.is_volatile()).collect();
    let factor = conjunction(common.iter().copied().cloned())?;
    let rests = sides.map(|side| conjunction(side.into_iter().filter(|part| !common.contains(part)).cloned()));
    Some(match rests {
        [Some(left), Some(right)] => factor.and(left.or(right)),
        _ => factor,
    })
}

fn comparison(BinaryExpr { left, op, right }: &BinaryExpr) -> Option<Expr> {
    let ignores_null = matches!(op, Operator::IsDistinctFrom | Operator::IsNotDistinctFrom);
    match (op, truth(right)) {
        _ if !ignores_null && (is_null(left) || is_null(right)) => Some(lit(ScalarValue::Boolean(None))),
        // The rule that pushes filters down mistakes comparisons that start with their literal.
        _ if left.as_literal().is_some() && right.as_literal().is_none() => {
            Some(binary_expr(*right.clone(), op.swap()?, *left.clone()))
        }
        (Operator::Eq, Some(Some(true))) | (Operator::NotEq, Some(Some(false))) => Some(*left.clone()),
        (Operator::Eq, Some(Some(false))) | (Operator::NotEq, Some(Some(true))) => Some(Expr::Not(left.clone())),
        _ => None,
    }
}

/// Drops the branches that constants rule out, and writes a choice between true and false as a condition.
fn branches(case: &Case) -> Option<Expr> {
    let Case { expr: None, when_then_expr: branches, else_expr: otherwise } = case else { return None };
    let without = |at: usize| [&branches[..at], &branches[at + 1..]].concat();
    match (branches.iter().position(|(when, _)| truth(when).is_some()), &branches[..], otherwise) {
        (Some(0), [(when, then), ..], _) if truth(when) == Some(Some(true)) => Some(*then.clone()),
        (Some(at), ..) if truth(&branches[at].0) == Some(Some(true)) => {
            Some(Expr::Case(Case::new(None, branches[..at].to_vec(), Some(branches[at].1.clone()))))
        }
        (Some(_), [_], otherwise) => otherwise.as_deref().cloned(),
        (Some(at), ..) => Some(Expr::Case(Case::new(None, without(at), otherwise.clone()))),
        (None, [(when, then)], Some(otherwise)) => match (truth(then)??, truth(otherwise)??) {
            (true, false) => Some(when.clone().is_true()),
            (false, true) => Some(when.clone().is_not_true()),
            _ => None,
        },
        _ => None,
    }
}

/// Whether an expression could give an error for some row.
fn can_fail(expr: &Expr) -> bool {
    let can_fail = |part: &Expr| {
        Ok(matches!(part, Expr::ScalarFunction(call) if ![COALESCE.name, NULLIF.name].contains(&call.name())))
    };
    expr.exists(can_fail).unwrap_or(true)
}

fn coalesce(choices: &[Expr]) -> Option<Expr> {
    let (last, earlier) = choices.split_last()?;
    match choices {
        [only] => Some(only.clone()),
        [first, rest @ ..] if is_null(first) => Some(COALESCE.call(rest.to_vec())),
        [first @ Expr::Literal(..), ..] => Some(first.clone()),
        [condition, default] if truth(default) == Some(Some(false)) => Some(condition.clone().is_true()),
        [condition, default] if truth(default) == Some(Some(true)) => Some(condition.clone().is_not_false()),
        // A later choice is not evaluated where an earlier one has a value.
        [_, later @ ..] if later.iter().any(can_fail) && earlier.iter().all(is_small) => {
            let branches = earlier.iter().map(|choice| (choice.clone().is_not_null().into(), choice.clone().into()));
            Some(Expr::Case(Case::new(None, branches.collect(), Some(last.clone().into()))))
        }
        _ => None,
    }
}
