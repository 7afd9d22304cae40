//! One delete of a transaction, as it was asked for.

use std::sync::Arc;

use arrow_array::RecordBatch;
use furldb_codecs::expression::Scalar;
use furldb_codecs::filter::Predicate;
use furldb_codecs::tuple::ColumnBuilder;
use furldb_codecs::value::Place;
use furldb_codecs::{ColumnType, Value, json};
use furldb_merge::Frame;

use crate::catalog::{RowSet, Schema};
use crate::define::{Filter, col};
use crate::error::{Error, Result, invalid};
use crate::rows::value_at;
use crate::storage::manifest::TableId;

pub(super) struct Deletion {
    pub table: TableId,
    pub rows: Chosen,
    pub purpose: Purpose,
}

/// The rows to delete.
pub(super) enum Chosen {
    Passing(Filter),
    /// Those whose columns with these names are among the set.
    Among(Vec<String>, Arc<RowSet>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// It takes however many there are.
    Delete,
    /// So many were read, and the commit fails if it finds another number that no earlier delete takes.
    Correct(u64),
    /// They have the primary keys of rows that are upserted.
    Upsert,
    /// They have the primary keys of rows that are inserted, so the commit fails if it finds any that no other takes.
    Insert,
}

impl Chosen {
    /// The rows that equal one of those of `batches` in all the columns that these have.
    pub fn equal_to(schema: &Schema, batches: &[RecordBatch]) -> Result<Self> {
        let Some(fields) = batches.first().map(|batch| batch.schema_ref().fields()) else {
            return Ok(Self::Passing(Filter::any([])));
        };
        if fields.is_empty() || batches.iter().any(|batch| batch.schema_ref().fields() != fields) {
            invalid!("the rows to delete need a column, and the same ones in every batch");
        }
        let names: Vec<_> = fields.iter().map(|field| field.name().clone()).collect();
        let types = names.iter().map(|name| Ok(schema.column(name)?.1.column_type)).collect::<Result<Vec<_>>>()?;
        let mut columns: Vec<_> = types.iter().map(|_| ColumnBuilder::default()).collect();
        let mut rows = 0;
        for batch in batches {
            for row in 0..batch.num_rows() {
                let stored = |at: usize| {
                    let value =
                        value_at(batch.column(at), row).ok_or_else(|| Error::Invalid("it has no such type".into()));
                    let value = value.and_then(|value| as_stored(value, types[at]));
                    value.map_err(|error| Error::Invalid(format!("column {:?}: {error}", names[at])))
                };
                if let Some(values) = (0..names.len()).map(stored).collect::<Result<Option<Vec<_>>>>()? {
                    columns.iter_mut().zip(&values).for_each(|(column, value)| column.push(value));
                    rows += 1;
                }
            }
        }
        let frame = Frame { columns: columns.into_iter().map(ColumnBuilder::finish).collect(), rows };
        Ok(Self::Among(names, Arc::new(RowSet::new(frame, types.into_iter().map(ColumnType::held_as).collect())?)))
    }

    pub fn bind(&self, schema: &Schema) -> Result<Predicate> {
        match self {
            Self::Passing(filter) => schema.bind_filter(Some(filter)),
            Self::Among(names, set) => {
                let values = names.iter().map(|name| Ok(schema.bind_expr(&col(name))?.expression));
                set.holds(&values.collect::<Result<Vec<_>>>()?)
            }
        }
    }

    /// Whether it holds a predicate of the caller's.
    pub fn calls_caller(&self) -> bool {
        matches!(self, Self::Passing(filter) if filter.has_custom_test())
    }
}

/// A value as a column of type `of` holds it; `None` if no value of that type equals it.
fn as_stored(value: Value, of: ColumnType) -> Result<Option<Scalar<'static>>> {
    Ok(Some(match (value, of) {
        (Value::Null, _) => Scalar::Null,
        (Value::String(text), ColumnType::Json) => {
            Scalar::Text(json::canonical(&text).map_err(|failure| Error::Invalid(failure.to_string()))?.into())
        }
        (Value::String(text), ColumnType::String | ColumnType::Bytes) => Scalar::Text(text.into_bytes().into()),
        (Value::Bytes(bytes), ColumnType::Bytes) => Scalar::Text(bytes.into()),
        (value, ColumnType::Uuid) => Scalar::Text(value.uuid_bytes()?.to_vec().into()),
        (value, _) => match of.place(&value)? {
            Place::At(code) => Scalar::Code(code.into()),
            Place::Below | Place::After(_) => return Ok(None),
        },
    }))
}
