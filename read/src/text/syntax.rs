//! The kinds of text, and the way from their records to cells.

use std::sync::Arc;

use super::block::Block;
use super::chunks::{last_line_end, next_line};
use super::header::Header;
use super::json::{Layout, Splitter};
use super::log::LogFormat;
use crate::Options;
use crate::error::{Context, Result, fail};

#[derive(Clone)]
pub enum Syntax {
    Csv(Arc<Header>),
    Json(Layout),
    Log(LogFormat),
}

impl Syntax {
    /// The position after the last whole record of `text`, which starts with one.
    pub fn last_record_end(&self, text: &[u8]) -> Option<usize> {
        match self {
            Self::Csv(header) => header.dialect.last_record_end(text),
            Self::Json(layout) => layout.last_record_end(text),
            Self::Log(_) => last_line_end(text),
        }
    }

    /// The position after the record at `start`.
    pub fn record_end(&self, text: &[u8], start: usize) -> usize {
        match self {
            Self::Csv(header) => next_line(text, header.dialect.record(text, start, |_, _| ()).end),
            Self::Json(layout) => layout.record_end(text, start),
            Self::Log(_) => next_line(text, start),
        }
    }

    /// Checks the last chunk for signs that the file was cut short between two records.
    pub fn check_ending(&self, text: &[u8]) -> Result<()> {
        if matches!(self, Self::Json(Layout::Array)) && !text.trim_ascii_end().ends_with(b"]") {
            fail!("the JSON array is never closed, so the file may be cut short");
        }
        Ok(())
    }

    /// Whether `-` stands for no value, in text too.
    pub fn dash_is_null(&self) -> bool {
        matches!(self, Self::Csv(header) if header.annotations.dash_is_null())
    }

    /// A cutter that gives all of the file's columns. In JSON it finds them as it goes.
    pub fn finder(&self, options: &Options) -> Cutter {
        match self {
            Self::Csv(header) => Cutter::Csv(header.clone()),
            Self::Json(layout) => Cutter::Json(Splitter::of_all_keys(*layout, &options.time)),
            Self::Log(format) => Cutter::Log(*format, format.names()),
        }
    }
}

/// One thread's way from chunks to blocks.
#[derive(Clone)]
pub enum Cutter {
    Csv(Arc<Header>),
    Json(Splitter),
    Log(LogFormat, Vec<String>),
}

impl Cutter {
    /// The names of a block's columns.
    pub fn names(&self) -> &[String] {
        match self {
            Self::Csv(header) => &header.names,
            Self::Json(splitter) => &splitter.names,
            Self::Log(_, names) => names,
        }
    }

    /// Splits records from `start` until `block` is full, and returns where it stopped.
    pub fn split<'a>(&mut self, text: &'a [u8], start: usize, block: &mut Block<'a>) -> Result<usize> {
        match self {
            Self::Csv(header) => header.split(text, start, block),
            Self::Json(splitter) => splitter.split(text, start, block),
            Self::Log(format, _) => Ok(format.split(text, start, block)),
        }
    }

    /// Gives the records of `text`, which is of this `file`, to `take`.
    pub fn for_each_block(
        &mut self,
        text: &[u8],
        file: &str,
        mut take: impl FnMut(&Block) -> Result<()>,
    ) -> Result<()> {
        let mut block = Block::default();
        let mut start = 0;
        while start < text.len() {
            block.clear();
            start = self.split(text, start, &mut block).context(file)?;
            take(&block)?;
        }
        Ok(())
    }
}
