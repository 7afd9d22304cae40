//! Writes a stream of batches as one commit.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::datasource::sink::DataSink;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType};
use furldb::Commit;
use futures::{Stream, TryStreamExt};

use super::{FurlTable, Local, unblock};
use crate::error::{from_engine, refuse};
use crate::value::json;

#[derive(Debug)]
pub(super) struct Sink {
    local: Local,
    table: String,
    schema: SchemaRef,
}

impl Sink {
    pub fn new(table: &FurlTable, operation: InsertOp) -> Result<Self> {
        let name = table.request.table.name.clone();
        let Some(local) = table.source.as_local() else { refuse!("table {name:?} can only be read from here") };
        if operation != InsertOp::Append {
            refuse!("rows can only be added to table {name:?}; to replace some, DELETE them and then INSERT");
        }
        Ok(Self { local: local.clone(), table: name, schema: table.schema.clone() })
    }

    async fn write(&self, mut batches: impl Stream<Item = Result<RecordBatch>> + Unpin) -> Result<Commit> {
        let (mut transaction, mut rows) = (self.local.database.transaction(), 0);
        while let Some(mut batch) = batches.try_next().await? {
            if let Some(shown) = json::shown_schema(batch.schema_ref()) {
                batch = json::shown_batch(&batch, &shown)?;
            }
            let (table, first) = (self.table.clone(), rows);
            rows += batch.num_rows();
            let appended = unblock(move || transaction.append(table, &batch).map(|()| transaction)).await?;
            transaction = appended.map_err(|mut error| {
                if let furldb::Error::Rejected(rejection) = &mut error {
                    rejection.row += first + 1;
                }
                from_engine(error)
            })?;
        }
        unblock(move || transaction.commit()).await?.map_err(from_engine)
    }
}

/// Commits `rows` to `table`. An error names a row by its place, from 1.
pub(crate) async fn insert(table: &FurlTable, operation: InsertOp, rows: crate::Rows) -> Result<Commit> {
    Sink::new(table, operation)?.write(rows.map_err(DataFusionError::from)).await
}

impl DisplayAs for Sink {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "FurlSink: table={:?}", self.table)
    }
}

#[async_trait]
impl DataSink for Sink {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    async fn write_all(&self, batches: SendableRecordBatchStream, _: &Arc<TaskContext>) -> Result<u64> {
        Ok(self.write(batches).await?.stored())
    }
}
