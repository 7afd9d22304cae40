//! CSV, TSV and JSON.

mod block;
mod chunks;
mod csv;
mod evidence;
mod file;
mod header;
mod json;
mod search;

use datafusion::arrow::datatypes::DataType;
use indicatif::ProgressBar;

use self::block::Block;
use self::chunks::count_lines;
use self::evidence::Evidence;
use self::file::{Cutter, Survey, Syntax, TextFile};
use super::assemble::{Assembler, Column};
use super::binding::{Binding, Source, find};
use super::convert::Rules;
use super::infer::Guess;
use super::rejects::{BadRow, Place};
use super::value::{Mark, Marks};
use super::{Input, Options, Reader, Sink, Target, excerpt};
use crate::error::{Context, Result};

pub fn guess(reader: &Reader, input: &mut Input, threads: usize) -> Result<Vec<Guess>> {
    let Some(file) = TextFile::open(input, &[], reader.options)? else { return Ok(Vec::new()) };
    let survey = file.survey(input, None, reader.progress, threads)?;
    if survey.iter().all(|(_, evidence)| evidence.rows == 0) {
        return reject_malformed(reader, &file, input).map(|()| Vec::new());
    }
    let numbers =
        survey.iter().map(|(_, evidence)| evidence).filter(|column| column.is_mostly_numbers() && !column.has_codes);
    let marks = decimal_marks(&file.syntax, &numbers.collect::<Vec<_>>(), reader.options);
    let guesses = survey.iter().filter(|(name, _)| !name.is_empty()).map(|(name, evidence)| {
        let (guess, odd) = evidence.guess(name.clone(), marks, reader.rejects.are_set_aside());
        if let Some(odd) = odd.filter(|_| !guess.times) {
            (reader.note)(format!(
                "{}: column {name:?} is taken as text because it holds {}",
                input.name,
                excerpt(odd)
            ));
        }
        guess
    });
    Ok(guesses.collect())
}

/// Explains why a file gave no rows, if that is because none of its records could be split.
fn reject_malformed(reader: &Reader, file: &TextFile, input: &mut Input) -> Result<()> {
    let name = input.name.clone();
    let strict = Reader { rejects: &super::Rejects::default(), ..*reader };
    file.for_each_chunk(input, &ProgressBar::hidden(), &mut [file.cutter(None)], |cutter, text, line| {
        let mut chunk = Chunk { reader: &strict, file: &name, text, counted: (0, line) };
        cutter.for_each_block(text, |block| chunk.reject(block, Vec::new()))
    })
}

pub fn read(reader: &Reader, input: &mut Input, target: &Target, sinks: &mut [Sink]) -> Result<()> {
    let (name, options) = (input.name.clone(), reader.options);
    let Some(file) = TextFile::open(input, &[target.names(), options.time.clone()].concat(), options)? else {
        (reader.note)(format!("{name} is empty"));
        return Ok(());
    };
    let names = match &file.syntax {
        Syntax::Csv(header) => {
            if let Some(lines) = header.title_lines {
                (reader.note)(format!("{name}: skipped the text above the header, which is on line {}", lines + 1));
            }
            reader.note_unmatched(&name, &header.names, target)?;
            header.names.clone()
        }
        Syntax::Json(_) => json_columns(&file, target, options),
    };
    let binding = Binding::new(&names, target, options).context(&name)?;
    let (mut rules, in_doubt) = settle(&file.syntax, &binding, &file.survey_sample(Some(&names))?, options);
    if in_doubt {
        let survey = file.survey(input, Some(&names), &ProgressBar::hidden(), sinks.len())?;
        rules = settle(&file.syntax, &binding, &survey, options).0;
    }
    let assembler = Assembler { binding, rules, options };
    let mut workers: Vec<_> = sinks.iter_mut().map(|sink| (sink, file.cutter(Some(&names)))).collect();
    file.for_each_chunk(input, reader.progress, &mut workers, |(sink, cutter), text, line| {
        let mut chunk = Chunk { reader, file: &name, text, counted: (0, line) };
        cutter.for_each_block(text, |block| {
            let bad = assembler.load(block.rows.len(), |column| Column::Cells(&block.columns[column]), sink);
            chunk.reject(block, bad.context(&name)?)
        })
    })?;
    let mut keys: Vec<String> = Vec::new();
    for (_, cutter) in &workers {
        if let Cutter::Json(splitter) = cutter {
            let new: Vec<_> = splitter.keys().filter(|key| !keys.contains(key)).cloned().collect();
            keys.extend(new);
        }
    }
    if !keys.is_empty() {
        // Keys that differ in case feed one column, which is no fault here as it is in a header.
        let mut keys: Vec<_> =
            keys.iter().map(|key| find(&names, key).map_or(key, |column| &names[column]).clone()).collect();
        keys.sort();
        keys.dedup();
        reader.note_unmatched(&name, &keys, target).ok();
    }
    Ok(())
}

/// The columns to split JSON into: any key may turn up late, so they are all of the table's, and the time's source.
fn json_columns(file: &TextFile, target: &Target, options: &Options) -> Vec<String> {
    let mut names = target.names();
    let seen: Vec<_> = file.survey_sample(None).unwrap_or_default().into_iter().map(|(key, _)| key).collect();
    let mut extra = options.time.clone();
    if !seen.is_empty() && find(&seen, &names[target.time]).is_none() {
        names.remove(target.time);
        extra.extend(seen);
    }
    for name in extra {
        if find(&names, &name).is_none() {
            names.push(name);
        }
    }
    names
}

/// The rules for each bound column, and whether more of the file might settle what these cells leave in doubt.
fn settle(syntax: &Syntax, binding: &Binding, survey: &Survey, options: &Options) -> (Vec<Rules>, bool) {
    let evidence = |source: &Source| source.columns().first().map(|&column| &survey[column].1);
    let of_type = |is: fn(&_) -> bool| {
        binding
            .0
            .iter()
            .filter(|(field, _)| is(field.data_type()))
            .filter_map(|(_, source)| evidence(source))
            .collect::<Vec<_>>()
    };
    let numbers = of_type(DataType::is_numeric);
    let marks = decimal_marks(syntax, &numbers, options);
    let doubtful = |mark: Mark| numbers.iter().any(|column| column.doubtful_mark[mark as usize]);
    let marks_in_doubt = !matches!(marks, Marks::Known(_)) && (doubtful(Mark::Comma) || doubtful(Mark::Point));
    let dates = of_type(DataType::is_temporal);
    let dates_in_doubt = options.date_order.is_none() && dates.iter().any(|column| column.dates_are_in_doubt());
    let quotes_all_text = matches!(syntax, Syntax::Csv(header) if header.quoted);
    let rules = binding.0.iter().map(|(_, source)| Rules {
        marks,
        times: evidence(source).map(Evidence::time_rules).unwrap_or_default(),
        bare_na_is_null: quotes_all_text && evidence(source).is_some_and(Evidence::is_quoted),
        empty_is_null: quotes_all_text && numbers.iter().any(|column| column.has_empty_quotes),
    });
    (rules.collect(), marks_in_doubt || dates_in_doubt)
}

/// A file has one decimal mark. Semicolons between fields hint at a comma, but prove nothing.
fn decimal_marks(syntax: &Syntax, numbers: &[&Evidence], options: &Options) -> Marks {
    let semicolons = matches!(syntax, Syntax::Csv(header) if header.dialect.delimiter == b';');
    let needed = |mark: Mark| numbers.iter().any(|column| column.needs_mark[mark as usize]);
    match (options.decimal, needed(Mark::Point), needed(Mark::Comma)) {
        (Some(mark), ..) => Marks::Known(mark),
        (None, false, false) if semicolons => Marks::Unknown,
        (None, false, false) => Marks::LikelyPoint,
        (None, point, true) if semicolons || !point => Marks::Known(Mark::Comma),
        (None, ..) => Marks::Known(Mark::Point),
    }
}

/// A chunk whose bad rows are being reported.
struct Chunk<'a> {
    reader: &'a Reader<'a>,
    file: &'a str,
    text: &'a [u8],
    /// A position, and the number of the line that it is on. Lines are counted only as far as the last bad row.
    counted: (usize, u64),
}

impl Chunk<'_> {
    fn reject(&mut self, block: &Block, bad: Vec<(usize, BadRow)>) -> Result<()> {
        let malformed =
            block.malformed.iter().map(|(range, problem)| (range.clone(), BadRow::malformed(problem.clone())));
        let mut bad: Vec<_> =
            bad.into_iter().map(|(row, bad)| (block.rows[row].clone(), bad)).chain(malformed).collect();
        bad.sort_by_key(|(range, _)| range.start);
        for (range, row) in bad {
            self.counted = (range.start, self.counted.1 + count_lines(&self.text[self.counted.0..range.start]));
            let text = || Ok(String::from_utf8_lossy(&self.text[range]).into_owned());
            self.reader.rejects.reject(self.file, Place::Line(self.counted.1), row, text)?;
        }
        Ok(())
    }
}
