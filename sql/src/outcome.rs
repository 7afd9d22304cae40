//! What a statement gives back.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};

use crate::Result;
use crate::value::json;

/// What a statement gives back.
#[derive(Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// The result of a query, of `SHOW`, `DESCRIBE` or `EXPLAIN`.
    Rows(Rows),
    /// The number of rows that were inserted, deleted or copied.
    Count(u64),
    /// An index over the files of an external table has been filled or refreshed.
    Refreshed(crate::external::Refreshed),
    /// The rows of `COPY ... TO STDOUT`, and how they are to be written.
    Copied(Rows, crate::output::CopyStyle),
    /// Any other statement has been carried out.
    Done,
}

impl Outcome {
    /// A small table of text.
    pub(crate) fn text<const N: usize>(names: [&str; N], rows: Vec<[String; N]>) -> Result<Self> {
        let column = |at: usize| Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row[at]))) as ArrayRef;
        let batch = RecordBatch::try_from_iter((0..N).map(|at| (names[at], column(at))))?;
        Ok(Self::Rows(Rows::new(batch.schema(), futures::stream::iter([Ok(batch)]))))
    }
}

/// A stream of batches. Dropping it stops the query.
pub struct Rows {
    schema: SchemaRef,
    batches: BoxStream<'static, Result<RecordBatch>>,
}

impl Rows {
    /// Wraps batches that all have this schema.
    pub fn new(schema: SchemaRef, batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static) -> Self {
        Self { schema, batches: batches.boxed() }
    }

    /// The same rows, whose errors give their positions in `sql`.
    pub(crate) fn of_statement(self, sql: &str) -> Self {
        let sql = sql.to_owned();
        Self::new(self.schema, self.batches.map_err(move |error| error.explained(&sql, None)))
    }

    /// The same rows, with JSON as users get it.
    pub(crate) fn with_json_as_text(self) -> Self {
        let Some(schema) = json::shown_schema(&self.schema) else { return self };
        Self::new(schema.clone(), self.batches.map(move |batch| Ok(json::shown_batch(&batch?, &schema)?)))
    }

    /// The same rows, with the names that the columns of `other` have.
    pub fn named_as(self, other: &Schema) -> Self {
        let pairs = || self.schema.fields().iter().zip(other.fields());
        if pairs().all(|(field, other)| field.name() == other.name()) {
            return self;
        }
        let fields: Vec<_> = pairs().map(|(field, other)| Field::clone(field).with_name(other.name())).collect();
        let schema = Arc::new(Schema::new_with_metadata(fields, self.schema.metadata().clone()));
        let renamed = schema.clone();
        let rename =
            move |batch: Result<RecordBatch>| Ok(RecordBatch::try_new(renamed.clone(), batch?.into_parts().1)?);
        Self::new(schema, self.batches.map(rename))
    }

    /// The names and types of the columns. Names can repeat: see [`with_distinct_names`](crate::with_distinct_names).
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The batches that have rows, unless they pass one of these limits.
    pub(crate) async fn collect_within(
        mut self,
        most_rows: usize,
        most_bytes: usize,
    ) -> Result<Option<Vec<RecordBatch>>> {
        let mut batches = Vec::new();
        let (mut rows, mut bytes) = (0, 0);
        while let Some(batch) = self.try_next().await? {
            rows += batch.num_rows();
            bytes += batch
                .columns()
                .iter()
                .map(|column| column.to_data().get_slice_memory_size().unwrap_or(0))
                .sum::<usize>();
            if rows > most_rows || bytes > most_bytes {
                return Ok(None);
            }
            batches.extend((batch.num_rows() > 0).then_some(batch));
        }
        Ok(Some(batches))
    }

    /// All the batches. There may be none.
    pub async fn collect(self) -> Result<Vec<RecordBatch>> {
        self.try_collect().await
    }
}

impl Stream for Rows {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.batches.poll_next_unpin(context)
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("schema", &self.schema).finish_non_exhaustive()
    }
}
