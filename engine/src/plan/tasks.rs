//! Turns a route into the segments to read. This is where coverage makes every row count exactly once.

use std::sync::Arc;

use furldb_codecs::filter::{Predicate, Spans};
use furldb_codecs::{LiveRows, Segment};
use furldb_merge::fold::{Feed, GroupKey, StateFeed};

use super::checks::SidecarRead;
use super::{Demand, Piece, Route};
use crate::catalog::{Need, Timing};
use crate::error::Result;
use crate::storage::manifest::{Entry, TableState};

/// One segment to read. It is not mapped before its turn, since there may be more tasks than a process has mappings.
#[derive(Clone)]
pub(crate) struct Task {
    pub entry: Arc<Entry>,
    /// Set if it reads only what another task has [left](furldb_codecs::ScanPlan::rest) of the segment.
    pub rest: Option<LiveRows>,
    pub predicate: Arc<Predicate>,
    /// The query's, as this segment gives them.
    pub keys: Arc<[GroupKey]>,
    pub feeds: Arc<[StateFeed]>,
    /// What the time of one of its rows stands for.
    pub timing: Timing,
    /// Its source's place in [`Tasks::sources`].
    pub source: usize,
}

#[derive(Clone)]
pub(crate) struct Tasks {
    pub list: Vec<Task>,
    /// The name of each source, with its segments, blocks and rows. The raw rows come first and have no name.
    pub sources: Vec<(Option<String>, [u64; 3])>,
}

impl Task {
    pub fn rows(&self) -> Result<LiveRows> {
        self.rest.clone().map_or_else(|| self.entry.rows(), Ok)
    }

    /// The segment of each of `tasks`, all mapped.
    pub fn segments(tasks: &[Self]) -> Result<Vec<Arc<Segment>>> {
        tasks.iter().map(|task| Ok(task.rows()?.segment)).collect()
    }

    /// The column of its segment that has the key at this place, unless that is computed.
    pub fn key_column(&self, key: usize) -> Result<Option<furldb_codecs::ColumnId>> {
        let value = &self.keys[key].value;
        value.as_column().map_or_else(|| Ok(self.rows()?.segment.column_of(value)?), |column| Ok(Some(column)))
    }

    /// The same for just those of its rows that pass `predicate`.
    pub fn narrowed(&self, predicate: Predicate) -> Self {
        Self { predicate: Predicate::all([(*self.predicate).clone(), predicate]).into(), ..self.clone() }
    }

    pub fn row_count(&self) -> usize {
        self.entry.live_rows() as usize
    }
}

impl Tasks {
    pub fn largest(&self) -> Option<&Task> {
        self.list.iter().max_by_key(|task| task.row_count())
    }

    /// The most rows that they read.
    pub fn rows(&self) -> usize {
        self.list.iter().map(Task::row_count).sum()
    }
}

fn totals<'a>(entries: impl Iterator<Item = &'a Arc<Entry>>) -> [u64; 3] {
    let blocks = |entry: &Entry| entry.size.rows.div_ceil(furldb_codecs::BLOCK_ROWS as u64);
    entries.fold([0; 3], |[segments, all_blocks, rows], entry| {
        [segments + 1, all_blocks + blocks(entry), rows + entry.size.rows]
    })
}

impl Route {
    pub fn tasks(&self, table: &TableState, demand: &Demand) -> Result<Tasks> {
        let schema = &*table.schema;
        let within = |predicate: &Predicate, times: &Spans<i64>| {
            Arc::new(Predicate::all([predicate.clone(), Predicate::codes(schema.time, times.clone())]))
        };
        let mut tasks = Tasks { list: Vec::new(), sources: vec![(None, totals(table.raw().iter()))] };
        for Piece { source, times, .. } in &self.pieces {
            let derived = &schema.derived[source.place];
            let predicate = if derived.timing().has_time() {
                within(&source.predicate, times)
            } else {
                Arc::new(source.predicate.clone())
            };
            let segments = |read: &SidecarRead| &table.source(read.source()).segments;
            for read in &source.reads {
                for entry in segments(read).iter().filter(|entry| entry.touches(times)) {
                    tasks.list.push(Task {
                        entry: entry.clone(),
                        rest: None,
                        predicate: predicate.clone(),
                        keys: source.keys.clone(),
                        feeds: read.feeds.clone(),
                        timing: derived.timing().clone(),
                        source: tasks.sources.len(),
                    });
                }
            }
            tasks.sources.push((Some(derived.name().into()), totals(source.reads.iter().flat_map(segments))));
        }
        let all_feeds: Arc<[_]> = demand.needs.iter().map(Need::feed_from_rows).collect();
        let keys: Arc<[_]> = demand.keys.clone().into();
        let of_raw = |entry: &Arc<Entry>, predicate, feeds| Task {
            entry: entry.clone(),
            rest: None,
            predicate,
            keys: keys.clone(),
            feeds,
            timing: Timing::Instant,
            source: 0,
        };
        // Neighbouring segments mostly serve the same times, and share their predicate.
        let mut last: Option<(Spans<i64>, Arc<Predicate>)> = None;
        for entry in table.raw() {
            let mut times = std::borrow::Cow::Borrowed(&self.raw);
            for piece in self.pieces.iter().filter(|piece| entry.touches(&piece.times)) {
                let uncovered = || piece.source.reads.iter().filter(|read| !entry.is_covered_by(read.sidecar));
                if uncovered().count() == piece.source.reads.len() {
                    times = std::borrow::Cow::Owned(times.or(&piece.times));
                    continue;
                }
                // The segment stands in for some sidecars of the rollup, and so feeds only their states.
                for SidecarRead { feeds, .. } in uncovered() {
                    let stand_in = |(theirs, ours): (&StateFeed, &StateFeed)| {
                        if theirs.feed == Feed::Nothing { theirs.clone() } else { ours.clone() }
                    };
                    let feeds = feeds.iter().zip(&*all_feeds).map(stand_in).collect();
                    tasks.list.push(of_raw(entry, within(&demand.predicate, &piece.times), feeds));
                }
            }
            if entry.touches(&times) {
                last = last.filter(|(known, _)| *known == *times);
                let (_, predicate) = last.get_or_insert_with(|| ((*times).clone(), within(&demand.predicate, &times)));
                tasks.list.push(of_raw(entry, predicate.clone(), all_feeds.clone()));
            }
        }
        Ok(tasks)
    }
}
