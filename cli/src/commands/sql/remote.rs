//! `furl sql --workers`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, value_parser};
use furldb_cluster::{Cluster, ClusterOptions, Token, limits};

use crate::commands::worker::read_pem;
use crate::error::Result;

#[derive(Args)]
#[command(next_help_heading = "Many databases")]
pub struct Remote {
    /// Query the union of these workers' tables, with the token in FURL_TOKEN
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',')]
    workers: Vec<String>,
    /// Use TLS, and trust the certificates in this PEM file. Any address but loopback needs it
    #[arg(long, value_name = "FILE", requires = "workers")]
    tls_ca: Option<PathBuf>,
    /// Fail a query that has not ended after this long
    #[arg(long, value_name = "SECONDS", requires = "workers")]
    #[arg(default_value_t = limits::TIMEOUT.as_secs(), value_parser = value_parser!(u64).range(1..=u32::MAX.into()))]
    timeout: u64,
}

impl Remote {
    pub fn is_chosen(&self) -> bool {
        !self.workers.is_empty()
    }

    pub fn cluster(&self) -> Result<Cluster> {
        let mut options = ClusterOptions::new(Token::from_env()?).timeout(Duration::from_secs(self.timeout));
        if let Some(path) = &self.tls_ca {
            options = options.tls(read_pem(path)?);
        }
        Ok(Cluster::new(self.workers.iter().map(|address| address.trim()), options)?)
    }
}
