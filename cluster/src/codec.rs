//! The bytes of furl's own plan nodes, inside datafusion-distributed's messages.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use datafusion_proto::protobuf;
use furldb::{Query, SplitQuery, TableDef};
use furldb_sql::translate::{Pick, Shape};
use prost::Message;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::failure;
use crate::plan::{FoldExec, ShapeExec, ShardScanExec, only_child};
use crate::worker::Lease;

/// Above what the deepest filter needs.
const NESTING: usize = 8 * furldb::limits::FILTER_DEPTH;

pub(crate) fn to_bytes(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes)
        .map_err(|error| failure(format!("cannot be sent to a worker: {error}")))?;
    Ok(bytes)
}

pub(crate) fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    ciborium::de::from_reader_with_recursion_limit(bytes, NESTING)
        .map_err(|error| failure(format!("a message is malformed: {error}")))
}

#[derive(Serialize, Deserialize)]
enum Node {
    Scan { split: (TableDef, Query), databases: Arc<[u128]>, partitions: u16, description: String },
    Fold { split: (TableDef, Query), shuffled: bool },
    Shape { schema: Vec<u8>, picks: Vec<Pick> },
}

#[derive(Debug)]
pub(crate) struct Codec;

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let lease = context.session_config().get_extension::<Lease>();
        // The coordinator has no lease. It decodes a plan only to check it.
        let confined = |(table, query)| {
            let query = if let Some(lease) = &lease { lease.confine(query) } else { query };
            SplitQuery::new(table, query).map(Arc::new).map_err(failure)
        };
        let input = || only_child(inputs.to_vec());
        Ok(match from_bytes(bytes)? {
            Node::Scan { split, databases, partitions, description } => {
                Arc::new(ShardScanExec::new(confined(split)?, databases, partitions, description))
            }
            Node::Fold { split, shuffled } => Arc::new(FoldExec::new(confined(split)?, input()?, shuffled)),
            Node::Shape { schema, picks } => {
                let (input, schema) = (input()?, protobuf::Schema::decode(&schema[..]).map_err(failure)?);
                if picks.iter().filter_map(|pick| pick.place()).any(|at| at >= input.schema().fields().len()) {
                    return Err(failure("a plan is malformed: it picks a column that is not there"));
                }
                Arc::new(ShapeExec::new(Arc::new(Shape { schema: Arc::new((&schema).try_into()?), picks }), input))
            }
        })
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let parts = |split: &SplitQuery| (split.table().clone(), split.query().clone());
        let node = if let Some(ShardScanExec { split, databases, partitions, description, .. }) = node.downcast_ref() {
            let (databases, description) = (databases.clone(), description.clone());
            Node::Scan { split: parts(split), databases, partitions: *partitions, description }
        } else if let Some(FoldExec { split, shuffled, .. }) = node.downcast_ref() {
            Node::Fold { split: parts(split), shuffled: *shuffled }
        } else if let Some(ShapeExec { shape, .. }) = node.downcast_ref() {
            Node::Shape {
                schema: protobuf::Schema::try_from(&*shape.schema)?.encode_to_vec(),
                picks: shape.picks.clone(),
            }
        } else {
            return Err(failure(format!("{} cannot be sent to a worker", node.name())));
        };
        bytes.extend(to_bytes(&node)?);
        Ok(())
    }
}
