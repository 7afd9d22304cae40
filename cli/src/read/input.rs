//! The bytes of a file or a pipe, decompressed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::bufread::MultiGzDecoder;
use indicatif::ProgressBar;

use super::shared_file::SharedFile;
use crate::error::{Context, Result};

/// How much of a pipe is held for [`Input::peek`]: enough to give a full sample in any encoding and compression.
const HEAD_BYTES: u64 = 1 << 20;

pub type Bytes = Box<dyn Read + Send>;

/// A file, or a pipe that is copied to a temporary file only if it must be read twice.
pub struct Input {
    /// What messages call it.
    pub name: String,
    /// Its stored size, if it is a file.
    pub size: Option<u64>,
    origin: Origin,
}

enum Origin {
    File(PathBuf),
    /// It has no name, so nothing is left of it however the program ends.
    Copy(SharedFile),
    Pipe {
        head: Arc<[u8]>,
        rest: Bytes,
    },
}

impl Input {
    /// Opens a path; `-` is standard input.
    pub fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Self::pipe("standard input".into(), Box::new(io::stdin()));
        }
        let name = path.display().to_string();
        let file = File::open(path).context(&name)?;
        let metadata = file.metadata().context(&name)?;
        if !metadata.is_file() {
            return Self::pipe(name, Box::new(file));
        }
        Ok(Self { name, size: Some(metadata.len()), origin: Origin::File(path.into()) })
    }

    fn pipe(name: String, mut rest: Bytes) -> Result<Self> {
        let mut head = Vec::new();
        rest.by_ref().take(HEAD_BYTES).read_to_end(&mut head).context(&name)?;
        if (head.len() as u64) < HEAD_BYTES {
            // A terminal would wait for a second end of input.
            rest = Box::new(io::empty());
        }
        Ok(Self { name, size: None, origin: Origin::Pipe { head: head.into(), rest } })
    }

    /// Reads from the start without using a pipe up. Only the first 256 KiB may be relied on.
    pub fn peek(&self) -> Result<Bytes> {
        decompressed(self.start()?).context(&self.name)
    }

    /// Reads everything. A pipe cannot be read again, unless [`Input::keep`] came first.
    pub fn read(&mut self, progress: &ProgressBar) -> Result<Bytes> {
        decompressed(Box::new(progress.wrap_read(self.stored()?))).context(&self.name)
    }

    /// Makes a pipe readable any number of times.
    pub fn keep(&mut self) -> Result<()> {
        if let Origin::Pipe { .. } = self.origin {
            let stored = self.stored()?;
            self.replace_with_copy(stored)?;
        }
        Ok(())
    }

    /// A file with the decompressed bytes, for formats that are read from the end.
    pub fn seekable(&mut self) -> Result<SharedFile> {
        let mut magic = Vec::new();
        self.start()?.take(4).read_to_end(&mut magic).context(&self.name)?;
        match &self.origin {
            Origin::File(path) if compression(&magic).is_none() => {
                File::open(path).and_then(SharedFile::new).context(&self.name)
            }
            Origin::Copy(file) if compression(&magic).is_none() => Ok(file.clone()),
            _ => {
                let bytes = self.read(&ProgressBar::hidden())?;
                self.replace_with_copy(bytes)
            }
        }
    }

    fn start(&self) -> Result<Bytes> {
        Ok(match &self.origin {
            Origin::File(path) => Box::new(File::open(path).context(&self.name)?),
            Origin::Copy(file) => Box::new(file.clone()),
            Origin::Pipe { head, .. } => Box::new(Cursor::new(head.clone())),
        })
    }

    fn stored(&mut self) -> Result<Bytes> {
        let start = self.start()?;
        Ok(match &mut self.origin {
            Origin::Pipe { rest, .. } => Box::new(start.chain(std::mem::replace(rest, Box::new(io::empty())))),
            _ => start,
        })
    }

    fn replace_with_copy(&mut self, mut bytes: Bytes) -> Result<SharedFile> {
        let copying = format!("copying {} to a temporary file", self.name);
        let mut copy = tempfile::tempfile().context(&copying)?;
        io::copy(&mut bytes, &mut copy).context(&copying)?;
        let copy = SharedFile::new(copy).context(&copying)?;
        self.origin = Origin::Copy(copy.clone());
        Ok(copy)
    }
}

enum Compression {
    Gzip,
    Zstd,
}

fn compression(start: &[u8]) -> Option<Compression> {
    match start {
        [0x1f, 0x8b, ..] => Some(Compression::Gzip),
        // A frame, or the skippable frame that parallel compressors put first.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Compression::Zstd),
        _ => None,
    }
}

fn decompressed(stored: Bytes) -> io::Result<Bytes> {
    let mut stored = BufReader::with_capacity(64 << 10, stored);
    Ok(match compression(stored.fill_buf()?) {
        Some(Compression::Gzip) => Box::new(MultiGzDecoder::new(stored)),
        Some(Compression::Zstd) => Box::new(zstd::Decoder::with_buffer(stored)?),
        None => Box::new(stored),
    })
}
