//! The bytes of a file or a stream, decompressed.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;

use crate::error::{Context, Result};
use crate::pipe::Pipe;
use crate::shared_file::SharedFile;
use crate::text::TextFile;

pub type Bytes<'a> = Box<dyn Read + Send + 'a>;

/// Is told each further number of stored bytes that have been read.
pub type Progress<'a> = &'a (dyn Fn(u64) + Sync);

/// Something to read: plain, gzipped or zstd. A stream is copied to a temporary file only if it must be read twice.
pub struct Input {
    /// What messages call it.
    pub name: String,
    /// Its stored size, if it is a file.
    pub size: Option<u64>,
    origin: Origin,
    /// Set if it is some decoded records of a longer text, which then has settled their syntax.
    pub(crate) piece_of: Option<TextFile>,
}

enum Origin {
    File(PathBuf),
    /// Decompressed, in a temporary file.
    Copy(SharedFile),
    Pipe(Pipe),
    Opener(Box<dyn Fn() -> io::Result<Bytes<'static>> + Send + Sync>),
}

impl Input {
    /// Opens a path; `-` is standard input.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path == Path::new("-") {
            return Ok(Self::stream("standard input", io::stdin()));
        }
        let name = path.display().to_string();
        let file = File::open(path).context(&name)?;
        let metadata = file.metadata().context(&name)?;
        if !metadata.is_file() {
            return Ok(Self::stream(name, file));
        }
        Ok(Self { size: Some(metadata.len()), ..Self::new(name, Origin::File(path.into())) })
    }

    /// Bytes that come only once, such as a request's body.
    pub fn stream(name: impl Into<String>, bytes: impl Read + Send + 'static) -> Self {
        Self::new(name.into(), Origin::Pipe(Pipe::new(Box::new(bytes))))
    }

    /// Bytes that `open` gives from their start, the same each time that it is called.
    pub fn reopening<R: Read + Send + 'static>(
        name: impl Into<String>,
        open: impl Fn() -> io::Result<R> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name.into(), Origin::Opener(Box::new(move || Ok(Box::new(open()?)))))
    }

    fn new(name: String, origin: Origin) -> Self {
        Self { name, size: None, origin, piece_of: None }
    }

    /// Makes a stream readable any number of times. Call it before the first load.
    pub fn keep(&self) {
        if let Origin::Pipe(pipe) = &self.origin {
            pipe.keep();
        }
    }

    /// Reads from the start without using a stream up.
    pub(crate) fn peek(&self) -> Result<Bytes<'static>> {
        self.stored(false).and_then(decompressed).context(&self.name)
    }

    /// Reads everything. A stream cannot be read again, unless [`Input::keep`] came first.
    pub(crate) fn read<'a>(&self, progress: Progress<'a>) -> Result<Bytes<'a>> {
        self.stored(true).and_then(|bytes| decompressed(Box::new(Counted { bytes, progress }))).context(&self.name)
    }

    /// A file with the decompressed bytes, for formats that are read from the end.
    pub(crate) fn seekable(&mut self) -> Result<SharedFile> {
        let magic = self.stored(false).and_then(|mut bytes| magic(&mut bytes)).context(&self.name)?;
        match &self.origin {
            Origin::File(path) if compression(&magic).is_none() => {
                File::open(path).and_then(SharedFile::new).context(&self.name)
            }
            Origin::Copy(file) => Ok(file.clone()),
            _ => {
                let copying = format!("copying {} to a temporary file", self.name);
                let mut copy = tempfile::tempfile().context(&copying)?;
                io::copy(&mut self.read(&|_| ())?, &mut copy).context(&copying)?;
                let copy = SharedFile::new(copy).context(&copying)?;
                self.origin = Origin::Copy(copy.clone());
                Ok(copy)
            }
        }
    }

    fn stored(&self, is_last_read: bool) -> io::Result<Bytes<'static>> {
        Ok(match &self.origin {
            Origin::File(path) => Box::new(File::open(path)?),
            Origin::Copy(file) => Box::new(file.clone()),
            Origin::Pipe(pipe) => pipe.reader(is_last_read),
            Origin::Opener(open) => open()?,
        })
    }
}

struct Counted<'a> {
    bytes: Bytes<'static>,
    progress: Progress<'a>,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(buffer).inspect(|&length| (self.progress)(length as u64))
    }
}

enum Compression {
    Gzip,
    Zstd,
}

fn magic(stored: &mut Bytes) -> io::Result<Vec<u8>> {
    let mut magic = Vec::new();
    stored.take(4).read_to_end(&mut magic)?;
    Ok(magic)
}

fn compression(magic: &[u8]) -> Option<Compression> {
    match magic {
        [0x1f, 0x8b, ..] => Some(Compression::Gzip),
        // A frame, or the skippable frame that parallel compressors put first.
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Some(Compression::Zstd),
        _ => None,
    }
}

fn decompressed(mut stored: Bytes) -> io::Result<Bytes> {
    let magic = magic(&mut stored)?;
    let compression = compression(&magic);
    let stored = BufReader::with_capacity(64 << 10, Cursor::new(magic).chain(stored));
    Ok(match compression {
        Some(Compression::Gzip) => Box::new(MultiGzDecoder::new(stored)),
        Some(Compression::Zstd) => Box::new(zstd::Decoder::with_buffer(stored)?),
        None => Box::new(stored),
    })
}
