//! One text file: its syntax, and passes over its records.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::ProgressBar;
use parking_lot::Mutex;

use super::block::Block;
use super::chunks::{Chunks, count_lines, last_line_end};
use super::evidence::Evidence;
use super::header::Header;
use super::json::{Layout, Splitter};
use crate::error::{Context, Result, fail};
use crate::read::input::Bytes;
use crate::read::options::TextFormat;
use crate::read::{Input, Options, parallel};

/// How much of a file is looked at before it is read. The header must lie within it.
const SAMPLE_BYTES: usize = 256 << 10;

pub enum Syntax {
    Csv(Header),
    Json(Layout),
}

impl Syntax {
    /// The position after the last whole record of `text`, which starts with one.
    pub fn last_record_end(&self, text: &[u8]) -> Option<usize> {
        match self {
            Self::Csv(header) => header.dialect.last_record_end(text),
            Self::Json(layout) => layout.last_record_end(text),
        }
    }

    /// Checks the last chunk for signs that the file was cut short between two records.
    pub fn check_ending(&self, text: &[u8]) -> Result<()> {
        if matches!(self, Self::Json(Layout::Array)) && !text.trim_ascii_end().ends_with(b"]") {
            fail!("the JSON array is never closed, so the file may be cut short");
        }
        Ok(())
    }
}

/// One thread's way from chunks to blocks.
pub enum Cutter<'a> {
    Csv(&'a Header),
    Json(Splitter),
}

impl Cutter<'_> {
    /// The names of a block's columns.
    pub fn names(&self) -> &[String] {
        match self {
            Self::Csv(header) => &header.names,
            Self::Json(splitter) => &splitter.names,
        }
    }

    pub fn for_each_block(&mut self, chunk: &[u8], mut take: impl FnMut(&Block) -> Result<()>) -> Result<()> {
        let (mut block, mut start) = (Block::default(), 0);
        while start < chunk.len() {
            block.clear();
            start = match self {
                Self::Csv(header) => header.dialect.split(chunk, start, header.names.len(), &mut block),
                Self::Json(splitter) => splitter.split(chunk, start, &mut block)?,
            };
            take(&block)?;
        }
        Ok(())
    }
}

/// The evidence of each column, with its name.
pub type Survey = Vec<(String, Evidence)>;

pub struct TextFile<'a> {
    pub syntax: Syntax,
    options: &'a Options,
    /// The first whole records.
    sample: Vec<u8>,
    /// The bytes and lines that come before the records.
    preamble: (u64, u64),
}

impl<'a> TextFile<'a> {
    /// Looks at the start of `input`, where a header may have the `expected` names. `None` if the file is empty.
    pub fn open(input: &Input, expected: &[String], options: &'a Options) -> Result<Option<Self>> {
        let mut sample = Vec::new();
        decoded(input.peek()?, options).take(SAMPLE_BYTES as u64).read_to_end(&mut sample).context(&input.name)?;
        let is_whole = sample.len() < SAMPLE_BYTES;
        let name = input.name.to_lowercase();
        let named_json = name.split('.').rev().take(2).any(|suffix| matches!(suffix, "json" | "jsonl" | "ndjson"))
            && !name.ends_with("sv");
        let skipped = super::chunks::after_lines(&sample, options.skip_lines.unwrap_or(0));
        let layout = Layout::of(&sample[skipped..]);
        let is_json = options.format.map_or(layout.is_some() || named_json, |format| format == TextFormat::Json);
        let (syntax, body) = if sample.trim_ascii().is_empty() && is_whole {
            return Ok(None);
        } else if is_json {
            (Syntax::Json(layout.unwrap_or(Layout::Lines)), skipped)
        } else {
            let lines = if is_whole { sample.len() } else { last_line_end(&sample).unwrap_or(0) };
            match Header::find(&sample[..lines], expected, options).context(&input.name)? {
                Some(header) => {
                    let body = header.body;
                    (Syntax::Csv(header), body)
                }
                None if is_whole => return Ok(None),
                None => fail!("{}: no row ends within the first 256 KiB", input.name),
            }
        };
        if !is_whole && skipped == sample.len() {
            fail!("{}: --skip-lines reaches past the first 256 KiB", input.name);
        }
        let preamble = (body as u64, count_lines(&sample[..body]));
        sample.drain(..body);
        if !is_whole {
            sample.truncate(syntax.last_record_end(&sample).unwrap_or(0));
        }
        Ok(Some(Self { syntax, options, sample, preamble }))
    }

    /// A cutter whose columns are the header's; for JSON, `names`, or with `None` every key that it meets.
    pub fn cutter(&self, names: Option<&[String]>) -> Cutter<'_> {
        match &self.syntax {
            Syntax::Csv(header) => Cutter::Csv(header),
            Syntax::Json(layout) => Cutter::Json(Splitter::new(*layout, names.map(<[_]>::to_vec))),
        }
    }

    /// Gives each chunk, with the number of its first line, to one of `workers`.
    pub fn for_each_chunk<W: Send>(
        &self,
        input: &mut Input,
        progress: &ProgressBar,
        workers: &mut [W],
        take: impl Fn(&mut W, &[u8], u64) -> Result<()> + Sync,
    ) -> Result<()> {
        let mut bytes = decoded(input.read(progress)?, self.options);
        io::copy(&mut bytes.by_ref().take(self.preamble.0), &mut io::sink()).context(&input.name)?;
        let chunks = Mutex::new(Chunks::new(&input.name, &self.syntax, bytes, self.preamble.1 + 1));
        let mut workers: Vec<_> = workers.iter_mut().map(|worker| (worker, Vec::new())).collect();
        parallel::run(&mut workers, |(worker, chunk)| {
            let (line, more) = {
                let mut chunks = chunks.lock();
                (chunks.line, chunks.next(chunk))
            };
            match more {
                Ok(more) => more.then(|| (line, take(worker, chunk, line))),
                Err(error) => Some((line, Err(error))),
            }
        })
    }

    /// The evidence of the first records.
    pub fn survey_sample(&self, names: Option<&[String]>) -> Result<Survey> {
        let mut surveyor = (self.cutter(names), Vec::new());
        self.observe(&mut surveyor, &self.sample)?;
        Ok(combined(vec![surveyor]))
    }

    /// The evidence of all records. The input can be read again afterwards.
    pub fn survey(
        &self,
        input: &mut Input,
        names: Option<&[String]>,
        progress: &ProgressBar,
        threads: usize,
    ) -> Result<Survey> {
        input.keep()?;
        // Starting from the sample's keys keeps the columns in the file's order, whichever thread starts.
        let mut surveyors = vec![(self.cutter(names), Vec::new())];
        surveyors[0].0.for_each_block(&self.sample, |_| Ok(())).context(&input.name)?;
        surveyors.extend((1..threads).map(|_| (self.cutter(names), Vec::new())));
        let name = input.name.clone();
        self.for_each_chunk(input, progress, &mut surveyors, |surveyor, chunk, _| {
            self.observe(surveyor, chunk).context(&name)
        })?;
        Ok(combined(surveyors))
    }

    fn observe(&self, (cutter, evidence): &mut (Cutter, Vec<Evidence>), chunk: &[u8]) -> Result<()> {
        cutter.for_each_block(chunk, |block| {
            evidence.resize_with(block.columns.len(), Evidence::default);
            evidence.iter_mut().zip(&block.columns).for_each(|(evidence, cells)| evidence.observe(cells, self.options));
            Ok(())
        })
    }
}

fn combined(surveyors: Vec<(Cutter, Vec<Evidence>)>) -> Survey {
    let mut survey = Survey::new();
    for (cutter, mut evidence) in surveyors {
        evidence.resize_with(cutter.names().len(), Evidence::default);
        for (position, (name, evidence)) in cutter.names().iter().zip(evidence).enumerate() {
            let known = match cutter {
                Cutter::Csv(_) => survey.get_mut(position),
                Cutter::Json(_) => survey.iter_mut().find(|(known, _)| known == name),
            };
            match known {
                Some((_, known)) => known.add(evidence),
                None => survey.push((name.clone(), evidence)),
            }
        }
    }
    survey
}

fn decoded(bytes: Bytes, options: &Options) -> Bytes {
    let mut decoder = DecodeReaderBytesBuilder::new();
    Box::new(decoder.encoding(options.encoding).bom_override(true).utf8_passthru(true).strip_bom(true).build(bytes))
}
