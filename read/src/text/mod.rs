//! CSV, TSV, JSON and web servers' logs.

mod annotations;
mod block;
mod chunks;
mod csv;
mod evidence;
mod file;
mod header;
mod heading;
mod json;
mod log;
pub mod nested;
mod others;
mod passes;
mod pieces;
mod plan;
mod rows_array;
mod rules;
mod sample;
mod scan;
mod search;
mod sieve;
mod survey;
mod syntax;

use self::block::Block;
pub use self::file::TextFile;
pub use self::pieces::Pieces;
use self::plan::{BadRows, Plan};
pub use self::sample::Sample;
pub use self::scan::Scan;
use self::syntax::{Cutter, Syntax};
use crate::error::{Context, Result};
use crate::infer::Guess;
use crate::names::{find, tidy};
use crate::{Input, Options, Reader, Rejects, Sink, Target, Unmatched};

pub fn guess(reader: &Reader, input: &Input, expected: &[String], threads: usize) -> Result<Vec<Guess>> {
    let options = reader.options;
    let Some(file) = TextFile::open(input, expected, options)? else { return Ok(Vec::new()) };
    let survey =
        survey::Surveyor::new(file.syntax.finder(options), options).whole(&file, input, reader.progress, threads)?;
    if survey.iter().all(|column| column.evidence.rows == 0) {
        return reject_malformed(&file, input, options).map(|()| Vec::new());
    }
    let mut guesses = survey::guesses(&survey, &file.syntax, &input.name, options, reader.rejects.are_set_aside());
    if let Syntax::Json(_) = file.syntax {
        // A key that has only been null gets its column, and so its type, with its first value.
        let is_null =
            |guess: &Guess| survey.iter().any(|column| tidy(&column.name) == guess.name && column.evidence.is_null());
        guesses.retain(|guess| !is_null(guess) || find(&options.time, &guess.name).is_some());
    }
    Ok(guesses)
}

/// Explains why a file gave no rows, if that is because none of its records could be split.
fn reject_malformed(file: &TextFile, input: &Input, options: &Options) -> Result<()> {
    file.for_each_chunk(input, options, &|_| (), &mut [file.syntax.finder(options)], |cutter, chunk| {
        let mut bad_rows = BadRows::new(&input.name, chunk, Rejects::none());
        cutter.for_each_block(&chunk.text, &input.name, |block: &Block| bad_rows.reject(block, Vec::new()))
    })
}

pub fn may_skip_columns(input: &Input, target: &Target, options: &Options) -> Result<bool> {
    let Some(file) = TextFile::open(input, &target.expected(options), options)? else { return Ok(false) };
    if let Syntax::Json(_) = file.syntax {
        return Ok(true);
    }
    Ok(!Plan::new(file, &input.name, target, options)?.unmatched(&[])?.skipped.is_empty())
}

pub fn read(reader: &Reader, input: &Input, target: &Target, sinks: &mut [Sink]) -> Result<Unmatched> {
    let name = &input.name;
    let options = reader.options;
    let Some(file) = TextFile::open(input, &target.expected(options), options)? else {
        (reader.note)(format!("{name} is empty"));
        return Ok(Unmatched::default());
    };
    if let Syntax::Csv(header) = &file.syntax
        && let Some(lines) = header.title_lines
    {
        (reader.note)(format!("{name}: skipped the text above the header, which is on line {}", lines + 1));
    }
    let plan = Plan::new(file, name, target, options)?;
    plan.check_time_is_whole().context(name)?;
    let loader = plan.loader(input, |_| true, sinks.len())?;
    let mut workers: Vec<(&mut Sink, Cutter)> = sinks.iter_mut().map(|sink| (sink, plan.cutter())).collect();
    plan.file.for_each_chunk(input, options, reader.progress, &mut workers, |(sink, cutter), chunk| {
        let mut bad_rows = BadRows::new(name, chunk, reader.rejects);
        cutter.for_each_block(&chunk.text, name, |block| {
            bad_rows.reject(block, loader.load(&plan, input, block, chunk.offset, sink)?)
        })
    })?;
    plan.unmatched(&workers.into_iter().map(|(_, cutter)| cutter).collect::<Vec<_>>())
}
