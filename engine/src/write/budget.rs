//! The memory that all open transactions share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Memory is taken in steps of this size, so that single rows seldom touch what is shared.
const STEP: usize = 16 << 10;

#[derive(Clone)]
pub(super) struct Budget(Arc<Shared>);

struct Shared {
    limit: usize,
    used: AtomicUsize,
    holders: AtomicUsize,
}

/// One transaction's part of the budget. Dropping it gives that back.
pub(super) struct Lease {
    budget: Budget,
    held: usize,
    /// Whether it has been refused since it last gave everything back.
    was_refused: bool,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Shared { limit, used: 0.into(), holders: 0.into() }))
    }

    pub(super) fn lease(&self) -> Lease {
        Lease { budget: self.clone(), held: 0, was_refused: false }
    }
}

impl Lease {
    /// Whether the transaction may go on holding `bytes`; if not, it must spill.
    ///
    /// Nobody ever waits for memory. A transaction that finds the budget taken still gets a small share, so that it
    /// does not spill row by row, and those that hold the rest [give way](Self::should_give_way) when they next spill.
    /// One that has had to spill grows to half the budget at most: what others give back, the allocator may still keep
    /// for their threads.
    pub fn allows(&mut self, bytes: usize) -> bool {
        if bytes <= self.held {
            return true;
        }
        let (shared, more) = (&self.budget.0, bytes.next_multiple_of(STEP) - self.held);
        let holders = shared.holders.load(Relaxed) + usize::from(self.held == 0);
        let is_taken = shared.used.load(Relaxed) + more > shared.limit && bytes > shared.limit / 8 / holders.max(1);
        if is_taken || (self.was_refused && bytes > shared.limit / 2) {
            self.was_refused = true;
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

    /// Takes over what `other` holds.
    pub fn absorb(&mut self, mut other: Self) {
        if self.held > 0 && other.held > 0 {
            self.budget.0.holders.fetch_sub(1, Relaxed);
        }
        self.held += std::mem::take(&mut other.held);
    }

    pub fn release(&mut self) {
        self.was_refused = false;
        self.budget.0.holders.fetch_sub(usize::from(self.held > 0), Relaxed);
        self.budget.0.used.fetch_sub(std::mem::take(&mut self.held), Relaxed);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.release();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loader_that_has_spilled_does_not_grow_into_what_another_gave_back() {
        let budget = Budget::new(100 * STEP);
        let (mut first, mut second) = (budget.lease(), budget.lease());
        assert!(first.allows(70 * STEP) && second.allows(30 * STEP));
        assert!(!second.allows(31 * STEP));
        first.release();
        assert!(second.allows(50 * STEP) && !second.allows(51 * STEP));
        second.release();
        assert!(second.allows(100 * STEP));
    }
}
