//! DataFusion's account of memory, kept in the engine's.

use std::collections::HashMap;
use std::fmt;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{self, MemoryConsumer, MemoryPool, MemoryReservation};
use furldb::{Memory, Reservation};
use parking_lot::Mutex;

use super::MemoryLimit;

#[derive(Debug)]
pub(super) struct Pool {
    memory: Memory,
    /// What a step that spills may have even when memory is short: with less it could not merge its runs.
    floor: usize,
    accounts: Mutex<HashMap<usize, Account>>,
}

#[derive(Debug)]
struct Account {
    kind: Kind,
    held: Reservation,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// Spills when it is refused, and asks for all that it uses.
    Sort,
    /// Fails when it is refused, but takes over what a sort gives back, or else holds a few batches of each input.
    Merge,
    /// Batches on their way between partitions, which are spilled when it is refused.
    Queue,
    /// A table of groups, which is spilled when it is refused.
    Groups,
    /// Fails when it is refused.
    Other,
}

impl Kind {
    fn of(consumer: &MemoryConsumer) -> Self {
        match consumer.name() {
            name if name.contains("Merge") => Self::Merge,
            name if name.starts_with("ExternalSorter") => Self::Sort,
            name if name.starts_with("Repartition") => Self::Queue,
            _ if consumer.can_spill() => Self::Groups,
            _ => Self::Other,
        }
    }

    /// The bytes that it uses for each that it asks for. Tables are copied as they grow, and a join copies its input.
    fn weight(self) -> usize {
        if matches!(self, Self::Groups | Self::Other) { 2 } else { 1 }
    }
}

const EXHAUSTED: &str = "the statement needs more than its memory limit";

/// Whether it is [`exhausted`], or DataFusion's own error for a group too large to spill. One that comes from a
/// worker has only its words.
pub(crate) fn is_exhausted(error: &DataFusionError) -> bool {
    let words = error.find_root().to_string();
    words.contains(EXHAUSTED) || words.contains("Cannot merge sorted runs")
}

/// The error of a step that needs more memory than there is.
pub(super) fn exhausted(memory: &Memory) -> DataFusionError {
    DataFusionError::ResourcesExhausted(format!(
        "{EXHAUSTED} of {}; raise {}, or give its joins, windows and aggregates fewer rows",
        MemoryLimit::new(memory.limit()),
        MemoryLimit::SETTING,
    ))
}

impl Pool {
    pub fn new(memory: &Memory, floor: usize) -> Self {
        Self { memory: memory.clone(), floor, accounts: Mutex::default() }
    }

    fn with_account<T>(&self, reservation: &MemoryReservation, change: impl FnOnce(&mut Account) -> T) -> T {
        let consumer = reservation.consumer();
        let open = || Account { kind: Kind::of(consumer), held: self.memory.reserve() };
        change(self.accounts.lock().entry(consumer.id()).or_insert_with(open))
    }

    /// A step may have several reservations, as one that merges its runs and folds them does. Each has the floor.
    fn allows(&self, kind: Kind, held: usize, more: usize) -> bool {
        let limit = self.memory.limit();
        // Steps that can spill leave room for those that cannot, and for the batches that nobody counts.
        let is_plentiful = more.saturating_add(limit / 8 * 3) <= self.memory.available();
        let is_first_batch = held == 0 && more <= limit / 2;
        match kind {
            Kind::Merge => true,
            Kind::Queue => more <= self.memory.available() && held + more <= self.floor,
            Kind::Sort | Kind::Groups => is_plentiful || is_first_batch || held + more <= self.floor,
            Kind::Other => more <= self.memory.available() || held + more <= self.floor / 8,
        }
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "furl"
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.accounts.lock().remove(&consumer.id());
    }

    fn grow(&self, reservation: &MemoryReservation, more: usize) {
        self.with_account(reservation, |Account { kind, held }| held.resize(held.bytes() + more * kind.weight()));
    }

    fn shrink(&self, reservation: &MemoryReservation, less: usize) {
        self.with_account(reservation, |Account { kind, held }| {
            held.resize(held.bytes().saturating_sub(less * kind.weight()));
        });
    }

    fn try_grow(&self, reservation: &MemoryReservation, more: usize) -> Result<()> {
        self.with_account(reservation, |account| {
            let more = more.saturating_mul(account.kind.weight());
            if !self.allows(account.kind, reservation.size() * account.kind.weight(), more) {
                return Err(exhausted(&self.memory));
            }
            account.held.resize(account.held.bytes() + more);
            Ok(())
        })
    }

    fn reserved(&self) -> usize {
        self.memory.limit() - self.memory.available()
    }

    fn memory_limit(&self) -> memory_pool::MemoryLimit {
        memory_pool::MemoryLimit::Finite(self.memory.limit())
    }
}
