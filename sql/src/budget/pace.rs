//! Puts a watch on the rows between every two nodes of a finished plan.
//!
//! DataFusion counts its batches in rows, leaves the memory of some nodes out of its account, and runs for as long as
//! it has input. [The watch](super::paced_rows) makes up for each, by what the node above does with the rows.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{
    ChildrenPropertiesMode, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
    ReplaceChildrenOptions,
};

use super::Budget;
use super::join_filter::stoppable;
use super::paced_rows::{Gauge, PacedRows, Reader, Watch};
use super::repeats::{Repeats, makes_pairs};
use super::swelling::{Swelling, may_be_slow};
use super::widths::has_any_size;
use super::windows::{Meter, calls_of};
use crate::stack;

type Plan = Arc<dyn ExecutionPlan>;

impl Budget {
    /// `plan`, made to keep to this budget. It looks and explains as before. The inputs of nodes that are
    /// `run_elsewhere` are left as they are.
    pub fn pace(self: &Arc<Self>, plan: Plan, run_elsewhere: fn(&Plan) -> bool) -> Result<Plan> {
        let watch = Watch { reader: Reader::Passes, repeats: None, swelling: Swelling::default(), may_be_slow: false };
        Pacer { budget: self, run_elsewhere }.pace(plan, watch)
    }
}

struct Pacer<'a> {
    budget: &'a Arc<Budget>,
    run_elsewhere: fn(&Plan) -> bool,
}

impl Pacer<'_> {
    fn pace(&self, mut node: Plan, watch: Watch) -> Result<Plan> {
        let mut gauges: Arc<[Gauge]> =
            (0..node.output_partitioning().partition_count()).map(|_| Gauge::default()).collect();
        if !node.children().is_empty() && !(self.run_elsewhere)(&node) {
            node = without_gathering(stoppable(node, self.budget)?)?;
            let repeats = Repeats::of_inputs(&node);
            let pace = |(at, input): (usize, &Plan)| {
                let reader = reader_of(&node, at, &gauges);
                let watch = Watch {
                    reader,
                    repeats: repeats.get(at).cloned(),
                    swelling: Swelling::of(&node)?,
                    may_be_slow: may_be_slow(&node)?,
                };
                stack::with_room(|| self.pace(input.clone(), watch))
            };
            let inputs = node.children().into_iter().enumerate().map(pace).collect::<Result<_>>()?;
            node = node.replace_children(inputs, ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep))?;
        }
        if Arc::strong_count(&gauges) == 1 {
            gauges = Arc::default();
        }
        Ok(Arc::new(Paced { node, watch, gauges, budget: self.budget.clone() }))
    }
}

/// A filter holds rows back until it has a batch of them, however large they are.
fn without_gathering(node: Plan) -> Result<Plan> {
    match node.downcast_ref::<FilterExec>() {
        Some(filter) if node.schema().fields().iter().any(|field| has_any_size(field.data_type())) => {
            Ok(Arc::new(filter.with_batch_size(1)?))
        }
        _ => Ok(node),
    }
}

/// What `node`, whose own rows the `gauges` measure, does with its input at `at`.
fn reader_of(node: &Plan, at: usize, gauges: &Arc<[Gauge]>) -> Reader {
    if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        let schema = node.schema();
        let mut outputs = projection.expr().iter().zip(schema.fields());
        let can_swell = outputs.any(|(output, field)| !output.expr.is::<Column>() && has_any_size(field.data_type()));
        return if can_swell { Reader::Swells(gauges.clone()) } else { Reader::Passes };
    }
    if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        return if aggregate.group_expr().is_empty() { Reader::Passes } else { Reader::Gathers };
    }
    if let Some(join) = node.downcast_ref::<HashJoinExec>()
        && at == 1
    {
        return if makes_pairs(join) { Reader::Gathers } else { Reader::Probes };
    }
    if let Some(calls) = calls_of(node) {
        let can_swell = calls.iter().any(|call| call.field().is_ok_and(|field| has_any_size(field.data_type())));
        return Reader::Windows { gauges: gauges.clone(), can_swell };
    }
    match node.name() {
        name if name.starts_with("Sort") || name.contains("Join") => Reader::Keeps,
        "RepartitionExec" | "UnnestExec" => Reader::Gathers,
        _ => Reader::Passes,
    }
}

/// Stands for `node` in every way, but that its rows are watched.
#[derive(Clone)]
struct Paced {
    node: Plan,
    watch: Watch,
    /// One for each partition of `node`, or none if the watch on its input has no use for them.
    gauges: Arc<[Gauge]>,
    budget: Arc<Budget>,
}

impl Paced {
    fn around(&self, node: Plan) -> Plan {
        Arc::new(Self { node, ..self.clone() })
    }
}

impl fmt::Debug for Paced {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.node.fmt(f)
    }
}

impl DisplayAs for Paced {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.node.fmt_as(format, f)
    }
}

impl ExecutionPlan for Paced {
    fn name(&self) -> &str {
        self.node.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(&*self.node)
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.node.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.node.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.node.apply_expressions(visit)
    }

    fn replace_children(self: Arc<Self>, inputs: Vec<Plan>, options: ReplaceChildrenOptions) -> Result<Plan> {
        Ok(self.around(self.node.clone().replace_children(inputs, options)?))
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        self.replace_children(inputs, ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute))
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        Ok(self.around(self.node.clone().reset_state()?))
    }

    fn with_new_state(&self, state: Arc<dyn Any + Send + Sync>) -> Option<Plan> {
        self.node.with_new_state(state).map(|node| self.around(node))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.node.metrics()
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batch_rows = context.session_config().batch_size();
        let input = stack::with_room(|| self.node.execute(partition, context))?;
        let meter = |calls| Arc::new(Meter::new(calls, self.budget.clone(), self.gauges.clone(), partition));
        let rows =
            PacedRows::new(input, self.watch.clone(), self.budget.clone(), self.gauges.clone(), partition, batch_rows);
        Ok(Box::pin(rows.with_meter(calls_of(&self.node).map(meter))))
    }
}
