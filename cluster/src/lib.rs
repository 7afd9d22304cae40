//! One SQL query over many furl databases, on datafusion-distributed.
//!
//! Each instance of a service writes to a database of its own and runs a [`Worker`] beside it. A [`Cluster`] then sees
//! each table as the union of theirs. Workers plan for themselves, and send partial states, not rows.
//!
//! ```no_run
//! # async fn example(database: furldb::Database) -> Result<(), Box<dyn std::error::Error>> {
//! use furldb_cluster::{Cluster, ClusterOptions, Token, Worker, WorkerOptions};
//! use furldb_sql::Outcome;
//!
//! // In each instance:
//! let worker = Worker::bind(database, "127.0.0.1:7001".parse()?, WorkerOptions::new(Token::from_env()?))?;
//! tokio::spawn(worker.serve(std::future::pending()));
//!
//! // Wherever the question is asked:
//! let cluster = Cluster::new(["127.0.0.1:7001", "127.0.0.1:7002"], ClusterOptions::new(Token::from_env()?))?;
//! let sql = "SELECT device, avg(temperature) FROM readings GROUP BY 1";
//! if let Outcome::Rows(rows) = cluster.execute(&mut cluster.session(), sql).await? {
//!     println!("{:?}", rows.collect().await?);
//! }
//! # Ok(())
//! # }
//! ```

mod cluster;
mod codec;
mod description;
mod error;
pub mod limits;
mod link;
mod network;
mod plan;
mod settings;
#[cfg(test)]
mod tests;
mod token;
mod union;
mod worker;

pub use self::cluster::{Cluster, ClusterOptions};
pub use self::token::Token;
pub use self::worker::{Tls, Worker, WorkerOptions};
