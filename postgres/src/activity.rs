//! What each connection is doing, so that it can be cancelled and timed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use furldb_sql::Interrupt;
use parking_lot::Mutex;

/// The connections, by the two numbers that a request to cancel must give.
#[derive(Default)]
pub(crate) struct Activities(Mutex<HashMap<Key, Arc<Activity>>>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub process: i32,
    pub secret: i32,
}

/// `None` between statements.
#[derive(Default)]
pub(crate) struct Activity(Mutex<Option<Running>>);

struct Running {
    interrupt: Interrupt,
    deadline: Instant,
    is_cancelled: bool,
}

/// A connection's entry, which goes when this is dropped.
pub(crate) struct Registration {
    all: Arc<Activities>,
    pub key: Key,
    pub activity: Arc<Activity>,
}

impl Activities {
    pub fn register(self: &Arc<Self>) -> Registration {
        let key = Key { process: rand::random_range(1..i32::MAX), secret: rand::random() };
        let activity = Arc::<Activity>::default();
        self.0.lock().insert(key, activity.clone());
        Registration { all: self.clone(), key, activity }
    }

    pub fn cancel(&self, key: Key) {
        if let Some(activity) = self.0.lock().get(&key)
            && let Some(running) = &mut *activity.0.lock()
        {
            running.is_cancelled = true;
            running.interrupt.cancel();
        }
    }

    /// Stops the statements that are overdue, or with `stops_all` every one. A cancellation is repeated too, since it may have
    /// come just before its statement began to listen.
    pub fn watch(&self, stops_all: bool) {
        let now = Instant::now();
        for activity in self.0.lock().values() {
            if let Some(running) =
                activity.0.lock().as_ref().filter(|it| stops_all || it.is_cancelled || it.deadline <= now)
            {
                running.interrupt.cancel();
            }
        }
    }
}

impl Activity {
    pub fn begin(&self, interrupt: Interrupt, deadline: Instant) {
        *self.0.lock() = Some(Running { interrupt, deadline, is_cancelled: false });
    }

    /// From now on it is another statement's work that goes on, under the same deadline.
    pub fn switch_to(&self, interrupt: Interrupt) {
        if let Some(running) = &mut *self.0.lock() {
            running.interrupt = interrupt;
        }
    }

    /// Whether the statement has been cancelled or is overdue.
    pub fn must_stop(&self) -> bool {
        self.0.lock().as_ref().is_some_and(|running| running.is_cancelled || running.deadline <= Instant::now())
    }

    /// Returns whether the statement had passed its deadline.
    pub fn end(&self) -> bool {
        self.0.lock().take().is_some_and(|running| running.deadline <= Instant::now())
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.all.0.lock().remove(&self.key);
    }
}
