//! Finds the most urgent job.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use furldb_codecs::{IndexKind, PathIndexSpec};
use furldb_merge::policy::{self, Limits, Size};

use super::board::{Board, BoardState};
use super::job::{Job, Work};
use crate::cap::{Cap, SEGMENT_SHARE};
use crate::catalog::SourceId;
use crate::engine::Engine;
use crate::horizon::raw_slack;
use crate::options::Options;
use crate::storage::SegmentId;
use crate::storage::manifest::{Edit, Entry, TableId, TableState};
use crate::timestamp::micros_of;
use crate::{seal, settle};

/// After this long without a commit, the segments that no merge has taken are rolled up by themselves.
const QUIET: Duration = Duration::from_secs(1);
/// This many rows, or segments, that a sidecar lacks are rolled up without waiting for quiet.
const URGENT_ROWS: u64 = 256 << 10;
const URGENT_SEGMENTS: usize = 16;

/// What a job with no inputs reserves, such as the one that records a table's clock. No segment has the id of a table.
pub(super) fn clock_of(table: TableId) -> SegmentId {
    SegmentId(table.0)
}

/// Who a job is picked for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Asker {
    Background,
    /// A background thread that is waiting for a table's turn, and works for other tables meanwhile.
    WaitingBackground,
    /// A caller that waits for one table, or for all. It takes even what would wait for quiet, or for a pause to end.
    Caller(Option<TableId>),
}

/// A job's work and its inputs, if one is due.
type Found = Option<(Work, Vec<Arc<Entry>>)>;

/// One source of a table, as a job would find it.
pub(super) struct View<'a> {
    pub table: &'a Arc<TableState>,
    pub source: SourceId,
    /// The segments that a job may take.
    pub free: Vec<&'a Arc<Entry>>,
    pub horizon: i64,
    /// A segment with a row before this time is written again without it.
    overdue: i64,
    pub limits: Limits,
}

/// The most segments that any source of `table` has which the background would still merge or purge.
pub(crate) fn backlog(table: &TableState, options: &Options) -> usize {
    let limits = options.merge_limits(0);
    let mergeable = |segments: &[Arc<Entry>]| segments.iter().filter(|entry| limits.leave_room_for(entry.size)).count();
    table.sources().map(|(_, source)| mergeable(&source.segments)).max().unwrap_or(0)
}

/// Whether a segment of `source` lacks an index that its table asks for.
pub(super) fn lacks_index(entry: &Entry, table: &TableState, source: SourceId) -> bool {
    let shape = table.schema.shape_of(source);
    if entry.index_revision >= table.schema.numbered.index_revision
        || shape.columns.iter().all(|it| it.indexes.is_empty() && it.path_indexes.is_empty())
    {
        return false;
    }
    let Ok(segment) = entry.file.segment() else { return false };
    shape.columns.iter().any(|column| {
        let lacks = |wanted: &PathIndexSpec| {
            let Ok(Some(documents)) = segment.documents(column.id) else { return false };
            wanted.kind != IndexKind::MIN_MAX && documents.lacks_index(&wanted.path, wanted.kind).unwrap_or(false)
        };
        let is_missing = |wanted: &IndexKind| {
            segment.stats(column.id).is_some_and(|stats| stats.indexes().all(|(kind, _)| kind != *wanted))
        };
        column.indexes.iter().filter(|&&kind| kind != IndexKind::MIN_MAX).any(is_missing)
            || column.path_indexes.iter().any(lacks)
    })
}

impl<'a> View<'a> {
    pub fn new(
        engine: &Engine,
        table: &'a Arc<TableState>,
        source: SourceId,
        now: i64,
        is_free: impl Fn(SegmentId) -> bool,
    ) -> Self {
        let purge_time = table.purge_time(source, now);
        let horizon = table.purge_horizon(source, now);
        let is_rollup = table.schema.part_of(source).is_some();
        let overdue = match table.retention(source) {
            None => i64::MIN,
            Some(kept) if is_rollup => horizon.saturating_sub(micros_of(kept) / 2),
            Some(kept) => purge_time.saturating_sub(micros_of(kept)).saturating_sub(raw_slack(kept)).min(horizon),
        };
        let mut limits = engine.options.merge_limits(table.schema.shape_of(source).columns.len());
        let caps = table.schema.def().max_bytes.into_iter().chain(engine.store.current().max_bytes);
        let largest = || table.source(source).segments.iter().max_by_key(|entry| entry.bytes);
        if let Some(max_bytes) = caps.min()
            && let Some(largest) = largest()
        {
            let rows = max_bytes as f64 * SEGMENT_SHARE / largest.bytes as f64 * largest.size.rows as f64;
            limits.size.rows = limits.size.rows.min(rows as u64).max(1);
        }
        Self {
            table,
            source,
            free: table.source(source).segments.iter().filter(|entry| is_free(entry.id)).collect(),
            horizon,
            overdue,
            limits,
        }
    }

    fn is_covered(&self, entry: &Entry) -> bool {
        self.source != SourceId::Raw || self.table.is_covered(entry)
    }

    fn matching(&self, wanted: impl Fn(&Entry) -> bool) -> Vec<Arc<Entry>> {
        self.free.iter().filter(|entry| wanted(entry)).map(|&entry| entry.clone()).collect()
    }

    /// Segments that can go whole. This needs no room on the disk, so it comes first.
    fn expiry(&self) -> Found {
        let expired = self.matching(|entry| entry.times.1 < self.horizon && self.is_covered(entry));
        (!expired.is_empty()).then_some((Work::Expire, expired))
    }

    fn merge(&self) -> Found {
        let kept = self.matching(|entry| entry.times.1 >= self.horizon);
        let pick = policy::next_merge(&kept.iter().map(|entry| entry.candidate()).collect::<Vec<_>>(), &self.limits)?;
        Some((Work::Merge { outputs: 1 }, pick.inputs.iter().map(|&at| kept[at].clone()).collect()))
    }

    /// Raw segments that a sidecar lacks: as many as make a segment, so that a backfill keeps what it has done.
    fn cover(&self, is_due: impl Fn(&Entry) -> bool) -> Found {
        let mut lacking = self.matching(|entry| !self.is_covered(entry));
        let is_urgent =
            lacking.len() >= URGENT_SEGMENTS || lacking.iter().map(|entry| entry.size.rows).sum::<u64>() >= URGENT_ROWS;
        if !is_urgent && !lacking.iter().any(|entry| is_due(entry)) {
            return None;
        }
        let mut total = Size::default();
        let fitting = lacking.iter().take_while(|entry| {
            total = total.plus(entry.size);
            total.rows <= self.limits.size.rows
        });
        lacking.truncate(fitting.count().max(1));
        Some((Work::Cover, lacking))
    }

    /// What frees bytes under a cap that is nearly reached, short of giving up more rows.
    fn relief(&self) -> Found {
        let has_dead_rows =
            |entry: &&&Arc<Entry>| entry.has_rows_before(self.horizon) || entry.live_rows() * 8 <= entry.size.rows * 7;
        let rewrite =
            || self.free.iter().find(has_dead_rows).map(|&entry| (Work::Merge { outputs: 1 }, vec![entry.clone()]));
        let awaits_cover = |entry: &&Arc<Entry>| entry.has_rows_before(self.horizon) && !self.is_covered(entry);
        if self.free.iter().any(awaits_cover) { self.cover(|_| true) } else { rewrite() }
    }

    /// A segment that is worth writing again by itself: one that is mostly dead, holds rows that expired long ago, or
    /// lacks an index.
    fn rewrite(&self) -> Found {
        let is_stale = |entry: &&&Arc<Entry>| {
            let is_mostly_dead =
                entry.middle < self.horizon && entry.times.0 < self.horizon || entry.live_rows() * 2 <= entry.size.rows;
            entry.times.1 >= self.horizon
                && (is_mostly_dead || entry.times.0 < self.overdue || lacks_index(entry, self.table, self.source))
        };
        self.free.iter().find(is_stale).map(|&entry| (Work::Merge { outputs: 1 }, vec![entry.clone()]))
    }
}

/// Whether the clock should be recorded: it has leapt, settled or come back, or a table that stays idle would take the
/// time since the last reading for a leap.
fn is_clock_stale(table: &TableState, now: i64) -> bool {
    table.retentions().is_some_and(|retentions| {
        let step = (retentions.shortest / 1024).max(1_000_000).min(retentions.shortest / 4);
        let clock = table.clock_at(now);
        let is_recent = (0..=step).contains(&now.saturating_sub(table.clock.marks.pending));
        let has_moved = clock.leaps != table.clock.leaps || (clock.marks != table.clock.marks && !is_recent);
        has_moved || now.saturating_sub(table.clock.latest) > step
    })
}

pub(super) fn next(engine: &Arc<Engine>, board: &Arc<Board>, asker: Asker, now: i64) -> Option<Job> {
    let eager = matches!(asker, Asker::Caller(_));
    if engine.is_closing.load(Relaxed) || (!eager && engine.store.folder.check_healthy().is_err()) {
        return None;
    }
    // The board is locked first, so that a job that has ended is either still reserved or already in the manifest.
    let mut state = board.state.lock();
    let manifest = engine.store.current();
    let instant = Instant::now();
    let BoardState { reserved, paused, eager_below, .. } = &*state;
    let is_free = |id: SegmentId| {
        !reserved.contains_key(&id) && (eager || paused.get(&id).is_none_or(|&(until, _)| until <= instant))
    };
    let is_quiet = board.last_commit.lock().is_none_or(|last| instant.saturating_duration_since(last) >= QUIET);
    let tables = manifest.tables.values().filter(|table| match asker {
        Asker::Background => !engine.turns.is_set_aside(table.id),
        Asker::Caller(None) => true,
        Asker::WaitingBackground => !engine.turns.is_claimed(table.id),
        Asker::Caller(Some(only)) => only == table.id,
    });
    let sources = tables.flat_map(|table| table.sources().map(move |(id, source)| (table, id, source)));
    let sources = sources.filter(|(_, id, source)| *id == SourceId::Raw || !source.segments.is_empty());
    let mut views: Vec<_> = sources.map(|(table, id, _)| View::new(engine, table, id, now, is_free)).collect();
    views.sort_by_key(|view| std::cmp::Reverse(view.free.len()));
    let upkeep = |view: &View| {
        if view.source != SourceId::Raw || !is_free(clock_of(view.table.id)) {
            None
        } else if is_clock_stale(view.table, now) {
            Some((Work::RecordClock, Vec::new()))
        } else if settle::due(view.table, now).next().is_some() {
            Some((Work::Close, Vec::new()))
        } else {
            seal::missing(view.table).next().map(|_| (Work::Seal, Vec::new()))
        }
    };
    let cover = |view: &View| view.cover(|entry| is_quiet || (eager && entry.id.0 < *eager_below));
    let pressed: Vec<_> = manifest.caps().filter(Cap::is_pressed).collect();
    let relief = |view: &View| if pressed.iter().any(|cap| cap.covers(view.table.id)) { view.relief() } else { None };
    let cuts: Vec<_> = pressed.iter().flat_map(|cap| cap.next_cut(now)).collect();
    let cut = |view: &View| {
        let is_cut = cuts.iter().any(|edit| matches!(edit, Edit::Cap(table, ..) if *table == view.table.id));
        (is_cut && view.source == SourceId::Raw && is_free(clock_of(view.table.id))).then(|| (Work::Cut, Vec::new()))
    };
    let filling: Vec<_> = manifest.caps().filter(|cap| cap.is_pressed() || cap.could_fill()).collect();
    let early_cover = |view: &View| {
        if filling.iter().any(|cap| cap.covers(view.table.id)) { view.cover(|_| true) } else { None }
    };
    let finders: [&dyn Fn(&View) -> Found; 8] =
        [&|view| view.expiry(), &upkeep, &relief, &cut, &early_cover, &|view| view.merge(), &cover, &|view| {
            view.rewrite()
        }];
    let (view, (work, inputs)) =
        finders.iter().find_map(|finder| views.iter().find_map(|view| Some((view, finder(view)?))))?;
    let mut job = Job::reserve(engine, board, &mut state, view, work, inputs);
    job.is_background = !eager;
    Some(job)
}
