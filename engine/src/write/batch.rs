//! Turns the commits of one group into the edits of one record.

use std::sync::Arc;

use furldb_merge::Buffer;

use super::delete::Deletes;
use super::event_key::{Sieve, Sifted};
use super::pending::{Flushed, Pending, check_accepts_rows};
use super::request::Request;
use super::{Commit, DropReason, DroppedRow};
use crate::catalog::{Schema, SourceId};
use crate::engine::Engine;
use crate::error::{Error, Result, invalid};
use crate::storage::manifest::{Edit, Manifest, TableId};
use crate::stretches;

/// What one commit does, provided that the record is written.
#[derive(Default)]
pub(super) struct Report {
    pub commit: Commit,
    /// Filled only if it is watched.
    pub dropped: Vec<DroppedRow>,
    is_watched: bool,
}

/// The edits of a group, and what each of its commits does once they are written.
#[derive(Default)]
pub(super) struct Record {
    pub edits: Vec<Edit>,
    pub reports: Vec<Result<Report>>,
    /// The bytes of the raw segments that it adds.
    pub raw_bytes: u64,
}

pub(super) struct Batch<'a> {
    engine: &'a Engine,
    now: i64,
    /// The state that the commits edit, with all that a later one must see of an earlier one.
    manifest: Manifest,
    shares: Vec<Share>,
    record: Record,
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

impl Share {
    fn earliest(&self) -> i64 {
        let buffered = self.schema.shape.order.last().and_then(|&time| self.buffer.columns[time].values.bounds());
        let flushed = self.flushed.iter().map(|(_, flushed)| flushed.raw.times);
        flushed.chain(buffered).map(|(earliest, _)| earliest).min().unwrap_or(i64::MAX)
    }
}

impl<'a> Batch<'a> {
    pub fn new(engine: &'a Engine, now: i64) -> Self {
        let manifest = (*engine.store.current()).clone();
        Self { engine, now, manifest, shares: Vec::new(), record: Record::default() }
    }

    /// The state that it edits.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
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
            report.commit.in_doubt = request.tables.iter().map(|pending| pending.in_doubt).sum();
            self.admit(request, deletes)?;
        }
        self.record.reports.push(verdict.map(|_| report));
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
        for draft in &deletes.drafts {
            for edit in draft.edits_on(&self.manifest) {
                self.apply(edit)?;
            }
        }
        for (source, range) in &request.positions {
            self.apply(Edit::Position(source.clone(), range.clone()))?;
        }
        request.tables.iter().for_each(|pending| self.share(pending));
        Ok(())
    }

    fn apply(&mut self, edit: Edit) -> Result<()> {
        self.manifest.apply(&edit).map(|()| self.record.edits.push(edit))
    }

    fn share(&mut self, pending: &Pending) {
        let owner = self.record.reports.len();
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

    /// Drops the repeats of event keys and writes the shared segments.
    pub fn finish(mut self) -> Result<Record> {
        for mut share in std::mem::take(&mut self.shares) {
            let table = &self.manifest.tables[&share.table];
            if table.retentions().is_some() {
                for edit in self.engine.clock_edits(table, self.now) {
                    self.apply(edit)?;
                }
            }
            let sieve = Sieve::of(&share.schema, &self.manifest.tables[&share.table], share.horizon, self.now, || {
                share.earliest()
            })?;
            for (owner, mut flushed) in share.flushed {
                if let Some(sieve) = &sieve {
                    let sifted = sieve.sift_segment(&flushed.raw, &self.manifest.tables[&share.table])?;
                    flushed.remove(sifted.rows.clone());
                    self.report(sieve, sifted, |_| owner)?;
                }
                self.put(share.table, flushed)?;
            }
            if let Some(sieve) = &sieve {
                let sifted = sieve.sift_buffer(&mut share.buffer, &self.manifest.tables[&share.table])?;
                self.report(sieve, sifted, |row| share.row_owners[row])?;
            }
            if let Some(raw) = self.engine.producer().write_buffer(&share.schema, &mut share.buffer)? {
                self.put(share.table, Flushed { raw, derived: Vec::new() })?;
            }
        }
        Ok(self.record)
    }

    /// Tells the owner of each row that was dropped.
    fn report(&mut self, sieve: &Sieve, mut sifted: Sifted, owner_of: impl Fn(usize) -> usize) -> Result<()> {
        for (row, reason) in std::mem::take(&mut sifted.reasons) {
            let Ok(report) = &mut self.record.reports[owner_of(row as usize)] else { continue };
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
        // Sidecars may have been dropped since the segments were made. Those added since do not cover them, and nor do
        // those whose sealed copies need some of the rows too: a job gives them to both.
        let table = &self.manifest.tables[&id];
        let covers = |sidecar| table.schema.sidecar(sidecar).is_some() && !raw.touches(&table.sealed_times(sidecar));
        raw.covered_by = raw.covered_by.iter().copied().filter(|&sidecar| covers(sidecar)).collect();
        derived.retain(|&(sidecar, _)| raw.is_covered_by(sidecar));
        let is_keyed = table.schema.def().event_key.is_some();
        self.record.raw_bytes += raw.bytes;
        self.record
            .edits
            .extend(stretches::of_segment(table, &raw, self.now)?.into_iter().map(|times| Edit::Seen(id, times)));
        self.record
            .edits
            .extend(derived.into_iter().map(|(sidecar, entry)| entry.into_edit(id, SourceId::Sidecar(sidecar))));
        let put = raw.into_edit(id, SourceId::Raw);
        if is_keyed {
            self.manifest.apply(&put)?;
        }
        self.record.edits.push(put);
        Ok(())
    }
}
