//! SQL over furl tables, on DataFusion.
//!
//! A [`Session`] runs all of furl's SQL on one database:
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! use furldb_sql::{Outcome, Session};
//!
//! let mut session = Session::new(furldb::Database::open("metrics")?);
//! if let Outcome::Rows(rows) = session.execute("SELECT device, max(temperature) FROM readings GROUP BY 1").await? {
//!     println!("{:?}", rows.collect().await?);
//! }
//! # Ok(())
//! # }
//! ```
//!
//! A service that has a DataFusion session of its own builds it [`with_furl`] and registers a [`FurlSchema`].

mod budget;
pub mod catalog;
mod copy;
mod error;
pub mod external;
mod functions;
mod interrupt;
pub mod limits;
mod outcome;
pub mod output;
mod permissions;
mod plain_views;
pub mod print;
mod provider;
mod rules;
mod script;
mod session;
mod setup;
mod stack;
mod statement;
pub mod translate;
mod value;
mod view;
mod zone;

pub use datafusion;

pub use self::budget::{Budget, MemoryLimit};
pub use self::error::{Error, Position, Result};
pub use self::interrupt::Interrupt;
pub use self::outcome::{Outcome, Rows};
pub use self::permissions::Permissions;
pub(crate) use self::provider::FurlTable;
pub use self::provider::{FurlSchema, Local, Source, rows_read};
pub use self::script::{first_statement, statements};
pub use self::session::Session;
pub use self::setup::with_furl;
pub use self::statement::Parameter;
pub use self::statement::describe::Prepared;
pub use self::statement::names::with_distinct_names;
