//! Loads files of any format into a table, and infers that table.

use arrow::array::RecordBatch;
use furldb::{ColumnDef, Rejection};

use crate::binding::column_type;
use crate::error::{Result, fail};
use crate::infer::{self, Guess};
use crate::input::Progress;
use crate::names::{find, tidy};
use crate::{Input, Options, Rejects, Target, Unmatched, columnar, text};

/// Takes the batches of one thread. Their columns have the table's names. Returns the rows that do not fit.
pub type Sink<'a> = Box<dyn FnMut(RecordBatch) -> Result<Vec<Rejection>> + Send + 'a>;

/// Reads the files of one load.
#[derive(Clone, Copy)]
#[must_use]
pub struct Reader<'a> {
    pub(crate) options: &'a Options,
    pub(crate) rejects: &'a Rejects,
    pub(crate) progress: Progress<'a>,
    pub(crate) note: &'a (dyn Fn(String) + Sync),
    pub(crate) parquet_memory: usize,
}

impl<'a> Reader<'a> {
    /// A reader for which the first bad row is an error.
    pub fn new(options: &'a Options) -> Self {
        Self { options, rejects: Rejects::none(), progress: &|_| (), note: &|_| (), parquet_memory: 40_000_000 }
    }

    /// Sets bad rows aside, and reads on.
    pub fn rejects(self, rejects: &'a Rejects) -> Self {
        Self { rejects, ..self }
    }

    /// The bytes that a thread may take to decode a Parquet row group: 40 MB by default, which is enough for 19 columns
    /// of any length. A row group that needs more passes through a temporary file.
    pub fn parquet_memory(self, bytes: usize) -> Self {
        Self { parquet_memory: bytes, ..self }
    }

    /// Calls `progress`, from any thread, with each further number of stored bytes that it has read.
    pub fn on_progress(self, progress: &'a (dyn Fn(u64) + Sync)) -> Self {
        Self { progress, ..self }
    }

    /// Calls `note` with what the user should know, such as that a title was skipped.
    pub fn on_note(self, note: &'a (dyn Fn(String) + Sync)) -> Self {
        Self { note, ..self }
    }

    /// Finds the table that holds every value of `inputs`, which can be read again afterwards. Text is read to its end,
    /// on `threads` threads.
    pub fn infer(&self, inputs: &mut [Input], threads: usize) -> Result<Target> {
        let guesses = self.guess(inputs, &[], threads)?;
        self.explain(&guesses);
        infer::table(guesses, self.options)
    }

    /// As [`Self::infer`], for the columns that a load into `target` has [skipped](Unmatched::skipped).
    pub fn infer_columns(
        &self,
        inputs: &mut [Input],
        target: &Target,
        skipped: &[String],
        threads: usize,
    ) -> Result<Vec<ColumnDef>> {
        let known = target.names();
        let skipped: Vec<_> = skipped.iter().map(|name| tidy(name)).collect();
        let mut guesses = self.guess(inputs, &known, threads)?;
        guesses.retain(|guess| find(&skipped, &guess.name).is_some() && !known.contains(&guess.name));
        self.explain(&guesses);
        Ok(guesses.iter().map(|guess| ColumnDef::new(&guess.name, column_type(&guess.field()))).collect())
    }

    /// False if the start of `input` shows that [`Self::read`] will skip none of its columns.
    pub fn may_skip_columns(&self, input: &Input, target: &Target) -> Result<bool> {
        Ok(columnar::Format::of(input)?.is_some() || text::may_skip_columns(input, target, self.options)?)
    }

    /// Gives every good row of `input` to one of `sinks`, each of which runs on a thread of its own. After an error
    /// they may have had some of the rows.
    pub fn read(&self, input: &mut Input, target: &Target, sinks: &mut [Sink]) -> Result<Unmatched> {
        if sinks.is_empty() {
            fail!("there is no sink for the rows of {}", input.name);
        }
        match columnar::Format::of(input)? {
            Some(format) => columnar::read(self, format, input, target, sinks),
            None => text::read(self, input, target, sinks),
        }
    }

    /// The columns of all `inputs`, whose headers may have the `expected` names.
    fn guess(&self, inputs: &mut [Input], expected: &[String], threads: usize) -> Result<Vec<Guess>> {
        let mut columns = Vec::new();
        for input in inputs {
            input.keep();
            let file = match columnar::Format::of(input)? {
                Some(format) => columnar::guess(self, format, input)?,
                None => text::guess(self, input, expected, threads)?,
            };
            infer::merge(&mut columns, file);
        }
        if let Some(name) = self.options.file_column.as_ref().filter(|_| !columns.is_empty()) {
            infer::merge(&mut columns, vec![Guess::new(name, arrow::datatypes::DataType::Utf8)]);
        }
        Ok(columns)
    }

    fn explain(&self, guesses: &[Guess]) {
        guesses.iter().filter_map(|guess| guess.why_text.clone()).for_each(self.note);
    }
}
