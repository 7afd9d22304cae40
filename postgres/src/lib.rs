//! Serves a furl database over PostgreSQL's protocol, to psql, drivers and dashboards.
//!
//! ```no_run
//! # let db = furldb::Database::open("events.furl")?;
//! use furldb_postgres::{Server, ServerOptions};
//!
//! let server = Server::start(db.clone(), "127.0.0.1:5432", ServerOptions::from_env()?)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! pgwire does TLS, SCRAM and the messages that go out. Those that come in are read here, since its own readers take a
//! gigabyte from anyone, panic on short ones, and change text that is not UTF-8.

mod activity;
mod connection;
mod error;
mod login;
mod messages;
mod options;
mod server;
mod values;
mod wire;

pub use self::options::{ServerOptions, limits};
pub use self::server::{Backend, Server};
