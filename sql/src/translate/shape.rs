//! Makes a request's outputs from the engine's result.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, ListArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Int64Type, SchemaRef};
use datafusion::error::{DataFusionError, Result};
use furldb::ColumnType;
use serde::{Deserialize, Serialize};

use crate::functions::with_type_tag;
use crate::value::json::{from_texts, is_json};

/// How to make a request's outputs from the result of its query, wherever that is run.
#[derive(Clone, Debug)]
pub struct Shape {
    /// Of the outputs.
    pub schema: SchemaRef,
    /// One for each output.
    pub picks: Vec<Pick>,
}

/// Where one output comes from.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Pick {
    /// The column of the result at this place.
    Column(usize),
    /// The same for bloom filters, with the type of their values.
    Bloom(usize, ColumnType),
    /// It is 1 in every row.
    One,
}

impl Pick {
    /// The place of the column that it reads.
    pub fn place(self) -> Option<usize> {
        match self {
            Self::Column(at) | Self::Bloom(at, _) => Some(at),
            Self::One => None,
        }
    }

    fn apply(self, batch: &RecordBatch, to: &DataType) -> Result<ArrayRef> {
        let exact = CastOptions { safe: false, ..CastOptions::default() };
        Ok(match (self, to) {
            (Self::Bloom(at, of), _) => with_type_tag(of, batch.column(at)),
            (Self::Column(at), _) if is_json(to) => from_texts(batch.column(at).as_string().clone()),
            (Self::Column(at), DataType::List(_)) => histograms(batch.column(at))?,
            (Self::Column(at), _) => cast_with_options(batch.column(at), to, &exact)?,
            (Self::One, _) => cast_with_options(&Int64Array::from_value(1, batch.num_rows()), to, &exact)?,
        })
    }
}

/// The engine gives each as a JSON array.
fn histograms(texts: &ArrayRef) -> Result<ArrayRef> {
    let counts =
        texts.as_string::<i32>().iter().map(|text| text.map(serde_json::from_str::<Vec<Option<i64>>>).transpose());
    let counts = counts.collect::<Result<Vec<_>, _>>().map_err(|error| DataFusionError::External(error.into()))?;
    Ok(Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(counts)))
}

impl Shape {
    /// The request's outputs, from a batch of the query's result.
    pub fn conform(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns =
            self.picks.iter().zip(self.schema.fields()).map(|(pick, field)| pick.apply(batch, field.data_type()));
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns.collect::<Result<_>>()?, &options)?)
    }
}
