//! What every request passes through: the check of its token, and the way to its query.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Weak};
use std::time::Instant;

use datafusion::error::Result;
use datafusion_distributed::{Worker as Tasks, WorkerQueryContext};
use furldb::Database;
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body::Body as _;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tonic::Status;
use tonic::body::Body;
use tower::ServiceExt;

use super::bodies::Bodies;
use super::connection::Trust;
use super::{Lease, WorkerOptions};
use crate::description::Description;
use crate::error::{failure, words};
use crate::limits;
use crate::link::QUERY;
use crate::network::Network;

pub(super) struct Gate {
    pub database: Database,
    pub options: WorkerOptions,
    pub network: Arc<Network>,
    pub room: Arc<Semaphore>,
    describer: Tasks,
    running: Mutex<HashMap<HeaderValue, Weak<Running>>>,
}

/// One query on this worker. It lasts while a request of the query is being received, and the coordinator holds one
/// open for each task until the query is over. So it goes when the query ends, is cancelled or loses its coordinator.
///
/// Its tasks are kept apart from those of other queries so that they go with it: datafusion-distributed frees a
/// finished task only when later ones arrive.
struct Running {
    tasks: Tasks,
    lease: Arc<Lease>,
    bodies: Bodies,
    /// When the coordinator last said that it wants the query's rows.
    wanted_at: Mutex<Instant>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.lease.end();
    }
}

impl Gate {
    pub fn new(database: Database, options: WorkerOptions) -> Self {
        let authority = options.tls.as_ref().map(|tls| &tls.authority[..]);
        Self {
            database,
            network: Arc::new(Network::new(options.token.clone(), authority)),
            room: Arc::new(Semaphore::new(options.max_queries)),
            options,
            describer: Tasks::default(),
            running: Mutex::default(),
        }
    }

    pub async fn answer(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, Infallible> {
        if !self.options.token.is_in(request.headers()) {
            return Ok(
                Status::unauthenticated("it refused the token; FURL_TOKEN must be the same everywhere").into_http()
            );
        }
        Trust::grant(request.extensions());
        let reply = match request.headers().get(QUERY).cloned() {
            Some(query) if asks_for_info(&request) => Ok(self.remind(&query, request).await),
            Some(query) => self.run(query, request).await,
            None => self.describe(request).await,
        };
        Ok(reply.unwrap_or_else(|error| Status::failed_precondition(words(&error)).into_http()))
    }

    async fn describe(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>> {
        if !asks_for_info(&request) {
            return Err(failure("the request belongs to no query"));
        }
        let database = self.database.clone();
        let describe = move || Description::of(&database.snapshot().map_err(failure)?)?.to_text();
        let description = tokio::task::spawn_blocking(describe).await.map_err(failure)??;
        Ok(call(self.describer.clone().with_version(description), request).await)
    }

    async fn remind(&self, query: &HeaderValue, request: Request<Body>) -> Response<Body> {
        let running = self.running.lock().get(query).and_then(Weak::upgrade);
        if let Some(running) = running {
            *running.wanted_at.lock() = Instant::now();
        }
        call(self.describer.clone(), request).await
    }

    /// Ends the queries whose rows nobody has asked for lately.
    pub fn end_idle_queries(&self) {
        let timeout = self.options.idle_timeout;
        let all: Vec<_> = self.running.lock().values().filter_map(Weak::upgrade).collect();
        for running in all.iter().filter(|running| running.wanted_at.lock().elapsed() > timeout) {
            running.bodies.cut(&Status::aborted(format!(
                "it dropped the query, whose rows had not been read for {timeout:?}; read them sooner, or COPY them to a file"
            )));
            running.lease.end();
        }
    }

    async fn run(self: Arc<Self>, query: HeaderValue, request: Request<Body>) -> Result<Response<Body>> {
        let running = self.find_or_start(query, request.headers())?;
        let held = running.clone();
        let request = request.map(|body| {
            running.bodies.watch(Body::new(body.map_frame(move |frame| {
                let _until_the_request_ends = &held;
                frame
            })))
        });
        let bytes_sent = running.lease.bytes_sent.clone();
        let reply = call(running.tasks.clone(), request).await;
        // A refusal is all in its headers, and must end with them.
        if reply.body().is_end_stream() {
            return Ok(reply);
        }
        Ok(reply.map(|body| {
            running.bodies.watch(Body::new(body.map_frame(move |frame| {
                bytes_sent.add(frame.data_ref().map_or(0, |data| data.len()));
                frame
            })))
        }))
    }

    fn find_or_start(self: &Arc<Self>, query: HeaderValue, headers: &HeaderMap) -> Result<Arc<Running>> {
        let mut all = self.running.lock();
        if let Some(running) = all.get(&query).and_then(Weak::upgrade) {
            return Ok(running);
        }
        let lease = Arc::new(Lease::new(self, headers)?);
        let (gate, shared) = (self.clone(), lease.clone());
        let tasks =
            Tasks::from_session_builder(move |task: WorkerQueryContext| shared.clone().session(gate.clone(), task));
        let running = Arc::new(Running { tasks, lease, bodies: Bodies::default(), wanted_at: Instant::now().into() });
        all.retain(|_, running| running.strong_count() > 0);
        all.insert(query, Arc::downgrade(&running));
        Ok(running)
    }
}

fn asks_for_info(request: &Request<Body>) -> bool {
    request.uri().path().ends_with("/GetWorkerInfo")
}

async fn call(tasks: Tasks, request: Request<Body>) -> Response<Body> {
    let server = tasks.into_worker_server();
    let server = server.max_decoding_message_size(limits::REQUEST_BYTES).max_encoding_message_size(limits::REPLY_BYTES);
    let Ok(response) = server.oneshot(request).await;
    response
}
