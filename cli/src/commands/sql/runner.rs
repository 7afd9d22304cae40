//! Runs one statement and prints its result.

use std::io::{BufWriter, IsTerminal, StdoutLock, Write};
use std::sync::Arc;

use furldb_cluster::Cluster;
use furldb_sql::output::{CopyForm, CopyStyle};
use furldb_sql::{MemoryLimit, Outcome, Rows, Session, with_distinct_names};
use futures::TryStreamExt;
use tokio::runtime::Runtime;

use super::local::{Local, Use};
use super::refresh::Bar;
use crate::error::{Context, Error, Result, fail};
use crate::output::Format;
use crate::signals::{self, CtrlC, Running};
use crate::terminal::{self, counted};

const NO_SUCH_TABLE: &str = "42P01";

/// What a statement did.
pub enum Effect {
    Printed(u64),
    /// The result has more rows than these.
    Cut(u64),
    Changed(u64),
    Done,
}

impl Effect {
    pub fn describe(&self) -> String {
        match *self {
            Self::Printed(rows) => counted(rows, "row"),
            Self::Cut(rows) => format!(r"only the first {} (\maxrows 0 shows all)", counted(rows, "row")),
            Self::Changed(rows) => format!("{} affected", counted(rows, "row")),
            Self::Done => "done".into(),
        }
    }
}

pub enum Tables {
    Local(Local),
    Remote(Cluster),
}

pub struct Runner {
    session: Session,
    bar: Bar,
    tables: Tables,
    /// `None` as long as signals simply end the program.
    running: Option<Arc<Running>>,
    runtime: Runtime,
    format: Format,
    out: BufWriter<StdoutLock<'static>>,
    is_terminal: bool,
    most_rows: u64,
}

impl Runner {
    pub fn new(tables: Tables, format: Format) -> Result<Self> {
        let mut session = match &tables {
            Tables::Local(_) => Session::build(None, Session::builder()),
            Tables::Remote(cluster) => cluster.session(),
        };
        let bar = Bar::of(&mut session);
        let runtime =
            tokio::runtime::Builder::new_multi_thread().enable_all().build().context("cannot start threads")?;
        let out = BufWriter::with_capacity(64 << 10, std::io::stdout().lock());
        Ok(Self {
            session,
            bar,
            tables,
            running: None,
            runtime,
            format,
            is_terminal: out.get_ref().is_terminal(),
            out,
            most_rows: u64::MAX,
        })
    }

    pub fn run(&mut self, statement: &str) -> Result<Effect> {
        // Only COPY has something to clear up, and other statements are spared the start of a thread.
        if self.running.is_none() && statement.as_bytes().windows(4).any(|word| word.eq_ignore_ascii_case(b"copy")) {
            self.listen(CtrlC::EndsProgram)?;
        }
        if statement.eq_ignore_ascii_case("SHOW TABLES") {
            self.missing_database().iter().for_each(|missing| terminal::note(missing));
        }
        crate::allocator::keep_within(self.session.memory_limit());
        let running = self.running.clone();
        let mut execute = || self.with_database(|runner| runner.execute(statement));
        match running {
            Some(running) => running.run(execute),
            None => execute(),
        }
    }

    /// Lends the session its database, if it has one, for the time of `work` and of any transaction that this begins.
    fn with_database<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if let (Tables::Local(local), false) = (&self.tables, self.session.in_transaction()) {
            self.session.set_database(Some(local.lend()?));
        }
        let outcome = work(self);
        if self.session.in_transaction() {
            return outcome;
        }
        let used = match &outcome {
            _ if self.session.has_written() => Use::Wrote,
            Ok(_) => Use::Read,
            Err(_) => Use::Failed,
        };
        self.session.set_database(None);
        if let Tables::Local(local) = &mut self.tables {
            local.take_back(used)?;
        }
        outcome
    }

    fn execute(&mut self, statement: &str) -> Result<Effect> {
        let terminal = if self.is_terminal { terminal::width() } else { None };
        let effect = self.runtime.block_on(async {
            let outcome = match &self.tables {
                Tables::Remote(cluster) => cluster.execute(&mut self.session, statement).await,
                Tables::Local(_) => self.session.execute(statement).await,
            };
            self.bar.clear();
            Ok(match outcome? {
                Outcome::Rows(rows) => print(rows, self.format, &mut self.out, terminal, self.most_rows).await?,
                Outcome::Copied(rows, style) => copy_out(rows, &style, &mut self.out, self.is_terminal).await?,
                Outcome::Count(rows) => Effect::Changed(rows),
                Outcome::Refreshed(report) => super::refresh::report(&report),
                _ => Effect::Done,
            })
        });
        self.session.notices().iter().for_each(|notice| terminal::note(notice));
        let flushed = self.out.flush().map_err(Error::output);
        match effect {
            Err(Error::Sql(error))
                if error.sqlstate() == NO_SUCH_TABLE
                    && let Some(missing) = self.missing_database() =>
            {
                fail!("{missing}")
            }
            effect => effect.and_then(|effect| flushed.map(|()| effect)),
        }
    }

    /// What to say if the folder has no database yet, as when its name is mistyped.
    pub fn missing_database(&self) -> Option<String> {
        let Tables::Local(local) = &self.tables else { return None };
        local.missing().map(|folder| format!("there is no database in {}; the first write makes one", folder.display()))
    }

    /// With 0, results are whole. A chart always is.
    pub fn cut_results_at_a_terminal(&mut self, rows: u64) {
        self.most_rows = if rows > 0 && self.is_terminal && self.format != Format::Chart { rows } else { u64::MAX };
    }

    pub fn limit_memory(&mut self, limit: MemoryLimit) -> Result<()> {
        self.run(&format!("SET {} = '{limit}'", MemoryLimit::SETTING)).map(drop)
    }

    /// Takes over the signals that would have ended the program on the spot.
    pub fn listen(&mut self, ctrl_c: CtrlC) -> Result<()> {
        signals::listen(ctrl_c, self.session.interrupt(), self.running.insert(Arc::default()).clone())
    }

    /// The words that a shell can complete.
    pub fn names(&mut self) -> Vec<String> {
        self.with_database(|runner| Ok(runner.session.names()?)).unwrap_or_default()
    }

    /// Rolls back a transaction that is still open, and fails then.
    pub fn check_transaction_ended(&mut self) -> Result<()> {
        if self.session.in_transaction() {
            self.run("ROLLBACK")?;
            fail!("a transaction was never committed, so nothing of it was written; end it with COMMIT");
        }
        Ok(())
    }

    /// Stops what is left of abandoned queries, and closes the database.
    pub fn finish(self) {
        self.runtime.shutdown_background();
        if let Tables::Local(local) = self.tables {
            local.finish();
        }
    }
}

async fn print(
    mut rows: Rows,
    format: Format,
    out: &mut dyn Write,
    terminal: Option<usize>,
    most_rows: u64,
) -> Result<Effect> {
    if format == Format::Json {
        let keys = with_distinct_names(&rows.schema());
        rows = rows.named_as(&keys);
    }
    // Most failures come before the first batch, and then leave no header behind.
    let mut next = rows.try_next().await?;
    let (mut printer, mut count) = (format.printer(&rows.schema(), out, terminal)?, 0);
    while let Some(batch) = next {
        if batch.num_rows() as u64 > most_rows - count {
            printer.batch(&batch.slice(0, (most_rows - count) as usize))?;
            return printer.finish().map(|()| Effect::Cut(most_rows));
        }
        printer.batch(&batch)?;
        count += batch.num_rows() as u64;
        next = rows.try_next().await?;
    }
    printer.finish()?;
    Ok(Effect::Printed(count))
}

/// `COPY ... TO STDOUT`
async fn copy_out(mut rows: Rows, style: &CopyStyle, out: &mut dyn Write, is_terminal: bool) -> Result<Effect> {
    if style.form == CopyForm::Binary {
        fail!("COPY's binary format is only for PostgreSQL's protocol; write FORMAT csv, or pass --format arrow");
    }
    let mut write = |line: Vec<u8>| {
        let shown = |field| terminal::escaped(field).into_owned();
        let text = String::from_utf8_lossy(&line);
        let text = if is_terminal {
            Vec::from_iter(text.trim_end_matches('\n').split('\t').map(shown)).join("\t") + "\n"
        } else {
            text.into_owned()
        };
        out.write_all(text.as_bytes()).map_err(Error::output)
    };
    style.header(&rows.schema()).map(&mut write).transpose()?;
    let mut count = 0;
    while let Some(batch) = rows.try_next().await? {
        style.lines(&batch)?.into_iter().try_for_each(&mut write)?;
        count += batch.num_rows() as u64;
    }
    Ok(Effect::Printed(count))
}
