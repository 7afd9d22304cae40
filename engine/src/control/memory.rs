//! One account of memory, which queries and whatever else runs beside them draw on together.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::error::{Error, Result};

/// Folding and sorting copy their rows, and build tables and keys beside them. This is their peak, for each byte of rows.
pub(crate) const WORKING_BYTES: usize = 4;

/// A memory limit that [several queries share](crate::Query::share_memory). Cheap to clone.
#[derive(Clone, Debug)]
pub struct Memory(Arc<Account>);

#[derive(Debug)]
struct Account {
    limit: usize,
    used: AtomicUsize,
}

impl Memory {
    /// A limit of this many bytes, of which none are in use.
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Account { limit, used: 0.into() }))
    }

    /// The limit, in bytes.
    pub fn limit(&self) -> usize {
        self.0.limit
    }

    /// The bytes that are not reserved.
    pub fn available(&self) -> usize {
        self.0.limit.saturating_sub(self.0.used.load(Relaxed))
    }

    /// A reservation of no bytes, to be resized.
    pub fn reserve(&self) -> Reservation {
        Reservation { memory: self.clone(), bytes: 0 }
    }
}

/// A part of a [`Memory`], which is given back when this is dropped.
#[derive(Debug)]
pub struct Reservation {
    memory: Memory,
    bytes: usize,
}

impl Reservation {
    /// Its size.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Changes its size, even past the limit.
    pub fn resize(&mut self, bytes: usize) {
        self.memory.0.used.fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
        self.bytes = bytes;
    }

    /// Changes its size, or fails with [`Error::OutOfMemory`] and stays as it is.
    #[inline]
    pub fn try_resize(&mut self, bytes: usize) -> Result<()> {
        if bytes < self.bytes {
            self.resize(bytes);
        } else if bytes > self.bytes {
            let Account { limit, used } = &*self.memory.0;
            let grown = |used: usize| used.checked_add(bytes - self.bytes).filter(|used| used <= limit);
            used.fetch_update(Relaxed, Relaxed, grown).map_err(|_| Error::OutOfMemory(*limit))?;
            self.bytes = bytes;
        }
        Ok(())
    }

    /// Makes room to fold or sort rows that take `bytes`.
    #[inline]
    pub(crate) fn hold(&mut self, bytes: usize) -> Result<()> {
        self.try_resize(bytes.saturating_mul(WORKING_BYTES))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}
