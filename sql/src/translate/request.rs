//! An engine query while it is being put together.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::error::Result;
use furldb::plumbing::calendar::Buckets;
use furldb::{ColumnType, Direction, Expr, Filter, Metric, Query, TableDef, col};

use crate::functions::with_type_tag;
use crate::value::json::{from_texts, is_json};

/// One value of each row or group.
#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    /// A column of the table.
    Column(String),
    /// The start of the time's bucket, with the type that SQL gives it: a timestamp or a date.
    Bucket(Buckets, DataType),
    /// Any other value of a row, with the type that SQL gives it.
    Computed(Expr, DataType),
    /// An aggregate. A bloom filter comes with the type of its values, which SQL keeps in front of its bytes.
    Metric(Metric, Option<ColumnType>),
}

/// What is asked of one table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The table.
    pub table: Arc<TableDef>,
    /// The filters that a row must all pass.
    pub filters: Vec<Filter>,
    /// The keys of an aggregate; `None` for a listing.
    pub groups: Option<Vec<Term>>,
    /// The columns of the result. They may repeat, and need not include the groups or the order.
    pub outputs: Vec<Term>,
    /// The order of the result.
    pub order: Vec<(Term, Direction)>,
    /// The most rows of the result.
    pub limit: Option<usize>,
    /// Whether a listing feeds an aggregate. See [`Query::in_full`].
    pub in_full: bool,
}

/// A query, and how to make a request's outputs from its result.
#[derive(Clone, Debug)]
pub struct EngineQuery {
    /// The query.
    pub query: Query,
    /// How to make the outputs.
    pub shape: Shape,
}

/// How to make a request's outputs from the result of its query, wherever that is run.
#[derive(Clone, Debug)]
pub struct Shape {
    /// Of the outputs.
    pub schema: SchemaRef,
    /// For each output, its column in the result, and the type of a bloom filter's values.
    pub picks: Vec<(usize, Option<ColumnType>)>,
}

impl Request {
    /// Every row and column of a table.
    pub fn all_of(table: Arc<TableDef>) -> Self {
        let outputs = table.columns.iter().map(|column| Term::Column(column.name.clone())).collect();
        Self { table, filters: Vec::new(), groups: None, outputs, order: Vec::new(), limit: None, in_full: false }
    }

    pub(crate) fn limited(self, limit: Option<usize>) -> Self {
        Self { limit: self.limit.into_iter().chain(limit).min(), ..self }
    }

    /// The columns of the engine's result: the groups, and then whatever else is output or sorted by, once each.
    pub fn terms(&self) -> Vec<&Term> {
        let mut terms = Vec::new();
        for term in self.groups.iter().flatten().chain(&self.outputs).chain(self.order.iter().map(|(term, _)| term)) {
            if !terms.contains(&term) {
                terms.push(term);
            }
        }
        terms
    }

    /// The query for it. `schema` has a field for each output.
    pub fn to_query(&self, schema: SchemaRef) -> EngineQuery {
        let (terms, mut names) = (self.terms(), Vec::new());
        let mut query = self.filters.iter().cloned().fold(Query::on(&self.table.name), Query::filter);
        let mut listed = Vec::new();
        for term in &terms {
            let mut name = term.to_string();
            while !matches!(term, Term::Column(_)) && (names.contains(&name) || self.table.find_column(&name).is_some())
            {
                name.push('\'');
            }
            query = match term {
                _ if self.groups.is_none() => {
                    listed.extend(term.value(&self.table).map(|value| value.named(&name)));
                    query
                }
                Term::Computed(value, _) => query.group_by(value.clone().named(&name)),
                Term::Column(column) => query.group_by(column),
                Term::Bucket(buckets, _) => query.bucket_as(buckets.grain(), buckets.zone(), Some(&name)),
                Term::Metric(metric, _) => query.metric(metric.clone().named(&name)),
            };
            names.push(name);
        }
        query = match self.groups {
            None if self.in_full => query.select(listed).in_full(),
            None => query.select(listed),
            Some(_) if terms.is_empty() => query.metric(Metric::count()),
            Some(_) => query,
        };
        // A metric with NaN in its filter does not equal itself.
        let place = |term: &Term| {
            terms.iter().position(|other| std::ptr::eq(*other, term) || *other == term).unwrap_or_default()
        };
        for (term, direction) in &self.order {
            query = query.order_with(&names[place(term)], *direction);
        }
        let pick = |term| (place(term), if let Term::Metric(_, bloom_of) = term { *bloom_of } else { None });
        EngineQuery {
            query: query.limit(self.limit.unwrap_or(usize::MAX)),
            shape: Shape { schema, picks: self.outputs.iter().map(pick).collect() },
        }
    }
}

impl Shape {
    /// The request's outputs, from a batch of the query's result.
    pub fn conform(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let exact = CastOptions { safe: false, ..CastOptions::default() };
        let columns = self.picks.iter().zip(self.schema.fields()).map(|(&(at, bloom_of), field)| match bloom_of {
            Some(of) => Ok(with_type_tag(of, batch.column(at))),
            None if is_json(field.data_type()) => Ok(from_texts(batch.column(at).as_string().clone())),
            None => Ok(cast_with_options(batch.column(at), field.data_type(), &exact)?),
        });
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let columns = columns.collect::<Result<Vec<ArrayRef>>>()?;
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}

impl Term {
    /// The engine's expression for a term that is no aggregate.
    pub(crate) fn value(&self, table: &TableDef) -> Option<Expr> {
        match self {
            Self::Column(name) => Some(col(name)),
            Self::Bucket(buckets, _) => {
                Some(col(&table.time).bucket_in(buckets.grain(), buckets.zone().unwrap_or("UTC")))
            }
            Self::Computed(value, _) => Some(value.clone()),
            Self::Metric(..) => None,
        }
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Column(name) => f.write_str(name),
            Self::Bucket(buckets, _) => write!(f, "bucket({buckets})"),
            Self::Computed(value, _) => write!(f, "{value}"),
            Self::Metric(metric, _) => write!(f, "{metric}"),
        }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn list<T: ToString>(
            f: &mut fmt::Formatter<'_>,
            name: &str,
            items: impl IntoIterator<Item = T>,
        ) -> fmt::Result {
            let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
            if items.is_empty() { Ok(()) } else { write!(f, ", {name}=[{}]", items.join(", ")) }
        }
        let sorted = |(term, way): &(Term, Direction)| format!("{term}{}", if way.descending { " DESC" } else { "" });
        write!(f, "table={}", self.table.name)?;
        list(f, if self.groups.is_some() { "aggregate" } else { "columns" }, &self.outputs)?;
        list(f, "filter", &self.filters)?;
        list(f, "group_by", self.groups.iter().flatten())?;
        list(f, "order_by", self.order.iter().map(sorted))?;
        self.limit.iter().try_for_each(|limit| write!(f, ", limit={limit}"))
    }
}
