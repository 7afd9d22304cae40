//! The memory that all open transactions share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Memory is taken in steps of this size, so that single rows seldom touch what is shared.
const STEP: usize = 16 << 10;

#[derive(Clone)]
pub(crate) struct Budget(Arc<Shared>);

struct Shared {
    limit: usize,
    used: AtomicUsize,
    holders: AtomicUsize,
}

/// One transaction's part of the budget. Dropping it gives that back.
pub(super) struct Lease {
    budget: Budget,
    held: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Shared { limit, used: 0.into(), holders: 0.into() }))
    }

    pub(super) fn lease(&self) -> Lease {
        Lease { budget: self.clone(), held: 0 }
    }
}

impl Lease {
    /// Whether the transaction may go on holding `bytes`; if not, it must spill.
    ///
    /// Nobody ever waits for memory. A transaction that finds the budget taken still gets a small share, so that it
    /// does not spill row by row, and those that hold the rest [give way](Self::should_give_way) when they next spill.
    pub fn allows(&mut self, bytes: usize) -> bool {
        if bytes <= self.held {
            return true;
        }
        let (shared, more) = (&self.budget.0, bytes.next_multiple_of(STEP) - self.held);
        let holders = shared.holders.load(Relaxed) + usize::from(self.held == 0);
        if shared.used.load(Relaxed) + more > shared.limit && bytes > shared.limit / 8 / holders.max(1) {
            return false;
        }
        shared.holders.fetch_add(usize::from(self.held == 0), Relaxed);
        shared.used.fetch_add(more, Relaxed);
        self.held += more;
        true
    }

    /// Whether a transaction that has just spilled should free its buffers, and not keep them for its next rows.
    pub fn should_give_way(&self) -> bool {
        let shared = &self.budget.0;
        shared.used.load(Relaxed) > shared.limit + shared.limit / 32
    }

    pub fn release(&mut self) {
        self.budget.0.holders.fetch_sub(usize::from(self.held > 0), Relaxed);
        self.budget.0.used.fetch_sub(std::mem::take(&mut self.held), Relaxed);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.release();
    }
}
