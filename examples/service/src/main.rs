//! A web service on loopback that takes events, commits them with their source's position, and serves a dashboard.
//!
//! ```text
//! cargo run --release -p furldb-service -- events.furl 3000
//! curl localhost:3000/events --json '{"source": "web-1", "position": 0, "events":
//!     [{"ts": "2024-05-06T10:15:00Z", "route": "/cart", "user": "u17", "millis": 12.5}]}'
//! curl 'localhost:3000/position?source=web-1'
//! curl 'localhost:3000/dashboard?from=2024-05-06&to=2024-05-07'
//! ```
//!
//! From async code: await [`furldb::Transaction::commit_async`], and run queries in [`spawn_blocking`].

use std::net::Ipv4Addr;
use std::time::Duration;

use axum::extract::{self, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use furldb::{Cancel, ColumnType, Database, Error, Grain, Metric, Options, Query, Rollup, TableDef, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

#[derive(Deserialize, Serialize)]
struct Event {
    ts: Timestamp,
    route: String,
    user: Option<String>,
    millis: f64,
}

/// Consecutive events of one source, of which the first has this position.
#[derive(Deserialize)]
struct Delivery {
    source: String,
    position: u64,
    events: Vec<Event>,
}

#[derive(Serialize)]
struct Receipt {
    /// Whether the delivery was stored before, and so was skipped.
    repeat: bool,
    next: u64,
}

#[derive(Deserialize)]
struct Source {
    source: String,
}

#[derive(Deserialize)]
struct Window {
    from: Timestamp,
    to: Timestamp,
}

#[derive(Deserialize, Serialize)]
struct Hour {
    ts: Timestamp,
    route: String,
    requests: i64,
    users: i64,
    slowest: f64,
}

fn metrics() -> [Metric; 3] {
    [
        Metric::count().named("requests"),
        Metric::approx_distinct("user").named("users"),
        Metric::max("millis").named("slowest"),
    ]
}

fn requests() -> TableDef {
    TableDef::new("requests", "ts")
        .required_column("route", ColumnType::String)
        .column("user", ColumnType::String)
        .required_column("millis", ColumnType::Float64)
        .order_by(["route"])
        .accept_future(Duration::from_hours(1))
        .rollup(Rollup::new("hourly").by(["route"]).every(Grain::HOUR).metrics(metrics()))
}

/// Replies once the events are durable. A sender that gets no reply sends the same delivery again.
async fn take_events(State(db): State<Database>, Json(delivery): Json<Delivery>) -> Result<Json<Receipt>, Failure> {
    let next = delivery.position.checked_add(delivery.events.len() as u64);
    let next = next.ok_or_else(|| Error::Invalid("the positions of these events do not fit 64 bits".into()))?;
    // Rows go to memory until the budget is full, and a request body is at most 2 MB. Larger loads spill to disk as
    // they are appended, and belong in `spawn_blocking`.
    let mut transaction = db.transaction();
    delivery.events.iter().try_for_each(|event| transaction.insert("requests", event))?;
    transaction.add_positions(delivery.source, delivery.position..next)?;
    let commit = transaction.commit_async().await?;
    Ok(Json(Receipt { repeat: commit.repeat, next }))
}

/// Where a source is to resume. This reads only memory.
async fn position(State(db): State<Database>, query: extract::Query<Source>) -> Result<Json<u64>, Failure> {
    Ok(Json(db.position(&query.source)?.unwrap_or(0)))
}

async fn dashboard(State(db): State<Database>, window: extract::Query<Window>) -> Result<Json<Vec<Hour>>, Failure> {
    let guard = CancelOnDrop(Cancel::default());
    let query = Query::on("requests")
        .time_range(window.from..window.to)
        .widen_to_buckets()
        .bucket(Grain::HOUR)
        .group_by("route")
        .metrics(metrics())
        .timeout(Duration::from_secs(10))
        .cancel_with(&guard.0);
    let hours = spawn_blocking(move || db.query(&query)?.rows()).await;
    Ok(Json(hours.map_err(|panic| Error::Panicked(panic.to_string()))??))
}

/// A handler is dropped when its client goes away. This stops the query that it left on the blocking pool.
struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

struct Failure(Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = match self.0 {
            Error::Invalid(_) | Error::Rejected(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Error::Overlap { .. } => StatusCode::CONFLICT,
            Error::TimedOut | Error::QueueFull => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, self.0.to_string()).into_response()
    }
}

async fn serve(db: Database, port: u16) -> std::io::Result<()> {
    let routes = Router::new()
        .route("/events", post(take_events))
        .route("/position", get(position))
        .route("/dashboard", get(dashboard))
        .with_state(db);
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    println!("listening on {}", listener.local_addr()?);
    axum::serve(listener, routes).with_graceful_shutdown(async { _ = tokio::signal::ctrl_c().await }).await
}

/// Opening, declaring and closing wait for the disk, so they happen outside the runtime.
fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [folder, port] = &arguments[..] else { return Err("usage: furldb-service FOLDER PORT".into()) };
    let port = port.parse()?;
    // In a deploy, the old process may still be finishing.
    let db = Database::open_with(folder, Options::default().wait_for_lock(Duration::from_secs(30)))?;
    db.evolve(requests())?;
    tokio::runtime::Runtime::new()?.block_on(serve(db.clone(), port))?;
    Ok(db.close()?)
}
