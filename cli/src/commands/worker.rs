//! `furl worker`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, value_parser};
use furldb_cluster::{Tls, Token, WorkerOptions, limits};
use furldb_sql::MemoryLimit;

use crate::error::{Context, Result};
use crate::terminal::note;

/// Serve a database, read-only, to `furl sql --workers`. Requests need the token in FURL_TOKEN
#[derive(Args)]
pub struct Worker {
    /// The database's folder. Another process may go on writing to it
    #[arg(value_name = "DB")]
    database: PathBuf,
    /// Where to listen. Port 0 takes a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7001", value_parser = resolve)]
    listen: SocketAddr,
    /// The worker's certificate chain, in PEM. Any address but loopback needs it
    #[arg(long, value_name = "FILE", requires_all = ["tls_key", "tls_ca"])]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The certificates that other workers' are checked against, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_ca: Option<PathBuf>,
    /// Refuse a query while this many are running
    #[arg(long, value_name = "N", default_value_t = limits::QUERIES as u16, value_parser = value_parser!(u16).range(1..))]
    max_queries: u16,
    /// The most memory for this worker's part of one query, such as 300MB; a bare number is in MB
    #[arg(long, alias = "query-memory", value_name = "SIZE", default_value_t, value_parser = megabytes_or_size)]
    memory_limit: MemoryLimit,
    /// Drop a query whose rows have not been read for this long
    #[arg(long, value_name = "SECONDS", default_value_t = limits::IDLE.as_secs(), value_parser = value_parser!(u64).range(2..))]
    idle_timeout: u64,
}

fn megabytes_or_size(text: &str) -> furldb_sql::Result<MemoryLimit> {
    if text.parse::<u32>().is_ok() { format!("{text}MB").parse() } else { text.parse() }
}

fn resolve(address: &str) -> std::io::Result<SocketAddr> {
    address.to_socket_addrs()?.next().ok_or_else(|| std::io::Error::other("the host has no address"))
}

pub fn read_pem(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).context(&format!("cannot read {}", path.display()))
}

impl Worker {
    /// Runs until the process is ended. It writes nothing, so any signal is a safe way to do that.
    pub fn run(self) -> Result<()> {
        crate::allocator::keep_within(self.memory_limit);
        let mut options = WorkerOptions::new(Token::from_env()?)
            .idle_timeout(Duration::from_secs(self.idle_timeout))
            .max_queries(self.max_queries.into())
            .query_memory(self.memory_limit.bytes());
        if let (Some(certificate), Some(key), Some(authority)) = (&self.tls_cert, &self.tls_key, &self.tls_ca) {
            let (certificate, key, authority) = (read_pem(certificate)?, read_pem(key)?, read_pem(authority)?);
            options = options.tls(Tls { certificate, key, authority });
        }
        let worker = furldb_cluster::Worker::bind(super::open_read_only(&self.database)?, self.listen, options)?;
        let runtime = tokio::runtime::Runtime::new().context("cannot start threads")?;
        note(&format!("serving {} on {}", self.database.display(), worker.address()));
        Ok(runtime.block_on(worker.serve(std::future::pending()))?)
    }
}
