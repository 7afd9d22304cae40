//! Runs a long chain of arithmetic as a few calls of many arguments.
//!
//! DataFusion's physical planner hashes all that is below each part of an expression, for each part above that one. Its
//! time so grows with the cube of the depth. No worker has these calls, but none could decode so deep a chain either.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};

use super::scalar::links_of;
use crate::rules::scalar::{columns_for, rewrite_keeping_names};

pub(crate) const CHAIN: &str = "furl_chain";
/// A shorter chain stays as it is.
const LEAST_LINKS: usize = 48;
/// The operands of this many links are in memory at once.
const LINKS_A_CALL: usize = 16;

/// `plan`, which has been optimised, with its long chains flattened.
pub(crate) fn with_flat_chains(plan: LogicalPlan) -> Result<LogicalPlan> {
    let in_node = |node: LogicalPlan| {
        let mut has_chain = false;
        node.apply_expressions(|expr| {
            has_chain |= expr.exists(|part| Ok(is_long(part)))?;
            Ok(TreeNodeRecursion::Continue)
        })?;
        // A scan's filters are for its table to read.
        if !has_chain || matches!(node, LogicalPlan::TableScan(_)) {
            return Ok(Transformed::no(node));
        }
        let schema = columns_for(&node)?;
        rewrite_keeping_names(node, |expr| expr.transform_down(|part| flattened(part, &schema)))
    };
    Ok(plan.transform_up_with_subqueries(in_node)?.data)
}

fn is_long(expr: &Expr) -> bool {
    links_of(expr).nth(LEAST_LINKS).is_some()
}

fn flattened(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    if !is_long(&expr) {
        return Ok(Transformed::no(expr));
    }
    let mut steps = Vec::new();
    let mut operands = Vec::new();
    let mut rest = &expr;
    for link in links_of(&expr) {
        if let Expr::ScalarFunction(call) = rest {
            let result = rest.to_field(schema)?.1.as_ref().clone().with_name(CHAIN);
            steps.push(Step { function: call.func.clone(), result: result.into() });
        }
        operands.push(link.right.clone());
        rest = link.left;
    }
    let mut value = rest.clone();
    for (steps, operands) in steps.rchunks(LINKS_A_CALL).zip(operands.rchunks(LINKS_A_CALL)) {
        let steps = steps.iter().rev().cloned().collect();
        let function = Chain { steps, signature: Signature::variadic_any(Volatility::Immutable) };
        let arguments = [value].into_iter().chain(operands.iter().rev().cloned()).collect();
        value = ScalarUDF::new_from_impl(function).call(arguments);
    }
    Ok(Transformed::yes(value))
}

/// Each step takes the result so far, which starts as the first argument, and the next argument.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Chain {
    steps: Vec<Step>,
    signature: Signature,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Step {
    function: Arc<ScalarUDF>,
    result: FieldRef,
}

impl Chain {
    fn result(&self) -> &FieldRef {
        &self.steps[self.steps.len() - 1].result
    }
}

impl ScalarUDFImpl for Chain {
    fn name(&self) -> &str {
        CHAIN
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result().data_type().clone())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(self.result().clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let mut value = call.args[0].clone();
        let mut field = &call.arg_fields[0];
        for (at, step) in self.steps.iter().enumerate() {
            value = step.function.invoke_with_args(ScalarFunctionArgs {
                args: vec![value, call.args[at + 1].clone()],
                arg_fields: vec![field.clone(), call.arg_fields[at + 1].clone()],
                number_rows: call.number_rows,
                return_field: step.result.clone(),
                config_options: call.config_options.clone(),
            })?;
            field = &step.result;
        }
        Ok(value)
    }
}
