//! Shares a query's segments and blocks among the threads that read them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use furldb_codecs::{Lane, ScanPlan, Scanner};
use parking_lot::{Condvar, Mutex};

use crate::control::{Control, Reads, Tally};
use crate::error::Result;
use crate::plan::{Task, Tasks};

/// The blocks that a thread claims at a time.
const CLAIM: usize = 8;
/// Joining a segment that another thread is reading costs a partial of one's own, so fewer blocks are left to it.
pub(super) const WORTH_SHARING: usize = 24;

/// A segment whose filter has been resolved, with whatever else `P` an operator has prepared for it.
pub(crate) struct Open<P> {
    pub scan: ScanPlan,
    pub blocks: Vec<u32>,
    pub prepared: P,
    source: usize,
    claimed: AtomicUsize,
}

impl<P> Open<P> {
    /// `None` if there are no blocks to read.
    pub fn new(task: &Task, scan: ScanPlan, blocks: Vec<u32>, prepared: P) -> Option<Self> {
        (!blocks.is_empty()).then(|| Self { scan, blocks, prepared, source: task.source, claimed: 0.into() })
    }

    pub fn unclaimed(&self) -> usize {
        self.blocks.len().saturating_sub(self.claimed.load(Relaxed))
    }
}

struct Progress<P> {
    next_task: usize,
    /// What the plans of earlier tasks have left of their segments.
    rests: Vec<Task>,
    /// How many threads are opening a task.
    opening: usize,
    shareable: Vec<Arc<Open<P>>>,
}

pub(crate) struct Work<P> {
    tasks: Vec<Task>,
    progress: Mutex<Progress<P>>,
    opened: Condvar,
    pub control: Control,
    /// Set once a thread has failed, so that the others stop.
    pub abandoned: AtomicBool,
    tallies: Vec<Tally>,
}

/// Ends an opening, also one that fails or panics.
struct Opening<'a, P>(&'a Work<P>);

impl<P> Drop for Opening<'_, P> {
    fn drop(&mut self) {
        self.0.progress.lock().opening -= 1;
        self.0.opened.notify_all();
    }
}

impl<P> Work<P> {
    pub fn new(tasks: Tasks, control: Control) -> Self {
        Self {
            tasks: tasks.list,
            progress: Mutex::new(Progress { next_task: 0, rests: Vec::new(), opening: 0, shareable: Vec::new() }),
            opened: Condvar::new(),
            control,
            abandoned: false.into(),
            tallies: tasks
                .sources
                .into_iter()
                .map(|(name, totals)| Tally { name, totals, ..Tally::default() })
                .collect(),
        }
    }

    pub fn reads(&self) -> Vec<Reads> {
        self.tallies.iter().map(Tally::reads).collect()
    }

    pub fn segments(&self) -> usize {
        self.tasks.len()
    }

    pub fn unopened(&self) -> usize {
        let progress = self.progress.lock();
        self.tasks.len() - progress.next_task + progress.rests.len()
    }

    /// A segment with blocks left: one that nobody has, or else one that another thread is far from finishing.
    pub fn next(&self, open: impl Fn(&Task) -> Result<Option<Open<P>>>) -> Result<Option<Arc<Open<P>>>> {
        while !self.abandoned.load(Relaxed) {
            self.control.check()?;
            let mut progress = self.progress.lock();
            progress.shareable.retain(|open| open.unclaimed() >= WORTH_SHARING);
            let rest = progress.rests.pop();
            let Some(task) = rest.as_ref().or(self.tasks.get(progress.next_task)) else {
                match progress.shareable.iter().max_by_key(|open| open.unclaimed()) {
                    None if progress.opening > 0 => self.opened.wait(&mut progress),
                    found => return Ok(found.cloned()),
                }
                continue;
            };
            progress.next_task += usize::from(rest.is_none());
            progress.opening += 1;
            drop(progress);
            let _opening = Opening(self);
            if let Some(open) = open(task)?.map(Arc::new) {
                self.tallies[open.source].segments.fetch_add(rest.is_none().into(), Relaxed);
                let mut progress = self.progress.lock();
                progress.rests.extend(open.scan.rest().map(|rows| Task { rest: Some(rows), ..task.clone() }));
                progress.shareable.push(open.clone());
                drop(progress);
                return Ok(Some(open));
            }
        }
        Ok(None)
    }
}

/// One thread's way through the blocks of open segments.
#[derive(Default)]
pub(crate) struct Reader {
    scanner: Scanner,
    /// Places in the open segment's list of blocks.
    claim: Range<usize>,
    /// The blocks, rows and matching rows that are not in a tally yet.
    untallied: [u64; 3],
}

impl Reader {
    /// Reads the next block of `open` that `wanted` accepts and that has a matching row, and returns how many it has.
    /// Once the result is `None`, the reader can go on to another segment.
    #[inline]
    pub fn next<P>(&mut self, work: &Work<P>, open: &Open<P>, wanted: impl Fn(u32) -> bool) -> Result<Option<usize>> {
        loop {
            let Some(at) = self.claim.next() else {
                self.settle(work, open);
                work.control.check()?;
                let start = open.claimed.fetch_add(CLAIM, Relaxed);
                if start >= open.blocks.len() || work.abandoned.load(Relaxed) {
                    return Ok(None);
                }
                self.claim = start..open.blocks.len().min(start + CLAIM);
                continue;
            };
            let block = open.blocks[at];
            if wanted(block) {
                let rows = self.scanner.read_before(
                    &open.scan,
                    block,
                    open.blocks.get(at + 1).copied().unwrap_or(u32::MAX),
                )?;
                let [blocks, read, matched] = self.untallied;
                self.untallied = [blocks + 1, read + open.scan.block_rows(block) as u64, matched + rows as u64];
                if rows > 0 {
                    return Ok(Some(rows));
                }
            }
        }
    }

    /// Adds what has been read of `open` to its source's tally.
    pub fn settle<P>(&mut self, work: &Work<P>, open: &Open<P>) {
        let tally = &work.tallies[open.source];
        for (total, count) in
            [&tally.blocks, &tally.rows, &tally.matched].into_iter().zip(std::mem::take(&mut self.untallied))
        {
            total.fetch_add(count, Relaxed);
        }
    }

    /// The matching rows of the block that was read last.
    #[inline]
    pub fn lanes(&self) -> &[Lane] {
        self.scanner.lanes()
    }
}
