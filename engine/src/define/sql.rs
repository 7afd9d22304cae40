//! Expressions, filters, metrics and rollups as SQL that means the same.

use furldb_codecs::calendar::{MAX_TIME, MIN_TIME};
use furldb_codecs::expression::Operation;
use furldb_codecs::{ColumnType, Value};
use furldb_merge::Edge;

use super::expr::{Expr, Form};
use super::filter::Test;
use super::metric::{BloomReading, Function, HllImage};
use super::spelling::Spelling;
use super::{Filter, Metric, Rollup, TableDef, lit};

/// Writes SQL about one table.
#[derive(Clone, Copy, Debug)]
pub struct Sql<'a> {
    /// The table.
    pub table: &'a TableDef,
    /// Writes a name.
    pub identifier: fn(&str) -> String,
    /// Gives the pattern that SQL needs for an expression in the syntax of the `regex` crate.
    pub pattern: fn(&str) -> String,
}

/// A string literal, on one line.
fn string(text: &str) -> String {
    let quoted = text.replace('\'', "''");
    if !text.contains(char::is_control) {
        return format!("'{quoted}'");
    }
    let escape = |next: char| if next.is_control() { format!("\\u{:04x}", u32::from(next)) } else { next.into() };
    format!("E'{}'", quoted.replace('\\', r"\\").chars().map(escape).collect::<String>())
}

impl<'a> Sql<'a> {
    /// What starts a pattern that is in the syntax of the `regex` crate.
    pub const RUST_SYNTAX: &'static str = "***r:";

    /// It needs to know nothing of SQL's keywords and patterns, since it quotes every name and marks every pattern.
    pub(crate) fn cautious(table: &'a TableDef) -> Self {
        Self {
            table,
            identifier: |name| format!("\"{}\"", name.replace('"', "\"\"")),
            pattern: |expression| format!("{}{expression}", Self::RUST_SYNTAX),
        }
    }

    /// A value of a row.
    pub fn value(&self, value: &Expr) -> String {
        self.expression(value)
    }

    /// A condition.
    pub fn condition(&self, filter: &Filter) -> String {
        self.filter(filter)
    }

    /// The values of a rollup's dimensions and then of its bucket.
    fn key_values(&self, rollup: &Rollup) -> Vec<String> {
        let key =
            |name: &String| rollup.computed.get(name).map_or_else(|| self.column(name), |value| self.expression(value));
        let mut keys: Vec<_> = rollup.dimensions.iter().map(key).collect();
        keys.extend(rollup.grain.map(|grain| {
            let zone = rollup.zone.iter().map(|zone| format!(", {}", string(zone))).collect::<String>();
            format!("date_trunc('{grain}', {}{zone})", self.column(&self.table.time))
        }));
        keys
    }

    /// The items of the `SELECT` that give a rollup's dimensions and then its bucket, which is named as the time column.
    pub fn keys(&self, rollup: &Rollup) -> Vec<String> {
        let names = rollup.dimensions.iter().chain([&self.table.time]).map(|name| self.column(name));
        let item = |(value, name): (String, String)| if value == name { value } else { format!("{value} AS {name}") };
        self.key_values(rollup).into_iter().zip(names).map(item).collect()
    }

    fn rows(&self, rollup: &Rollup) -> String {
        let filter = rollup.filter.iter().map(|filter| format!(" WHERE {}", self.filter(filter)));
        format!("FROM {}{}", self.column(&self.table.name), filter.collect::<String>())
    }

    /// A rollup's query from `FROM` on, after a `SELECT` that starts with its [keys](Self::keys).
    pub fn from(&self, rollup: &Rollup) -> String {
        let keys = rollup.dimensions.len() + usize::from(rollup.grain.is_some());
        let mut from = self.rows(rollup);
        from.extend((1..=keys).map(|key| format!("{} {key}", if key == 1 { " GROUP BY" } else { "," })));
        from
    }

    /// For a rollup that keeps whole rows, its query up to `FROM` and from there on.
    pub fn edge_rows(&self, rollup: &Rollup) -> Option<(String, String)> {
        let [Metric { function: Function::Row(edge), others, .. }] = &rollup.metrics[..] else { return None };
        let time = self.column(&self.table.time);
        let kept: Vec<_> = others.iter().map(|column| self.expression(column)).collect();
        let mut items = self.keys(rollup);
        items.truncate(rollup.dimensions.len());
        items.push(time.clone());
        items.retain(|item| !kept.contains(item));
        items.extend(kept);
        let mut keys = self.key_values(rollup);
        if keys.is_empty() {
            keys.push(format!("{time} IS NULL"));
        }
        let keys = keys.join(", ");
        let direction = if *edge == Edge::Latest { " DESC" } else { "" };
        let from = format!("{} ORDER BY {keys}, {time}{direction}", self.rows(rollup));
        Some((format!("SELECT DISTINCT ON ({keys}) {}", items.join(", ")), from))
    }

    /// An aggregate.
    pub fn metric(&self, metric: &Metric) -> String {
        let value = metric.input.as_ref().map_or("*".into(), |input| self.expression(input));
        let time = self.column(&self.table.time);
        let call = match metric.function {
            Function::Count => format!("count({value})"),
            Function::CountDistinct => format!("count(DISTINCT {value})"),
            Function::Sum => format!("sum({value})"),
            Function::DecimalSum => format!("sum(CAST({value} AS DECIMAL(38, 0)))"),
            Function::Avg => format!("avg({value})"),
            Function::Min => format!("min({value})"),
            Function::Max => format!("max({value})"),
            Function::First => format!("first({value}, {time})"),
            Function::Last => format!("last({value}, {time})"),
            Function::Variance { sample, root } => {
                format!("{}_{}({value})", if root { "stddev" } else { "var" }, if sample { "samp" } else { "pop" })
            }
            Function::ArgMin | Function::ArgMax | Function::AnyValue | Function::Row(_) => {
                let values: Vec<_> = metric.input.iter().chain(&metric.others).map(|it| self.expression(it)).collect();
                format!("{}({})", metric.function.name(), values.join(", "))
            }
            Function::Increase | Function::Rate | Function::TimeWeightedAvg => {
                format!("{}({value}, {time})", metric.function.name())
            }
            Function::PercentileCont(share) => format!("percentile_cont({share}) WITHIN GROUP (ORDER BY {value})"),
            Function::PercentileDisc(share) => format!("percentile_disc({share}) WITHIN GROUP (ORDER BY {value})"),
            Function::Mode => format!("mode() WITHIN GROUP (ORDER BY {value})"),
            Function::Histogram(ref bounds) => {
                let bounds: Vec<_> = bounds.iter().map(|&bound| self.operand(&bound.into())).collect();
                format!("histogram({value}, ARRAY[{}])", bounds.join(", "))
            }
            Function::Quantile(quantile) => format!("approx_quantile({value}, {quantile})"),
            Function::Hll { precision, image } => {
                let precision = precision.map(|bits| format!(", {bits}")).unwrap_or_default();
                format!(
                    "{}({value}{precision})",
                    if image == HllImage::None { "approx_count_distinct" } else { "hll_sketch" }
                )
            }
            Function::Bloom { capacity, rate, .. } => format!("bloom_filter_agg({value}, {capacity}, {rate})"),
        };
        let filter = metric.filter.as_ref().map(|rows| format!(" FILTER (WHERE {})", self.filter(rows)));
        let call = call + &filter.unwrap_or_default();
        match &metric.function {
            Function::Bloom { reading: BloomReading::Fill, .. } => format!("bloom_fill({call})"),
            Function::Bloom { reading: BloomReading::MightContain(value), .. } => {
                format!("might_contain({call}, {})", self.literal(value))
            }
            _ => call,
        }
    }

    /// Bytes that start with `prefix`, as a range.
    fn starts_with(&self, tested: &str, prefix: &[u8]) -> String {
        let end = furldb_codecs::filter::prefix(prefix).next_cut(&prefix.to_vec()).cloned();
        let end = end.map(|end| format!(" AND {tested} < {}", self.literal(&end.into()))).unwrap_or_default();
        format!("({tested} >= {}{end})", self.literal(&prefix.into()))
    }

    /// What UTC's clock shows at a time, whatever the zone of the session.
    fn reading(&self, time: &Expr) -> String {
        match time.form() {
            Form::Call(Operation::WallClock, _) => self.expression(time),
            _ => self.expression(&Expr::call(Operation::WallClock, [time.clone(), lit("UTC")])),
        }
    }
}

impl Spelling for Sql<'_> {
    fn column(&self, name: &str) -> String {
        (self.identifier)(name)
    }

    fn literal(&self, value: &Value) -> String {
        match value {
            Value::String(text) => string(text),
            Value::Bytes(bytes) => format!("X'{}'", bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>()),
            Value::Float64(number) if !number.is_finite() => format!("CAST('{number}' AS DOUBLE)"),
            Value::Decimal { scale, .. } => {
                let digits = value.to_string().bytes().filter(u8::is_ascii_digit).count().min(38);
                format!("CAST('{value}' AS DECIMAL({digits}, {scale}))")
            }
            // Beyond the times that a table accepts, all are alike.
            Value::Timestamp(micros) => {
                format!("TIMESTAMP '{}'", Value::Timestamp((*micros).clamp(MIN_TIME - 1, MAX_TIME)))
            }
            other => other.to_string(),
        }
    }

    fn operand(&self, value: &Value) -> String {
        match value {
            Value::Float64(number) => format!("CAST('{number:?}' AS DOUBLE)"),
            Value::UInt64(number) => format!("CAST({number} AS BIGINT UNSIGNED)"),
            Value::Decimal { scale: 1.., .. } => value.to_string(),
            _ => self.literal(value),
        }
    }

    fn special_test(&self, expr: &Expr, test: &Test) -> String {
        let tested = self.side(expr);
        let of = expr.as_column().and_then(|name| self.table.find_column(name)).map(|column| column.column_type);
        match test {
            Test::In(_) => format!("({tested} IS NULL AND NULL)"),
            Test::StartsWith(Value::Bytes(prefix)) => self.starts_with(&tested, prefix),
            Test::StartsWith(Value::String(prefix)) if of == Some(ColumnType::Bytes) => {
                self.starts_with(&tested, prefix.as_bytes())
            }
            Test::StartsWith(Value::String(prefix)) => {
                let escaped = prefix.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_");
                format!("{tested} LIKE {}", string(&format!("{escaped}%")))
            }
            Test::Like { pattern, ignore_case } => {
                format!("{tested} {} {}", if *ignore_case { "ILIKE" } else { "LIKE" }, string(pattern))
            }
            Test::Matches(expression) => format!("{tested} ~ {}", string(&(self.pattern)(expression))),
            // The prefix is NULL. No rollup has a caller's predicate.
            _ => "NULL".into(),
        }
    }

    fn special_call(&self, operation: Operation, arguments: &[Expr]) -> Option<String> {
        Some(match (operation, arguments) {
            // In SQL every part is a decimal.
            (Operation::Part(part), [time]) => {
                let call = format!("extract({} FROM {})", part.name(), self.reading(time));
                if part.scale() == 0 { format!("CAST({call} AS BIGINT)") } else { call }
            }
            (Operation::Bucket(grain), [time, zone])
                if matches!(time.form(), Form::Call(Operation::WallClock, _)) && *zone == lit("UTC") =>
            {
                format!("date_trunc('{grain}', {})", self.expression(time))
            }
            (Operation::MatchedPart, [text, pattern]) if let Form::Literal(Value::String(pattern)) = pattern.form() => {
                format!("substring({} FROM {})", self.expression(text), string(&(self.pattern)(pattern)))
            }
            _ => return None,
        })
    }
}
