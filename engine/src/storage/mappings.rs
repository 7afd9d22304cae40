//! Keeps the mapped segments of all databases in the process well below what the system allows: 65,530 on Linux.
//!
//! A segment is mapped when it is first read, and let go once many others have been since. One that another process
//! may remove is *held* instead: mapped beforehand, and for as long as a snapshot has it.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::SegmentFile;
use super::manifest::Manifest;
use crate::limits;

/// The segments that were opened last, oldest first.
static OPENED: Mutex<VecDeque<Weak<SegmentFile>>> = Mutex::new(VecDeque::new());
static HELD: AtomicUsize = AtomicUsize::new(0);
/// What all readers in a process may hold together.
const MOST_HELD: usize = 4 * limits::HELD_SEGMENTS;

/// Counts a segment that has just been opened, and closes the oldest if there are too many.
pub(super) fn note_opened(file: &Arc<SegmentFile>) {
    let mut opened = OPENED.lock();
    opened.push_back(Arc::downgrade(file));
    let oldest = if opened.len() > limits::MAPPED_SEGMENTS { opened.pop_front() } else { None };
    drop(opened);
    if let Some(oldest) = oldest.and_then(|oldest| oldest.upgrade()) {
        oldest.close();
    }
}

/// The right to hold one mapping.
pub(super) struct Permit(());

impl Permit {
    pub fn take() -> Option<Self> {
        HELD.fetch_update(Relaxed, Relaxed, |held| (held < MOST_HELD).then_some(held + 1)).ok().map(|_| Self(()))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        HELD.fetch_sub(1, Relaxed);
    }
}

/// Holds the segments that merges are most likely to take next. Returns false if one of them cannot be mapped.
pub(crate) fn hold_newest(manifest: &Manifest) -> bool {
    let mut files: Vec<_> = manifest.entries().filter(|entry| !entry.inline).collect();
    if files.len() > limits::HELD_SEGMENTS {
        files.select_nth_unstable_by_key(limits::HELD_SEGMENTS, |entry| Reverse(entry.id));
        files.truncate(limits::HELD_SEGMENTS);
    }
    files.into_iter().filter(|entry| entry.file.hold().is_err()).count() == 0
}
