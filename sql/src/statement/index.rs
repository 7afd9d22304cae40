//! Skipping and covering indexes.

use datafusion::sql::parser::DFParser;
use furldb::{CoveringIndex, IndexKind, SkippingIndex};

use super::syntax::{bracket_follows, bracketed, expect, name, unexpected};
use super::{Command, change, words};
use crate::Result;
use crate::error::refuse;
use crate::external::statement as external;

/// `BLOOM_FILTER[(rate)]`, `VALUE_SET[(bound)]`, `MIN_MAX` or `INVERTED`
pub(crate) fn kind(parser: &mut DFParser) -> Result<IndexKind> {
    let kinds = [IndexKind::BLOOM, IndexKind::VALUE_SET, IndexKind::MIN_MAX, IndexKind::INVERTED];
    let Some(kind) = kinds.into_iter().find(|kind| words(parser, kind.name())) else {
        return unexpected(parser, "BLOOM_FILTER, MIN_MAX, VALUE_SET or INVERTED");
    };
    if !bracket_follows(parser) {
        return Ok(kind);
    }
    match &bracketed(parser, |parser| Ok(parser.parser.parse_number_value()?.to_string()))?[..] {
        [rate]
            if kind == IndexKind::BLOOM
                && let Ok(rate) = rate.parse() =>
        {
            Ok(IndexKind::bloom(rate))
        }
        [bound]
            if kind == IndexKind::VALUE_SET
                && let Ok(bound) = bound.parse() =>
        {
            Ok(IndexKind::value_set(bound))
        }
        given => refuse!("{} cannot take ({})", kind.name().to_uppercase(), given.join(", ")),
    }
}

/// `[IF NOT EXISTS] ON table (column KIND, ...)`
pub(super) fn create_skipping(parser: &mut DFParser) -> Result<Command> {
    let if_absent = words(parser, "IF NOT EXISTS");
    expect(parser, "ON")?;
    let table = name(parser)?;
    let kind = |parser: &mut DFParser| if words(parser, "PARTITION") { Ok(None) } else { kind(parser).map(Some) };
    let entries = bracketed(parser, |parser| Ok((name(parser)?, kind(parser)?)))?;
    Ok(external::create_skipping(&table, entries.clone(), if_absent).or(change(move |local| {
        let (def, mut new) = (local.snapshot.table(&table)?, Vec::new());
        for (column, kind) in entries {
            let Some(kind) = kind else { refuse!("only an external table has partitions; use MIN_MAX for {column:?}") };
            let index = SkippingIndex { column, kind };
            let (column, kind) = (&index.column, index.kind.name());
            match def.indexes.iter().chain(&new).any(|other| other.column == *column && other.kind.name() == kind) {
                true if if_absent => {}
                true => refuse!("column {column:?} already has a {kind} index"),
                false => new.push(index),
            }
        }
        Ok(local.database.table(&table)?.change_indexes(|indexes| indexes.extend(new))?)
    })))
}

/// `[IF EXISTS] ON table [(column, ...)]`
pub(super) fn drop_skipping(parser: &mut DFParser) -> Result<Command> {
    let if_present = words(parser, "IF EXISTS");
    expect(parser, "ON")?;
    let table = name(parser)?;
    let named = if bracket_follows(parser) { Some(bracketed(parser, name)?) } else { None };
    Ok(external::drop_skipping(&table, named.clone(), if_present).or(change(move |local| {
        let def = local.snapshot.table(&table)?;
        let is_indexed = |column: &String| def.indexes.iter().any(|index| index.column == *column);
        match named.iter().flatten().find(|column| !is_indexed(column)) {
            _ if if_present => {}
            Some(column) => refuse!("table {table:?} has no skipping index on {column:?}"),
            None if def.indexes.is_empty() => refuse!("table {table:?} has no skipping index"),
            None => {}
        }
        let is_named = |column: &String| named.as_ref().is_none_or(|named| named.contains(column));
        Ok(local.database.table(&table)?.change_indexes(|indexes| indexes.retain(|index| !is_named(&index.column)))?)
    })))
}

/// `[IF NOT EXISTS] name ON table (column, ...) [INCLUDE (column, ...)]`
pub(super) fn create_covering(parser: &mut DFParser) -> Result<Command> {
    let (if_absent, index) = (words(parser, "IF NOT EXISTS"), name(parser)?);
    expect(parser, "ON")?;
    let (table, mut index) = (name(parser)?, CoveringIndex::new(index, bracketed(parser, name)?));
    if words(parser, "INCLUDE") {
        index.include = bracketed(parser, name)?;
    }
    Ok(external::create_covering(&table, index.clone(), if_absent).or(change(move |local| {
        match local.snapshot.table(&table)?.covering_indexes.iter().any(|other| other.name == index.name) {
            true if if_absent => Ok(()),
            true => refuse!("table {table:?} already has an index {:?}", index.name),
            false => Ok(local.database.table(&table)?.add_covering_index(index)?),
        }
    })))
}

/// `[IF EXISTS] name [ON table]`
pub(super) fn drop_covering(parser: &mut DFParser) -> Result<Command> {
    let (if_present, index) = (words(parser, "IF EXISTS"), name(parser)?);
    let on = if words(parser, "ON") { Some(name(parser)?) } else { None };
    Ok(external::drop_covering(index.clone(), on.clone()).or(change(move |local| {
        let mut tables = local.snapshot.tables();
        tables.retain(|table| on.as_ref().is_none_or(|on| *on == table.name));
        tables.retain(|table| table.covering_indexes.iter().any(|other| other.name == index));
        match &tables[..] {
            [] if if_present => Ok(()),
            [] => refuse!("there is no index {index:?}"),
            [table] => Ok(local.database.table(&table.name)?.drop_covering_index(&index)?),
            _ => refuse!("several tables have an index {index:?}; add ON and the table's name"),
        }
    })))
}
