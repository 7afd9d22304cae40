//! A queryable history of a service, in a furl database: its `metrics`, and its `tracing` events and spans.
//!
//! ```
//! use tracing_subscriber::prelude::*;
//!
//! # let folder = tempfile::tempdir()?;
//! let telemetry = furldb_telemetry::Telemetry::start(&furldb::Database::open(&folder)?)?;
//! metrics::set_global_recorder(telemetry.recorder())?;
//! tracing::subscriber::set_global_default(tracing_subscriber::registry().with(telemetry.layer()))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Callers only write to memory. A thread commits that on an interval, and what does not fit meanwhile is
//! [counted](Telemetry::dropped).

mod fields;
mod layer;
mod recorder;
mod records;
mod tables;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use furldb::{Database, Error, Result};
use parking_lot::Mutex;
use tracing::{Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::registry::LookupSpan;

pub use self::recorder::Recorder;
use self::recorder::Series;
use self::records::Records;
pub use self::tables::{COUNTERS, EVENTS, GAUGES, HISTOGRAMS, SPANS};
use self::writer::Writer;

/// Settings for [`Telemetry::start_with`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    interval: Duration,
    level: Level,
    raw_retention: Duration,
    rollup_retention: Duration,
    max_bytes: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(1),
            level: Level::INFO,
            raw_retention: Duration::from_hours(3 * 24),
            rollup_retention: Duration::from_hours(400 * 24),
            max_bytes: 1_000_000_000,
        }
    }
}

impl Options {
    /// How often to commit: by default each second, and at most each millisecond. A crash loses the last interval.
    pub fn interval(self, interval: Duration) -> Self {
        Self { interval: interval.max(Duration::from_millis(1)), ..self }
    }

    /// The least severe events and spans that are kept; `INFO` by default.
    pub fn level(self, level: Level) -> Self {
        Self { level, ..self }
    }

    /// How long single rows are kept, and how long their hourly rollups: 3 and 400 days by default. Rollups by the minute
    /// are kept ten times as long as the rows.
    pub fn retention(self, rows: Duration, rollups: Duration) -> Self {
        Self { raw_retention: rows, rollup_retention: rollups, ..self }
    }

    /// The cap on the disk, which the five tables divide: 1 GB by default, and 10 MB at least.
    pub fn max_bytes(self, max_bytes: u64) -> Self {
        Self { max_bytes, ..self }
    }
}

/// What callers write to. It does not keep the database open.
#[derive(Default)]
struct Inbox {
    series: Series,
    events: Records,
    spans: Records,
    dropped: Arc<AtomicU64>,
}

/// Commits what its [recorder](Self::recorder) and [layer](Self::layer) are given. Dropping it commits the rest and stops.
#[must_use = "nothing is stored after this is dropped"]
pub struct Telemetry {
    inbox: Arc<Inbox>,
    writer: Arc<Mutex<Writer>>,
    level: Level,
    /// The thread ends when the sender is dropped.
    timer: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Telemetry {
    /// Declares its tables in `database`, and starts committing to them.
    pub fn start(database: &Database) -> Result<Self> {
        Self::start_with(database, Options::default())
    }

    /// The same with other than the default settings. Its retentions and its cap replace any earlier ones.
    pub fn start_with(database: &Database, options: Options) -> Result<Self> {
        tables::declare(database, &options)?;
        let inbox = Arc::new(Inbox::default());
        let writer = Arc::new(Mutex::new(Writer::new(database.clone(), inbox.clone())));
        let (stop, stopped) = mpsc::channel();
        let timed = writer.clone();
        let thread = std::thread::Builder::new().name("furl-telemetry".into()).spawn(move || {
            let mut was_failing = false;
            while stopped.recv_timeout(options.interval) == Err(RecvTimeoutError::Timeout) {
                let failure = timed.lock().commit().err();
                if let Some(error) = failure.as_ref().filter(|_| !was_failing) {
                    tracing::warn!(%error, "telemetry could not be committed, and is dropped until it can");
                }
                was_failing = failure.is_some();
            }
        });
        let thread =
            thread.map_err(|error| Error::Invalid(format!("cannot start the thread of telemetry: {error}")))?;
        Ok(Self { inbox, writer, level: options.level, timer: Some((stop, thread)) })
    }

    /// For `metrics::set_global_recorder`.
    pub fn recorder(&self) -> Recorder {
        Recorder(self.inbox.clone())
    }

    /// For a `tracing_subscriber::registry()`. It passes over furl's own events and spans, which other layers still get.
    pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        layer::new(self.inbox.clone(), self.level)
    }

    /// Commits now, and waits for the disk.
    pub fn flush(&self) -> Result<()> {
        self.writer.lock().commit()
    }

    /// How many events, spans, samples and uses of further series were given up, under overload or because a commit failed.
    /// It is also stored, as the counter `furl.telemetry.dropped`.
    pub fn dropped(&self) -> u64 {
        self.inbox.dropped.load(Relaxed)
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.timer.take() {
            drop(stop);
            // Its panic has been reported where it happened.
            let _ = thread.join();
        }
        if let Err(error) = self.flush() {
            tracing::warn!(%error, "the last telemetry could not be committed");
        }
    }
}

impl std::fmt::Debug for Telemetry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Telemetry").field("dropped", &self.dropped()).finish_non_exhaustive()
    }
}
