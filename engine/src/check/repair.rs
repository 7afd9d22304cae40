//! Repair: first a plan that says what would be lost, and then one commit.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use furldb_codecs::filter::{Predicate, Spans};
use furldb_codecs::{BLOCK_ROWS, ScanPlan, Shape};
use roaring::RoaringBitmap;

use super::{Part, describe, examine, read_anew, verify_entry};
use crate::catalog::{Sidecar, SourceId};
use crate::engine::Engine;
use crate::error::Result;
use crate::jobs::Runner;
use crate::produce::Producer;
use crate::seal;
use crate::storage::SegmentId;
use crate::storage::manifest::{Edit, Entry, TableId, TableState};
use crate::timestamp::Timestamp;
use crate::words::counted;

/// A plan to make a damaged database sound. Printing it says what it would do and what would be lost.
#[must_use = "nothing is repaired until the plan is applied"]
pub struct Repair {
    runner: Arc<Runner>,
    steps: Vec<RepairStep>,
    tables: Vec<TablePlan>,
}

/// One thing that a [`Repair`] would do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RepairStep {
    /// The table; `None` for the manifest.
    pub table: Option<String>,
    /// What would be done, in words.
    pub action: String,
    /// The most rows that would be lost for good: raw rows, or rows of a rollup whose raw rows have expired.
    pub lost_rows: u64,
    /// The times that those rows lie in, unless they belong to a rollup with no grain.
    pub lost_times: Option<RangeInclusive<Timestamp>>,
}

struct TablePlan {
    id: TableId,
    /// Each damaged segment, with its rows that cannot be read.
    segments: Vec<(SourceId, SegmentId, RoaringBitmap)>,
    rebuilt: Vec<SourceId>,
}

impl RepairStep {
    fn new(table: Option<&TableState>, action: String) -> Self {
        Self { table: table.map(|table| table.schema.def().name.clone()), action, lost_rows: 0, lost_times: None }
    }
}

/// The rows of the blocks that cannot be read in some column, or all if the segment as a whole cannot be trusted.
fn unreadable_rows(entry: &Entry, table: &TableState, shape: &Shape) -> RoaringBitmap {
    let of_blocks = || {
        verify_entry(entry, table, shape)?;
        let (segment, mut rows) = (entry.file.segment()?, RoaringBitmap::new());
        segment.verify_dictionaries()?;
        for block in 0..segment.blocks() {
            if shape.columns.iter().any(|column| segment.verify_block(column.id, block).is_err()) {
                rows.insert_range((block * BLOCK_ROWS) as u32..segment.rows().min((block + 1) * BLOCK_ROWS) as u32);
            }
        }
        if rows.is_empty() {
            segment.verify_order()?;
        }
        Result::<_>::Ok(rows)
    };
    of_blocks().unwrap_or_else(|_| (0..entry.size.rows.min(furldb_codecs::MAX_SEGMENT_ROWS as u64) as u32).collect())
}

/// The time from which a sidecar can be rebuilt, given the `damaged` parts of its table.
fn rebuilt_from(table: &TableState, sidecar: Sidecar, damaged: &[Part]) -> i64 {
    let sealed = SourceId::Sealed(sidecar.id);
    let from = if damaged.iter().any(|part| matches!(*part, Part::Segment(source, _) if source == sealed)) {
        table.source(SourceId::Raw).complete_from
    } else {
        seal::rebuildable_from(table, sidecar)
    };
    sidecar.timing().ceil(from.max(table.source(sidecar.source()).complete_from))
}

impl Repair {
    pub(crate) fn new(runner: &Arc<Runner>) -> Result<Self> {
        let options = &runner.engine.options;
        let manifest = read_anew(&runner.engine.store.folder.path, options)?.current();
        let mut repair = Self { runner: runner.clone(), steps: Vec::new(), tables: Vec::new() };
        repair.steps.extend(manifest.flaw.as_ref().map(|_| RepairStep::new(None, "write the manifest again".into())));
        for table in manifest.tables.values() {
            let parts: Vec<_> = examine(table, options)?.into_iter().map(|(part, _)| part).collect();
            if !parts.is_empty() {
                repair.plan(table, &parts);
            }
        }
        Ok(repair)
    }

    fn plan(&mut self, table: &TableState, parts: &[Part]) {
        let mut plan = TablePlan { id: table.id, segments: Vec::new(), rebuilt: Vec::new() };
        for (id, source) in table.sources() {
            let sidecar = table.schema.sidecar_of(id);
            let replaceable_from = match sidecar {
                Some(rollup) if rollup.part.is_some() && !id.is_sealed() => rebuilt_from(table, rollup, parts),
                Some(_) => i64::MIN,
                None => i64::MAX,
            };
            for entry in source.segments.iter().filter(|entry| parts.contains(&Part::Segment(id, entry.id))) {
                let unreadable = unreadable_rows(entry, table, table.schema.shape_of(id));
                let kept = entry.without(unreadable.clone()).live_rows();
                let (owner, name) = (describe(table, id), entry.id.aside_name());
                let action = format!("{owner}: set a segment aside as {name}, and keep {}", counted(kept, "row"));
                let mut step = RepairStep::new(Some(table), action);
                if entry.times.0 < replaceable_from && kept < entry.live_rows() {
                    let (first, last) = (entry.times.0, entry.times.1.min(replaceable_from - 1));
                    step.lost_rows = entry.live_rows() - kept;
                    step.lost_times = table
                        .schema
                        .timing_of(id)
                        .has_time()
                        .then(|| Timestamp::from_micros(first)..=Timestamp::from_micros(last));
                }
                self.steps.push(step);
                plan.segments.push((id, entry.id, unreadable));
            }
        }
        for sidecar in table.schema.sidecars().filter(|&sidecar| rebuilt_from(table, sidecar, parts) < i64::MAX) {
            let id = sidecar.source();
            if parts.contains(&Part::Sidecar(id))
                || plan.segments.iter().any(|(of, ..)| *of == SourceId::Raw || *of == id)
            {
                let action = format!("{}: rebuild it for the time that has raw rows", sidecar.owner.describe());
                self.steps.push(RepairStep::new(Some(table), action));
                plan.rebuilt.push(id);
            }
        }
        self.tables.push(plan);
    }

    /// What it would do, in order. There is nothing for a sound database.
    pub fn steps(&self) -> &[RepairStep] {
        &self.steps
    }

    /// Whether there is nothing to repair.
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// The most rows that would be lost for good, over all steps.
    pub fn lost_rows(&self) -> u64 {
        self.steps.iter().map(|step| step.lost_rows).fold(0, u64::saturating_add)
    }

    /// Carries out the plan in one commit. Each damaged segment stays in the folder under a name that ends in
    /// `.damaged`, which furl never reads or removes.
    pub fn apply(self) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let engine = self.runner.writable()?;
        engine.turns.during(self.tables.iter().map(|plan| plan.id), || self.commit(engine))
    }

    fn commit(&self, engine: &Engine) -> Result<()> {
        let (manifest, mut edits) = (engine.store.current(), Vec::new());
        for plan in &self.tables {
            let Some(table) = manifest.tables.get(&plan.id) else { continue };
            let mut mended = (*manifest).clone();
            let replacements = plan.replace_segments(&engine.producer(), table)?;
            replacements.iter().try_for_each(|edit| mended.apply(edit))?;
            edits.extend(replacements);
            for sidecar in table.schema.sidecars().filter(|&sidecar| plan.rebuilt.contains(&sidecar.source())) {
                rebuild(&engine.producer(), &mended.tables[&plan.id], sidecar, &mut edits)?;
            }
        }
        let mut writer = engine.store.writer()?;
        writer.commit(&edits)?;
        writer.checkpoint()
    }
}

impl TablePlan {
    fn replace_segments(&self, producer: &Producer, table: &TableState) -> Result<Vec<Edit>> {
        let mut edits = Vec::new();
        for (source, id, unreadable) in &self.segments {
            // One that a merge has taken since the plan was made had no damage in its rows.
            let Some(entry) = table.source(*source).find(*id) else { continue };
            // A process that has been running may have the bytes that the manifest file has lost.
            if entry.inline && entry.file.segment().is_ok_and(|segment| segment.verify().is_ok()) {
                continue;
            }
            entry.file.set_aside()?;
            edits.push(Edit::Remove(table.id, *source, *id));
            if let SourceId::Sealed(part) = *source {
                edits.push(seal::give_up(table, part, table.purged_before()));
                continue;
            }
            let readable = entry.without(unreadable.clone());
            let rows = readable.live_rows() as usize;
            if rows == 0 {
                continue;
            }
            let copy = producer.merge(&table.schema, *source, &[readable.rows()?], &Predicate::TRUE, rows)?;
            let copy = copy.map(|copy| Entry { covered_by: entry.covered_by.clone(), ..copy });
            edits.extend(copy.map(|copy| Edit::Put(table.id, *source, Arc::new(copy))));
        }
        Ok(edits)
    }
}

/// Replaces those rows of a sidecar that the raw rows and its sealed copy can give.
fn rebuild(producer: &Producer, table: &TableState, sidecar: Sidecar, edits: &mut Vec<Edit>) -> Result<()> {
    let source = sidecar.source();
    let from = rebuilt_from(table, sidecar, &[]);
    if from == i64::MAX {
        return Ok(());
    }
    let times = table.during(Spans::starting_at(from));
    for entry in table.source(source).segments.iter().filter(|entry| entry.times.1 >= from) {
        let rows = ScanPlan::new(entry.rows()?, &times, false)?.row_numbers()?;
        edits.push(entry.without(rows).into_edit(table.id, source));
    }
    let rebuilt = seal::rebuild(producer, table, sidecar, &times)?;
    edits.extend(rebuilt.into_iter().map(|entry| entry.into_edit(table.id, source)));
    Ok(())
}

impl fmt::Display for RepairStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.table.iter().try_for_each(|table| write!(f, "table {table:?}, "))?;
        f.write_str(&self.action)?;
        if self.lost_rows > 0 {
            write!(f, "; this loses up to {}", counted(self.lost_rows, "row"))?;
        }
        self.lost_times.iter().try_for_each(|times| write!(f, " from between {} and {}", times.start(), times.end()))
    }
}

impl fmt::Debug for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Repair").field("steps", &self.steps).finish_non_exhaustive()
    }
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps.iter().try_for_each(|step| writeln!(f, "{step}"))?;
        match self.lost_rows() {
            0 if self.is_empty() => f.write_str("there is nothing to repair"),
            0 => f.write_str("the repair loses nothing"),
            rows => write!(f, "the repair loses up to {}", counted(rows, "row")),
        }
    }
}
