//! The `furl` program: load files into a furl database and query it.

mod allocator;
mod commands;
mod error;
mod output;
mod signals;
mod terminal;

use std::process::ExitCode;

use clap::Parser;
use furldb_sql::output::threads;

use crate::commands::Command;
use crate::error::Error;

/// Load time-stamped events into a furl database and query them
#[derive(Parser)]
#[command(name = "furl", version)]
struct Program {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    match Program::parse().command.run() {
        Ok(()) | Err(Error::ClosedPipe) => ExitCode::SUCCESS,
        // What a shell reports for a program that SIGPIPE ended.
        Err(Error::Abandoned) => ExitCode::from(141),
        Err(error) => {
            terminal::note(&format!("furl: {error}"));
            ExitCode::FAILURE
        }
    }
}
