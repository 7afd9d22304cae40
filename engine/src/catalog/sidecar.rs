//! What rollups and covering indexes have in common.

use furldb_codecs::calendar::Buckets;
use furldb_codecs::filter::Predicate;
use furldb_codecs::{ColumnId, Expression, Shape};

use super::rollup::FIRST_STATE_COLUMN;
use super::{BoundIndex, BoundRollup, RollupPart, Schema, StateDef, Timing};
use crate::error::{Result, invalid};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SidecarId(pub u32);

/// One list of segments of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SourceId {
    Raw,
    Sidecar(SidecarId),
    /// What the purged raw rows gave to those buckets of a rollup that still have raw rows. No query reads it: with
    /// those raw rows, it lets a delete rebuild such a bucket.
    Sealed(SidecarId),
}

impl SourceId {
    /// The sidecar whose shape its segments have.
    pub fn sidecar(self) -> Option<SidecarId> {
        match self {
            Self::Raw => None,
            Self::Sidecar(id) | Self::Sealed(id) => Some(id),
        }
    }

    pub fn is_sealed(self) -> bool {
        matches!(self, Self::Sealed(_))
    }
}

/// What the manifest holds of a sidecar, beyond the definition that it is named in.
#[derive(Clone)]
pub(crate) struct SidecarDef {
    pub id: SidecarId,
    /// Of its rollup or covering index.
    pub name: String,
    /// With the zone's rules as they were when the rollup was made.
    pub buckets: Option<Buckets>,
    pub states: Vec<StateDef>,
}

/// Something that a user has declared, and that is kept up from the raw rows.
pub(crate) enum Derived {
    Rollup(BoundRollup),
    Index(BoundIndex),
}

impl Derived {
    /// `sidecars` have one name, and are not empty.
    pub(super) fn new(schema: &Schema, sidecars: &[SidecarDef]) -> Result<Self> {
        let SidecarDef { id, name, .. } = &sidecars[0];
        if let Some(rollup) = schema.def().rollups.iter().find(|rollup| rollup.name == *name) {
            return BoundRollup::new(schema, rollup, sidecars).map(Self::Rollup);
        }
        match schema.def().covering_indexes.iter().find(|index| index.name == *name) {
            Some(index) if sidecars.len() == 1 => BoundIndex::new(schema, index, *id).map(Self::Index),
            _ => invalid!("no rollup or index is named {name:?}"),
        }
    }

    pub fn as_rollup(&self) -> Option<&BoundRollup> {
        if let Self::Rollup(rollup) = self { Some(rollup) } else { None }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Rollup(rollup) => &rollup.name,
            Self::Index(index) => &index.name,
        }
    }

    pub fn timing(&self) -> &Timing {
        self.as_rollup().map_or(&Timing::Instant, |rollup| &rollup.timing)
    }

    /// Whether its rows have this column, the time aside.
    pub fn has_column(&self, column: ColumnId) -> bool {
        match self {
            Self::Rollup(rollup) => column.0 >= FIRST_STATE_COLUMN || rollup.columns.contains(&column),
            Self::Index(index) => index.columns.contains(&column),
        }
    }

    /// An expression over raw rows as one over its own, as far as its computed dimensions go.
    pub fn own_value(&self, value: &Expression) -> Expression {
        value.replace(&|part| self.as_rollup()?.stored_form(part))
    }

    /// The same for a predicate.
    pub fn own_predicate(&self, predicate: &Predicate) -> Predicate {
        let Self::Rollup(rollup) = self else { return predicate.clone() };
        rollup.in_terms_of_dimensions(predicate).replace(&|part| rollup.stored_form(part))
    }

    /// How messages name it.
    pub fn describe(&self) -> String {
        match self {
            Self::Rollup(rollup) => format!("rollup {:?}", rollup.name),
            Self::Index(index) => format!("index {:?}", index.name),
        }
    }

    pub fn sidecars(&self) -> impl Iterator<Item = Sidecar<'_>> {
        let parts = self.as_rollup().into_iter().flat_map(BoundRollup::parts);
        let parts = parts.map(|part| Sidecar { id: part.id, shape: part.shape, owner: self, part: Some(part) });
        let index = match self {
            Self::Index(index) => Some(Sidecar { id: index.id, shape: &index.shape, owner: self, part: None }),
            Self::Rollup(_) => None,
        };
        parts.chain(index)
    }
}

/// A list of segments that is derived from the raw rows, and has its own coverage: a covering index, or a part of a rollup.
#[derive(Clone, Copy)]
pub(crate) struct Sidecar<'a> {
    pub id: SidecarId,
    pub shape: &'a Shape,
    pub owner: &'a Derived,
    /// `None` for a covering index.
    pub part: Option<RollupPart<'a>>,
}

impl<'a> Sidecar<'a> {
    pub fn source(self) -> SourceId {
        SourceId::Sidecar(self.id)
    }

    pub fn timing(self) -> &'a Timing {
        self.owner.timing()
    }
}
