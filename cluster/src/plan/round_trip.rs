//! Finds out whether a worker would run the very plan that it is sent.
//!
//! DataFusion's serialisation drops some fields without a word, and a worker lacks the functions that a service has
//! added. So a plan is encoded, decoded as a worker would, and compared with the original in every field, private ones
//! included, through its `Debug` form. A field or a node that a later DataFusion adds is thus checked too.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::ScalarUDF;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ChildrenPropertiesMode, ExecutionPlan, ReplaceChildrenOptions};
use datafusion_distributed::{DistributedCodec, DistributedExt, NetworkBoundaryExt, Stage};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_proto_converter, physical_plan_to_bytes_with_proto_converter,
};
use datafusion_proto::physical_plan::{ComposedPhysicalExtensionCodec, DeduplicatingProtoConverter};

use super::is_furl_node;
use super::seam::Seam;
use crate::codec::Codec;
use crate::limits;
use crate::settings::{Settings, worker_session};
use crate::worker::is_harmless;

type Plan = Arc<dyn ExecutionPlan>;

/// The fields that cannot change a node's rows: what it has derived or counted, and hints for the planner.
const IDLE_FIELDS: &[&str] = &[
    "cache",
    "can_repartition",
    "default_selectivity",
    "human_display",
    "metrics",
    "metrics_set",
    "required_input_ordering",
    "required_ordering",
    "schema",
];

/// What a request holds beside its plan, at most.
const REQUEST_OVERHEAD: usize = 64 << 10;

pub(super) struct RoundTrip {
    worker: Arc<TaskContext>,
    codec: ComposedPhysicalExtensionCodec,
}

impl RoundTrip {
    pub fn new(settings: &Settings) -> Result<Self> {
        let config = settings.config()?.with_distributed_user_codec(Codec);
        let codec = DistributedCodec::new_combined_with_user(&config);
        Ok(Self { worker: worker_session(config).build().task_ctx(), codec })
    }

    /// Whether the top node of `plan` arrives as it is, when sent with all that is below it.
    pub fn keeps_top(&self, plan: &Plan) -> bool {
        self.send(plan).is_some_and(|arrived| is_same_node(plan, &arrived))
    }

    /// Whether every stage of a distributed plan arrives as it is.
    pub fn keeps_stages(&self, distributed: &Plan) -> Result<bool> {
        let mut is_kept = true;
        distributed.clone().transform_up(|node| {
            let Some(boundary) = node.as_network_boundary() else { return Ok(Transformed::no(node)) };
            let Stage::Local(mut stage) = boundary.input_stage().clone() else { return Ok(Transformed::no(node)) };
            is_kept = is_kept && self.send(&stage.plan).is_some_and(|arrived| is_same_stage(&stage.plan, &arrived));
            // The stage above is sent without this one.
            stage.plan = Arc::new(EmptyExec::new(stage.plan.schema()));
            Ok(Transformed::yes(boundary.with_input_stage(Stage::Local(stage))? as Plan))
        })?;
        Ok(is_kept)
    }

    fn send(&self, plan: &Plan) -> Option<Plan> {
        let converter = DeduplicatingProtoConverter::default();
        let bytes = physical_plan_to_bytes_with_proto_converter(plan.clone(), &self.codec, &converter).ok()?;
        if bytes.len() + REQUEST_OVERHEAD > limits::REQUEST_BYTES {
            return None;
        }
        physical_plan_from_bytes_with_proto_converter(&bytes, &self.worker, &self.codec, &converter).ok()
    }
}

fn is_same_stage(sent: &Plan, arrived: &Plan) -> bool {
    let mut inputs = sent.children().into_iter().zip(arrived.children());
    sent.is_network_boundary()
        || (is_same_node(sent, arrived) && inputs.all(|(sent, arrived)| is_same_stage(sent, arrived)))
}

fn is_same_node(sent: &Plan, arrived: &Plan) -> bool {
    if is_furl_node(sent) {
        return true;
    }
    match (Portrait::of(sent), Portrait::of(arrived)) {
        (Ok(one), Ok(other)) => one == other && is_harmless(arrived) && knows_its_order(arrived),
        _ => false,
    }
}

/// A window may rely on a key being constant for a reason that lies in another stage. On a worker it then cannot start.
fn knows_its_order(node: &Plan) -> bool {
    match (node.downcast_ref::<BoundedWindowAggExec>(), node.downcast_ref::<WindowAggExec>()) {
        (Some(window), _) => window.partition_by_sort_keys().is_ok(),
        (_, Some(window)) => window.partition_by_sort_keys().is_ok(),
        (None, None) => true,
    }
}

/// All that decides which rows a node makes of its inputs.
#[derive(PartialEq)]
struct Portrait {
    schema: SchemaRef,
    fields: String,
    /// The `Debug` form of a call has only the function's name.
    functions: Vec<ScalarUDF>,
}

impl Portrait {
    fn of(node: &Plan) -> Result<Self> {
        let mut functions = Vec::new();
        node.apply_expressions(&mut |root| {
            root.apply(|expr| {
                functions.extend(expr.downcast_ref::<ScalarFunctionExpr>().map(|call| call.fun().clone()));
                Ok(TreeNodeRecursion::Continue)
            })
        })?;
        let inputs: Vec<_> = node.children().into_iter().cloned().map(Seam::over).collect();
        let alone = if inputs.is_empty() {
            node.clone()
        } else {
            node.clone().replace_children(inputs, ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep))?
        };
        Ok(Self { schema: node.schema(), fields: without_idle_fields(&format!("{alone:#?}")), functions })
    }
}

/// In the pretty `Debug` form, a field's value goes on for as long as lines are indented further than its name.
fn without_idle_fields(text: &str) -> String {
    let mut kept = String::new();
    let mut idle_indent = None;
    for line in text.lines() {
        let content = line.trim_start_matches(' ');
        let indent = line.len() - content.len();
        if idle_indent.is_some_and(|idle| indent > idle || (indent == idle && content.starts_with([')', ']', '}']))) {
            continue;
        }
        let is_idle = content.split_once(": ").is_some_and(|(name, _)| IDLE_FIELDS.contains(&name));
        idle_indent = is_idle.then_some(indent);
        if !is_idle {
            kept.push_str(content);
            kept.push('\n');
        }
    }
    kept
}
