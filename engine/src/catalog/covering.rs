//! A covering index with its names resolved.

use furldb_codecs::{ColumnId, Shape};

use super::{Schema, SidecarId};
use crate::define::CoveringIndex;
use crate::error::Result;

pub(crate) struct BoundIndex {
    pub id: SidecarId,
    pub name: String,
    /// The table's columns that it has, the time aside.
    pub columns: Vec<ColumnId>,
    /// Its sort columns come first, in order, and the time is the last of them.
    pub shape: Shape,
}

impl BoundIndex {
    pub(super) fn new(schema: &Schema, def: &CoveringIndex, id: SidecarId) -> Result<Self> {
        let time = &schema.def().time;
        let before_time = def.order_by.iter().take_while(|name| *name != time).count();
        let (sorted, rest) = def.order_by.split_at(before_time);
        let others = rest.iter().chain(&def.include).filter(|name| *name != time);
        let specs = schema.specs(sorted.iter().chain([time]).chain(others))?;
        Ok(Self {
            id,
            name: def.name.clone(),
            columns: specs.iter().map(|column| column.id).filter(|&id| id != schema.time).collect(),
            shape: Shape { columns: specs, order: (0..=before_time).collect() },
        })
    }
}
