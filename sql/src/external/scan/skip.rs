//! Asks a skipping index which files and parts a query must read.

use std::collections::BTreeMap;

use furldb::plumbing::outside::{Condition, Conditions, Obstacle};
use furldb::{Filter, Snapshot, Unused};

use crate::external::Result;
use crate::external::files::Listing;
use crate::external::index::{Index, Parts};
use crate::external::read::Wanted;

/// What a skipping index makes of a query.
pub struct Skipped {
    pub wanted: Vec<Wanted>,
    /// How many of those it does not hold as they are now.
    pub stale: usize,
    /// For each wanted file, the share of its parts that is read.
    pub shares: Vec<f64>,
}

/// What the entries of a skipping index were asked.
pub struct Prober<'a> {
    snapshot: &'a Snapshot,
    index: &'a Index,
    /// For each store that there was a use for, whether it was the one used.
    verdicts: BTreeMap<usize, bool>,
}

impl<'a> Prober<'a> {
    pub fn new(snapshot: &'a Snapshot, index: &'a Index) -> Self {
        Self { snapshot, index, verdicts: BTreeMap::new() }
    }

    /// What is left of `files` for a query with this filter; `None` if no entry can tell anything of it.
    pub fn skip(&mut self, listing: &Listing, files: &[usize], filter: &Filter) -> Result<Option<Skipped>> {
        let columns: Vec<_> = self.index.stores.iter().map(|store| store.columns[0].clone()).collect();
        let Some(possible) = self.possible(&Conditions::of(filter, &columns)?)? else {
            self.verdicts.clear();
            return Ok(None);
        };
        let indexed = self.index.compare(self.snapshot, listing)?;
        let mut skipped = Skipped { wanted: Vec::new(), stale: 0, shares: Vec::new() };
        for &file in files {
            let Some(numbers) = indexed.parts[file].clone() else {
                skipped.stale += 1;
                skipped.wanted.push(Wanted { file, parts: None });
                skipped.shares.push(1.0);
                continue;
            };
            let places = numbers.clone().enumerate().filter(|&(_, number)| possible.contains(number));
            let parts: Vec<_> = places.map(|(place, _)| place).collect();
            if !parts.is_empty() {
                skipped.shares.push(parts.len() as f64 / (numbers.end - numbers.start) as f64);
                skipped.wanted.push(Wanted { file, parts: Some(parts) });
            }
        }
        Ok(Some(skipped))
    }

    /// The parts that may have a row which meets the conditions; `None` if any may.
    fn possible(&mut self, conditions: &Conditions) -> Result<Option<Parts>> {
        let mut each = |parts: &[Conditions]| parts.iter().map(|part| self.possible(part)).collect::<Result<Vec<_>>>();
        Ok(match conditions {
            Conditions::All(parts) => each(parts)?.into_iter().flatten().reduce(|all, part| all & part),
            Conditions::Any(parts) => each(parts)?.into_iter().try_fold(Parts::new(), |any, part| Some(any | part?)),
            Conditions::Column(condition) => self.ask(condition)?,
        })
    }

    fn ask(&mut self, condition: &Condition) -> Result<Option<Parts>> {
        let stores =
            self.index.stores.iter().enumerate().filter(|(_, store)| store.columns[0].name == condition.column());
        let has_exact = stores.clone().any(|(_, store)| store.kind.is_exact());
        let mut answers = Vec::new();
        for (at, store) in stores {
            if has_exact && !store.kind.is_exact() {
                self.verdicts.insert(at, false);
            } else if let Some(parts) = store.kind.probe(self.snapshot, &store.table, condition)? {
                self.verdicts.insert(at, true);
                answers.push(parts);
            }
        }
        Ok(answers.into_iter().reduce(|all, parts| all & parts))
    }

    /// The names of the entries that were used.
    pub fn used(&self) -> Vec<&str> {
        self.verdicts.iter().filter(|(_, used)| **used).map(|(&at, _)| self.index.stores[at].label.as_str()).collect()
    }

    /// Why not the others.
    pub fn unused(&self) -> impl Iterator<Item = Unused> {
        self.index.stores.iter().enumerate().filter_map(|(at, store)| match self.verdicts.get(&at) {
            Some(true) => None,
            Some(false) => Some(Obstacle::Outranked.against(&store.label)),
            None => Some(Obstacle::NoCondition(store.columns[0].name.clone()).against(&store.label)),
        })
    }
}
