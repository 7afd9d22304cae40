//! Cancels a statement from another thread.

use std::sync::Arc;

use furldb::Cancel;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::Result;

/// Cancels whichever statement its [`Session`](crate::Session) is running. It is `Send + Sync` and cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<Mutex<Arc<Signal>>>);

impl Interrupt {
    /// Makes the latest statement, or the stream of its rows, fail with [`furldb::Error::Cancelled`]. Later statements
    /// run as usual. A change that has begun to commit is not stopped.
    pub fn cancel(&self) {
        let signal = self.0.lock();
        signal.cancel.cancel();
        signal.wakers.notify_waiters();
    }

    /// The signal for a statement that starts now.
    pub(crate) fn arm(&self) -> Arc<Signal> {
        let signal = Arc::<Signal>::default();
        *self.0.lock() = signal.clone();
        signal
    }
}

/// The cancellation of one statement.
#[derive(Debug, Default)]
pub(crate) struct Signal {
    pub cancel: Cancel,
    wakers: Notify,
}

impl Signal {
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
