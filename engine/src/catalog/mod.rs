//! Declarations with their names resolved: what the writer, the jobs and the planner work from.

mod bind_expr;
mod bind_filter;
mod bind_metric;
pub(crate) mod conditions;
mod covering;
mod rename;
mod revise;
mod rollup;
mod row_set;
mod sidecar;
mod timing;
mod validate;

use std::collections::HashSet;
use std::sync::Arc;

pub(crate) use self::validate::check_max_bytes;
pub use bind_expr::{Checked, Checker};
pub(crate) use bind_filter::time_literal;
pub use bind_metric::bloom_hash;
pub(crate) use bind_metric::{BoundMetric, Need, StateDef};
pub(crate) use covering::BoundIndex;
use furldb_codecs::expression::Typed;
use furldb_codecs::json::Path;
use furldb_codecs::{ColumnId, ColumnSpec, ColumnType, Layout, PathIndexSpec, Shape};
pub(crate) use rollup::{BoundRollup, HeldState, RollupPart};
pub(crate) use row_set::RowSet;
pub(crate) use sidecar::{Derived, Sidecar, SidecarDef, SidecarId, SourceId};
pub(crate) use timing::{Timing, cut_buckets, whole_buckets};
pub(crate) use validate::check_name;

use crate::define::{ColumnDef, TableDef, col, short_name};
use crate::error::{Error, Result, invalid};

/// What a lookup table has in place of a time, as a last column that no query sees. On disk.
const ARRIVAL: ColumnId = ColumnId(ColumnId::FIRST_FIELD.0 - 1);

/// A table's definition, with the ids that its segments know its parts by.
#[derive(Clone)]
pub(crate) struct NumberedDef {
    pub def: Arc<TableDef>,
    /// The id of each of the definition's columns.
    pub column_ids: Vec<ColumnId>,
    pub sidecars: Vec<SidecarDef>,
    /// The next id for a column or a sidecar.
    pub next_id: u32,
    /// Goes up whenever a skipping index is added, which the segments from before may lack.
    pub index_revision: u32,
    /// The names of the columns that were dropped last, which an older version of the service may still declare.
    pub dropped_columns: Vec<String>,
}

/// A table's definition, ready for use.
pub(crate) struct Schema {
    pub numbered: NumberedDef,
    pub time: ColumnId,
    /// Of raw segments. Its columns are in the definition's order.
    pub shape: Shape,
    /// Its rollups, and then its covering indexes.
    pub derived: Vec<Derived>,
}

impl NumberedDef {
    fn has_distinct_ids(&self) -> bool {
        let ids = self.column_ids.iter().map(|id| id.0).chain(self.sidecars.iter().map(|sidecar| sidecar.id.0));
        let distinct: HashSet<_> = ids.filter(|&id| id < ARRIVAL.0).collect();
        self.column_ids.len() == self.def.columns.len() && distinct.len() == self.column_ids.len() + self.sidecars.len()
    }
}

impl Schema {
    /// This checks only what the format demands, since a stored definition must open under any later rules.
    pub fn new(numbered: NumberedDef) -> Result<Self> {
        validate::format(&numbered.def)?;
        if !numbered.has_distinct_ids() {
            invalid!("table {:?} lacks an id of its own for a column or rollup", numbered.def.name);
        }
        let mut schema = Self {
            numbered,
            time: ARRIVAL,
            shape: Shape { columns: Vec::new(), order: Vec::new() },
            derived: Vec::new(),
        };
        let def = schema.numbered.def.clone();
        let sorted_by = if def.order_by.is_empty() { &def.primary_key } else { &def.order_by };
        let order = sorted_by.iter().take_while(|name| **name != def.time);
        schema.shape = Shape {
            columns: (0..def.columns.len()).map(|position| schema.spec(position)).collect(),
            order: order.map(|name| schema.position(name)).collect::<Result<_>>()?,
        };
        if def.is_lookup() {
            schema.shape.order.push(def.columns.len());
            schema.shape.columns.push(ColumnSpec::new(ARRIVAL, "", Layout::Integers));
        } else {
            schema.shape.order.push(schema.position(&def.time)?);
            schema.time = schema.column(&def.time)?.0;
        }
        let by_owner = schema.numbered.sidecars.chunk_by(|left, right| left.name == right.name);
        schema.derived = by_owner.map(|sidecars| Derived::new(&schema, sidecars)).collect::<Result<_>>()?;
        Ok(schema)
    }

    pub fn def(&self) -> &TableDef {
        &self.numbered.def
    }

    /// Fails for a lookup table. `what` needs the time.
    pub fn require_time(&self, what: impl std::fmt::Display) -> Result<()> {
        if self.def().is_lookup() {
            invalid!("{what} needs a time column, and table {:?} has none", self.def().name);
        }
        Ok(())
    }

    /// The columns that tell its series apart.
    pub fn series(&self) -> Result<Vec<Typed>> {
        let Some(names) = self.def().series_columns() else {
            invalid!(
                "table {:?} does not say which rows make one series; name the columns that tell them apart as its series",
                self.def().name
            );
        };
        names.iter().map(|name| self.bind_expr(&col(name))).collect()
    }

    /// Where a column is in the definition.
    pub fn position(&self, name: &str) -> Result<usize> {
        let def = self.def();
        def.columns.iter().position(|column| column.name == name).ok_or_else(|| {
            let known: Vec<_> = def.columns.iter().take(20).map(|column| format!("{:?}", column.name)).collect();
            Error::NotFound(format!("table {:?} has no column {name:?}; it has {}", def.name, known.join(", ")))
        })
    }

    pub fn column(&self, name: &str) -> Result<(ColumnId, &ColumnDef)> {
        self.position(name).map(|position| (self.numbered.column_ids[position], &self.def().columns[position]))
    }

    /// Where the column is that takes the fields which the table lacks.
    pub fn place_of_other_fields(&self) -> Option<usize> {
        self.position(self.def().other_fields.as_ref()?).ok()
    }

    pub fn name_of(&self, id: ColumnId) -> &str {
        self.shape.columns.iter().find(|column| column.id == id).map_or("", |column| &column.name)
    }

    /// How the column at `position` is stored, in any segment that has it.
    fn spec(&self, position: usize) -> ColumnSpec {
        let (def, column) = (self.def(), &self.def().columns[position]);
        let mut indexes: Vec<_> =
            def.indexes.iter().filter(|index| index.column == column.name).map(|index| index.kind).collect();
        // Most events are new, and a bloom filter says so without reading rows.
        if indexes.is_empty() && def.event_key.as_ref().is_some_and(|key| key.columns.contains(&column.name)) {
            indexes.push(furldb_codecs::IndexKind::BLOOM);
        }
        let on_paths = def.path_indexes.iter().filter(|index| index.column == column.name);
        let path_indexes =
            on_paths.map(|index| PathIndexSpec { path: Path::of(&index.path), kind: index.kind }).collect();
        let layout = if column.column_type == ColumnType::Json { Layout::Json } else { column.column_type.into() };
        ColumnSpec { id: self.numbered.column_ids[position], name: column.name.clone(), layout, indexes, path_indexes }
    }

    fn specs<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Result<Vec<ColumnSpec>> {
        names.into_iter().map(|name| self.position(name).map(|position| self.spec(position))).collect()
    }

    pub fn rollups(&self) -> impl Iterator<Item = &BoundRollup> {
        self.derived.iter().filter_map(Derived::as_rollup)
    }

    pub fn rollup_parts(&self) -> impl Iterator<Item = RollupPart<'_>> {
        self.rollups().flat_map(BoundRollup::parts)
    }

    /// The parts that keep traces of series.
    pub fn series_parts(&self) -> impl Iterator<Item = RollupPart<'_>> {
        self.rollup_parts().filter(|part| part.has_traces())
    }

    pub fn sidecars(&self) -> impl Iterator<Item = Sidecar<'_>> {
        self.derived.iter().flat_map(Derived::sidecars)
    }

    pub fn sidecar(&self, id: SidecarId) -> Option<Sidecar<'_>> {
        self.sidecars().find(|sidecar| sidecar.id == id)
    }

    /// The sidecar whose shape the segments of `source` have.
    pub fn sidecar_of(&self, source: SourceId) -> Option<Sidecar<'_>> {
        self.sidecar(source.sidecar()?)
    }

    /// The part of a rollup that `source` is, or is the sealed copy of.
    pub fn part_of(&self, source: SourceId) -> Option<RollupPart<'_>> {
        self.sidecar_of(source)?.part
    }

    pub fn timing_of(&self, source: SourceId) -> &Timing {
        self.sidecar_of(source).map_or(&Timing::Instant, Sidecar::timing)
    }

    /// Something that depends on a column, in words.
    pub fn user_of(&self, name: &str) -> Result<Option<String>> {
        let def = self.def();
        let position = self.position(name)?;
        let id = self.numbered.column_ids[position];
        let uses = |derived: &&Derived| match derived {
            Derived::Rollup(rollup) => rollup.uses(id),
            Derived::Index(index) => index.columns.contains(&id),
        };
        let others = [
            (id == self.time, "the time of each row"),
            (def.primary_key.iter().any(|column| column == name), "the primary key"),
            (self.shape.order.contains(&position), "the sort order"),
            (def.series.iter().flatten().any(|column| column == name), "the series"),
            (def.event_key.iter().flat_map(|key| &key.columns).any(|column| column == name), "the event key"),
            (def.indexes.iter().any(|index| index.column == name), "a skipping index"),
            (def.path_indexes.iter().any(|index| index.column == name), "a skipping index"),
            (def.other_fields.as_deref() == Some(name), "the option other_fields"),
        ];
        let other = others.into_iter().find_map(|(uses, user)| uses.then(|| user.to_owned()));
        Ok(other.or_else(|| self.derived.iter().find(uses).map(Derived::describe)))
    }

    /// The error for a name that no rollup or covering index has.
    pub fn no_sidecar(&self, name: &str) -> Error {
        Error::NotFound(format!("table {:?} has no rollup or index {name:?}", self.def().name))
    }

    /// The shape of the segments of a sidecar, or of raw rows.
    pub fn shape_of(&self, source: SourceId) -> &Shape {
        self.sidecar_of(source).map_or(&self.shape, |sidecar| sidecar.shape)
    }
}
