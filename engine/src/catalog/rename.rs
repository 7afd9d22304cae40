//! Schemas in which something has another name, and everything its old id.

use std::sync::Arc;

use super::{NumberedDef, Schema, validate};
use crate::define::Renaming;
use crate::error::{Result, invalid};

impl Schema {
    fn renamed(&self, change: impl FnOnce(&mut NumberedDef)) -> Result<Self> {
        let mut numbered = self.numbered.clone();
        change(&mut numbered);
        validate::table(&numbered.def)?;
        Self::new(numbered)
    }

    pub fn with_name(&self, name: &str) -> Result<Self> {
        self.renamed(|numbered| Arc::make_mut(&mut numbered.def).name = name.into())
    }

    pub fn with_column_renamed(&self, renaming: Renaming) -> Result<Self> {
        self.position(renaming.from)?;
        if self.position(renaming.to).is_ok() {
            invalid!("table {:?} has a column {:?} already", self.def().name, renaming.to);
        }
        self.renamed(|numbered| {
            renaming.table(Arc::make_mut(&mut numbered.def));
            numbered.dropped_columns.retain(|name| name != renaming.to);
            for state in numbered.sidecars.iter_mut().flat_map(|sidecar| &mut sidecar.states) {
                renaming.values(state.input.iter_mut().chain(&mut state.others));
                renaming.filters(&mut state.filter);
            }
        })
    }

    pub fn with_rollup_renamed(&self, from: &str, to: &str) -> Result<Self> {
        if self.def().rollups.iter().all(|rollup| rollup.name != from) {
            return Err(self.no_sidecar(from));
        }
        self.renamed(|numbered| {
            let rollups = Arc::make_mut(&mut numbered.def).rollups.iter_mut().map(|rollup| &mut rollup.name);
            let sidecars = numbered.sidecars.iter_mut().map(|sidecar| &mut sidecar.name);
            rollups.chain(sidecars).filter(|name| *name == from).for_each(|name| *name = to.into());
        })
    }
}
