//! Turns the commits of one group into the edits of one record.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::commit::{Commit, Request, check_accepts_rows};
use super::event_key::Sieve;
use super::pending::{Flushed, Pending};
use crate::engine::Engine;
use crate::storage::manifest::{Edit, Manifest, TableId};
use crate::{Error, Result};

pub(super) struct Batch<'a> {
    engine: &'a Engine,
    now: i64,
    /// The state that the commits edit, with all that a later one must see of an earlier one.
    manifest: Manifest,
    edits: Vec<Edit>,
    shares: Vec<Share>,
    /// The outcome of each commit, provided that the record is written.
    pub outcomes: Vec<Result<Commit>>,
}

/// The rows of several commits for one table.
struct Share {
    pending: Pending,
    /// The commit that each flushed segment comes from.
    segment_owners: Vec<usize>,
    /// The commit that each row of the buffer comes from.
    row_owners: Vec<usize>,
}

impl<'a> Batch<'a> {
    pub fn new(engine: &'a Engine) -> Self {
        let (edits, shares, outcomes) = Default::default();
        Self { engine, now: engine.options.now(), manifest: (*engine.store.current()).clone(), edits, shares, outcomes }
    }

    /// Takes a commit into the group, unless it is a repeat or cannot be made. `deletion` is what its deletes do.
    pub fn add(&mut self, request: Request, deletion: Result<(Vec<Edit>, u64)>) {
        let outcome = self.admit(request, deletion);
        self.outcomes.push(outcome);
    }

    fn admit(&mut self, request: Request, deletion: Result<(Vec<Edit>, u64)>) -> Result<Commit> {
        let mut commit = Commit { rows: request.tables.iter().map(|pending| pending.rows).sum(), ..Commit::default() };
        if self.manifest.positions.is_repeat(&request.positions)? {
            return Ok(Commit { repeat: true, ..commit });
        }
        for pending in &request.tables {
            let dropped =
                || Error::NotFound(format!("table {:?} was dropped before the commit", pending.schema.def().name));
            let table = self.manifest.tables.get(&pending.table).ok_or_else(dropped)?;
            check_accepts_rows(table)?;
            Sieve::of(&pending.schema)?.iter().try_for_each(|sieve| sieve.check_reach(pending, table, self.now))?;
        }
        let (deletes, deleted) = deletion?;
        commit.deleted = deleted;
        let positions = request.positions.into_iter().map(|(source, range)| Edit::Position(source, range));
        deletes.into_iter().chain(positions).try_for_each(|edit| self.apply(edit))?;
        for pending in request.tables {
            commit.too_old += pending.too_old;
            self.share(pending);
        }
        Ok(commit)
    }

    fn apply(&mut self, edit: Edit) -> Result<()> {
        self.manifest.apply(&edit).map(|()| self.edits.push(edit))
    }

    fn share(&mut self, pending: Pending) {
        let owner = self.outcomes.len();
        let (segment_owners, row_owners) = (vec![owner; pending.flushed.len()], vec![owner; pending.buffer.rows()]);
        let is_alike = |other: &Pending| other.table == pending.table && Arc::ptr_eq(&other.schema, &pending.schema);
        match self.shares.iter_mut().find(|share| is_alike(&share.pending)) {
            Some(share) => {
                share.pending.buffer.absorb(pending.buffer);
                share.pending.flushed.extend(pending.flushed);
                share.segment_owners.extend(segment_owners);
                share.row_owners.extend(row_owners);
            }
            None => self.shares.push(Share { pending, segment_owners, row_owners }),
        }
    }

    /// Drops the repeats of event keys, writes the shared segments, and returns all edits.
    pub fn finish(&mut self) -> Result<Vec<Edit>> {
        for Share { mut pending, segment_owners, row_owners } in std::mem::take(&mut self.shares) {
            let (table, horizon) = (pending.table, pending.horizon);
            self.edits.extend(self.manifest.tables[&table].clock_edit(self.now));
            if let Some(sieve) = Sieve::of(&pending.schema)? {
                for (mut flushed, owner) in std::mem::take(&mut pending.flushed).into_iter().zip(segment_owners) {
                    let repeats = sieve.repeats_in_segment(&flushed.raw, &self.manifest.tables[&table], horizon)?;
                    self.count_repeats(owner, repeats.counted.len());
                    flushed.raw = flushed.raw.without(repeats.rows);
                    self.put(table, flushed)?;
                }
                for row in sieve.sift_buffer(&mut pending.buffer, &self.manifest.tables[&table], horizon)?.counted {
                    self.count_repeats(row_owners[row as usize], 1);
                }
            }
            pending.flush(self.engine, false)?;
            pending.flushed.into_iter().try_for_each(|flushed| self.put(table, flushed))?;
        }
        Ok(std::mem::take(&mut self.edits))
    }

    fn count_repeats(&mut self, owner: usize, rows: u64) {
        self.outcomes[owner].iter_mut().for_each(|commit| commit.duplicates += rows);
    }

    fn put(&mut self, table: TableId, Flushed { mut raw, mut derived }: Flushed) -> Result<()> {
        if raw.live_rows() == 0 {
            return Ok(());
        }
        // Sidecars may have been dropped since the segments were made. Those added since do not cover them.
        let schema = &self.manifest.tables[&table].schema;
        raw.covered_by.retain(|&id| schema.sidecar(id).is_some());
        derived.retain(|&(id, _)| schema.sidecar(id).is_some());
        let is_keyed = schema.def().event_key.is_some();
        self.engine.committed_bytes.fetch_add(raw.bytes, Relaxed);
        self.edits.push(Edit::Seen(table, raw.times));
        self.edits.extend(derived.into_iter().map(|(id, entry)| Edit::Put(table, Some(id), Arc::new(entry))));
        let put = Edit::Put(table, None, Arc::new(raw));
        if is_keyed {
            self.manifest.apply(&put)?;
        }
        self.edits.push(put);
        Ok(())
    }
}
