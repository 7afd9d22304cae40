//! `furl sql --workers`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, value_parser};
use furldb_cluster::{Cluster, ClusterOptions, Token, limits};

use super::runner::Runner;
use super::script;
use crate::commands::worker::read_pem;
use crate::error::{Result, fail};
use crate::output::Format;

#[derive(Args)]
#[command(next_help_heading = "Many databases")]
pub struct Remote {
    /// Query the union of these workers' tables, with the token in FURL_TOKEN
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',')]
    workers: Vec<String>,
    /// Use TLS, and trust the certificates in this PEM file. Any address but loopback needs it
    #[arg(long, value_name = "FILE", requires = "workers")]
    tls_ca: Option<PathBuf>,
    /// Fail a query that still waits for a worker after this long
    #[arg(long, value_name = "SECONDS", requires = "workers")]
    #[arg(default_value_t = limits::TIMEOUT.as_secs(), value_parser = value_parser!(u64).range(1..=u32::MAX.into()))]
    timeout: u64,
}

impl Remote {
    pub fn is_chosen(&self) -> bool {
        !self.workers.is_empty()
    }

    /// With no database to name, the `first` argument is the SQL.
    pub fn run(
        self,
        first: Option<PathBuf>,
        second: Option<String>,
        format: Format,
        script: script::Options,
    ) -> Result<()> {
        let (Ok(sql), None) = (first.map(|sql| sql.into_os_string().into_string()).transpose(), second) else {
            fail!("with --workers, give no database, and the SQL as one argument in UTF-8");
        };
        let mut options = ClusterOptions::new(Token::from_env()?).timeout(Duration::from_secs(self.timeout));
        if let Some(path) = &self.tls_ca {
            options = options.tls(read_pem(path)?);
        }
        let cluster = Cluster::new(self.workers.iter().map(|address| address.trim()), options)?;
        let mut runner = Runner::new(cluster.session(), format)?;
        runner.cluster = Some(cluster);
        let outcome = super::run_statements(&mut runner, sql.as_deref(), script);
        runner.finish();
        outcome
    }
}
