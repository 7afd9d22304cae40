//! A queue with no thread of its own. One of the threads that wait in it *leads*: it does the work of all.

use futures_channel::oneshot::{Canceled, Receiver};
use parking_lot::{Condvar, Mutex};

pub(super) struct Queue<T> {
    state: Mutex<State<T>>,
    lead_ended: Condvar,
}

struct State<T> {
    waiting: Vec<T>,
    has_leader: bool,
}

/// The right to take what waits. Dropping it lets the next thread lead, also after a panic.
pub(super) struct Lead<'a, T>(&'a Queue<T>);

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { state: Mutex::new(State { waiting: Vec::new(), has_leader: false }), lead_ended: Condvar::new() }
    }
}

impl<T> Queue<T> {
    pub fn push(&self, items: Vec<T>) {
        self.state.lock().waiting.extend(items);
    }

    /// Waits for the answer to an item that was pushed. Whenever no thread leads, this one does: it calls `lead`, which
    /// must answer all that it takes. Fails if a leader has dropped the item, as one that panics does.
    pub fn wait_for<A>(&self, mut answer: Receiver<A>, lead: impl Fn(&Lead<T>)) -> Result<A, Canceled> {
        loop {
            // The answer is looked for under the lock, so that the end of the lead that sends it cannot be missed.
            let mut state = self.state.lock();
            if let Some(answer) = answer.try_recv()? {
                return Ok(answer);
            }
            if state.has_leader {
                self.lead_ended.wait(&mut state);
            } else {
                state.has_leader = true;
                drop(state);
                lead(&Lead(self));
            }
        }
    }
}

impl<T> Lead<'_, T> {
    pub fn take_all(&self) -> Vec<T> {
        std::mem::take(&mut self.0.state.lock().waiting)
    }
}

impl<T> Drop for Lead<'_, T> {
    fn drop(&mut self) {
        self.0.state.lock().has_leader = false;
        self.0.lead_ended.notify_all();
    }
}
