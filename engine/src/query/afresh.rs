//! Queries on a fresh snapshot, on the caller's thread or for async callers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures_channel::oneshot;

use super::{Answer, Query, Snapshot};
use crate::control::Cancel;
use crate::engine::Engine;
use crate::error::{Error, Result};

pub(crate) fn query_afresh(engine: &Arc<Engine>, query: &Query) -> Result<Answer> {
    let mut snapshot = Snapshot::of(engine)?;
    loop {
        let outcome = snapshot.query(query);
        if !matches!(outcome, Err(Error::Damaged(_))) {
            return outcome;
        }
        // Another process may have merged away a segment that the snapshot did not hold.
        let newer = Snapshot::of(engine)?;
        if !snapshot.may_have_lost_files_to(&newer) {
            return outcome;
        }
        snapshot = newer;
    }
}

struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

pub(crate) fn query_async(
    engine: &Arc<Engine>,
    mut query: Query,
) -> impl Future<Output = Result<Answer>> + Send + use<> {
    let guard = CancelOnDrop(Cancel::default());
    // The caller's own may stop other queries too, so it is not set for this one's sake.
    query.cancel.get_or_insert_with(|| guard.0.clone());
    let (sender, outcome) = oneshot::channel();
    let asked = engine.clone();
    let is_queued = engine.async_queries.request(move || {
        if sender.is_canceled() {
            return;
        }
        let outcome = catch_unwind(AssertUnwindSafe(move || query_afresh(&asked, &query)));
        if let Ok(outcome) = outcome {
            // The future may have been dropped.
            let _ = sender.send(outcome);
        }
    });
    async move {
        let _guard = guard;
        if !is_queued {
            return Err(Error::QueueFull);
        }
        outcome.await.unwrap_or_else(|_| Err(Error::Panicked("in a query".into())))
    }
}
