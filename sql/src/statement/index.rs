//! Skipping and covering indexes.

use datafusion::sql::parser::DFParser;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr};
use furldb::{CoveringIndex, IndexKind, PathIndex, SkippingIndex, TableDef};

use super::grammar::text_of;
use super::syntax::{bracket_follows, bracketed, expect, name, unexpected};
use super::{Command, change, words};
use crate::error::refuse;
use crate::external::statement as external;
use crate::value::json::parse_text_array;
use crate::{Result, print};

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

/// What a skipping index is on: a column, or with `keys` a path into it.
#[derive(Clone, PartialEq)]
struct Indexed {
    column: String,
    keys: Vec<String>,
}

impl Indexed {
    /// `column` or `(column -> 'key' ->> 'key')`
    fn parse(parser: &mut DFParser) -> Result<Self> {
        if !bracket_follows(parser) {
            return Ok(Self { column: name(parser)?, keys: Vec::new() });
        }
        let written = parser.parser.parse_expr()?;
        match Self::of(&written) {
            Some(indexed) => Ok(indexed),
            None => {
                refuse!("a skipping index is on a column or on a path of keys, such as (attrs->>'user'), not {written}")
            }
        }
    }

    /// A cast makes no difference, since a path's numbers are indexed as numbers.
    fn of(path: &Expr) -> Option<Self> {
        use BinaryOperator::{Arrow, HashArrow, HashLongArrow, LongArrow};
        match path {
            Expr::Identifier(name) => {
                Some(Self { column: IdentNormalizer::default().normalize(name.clone()), keys: Vec::new() })
            }
            Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => Self::of(inner),
            Expr::BinaryOp { left, op, right } => {
                let mut indexed = Self::of(left)?;
                match op {
                    Arrow | LongArrow => indexed.keys.push(text_of(right)?.into()),
                    HashArrow | HashLongArrow => indexed
                        .keys
                        .extend(parse_text_array(text_of(right)?).ok()?.into_iter().collect::<Option<Vec<_>>>()?),
                    _ => return None,
                }
                Some(indexed)
            }
            _ => None,
        }
    }

    /// Whether it names an index on this column and path. A column names those on its paths too.
    fn names(&self, column: &str, path: &[String]) -> bool {
        self.column == column && (self.keys.is_empty() || self.keys == path)
    }

    /// For a path, no file has a column of this name.
    fn text(&self) -> String {
        self.keys.iter().fold(self.column.clone(), |path, key| format!("{path}->{}", print::string(key)))
    }
}

/// What each skipping index of `table` is on, with its kind.
fn indexes_of(table: &TableDef) -> Vec<(Indexed, IndexKind)> {
    let on_columns = table.indexes.iter().map(|index| (&index.column, Vec::new(), index.kind));
    let on_paths = table.path_indexes.iter().map(|index| (&index.column, index.path.clone(), index.kind));
    on_columns.chain(on_paths).map(|(column, keys, kind)| (Indexed { column: column.clone(), keys }, kind)).collect()
}

/// `[IF NOT EXISTS] ON table (indexed KIND, ...)`
pub(super) fn create_skipping(parser: &mut DFParser) -> Result<Command> {
    let if_absent = words(parser, "IF NOT EXISTS");
    expect(parser, "ON")?;
    let table = name(parser)?;
    let kind = |parser: &mut DFParser| if words(parser, "PARTITION") { Ok(None) } else { kind(parser).map(Some) };
    let entries = bracketed(parser, |parser| Ok((Indexed::parse(parser)?, kind(parser)?)))?;
    let named = entries.iter().map(|(indexed, kind)| (indexed.text(), *kind)).collect();
    Ok(external::create_skipping(&table, named, if_absent).or(change(move |local| {
        let mut indexes = indexes_of(&*local.snapshot.table(&table)?);
        let first_new = indexes.len();
        for (indexed, kind) in entries {
            let column = indexed.text();
            let Some(kind) = kind else { refuse!("only an external table has partitions; use MIN_MAX for {column:?}") };
            if !indexes.iter().any(|(other, its)| *other == indexed && its.name() == kind.name()) {
                indexes.push((indexed, kind));
            } else if !if_absent {
                refuse!("column {column:?} already has a {} index", kind.name());
            }
        }
        Ok(local.database.table(&table)?.change_all_indexes(|on_columns, on_paths| {
            for (Indexed { column, keys }, kind) in indexes.drain(first_new..) {
                if keys.is_empty() {
                    on_columns.push(SkippingIndex { column, kind });
                } else {
                    on_paths.push(PathIndex::new(column, keys, kind));
                }
            }
        })?)
    })))
}

/// `[IF EXISTS] ON table [(indexed, ...)]`
pub(super) fn drop_skipping(parser: &mut DFParser) -> Result<Command> {
    let if_present = words(parser, "IF EXISTS");
    expect(parser, "ON")?;
    let table = name(parser)?;
    let named = if bracket_follows(parser) { Some(bracketed(parser, Indexed::parse)?) } else { None };
    let columns = named.as_ref().map(|named| named.iter().map(Indexed::text).collect());
    Ok(external::drop_skipping(&table, columns, if_present).or(change(move |local| {
        let indexes = indexes_of(&*local.snapshot.table(&table)?);
        let is_indexed = |named: &Indexed| indexes.iter().any(|(index, _)| named.names(&index.column, &index.keys));
        match named.iter().flatten().find(|named| !is_indexed(named)) {
            _ if if_present => {}
            Some(named) => refuse!("table {table:?} has no skipping index on {:?}", named.text()),
            None if indexes.is_empty() => refuse!("table {table:?} has no skipping index"),
            None => {}
        }
        let is_named = |column: &str, path: &[String]| {
            named.as_ref().is_none_or(|named| named.iter().any(|named| named.names(column, path)))
        };
        Ok(local.database.table(&table)?.change_all_indexes(|on_columns, on_paths| {
            on_columns.retain(|index| !is_named(&index.column, &[]));
            on_paths.retain(|index| !is_named(&index.column, &index.path));
        })?)
    })))
}

/// `[IF NOT EXISTS] [name] ON table (column [ASC | DESC], ...) [INCLUDE (column, ...)]`
pub(super) fn create_covering(parser: &mut DFParser) -> Result<Command> {
    let if_absent = words(parser, "IF NOT EXISTS");
    let given = if words(parser, "ON") { None } else { Some(name(parser)?) };
    if given.is_some() {
        expect(parser, "ON")?;
    }
    // An index is read in either direction.
    let key = |parser: &mut DFParser| name(parser).inspect(|_| _ = words(parser, "ASC") || words(parser, "DESC"));
    let (table, keys) = (name(parser)?, bracketed(parser, key)?);
    let mut index = CoveringIndex::new(given.unwrap_or_else(|| format!("{table}_{}_idx", keys.join("_"))), keys);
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
