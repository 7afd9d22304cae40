//! A stream that can be read only once, for readers that each start at its beginning.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use tempfile::SpooledTempFile;

use crate::input::Bytes;

/// A longer copy moves to a temporary file. That has no name, so nothing is left of it however the program ends.
const HELD_BYTES: usize = 1 << 20;

/// What is read is copied as it passes and no sooner, so a reader that gives up has stopped the copying too.
#[derive(Clone)]
pub struct Pipe(Arc<Mutex<Shared>>);

struct Shared {
    source: Bytes<'static>,
    copy: SpooledTempFile,
    copied: u64,
    /// How much has been taken from the source.
    taken: u64,
    copies_all: bool,
}

struct PipeReader {
    pipe: Pipe,
    position: u64,
    is_last: bool,
}

impl Pipe {
    pub fn new(source: Bytes<'static>) -> Self {
        let copy = SpooledTempFile::new(HELD_BYTES);
        Self(Arc::new(Mutex::new(Shared { source, copy, copied: 0, taken: 0, copies_all: false })))
    }

    /// From now on, no reader is the last.
    pub fn keep(&self) {
        self.0.lock().copies_all = true;
    }

    /// A reader that `is_last` leaves no copy for others.
    pub fn reader(&self, is_last: bool) -> Bytes<'static> {
        Box::new(PipeReader { pipe: self.clone(), position: 0, is_last })
    }
}

impl Read for PipeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let shared = &mut *self.pipe.0.lock();
        let length = if self.position < shared.copied {
            shared.copy.seek(SeekFrom::Start(self.position))?;
            shared.copy.read(buffer)?
        } else if self.position == shared.taken {
            shared.take(buffer, !self.is_last)?
        } else {
            return Err(io::Error::other("it is a stream, and has been read already"));
        };
        self.position += length as u64;
        Ok(length)
    }
}

impl Shared {
    fn take(&mut self, buffer: &mut [u8], copies: bool) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        if length == 0 && !buffer.is_empty() {
            // A terminal would wait for a second end of input.
            self.source = Box::new(io::empty());
        }
        self.taken += length as u64;
        if copies || self.copies_all {
            let written = self.copy.seek(SeekFrom::End(0)).and_then(|_| self.copy.write_all(&buffer[..length]));
            written.map_err(|error| io::Error::other(format!("cannot copy it to a temporary file: {error}")))?;
            self.copied += length as u64;
        }
        Ok(length)
    }
}
