//! Cancels a statement from another thread.

use std::cell::RefCell;
use std::pin::pin;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use datafusion::error::DataFusionError;
use furldb::Cancel;
use futures::TryStreamExt;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::error::from_engine;
use crate::{Error, Outcome, Result, Rows};

thread_local! {
    /// That of the statement which this thread is planning. DataFusion gives rules and functions no other way to it.
    static PLANNING: RefCell<Option<Cancel>> = const { RefCell::new(None) };
}

/// Fails if this thread is planning a statement that has been stopped. Whatever planning calls very often asks.
pub(crate) fn check_planning() -> Result<(), DataFusionError> {
    let is_stopped = PLANNING.with_borrow(|cancel| cancel.as_ref().is_some_and(Cancel::is_cancelled));
    if is_stopped { Err(from_engine(furldb::Error::Cancelled)) } else { Ok(()) }
}

/// Awaits `planning`, in which [`check_planning`] goes by `cancel`. Since some steps pass over errors, what comes of it
/// is worthless once that is cancelled.
pub(crate) async fn stoppably<T>(cancel: Cancel, planning: impl Future<Output = T>) -> Result<T> {
    struct Restore(Option<Cancel>);
    impl Drop for Restore {
        fn drop(&mut self) {
            PLANNING.set(self.0.take());
        }
    }
    let mut planning = pin!(planning);
    let poll = std::future::poll_fn(|context| {
        let _restore = Restore(PLANNING.replace(Some(cancel.clone())));
        planning.as_mut().poll(context)
    });
    let planned = poll.await;
    if cancel.is_cancelled() { Err(furldb::Error::Cancelled.into()) } else { Ok(planned) }
}

/// Cancels whichever statement its [`Session`](crate::Session) is running. It is `Send + Sync` and cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<Mutex<Arc<Signal>>>);

impl Interrupt {
    /// Makes the latest statement, or the stream of its rows, fail with [`furldb::Error::Cancelled`]. Later statements
    /// run as usual. A change that has begun to commit is not stopped.
    pub fn cancel(&self) {
        self.0.lock().stop(furldb::Error::Cancelled);
    }

    /// A handle that cancels only the latest statement, also after later ones have begun.
    #[must_use]
    pub fn of_latest(&self) -> Self {
        Self(Arc::new(Mutex::new(self.0.lock().clone())))
    }

    /// The signal for a statement that starts now, and may take `timeout`.
    pub(crate) fn arm(&self, timeout: Option<Duration>) -> Result<Arc<Signal>> {
        let Some(timeout) = timeout else { return Ok(self.replace(Signal::default())) };
        let (timer, dropped) = mpsc::channel();
        let signal = self.replace(Signal { timer: Some(timer), ..Signal::default() });
        let timed = Arc::downgrade(&signal);
        // The runtime's own timers do not go off while all its threads are busy.
        let wait = move || {
            if let (Err(RecvTimeoutError::Timeout), Some(signal)) = (dropped.recv_timeout(timeout), timed.upgrade()) {
                signal.stop(furldb::Error::TimedOut);
            }
        };
        std::thread::Builder::new().name("furl-timeout".into()).spawn(wait).map_err(DataFusionError::from)?;
        Ok(signal)
    }

    fn replace(&self, signal: Signal) -> Arc<Signal> {
        let signal = Arc::new(signal);
        *self.0.lock() = signal.clone();
        signal
    }
}

/// The cancellation of one statement.
#[derive(Debug, Default)]
pub(crate) struct Signal {
    pub cancel: Cancel,
    reason: OnceLock<furldb::Error>,
    wakers: Notify,
    /// Dropping it ends the thread that keeps the statement's time.
    timer: Option<mpsc::Sender<()>>,
}

impl Signal {
    fn stop(&self, reason: furldb::Error) {
        self.reason.get_or_init(|| reason);
        self.cancel.cancel();
        self.wakers.notify_waiters();
    }

    /// The statement's `outcome`, in which work that its timeout has cancelled says so.
    pub fn explain(self: Arc<Self>, outcome: Result<Outcome>) -> Result<Outcome> {
        if self.timer.is_none() {
            return outcome;
        }
        let explain = move |error: Error| match (error.engine(), self.reason.get()) {
            (Some(furldb::Error::Cancelled), Some(reason)) => reason.clone().into(),
            _ => error,
        };
        match outcome {
            Ok(Outcome::Rows(rows)) => Ok(Outcome::Rows(Rows::new(rows.schema(), rows.map_err(explain)))),
            other => other.map_err(explain),
        }
    }

    /// Awaits `work`, or drops it once the statement is cancelled.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let cancelled = async {
            let woken = self.wakers.notified();
            if !self.cancel.is_cancelled() {
                woken.await;
            }
        };
        tokio::select! {
            biased;
            () = cancelled => Err(furldb::Error::Cancelled.into()),
            done = work => Ok(done),
        }
    }
}
