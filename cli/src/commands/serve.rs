//! `furl serve`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, value_parser};
use furldb::{Cancel, Database};
use furldb_cluster::Cluster;
use furldb_postgres::{Backend, Server, ServerOptions, limits};
use furldb_sql::{MemoryLimit, Session, Source};
use futures::future::BoxFuture;

use super::sql::Remote;
use super::worker::read_pem;
use crate::error::{Context, Result};
use crate::signals;
use crate::terminal::note;

/// Serve a database over PostgreSQL's protocol. Clients need the password in FURL_PASSWORD
#[derive(Args)]
pub struct Serve {
    /// The database's folder. Another process may go on writing to it. Leave it out with --workers
    #[arg(value_name = "DB", required_unless_present = "workers", conflicts_with = "workers")]
    database: Option<PathBuf>,
    /// Where to listen. Port 0 takes a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:5432")]
    listen: String,
    /// Let clients write. The server is then the database's one writer
    #[arg(long, conflicts_with = "workers")]
    allow_writes: bool,
    /// The server's certificate chain, in PEM. Any address but loopback needs it
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Refuse a client while this many are connected
    #[arg(long, value_name = "N", default_value_t = limits::CONNECTIONS as u16, value_parser = value_parser!(u16).range(1..))]
    max_connections: u16,
    /// Disconnect a client that is silent for this long [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = super::length_of_time)]
    idle_timeout: Option<Duration>,
    /// Stop a statement that takes longer [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = super::length_of_time)]
    statement_timeout: Option<Duration>,
    /// The most memory for one statement
    #[arg(long, value_name = "SIZE", default_value_t = MemoryLimit::new(limits::STATEMENT_MEMORY))]
    memory_limit: MemoryLimit,
    /// A setting for every session, such as furl.widen_ranges=on; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting)]
    set: Vec<(String, String)>,
    #[command(flatten)]
    remote: Remote,
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.trim().into(), value.trim().into())).ok_or("write it as name=value")
}

struct Workers(Cluster);

impl Backend for Workers {
    fn session(&self) -> Session {
        self.0.session()
    }

    fn tables(&self) -> BoxFuture<'_, furldb_sql::Result<Arc<dyn Source>>> {
        Box::pin(self.0.tables())
    }
}

impl Serve {
    fn options(&self) -> Result<ServerOptions> {
        let mut options = ServerOptions::from_env()
            .context("cannot serve")?
            .allow_writes(self.allow_writes)
            .max_connections(self.max_connections.into())
            .idle_timeout(self.idle_timeout.unwrap_or(limits::IDLE))
            .statement_timeout(self.statement_timeout.unwrap_or(limits::STATEMENT_TIME))
            .memory_limit(self.memory_limit);
        if let (Some(certificates), Some(key)) = (&self.tls_cert, &self.tls_key) {
            options = options.tls(read_pem(certificates)?, read_pem(key)?);
        }
        Ok(self.set.iter().fold(options, |options, (name, value)| options.set(name, value)))
    }

    /// Runs until Ctrl-C or SIGTERM.
    pub fn run(self) -> Result<()> {
        let options = self.options()?;
        let stop = Cancel::default();
        signals::ask_to_stop(stop.clone())?;
        let server = match &self.database {
            Some(folder) if self.allow_writes => Server::start(Database::open(folder)?, &self.listen, options),
            Some(folder) => Server::start(super::open_read_only(folder)?, &self.listen, options),
            None => Server::start(Workers(self.remote.cluster()?), &self.listen, options),
        };
        let server = server.context(&format!("cannot serve on {}", self.listen))?;
        let served = self.database.as_ref().map_or("the workers".into(), |folder| folder.display().to_string());
        note(&format!("serving {served} on {}", server.address()));
        while !stop.is_cancelled() {
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }
}
