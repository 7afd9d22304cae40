//! What a worker lends to one query: a place among those that run, one snapshot, and memory.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::physical_plan::metrics::Count;
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{DistributedExt, DistributedTaskContext, WorkerPlanRewriteEvent, WorkerQueryContext};
use furldb::{Cancel, Query, Snapshot};
use furldb_sql::Budget;
use http::HeaderMap;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, OwnedSemaphorePermit};

use super::gate::Gate;
use super::screen::{NoFiles, screen};
use crate::codec::Codec;
use crate::error::failure;
use crate::limits;
use crate::link::{ANALYZE, Link, SETTINGS};
use crate::settings::{Settings, worker_session};

/// The tasks of a query find it among the extensions of their sessions.
pub(crate) struct Lease {
    /// Whether the coordinator wants to know what was done.
    pub analyze: bool,
    /// In answer to all the query's requests.
    pub bytes_sent: Count,
    link: Link,
    config: SessionConfig,
    runtime: Arc<RuntimeEnv>,
    budget: Arc<Budget>,
    cancel: Cancel,
    admitted: OnceCell<()>,
    /// From the query's first plan to its end.
    held: Mutex<Option<(Snapshot, OwnedSemaphorePermit)>>,
}

impl Lease {
    pub(super) fn new(gate: &Gate, headers: &HeaderMap) -> Result<Self> {
        let settings = headers.get(SETTINGS).map(Settings::from_header).transpose()?;
        let mut config = settings.unwrap_or_default().within(gate.options.query_memory).config()?;
        let cancel = Cancel::default();
        let budget = Budget::install(&mut config, vec![cancel.clone()]);
        // With no object store, a plan has no way to a file.
        let runtime =
            budget.runtime(&RuntimeEnvBuilder::new().with_object_store_registry(Arc::new(NoFiles)).build()?)?;
        let (bytes_sent, admitted, held) = Default::default();
        let link = Link::new(gate.network.clone(), headers);
        Ok(Self {
            analyze: headers.contains_key(ANALYZE),
            bytes_sent,
            link,
            config,
            runtime,
            budget,
            cancel,
            admitted,
            held,
        })
    }

    /// The one state of the database that all of the query's scans read.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let snapshot = self.held.lock().as_ref().map(|(snapshot, _)| snapshot.clone());
        snapshot.ok_or_else(|| failure(furldb::Error::Cancelled))
    }

    /// `query` under this worker's limits, whatever it came with.
    pub fn confine(&self, query: Query) -> Query {
        self.budget.confine(query).cancel_with(&self.cancel)
    }

    /// Stops the query's scans, and gives back its snapshot and its place.
    pub(super) fn end(&self) {
        self.cancel.cancel();
        self.held.lock().take();
    }

    async fn admit(&self, gate: &Gate) -> Result<()> {
        let Ok(Ok(place)) = tokio::time::timeout(limits::ADMISSION, gate.room.clone().acquire_owned()).await else {
            let most = gate.options.max_queries;
            return Err(failure(format!("it is busy with as many queries as it may run at once, {most}; try again")));
        };
        let database = gate.database.clone();
        let snapshot = tokio::task::spawn_blocking(move || database.snapshot()).await.map_err(failure)?;
        *self.held.lock() = Some((snapshot.map_err(failure)?, place));
        Ok(())
    }

    /// The session of one task. Of what datafusion-distributed would set, it keeps only the task's number.
    pub(super) async fn session(
        self: Arc<Self>,
        gate: Arc<Gate>,
        mut task: WorkerQueryContext,
    ) -> Result<SessionState> {
        self.admitted.get_or_try_init(|| self.admit(&gate)).await?;
        let number = task.builder.config().as_ref().and_then(|config| config.get_extension::<DistributedTaskContext>());
        let number = number.ok_or_else(|| failure("a task has no number"))?;
        let bytes_sent = self.bytes_sent.clone();
        let config = self
            .link
            .install(self.config.clone(), number.task_count)?
            .with_extension(number)
            .with_extension(self.clone())
            .with_distributed_user_codec(Codec)
            .with_distributed_worker_plan_rewrite_handler(move |task: WorkerPlanRewriteEvent| {
                screen(task, &bytes_sent)
            });
        Ok(worker_session(config).with_runtime_env(self.runtime.clone()).build())
    }
}
