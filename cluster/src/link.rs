//! One query's calls to workers: they say which query they belong to, and their errors say where they came from.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, DistributedExt, ExecuteTaskRequest, GetWorkerInfoRequest,
    GetWorkerInfoResponse, ProducerHead, SetPlanRequest, WorkerChannel, WorkerToCoordinatorMsg,
};
use furldb_sql::MemoryLimit;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use http::{HeaderMap, HeaderName};
use parking_lot::Mutex;
use tokio::sync::SetOnce;
use url::Url;

use crate::error::{blame, failure, words};
use crate::limits;
use crate::network::{Network, address};

/// Has a value that is the same for all requests of one run of a query, and for no others.
pub(crate) const QUERY: HeaderName = HeaderName::from_static("furl-query");
/// Is there if workers are to report what they did.
pub(crate) const ANALYZE: HeaderName = HeaderName::from_static("furl-analyze");
/// Has the [settings](crate::settings) of the coordinator's session.
pub(crate) const SETTINGS: HeaderName = HeaderName::from_static("furl-settings");

/// The calls that one process makes for one query.
#[derive(Clone)]
pub(crate) struct Link(Arc<Calls>);

struct Calls {
    network: Arc<Network>,
    headers: HeaderMap,
    /// The first error in sending a plan or keeping it alive. datafusion-distributed looks at these only once the rows
    /// have all come, which they then never do.
    failure: SetOnce<String>,
    /// For each worker, how many of its streams of rows have not ended, and how many of its plans.
    open: Mutex<BTreeMap<String, [usize; 2]>>,
    metrics: Mutex<BTreeMap<String, Vec<MetricsSet>>>,
}

#[derive(Clone, Copy)]
enum Call {
    Rows,
    Plan,
}

impl Link {
    /// Its calls carry those of `headers` that describe the query.
    pub fn new(network: Arc<Network>, headers: &HeaderMap) -> Self {
        let copy = |name: HeaderName| headers.get(&name).map(|value| (name, value.clone()));
        let headers = [QUERY, ANALYZE, SETTINGS].into_iter().filter_map(copy).collect();
        let (failure, open, metrics) = Default::default();
        Self(Arc::new(Calls { network, headers, failure, open, metrics }))
    }

    /// `config`, with its calls made through this link, and with a part of its memory for the rows of so many `workers`
    /// that have come and have not been read.
    pub fn install(&self, config: SessionConfig, workers: usize) -> Result<SessionConfig> {
        let streams = workers * config.target_partitions();
        let buffer = MemoryLimit::of(config.options()).bytes() / 16 / streams.max(1);
        let config = config.with_distributed_channel_resolver(self.clone());
        config.with_distributed_worker_connection_buffer_budget_bytes(buffer.max(1))
    }

    /// Waits for a worker to refuse its plan, or to be lost.
    pub async fn failure(&self) -> DataFusionError {
        failure(self.0.failure.wait().await)
    }

    /// Tells the `workers` that the query's rows are still wanted. One that is lost shows in the calls that matter.
    pub fn remind(&self, workers: &[Url]) {
        for mut client in workers.iter().filter_map(|url| self.0.network.client(url, self.0.headers.clone()).ok()) {
            tokio::spawn(async move {
                let _ = tokio::time::timeout(limits::SILENCE, client.get_worker_info(GetWorkerInfoRequest {})).await;
            });
        }
    }

    /// The workers that still owe rows or, if none does, that have not said that they are done.
    pub fn awaited(&self) -> Vec<String> {
        let open = self.0.open.lock();
        let owing = |call: Call| open.iter().filter(move |(_, open)| open[call as usize] > 0);
        let call = if owing(Call::Rows).next().is_some() { Call::Rows } else { Call::Plan };
        owing(call).map(|(address, _)| address.clone()).collect()
    }

    /// The metrics of every node that a worker has run, once the query has ended.
    pub fn take_metrics(&self, address: &str) -> Vec<MetricsSet> {
        self.0.metrics.lock().remove(address).unwrap_or_default()
    }
}

#[async_trait]
impl ChannelResolver for Link {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let address = address(url);
        let inner = self.0.network.client(url, self.0.headers.clone()).map_err(|error| blame(&address, &error))?;
        Ok(Box::new(Client { inner, address, calls: self.0.clone() }))
    }
}

/// Counts a call as open until it is dropped.
struct Open {
    calls: Arc<Calls>,
    address: String,
    call: Call,
}

impl Open {
    fn blame(&self, error: &DataFusionError) -> DataFusionError {
        let error = blame(&self.address, error);
        if let Call::Plan = self.call {
            // Only the first failure is a cause.
            let _ = self.calls.failure.set(words(&error));
        }
        error
    }

    fn watch<T: Send + 'static>(self, items: BoxStream<'static, Result<T>>) -> BoxStream<'static, Result<T>> {
        let next = |(open, mut items): (Self, BoxStream<'static, Result<T>>)| async move {
            let item = items.next().await?.map_err(|error| open.blame(&error));
            Some((item, (open, items)))
        };
        stream::unfold((self, items), next).fuse().boxed()
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        if let Some(open) = self.calls.open.lock().get_mut(&self.address) {
            open[self.call as usize] -= 1;
        }
    }
}

struct Client {
    inner: Box<dyn WorkerChannel>,
    address: String,
    calls: Arc<Calls>,
}

impl Client {
    fn open(&self, call: Call) -> Open {
        self.calls.open.lock().entry(self.address.clone()).or_default()[call as usize] += 1;
        Open { calls: self.calls.clone(), address: self.address.clone(), call }
    }
}

/// A request for each partition that is gathered. The partitions of one request share a buffer, so a merge could wait
/// for ever on one of them while that is full of another's rows.
fn apart(request: ExecuteTaskRequest) -> Vec<ExecuteTaskRequest> {
    if !matches!(request.producer_head, ProducerHead::None) {
        return vec![request];
    }
    let only = |partition: usize| ExecuteTaskRequest {
        task_key: request.task_key,
        target_partition_start: partition,
        target_partition_end: partition + 1,
        producer_head: ProducerHead::None,
    };
    (request.target_partition_start..request.target_partition_end).map(only).collect()
}

#[async_trait]
impl WorkerChannel for Client {
    async fn coordinator_channel(
        &mut self,
        headers: HeaderMap,
        plan: SetPlanRequest,
        requests: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<WorkerToCoordinatorMsg>>> {
        let (open, calls, address) = (self.open(Call::Plan), self.calls.clone(), self.address.clone());
        let replies = self.inner.coordinator_channel(headers, plan, requests, metrics, context).await;
        let replies = replies.map_err(|error| open.blame(&error))?.inspect_ok(move |reply| {
            if let WorkerToCoordinatorMsg::TaskMetrics(task) = reply {
                calls.metrics.lock().entry(address.clone()).or_default().extend(task.pre_order_plan_metrics.clone());
            }
        });
        Ok(open.watch(replies.boxed()))
    }

    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        let mut streams = Vec::new();
        for request in apart(request) {
            let part = self.inner.execute_task(headers.clone(), request, metrics.clone(), context).await;
            streams.extend(part.map_err(|error| blame(&self.address, &error))?);
        }
        Ok(streams.into_iter().map(|rows| self.open(Call::Rows).watch(rows)).collect())
    }

    async fn get_worker_info(&mut self, request: GetWorkerInfoRequest) -> Result<GetWorkerInfoResponse> {
        self.inner.get_worker_info(request).await.map_err(|error| blame(&self.address, &error))
    }
}
