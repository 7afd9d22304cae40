//! Ships a database's commits, once or on a thread. It takes snapshots as a query does, so no commit waits for it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use std::{fmt, io};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::Archive;
use super::listing::Remote;
use super::session::{Outcome, Session};
use crate::engine::Engine;
use crate::error::{Error, Result, invalid};
use crate::jobs::Runner;

/// How often a round starts over because another process has added a state.
const ATTEMPTS: usize = 4;
/// After failures the pause doubles, up to this many intervals.
const LONGEST_PAUSE: u32 = 8;

/// Settings for [`Database::ship`](crate::Database::ship).
#[derive(Clone, Debug)]
#[must_use]
pub struct ShipOptions {
    interval: Duration,
    keep: Option<Duration>,
}

impl Default for ShipOptions {
    fn default() -> Self {
        Self { interval: Duration::from_secs(1), keep: None }
    }
}

impl ShipOptions {
    /// How often new commits are shipped: by default each second, and at most each millisecond.
    pub fn interval(self, interval: Duration) -> Self {
        Self { interval: interval.clamp(Duration::from_millis(1), Duration::from_hours(24 * 366)), ..self }
    }

    /// How far back a restore can go. What is older is removed within half as long again. By default it is what the
    /// archive was last given, or a day.
    pub fn keep(self, history: Duration) -> Self {
        Self { keep: Some(history), ..self }
    }
}

/// How shipping is going. The counts are from its start.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ShipStats {
    /// Every commit that is older than this is in the archive. It stays near the interval while shipping works.
    pub lag: Duration,
    /// The bytes that were sent.
    pub bytes: u64,
    /// The requests to the store.
    pub requests: u64,
    /// How many rounds have failed. Each is tried again.
    pub failures: u64,
    /// The error of the latest round, if that failed.
    pub failure: Option<Error>,
    /// Whether the archive has refused this database, so that nothing more is shipped.
    pub is_refused: bool,
}

/// The work of shipping.
struct Rounds {
    engine: Arc<Engine>,
    remote: Arc<Remote>,
    options: ShipOptions,
    session: Option<Session>,
}

impl Rounds {
    fn new(engine: &Arc<Engine>, archive: &Archive, options: ShipOptions) -> Result<Self> {
        let folder = &engine.store.folder.path;
        if engine.store.snapshot()?.identity == 0 {
            invalid!("there is no database in {} to ship", folder.display());
        }
        Ok(Self { engine: engine.clone(), remote: Arc::new(archive.remote(folder)?), options, session: None })
    }

    /// Starts a session, and fails if the archive is not this database's to write.
    fn connect(&mut self) -> Result<()> {
        let session = Session::start(&self.remote, self.options.keep)?;
        session.admit(&self.remote, &*self.engine.store.snapshot()?)?;
        self.session = Some(session);
        Ok(())
    }

    /// Ships all that was committed before.
    fn ship(&mut self) -> Result<()> {
        for _ in 0..ATTEMPTS {
            if self.session.is_none() {
                self.connect()?;
            }
            let manifest = self.engine.store.durable_snapshot()?;
            let now = self.engine.options.now();
            if let Some(session) = &mut self.session
                && session.ship(&self.remote, &manifest, now)? == Outcome::Shipped
            {
                return Ok(());
            }
            self.session = None;
        }
        Err(Error::io("add to", &self.remote.address)(io::Error::other("another process keeps shipping there")))
    }

    fn prune(&mut self, deadline: Option<Instant>) -> Result<()> {
        if let Some(session) = &mut self.session
            && session.prune(&self.remote, self.engine.options.now(), deadline)? == Outcome::Overtaken
        {
            self.session = None;
        }
        Ok(())
    }
}

pub(crate) fn ship_once(engine: &Arc<Engine>, archive: &Archive, options: ShipOptions) -> Result<()> {
    let mut rounds = Rounds::new(engine, archive, options)?;
    rounds.ship()?;
    rounds.prune(None)
}

fn is_refusal(error: &Error) -> bool {
    matches!(error, Error::Invalid(_) | Error::Unsupported(_) | Error::Panicked(_))
}

struct Progress {
    /// When the latest round that shipped began; `None` before the first.
    shipped_from: Option<Instant>,
    /// Whether someone waits for a round that has not begun.
    is_wanted: bool,
    is_stopping: bool,
    failures: u64,
    failure: Option<Error>,
}

struct Shared {
    progress: Mutex<Progress>,
    changed: Condvar,
}

impl Shared {
    fn work(&self, mut rounds: Rounds) {
        let interval = rounds.options.interval;
        let mut pause = interval;
        let mut progress = self.progress.lock();
        while !progress.is_stopping {
            progress.is_wanted = false;
            let start = Instant::now();
            let round = || {
                rounds.ship()?;
                self.progress.lock().shipped_from = Some(start);
                self.changed.notify_all();
                rounds.prune(Some(Instant::now() + interval / 4))
            };
            let panicked = |_| Err(Error::Panicked("while shipping".into()));
            let outcome =
                MutexGuard::unlocked(&mut progress, || catch_unwind(AssertUnwindSafe(round)).unwrap_or_else(panicked));
            let was_failing = std::mem::replace(&mut progress.failure, outcome.clone().err()).is_some();
            self.changed.notify_all();
            if let Err(error) = outcome {
                progress.failures += 1;
                if is_refusal(&error) {
                    drop(progress);
                    return tracing::error!(%error, "shipping has stopped");
                }
                if !was_failing {
                    MutexGuard::unlocked(
                        &mut progress,
                        || tracing::warn!(%error, "shipping failed, and is tried again"),
                    );
                }
                pause = if was_failing { (pause * 2).min(interval * LONGEST_PAUSE) } else { interval };
            } else {
                pause = interval;
            }
            let is_idle = |progress: &mut Progress| !progress.is_stopping && !progress.is_wanted;
            self.changed.wait_while_until(&mut progress, is_idle, start + pause);
        }
    }
}

/// Ships a database's commits to an archive in the background, until it is dropped. It keeps the database open.
///
/// While the archive cannot be reached it holds no rows, in memory or on disk. It then ships the database as it is by then.
#[must_use = "shipping stops when this is dropped"]
pub struct Shipper {
    shared: Arc<Shared>,
    remote: Arc<Remote>,
    started: Instant,
    thread: Option<JoinHandle<()>>,
    _database: Arc<Runner>,
}

impl Shipper {
    pub(crate) fn start(runner: &Arc<Runner>, archive: &Archive, options: ShipOptions) -> Result<Self> {
        let started = Instant::now();
        let mut rounds = Rounds::new(&runner.engine, archive, options)?;
        // A store that is down must not keep a service from starting.
        let failure = match rounds.connect() {
            Err(error) if is_refusal(&error) => return Err(error),
            outcome => outcome.err(),
        };
        if let Some(error) = &failure {
            tracing::warn!(%error, "shipping could not start, and is tried again");
        }
        let failures = failure.is_some().into();
        let progress = Progress { shipped_from: None, is_wanted: false, is_stopping: false, failures, failure };
        let shared = Arc::new(Shared { progress: Mutex::new(progress), changed: Condvar::new() });
        let remote = rounds.remote.clone();
        let worker = shared.clone();
        let thread = std::thread::Builder::new().name("furl-ship".into()).spawn(move || worker.work(rounds));
        let thread = thread.map_err(Error::io("start", Path::new("a thread for shipping")))?;
        Ok(Self { shared, remote, started, thread: Some(thread), _database: runner.clone() })
    }

    /// Returns once the archive has every commit that returned before this call. If that takes longer than `patience`, it
    /// fails with the reason, and shipping goes on.
    pub fn wait(&self, patience: Duration) -> Result<()> {
        let asked = Instant::now();
        let is_shipped = |progress: &Progress| progress.shipped_from.is_some_and(|start| start >= asked);
        let mut progress = self.shared.progress.lock();
        progress.is_wanted = true;
        self.shared.changed.notify_all();
        let must_wait =
            |progress: &mut Progress| !is_shipped(progress) && !progress.failure.as_ref().is_some_and(is_refusal);
        self.shared.changed.wait_while_for(&mut progress, must_wait, patience);
        if is_shipped(&progress) {
            return Ok(());
        }
        let timed_out = || Error::io("ship to", &self.remote.address)(io::ErrorKind::TimedOut.into());
        Err(progress.failure.clone().unwrap_or_else(timed_out))
    }

    /// How it is going.
    pub fn stats(&self) -> ShipStats {
        let progress = self.shared.progress.lock();
        ShipStats {
            lag: progress.shipped_from.unwrap_or(self.started).elapsed(),
            bytes: self.remote.created_bytes.load(Relaxed),
            requests: self.remote.requests.load(Relaxed),
            failures: progress.failures,
            failure: progress.failure.clone(),
            is_refused: progress.failure.as_ref().is_some_and(is_refusal),
        }
    }
}

impl Drop for Shipper {
    /// Waits for the round under way, and ships nothing further: [`Self::wait`] first for that.
    fn drop(&mut self) {
        self.shared.progress.lock().is_stopping = true;
        self.shared.changed.notify_all();
        if let Some(thread) = self.thread.take() {
            // The thread catches the panics of its rounds.
            let _ = thread.join();
        }
    }
}

impl fmt::Debug for Shipper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shipper").field("archive", &self.remote.address).field("stats", &self.stats()).finish()
    }
}
