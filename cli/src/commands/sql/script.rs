//! Runs the statements of a script as they arrive.

use std::io::{BufRead, BufReader, IsTerminal, Read};

use clap::Args;
use encoding_rs_io::DecodeReaderBytesBuilder;
use furldb_sql::limits::STATEMENT_BYTES;
use furldb_sql::{Position, first_statement, statements};

use super::runner::{Effect, Runner};
use crate::error::{Context, Error, Result, fail};
use crate::terminal::{counted, escaped, note};

#[derive(Args, Clone, Copy)]
#[group(skip)]
pub struct Options {
    /// Go on with a script after a statement has failed, and exit with 1 at its end
    #[arg(long)]
    keep_going: bool,
    /// Say on standard error what each statement of a script did, once its rows are printed
    #[arg(long)]
    status: bool,
    /// Add to a script's errors their cause as it was raised, for a bug report
    #[arg(long)]
    verbose: bool,
}

pub fn run(runner: &mut Runner, source: impl Read, options: Options) -> Result<()> {
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
    let mut source = BufReader::with_capacity(256 << 10, decoded);
    let mut script = Script { runner, options, start: Position::START, failures: 0, is_output_closed: false };
    let mut pending = String::new();
    loop {
        if source.by_ref().take(STATEMENT_BYTES as u64).read_line(&mut pending).context("cannot read the script")? == 0
        {
            statements(&pending).try_for_each(|statement| script.run(&pending, statement))?;
            if script.failures > 0 {
                fail!("{} failed", counted(script.failures, "statement"));
            }
            return Ok(());
        }
        // Looking for ends only when the next read might wait keeps a statement of many lines from being scanned for each.
        if source.buffer().contains(&b'\n') {
            continue;
        }
        let mut rest = pending.as_str();
        while let Some((statement, after)) = first_statement(rest) {
            script.run(rest, statement)?;
            script.start = Position::at_end_of(&rest[..rest.len() - after.len()]).after(script.start);
            rest = after;
        }
        pending.drain(..pending.len() - rest.len());
        if pending.len() > STATEMENT_BYTES {
            fail!(
                "line {}: the statement is longer than {STATEMENT_BYTES} bytes, or a quote is never closed",
                script.start.line
            );
        }
    }
}

struct Script<'a> {
    runner: &'a mut Runner,
    options: Options,
    /// Where the text that has not run begins.
    start: Position,
    failures: u64,
    is_output_closed: bool,
}

impl Script<'_> {
    /// Runs `statement`, which is a slice of `text`.
    fn run(&mut self, text: &str, statement: &str) -> Result<()> {
        if self.is_output_closed {
            return Err(Error::Abandoned);
        }
        let before = &text[..statement.as_ptr().addr() - text.as_ptr().addr()];
        let start = || Position::at_end_of(before).after(self.start);
        match self.runner.run(statement) {
            Ok(effect) if self.options.status => note(&format!("furl: line {}: {}", start().line, effect.describe())),
            Ok(effect @ Effect::Changed(_)) if std::io::stderr().is_terminal() => note(&effect.describe()),
            Ok(_) => {}
            Err(Error::ClosedPipe) => self.is_output_closed = true,
            Err(error) if self.options.keep_going => {
                let message = self.message(error, start());
                note(&format!("furl: in the statement at line {}: {}", start().line, escaped(&message)));
                self.failures += 1;
            }
            Err(error) => match start().line {
                1 => fail!("{}", self.message(error, start())),
                line => fail!("in the statement at line {line}: {}", self.message(error, start())),
            },
        }
        Ok(())
    }

    /// What to say of the failure of the statement that begins at `start`.
    fn message(&self, error: Error, start: Position) -> String {
        let Error::Sql(error) = error else { return error.to_string() };
        let error = error.in_script(start);
        match std::error::Error::source(&error) {
            Some(cause) if self.options.verbose => format!("{error} [{cause}]"),
            _ => error.to_string(),
        }
    }
}
