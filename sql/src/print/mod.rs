//! Writes definitions as SQL that makes them again.

use std::time::Duration;

use datafusion::sql::sqlparser::keywords::ALL_KEYWORDS;
use furldb::plumbing::parts::Sql;
use furldb::{ColumnDef, ColumnDefault, ColumnType, Rollup, TableDef, Value};

use crate::budget::ByteCount;
use crate::value::pattern;

const SECOND: u128 = 1_000_000_000;
const DAY: u128 = 86_400 * SECOND;

/// Each with its nanoseconds. Months and weeks come last, so that they are read but days are written.
pub(crate) const DURATION_UNITS: [(&str, u128); 10] = [
    ("year", 365 * DAY),
    ("day", DAY),
    ("hour", 3_600 * SECOND),
    ("minute", 60 * SECOND),
    ("second", SECOND),
    ("millisecond", 1_000_000),
    ("microsecond", 1_000),
    ("nanosecond", 1),
    ("month", 30 * DAY),
    ("week", 7 * DAY),
];

pub(crate) fn quoted(text: &str, quote: char) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &format!("{quote}{quote}")))
}

/// A string literal.
pub(crate) fn string(text: &str) -> String {
    quoted(text, '\'')
}

fn is_plain(name: &str) -> bool {
    let is_letter = |c: char| c.is_ascii_lowercase() || c == '_';
    name.starts_with(is_letter) && name.chars().all(|c| is_letter(c) || c.is_ascii_digit())
}

/// A name, in quotes if it could be read as anything else without them.
pub fn identifier(name: &str) -> String {
    let is_keyword = ALL_KEYWORDS.binary_search(&&*name.to_ascii_uppercase()).is_ok();
    if is_plain(name) && !is_keyword { name.into() } else { quoted(name, '"') }
}

/// The words that PostgreSQL does not take as the name of a column or a table.
const RESERVED: &str = "all analyse analyze and any array as asc asymmetric authorization between bigint binary bit boolean both \
    case cast char character check coalesce collate collation column concurrently constraint create cross current_catalog \
    current_date current_role current_schema current_time current_timestamp current_user dec decimal default deferrable desc \
    distinct do else end except exists extract false fetch float for foreign freeze from full grant greatest group grouping \
    having ilike in initially inner inout int integer intersect interval into is isnull join lateral leading least left like \
    limit localtime localtimestamp national natural nchar none normalize not notnull null nullif numeric offset on only or \
    order out outer overlaps overlay placing position precision primary real references returning right row select \
    session_user setof similar smallint some substring symmetric table tablesample then time timestamp to trailing treat trim \
    true union unique user using values varchar variadic verbose when where window with";

/// A name as PostgreSQL's `quote_ident` gives it, which clients compare with what users write.
pub(crate) fn postgres_identifier(name: &str) -> String {
    if is_plain(name) && RESERVED.split(' ').all(|word| word != name) { name.into() } else { quoted(name, '"') }
}

/// The expression after a column's `DEFAULT`.
pub(crate) fn default_of(column: &ColumnDef) -> Option<String> {
    Some(match column.default.as_ref()? {
        ColumnDefault::Now if column.column_type == ColumnType::Date => "CAST(timezone('UTC', now()) AS DATE)".into(),
        ColumnDefault::Now => "now()".into(),
        ColumnDefault::Value(Value::Timestamp(micros)) if column.column_type == ColumnType::Date => {
            string(Value::Timestamp(*micros).to_string().split('T').next()?)
        }
        ColumnDefault::Value(id)
            if column.column_type == ColumnType::Uuid
                && let Ok(bytes) = id.uuid_bytes() =>
        {
            string(&uuid::Uuid::from_bytes(bytes).to_string())
        }
        ColumnDefault::Value(constant) => sql(&TableDef::lookup("")).value(&furldb::lit(constant.clone())),
        ColumnDefault::RandomUuid => "gen_random_uuid()".into(),
        _ => return None,
    })
}

pub(crate) fn identifiers(names: &[String]) -> String {
    names.iter().map(|name| identifier(name)).collect::<Vec<_>>().join(", ")
}

/// Names as an option lists them, where no word is reserved.
fn listed(names: &[String]) -> String {
    let names: Vec<_> = names.iter().map(|name| if is_plain(name) { name.clone() } else { identifier(name) }).collect();
    string(&names.join(", "))
}

fn duration(length: Duration) -> String {
    let nanos = length.as_nanos();
    let (unit, size) = DURATION_UNITS.into_iter().find(|(_, size)| nanos.is_multiple_of(*size)).unwrap_or_default();
    format!("'{} {unit}{}'", nanos / size, if nanos == size { "" } else { "s" })
}

/// The SQL type of a column.
pub fn column_type(column: &ColumnDef) -> String {
    column.hll_precision.map_or_else(|| column.column_type.sql_name(), |bits| format!("HLL({bits})"))
}

/// What writes the engine's expressions, filters and metrics.
pub(crate) fn sql(table: &TableDef) -> Sql<'_> {
    Sql { table, identifier, pattern: pattern::from_rust_syntax }
}

/// The `CREATE TABLE` statement of a table, without its indexes and rollups, and without a semicolon.
pub fn create_table(table: &TableDef) -> String {
    let column = |column: &ColumnDef| {
        format!(
            "{} {}{}{}",
            identifier(&column.name),
            column_type(column),
            if column.nullable { "" } else { " NOT NULL" },
            default_of(column).map(|default| format!(" DEFAULT {default}")).unwrap_or_default()
        )
    };
    let options = [
        ("time", (!table.is_lookup()).then(|| listed(std::slice::from_ref(&table.time)))),
        ("order_by", (!table.order_by.is_empty()).then(|| listed(&table.order_by))),
        ("series", table.series.as_deref().map(listed)),
        ("retention", table.retention.map(duration)),
        ("max_bytes", table.max_bytes.map(|bytes| format!("'{}'", ByteCount(bytes)))),
        ("keep_raw", (!table.keep_raw).then(|| "false".into())),
        ("accept_past", table.accept_past.map(duration)),
        ("accept_future", table.accept_future.map(duration)),
        ("event_key", table.event_key.as_ref().map(|key| listed(&key.columns))),
        ("event_key_window", table.event_key.as_ref().map(|key| duration(key.window))),
        ("add_columns", table.add_columns.then(|| "true".into())),
        ("other_fields", table.other_fields.as_ref().map(|column| listed(std::slice::from_ref(column)))),
    ];
    let options: Vec<_> =
        options.into_iter().filter_map(|(name, value)| Some(format!("{name} = {}", value?))).collect();
    let key = (!table.primary_key.is_empty()).then(|| format!("PRIMARY KEY ({})", identifiers(&table.primary_key)));
    let columns: Vec<_> = table.columns.iter().map(column).chain(key).collect();
    let options = if options.is_empty() { String::new() } else { format!(" WITH ({})", options.join(", ")) };
    format!("CREATE TABLE {} ({}){options}", identifier(&table.name), columns.join(", "))
}

pub(crate) fn create_indexes(table: &TableDef) -> impl Iterator<Item = String> {
    let on = identifier(&table.name);
    let on_columns = table.indexes.iter().map(|index| (identifier(&index.column), index.kind));
    let on_paths =
        table.path_indexes.iter().map(|index| (format!("({})", sql(table).value(&index.value())), index.kind));
    let kinds = on_columns.chain(on_paths).map(|(value, kind)| format!("{value} {}", kind.to_string().to_uppercase()));
    let kinds = kinds.collect::<Vec<_>>().join(", ");
    let skipping = (!kinds.is_empty()).then(|| format!("CREATE SKIPPING INDEX ON {on} ({kinds})"));
    skipping.into_iter().chain(table.covering_indexes.iter().map(move |index| {
        let keys = if index.order_by.is_empty() { identifier(&table.time) } else { identifiers(&index.order_by) };
        create_covering(&table.name, &keys, index)
    }))
}

pub(crate) fn create_covering(table: &str, keys: &str, index: &furldb::CoveringIndex) -> String {
    let include =
        if index.include.is_empty() { String::new() } else { format!(" INCLUDE ({})", identifiers(&index.include)) };
    format!("CREATE INDEX {} ON {} ({keys}){include}", identifier(&index.name), identifier(table))
}

pub(crate) fn create_view(name: &str, table: &TableDef, rollup: &Rollup) -> String {
    let options = rollup.retention.map(|kept| format!(" WITH (retention = {})", duration(kept))).unwrap_or_default();
    format!("CREATE MATERIALIZED VIEW {}{options} AS {}", identifier(name), crate::view::query(table, rollup))
}

/// An interval as a cast to text gives it, such as `1 day 02:00:00`.
pub fn interval(interval: datafusion::arrow::datatypes::IntervalMonthDayNano) -> String {
    crate::value::interval::Interval::from(interval).to_string()
}
