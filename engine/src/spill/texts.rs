//! The strings of a frame, decoded so that any one can be had at once: in memory if they fit, and else in a file.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::sync::Arc;

use furldb_codecs::Strings;
use furldb_codecs::dictionary::{Dictionary, Words};
use furldb_merge::Frame;
use memmap2::Mmap;

use super::{failed, temporary_file};
use crate::control::{Control, Reservation};
use crate::error::Result;

/// This much stays in memory however little of that is left.
const ALWAYS_IN_MEMORY: usize = 64 << 10;
/// Decoding looks whether the query should stop after this many bytes.
const CHECK_BYTES: usize = 1 << 20;

/// The stored strings of each column of some frames.
pub(crate) struct Texts {
    columns: Vec<Option<Text>>,
    _held: Reservation,
}

#[derive(Clone)]
pub(super) struct Text {
    pub place: Place,
    /// The bytes of the longest string.
    pub longest: usize,
}

#[derive(Clone)]
pub(super) enum Place {
    Memory(Arc<Strings>),
    Disk(Arc<Mapped>),
}

pub(super) struct Mapped {
    bytes: Mmap,
    /// Where each string starts and the last ends, as `u64`s.
    offsets: Mmap,
}

impl Texts {
    /// The strings that `frame` uses, to which its codes are renumbered.
    pub fn used_by(frame: &mut Frame, control: &Control) -> Result<Self> {
        let mut decoder = Decoder::new(control);
        for column in &mut frame.columns {
            match column.words.clone() {
                Some(ref words @ Words::Stored(ref dictionary)) => {
                    let used = column.renumber(words.count()).ok_or_else(|| words.stray_ordinal())?;
                    decoder.decode(dictionary, &used)?;
                }
                _ => decoder.columns.push(None),
            }
        }
        Ok(decoder.finish())
    }

    /// The whole dictionaries of `frame`, which serve every frame from the same segment.
    pub fn all_of(frame: &Frame, control: &Control) -> Result<Self> {
        let mut decoder = Decoder::new(control);
        for column in &frame.columns {
            match &column.words {
                Some(Words::Stored(dictionary)) => {
                    decoder.decode(dictionary, &Vec::from_iter(0..dictionary.count() as u32))?;
                }
                _ => decoder.columns.push(None),
            }
        }
        Ok(decoder.finish())
    }

    /// What the codes of the column at `at` stand for, given its `words`.
    pub(super) fn of(&self, at: usize, words: &Words) -> Option<Text> {
        let Words::Listed(strings) = words else { return self.columns[at].clone() };
        let longest = strings.iter().map(<[u8]>::len).max().unwrap_or(0);
        Some(Text { place: Place::Memory(strings.clone()), longest })
    }
}

impl Text {
    pub fn count(&self) -> usize {
        match &self.place {
            Place::Memory(strings) => strings.len(),
            Place::Disk(mapped) => mapped.offsets.len() / size_of::<u64>() - 1,
        }
    }

    #[inline]
    pub fn get(&self, ordinal: usize) -> &[u8] {
        match &self.place {
            Place::Memory(strings) => strings.get(ordinal),
            Place::Disk(mapped) => {
                let offset = |at: usize| u64::from_le_bytes(mapped.offsets.as_chunks().0[at]) as usize;
                &mapped.bytes[offset(ordinal)..offset(ordinal + 1)]
            }
        }
    }
}

struct Decoder<'a> {
    control: &'a Control,
    columns: Vec<Option<Text>>,
    /// The most bytes that all columns may keep in memory, and those that they do.
    allowed: usize,
    kept: usize,
    held: Reservation,
}

impl<'a> Decoder<'a> {
    fn new(control: &'a Control) -> Self {
        let allowed = (control.memory.available() / 6).max(ALWAYS_IN_MEMORY);
        Self { control, columns: Vec::new(), allowed, kept: 0, held: control.memory.reserve() }
    }

    fn decode(&mut self, dictionary: &Dictionary, ordinals: &[u32]) -> Result<()> {
        let mut strings = Strings::default();
        let mut file: Option<TextWriter> = None;
        let mut longest = 0;
        let mut unchecked = 0;
        dictionary.visit(ordinals, |string| -> Result<()> {
            longest = longest.max(string.len());
            unchecked += string.len() + size_of::<usize>();
            if unchecked > CHECK_BYTES.min(self.allowed / 4) {
                unchecked = 0;
                self.control.check()?;
                // A list that grows is copied.
                self.held.resize(self.kept + 2 * strings.heap_bytes());
                let is_too_large = self.kept + strings.heap_bytes() + string.len() > self.allowed;
                if file.is_none() && (is_too_large || self.control.memory.available() == 0) {
                    file = Some(TextWriter::starting_with(&std::mem::take(&mut strings))?);
                }
            }
            match &mut file {
                Some(file) => file.push(string)?,
                None => strings.push(string),
            }
            Ok(())
        })?;
        self.kept += strings.heap_bytes();
        let place = match file {
            Some(file) => Place::Disk(file.finish()?.into()),
            None => Place::Memory(strings.into()),
        };
        self.columns.push(Some(Text { place, longest }));
        Ok(())
    }

    fn finish(mut self) -> Texts {
        self.held.resize(self.kept);
        Texts { columns: self.columns, _held: self.held }
    }
}

struct TextWriter {
    bytes: BufWriter<File>,
    offsets: BufWriter<File>,
    end: u64,
}

impl TextWriter {
    fn starting_with(strings: &Strings) -> Result<Self> {
        let file = || temporary_file().map(|file| BufWriter::with_capacity(256 << 10, file));
        let mut writer = Self { bytes: file()?, offsets: file()?, end: 0 };
        writer.push(&[])?;
        strings.iter().try_for_each(|string| writer.push(string))?;
        Ok(writer)
    }

    fn push(&mut self, string: &[u8]) -> Result<()> {
        self.end += string.len() as u64;
        self.bytes.write_all(string).and_then(|()| self.offsets.write_all(&self.end.to_le_bytes())).map_err(failed)
    }

    fn finish(self) -> Result<Mapped> {
        Ok(Mapped { bytes: map(self.bytes)?, offsets: map(self.offsets)? })
    }
}

#[allow(unsafe_code, reason = "mapping a file is unsafe")]
fn map(file: BufWriter<File>) -> Result<Mmap> {
    let file = file.into_inner().map_err(|error| failed(error.into_error()))?;
    // SAFETY: the file has no name and this is its only handle, so nothing can change it.
    unsafe { Mmap::map(&file) }.map_err(failed)
}
