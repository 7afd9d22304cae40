//! Columns for text files of which only the start is read.

use arrow::datatypes::{DataType, Field};

use super::chunks::Chunk;
use super::file::TextFile;
use super::rules::decimal_marks;
use super::survey::{self, Surveyor};
use crate::error::Result;
use crate::infer::{self, Guess};
use crate::{Input, Options};

/// Finds the columns for a [`Scan`](crate::Scan) in the first 256 KiB of some files.
///
/// What is in doubt there, such as `03/04/2025`, is text. A column with objects or arrays is JSON text, marked as such.
pub struct Sample<'a> {
    options: &'a Options,
    columns: Vec<Guess>,
    /// How much of each file is read after its start.
    further_bytes: usize,
}

impl<'a> Sample<'a> {
    /// A sample of no files.
    pub fn new(options: &'a Options) -> Self {
        Self { options, columns: Vec::new(), further_bytes: 0 }
    }

    /// Has it read on in each file, for about so many bytes.
    #[must_use]
    pub fn reading_on(self, further_bytes: usize) -> Self {
        Self { further_bytes, ..self }
    }

    /// Takes in a file, whose header may have the `expected` names. Records that cannot be split are passed over.
    pub fn add(&mut self, input: &Input, expected: &[String]) -> Result<()> {
        let Some((file, mut chunks)) = TextFile::open_chunks(input, expected, self.options)? else { return Ok(()) };
        let mut chunk = Chunk { text: file.sample.to_vec(), ..Chunk::default() };
        if chunk.text.is_empty() {
            chunks.next(&mut chunk)?;
        }
        if self.further_bytes > 0 {
            let mut next = Chunk::default();
            while chunk.text.len() < self.further_bytes && chunks.next(&mut next)? {
                if !chunk.text.ends_with(b"\n") {
                    chunk.text.push(b'\n');
                }
                chunk.text.extend_from_slice(&next.text);
            }
        }
        let options = self.options;
        let survey = Surveyor::new(file.syntax.finder(options), options).records(&chunk.text, &input.name)?;
        let marks = decimal_marks(&file.syntax, &survey::numbers(&survey), options);
        let mut guesses = survey::guesses(&survey, &file.syntax, &input.name, options, false);
        for (guess, column) in guesses.iter_mut().zip(survey.iter().filter(|column| !column.name.is_empty())) {
            let evidence = &column.evidence;
            let dates_in_doubt = options.date_order.is_none() && evidence.dates_are_in_doubt();
            if dates_in_doubt || evidence.has_ambiguous_numbers(marks) {
                guess.data_type = DataType::Utf8;
            }
        }
        infer::merge(&mut self.columns, guesses);
        Ok(())
    }

    /// The columns so far, in the files' order. One with no values is text.
    pub fn fields(&self) -> Vec<Field> {
        self.columns.iter().map(Guess::field).collect()
    }
}
