//! The database of `furl sql`, which is closed while the program waits for statements so that others can write.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use furldb::{Access, Database, Options};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::commands::close;
use crate::error::{Context, Result};

/// How long the writer's lock is kept for the next statement.
const LINGER: Duration = Duration::from_millis(300);

pub struct Local {
    folder: PathBuf,
    shared: Arc<Shared>,
    is_watched: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// `None` while it is closed.
    database: Option<Database>,
    /// Counts each start and each end of a use, so it is even between them.
    turn: u64,
    may_hold_lock: bool,
    needs_merges: bool,
    /// Whether the thread that closes it has a handle of its own.
    is_merging: bool,
}

/// What a statement did to the database.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Read,
    Wrote,
    /// It may have taken the writer's lock first.
    Failed,
}

impl Local {
    pub fn open(folder: PathBuf) -> Result<Self> {
        let mut local = Self { folder, shared: Arc::default(), is_watched: false };
        local.lend()?;
        local.take_back(Use::Read)?;
        Ok(local)
    }

    /// The database, which stays open until the caller has dropped it and called [`Self::take_back`].
    pub fn lend(&self) -> Result<Database> {
        let mut state = self.shared.state.lock();
        let database = match state.database.clone() {
            Some(database) => database,
            None => Database::open_with(&self.folder, Options::default().access(Access::OnDemand))?,
        };
        state.turn += 1;
        Ok(state.database.insert(database).clone())
    }

    /// Its folder, if nothing has been written there.
    pub fn missing(&self) -> Option<&Path> {
        let is_missing = Database::open_with(&self.folder, Options::default().access(Access::ReadOnly)).is_err();
        is_missing.then_some(&self.folder)
    }

    pub fn take_back(&mut self, used: Use) -> Result<()> {
        let mut state = self.shared.state.lock();
        state.turn += 1;
        state.needs_merges |= used == Use::Wrote;
        state.may_hold_lock |= used != Use::Read;
        if state.may_hold_lock && !std::mem::replace(&mut self.is_watched, true) {
            let shared = self.shared.clone();
            std::thread::Builder::new().spawn(move || shared.close_when_idle()).context("cannot start a thread")?;
        }
        self.shared.changed.notify_one();
        Ok(())
    }

    /// The statements before an error stay committed, so they are merged too.
    pub fn finish(self) {
        let mut state = self.shared.state.lock();
        self.shared.changed.wait_while(&mut state, |state| state.is_merging);
        state.close();
    }
}

impl State {
    fn close(&mut self) {
        self.may_hold_lock = false;
        if let (Some(database), true) = (self.database.take(), std::mem::take(&mut self.needs_merges)) {
            close(database, true);
        }
    }
}

impl Shared {
    /// Never returns.
    fn close_when_idle(&self) {
        let mut state = self.state.lock();
        loop {
            self.changed.wait_while(&mut state, |state| !state.may_hold_lock || state.turn % 2 == 1);
            let turn = state.turn;
            MutexGuard::unlocked(&mut state, || std::thread::sleep(LINGER));
            if let Some(database) = state.database.clone().filter(|_| state.turn == turn && state.needs_merges) {
                // A statement need not wait for these. If they fail, closing tries again and says why.
                state.is_merging = true;
                MutexGuard::unlocked(&mut state, move || drop(database.wait_for_merges()));
                state.is_merging = false;
                self.changed.notify_one();
            }
            if state.turn == turn {
                state.close();
            }
        }
    }
}
