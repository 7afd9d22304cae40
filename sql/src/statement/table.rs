//! `CREATE`, `ALTER`, `DROP` and `OPTIMIZE TABLE`, `ALTER DATABASE` and `CONFIRM CLOCK`.

use datafusion::sql::parser::DFParser;
use datafusion::sql::sqlparser::ast::{DataType, ExactNumberInfo};
use furldb::sketch::Hll;
use furldb::{ColumnDef, ColumnType, EventKey, TableDef};

use super::syntax::{Settings, bracketed, expect, name, unexpected};
use super::{Command, change, command, words};
use crate::error::refuse;
use crate::external::statement as external;
use crate::provider::unblock;
use crate::{Outcome, Result, view};

const OPTIONS: [&str; 12] = [
    "time",
    "order_by",
    "series",
    "retention",
    "max_bytes",
    "keep_raw",
    "accept_past",
    "accept_future",
    "event_key",
    "event_key_window",
    "add_columns",
    "other_fields",
];

/// `name TYPE [[NOT] NULL]`
fn column(parser: &mut DFParser) -> Result<ColumnDef> {
    let (name, sql_type) = (name(parser)?, parser.parser.parse_data_type()?);
    let spelling = sql_type.to_string().to_ascii_uppercase();
    let first_word = spelling.split([' ', '(']).next().unwrap_or_default();
    let small = |number: i128| u8::try_from(number).unwrap_or(u8::MAX);
    let column_type = match (&sql_type, first_word) {
        (DataType::Array(_), _) => refuse!("column {name:?} is a list, which a table holds only as JSONB"),
        (DataType::Decimal(size) | DataType::Numeric(size) | DataType::Dec(size), _) => match *size {
            ExactNumberInfo::None => ColumnType::Decimal { precision: 18, scale: 3 },
            ExactNumberInfo::Precision(digits) => ColumnType::Decimal { precision: small(digits.into()), scale: 0 },
            ExactNumberInfo::PrecisionAndScale(digits, scale) => {
                ColumnType::Decimal { precision: small(digits.into()), scale: small(scale.into()) }
            }
        },
        (_, "BOOLEAN" | "BOOL") => ColumnType::Boolean,
        (_, "BIGINT" | "INT" | "INTEGER" | "SMALLINT" | "TINYINT" | "INT2" | "INT4" | "INT8" | "INT64") => {
            if spelling.ends_with("UNSIGNED") { ColumnType::UInt64 } else { ColumnType::Int64 }
        }
        (_, "UBIGINT" | "UINT64") => ColumnType::UInt64,
        (_, "DOUBLE" | "FLOAT" | "REAL" | "FLOAT4" | "FLOAT8" | "FLOAT64") => ColumnType::Float64,
        (_, "VARCHAR" | "TEXT" | "STRING" | "CHAR" | "CHARACTER") => ColumnType::String,
        (_, "BYTEA" | "BLOB" | "BYTES" | "BINARY" | "VARBINARY" | "HLL") => ColumnType::Bytes,
        (_, "TIMESTAMP" | "TIMESTAMPTZ" | "DATETIME") => ColumnType::Timestamp,
        (_, "JSON" | "JSONB") => ColumnType::Json,
        _ => refuse!(
            "column {name:?} cannot have the type {sql_type}; the types are BOOLEAN, BIGINT, BIGINT UNSIGNED, \
             DECIMAL(p, s), DOUBLE, VARCHAR, BYTEA, TIMESTAMP, JSONB and HLL"
        ),
    };
    let mut column = ColumnDef::new(name, column_type);
    if let (DataType::Custom(_, bits), "HLL") = (&sql_type, first_word) {
        if bits.len() > 1 {
            refuse!("HLL takes only a precision, as in HLL(14)");
        }
        column.hll_precision = Some(bits.first().map_or(Hll::DEFAULT_PRECISION, |bits| bits.parse().unwrap_or(0)));
    }
    column.nullable = words(parser, "NULL") || !words(parser, "NOT NULL");
    Ok(column)
}

/// `(column [PRIMARY KEY], ... [, [CONSTRAINT name] PRIMARY KEY (name, ...)])`, with the columns of that key.
fn columns_and_key(parser: &mut DFParser) -> Result<(Vec<ColumnDef>, Vec<String>)> {
    let mut columns = Vec::new();
    let mut keys = Vec::new();
    bracketed(parser, |parser| {
        if words(parser, "CONSTRAINT") {
            name(parser)?;
            expect(parser, "PRIMARY KEY")?;
        } else if !words(parser, "PRIMARY KEY") {
            let column = column(parser)?;
            if words(parser, "PRIMARY KEY") {
                words(parser, "NOT NULL");
                keys.push(vec![column.name.clone()]);
            }
            columns.push(column);
            return Ok(());
        }
        keys.push(bracketed(parser, name)?);
        Ok(())
    })?;
    if keys.len() > 1 {
        refuse!("a table has one primary key; for several columns write PRIMARY KEY (a, b)");
    }
    Ok((columns, keys.concat()))
}

/// An empty text makes all rows one series.
fn series(settings: &Settings, columns: &[&str]) -> Result<Option<Vec<String>>> {
    settings.text("series").map(|_| settings.columns("series", columns)).transpose()
}

fn other_fields(settings: &Settings, columns: &[&str]) -> Result<Option<String>> {
    match &settings.columns("other_fields", columns)?[..] {
        [_, _, ..] => refuse!("other_fields names one JSONB column"),
        one_or_none => Ok(one_or_none.first().cloned()),
    }
}

fn definition(name: String, columns: Vec<ColumnDef>, settings: &Settings) -> Result<TableDef> {
    let names: Vec<_> = columns.iter().map(|column| &*column.name).collect();
    let table = match &settings.columns("time", &names)?[..] {
        [] if !settings.has("time") => TableDef::lookup(name),
        [time] => TableDef::new(name, time),
        _ => refuse!("table {name:?} must name one time column, as in WITH (time = 'ts')"),
    };
    let mut table = table.order_by(settings.columns("order_by", &names)?);
    table.series = series(settings, &names)?;
    table.retention = settings.duration("retention")?;
    table.max_bytes = settings.bytes("max_bytes")?;
    (table.accept_past, table.accept_future) = (settings.duration("accept_past")?, settings.duration("accept_future")?);
    let switch = |name, default| match settings.text(name).map(|text| text.to_ascii_lowercase().parse()) {
        Some(Err(_)) => refuse!("{name} is true or false"),
        Some(Ok(is_on)) => Ok::<_, crate::Error>(is_on),
        None => Ok(default),
    };
    table.keep_raw = switch("keep_raw", true)?;
    table.add_columns = switch("add_columns", false)?;
    table.other_fields = other_fields(settings, &names)?;
    table.event_key = match (settings.columns("event_key", &names)?, settings.duration("event_key_window")?) {
        (columns, None) if columns.is_empty() => None,
        (_, None) => refuse!("event_key needs event_key_window: how far apart an event and its repeat can be"),
        (columns, Some(window)) => Some(EventKey { columns, window }),
    };
    table.columns = columns;
    table.columns.iter_mut().filter(|column| column.name == table.time).for_each(|time| time.nullable = false);
    Ok(table)
}

pub(super) fn create(parser: &mut DFParser) -> Result<Command> {
    let if_absent = words(parser, "IF NOT EXISTS");
    let name = name(parser)?;
    let (columns, key) = columns_and_key(parser)?;
    let table = definition(name, columns, &Settings::parse_with(parser, &OPTIONS)?)?.primary_key(key);
    Ok(change(move |local| {
        if if_absent && local.snapshot.table(&table.name).is_ok() {
            return Ok(());
        }
        external::check_name_is_free(&local.snapshot, &table.name)?;
        view::check_name_is_free(&local.snapshot.tables(), &table.name)?;
        Ok(local.database.declare(table).map(std::mem::drop)?)
    }))
}

pub(super) fn alter(parser: &mut DFParser) -> Result<Command> {
    type Alteration = Box<dyn FnOnce(&furldb::Table, &TableDef) -> Result<()> + Send>;
    let (if_present, table) = (words(parser, "IF EXISTS"), name(parser)?);
    let alteration: Alteration = if words(parser, "ADD COLUMN") || words(parser, "ADD") {
        let (if_absent, column) = (words(parser, "IF NOT EXISTS"), column(parser)?);
        Box::new(move |table, def| match def.find_column(&column.name) {
            Some(_) if if_absent => Ok(()),
            _ => Ok(table.add_column(column)?),
        })
    } else if words(parser, "DROP COLUMN") || words(parser, "DROP") {
        let (if_present, column) = (words(parser, "IF EXISTS"), name(parser)?);
        Box::new(move |table, def| match def.find_column(&column) {
            None if if_present => Ok(()),
            _ => Ok(table.drop_column(&column)?),
        })
    } else if words(parser, "SET") {
        let lengths = ["retention", "accept_past", "accept_future"];
        let settings = Settings::parse(parser, &[&lengths[..], &["max_bytes", "other_fields", "series"]].concat())?;
        let [retention, past, future] =
            lengths.map(|name| settings.has(name).then(|| settings.duration(name)).transpose());
        let (retention, past, future) = (retention?, past?, future?);
        Box::new(move |table, def| {
            let names: Vec<_> = def.columns.iter().map(|column| &*column.name).collect();
            if settings.has("max_bytes") {
                table.set_max_bytes(settings.bytes("max_bytes")?)?;
            }
            if settings.has("series") {
                table.set_series(series(&settings, &names)?)?;
            }
            if settings.has("other_fields") {
                table.set_other_fields(other_fields(&settings, &names)?.as_deref())?;
            }
            retention.into_iter().try_for_each(|retention| table.set_retention(retention))?;
            match past.or(future) {
                Some(_) => {
                    Ok(table
                        .set_accepted_times(past.unwrap_or(def.accept_past), future.unwrap_or(def.accept_future))?)
                }
                None => Ok(()),
            }
        })
    } else if words(parser, "RENAME") {
        refuse!(
            "tables and columns cannot be renamed; create a table with the new names, and fill it by INSERT ... SELECT"
        );
    } else {
        return unexpected(parser, "ADD COLUMN, DROP COLUMN or SET");
    };
    Ok(change(move |local| match local.snapshot.table(&table) {
        Err(_) if if_present => Ok(()),
        def => alteration(&local.database.table(&table)?, &*def?),
    }))
}

pub(super) fn drop(parser: &mut DFParser) -> Result<Command> {
    let (if_present, table) = (words(parser, "IF EXISTS"), name(parser)?);
    Ok(external::drop_table(&table).or(change(move |local| match local.snapshot.table(&table) {
        Ok(_) => Ok(local.database.drop_table(&table)?),
        Err(_) if view::find(&local.snapshot.tables(), &table)?.is_some() => {
            refuse!("{table:?} is a view; use DROP MATERIALIZED VIEW")
        }
        Err(_) if if_present => Ok(()),
        Err(missing) => Err(missing.into()),
    })))
}

/// Cancelling it only stops the wait: the merges are harmless, and end when the database is closed.
pub(super) fn optimize(parser: &mut DFParser) -> Result<Command> {
    let table = name(parser)?;
    Ok(command(|mut context| {
        Box::pin(async move {
            let table = context.writable()?.database.table(&table)?;
            context.signal.guard(unblock(move || table.compact())).await???;
            Ok(Outcome::Done)
        })
    }))
}

pub(super) fn confirm_clock(_: &mut DFParser) -> Result<Command> {
    Ok(change(|local| Ok(local.database.confirm_clock()?)))
}

/// `SET (max_bytes = size)`
pub(super) fn alter_database(parser: &mut DFParser) -> Result<Command> {
    expect(parser, "SET")?;
    let max_bytes = Settings::parse(parser, &["max_bytes"])?.bytes("max_bytes")?;
    Ok(change(move |local| Ok(local.database.set_max_bytes(max_bytes)?)))
}
