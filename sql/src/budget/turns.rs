//! Lets work that gives no rows for a long time look outside.

use std::cell::Cell;
use std::time::{Duration, Instant};

use datafusion::error::Result;

use super::Budget;
use crate::provider::in_place;

/// A thread that has not been back to its runtime for this long hands its other tasks to another.
const HOGGING: Duration = Duration::from_millis(100);
/// How long it then waits for that one to take them, which it would otherwise take back.
const HANDOVER: Duration = Duration::from_millis(1);

thread_local! {
    static BUSY_SINCE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Notes that this thread is at a place where it can go back to its runtime.
pub(super) fn mark_free() {
    BUSY_SINCE.set(None);
}

impl Budget {
    /// Fails if the work should stop. Now and then it lets the thread's other tasks run, since one of them may be the
    /// one that hears of that.
    pub(super) fn look_outside(&self) -> Result<()> {
        match BUSY_SINCE.get() {
            Some(start) if start.elapsed() < HOGGING => {}
            Some(_) => {
                in_place(|| std::thread::sleep(HANDOVER));
                mark_free();
            }
            None => BUSY_SINCE.set(Some(Instant::now())),
        }
        self.check()
    }
}
