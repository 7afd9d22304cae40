//! Serves one database to the coordinators and the other workers of a cluster.

mod bodies;
mod connection;
mod gate;
mod lease;
mod screen;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use furldb::Database;
use furldb_sql::{MemoryLimit, Result};
use tonic::transport::{Identity, Server, ServerTlsConfig};

use self::gate::Gate;
pub(crate) use self::lease::Lease;
pub(crate) use self::screen::{BYTES_SENT, is_harmless};
use crate::error::{failure, refuse, root_cause};
use crate::{Token, limits};

/// The requests that one connection may have open. A query has a few for each of its stages.
const STREAMS: u32 = 4096;
/// How often a worker looks for what it need not keep.
const TIDYING: Duration = Duration::from_millis(500);

/// What a worker needs for TLS, each in PEM.
#[derive(Clone)]
pub struct Tls {
    /// The worker's certificate chain, valid for the host in the address that it is called by.
    pub certificate: Vec<u8>,
    /// Its private key.
    pub key: Vec<u8>,
    /// The certificates that the other workers' are checked against, when it fetches rows from them.
    pub authority: Vec<u8>,
}

/// Settings for [`Worker::bind`].
#[derive(Clone)]
#[must_use]
pub struct WorkerOptions {
    token: Token,
    tls: Option<Tls>,
    max_queries: usize,
    query_memory: MemoryLimit,
    idle_timeout: Duration,
}

impl WorkerOptions {
    /// A worker that answers only requests with `token`.
    pub fn new(token: Token) -> Self {
        Self {
            token,
            tls: None,
            max_queries: limits::QUERIES,
            query_memory: MemoryLimit::default(),
            idle_timeout: limits::IDLE,
        }
    }

    /// Speaks only TLS. Any address but loopback needs this.
    pub fn tls(self, tls: Tls) -> Self {
        Self { tls: Some(tls), ..self }
    }

    /// Refuses a query while this many are running; the default is [`limits::QUERIES`].
    pub fn max_queries(self, queries: usize) -> Self {
        Self { max_queries: queries.clamp(1, STREAMS as usize), ..self }
    }

    /// Keeps this worker's part of a query within this many bytes, or within the session's `furl.memory_limit` if that
    /// is set lower. The default is 2 GiB.
    pub fn query_memory(self, bytes: usize) -> Self {
        Self { query_memory: MemoryLimit::new(bytes), ..self }
    }

    /// Drops a query when its caller has not asked for rows for this long, which is two seconds at least. The default is
    /// [`limits::IDLE`].
    pub fn idle_timeout(self, timeout: Duration) -> Self {
        Self { idle_timeout: timeout.max(Duration::from_secs(2)), ..self }
    }
}

/// A listening socket and the database behind it. A worker only reads, so it can run beside the writer, in the same
/// process or in another.
pub struct Worker {
    listener: TcpListener,
    address: SocketAddr,
    server: Server,
    gate: Arc<Gate>,
}

impl Worker {
    /// Starts to listen. Port 0 takes any that is free. Nothing is answered until [`Self::serve`] runs.
    pub fn bind(database: Database, address: SocketAddr, options: WorkerOptions) -> Result<Self> {
        let mut server = Server::builder()
            .max_concurrent_streams(STREAMS)
            .http2_keepalive_interval(Some(limits::SILENCE / 2))
            .http2_keepalive_timeout(Some(limits::SILENCE));
        match &options.tls {
            Some(tls) => {
                let identity = Identity::from_pem(&tls.certificate, &tls.key);
                server =
                    server.tls_config(ServerTlsConfig::new().identity(identity).timeout(limits::SILENCE)).map_err(
                        |error| failure(format!("the TLS certificate and key cannot be used: {}", root_cause(&error))),
                    )?;
            }
            None if address.ip().is_loopback() => {}
            None => {
                return refuse(format!("{address} is not loopback, so it needs TLS; give the worker a certificate"));
            }
        }
        let cannot_listen = |error| failure(format!("cannot listen on {address}: {error}"));
        let listener = TcpListener::bind(address).map_err(cannot_listen)?;
        listener.set_nonblocking(true).map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        Ok(Self { listener, address, server, gate: Arc::new(Gate::new(database, options)) })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Answers requests, on a tokio runtime, until `shutdown` is ready and the queries under way have ended.
    pub async fn serve(self, shutdown: impl Future<Output = ()>) -> Result<()> {
        let Self { listener, server, gate, .. } = self;
        let incoming = connection::incoming(tokio::net::TcpListener::from_std(listener).map_err(failure)?);
        let tidying = tidy(gate.clone());
        let service = tower::service_fn(move |request| gate.clone().answer(request));
        tokio::select! {
            served = server.serve_with_incoming_shutdown(service, incoming, shutdown) => {
                served.or_else(|error| refuse(root_cause(&error)))
            }
            never = tidying => never,
        }
    }
}

/// Never ends.
async fn tidy<T>(gate: Arc<Gate>) -> T {
    loop {
        tokio::time::sleep(TIDYING).await;
        gate.end_idle_queries();
        // A database that follows another process keeps the segments that it last saw until it looks again, erased
        // rows and all. If that fails, the next query says why.
        let database = gate.database.clone();
        let _ = tokio::task::spawn_blocking(move || database.snapshot().map(drop)).await;
    }
}
