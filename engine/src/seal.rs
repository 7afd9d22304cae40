//! Sealed copies, which let a bucket be rebuilt after some of its raw rows were purged.
//!
//! From the time that its sealed copy is complete, each bucket of a rollup is the fold of two things: its rows in that
//! copy, and its rows in the raw segments that the rollup covers. A purge keeps that true by sealing the rows that it
//! takes from the one bucket that it cuts. The copies of earlier buckets have no further use, and expire.
//!
//! A copy that is missing is made from the rollup itself or a finer one. Their buckets cannot be taken apart, so it may
//! then hold rows that are still raw: all those of its [`TableState::sealed_times`]. A rebuild takes such rows from the
//! copy alone, and whoever gives one to the rollup gives it to the copy too.

use furldb_codecs::filter::{Predicate, Spans};

use crate::catalog::{RollupPart, Sidecar, SidecarId, SourceId};
use crate::donor::{Donor, Recipient};
use crate::error::Result;
use crate::produce::Producer;
use crate::storage::manifest::{Edit, Entry, TableState};

/// The start of the first row of `sidecar` that [`rebuild`] can give; `i64::MAX` for none.
pub(crate) fn rebuildable_from(table: &TableState, sidecar: Sidecar) -> i64 {
    if sidecar.part.is_some() && table.schema.def().keep_raw {
        table.source(SourceId::Sealed(sidecar.id)).complete_from
    } else {
        sidecar.timing().ceil(table.purged_before())
    }
}

/// The time from which a rebuild of `sidecar` leaves out the raw rows that are deleted.
pub(crate) fn correctable_from(table: &TableState, sidecar: Sidecar) -> i64 {
    rebuildable_from(table, sidecar).max(table.source(SourceId::Sealed(sidecar.id)).holds_until)
}

/// New segments for the rows of `sidecar` that pass `keys`, which holds for all or none of the raw rows of each.
pub(crate) fn rebuild(
    producer: &Producer,
    table: &TableState,
    sidecar: Sidecar,
    keys: &Predicate,
) -> Result<Vec<Entry>> {
    let sealed = table.source(SourceId::Sealed(sidecar.id));
    let raw: Vec<_> = table.covered_by(sidecar.id).map(|entry| &**entry).collect();
    let unsealed = Predicate::all([keys.clone(), table.during(table.sealed_times(sidecar.id).complement())]);
    let mut entries = producer.derive(&table.schema, sidecar, &raw, &unsealed)?;
    if let Some(part) = sidecar.part {
        let copies: Vec<_> = sealed.segments.iter().map(|entry| &**entry).collect();
        entries.extend(producer.roll_up(
            &table.schema,
            part,
            &copies,
            keys,
            &part.rollup.keys,
            &part.stored_feeds(),
        )?);
    }
    Ok(entries)
}

/// The edits that add to the sealed copy of `part` the rows that the `raw` segments have at these `times`.
pub(crate) fn add_rows(
    producer: &Producer,
    table: &TableState,
    part: RollupPart,
    raw: &[&Entry],
    times: Spans<i64>,
) -> Result<Vec<Edit>> {
    if times.is_empty() {
        return Ok(Vec::new());
    }
    let copies = producer.roll_up_raw(&table.schema, part, raw, &table.during(times))?;
    Ok(copies.into_iter().map(|entry| entry.into_edit(table.id, SourceId::Sealed(part.id))).collect())
}

/// The edits that go with purging the rows of the `raw` segments that lie before `purged_before`.
pub(crate) fn on_purge(
    producer: &Producer,
    table: &TableState,
    raw: &[&Entry],
    purged_before: i64,
) -> Result<Vec<Edit>> {
    let mut edits = Vec::new();
    for part in table.schema.rollup_parts().filter(|part| !part.has_traces()) {
        let sealed = SourceId::Sealed(part.id);
        let from = part.rollup.timing.floor(purged_before).max(table.source(sealed).complete_from);
        let unsealed = Spans::range(from, purged_before).minus(&table.sealed_times(part.id));
        edits.extend(add_rows(producer, table, part, raw, unsealed)?);
        edits.push(Edit::CompleteFrom(table.id, sealed, from));
    }
    Ok(edits)
}

/// The edit that gives up a sealed copy for the bucket which a purge up to `purged_before` cuts, until it is made again.
pub(crate) fn give_up(table: &TableState, part: SidecarId, purged_before: i64) -> Edit {
    let sealed = SourceId::Sealed(part);
    Edit::CompleteFrom(table.id, sealed, table.ceil(sealed, purged_before))
}

/// The parts that hold a bucket which a purge has cut, and have no sealed copy of it.
pub(crate) fn missing(table: &TableState) -> impl Iterator<Item = RollupPart<'_>> {
    let is_missing = |part: &RollupPart| {
        let needed_from = cut_bucket(table, *part).max(table.source(SourceId::Sidecar(part.id)).complete_from);
        table.schema.def().keep_raw
            && !part.has_traces()
            && table.source(SourceId::Sealed(part.id)).complete_from > needed_from
    };
    table.schema.rollup_parts().filter(is_missing)
}

/// The start of the first bucket of `part` that may still have raw rows.
fn cut_bucket(table: &TableState, part: RollupPart) -> i64 {
    part.rollup.timing.floor(table.purged_before())
}

/// The edits that make each [`missing`] copy, from the donor that leaves the most raw rows out of it.
pub(crate) fn make_missing(producer: &Producer, table: &TableState, now: i64) -> Result<Vec<Edit>> {
    let mut edits = Vec::new();
    for part in missing(table) {
        let Some(sidecar) = table.schema.sidecar(part.id) else { continue };
        let to = Recipient { schema: &table.schema, part };
        let mut best = Donor::of_same_rollup(table, sidecar, to, part.stored_feeds(), now);
        for donor in Donor::all(table, to, now) {
            if has_same_rows(&donor) && correctable_from(table, donor.sidecar) < correctable_from(table, best.sidecar) {
                best = donor;
            }
        }
        edits.extend(make_from(producer, &best)?);
    }
    Ok(edits)
}

/// Whether the donor holds just the rows that its recipient does, as far as a sealed copy would take them.
fn has_same_rows(donor: &Donor) -> bool {
    let table = donor.table;
    let from = cut_bucket(table, donor.to.part);
    let taken = Spans::range(from, correctable_from(table, donor.sidecar));
    let is_alike = |entry: &Entry| entry.is_covered_by(donor.sidecar.id) == entry.is_covered_by(donor.to.part.id);
    donor.is_whole_from() <= from && table.raw().iter().all(|entry| !entry.touches(&taken) || is_alike(entry))
}

/// The edits that replace the recipient's sealed copy by one made from a donor that covers the same raw segments: from
/// the donor's own sealed copy, and from the donor's whole buckets before that.
pub(crate) fn make_from(producer: &Producer, donor: &Donor) -> Result<Vec<Edit>> {
    let table = donor.table;
    let part = donor.to.part;
    let from = cut_bucket(table, part);
    let seam = rebuildable_from(table, donor.sidecar).max(from);
    let mut copies = donor.give(producer, donor.sidecar.source(), Spans::range(from, seam))?;
    copies.extend(donor.give(producer, SourceId::Sealed(donor.sidecar.id), Spans::range(seam, i64::MAX))?);

    // The copy now has every covered raw row of these times. It need not claim the times after the last of them.
    let taken = Spans::range(from, correctable_from(table, donor.sidecar));
    let raw = table.covered_by(donor.sidecar.id).filter(|entry| entry.touches(&taken));
    let after_raw = raw.map(|entry| entry.times.1.saturating_add(1)).max().unwrap_or(i64::MIN);
    let until = correctable_from(table, donor.sidecar).min(after_raw).min(table.end());

    let mut edits = vec![Edit::Seal(table.id, part.id, from..until)];
    edits.extend(copies.into_iter().map(|entry| entry.into_edit(table.id, SourceId::Sealed(part.id))));
    Ok(edits)
}
