//! Creates, refreshes, drops and vacuums the indexes of external tables.

use std::sync::Arc;

use datafusion::sql::parser::DFParser;
use furldb::{CoveringIndex, IndexKind, Snapshot};

use super::{Changing, OnFiles, changing, writing};
use crate::Outcome;
use crate::external::definition::{ExternalTable, Skipping};
use crate::external::files::Listing;
use crate::external::index::Index;
use crate::external::refresh::refresh;
use crate::external::{Result, catalog, fail};
use crate::statement::Command;
use crate::statement::syntax::{expect, name};

impl Changing {
    fn refresh(&self, index: &Index, listing: &Listing) -> Result<Outcome> {
        refresh(&self.change.database, index, listing, &self.control).map(Outcome::Refreshed)
    }

    fn listing(&self) -> Result<Listing> {
        Listing::of(self.table.clone())
    }

    fn save(&self, edit: impl FnOnce(&mut ExternalTable)) -> Result<Outcome> {
        let mut table = (*self.table).clone();
        edit(&mut table);
        self.change.save(Some(&table)).map(|()| Outcome::Done)
    }
}

/// `ON table`
pub(super) fn on_table(parser: &mut DFParser) -> crate::Result<String> {
    expect(parser, "ON")?;
    name(parser)
}

pub(super) fn skipping_of(table: &ExternalTable) -> Result<Index> {
    Index::skipping(table)?.ok_or_else(|| format!("table {:?} has no skipping index", table.name).into())
}

/// A kind of `None` is `PARTITION`.
pub(crate) fn create_skipping(table: &str, entries: Vec<(String, Option<IndexKind>)>, if_absent: bool) -> OnFiles {
    changing(table, move |changing| {
        let mut table = (*changing.table).clone();
        for (column, kind) in entries {
            let is_same = |other: &Skipping| {
                other.column == column && other.kind.map(IndexKind::name) == kind.map(IndexKind::name)
            };
            let kind_name = kind.map_or("partition", IndexKind::name);
            table.indexable(&column)?;
            match table.skipping.iter().any(is_same) {
                true if if_absent => {}
                true => fail!("column {column:?} already has a {kind_name} index"),
                false if kind.is_none() && table.is_stored(&column) => {
                    fail!(
                        "column {column:?} is not a partition, as no path has a folder {column}=...; use MIN_MAX or VALUE_SET"
                    )
                }
                false => table.skipping.push(Skipping { column, kind }),
            }
        }
        // The files that it holds have not been read for the new entries.
        if let (new, Some(old)) = (skipping_of(&table)?, Index::skipping(&changing.table)?)
            && new.stores.len() > old.stores.len()
        {
            old.retain(&changing.change.database, [])?;
        }
        changing.save(|saved| *saved = table)
    })
}

pub(crate) fn drop_skipping(table: &str, columns: Option<Vec<String>>, if_present: bool) -> OnFiles {
    changing(table, move |changing| {
        let table = &changing.table;
        if !if_present {
            skipping_of(table)?;
            let is_indexed = |column: &String| table.skipping.iter().any(|entry| entry.column == *column);
            if let Some(column) = columns.iter().flatten().find(|column| !is_indexed(column)) {
                fail!("table {:?} has no skipping index on {column:?}", table.name);
            }
        }
        changing.save(|table| {
            table.skipping.retain(|entry| columns.as_ref().is_some_and(|named| !named.contains(&entry.column)))
        })
    })
}

pub(crate) fn refresh_skipping(parser: &mut DFParser) -> crate::Result<Command> {
    Ok(changing(&on_table(parser)?, |changing| changing.refresh(&skipping_of(&changing.table)?, &changing.listing()?))
        .command)
}

pub(crate) fn vacuum(parser: &mut DFParser) -> crate::Result<Command> {
    let vacuum = |changing: Changing| {
        let database = &changing.change.database;
        changing.change.drop_leftovers()?;
        for index in Index::all(&changing.table)? {
            index.sweep(database, &changing.listing()?)?;
            index.tables().iter().try_for_each(|table| database.table(&table.name)?.compact())?;
        }
        Ok(Outcome::Done)
    };
    Ok(changing(&on_table(parser)?, vacuum).command)
}

fn covering<'a>(table: &'a ExternalTable, name: &str) -> Option<&'a CoveringIndex> {
    table.covering.iter().find(|index| index.name == name)
}

pub(crate) fn create_covering(table: &str, index: CoveringIndex, if_absent: bool) -> OnFiles {
    changing(table, move |changing| {
        match covering(&changing.table, &index.name) {
            Some(_) if if_absent => return Ok(Outcome::Done),
            Some(_) => fail!("table {:?} already has an index {:?}", changing.table.name, index.name),
            None => {}
        }
        let (stored, listing) = (Index::covering(&changing.table, &index)?, changing.listing()?);
        changing.save(|table| table.covering.push(index))?;
        changing.refresh(&stored, &listing)
    })
}

/// `name ON table`
pub(crate) fn refresh_covering(parser: &mut DFParser) -> crate::Result<Command> {
    let (index, table) = (name(parser)?, on_table(parser)?);
    let refresh = move |changing: Changing| match covering(&changing.table, &index) {
        Some(index) => changing.refresh(&Index::covering(&changing.table, index)?, &changing.listing()?),
        None => fail!("table {:?} has no index {index:?}", changing.table.name),
    };
    Ok(changing(&table, refresh).command)
}

pub(crate) fn drop_covering(index: String, on: Option<String>) -> OnFiles {
    let name = index.clone();
    let owner = Arc::new(move |snapshot: &Snapshot| -> Result<Option<String>> {
        let is_meant = |table: &String| on.as_ref().is_none_or(|on| on == table);
        let mut owners = catalog::all(snapshot)?;
        owners.retain(|table| is_meant(&table.name) && covering(table, &name).is_some());
        let has_it = |table: &Arc<furldb::TableDef>| table.covering_indexes.iter().any(|index| index.name == name);
        match &owners[..] {
            [] => Ok(None),
            [only] if !snapshot.tables().iter().any(|table| is_meant(&table.name) && has_it(table)) => {
                Ok(Some(only.name.clone()))
            }
            _ => fail!("several tables have an index {name:?}; add ON and the table's name"),
        }
    });
    let has_owner = owner.clone();
    let command = writing(move |database, control| {
        let Some(table) = owner(&database.snapshot()?)? else { fail!("there is no index {index:?}") };
        Changing::start(database, &table, control)?.save(|table| table.covering.retain(|other| other.name != index))
    });
    OnFiles { applies: Box::new(move |snapshot| Ok(has_owner(snapshot)?.is_some())), command }
}
