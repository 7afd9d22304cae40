//! One query over several databases: each answers with its part, and the parts are combined elsewhere.
//!
//! The part of an aggregate is a partial. It has a column for each key, and then the columns of each state. Strings and
//! sketches travel as `Binary` and all else as `Int64` codes, so only the same release of furl can read it.

use std::sync::Arc;

use arrow_schema::SchemaRef;
use furldb_codecs::{Column, ColumnId, ColumnType, Layout, Strings};
use furldb_merge::{Direction, Finished, Frame, State};

use super::batches::Columns;
use super::bind::{Bound, Output};
use super::gather::Gathering;
use super::{Combiner, Query, RowStream, Snapshot};
use crate::catalog::Schema;
use crate::define::{ColumnDef, TableDef, col};
use crate::error::{Result, invalid};
use crate::storage::manifest::TableState;

/// A query over the union of one table in several databases. Making one needs no database.
///
/// ```
/// use furldb::{ColumnType, Database, Metric, Query, SplitQuery, TableDef, Timestamp};
///
/// #[derive(serde::Serialize)]
/// struct Reading {
///     ts: Timestamp,
///     value: i64,
/// }
///
/// let table = TableDef::new("readings", "ts").column("value", ColumnType::Int64);
/// let split = SplitQuery::new(table.clone(), Query::on("readings").metric(Metric::avg("value")))?;
/// let mut combiner = split.combiner()?;
/// for values in [vec![1, 2], vec![9]] {
///     # let folder = tempfile::tempdir()?;
///     let database = Database::open(folder.path())?;
///     database.declare(table.clone())?;
///     let mut transaction = database.transaction();
///     for value in values {
///         transaction.insert("readings", &Reading { ts: Timestamp::now(), value })?;
///     }
///     transaction.commit()?;
///     for batch in database.snapshot()?.partial(&split)? {
///         combiner.add(&batch?)?;
///     }
/// }
/// assert_eq!(furldb::rows_of::<(f64,)>(&combiner.finish()?)?, [(4.0,)]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct SplitQuery {
    pub(super) query: Query,
    pub(super) bound: Arc<Bound>,
    pub(super) schema: Arc<Schema>,
    /// Of the columns of a partial.
    pub(super) layouts: Vec<Layout>,
    partial_schema: SchemaRef,
    result_schema: SchemaRef,
}

impl SplitQuery {
    /// Checks `query` against `table`, which has every column that any of the databases has.
    pub fn new(table: TableDef, query: Query) -> Result<Self> {
        if query.widen {
            invalid!("a time range cannot be widened to buckets over several databases, whose rollups may differ");
        }
        let schema = Schema::revise(None, table)?;
        let bound = Bound::new(&schema, &query)?;
        if bound.shown < bound.outputs.len() {
            invalid!("a listing over several databases must list what it is sorted by");
        }
        let mut layouts: Vec<_> = bound.key_types.iter().map(|&of| Layout::from(of)).collect();
        layouts.extend(bound.states().iter().flat_map(|state| state.layouts()));
        let result_schema = bound.empty_batch()?.schema();
        let partial_schema = match bound.demand.listed {
            Some(_) => result_schema.clone(),
            None => {
                let sent = sent_layouts(&layouts, &bound);
                columns_of(Frame::empty(sent.len()), &sent).into_batch(&names(&sent))?.schema()
            }
        };
        Ok(Self { query, bound: Arc::new(bound), schema: Arc::new(schema), layouts, partial_schema, result_schema })
    }

    /// The definition of the union.
    pub fn table(&self) -> &TableDef {
        self.schema.def()
    }

    /// The query.
    pub fn query(&self) -> &Query {
        &self.query
    }

    /// The schema of the batches of [`Snapshot::partial`].
    pub fn partial_schema(&self) -> SchemaRef {
        self.partial_schema.clone()
    }

    /// The schema of the result.
    pub fn result_schema(&self) -> SchemaRef {
        self.result_schema.clone()
    }

    /// For an aggregate, how many of the first columns of a partial tell its groups apart. Rows that differ in them may
    /// go to different [combiners](Self::combiner). `None` for a listing, whose parts are rows of the result.
    pub fn group_columns(&self) -> Option<usize> {
        let groups = if self.bound.needs_all_groups() { 0 } else { self.bound.groups };
        self.bound.demand.listed.is_none().then_some(groups)
    }

    /// The columns of the result that it is sorted by, with those that break ties; none if its order is not fixed.
    /// With [`Self::limit`], this makes one result from those of several listings or combiners.
    pub fn order(&self) -> Vec<(usize, Direction)> {
        if self.bound.can_stream() { Vec::new() } else { self.bound.whole_order() }
    }

    /// The most rows of the result.
    pub fn limit(&self) -> Option<usize> {
        Some(self.bound.limit).filter(|&limit| limit < usize::MAX)
    }

    /// Starts to combine the partials of an aggregate. Fails for a listing.
    pub fn combiner(&self) -> Result<Combiner> {
        if self.group_columns().is_none() {
            invalid!("a listing has no partials to combine: its parts are rows of the result");
        }
        Ok(Combiner::new(self.clone()))
    }

    /// Lays out as agreed the partial that `own` made. That may have fewer states: where a column cannot be null, one
    /// count serves for its values and for the rows.
    fn arrange(&self, own: &Bound, partial: Frame) -> Frame {
        let mut places = vec![0; self.bound.demand.needs.len()];
        for ((_, agreed_output), (_, own_output)) in self.bound.outputs.iter().zip(&own.outputs) {
            agreed_output
                .needs(&self.bound)
                .iter()
                .zip(own_output.needs(own))
                .for_each(|(&agreed, &own)| places[agreed] = own);
        }
        let keys = own.demand.keys.len();
        let starts = own.starts(keys);
        let columns = (0..keys).chain(places.iter().flat_map(|&need| starts[need]..starts[need + 1]));
        Frame { columns: columns.map(|at| partial.columns[at].clone()).collect(), rows: partial.rows }
    }
}

impl Output {
    fn needs<'a>(&'a self, bound: &'a Bound) -> &'a [usize] {
        match self {
            Self::Column(..) | Self::Halves { .. } => &[],
            Self::Field(_) => &[0],
            Self::Series(place) => &bound.series[*place].needs,
            Self::SumOfOnes(need) | Self::Picked(need, _) => std::slice::from_ref(need),
            Self::Metric(needs, _) => needs,
            Self::Distinct(_, need) => need.as_slice(),
        }
    }
}

/// A query that follows series also sends its [census](super::runner::Runner::series_census), in a column and a row of its own.
fn sent_layouts(layouts: &[Layout], bound: &Bound) -> Vec<Layout> {
    layouts.iter().copied().chain((!bound.series.is_empty()).then_some(Layout::Blobs)).collect()
}

fn with_census(mut partial: Frame, census: &[u8]) -> Frame {
    let mut column = Column::of_nulls(partial.rows).with_words(Some(Strings::from_iter([census]).into()));
    column.push(Some(0));
    partial.columns.iter_mut().for_each(|column| column.push(None));
    partial.columns.push(column);
    partial.rows += 1;
    partial
}

fn names(layouts: &[Layout]) -> Vec<String> {
    (0..layouts.len()).map(|at| format!("part{at}")).collect()
}

fn columns_of(partial: Frame, layouts: &[Layout]) -> Columns {
    let columns = partial.columns.into_iter().zip(layouts).map(|(column, layout)| match layout {
        Layout::Text | Layout::Blobs => Finished::Plain(ColumnType::Bytes, column),
        _ => Finished::Plain(ColumnType::Int64, column),
    });
    Columns::new(columns.collect(), partial.rows)
}

/// `table` with the columns of `union` that it lacks. No segment has their ids, so they read as NULL.
fn widened(table: &Arc<TableState>, union: &TableDef) -> Result<Arc<TableState>> {
    let own = table.schema.def();
    if own.time != union.time {
        invalid!("the time column of table {:?} is {:?} here and {:?} elsewhere", own.name, own.time, union.time);
    }
    let mut lacking = Vec::new();
    for column in &union.columns {
        match own.find_column(&column.name) {
            None => lacking.push(ColumnDef { nullable: true, ..column.clone() }),
            Some(mine) if mine.column_type == column.column_type && mine.hll_precision == column.hll_precision => {
                if mine.nullable && !column.nullable {
                    invalid!(
                        "column {:?} of table {:?} takes NULL here, and the query assumes not",
                        mine.name,
                        own.name
                    );
                }
            }
            Some(mine) => invalid!(
                "column {:?} of table {:?} has type {} here, and the query assumes {}",
                mine.name,
                own.name,
                mine.column_type,
                column.column_type
            ),
        }
    }
    if lacking.is_empty() {
        return Ok(table.clone());
    }
    let mut stored = table.schema.numbered.clone();
    stored.column_ids.extend((stored.next_id..).take(lacking.len()).map(ColumnId));
    Arc::make_mut(&mut stored.def).columns.extend(lacking);
    let mut table = TableState::clone(table);
    table.schema = Arc::new(Schema::new(stored)?);
    Ok(Arc::new(table))
}

impl Snapshot {
    /// This database's part of a query over several, planned with its own rollups and indexes: a partial for an
    /// aggregate, and its own result for a listing. A column that it lacks reads as NULL.
    pub fn partial(&self, split: &SplitQuery) -> Result<RowStream> {
        let mut query = split.query.clone();
        let table = widened(self.manifest.table(&query.table)?, split.table())?;
        if split.bound.demand.listed.is_some() || query.edge.is_some() {
            query.columns.get_or_insert_with(|| split.table().columns.iter().map(|column| col(&column.name)).collect());
        }
        if split.bound.demand.listed.is_some() {
            return self.stream_planned(self.plan_on(&table, &query)?, &query);
        }
        let origin = self.plan_on(&table, &query)?;
        let gathering = Gathering::new(self, &origin, &query);
        let (partial, reads) = gathering.partial()?;
        let agreed = Arc::new(split.clone());
        let own = origin.bound.clone();
        let empty = Frame::empty(own.demand.keys.len() + own.states().iter().flat_map(State::layouts).count());
        let census = (!own.series.is_empty()).then(|| gathering.runner.series_census(&own)).transpose()?;
        let layouts = sent_layouts(&split.layouts, &split.bound);
        let names = names(&layouts);
        let finish = move |partial| {
            let partial =
                census.iter().fold(agreed.arrange(&own, partial), |partial, census| with_census(partial, census));
            Ok(columns_of(partial, &layouts))
        };
        let batches = partial.into_batches(names, empty, gathering.runner.control, finish);
        RowStream::gathered(batches, reads, &origin)
    }
}
