//! Rollups that can give another its rows, where the raw rows are gone.

use furldb_codecs::Expression;
use furldb_codecs::filter::{Predicate, Spans};
use furldb_merge::fold::{GroupKey, StateFeed};

use crate::catalog::{RollupPart, Schema, Sidecar, SourceId};
use crate::error::Result;
use crate::plan::{Demand, Routing, checks};
use crate::produce::Producer;
use crate::storage::manifest::{Entry, TableState};

/// Part of a rollup of `table`, and how to fold its rows into those of the part `to`.
pub(crate) struct Donor<'a> {
    pub table: &'a TableState,
    pub sidecar: Sidecar<'a>,
    /// The time from which it is complete.
    pub horizon: i64,
    pub to: Recipient<'a>,
    /// The rows of it that count.
    predicate: Predicate,
    keys: Vec<GroupKey>,
    feeds: Vec<StateFeed>,
}

/// Part of a rollup, in a schema that the table may not have yet.
#[derive(Clone, Copy)]
pub(crate) struct Recipient<'a> {
    pub schema: &'a Schema,
    pub part: RollupPart<'a>,
}

impl<'a> Donor<'a> {
    /// A part of the recipient's own rollup, which has the same groups.
    pub fn of_same_rollup(
        table: &'a TableState,
        sidecar: Sidecar<'a>,
        to: Recipient<'a>,
        feeds: Vec<StateFeed>,
        now: i64,
    ) -> Self {
        let horizon = table.steady_horizon(sidecar.source(), now);
        Self { table, sidecar, horizon, to, predicate: Predicate::TRUE, keys: to.part.rollup.keys.clone(), feeds }
    }

    /// The rollups that can give the recipient all it needs.
    pub fn all(table: &'a TableState, to: Recipient<'a>, now: i64) -> Vec<Self> {
        let schema = &table.schema;
        let part = to.part;
        // The columns in which the recipient keeps its dimensions have other contents in another rollup.
        let computed = |key: &GroupKey| match &key.value {
            Expression::Kept(_, value) => GroupKey::of(Expression::clone(value)),
            _ => key.clone(),
        };
        let demand = Demand {
            predicate: part.rollup.filter.clone(),
            keys: part.rollup.keys.iter().map(computed).collect(),
            needs: part.needs().cloned().collect(),
            listed: None,
            in_full: true,
            routing: Routing::Cheapest,
        };
        let admitted = (0..schema.derived.len()).filter_map(|place| checks::admit(schema, place, &demand).ok());
        let donors = admitted.filter_map(|finer| {
            let [read] = &finer.reads[..] else { return None };
            let sidecar = schema.sidecar(read.sidecar).filter(|sidecar| sidecar.part.is_some())?;
            let now = table.purge_clock(sidecar.source(), now);
            let horizon = finer.horizon(table, now);
            // One that serves nothing will still do if the table has no rows past its horizon.
            let served = finer.servable(table, &Spans::constant(true), now).unwrap_or(Spans::constant(false));
            let unserved = table.extent().and(&Spans::starting_at(horizon)).minus(&served).minus(&finer.lacks(table));
            let predicate = finer.predicate.or_failing();
            let feeds = read.feeds.iter().map(StateFeed::tolerant).collect();
            unserved.is_empty().then(|| Self {
                table,
                sidecar,
                horizon,
                to,
                predicate,
                keys: finer.keys.to_vec(),
                feeds,
            })
        });
        donors.collect()
    }

    /// The time from which it has every row that the table has had: `i64::MIN` if it has lost none.
    pub fn is_whole_from(&self) -> i64 {
        if self.table.times.is_some_and(|(earliest, _)| earliest < self.horizon) { self.horizon } else { i64::MIN }
    }

    /// Segments for the recipient, from the rows that `source`, the donor or its sealed copy, has at these `times`.
    pub fn give(&self, producer: &Producer, source: SourceId, times: Spans<i64>) -> Result<Vec<Entry>> {
        let inputs: Vec<_> = self.table.source(source).segments.iter().map(|entry| &**entry).collect();
        let predicate = Predicate::all([self.predicate.clone(), self.table.during(times)]);
        producer.roll_up(self.to.schema, self.to.part, &inputs, &predicate, &self.keys, &self.feeds)
    }
}
