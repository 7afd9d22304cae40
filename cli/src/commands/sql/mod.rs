//! `furl sql`.

mod runner;
mod script;
mod shell;

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Args;
use furldb::{Access, Database, Options};
use furldb_sql::Session;

use self::runner::Runner;
use crate::error::Result;
use crate::output::Format;

/// Run SQL: the argument, a script on standard input, or a shell on a terminal
#[derive(Args)]
pub struct Sql {
    /// The database's folder, which the first write creates
    #[arg(value_name = "DB")]
    database: PathBuf,
    /// Statements, separated by semicolons
    sql: Option<String>,
    /// How to print results
    #[arg(long, short, value_enum, default_value_t)]
    format: Format,
}

impl Sql {
    pub fn run(self) -> Result<()> {
        let database = Database::open_with(&self.database, Options::default().access(Access::OnDemand))?;
        let mut runner = Runner::new(Session::new(database.clone()), self.format)?;
        let outcome = match &self.sql {
            Some(sql) => script::run(&mut runner, sql.as_bytes()),
            None if std::io::stdin().is_terminal() => shell::run(&mut runner),
            None => script::run(&mut runner, std::io::stdin()),
        };
        // The statements before an error stay committed, so they are merged too.
        if runner.finish() {
            super::merge_and_close(database);
        }
        outcome
    }
}
