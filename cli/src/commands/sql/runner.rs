//! Runs one statement and prints its result.

use std::io::{BufWriter, IsTerminal, StdoutLock, Write};

use furldb_cluster::Cluster;
use furldb_sql::{Outcome, Rows, Session, with_distinct_names};
use futures::TryStreamExt;
use tokio::runtime::Runtime;

use super::refresh::Bar;
use crate::error::{Context, Error, Result};
use crate::output::Format;
use crate::terminal::{self, counted};

/// What a statement did.
pub enum Effect {
    Printed(u64),
    Changed(u64),
    Done,
}

impl Effect {
    pub fn describe(&self) -> String {
        match *self {
            Self::Printed(rows) => counted(rows, "row"),
            Self::Changed(rows) => format!("{} affected", counted(rows, "row")),
            Self::Done => "done".into(),
        }
    }
}

pub struct Runner {
    session: Session,
    bar: Bar,
    /// Where the tables are, if not in the session's database.
    pub cluster: Option<Cluster>,
    runtime: Runtime,
    format: Format,
    out: BufWriter<StdoutLock<'static>>,
    is_terminal: bool,
}

impl Runner {
    pub fn new(mut session: Session, format: Format) -> Result<Self> {
        let bar = Bar::of(&mut session);
        let runtime =
            tokio::runtime::Builder::new_multi_thread().enable_all().build().context("cannot start threads")?;
        let out = BufWriter::with_capacity(64 << 10, std::io::stdout().lock());
        Ok(Self { session, bar, cluster: None, runtime, format, is_terminal: out.get_ref().is_terminal(), out })
    }

    pub fn run(&mut self, statement: &str) -> Result<Effect> {
        let terminal = if self.is_terminal { terminal::width() } else { None };
        let effect = self.runtime.block_on(async {
            let outcome = match &self.cluster {
                Some(cluster) => cluster.execute(&mut self.session, statement).await,
                None => self.session.execute(statement).await,
            };
            self.bar.clear();
            Ok(match outcome? {
                Outcome::Rows(rows) => Effect::Printed(print(rows, self.format, &mut self.out, terminal).await?),
                Outcome::Count(rows) => Effect::Changed(rows),
                Outcome::Refreshed(report) => super::refresh::report(&report),
                Outcome::Done => Effect::Done,
            })
        });
        let flushed = self.out.flush().map_err(Error::output);
        effect.and_then(|effect| flushed.map(|()| effect))
    }

    /// From now on Ctrl-C cancels the running statement, where it would have ended the program.
    pub fn cancel_on_ctrl_c(&self) {
        let interrupt = self.session.interrupt();
        self.runtime.spawn(async move {
            while tokio::signal::ctrl_c().await.is_ok() {
                interrupt.cancel();
            }
        });
    }

    /// The words that a shell can complete.
    pub fn names(&self) -> Vec<String> {
        self.session.names().unwrap_or_default()
    }

    /// Stops what is left of abandoned queries, and says whether any statement wrote.
    pub fn finish(self) -> bool {
        self.runtime.shutdown_background();
        self.session.has_written()
    }
}

async fn print(mut rows: Rows, format: Format, out: &mut dyn Write, terminal: Option<usize>) -> Result<u64> {
    if format == Format::Json {
        let keys = with_distinct_names(&rows.schema());
        rows = rows.named_as(&keys);
    }
    // Most failures come before the first batch, and then leave no header behind.
    let mut next = rows.try_next().await?;
    let (mut printer, mut count) = (format.printer(&rows.schema(), out, terminal)?, 0);
    while let Some(batch) = next {
        printer.batch(&batch)?;
        count += batch.num_rows() as u64;
        next = rows.try_next().await?;
    }
    printer.finish()?;
    Ok(count)
}
