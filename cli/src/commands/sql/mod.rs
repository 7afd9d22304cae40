//! `furl sql`.

mod local;
mod meta;
mod refresh;
mod remote;
mod runner;
mod script;
mod shell;

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Args;
use furldb_sql::MemoryLimit;

use self::local::Local;
pub(super) use self::remote::Remote;
use self::runner::{Runner, Tables};
use crate::error::{Result, fail};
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
    /// The most memory for one statement, such as 300MB [default: 2GB]
    #[arg(long, value_name = "SIZE")]
    memory_limit: Option<MemoryLimit>,
    #[command(flatten)]
    script: script::Options,
    #[command(flatten)]
    remote: Remote,
}

impl Sql {
    pub fn run(self) -> Result<()> {
        let (tables, sql) = match self.database {
            Some(folder) if !self.remote.is_chosen() => (Tables::Local(Local::open(folder)?), self.sql),
            // With no database to name, the first argument is the SQL.
            first => match (first.map(|sql| sql.into_os_string().into_string()).transpose(), self.sql) {
                (Ok(sql), None) => (Tables::Remote(self.remote.cluster()?), sql),
                _ => fail!("with --workers, give no database, and the SQL as one argument in UTF-8"),
            },
        };
        let mut runner = Runner::new(tables, self.format)?;
        if let Some(limit) = self.memory_limit {
            runner.limit_memory(limit)?;
        }
        let outcome = run_statements(&mut runner, sql.as_deref(), self.script);
        let ended = runner.check_transaction_ended();
        runner.finish();
        outcome.and(ended)
    }
}

fn run_statements(runner: &mut Runner, sql: Option<&str>, options: script::Options) -> Result<()> {
    match sql {
        Some(sql) => script::run(runner, sql.as_bytes(), options),
        None if std::io::stdin().is_terminal() => shell::run(runner),
        None => script::run(runner, std::io::stdin(), options),
    }
}
