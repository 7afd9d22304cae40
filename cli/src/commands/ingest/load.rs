//! One commit of `furl ingest`, with the table or the columns that it needs.

use std::collections::HashSet;
use std::sync::Arc;

use furldb::{ColumnDef, Database, TableDef, Transaction};
use furldb_read::{At, Input, Reader, Rejects, Sink, Target};
use furldb_sql::external;
use furldb_sql::print::{column_type, create_table, identifier};
use indicatif::ProgressBar;
use parking_lot::Mutex;

use super::Ingest;
use crate::error::{Error, Result, fail};
use crate::terminal::{counted, note, progress_bar};

/// About what a thread needs to read with. A small budget has fewer threads.
const THREAD_BYTES: usize = 16_000_000;

pub struct Loader<'a> {
    command: &'a Ingest,
    /// How many it has committed.
    pub rows: u64,
    /// Whether the table's types were inferred from other rows than these.
    has_earlier_types: bool,
    /// A stream would bring the same notes with every commit.
    noted: Mutex<HashSet<String>>,
}

/// The rows of all inputs, not yet committed.
struct Filled {
    transaction: Transaction,
    rejects: Rejects,
    /// The columns of the inputs that the table lacks.
    skipped: Vec<String>,
    notes: Vec<String>,
}

impl<'a> Loader<'a> {
    pub fn new(command: &'a Ingest) -> Self {
        Self { command, rows: 0, has_earlier_types: false, noted: Mutex::default() }
    }

    pub fn find_table(&self, database: &Database) -> Result<Option<Arc<TableDef>>> {
        let name = &self.command.table;
        let is_external = external::tables(&database.snapshot()?)?.iter().any(|table| table.name == *name);
        if is_external || external::is_reserved(name) {
            fail!("{name:?} is an external table, or reserved for them; load the files into another");
        }
        let tables = database.tables()?;
        let names: Vec<_> = tables.iter().map(|table| table.name.clone()).collect();
        Ok(furldb_read::find(&names, name).map(|position| tables[position].clone()))
    }

    /// This needs no write lock.
    pub fn infer_if_missing(&self, database: &Database, inputs: &mut [Input]) -> Result<Option<Target>> {
        if self.find_table(database)?.is_some() {
            return Ok(None);
        }
        let rejects = self.rejects()?;
        self.reading("finding types", inputs, &rejects, |reader, inputs| reader.infer(inputs, self.threads())).map(Some)
    }

    /// Loads the inputs as one commit. Another process may have made or dropped the table since it was `inferred`.
    pub fn commit(&mut self, database: &Database, inputs: &mut [Input], inferred: Option<Target>) -> Result<()> {
        let mut transaction = database.transaction();
        match (self.find_table(database)?, inferred) {
            (Some(table), _) if table.add_columns || self.command.add_columns => self.grow(database, &table, inputs),
            (Some(table), _) => self.finish(self.fill(transaction, &table, inputs)?),
            (None, Some(target)) => {
                let table = target.define(&self.command.table);
                transaction.create_table(table.clone())?;
                self.finish(self.fill(transaction, &table, inputs)?)?;
                note(&format!("{};", create_table(&table)));
                Ok(())
            }
            (None, None) => fail!("table {:?} has just been dropped", self.command.table),
        }
    }

    /// Most loads bring no new field, and only reading them tells. So the rare one that does is read again.
    fn grow(&mut self, database: &Database, table: &TableDef, inputs: &mut [Input]) -> Result<()> {
        self.has_earlier_types = table.add_columns;
        let target = Target::of(table);
        for input in inputs.iter().filter(|input| input.size.is_none()) {
            if Reader::new(&self.command.options).may_skip_columns(input, &target)? {
                input.keep();
            }
        }
        let filled = self.fill(database.transaction(), table, inputs)?;
        if filled.skipped.iter().all(String::is_empty) {
            return self.finish(filled);
        }
        let Filled { transaction, rejects, skipped, .. } = filled;
        drop(transaction);
        let columns = self.reading("finding types", inputs, &rejects, |reader, inputs| {
            reader.infer_columns(inputs, &target, &skipped, self.threads())
        })?;
        let mut wider = table.clone();
        wider.columns.extend(columns.iter().cloned());
        let handle = database.evolve(wider.clone())?;
        let outcome = self.fill(database.transaction(), &wider, inputs).and_then(|filled| self.finish(filled));
        for column in &columns {
            match outcome {
                Ok(()) => note(&add_column(table, column)),
                // The columns may have rows.
                Err(Error::UncertainCommit(_)) => {}
                // The load's own error says more than this one would.
                Err(_) => _ = handle.drop_column(&column.name),
            }
        }
        outcome
    }

    fn fill(&self, mut transaction: Transaction, table: &TableDef, inputs: &mut [Input]) -> Result<Filled> {
        let rejects = self.rejects()?;
        let target = Target::of(table);
        crate::allocator::fit_buffers(self.threads() * table.columns.len(), self.command.budget());
        let mut forks: Vec<_> = (0..self.threads()).map(|_| transaction.fork()).collect();
        let mut skipped = Vec::new();
        let mut notes = Vec::new();
        self.reading("loading", inputs, &rejects, |reader, inputs| {
            let mut sinks: Vec<_> = forks.iter_mut().map(|fork| sink(fork, &table.name)).collect();
            for input in inputs {
                let mut unmatched = reader.read(input, &target, &mut sinks)?;
                if self.command.commit_every.is_some() {
                    // Which keys a moment of a log lacks is no news.
                    unmatched.absent.clear();
                    unmatched.not_ignored.clear();
                }
                notes.extend(unmatched.notes(&input.name));
                skipped.extend(unmatched.skipped);
            }
            Ok(())
        })?;
        // `join` spills what is left after a failure, and returns the error.
        std::thread::scope(|scope| forks.iter_mut().for_each(|fork| drop(scope.spawn(|| fork.spill()))));
        forks.into_iter().try_for_each(|fork| transaction.join(fork))?;
        Ok(Filled { transaction, rejects, skipped, notes })
    }

    fn finish(&mut self, filled: Filled) -> Result<()> {
        if let Some(name) = self.command.options.file_column.as_ref().filter(|name| filled.skipped.contains(name)) {
            fail!("--file-column names {name:?}, which the table lacks: add it, or pass --add-columns");
        }
        filled.notes.into_iter().for_each(|text| self.note_once(text));
        let set_aside = filled.rejects.save()?;
        let commit = filled.transaction.commit().map_err(|error| match error {
            furldb::Error::Io { .. } => Error::UncertainCommit(error),
            other => other.into(),
        })?;
        self.rows += commit.rows;
        if let Some(path) = self.command.rejects.as_ref().filter(|_| set_aside > 0) {
            note(&format!("set {} aside in {}", counted(set_aside, "bad row"), path.display()));
        }
        commit.omissions().iter().for_each(|omission| note(omission));
        Ok(())
    }

    fn threads(&self) -> usize {
        crate::threads().min(self.command.budget() / THREAD_BYTES).max(1)
    }

    fn rejects(&self) -> Result<Rejects> {
        Ok(self.command.rejects.as_deref().map(Rejects::to_file).transpose()?.unwrap_or_default())
    }

    fn note_once(&self, text: String) {
        if self.noted.lock().insert(text.clone()) {
            note(&text);
        }
    }

    /// Makes one pass over the inputs, with a progress bar if standard error is a terminal.
    fn reading<T>(
        &self,
        activity: &'static str,
        inputs: &mut [Input],
        rejects: &Rejects,
        pass: impl FnOnce(&Reader, &mut [Input]) -> furldb_read::Result<T>,
    ) -> Result<T> {
        let bar = match self.command.commit_every {
            Some(_) => ProgressBar::hidden(),
            None => progress_bar(activity, inputs.iter().map(|input| input.size).sum()),
        };
        let mut options = self.command.options.clone();
        // All files of a commit have the one "now".
        options.at = options.at.map(|at| At::Micros(at.micros()));
        options.keeps_digits = self.has_earlier_types && !self.command.as_numbers;
        let progress = |bytes| bar.inc(bytes);
        let note = |text| bar.suspend(|| self.note_once(text));
        let reader = Reader::new(&options).parquet_memory(self.command.budget() / 6);
        Ok(pass(&reader.rejects(rejects).on_progress(&progress).on_note(&note), inputs)?)
    }
}

fn sink<'a>(transaction: &'a mut Transaction, table: &'a str) -> Sink<'a> {
    Box::new(move |batch| Ok(transaction.append_valid(table, &batch)?))
}

fn add_column(table: &TableDef, column: &ColumnDef) -> String {
    format!("ALTER TABLE {} ADD COLUMN {} {};", identifier(&table.name), identifier(&column.name), column_type(column))
}
