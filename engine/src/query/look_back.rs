//! Widens a query to each group's last bucket before its range.

use furldb_codecs::ColumnType;
use furldb_codecs::filter::Spans;
use furldb_merge::{Edge, State};

use super::bind::{Bound, Times};
use super::runner::Runner;
use crate::catalog::{Need, whole_buckets};
use crate::define::col;
use crate::error::Result;
use crate::plan::{Demand, Route};

impl Runner<'_> {
    /// The query's demand, with those buckets among its times. Other groups may have rows in them too.
    pub fn looking_back(&self, bound: &Bound) -> Result<Demand> {
        let (table, demand) = (self.table, &bound.demand);
        let (key, buckets) = bound.only_bucket("looking back")?;
        let Times { spans, others } = Times::of(&demand.predicate, table.schema.time);
        let Some((first, _)) = spans.ranges().next() else { return Ok(demand.clone()) };
        let start = buckets.floor(first);
        let mut times = spans.or(&Spans::range(start, first));

        let before = |from: i64| demand.during(table, &others, Spans::range(buckets.ceil(from), start));
        let mut reaches = demand.horizons(table, self.now).into_iter().map(before);
        if let Some(mut earlier) = reaches.find(|earlier| Route::plan(table, earlier, self.now).is_ok()) {
            let bucket = col(&table.schema.def().time).bucket_in(buckets.grain(), buckets.zone().unwrap_or("UTC"));
            earlier.needs =
                vec![Need::of(State::Max(ColumnType::Timestamp), vec![table.schema.bind_expr(&bucket)?.expression])];
            earlier.keys.truncate(bound.groups);
            earlier.keys.remove(key);
            let mut key_types = bound.key_types[..bound.groups].to_vec();
            key_types.remove(key);
            let mut last = self.nearest(&earlier, Edge::Latest, key_types, None)?;
            times = times.or(&whole_buckets(buckets, last.columns.pop().unwrap_or_default().codes));
        }
        Ok(demand.during(table, &others, times))
    }
}
