//! The limits of workers and their callers.

use std::time::Duration;

/// The largest request that a worker takes, which is a part of a plan: 16 MiB.
pub const REQUEST_BYTES: usize = 16 << 20;
/// The largest message that a worker sends, which is one batch of rows or states: 1 GiB.
pub const REPLY_BYTES: usize = 1 << 30;
/// The most workers of a cluster.
pub const WORKERS: usize = 1_000;
/// The queries that a worker runs at once, unless it is [told otherwise](crate::WorkerOptions::max_queries).
pub const QUERIES: usize = 8;
/// How long a query waits for room on a worker. Two that queued on two workers could wait for each other for ever.
pub const ADMISSION: Duration = Duration::from_secs(1);
/// How long a query may take, unless it is [told otherwise](crate::ClusterOptions::timeout).
pub const TIMEOUT: Duration = Duration::from_secs(300);
/// How long a connection may take to open, or stay silent when it is pinged, before the other end counts as lost.
pub const SILENCE: Duration = Duration::from_secs(10);
/// How long a connection to a worker may stay open before a request on it has shown the token.
pub const AUTHENTICATION: Duration = Duration::from_secs(5);
/// How long a worker keeps a query whose rows nobody asks for, unless it is [told otherwise](crate::WorkerOptions::idle_timeout).
pub const IDLE: Duration = Duration::from_secs(60);
/// The partial states that a coordinator folds itself, unless it is [told otherwise](crate::ClusterOptions::gather_bytes).
pub const GATHER_BYTES: usize = 16 << 20;
