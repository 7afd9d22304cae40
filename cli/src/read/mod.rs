//! Users' files as Arrow batches for a table.
//!
//! Text is cut into chunks of whole records, which threads split into cells and convert a column at a time.
//! Parquet and Arrow columns pass through untouched where the table's type can hold them.

mod assemble;
mod binding;
mod columnar;
mod convert;
mod infer;
mod input;
mod options;
mod parallel;
mod rejects;
mod shared_file;
mod text;
mod value;

use std::io::Read;

use datafusion::arrow::array::RecordBatch;
use furldb::Rejection;
use indicatif::ProgressBar;

use binding::{Binding, ignores, listed};
pub use binding::{Target, find};
pub use input::Input;
pub use options::Options;
pub use rejects::Rejects;

use crate::error::{Context, Result};

/// Takes the batches of one thread. Their columns have the table's names. Returns the rows that do not fit.
pub type Sink<'a> = Box<dyn FnMut(RecordBatch) -> Result<Vec<Rejection>> + Send + 'a>;

/// Reads the files of one load.
pub struct Reader<'a> {
    pub options: &'a Options,
    pub rejects: &'a Rejects,
    /// Advanced by the stored bytes read.
    pub progress: &'a ProgressBar,
    /// Told what the user should know, such as the columns that were skipped.
    pub note: &'a (dyn Fn(String) + Sync),
}

impl Reader<'_> {
    /// Finds the table that holds every value of `inputs`. Text is read to its end, on `threads` threads.
    pub fn infer(&self, inputs: &mut [Input], threads: usize) -> Result<Target> {
        let mut columns = Vec::new();
        for input in inputs {
            input.keep()?;
            let file = match columnar_format(input)? {
                Some(format) => columnar::guess(self, format, input)?,
                None => text::guess(self, input, threads)?,
            };
            infer::merge(&mut columns, file);
        }
        infer::table(columns, self.options)
    }

    /// Gives every good row of `input` to one of `sinks`, each of which runs on a thread of its own.
    pub fn read(&self, input: &mut Input, target: &Target, sinks: &mut [Sink]) -> Result<()> {
        match columnar_format(input)? {
            Some(format) => columnar::read(self, format, input, target, sinks),
            None => text::read(self, input, target, sinks),
        }
    }

    /// Names the columns that only the file has, and those that only the table has.
    fn note_unmatched(&self, file: &str, names: &[String], target: &Target) -> Result<()> {
        let binding = Binding::new(names, target, self.options).context(file)?;
        let unused = (0..names.len()).filter(|&column| !binding.uses(column)).map(|column| names[column].clone());
        let skipped: Vec<_> = unused.filter(|name| !name.is_empty() && !ignores(self.options, name)).collect();
        if !skipped.is_empty() {
            (self.note)(format!("{file}: skipped {}, which the table lacks", listed(&skipped)));
        }
        let mut absent = target.names();
        absent.retain(|name| binding.0.iter().all(|(field, _)| field.name() != name));
        if !absent.is_empty() {
            (self.note)(format!("{file}: has no {}, left NULL", listed(&absent)));
        }
        Ok(())
    }
}

fn columnar_format(input: &Input) -> Result<Option<columnar::Format>> {
    let mut magic = Vec::new();
    input.peek()?.take(8).read_to_end(&mut magic).context(&input.name)?;
    Ok(columnar::Format::of(&magic))
}

/// The start of a user's text, quoted and escaped for a message.
fn excerpt(text: &[u8]) -> String {
    const SHOWN: usize = 60;
    let start = String::from_utf8_lossy(&text[..text.len().min(4 * SHOWN + 1)]);
    match start.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{:?}…", &start[..end]),
        None => format!("{start:?}"),
    }
}

#[cfg(test)]
mod tests;
