//! The coordinator's handle of its workers.

use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::SessionStateBuilder;
use datafusion_distributed::GetWorkerInfoRequest;
use furldb_sql::{Outcome, Result, Session, Source};
use futures::future::try_join_all;
use http::HeaderMap;
use url::Url;

use crate::description::Description;
use crate::error::{blame, late, refuse};
use crate::network::{self, Network};
use crate::union::Union;
use crate::{Token, limits, plan};

/// Settings for [`Cluster::new`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ClusterOptions {
    token: Token,
    authority: Option<Vec<u8>>,
    timeout: Duration,
    gather_bytes: usize,
}

impl ClusterOptions {
    /// For workers that were given `token`.
    pub fn new(token: Token) -> Self {
        Self { token, authority: None, timeout: limits::TIMEOUT, gather_bytes: limits::GATHER_BYTES }
    }

    /// Speaks TLS to every worker, and trusts only these certificates, in PEM. Any address but loopback needs this.
    pub fn tls(self, authority: impl Into<Vec<u8>>) -> Self {
        Self { authority: Some(authority.into()), ..self }
    }

    /// Fails a query that has not ended after this long; the default is [`limits::TIMEOUT`].
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// A `GROUP BY` whose partial states are expected to take more than this is folded by the workers, after a shuffle,
    /// and a smaller one by the coordinator. The default is [`limits::GATHER_BYTES`]. The answer is the same.
    pub fn gather_bytes(self, bytes: usize) -> Self {
        Self { gather_bytes: bytes, ..self }
    }
}

/// A list of workers, and connections to them that are opened as they are needed. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Cluster {
    workers: Arc<[Url]>,
    network: Arc<Network>,
    timeout: Duration,
    gather_bytes: usize,
}

impl Cluster {
    /// The workers at these addresses, each `HOST:PORT`. They use the same addresses to reach each other.
    pub fn new(addresses: impl IntoIterator<Item = impl AsRef<str>>, options: ClusterOptions) -> Result<Self> {
        let ClusterOptions { token, authority, timeout, gather_bytes } = options;
        let workers =
            addresses.into_iter().map(|address| network::url(address.as_ref())).collect::<Result<Arc<[_]>, _>>()?;
        if !(1..=limits::WORKERS).contains(&workers.len()) {
            return refuse(format!("a cluster has 1 to {} workers, not {}", limits::WORKERS, workers.len()));
        }
        let network = Arc::new(Network::new(token, authority.as_deref()));
        for url in workers.iter() {
            network.endpoint(url).map_err(|error| blame(&network::address(url), &error))?;
        }
        Ok(Self { workers, network, timeout, gather_bytes })
    }

    /// A SQL session for [`Self::execute`].
    pub fn session(&self) -> Session {
        Session::build(None, self.configure(Session::builder()))
    }

    /// Runs one statement on the workers' tables as they are now. Statements that write are refused.
    pub async fn execute(&self, session: &mut Session, sql: &str) -> Result<Outcome> {
        session.execute_on_future(self.tables(), sql).await
    }

    /// Lets a DataFusion session of the caller's, which has been through [`furldb_sql::with_furl`], read
    /// [the cluster's tables](Self::tables). Call it after setting any query planner. Files are read, and the caller's
    /// own functions run, on the coordinator.
    pub fn configure(&self, builder: SessionStateBuilder) -> SessionStateBuilder {
        plan::with_planner(builder, self)
    }

    /// Asks every worker what tables it has, and unites them. This fixes their definitions; each query sees the rows that
    /// are there when it runs. Register it with [`furldb_sql::FurlSchema::pinned`].
    ///
    /// Fails if a worker does not answer, or if two serve the same database.
    pub async fn tables(&self) -> Result<Arc<dyn Source>> {
        let workers = try_join_all(self.workers.iter().map(|url| self.describe(url))).await?;
        Ok(Arc::new(Union::new(workers, self.gather_bytes)?))
    }

    async fn describe(&self, url: &Url) -> Result<(String, Description)> {
        let address = network::address(url);
        let ask = async {
            let reply = self.network.client(url, HeaderMap::new())?.get_worker_info(GetWorkerInfoRequest {}).await?;
            Description::from_text(&reply.version)
        };
        match tokio::time::timeout(self.timeout, ask).await {
            Ok(Ok(description)) => Ok((address, description)),
            Ok(Err(error)) => Err(blame(&address, &error).into()),
            Err(_) => Err(late(&[address], self.timeout).into()),
        }
    }

    pub(crate) fn workers(&self) -> &[Url] {
        &self.workers
    }

    pub(crate) fn network(&self) -> &Arc<Network> {
        &self.network
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.timeout
    }
}
