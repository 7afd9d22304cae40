//! The `api` tables of a workload's TOML file, which state its table and queries for the Rust API.

use std::path::Path;

use furldb::arrow::schema::{DataType, Schema};
use furldb::{ColumnType, Filter, Grain, Metric, Query, Rollup, TableDef, Value, col};
use serde::Deserialize;

use crate::Result;

/// The time column of every workload.
pub const TIME: &str = "ts";

/// A workload.
#[derive(Deserialize)]
pub struct Workload {
    /// The name of its table.
    pub table: String,
    api: Setup,
    #[serde(rename = "query")]
    queries: Vec<NamedQuery>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Setup {
    order_by: Vec<String>,
    bloom: Vec<String>,
    rollups: Vec<RollupSpec>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RollupSpec {
    name: String,
    by: Vec<String>,
    every: String,
    metrics: Vec<String>,
}

#[derive(Deserialize)]
struct NamedQuery {
    name: String,
    api: QuerySpec,
}

/// A column, an operator and a value.
pub type Condition = (String, String, toml::Value);

/// A query, in words that any engine can translate.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QuerySpec {
    /// All must hold.
    pub filter: Vec<Condition>,
    /// Columns, and grains after `@`.
    pub group: Vec<String>,
    /// A function, and a column unless it is `count`.
    pub metrics: Vec<String>,
    /// The columns of a query for single rows.
    pub select: Option<Vec<String>>,
    /// Columns of the result; descending after `-`. Groups break ties.
    pub order: Vec<String>,
    /// The most rows to return.
    pub limit: Option<usize>,
}

fn metric(spec: &str) -> Result<Metric> {
    Ok(match spec.split(' ').collect::<Vec<_>>()[..] {
        ["count"] => Metric::count(),
        ["count", column] => Metric::count_values(column),
        ["sum", column] => Metric::sum(column),
        ["avg", column] => Metric::avg(column),
        ["min", column] => Metric::min(column),
        ["max", column] => Metric::max(column),
        ["approx_distinct", column] => Metric::approx_distinct(column),
        _ => return Err(format!("unknown metric {spec:?}").into()),
    })
}

fn metrics(specs: &[String]) -> Result<Vec<Metric>> {
    specs.iter().map(|spec| metric(spec)).collect()
}

fn value(literal: &toml::Value) -> Result<Value> {
    Ok(match literal {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => (*number).into(),
        toml::Value::Float(number) => (*number).into(),
        other => return Err(format!("{other} is not a literal").into()),
    })
}

fn filter((column, operator, literal): &Condition) -> Result<Filter> {
    Ok(match (&**operator, literal) {
        ("in", toml::Value::Array(list)) => col(column).is_in(list.iter().map(value).collect::<Result<Vec<_>>>()?),
        ("like", toml::Value::String(pattern)) => col(column).like(pattern),
        ("=", _) => col(column).eq(value(literal)?),
        ("<", _) => col(column).lt(value(literal)?),
        (">", _) => col(column).gt(value(literal)?),
        (">=", _) => col(column).ge(value(literal)?),
        _ => return Err(format!("unknown operator {operator:?}").into()),
    })
}

impl Workload {
    /// Reads a workload's TOML file.
    pub fn read(path: &Path) -> Result<Self> {
        Ok(toml::from_str(&std::fs::read_to_string(path)?)?)
    }

    /// Its table, with the columns of its Parquet file.
    pub fn table_def(&self, columns: &Schema) -> Result<TableDef> {
        let mut table = TableDef::new(&self.table, TIME).order_by(&self.api.order_by);
        for field in columns.fields() {
            let column_type = match field.data_type() {
                DataType::Timestamp(..) => ColumnType::Timestamp,
                DataType::Int64 => ColumnType::Int64,
                DataType::Float64 => ColumnType::Float64,
                _ => ColumnType::String,
            };
            table = table.column(field.name(), column_type);
        }
        for spec in &self.api.rollups {
            table = table.rollup(
                Rollup::new(&spec.name).by(&spec.by).every(spec.every.parse()?).metrics(metrics(&spec.metrics)?),
            );
        }
        Ok(self.api.bloom.iter().fold(table, TableDef::bloom))
    }

    /// The names of its queries.
    pub fn query_names(&self) -> impl Iterator<Item = &str> {
        self.queries.iter().map(|query| &*query.name)
    }

    /// One of its queries, as the file states it.
    pub fn spec(&self, name: &str) -> Result<&QuerySpec> {
        Ok(&self.queries.iter().find(|query| query.name == name).ok_or_else(|| format!("no query {name:?}"))?.api)
    }

    /// Builds one of its queries.
    pub fn query(&self, name: &str) -> Result<Query> {
        let spec = self.spec(name)?;
        let mut query = Query::on(&self.table).metrics(metrics(&spec.metrics)?).limit(spec.limit.unwrap_or(usize::MAX));
        for condition in &spec.filter {
            query = query.filter(filter(condition)?);
        }
        for group in &spec.group {
            query = match group.strip_prefix('@') {
                Some(grain) => query.bucket(grain.parse::<Grain>()?),
                None => query.group_by(group),
            };
        }
        for column in &spec.order {
            query = match column.strip_prefix('-') {
                Some(column) => query.order_by_desc(column),
                None => query.order_by(column),
            };
        }
        Ok(spec.select.iter().fold(query, Query::select))
    }
}
