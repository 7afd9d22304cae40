//! Columns for text files of which only the start is read.

use arrow::datatypes::{DataType, Field};

use super::chunks::Chunk;
use super::file::TextFile;
use super::nested;
use super::rules::decimal_marks;
use super::survey::{self, Surveyor};
use crate::error::Result;
use crate::infer::{self, Guess};
use crate::names::{find, tidy};
use crate::value::{Cell, Kind};
use crate::{Input, Options};

/// Finds the columns for a [`Scan`](crate::Scan) in the first 256 KiB of some files.
///
/// What is in doubt there, such as `03/04/2025`, is text. JSON's objects and arrays are structs and lists.
pub struct Sample<'a> {
    options: &'a Options,
    columns: Vec<Guess>,
    /// The values of each file's columns that have objects or arrays.
    nested: Vec<NestedValues>,
    /// The names of each file's columns that have only other values.
    flat: Vec<String>,
}

struct NestedValues {
    name: String,
    cells: Vec<Cell<'static>>,
}

impl<'a> Sample<'a> {
    /// A sample of no files.
    pub fn new(options: &'a Options) -> Self {
        Self { options, columns: Vec::new(), nested: Vec::new(), flat: Vec::new() }
    }

    /// Takes in a file, whose header may have the `expected` names. Records that cannot be split are passed over.
    pub fn add(&mut self, input: &Input, expected: &[String]) -> Result<()> {
        let options = self.options;
        let Some((file, mut chunks)) = TextFile::open_chunks(input, expected, options)? else { return Ok(()) };
        let mut first = Chunk { text: file.sample.to_vec(), ..Chunk::default() };
        if first.text.is_empty() {
            chunks.next(&mut first)?;
        }
        let survey = Surveyor::new(file.syntax.finder(options), options).records(&first.text, &input.name)?;
        let marks = decimal_marks(&file.syntax, &survey::numbers(&survey), options);
        let mut guesses = survey::guesses(&survey, &file.syntax, &input.name, options, false);
        for (guess, column) in guesses.iter_mut().zip(survey.iter().filter(|column| !column.name.is_empty())) {
            let evidence = &column.evidence;
            let dates_in_doubt = options.date_order.is_none() && evidence.dates_are_in_doubt();
            if dates_in_doubt || evidence.has_ambiguous_numbers(marks) {
                guess.data_type = DataType::Utf8;
            }
            if !guess.nested && !guess.data_type.is_null() {
                self.flat.push(guess.name.clone());
            }
        }
        if guesses.iter().any(|guess| guess.nested) {
            self.keep_nested(&file, &first.text, &input.name)?;
        }
        infer::merge(&mut self.columns, guesses);
        Ok(())
    }

    fn keep_nested(&mut self, file: &TextFile, text: &[u8], name: &str) -> Result<()> {
        let mut columns: Vec<Vec<Cell>> = Vec::new();
        let mut finder = file.syntax.finder(self.options);
        finder.for_each_block(text, name, |block| {
            columns.resize_with(block.columns.len(), Vec::new);
            for (kept, cells) in columns.iter_mut().zip(&block.columns) {
                let values = cells.iter().filter(|cell| cell.kind != Kind::Null);
                kept.extend(values.map(|cell| Cell { text: cell.text.to_vec().into(), kind: cell.kind }));
            }
            Ok(())
        })?;
        for (name, cells) in finder.names().iter().zip(columns) {
            if cells.iter().any(|cell| cell.kind == Kind::Nested) {
                self.nested.push(NestedValues { name: tidy(name), cells });
            }
        }
        Ok(())
    }

    /// The columns so far, in the files' order. One with no values has the type `Null`.
    pub fn fields(&self) -> Vec<Field> {
        let names: Vec<_> = self.columns.iter().map(|guess| guess.name.clone()).collect();
        let field = |(position, guess): (usize, &Guess)| {
            let is_this = |name: &str| find(&names, name) == Some(position);
            if !guess.nested || self.flat.iter().any(|name| is_this(name)) {
                return Field::new(&guess.name, guess.data_type.clone(), true);
            }
            let cells = self.nested.iter().filter(|values| is_this(&values.name)).flat_map(|values| &values.cells);
            let cells: Vec<_> = cells.map(|cell| Cell::new(&cell.text, cell.kind)).collect();
            Field::new(&guess.name, nested::data_type(&cells, self.options), true)
        };
        self.columns.iter().enumerate().map(field).collect()
    }
}
