//! Writes a stream of batches as one commit.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::datasource::sink::DataSink;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType};
use furldb::Transaction;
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
        check_appends(&name, operation)?;
        Ok(Self { local: local.clone(), table: name, schema: table.schema.clone() })
    }
}

pub(crate) fn check_appends(table: &str, operation: InsertOp) -> Result<()> {
    if operation != InsertOp::Append {
        refuse!("INSERT only adds rows to table {table:?}; to replace some, use UPDATE, or DELETE them first");
    }
    Ok(())
}

/// Adds `batches` to `transaction`, and counts their rows. An error names a row by its place, from 1.
pub(crate) async fn append(
    mut transaction: Transaction,
    table: &str,
    mut batches: impl Stream<Item = Result<RecordBatch>> + Unpin,
) -> Result<(Transaction, u64)> {
    let mut rows = 0;
    while let Some(batch) = batches.try_next().await? {
        let batch = json::as_shown(batch)?;
        let (table, first) = (table.to_owned(), rows);
        rows += batch.num_rows();
        let appended = unblock(move || transaction.append(table, &batch).map(|()| transaction)).await?;
        transaction = appended.map_err(|mut error| {
            if let furldb::Error::Rejected(rejection) = &mut error {
                rejection.row += first + 1;
            }
            from_engine(error)
        })?;
    }
    Ok((transaction, rows as u64))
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
        let (transaction, _) = append(self.local.database.transaction(), &self.table, batches).await?;
        Ok(unblock(move || transaction.commit()).await?.map_err(from_engine)?.stored())
    }
}
