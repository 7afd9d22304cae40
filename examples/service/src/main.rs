//! A web service on loopback that takes events, commits them with their source's position, and serves a dashboard.
//!
//! ```text
//! cargo run --release -p furldb-service -- events.furl 3000
//! curl localhost:3000/events --json '{"source": "web-1", "position": 0, "events":
//!     [{"ts": "2024-05-06T10:15:00Z", "route": "/cart", "user": "u17", "millis": 12.5}]}'
//! curl 'localhost:3000/position?source=web-1'
//! curl 'localhost:3000/dashboard?from=2024-05-06&to=2024-05-07'
//! curl localhost:3000/latency
//! ```
//!
//! From async code, await [`furldb::Transaction::commit_async`] and [`Database::query_async`]. The service keeps its own
//! metrics and traces in the same database.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use axum::extract::{self, Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use furldb::{ColumnType, Database, Error, Grain, Metric, Options, Query, Rollup, TableDef, Timestamp, col};
use furldb_telemetry::{HISTOGRAMS, Telemetry};
use serde::{Deserialize, Serialize};
use tracing::Instrument;
use tracing_subscriber::layer::SubscriberExt;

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

#[derive(Deserialize, Serialize)]
struct Latency {
    route: String,
    requests: i64,
    p99_seconds: f64,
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
    let query = Query::on("requests")
        .time_range(window.from..window.to)
        .widen_to_buckets()
        .bucket(Grain::HOUR)
        .group_by("route")
        .metrics(metrics())
        .timeout(Duration::from_secs(10));
    // A handler is dropped when its client goes away, and that stops the query.
    Ok(Json(db.query_async(query).await?.rows()?))
}

/// Its own 99th percentile by route, over about the last hour.
async fn latency(State(db): State<Database>) -> Result<Json<Vec<Latency>>, Failure> {
    let query = Query::on(HISTOGRAMS)
        .time_range(Timestamp::now() - Duration::from_hours(1)..)
        .widen_to_buckets()
        .filter(col("name").eq("request_seconds"))
        .group_by(col("labels").get_text("route").named("route"))
        .metrics([Metric::count().named("requests"), Metric::quantile("value", 0.99).named("p99_seconds")]);
    Ok(Json(db.query_async(query).await?.rows()?))
}

/// It sees only the paths that have a route, so the labels are few.
async fn measure(request: Request, next: Next) -> Response {
    let route = request.uri().path().to_owned();
    let start = Instant::now();
    let response = next.run(request).instrument(tracing::info_span!("request", route)).await;
    metrics::histogram!("request_seconds", "route" => route).record(start.elapsed());
    response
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
        tracing::warn!(error = %self.0, status = status.as_u16(), "a request failed");
        (status, self.0.to_string()).into_response()
    }
}

async fn serve(db: Database, port: u16) -> std::io::Result<()> {
    let routes = Router::new()
        .route("/events", post(take_events))
        .route("/position", get(position))
        .route("/dashboard", get(dashboard))
        .route("/latency", get(latency))
        .route_layer(middleware::from_fn(measure))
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
    let telemetry = Telemetry::start(&db)?;
    metrics::set_global_recorder(telemetry.recorder())?;
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(telemetry.layer()))?;
    tokio::runtime::Runtime::new()?.block_on(serve(db.clone(), port))?;
    drop(telemetry);
    Ok(db.close()?)
}
