//! Rows that a statement has worked out beforehand, as something to scan.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::{DefaultTableSource, TableType};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableSource};
use datafusion::physical_plan::ExecutionPlan;

#[derive(Debug)]
pub(crate) struct HeldRows {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
}

impl HeldRows {
    /// The columns of `batches` get the names of `schema`, and must have its types.
    pub fn new(schema: SchemaRef, batches: &[RecordBatch]) -> Result<Self> {
        let renamed = |batch: &RecordBatch| {
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            RecordBatch::try_new_with_options(schema.clone(), batch.columns().to_vec(), &options)
        };
        Ok(Self { batches: batches.iter().map(renamed).collect::<Result<_, _>>()?, schema })
    }

    pub fn behind(source: &dyn TableSource) -> Option<&Self> {
        let provider = &(source as &dyn Any).downcast_ref::<DefaultTableSource>()?.table_provider;
        (&**provider as &dyn Any).downcast_ref()
    }

    pub fn rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }
}

#[async_trait]
impl TableProvider for HeldRows {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(MemorySourceConfig::try_new_exec(std::slice::from_ref(&self.batches), self.schema(), projection.cloned())?)
    }
}
