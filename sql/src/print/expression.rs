//! The engine's values, filters and metrics as SQL.

use furldb::parts::{BloomReading, Function, Node, Test};
use furldb::{ColumnType, Filter, Metric, TableDef, Value};

use super::{identifier, string};
use crate::value::pattern;

fn literal(value: &Value) -> String {
    match value {
        Value::String(text) => string(text),
        Value::Bytes(bytes) => format!("X'{}'", bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>()),
        Value::Float64(number) if !number.is_finite() => format!("CAST('{number}' AS DOUBLE)"),
        Value::Decimal { scale, .. } => {
            let digits = value.to_string().bytes().filter(u8::is_ascii_digit).count().min(38);
            format!("CAST('{value}' AS DECIMAL({digits}, {scale}))")
        }
        Value::Timestamp(micros) => {
            // Beyond the times that a table accepts, all are alike.
            let micros = (*micros).clamp(furldb::calendar::MIN_TIME - 1, furldb::calendar::MAX_TIME);
            format!("TIMESTAMP '{}'", Value::Timestamp(micros))
        }
        other => other.to_string(),
    }
}

/// Bytes that start with `prefix`, as a range.
fn starts_with(column: &str, prefix: &[u8]) -> String {
    let end =
        prefix.iter().rposition(|&byte| byte != u8::MAX).map(|last| [&prefix[..last], &[prefix[last] + 1]].concat());
    let end = end.map(|end| format!(" AND {column} < {}", literal(&end.into()))).unwrap_or_default();
    format!("({column} >= {}{end})", literal(&prefix.into()))
}

fn test(table: &TableDef, name: &str, test: &Test) -> String {
    let (column, of) = (identifier(name), table.find_column(name).map(|column| column.column_type));
    let equal = |or_equal: &bool| if *or_equal { "=" } else { "" };
    match test {
        Test::IsNull => format!("{column} IS NULL"),
        Test::In(values) => match &values[..] {
            [] => format!("({column} IS NULL AND NULL)"),
            [value] => format!("{column} = {}", literal(value)),
            _ => format!("{column} IN ({})", values.iter().map(literal).collect::<Vec<_>>().join(", ")),
        },
        Test::Above { value, or_equal } => format!("{column} >{} {}", equal(or_equal), literal(value)),
        Test::Below { value, or_equal } => format!("{column} <{} {}", equal(or_equal), literal(value)),
        Test::StartsWith(Value::Bytes(prefix)) => starts_with(&column, prefix),
        Test::StartsWith(Value::String(prefix)) if of == Some(ColumnType::Bytes) => {
            starts_with(&column, prefix.as_bytes())
        }
        Test::StartsWith(Value::String(prefix)) => {
            let escaped = prefix.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_");
            format!("{column} LIKE {}", string(&format!("{escaped}%")))
        }
        Test::Like { pattern, ignore_case } => {
            format!("{column} {} {}", if *ignore_case { "ILIKE" } else { "LIKE" }, string(pattern))
        }
        Test::Matches(expression) => format!("{column} ~ {}", string(&pattern::from_rust_syntax(expression))),
        // The prefix is NULL. No stored filter has a caller's predicate.
        _ => "NULL".into(),
    }
}

pub(crate) fn filter(table: &TableDef, condition: &Filter) -> String {
    match condition.node() {
        Node::Join { all, parts } if parts.is_empty() => all.to_string(),
        Node::Join { all, parts } => {
            let parts: Vec<_> = parts.iter().map(|part| filter(table, part)).collect();
            format!("({})", parts.join(if *all { " AND " } else { " OR " }))
        }
        Node::Not(inner) => format!("NOT {}", filter(table, inner)),
        Node::Test(column, wanted) => test(table, column, wanted),
        // No stored filter is nested too deeply.
        _ => "NULL".into(),
    }
}

pub(crate) fn metric(table: &TableDef, metric: &Metric) -> String {
    let (function, column, condition) = metric.parts();
    let (column, time) = (column.map_or("*".into(), identifier), identifier(&table.time));
    let call = match *function {
        Function::Count => format!("count({column})"),
        Function::CountDistinct => format!("count(DISTINCT {column})"),
        Function::Sum => format!("sum({column})"),
        Function::DecimalSum => format!("sum(CAST({column} AS DECIMAL(38, 0)))"),
        Function::Avg => format!("avg({column})"),
        Function::Min => format!("min({column})"),
        Function::Max => format!("max({column})"),
        Function::First => format!("first({column}, {time})"),
        Function::Last => format!("last({column}, {time})"),
        Function::Variance { sample, root } => {
            format!("{}_{}({column})", if root { "stddev" } else { "var" }, if sample { "samp" } else { "pop" })
        }
        Function::Quantile(quantile) => format!("approx_quantile({column}, {quantile})"),
        Function::Hll { precision, image } => {
            let precision = precision.map(|bits| format!(", {bits}")).unwrap_or_default();
            format!("{}({column}{precision})", if image { "hll_sketch" } else { "approx_count_distinct" })
        }
        Function::Bloom { capacity, rate, .. } => format!("bloom_filter_agg({column}, {capacity}, {rate})"),
        _ => return metric.to_string(),
    };
    let call = call + &condition.map(|rows| format!(" FILTER (WHERE {})", filter(table, rows))).unwrap_or_default();
    match function {
        Function::Bloom { reading: BloomReading::Fill, .. } => format!("bloom_fill({call})"),
        Function::Bloom { reading: BloomReading::MightContain(value), .. } => {
            format!("might_contain({call}, {})", literal(value))
        }
        _ => call,
    }
}
