//! Caps on the disk: how full each is, and which horizon moves next.
//!
//! A cap counts the bytes of segments. The rest of it, and a further tenth, is room for the manifest, for merges and for
//! the commit under way. It only moves [horizons](crate::horizon), and the usual purges then free the bytes.

use std::sync::Arc;

use crate::catalog::SourceId;
use crate::error::Error;
use crate::storage::manifest::{Edit, Entry, Manifest, TableId, TableState};
use crate::timestamp::micros_of;

/// Past this share of a cap, the background makes room.
const PRESSED: f64 = 0.85;
/// What it brings the segments down to.
const RELIEVED: f64 = 0.78;
/// Past this share, commits wait for room.
const FULL: f64 = 0.9;
/// The newest raw rows keep this share, so that a table with no rollup has some rows whatever the others take.
const RAW_RESERVE: f64 = 1.0 / 16.0;
/// Raw rows that await their rollups are expected to add this many times their bytes.
const ROLLUP_GROWTH: f64 = 3.0;
/// A merge writes at most this share.
pub(crate) const SEGMENT_SHARE: f64 = 1.0 / 32.0;

/// The cap of one table, or of the database.
pub(crate) struct Cap<'a> {
    /// `None` for the database's.
    owner: Option<&'a TableState>,
    max_bytes: u64,
    tables: Vec<&'a TableState>,
    bytes: u64,
}

/// A source that can lose its oldest rows.
struct Victim<'a> {
    table: &'a TableState,
    source: SourceId,
    /// The latest horizon that it can have.
    furthest: i64,
}

impl Manifest {
    /// The caps of its tables, and then its own.
    pub(crate) fn caps(&self) -> impl Iterator<Item = Cap<'_>> {
        let tables = || self.tables.values().map(Arc::as_ref);
        let own = tables().filter_map(|table| Some(Cap::new(Some(table), table.schema.def().max_bytes?, vec![table])));
        own.chain(self.max_bytes.map(|max_bytes| Cap::new(None, max_bytes, tables().collect())))
    }
}

/// About how many bytes of a segment hold rows before `time`. Half of them lie on either side of its middle.
fn bytes_before(entry: &Entry, time: i64) -> f64 {
    let (first, last) = entry.times;
    let middle = entry.middle.clamp(first, last);
    let share = |from: i64, to: i64| match time {
        _ if time <= from => 0.0,
        _ if time > to => 1.0,
        _ => time.abs_diff(from) as f64 / to.abs_diff(from) as f64,
    };
    entry.bytes as f64 * (share(first, middle) + share(middle, last)) / 2.0
}

impl Victim<'_> {
    fn bytes_before(&self, time: i64) -> f64 {
        let segments = &self.table.source(self.source).segments;
        segments.iter().map(|entry| bytes_before(entry, time.min(self.furthest))).sum()
    }

    /// The edit that moves its horizon to `time` or the next bucket, if that is forward. Covering indexes follow by themselves.
    fn cut_at(&self, time: i64, now: i64) -> Option<Edit> {
        let horizon = self.table.ceil(self.source, time).min(self.furthest);
        let is_follower = self.source != SourceId::Raw && self.table.schema.part_of(self.source).is_none();
        let loses_rows = self.table.source(self.source).segments.iter().any(|entry| entry.times.0 < horizon);
        let is_forward = horizon > self.table.source(self.source).capped_before
            && horizon > self.table.purge_horizon(self.source, now);
        (loses_rows && is_forward && !is_follower).then_some(Edit::Cap(self.table.id, self.source, horizon))
    }
}

/// The edits that take about `bytes` from the oldest rows of `victims`, or all that they can give.
fn cut(victims: &[Victim], bytes: f64, now: i64) -> Vec<Edit> {
    let mut too_early = i64::MIN;
    let mut late_enough = i64::MAX;
    while late_enough.abs_diff(too_early) > 1 {
        let time = too_early.midpoint(late_enough);
        if victims.iter().map(|victim| victim.bytes_before(time)).sum::<f64>() >= bytes {
            late_enough = time;
        } else {
            too_early = time;
        }
    }
    victims.iter().filter_map(|victim| victim.cut_at(late_enough.min(victim.furthest), now)).collect()
}

impl<'a> Cap<'a> {
    fn new(owner: Option<&'a TableState>, max_bytes: u64, tables: Vec<&'a TableState>) -> Self {
        let bytes =
            tables.iter().flat_map(|table| table.entries()).map(|entry| entry.bytes).fold(0, u64::saturating_add);
        Self { owner, max_bytes, tables, bytes }
    }

    fn share(&self, share: f64) -> f64 {
        self.max_bytes as f64 * share
    }

    /// The table whose cap it is; `None` for the database's.
    pub fn owner(&self) -> Option<TableId> {
        self.owner.map(|table| table.id)
    }

    pub fn covers(&self, table: TableId) -> bool {
        self.owner().is_none_or(|owner| owner == table)
    }

    pub fn is_pressed(&self) -> bool {
        self.bytes as f64 > self.share(PRESSED)
    }

    /// Whether it could be full once its raw rows are rolled up. That is then done at once, so that no surprise piles up.
    pub fn could_fill(&self) -> bool {
        let waiting = self
            .tables
            .iter()
            .flat_map(|table| table.source(SourceId::Raw).segments.iter().filter(|entry| !table.is_covered(entry)));
        let growth = waiting.map(|entry| entry.bytes as f64).sum::<f64>() * ROLLUP_GROWTH;
        self.bytes as f64 + growth > self.share(FULL)
    }

    pub fn is_full(&self) -> bool {
        self.bytes as f64 > self.share(FULL)
    }

    /// Why a commit fails if it [is full](Self::is_full) and no job is due.
    pub fn refusal(&self) -> Error {
        Error::Full { table: self.owner.map(|table| table.schema.def().name.clone()), max_bytes: self.max_bytes }
    }

    /// The edits that move the next horizons. There are none while it has room, or rows that only await their purge.
    pub fn next_cut(&self, now: i64) -> Vec<Edit> {
        if !self.is_pressed() || self.tables.iter().any(|table| table.has_rows_to_purge(now)) {
            return Vec::new();
        }
        let excess = self.bytes as f64 - self.share(RELIEVED);
        let raw = self.raw_victims(now);
        let spare = raw.iter().map(|victim| victim.bytes_before(i64::MAX)).sum::<f64>() - self.share(RAW_RESERVE);
        // A sliver is not worth a rewrite, and leaving it lets the rollups have their turn.
        if spare > self.share(0.01) {
            let edits = cut(&raw, excess.min(spare), now);
            if !edits.is_empty() {
                return edits;
            }
        }
        let mut rollups = self.rollup_victims(now);
        let grain = |victim: &Victim| victim.table.schema.timing_of(victim.source).typical_micros();
        rollups.sort_by_key(grain);
        let mut finest_first = rollups.chunk_by(|left, right| grain(left) == grain(right));
        finest_first
            .find_map(|victims| Some(cut(victims, excess, now)).filter(|edits| !edits.is_empty()))
            .unwrap_or_default()
    }

    /// Raw rows and covering indexes. Rows of the future stay, and so do those that a new row's event key is checked against.
    fn raw_victims(&self, now: i64) -> Vec<Victim<'a>> {
        let mut victims = Vec::new();
        for &table in &self.tables {
            let def = table.schema.def();
            if def.is_lookup() || !def.keep_raw {
                continue;
            }
            let window = def.event_key.as_ref().map_or(0, |key| micros_of(key.window));
            let furthest = table.end().min(now.saturating_sub(window.saturating_mul(2)));
            let sources = table.readable_sources().filter(|&source| table.schema.part_of(source).is_none());
            victims.extend(sources.map(|source| Victim { table, source, furthest }));
        }
        victims
    }

    /// Rollups with a grain. Each keeps the bucket of the latest row, or of the clock.
    fn rollup_victims(&self, now: i64) -> Vec<Victim<'a>> {
        let mut victims = Vec::new();
        for &table in &self.tables {
            let Some((_, latest)) = table.times else { continue };
            for part in table.schema.rollup_parts().filter(|part| part.rollup.timing.buckets().is_some()) {
                let furthest = part.rollup.timing.floor(latest.min(now));
                victims.push(Victim { table, source: SourceId::Sidecar(part.id), furthest });
            }
        }
        victims
    }
}

impl TableState {
    fn has_rows_to_purge(&self, now: i64) -> bool {
        self.sources().any(|(id, source)| {
            let horizon = self.purge_horizon(id, now);
            source.segments.iter().any(|entry| entry.has_rows_before(horizon))
        })
    }
}
