//! Turns the commits of one group into the edits of one record.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use furldb_codecs::filter::Predicate;
use furldb_codecs::{ScanPlan, Scanner};
use furldb_merge::Buffer;

use super::commit::{Commit, check_accepts_rows};
use super::delete::Deletes;
use super::event_key::{Sieve, Sifted};
use super::pending::{Flushed, Pending};
use super::request::Request;
use super::{DropReason, DroppedRow};
use crate::catalog::{Schema, SourceId};
use crate::engine::Engine;
use crate::error::invalid;
use crate::storage::manifest::{Edit, Entry, Manifest, TableId, TableState};
use crate::{Error, Result};

/// Rows that are no further ahead of the clock than this are not told apart from the others.
const STRETCH: i64 = 3_600_000_000;

/// What one commit does, provided that the record is written.
#[derive(Default)]
pub(super) struct Report {
    pub commit: Commit,
    /// Filled only if it is watched.
    pub dropped: Vec<DroppedRow>,
    is_watched: bool,
}

pub(super) struct Batch<'a> {
    engine: &'a Engine,
    now: i64,
    /// The state that the commits edit, with all that a later one must see of an earlier one.
    manifest: Manifest,
    edits: Vec<Edit>,
    shares: Vec<Share>,
    reports: Vec<Result<Report>>,
}

/// The rows of several commits for one table. An *owner* is a commit's place in the group.
struct Share {
    table: TableId,
    schema: Arc<Schema>,
    /// Rows before this time are counted as too old already.
    horizon: i64,
    flushed: Vec<(usize, Flushed)>,
    buffer: Buffer,
    row_owners: Vec<usize>,
}

impl<'a> Batch<'a> {
    pub fn new(engine: &'a Engine, now: i64) -> Self {
        let manifest = (*engine.store.current()).clone();
        Self { engine, now, manifest, edits: Vec::new(), shares: Vec::new(), reports: Vec::new() }
    }

    /// Takes a commit into the group, unless it is a repeat or is refused. An error spoils the whole batch.
    pub fn add(&mut self, request: &Request, deletes: &Result<Deletes>) -> Result<()> {
        let mut report = Report { is_watched: !request.watchers.is_empty(), ..Report::default() };
        report.commit.rows = request.rows();
        let verdict = self.manifest.positions.is_repeat(&request.positions).and_then(|is_repeat| {
            report.commit.repeat = is_repeat;
            if is_repeat { Ok(None) } else { self.check(request).and(deletes.as_ref().map(Some).map_err(Error::clone)) }
        });
        if let Ok(Some(deletes)) = verdict {
            report.commit.deleted = deletes.rows;
            report.commit.too_old = request.tables.iter().map(|pending| pending.too_old).sum();
            self.admit(request, deletes)?;
        }
        self.reports.push(verdict.map(|_| report));
        Ok(())
    }

    fn check(&self, request: &Request) -> Result<()> {
        for name in request.created.iter().map(|table| &table.schema.def().name) {
            if self.manifest.table(name).is_ok() {
                invalid!("table {name:?} was created by someone else before the commit");
            }
        }
        for pending in request.tables.iter().filter(|it| request.created.iter().all(|table| table.id != it.table)) {
            let name = &pending.schema.def().name;
            let dropped = || Error::NotFound(format!("table {name:?} was dropped before the commit"));
            check_accepts_rows(self.manifest.tables.get(&pending.table).ok_or_else(dropped)?)?;
        }
        Ok(())
    }

    fn admit(&mut self, request: &Request, deletes: &Deletes) -> Result<()> {
        for table in &request.created {
            self.apply(Edit::Define(table.id, table.schema.numbered.clone()))?;
            self.apply(Edit::Clock(table.id, table.clock.latest))?;
        }
        for edit in &deletes.edits {
            self.apply(edit.clone())?;
        }
        for planned in &deletes.truncated {
            // Rows that were committed while the delete was being worked out are still there.
            let current = self.manifest.tables[&planned.id].clone();
            for entry in current.raw().iter().filter(|entry| planned.source(SourceId::Raw).find(entry.id).is_none()) {
                self.apply(Edit::Seen(planned.id, entry.times))?;
            }
        }
        for (source, range) in &request.positions {
            self.apply(Edit::Position(source.clone(), range.clone()))?;
        }
        request.tables.iter().for_each(|pending| self.share(pending));
        Ok(())
    }

    fn apply(&mut self, edit: Edit) -> Result<()> {
        self.manifest.apply(&edit).map(|()| self.edits.push(edit))
    }

    fn share(&mut self, pending: &Pending) {
        let owner = self.reports.len();
        let is_alike = |share: &Share| share.table == pending.table && Arc::ptr_eq(&share.schema, &pending.schema);
        let at = self.shares.iter().position(is_alike).unwrap_or_else(|| {
            self.shares.push(Share {
                table: pending.table,
                schema: pending.schema.clone(),
                horizon: pending.horizon,
                flushed: Vec::new(),
                buffer: Buffer::new(pending.buffer.columns.len()),
                row_owners: Vec::new(),
            });
            self.shares.len() - 1
        });
        let share = &mut self.shares[at];
        share.flushed.extend(pending.flushed.iter().map(|flushed| (owner, flushed.clone())));
        share.buffer.absorb(&pending.buffer);
        share.row_owners.resize(share.buffer.rows(), owner);
    }

    /// Drops the repeats of event keys and writes the shared segments. Returns all edits, and what each commit does.
    pub fn finish(mut self) -> Result<(Vec<Edit>, Vec<Result<Report>>)> {
        for mut share in std::mem::take(&mut self.shares) {
            let table = &self.manifest.tables[&share.table];
            if table.retentions().is_some() {
                for edit in self.engine.clock_edits(table, self.now) {
                    self.apply(edit)?;
                }
            }
            let sieve = Sieve::of(&share.schema, &self.manifest.tables[&share.table], share.horizon, self.now)?;
            for (owner, mut flushed) in share.flushed {
                if let Some(sieve) = &sieve {
                    let sifted = sieve.sift_segment(&flushed.raw, &self.manifest.tables[&share.table])?;
                    flushed.raw = flushed.raw.without(sifted.rows.clone());
                    self.report(sieve, sifted, |_| owner)?;
                }
                self.put(share.table, flushed)?;
            }
            if let Some(sieve) = &sieve {
                let sifted = sieve.sift_buffer(&mut share.buffer, &self.manifest.tables[&share.table])?;
                self.report(sieve, sifted, |row| share.row_owners[row])?;
            }
            if let Some(raw) = self.engine.write_buffer(&share.schema, &mut share.buffer)? {
                self.put(share.table, Flushed { raw, derived: Vec::new() })?;
            }
        }
        Ok((self.edits, self.reports))
    }

    /// Tells the owner of each row that was dropped.
    fn report(&mut self, sieve: &Sieve, mut sifted: Sifted, owner_of: impl Fn(usize) -> usize) -> Result<()> {
        for (row, reason) in std::mem::take(&mut sifted.reasons) {
            let Ok(report) = &mut self.reports[owner_of(row as usize)] else { continue };
            match reason {
                DropReason::Repeat => report.commit.duplicates += 1,
                DropReason::Unchecked => report.commit.unchecked += 1,
            }
            if report.is_watched {
                report.dropped.push(sieve.describe(&mut sifted, row as usize, reason)?);
            }
        }
        Ok(())
    }

    fn put(&mut self, id: TableId, Flushed { mut raw, mut derived }: Flushed) -> Result<()> {
        if raw.live_rows() == 0 {
            return Ok(());
        }
        // Sidecars may have been dropped since the segments were made. Those added since do not cover them.
        let table = &self.manifest.tables[&id];
        raw.covered_by.retain(|&sidecar| table.schema.sidecar(sidecar).is_some());
        derived.retain(|&(sidecar, _)| table.schema.sidecar(sidecar).is_some());
        let is_keyed = table.schema.def().event_key.is_some();
        self.engine.committed_bytes.fetch_add(raw.bytes, Relaxed);
        self.edits.extend(stretches(table, &raw, self.now)?.into_iter().map(|times| Edit::Seen(id, times)));
        self.edits.extend(derived.into_iter().map(|(sidecar, entry)| entry.into_edit(id, SourceId::Sidecar(sidecar))));
        let put = raw.into_edit(id, SourceId::Raw);
        if is_keyed {
            self.manifest.apply(&put)?;
        }
        self.edits.push(put);
        Ok(())
    }
}

/// The first and last time of each stretch of a new segment's rows. Its rows are read only if some may be dated by a
/// wrong clock, since those must not make the time before them count as having rows.
fn stretches(table: &TableState, raw: &Entry, now: i64) -> Result<Vec<(i64, i64)>> {
    let (first, last) = raw.times;
    let spans_leap = table.clock.leaps.iter().any(|leap| first < leap.to && leap.to <= last);
    let trusted_until = match table.clock.leaps.last() {
        Some(leap) if spans_leap => leap.from.min(now),
        _ => now,
    };
    if last.saturating_sub(trusted_until.max(first)) <= STRETCH {
        return Ok(vec![raw.times]);
    }
    let mut plan = ScanPlan::new(raw.rows_once()?, &Predicate::TRUE, false)?;
    let lane = plan.output(table.schema.time)?;
    // The trusted rows, and the others by how many binary digits their hours ahead have.
    let mut parts: [Option<(i64, i64)>; 64] = [None; 64];
    let mut scanner = Scanner::default();
    for block in plan.blocks() {
        let rows = scanner.read(&plan, block)?;
        for &time in scanner.lanes()[lane].codes().iter().take(rows) {
            let hours_ahead = time.saturating_sub(trusted_until).max(0) / STRETCH;
            let part = (i64::BITS - hours_ahead.leading_zeros()) as usize;
            let (least, greatest) = parts[part].get_or_insert((time, time));
            *least = time.min(*least);
            *greatest = time.max(*greatest);
        }
    }
    Ok(parts.into_iter().flatten().collect())
}
