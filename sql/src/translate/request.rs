//! An engine query while it is being put together.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use furldb::plumbing::calendar::Buckets;
use furldb::plumbing::parts::Edge;
use furldb::{ColumnType, Direction, Expr, Filter, Metric, Query, TableDef, col};

use super::shape::{Pick, Shape};
use super::widen::widened;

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
    Metric(Box<Metric>, Option<ColumnType>),
    /// What the [edge row](EdgeRows) of a group has for a term that is not one of its keys.
    OfRow(Box<Term>),
    /// The number of a row among those of its key. Only the first is ever given.
    RowNumber,
}

/// Which one row stands for each group.
#[derive(Clone, Debug)]
pub struct EdgeRows {
    pub(crate) edge: Edge,
    /// Of rows with the same time, the one is taken that has the greatest of these in turn.
    pub(crate) tie_breakers: Vec<Term>,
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
    /// Set if it asks for one whole row of each group.
    pub edge_rows: Option<EdgeRows>,
    /// See [`Query::look_back`].
    pub looks_back: bool,
    /// Whether an aggregate takes the bounds that its filters have on the time as a [range to widen](Query::widen_to_buckets).
    pub widens: bool,
}

/// A query, and how to make a request's outputs from its result.
#[derive(Clone, Debug)]
pub struct EngineQuery {
    /// The query.
    pub query: Query,
    /// How to make the outputs.
    pub shape: Shape,
}

impl Request {
    /// Every row and column of a table.
    pub fn all_of(table: Arc<TableDef>) -> Self {
        let outputs = table.columns.iter().map(|column| Term::Column(column.name.clone())).collect();
        Self {
            table,
            filters: Vec::new(),
            groups: None,
            outputs,
            order: Vec::new(),
            limit: None,
            in_full: false,
            edge_rows: None,
            looks_back: false,
            widens: false,
        }
    }

    pub(crate) fn limited(self, limit: Option<usize>) -> Self {
        Self { limit: self.limit.into_iter().chain(limit).min(), ..self }
    }

    /// The columns of the engine's result: the groups, and then whatever else is output or sorted by, once each.
    pub fn terms(&self) -> Vec<&Term> {
        let tie_breakers = self.edge_rows.iter().flat_map(|rows| &rows.tie_breakers);
        let sorted = self.order.iter().map(|(term, _)| term);
        let mut terms = Vec::new();
        for term in self.groups.iter().flatten().chain(tie_breakers).chain(&self.outputs).chain(sorted) {
            if *term != Term::RowNumber && !terms.contains(&term) {
                terms.push(term);
            }
        }
        terms
    }

    /// A name for each of its `terms` in the engine's result.
    fn names(&self, terms: &[&Term]) -> Vec<String> {
        let mut names = Vec::new();
        for term in terms {
            let mut name = term.to_string();
            while term.as_column().is_none() && (names.contains(&name) || self.table.find_column(&name).is_some()) {
                name.push('\'');
            }
            names.push(name);
        }
        names
    }

    /// `query`, with a column for each of the `terms`.
    fn with_columns(&self, query: Query, terms: &[&Term], names: &[String]) -> Query {
        let value = |term: &Term| term.of_row().value(&self.table);
        let listed = || terms.iter().zip(names).filter_map(|(term, name)| Some(value(term)?.named(name)));
        let keys = self.groups.iter().flatten().filter_map(value);
        let add = |query: Query, (term, name): (&&Term, &String)| match term {
            Term::Computed(value, _) => query.group_by(value.clone().named(name)),
            Term::Column(column) => query.group_by(column),
            Term::Bucket(buckets, _) => query.bucket_as(buckets.grain(), buckets.zone(), Some(name)),
            Term::Metric(metric, _) => query.metric(metric.clone().named(name)),
            Term::OfRow(_) | Term::RowNumber => query,
        };
        match (self.edge_rows.as_ref().map(|rows| rows.edge), &self.groups) {
            (Some(Edge::Latest), _) => query.select(listed()).latest_by(keys),
            (Some(Edge::Earliest), _) => query.select(listed()).earliest_by(keys),
            (None, None) if self.in_full => query.select(listed()).in_full(),
            (None, None) => query.select(listed()),
            (None, Some(_)) if terms.is_empty() => query.metric(Metric::count()),
            (None, Some(_)) => terms.iter().zip(names).fold(query, add),
        }
    }

    /// The query for it. `schema` has a field for each output.
    pub fn to_query(&self, schema: SchemaRef) -> EngineQuery {
        let terms = self.terms();
        let names = self.names(&terms);
        let filtered = match Query::on(&self.table.name) {
            all if self.widens && self.groups.is_some() && self.edge_rows.is_none() => {
                widened(all, &self.filters, &self.table.time)
            }
            all => self.filters.iter().cloned().fold(all, Query::filter),
        };
        let mut query = self.with_columns(filtered, &terms, &names);
        if self.looks_back {
            query = query.look_back();
        }
        // A metric with NaN in its filter does not equal itself.
        let place = |term: &Term| {
            terms.iter().position(|other| std::ptr::eq(*other, term) || *other == term).unwrap_or_default()
        };
        for (term, direction) in &self.order {
            query = query.order_with(&names[place(term)], *direction);
        }
        let pick = |term: &Term| match term {
            Term::Metric(_, Some(of)) => Pick::Bloom(place(term), *of),
            Term::RowNumber => Pick::One,
            _ => Pick::Column(place(term)),
        };
        EngineQuery {
            query: query.limit(self.limit.unwrap_or(usize::MAX)),
            shape: Shape { schema, picks: self.outputs.iter().map(pick).collect() },
        }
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
            Self::Metric(..) | Self::OfRow(_) | Self::RowNumber => None,
        }
    }

    /// The same term as any row has it.
    pub(crate) fn of_row(&self) -> &Self {
        if let Self::OfRow(term) = self { term } else { self }
    }

    pub(crate) fn as_column(&self) -> Option<&str> {
        if let Self::Column(name) = self.of_row() { Some(name) } else { None }
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Column(name) => f.write_str(name),
            Self::Bucket(buckets, _) => write!(f, "bucket({buckets})"),
            Self::Computed(value, _) => write!(f, "{value}"),
            Self::Metric(metric, _) => write!(f, "{metric}"),
            Self::OfRow(term) => term.fmt(f),
            Self::RowNumber => f.write_str("row_number()"),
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
        let (outputs, keys) = match (self.edge_rows.as_ref().map(|rows| rows.edge), &self.groups) {
            (Some(Edge::Latest), _) => ("columns", "latest_by"),
            (Some(Edge::Earliest), _) => ("columns", "earliest_by"),
            (None, Some(_)) => ("aggregate", "group_by"),
            (None, None) => ("columns", ""),
        };
        list(f, outputs, &self.outputs)?;
        list(f, "filter", &self.filters)?;
        list(f, keys, self.groups.iter().flatten())?;
        list(f, "order_by", self.order.iter().map(sorted))?;
        self.limit.iter().try_for_each(|limit| write!(f, ", limit={limit}"))
    }
}
