//! `furl sql`.

mod refresh;
mod remote;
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
    /// The database's folder, which the first write creates. Leave it out with --workers
    #[arg(value_name = "DB", required_unless_present = "workers")]
    database: Option<PathBuf>,
    /// Statements, separated by semicolons
    sql: Option<String>,
    /// How to print results
    #[arg(long, short, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    script: script::Options,
    #[command(flatten)]
    remote: remote::Remote,
}

impl Sql {
    pub fn run(self) -> Result<()> {
        let Some(folder) = self.database.as_ref().filter(|_| !self.remote.is_chosen()) else {
            return self.remote.run(self.database, self.sql, self.format, self.script);
        };
        let database = Database::open_with(folder, Options::default().access(Access::OnDemand))?;
        let mut runner = Runner::new(Session::new(database.clone()), self.format)?;
        let outcome = run_statements(&mut runner, self.sql.as_deref(), self.script);
        // The statements before an error stay committed, so they are merged too.
        if runner.finish() {
            super::close(database, true);
        }
        outcome
    }
}

fn run_statements(runner: &mut Runner, sql: Option<&str>, options: script::Options) -> Result<()> {
    match sql {
        Some(sql) => script::run(runner, sql.as_bytes(), options),
        None if std::io::stdin().is_terminal() => shell::run(runner),
        None => script::run(runner, std::io::stdin(), options),
    }
}
