//! Verifies a database, and repairs one that is damaged.

mod index;
mod repair;
mod report;
mod rollup;

use std::path::Path;
use std::time::Duration;

use furldb_codecs::Shape;

pub use self::repair::{Repair, RepairStep};
pub use self::report::{CheckReport, Fault};
use crate::catalog::{Sidecar, SourceId};
use crate::error::{Error, Result};
use crate::options::Options;
use crate::storage::manifest::{Entry, TableState};
use crate::storage::{Access, Folder, SegmentId, Store};

/// Part of a table that is not as it should be.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Segment(SourceId, SegmentId),
    /// A sidecar that does not hold what the raw rows give.
    Sidecar(SourceId),
}

/// Reads and maps everything again, since what an open database holds in memory says nothing of the disk.
fn read_anew(folder: &Path, options: &Options) -> Result<Store> {
    Store::open(Folder::new(options.file_system.clone(), folder)?, Access::ReadOnly, Duration::ZERO)
}

/// `least_next_id` is that of a manifest which is known to have been written.
pub(crate) fn check(folder: &Path, options: &Options, least_next_id: u64) -> Result<CheckReport> {
    let store = match read_anew(folder, options) {
        Ok(store) => store,
        Err(error) => {
            let faults = vec![Fault { table: None, message: as_damage(error)? }];
            return Ok(CheckReport { faults, ..CheckReport::default() });
        }
    };
    let manifest = store.current();
    let behind = (manifest.next_id < least_next_id).then(|| "the manifest is damaged: it lacks commits".to_owned());
    let faults = manifest.flaw.clone().into_iter().chain(behind).map(|message| Fault { table: None, message });
    let mut report = CheckReport { faults: faults.collect(), tables: manifest.tables.len(), ..CheckReport::default() };
    for entry in manifest.entries() {
        report.segments += 1;
        report.bytes = report.bytes.saturating_add(entry.bytes);
    }
    for table in manifest.tables.values() {
        report.rows = table.raw().iter().map(|entry| entry.live_rows()).fold(report.rows, u64::saturating_add);
        let fault = |(_, message)| Fault { table: Some(table.schema.def().name.clone()), message };
        let mut findings = examine(table, options)?;
        if !findings.is_empty() {
            // A segment that the writer has merged away meanwhile may be missing, and no longer matters.
            let newer = store.snapshot()?;
            let is_named =
                |source, id| newer.tables.get(&table.id).is_some_and(|it| it.source(source).find(id).is_some());
            findings.retain(|(part, _)| !matches!(*part, Part::Segment(source, id) if !is_named(source, id)));
        }
        report.faults.extend(findings.into_iter().map(fault));
    }
    Ok(report)
}

/// The words of an error that shows damage. Any other, such as a newer format or a refused access, stays an error.
pub(crate) fn as_damage(error: Error) -> Result<String> {
    match error {
        Error::Damaged(what) => Ok(what),
        other => Err(other),
    }
}

/// All that is wrong with a table. A sidecar is compared only if its segments and the raw ones are sound.
fn examine(table: &TableState, options: &Options) -> Result<Vec<(Part, String)>> {
    let mut findings = Vec::new();
    for (id, source) in table.sources() {
        for entry in &source.segments {
            let verdict = verify_entry(entry, table, table.schema.shape_of(id))
                .and_then(|()| Ok(entry.file.segment()?.verify()?));
            if let Err(error) = verdict {
                let message = format!("{}: {}", describe(table, id), as_damage(error)?);
                findings.push((Part::Segment(id, entry.id), message));
            }
        }
    }
    for sidecar in table.schema.sidecars() {
        let id = sidecar.source();
        if findings.iter().any(|(part, _)| matches!(*part, Part::Segment(of, _) if of == SourceId::Raw || of == id)) {
            continue;
        }
        let compared = match (derivable_from(table, sidecar), sidecar.part) {
            (i64::MAX, _) => Ok(()),
            (from, Some(part)) => rollup::compare(table, part, from, options.memory / 16),
            (from, None) => index::compare(table, sidecar, from),
        };
        if let Err(error) = compared {
            findings.push((Part::Sidecar(id), format!("{}: {}", sidecar.owner.describe(), as_damage(error)?)));
        }
    }
    Ok(findings)
}

fn describe(table: &TableState, source: SourceId) -> String {
    let owner = table.schema.sidecar_of(source).map_or("raw rows".into(), |sidecar| sidecar.owner.describe());
    if source.is_sealed() { format!("the sealed copy of {owner}") } else { owner }
}

/// The time from which a sidecar must hold just what the raw segments that it covers give. `i64::MAX` for never.
fn derivable_from(table: &TableState, sidecar: Sidecar) -> i64 {
    let complete_from = table.source(SourceId::Raw).complete_from.max(table.source(sidecar.source()).complete_from);
    sidecar.timing().ceil(complete_from)
}

/// Checks that a segment is the one that the manifest describes.
fn verify_entry(entry: &Entry, table: &TableState, shape: &Shape) -> Result<()> {
    let segment = entry.file.segment()?;
    let times = segment.stats(table.schema.time).and_then(|time| time.bounds()).unwrap_or((i64::MIN, i64::MAX));
    let last_deleted = entry.deleted.as_ref().and_then(|deleted| deleted.max());
    let agreements = [
        ("length", segment.stored().len() as u64 == entry.bytes),
        ("rows", segment.rows() as u64 == entry.size.rows),
        ("times", times == entry.times),
        ("deleted rows", last_deleted.is_none_or(|row| u64::from(row) < entry.size.rows)),
        ("sort order", shape.order.iter().map(|&at| &shape.columns[at].id).eq(segment.order())),
    ];
    match agreements.iter().find(|(_, agrees)| !agrees) {
        Some((what, _)) => Err(Error::Damaged(format!("{} and the manifest disagree on its {what}", segment.name()))),
        None => Ok(()),
    }
}
