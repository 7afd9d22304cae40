//! How the records of one text file become rows of one table.

use std::sync::OnceLock;

use super::block::Block;
use super::chunks::{Chunk, count_lines};
use super::file::TextFile;
use super::json::Splitter;
use super::others::Others;
use super::passes::{self, Passes};
use super::rules;
use super::survey::{self, Surveyor};
use super::syntax::{Cutter, Syntax};
use crate::assemble::{Assembler, Column};
use crate::binding::{Binding, Bound, Source};
use crate::error::{Context, Result, fail};
use crate::infer::check_no_clock_beside;
use crate::names::{find, listed, tidy};
use crate::rejects::{BadRow, Place};
use crate::{Input, Options, Rejects, Sink, Target, Unmatched};

pub struct Plan<'a> {
    pub file: TextFile,
    pub binding: Binding,
    pub options: &'a Options,
    name: String,
    target: Target,
    /// The binding counts its columns.
    cutter: Cutter,
}

impl<'a> Plan<'a> {
    pub fn new(file: TextFile, name: &str, target: &Target, options: &'a Options) -> Result<Self> {
        let mut cutter = match file.syntax {
            Syntax::Json(layout) => {
                let time: Vec<_> = options.time.iter().cloned().chain(target.time_name().map(String::from)).collect();
                Cutter::Json(Splitter::new(layout, json_columns(&file, target, options), &time))
            }
            _ => file.syntax.finder(options),
        };
        let mut binding = Binding::new(cutter.names(), target, options).context(name)?;
        match (&mut cutter, target.other_fields) {
            (Cutter::Json(splitter), Some(position)) => {
                let is_taken = |(column, name): (usize, &String)| binding.uses(column) || options.ignores(name);
                let is_taken = splitter.names.iter().enumerate().map(is_taken).collect();
                let column = splitter.names.iter().position(|name| name == target.schema.field(position).name());
                splitter.others = column.map(|column| Others::new(column, is_taken));
            }
            _ => binding = binding.with_others(cutter.names(), target, options),
        }
        let names = cutter.names();
        let has_other_columns = target.schema.fields().len() > usize::from(target.time.is_some());
        if has_other_columns && !(0..names.len()).any(|column| binding.uses(column)) {
            fail!("{name}: its first line names none of the table's columns, but {}", listed(names));
        }
        Ok(Self { file, binding, options, name: name.into(), target: target.clone(), cutter })
    }

    pub fn cutter(&self) -> Cutter {
        self.cutter.clone()
    }

    /// Fails if the rows would get only a date, while a column that may be its time of day is skipped.
    pub fn check_time_is_whole(&self) -> Result<()> {
        let is_time = |bound: &&Bound| Some(bound.field.name().as_str()) == self.target.time_name();
        let Some(&Source::Column(time)) = self.binding.columns.iter().find(is_time).map(|bound| &bound.source) else {
            return Ok(());
        };
        if !self.options.time.is_empty() {
            return Ok(());
        }
        let time = &self.cutter.names()[time];
        let Some(finder) = first_columns(&self.file, self.options) else { return Ok(()) };
        let names = finder.names();
        let in_table = self.target.names();
        let is_skipped = |name: &str| find(&in_table, name).is_none() && !self.options.ignores(name);
        let mut columns: Vec<_> = (0..names.len()).filter(|&column| is_skipped(&names[column])).collect();
        if columns.is_empty() {
            return Ok(());
        }
        let Some(time) = find(names, time) else { return Ok(()) };
        columns.push(time);
        let survey =
            Surveyor::new(finder.clone(), self.options).only(&columns).records(&self.file.sample, &self.name)?;
        let guesses = survey::guesses(&survey, &self.file.syntax, &self.name, self.options, false);
        let date = guesses.iter().find(|guess| guess.name == tidy(&names[time]));
        date.map_or(Ok(()), |date| check_no_clock_beside(date, &guesses))
    }

    /// Settles how to read those of the table's columns whose names are `wanted`.
    pub fn loader(&self, input: &Input, wanted: impl Fn(&str) -> bool, threads: usize) -> Result<Loader<'a>> {
        if self.options.goes_by_order() {
            input.keep();
        }
        let wanted: Vec<_> = self.binding.columns.iter().filter(|bound| wanted(bound.field.name())).collect();
        let feeds = rules::settle(self, &wanted, input, threads)?;
        let passes = feeds.iter().map(|_| OnceLock::new()).collect();
        Ok(Loader { assembler: Assembler { file: self.name.clone(), feeds, options: self.options }, passes })
    }

    /// What is left over, once `cutters` have split all records.
    pub fn unmatched(&self, cutters: &[Cutter]) -> Result<Unmatched> {
        let names = self.cutter.names();
        let Cutter::Json(_) = self.cutter else {
            return self.binding.unmatched(names, &self.target, self.options).context(&self.name);
        };
        let mut is_met = vec![false; names.len()];
        let mut unused: Vec<String> = Vec::new();
        for cutter in cutters {
            let Cutter::Json(splitter) = cutter else { continue };
            for (key, column) in splitter.keys() {
                match column.filter(|&column| self.binding.uses(column)) {
                    Some(column) => is_met[column] = true,
                    None => unused.push(key.into()),
                }
            }
        }
        unused.sort();
        unused.dedup();
        if unused.is_empty() && !is_met.contains(&true) {
            return Ok(Unmatched::default());
        }
        self.binding.unmatched_by(unused, |column| is_met[column], &self.target, self.options).context(&self.name)
    }
}

/// A cutter that knows the columns of the first records. `None` for JSON that has too many keys to list.
fn first_columns(file: &TextFile, options: &Options) -> Option<Cutter> {
    let mut finder = file.syntax.finder(options);
    if let Cutter::Json(_) = finder {
        finder.for_each_block(&file.sample, "", |_| Ok(())).ok()?;
    }
    Some(finder)
}

/// The columns to split JSON into: any key may turn up late, so they are all of the table's, and the time's source.
fn json_columns(file: &TextFile, target: &Target, options: &Options) -> Vec<String> {
    let mut names = target.names();
    let Some(time) = target.time else { return names };
    let mut extra = options.time.clone();
    let finder = first_columns(file, options);
    let seen = finder.as_ref().map_or(&[][..], Cutter::names);
    let leads_to_time = |key: &String| names[time].strip_prefix(key).is_some_and(|rest| rest.starts_with('.'));
    if !seen.is_empty() && find(seen, &names[time]).is_none() && !seen.iter().any(leads_to_time) {
        names.remove(time);
        extra.extend_from_slice(seen);
    }
    extra.extend(options.ignore.iter().filter(|_| target.other_fields.is_some()).cloned());
    for name in extra {
        if find(&names, &name).is_none() {
            names.push(name);
        }
    }
    names
}

/// Converts blocks, on any number of threads.
pub struct Loader<'a> {
    assembler: Assembler<'a>,
    /// For each feed. The file is searched for them only once a repeated hour has turned up.
    passes: Vec<OnceLock<Result<Passes>>>,
}

impl Loader<'_> {
    /// Gives the good rows of a block to `sink`, and returns the others. Its chunk is at this `offset`.
    pub fn load(
        &self,
        plan: &Plan,
        input: &Input,
        block: &Block,
        offset: u64,
        sink: &mut Sink,
    ) -> Result<Vec<(usize, BadRow)>> {
        let pass_of = |feed: usize, row: usize| {
            let passes = self.passes[feed].get_or_init(|| passes::find(plan, input, &self.assembler.feeds[feed]));
            passes.as_ref().ok()?.of(offset + block.rows[row].start as u64)
        };
        let bad = self.assembler.load(block.rows.len(), |column| Column::Cells(&block.columns[column]), pass_of, sink);
        match self.passes.iter().find_map(|passes| passes.get()?.as_ref().err()) {
            Some(error) => Err(error.clone()),
            None => bad.context(&input.name),
        }
    }
}

/// Reports the bad rows of a chunk.
pub struct BadRows<'a> {
    file: &'a str,
    text: &'a [u8],
    rejects: &'a Rejects,
    /// Lines are counted only as far as the last bad row, which starts here.
    counted: usize,
    line: u64,
}

impl<'a> BadRows<'a> {
    pub fn new(file: &'a str, chunk: &'a Chunk, rejects: &'a Rejects) -> Self {
        Self { file, text: &chunk.text, rejects, counted: 0, line: chunk.line }
    }

    /// Blocks must come in order.
    pub fn reject(&mut self, block: &Block, bad: Vec<(usize, BadRow)>) -> Result<()> {
        let malformed =
            block.malformed.iter().map(|(range, problem)| (range.clone(), BadRow::malformed(problem.clone())));
        let mut bad: Vec<_> =
            bad.into_iter().map(|(row, bad)| (block.rows[row].clone(), bad)).chain(malformed).collect();
        bad.sort_by_key(|(range, _)| range.start);
        for (range, row) in bad {
            self.line += count_lines(&self.text[self.counted..range.start]);
            self.counted = range.start;
            let text = || Ok(String::from_utf8_lossy(&self.text[range]).into_owned());
            self.rejects.reject(self.file, Place::Line(self.line), row, text)?;
        }
        Ok(())
    }
}
