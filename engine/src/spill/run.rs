//! Sorted rows in a temporary file, a chunk at a time.
//!
//! A chunk has its numbers of rows and columns. Each column then has its codes, the list of its null rows, and the
//! lengths and bytes of its strings if it has any. Numbers take 8 bytes. Only the process that wrote a file reads it.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;

use furldb_codecs::dictionary::Words;
use furldb_codecs::{Column, Strings};
use furldb_merge::Frame;

use super::{failed, temporary_file};
use crate::error::Result;

/// Where the chunks of one sorted sequence of rows are.
pub(super) type Run = VecDeque<Range<u64>>;

#[derive(Default)]
pub(super) struct RunFile {
    /// Made when the first chunk comes.
    file: Option<File>,
    end: u64,
    buffer: Vec<u8>,
    /// The bytes of the largest chunk.
    pub largest: usize,
}

impl RunFile {
    /// Adds a chunk whose strings are in memory.
    pub fn write(&mut self, chunk: &Frame) -> Result<Range<u64>> {
        self.buffer.clear();
        put_list(&mut self.buffer, &[chunk.rows as i64, chunk.columns.len() as i64]);
        chunk.columns.iter().for_each(|column| put_column(&mut self.buffer, column));
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(temporary_file()?),
        };
        file.seek(SeekFrom::Start(self.end)).and_then(|_| file.write_all(&self.buffer)).map_err(failed)?;
        self.largest = self.largest.max(self.buffer.len());
        let start = self.end;
        self.end += self.buffer.len() as u64;
        Ok(start..self.end)
    }

    pub fn read(&mut self, place: Range<u64>) -> Result<Frame> {
        self.buffer.resize((place.end - place.start) as usize, 0);
        if let Some(file) = &mut self.file {
            file.seek(SeekFrom::Start(place.start)).and_then(|_| file.read_exact(&mut self.buffer)).map_err(failed)?;
        }
        let mut rest = &self.buffer[..];
        let sizes = take_list(&mut rest);
        Ok(Frame { rows: sizes[0] as usize, columns: (0..sizes[1]).map(|_| take_column(&mut rest)).collect() })
    }
}

fn put_list(out: &mut Vec<u8>, numbers: &[i64]) {
    out.extend((numbers.len() as u64).to_le_bytes());
    out.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
}

fn take_list(rest: &mut &[u8]) -> Vec<i64> {
    let words = rest.as_chunks().0;
    let count = u64::from_le_bytes(words[0]) as usize;
    *rest = &rest[(1 + count) * size_of::<i64>()..];
    words[1..=count].iter().map(|word| i64::from_le_bytes(*word)).collect()
}

fn put_column(out: &mut Vec<u8>, column: &Column) {
    put_list(out, &column.codes);
    let mut nulls = Vec::new();
    column.for_each_null(|row| nulls.push(row as i64));
    put_list(out, &nulls);
    let Some(Words::Listed(strings)) = &column.words else { return put_list(out, &[]) };
    put_list(out, &Vec::from_iter(strings.iter().map(|string| string.len() as i64)));
    strings.iter().for_each(|string| out.extend_from_slice(string));
}

fn take_column(rest: &mut &[u8]) -> Column {
    let mut column = Column::from(take_list(rest));
    take_list(rest).into_iter().for_each(|row| column.set_null(row as usize));
    let lengths = take_list(rest);
    if lengths.is_empty() {
        return column;
    }
    let mut strings = Strings::with_capacity(lengths.len(), lengths.iter().sum::<i64>() as usize);
    for length in lengths {
        let (string, after) = rest.split_at(length as usize);
        strings.push(string);
        *rest = after;
    }
    column.with_words(Some(strings.into()))
}
