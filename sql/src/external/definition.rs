//! What the database remembers of an external table.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use furldb::{ColumnDef, CoveringIndex, IndexKind};
use serde::{Deserialize, Serialize};

use super::files::Location;
use super::format::Format;
use super::read::column_type;
use super::{Result, fail};

/// The column that stands in for `input_file_name()`.
pub const FILE_COLUMN: &str = "furl:file";

/// A table whose rows are in files outside the database.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExternalTable {
    pub name: String,
    pub location: Location,
    pub format: Format,
    /// Every column is nullable, and has the engine's type for its values if there is one.
    #[serde(skip, default = "no_columns")]
    pub schema: SchemaRef,
    /// The columns whose values are in the files' paths.
    pub partitions: Vec<String>,
    /// Empty if it has no skipping index.
    pub skipping: Vec<Skipping>,
    pub covering: Vec<CoveringIndex>,
}

/// One entry of a skipping index.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipping {
    pub column: String,
    /// `None` for `PARTITION`, which needs nothing stored.
    pub kind: Option<IndexKind>,
}

pub fn no_columns() -> SchemaRef {
    Arc::new(Schema::empty())
}

impl Skipping {
    pub fn kind_name(&self) -> String {
        self.kind.map_or("partition".into(), |kind| kind.to_string())
    }
}

impl ExternalTable {
    /// Whether a column's values are inside the files.
    pub fn is_stored(&self, column: &str) -> bool {
        column != FILE_COLUMN && !self.partitions.iter().any(|partition| partition == column)
    }

    pub fn stored_schema(&self) -> Schema {
        Schema::new(Vec::from_iter(self.schema.fields().iter().filter(|field| self.is_stored(field.name())).cloned()))
    }

    /// The columns that the engine has a type for.
    pub fn engine_columns(&self) -> impl Iterator<Item = ColumnDef> {
        self.schema.fields().iter().filter_map(|field| engine_column(field))
    }

    /// A column that can be indexed.
    pub fn indexable(&self, name: &str) -> Result<ColumnDef> {
        let Ok(field) = self.schema.field_with_name(name) else {
            let known: Vec<_> = self.schema.fields().iter().take(20).map(|field| field.name()).collect();
            fail!("table {:?} has no column {name:?}; it has {known:?}", self.name)
        };
        engine_column(field).ok_or_else(|| {
            format!("column {name:?} has the type {}, which cannot be indexed", field.data_type()).into()
        })
    }
}

fn engine_column(field: &Field) -> Option<ColumnDef> {
    column_type(field.data_type()).map(|of| ColumnDef::new(field.name(), of))
}
