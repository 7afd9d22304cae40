//! The files that DataFusion spills to, as blocks of one temporary file for the whole statement.
//!
//! That file has no name, so nothing is left however the process ends, and any number of runs take one descriptor.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::spill_file::{SpillFile, SpillWriter, TempFileFactory};
use futures::Stream;
use parking_lot::Mutex;

const BLOCK_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct SpillFiles(Arc<Mutex<Disk>>);

#[derive(Default)]
struct Disk {
    /// Made when it is first needed.
    file: Option<File>,
    end: u64,
    /// Where the blocks of files that have gone start.
    free: Vec<u64>,
}

impl Disk {
    fn allocate(&mut self) -> u64 {
        self.free.pop().unwrap_or_else(|| {
            self.end += BLOCK_BYTES as u64;
            self.end - BLOCK_BYTES as u64
        })
    }

    fn at(&mut self, offset: u64) -> io::Result<&mut File> {
        let file = match self.file.take() {
            Some(file) => file,
            None => tempfile::tempfile()?,
        };
        let file = self.file.insert(file);
        file.seek(SeekFrom::Start(offset))?;
        Ok(file)
    }
}

fn failed(cause: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    let what = "cannot keep what is over the memory limit in the temporary folder (TMPDIR)";
    io::Error::new(cause.kind(), format!("{what} {}: {cause}", folder.display()))
}

/// One of DataFusion's files. It may be read while it grows.
#[derive(Clone)]
struct Handle(Arc<Mutex<Content>>);

struct Content {
    disk: Arc<Mutex<Disk>>,
    blocks: Vec<u64>,
    len: usize,
}

impl Drop for Content {
    fn drop(&mut self) {
        self.disk.lock().free.append(&mut self.blocks);
    }
}

impl Handle {
    /// The bytes from `start` to the end of its block; none at the end of the file.
    fn read(&self, start: usize) -> io::Result<Vec<u8>> {
        let content = self.0.lock();
        let within = start % BLOCK_BYTES;
        let mut bytes = vec![0; (content.len - start).min(BLOCK_BYTES - within)];
        if !bytes.is_empty() {
            content.disk.lock().at(content.blocks[start / BLOCK_BYTES] + within as u64)?.read_exact(&mut bytes)?;
        }
        Ok(bytes)
    }
}

impl TempFileFactory for SpillFiles {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(Handle(Arc::new(Mutex::new(Content { disk: self.0.clone(), blocks: Vec::new(), len: 0 })))))
    }
}

impl SpillFile for Handle {
    fn size(&self) -> Option<u64> {
        Some(self.0.lock().len as u64)
    }

    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        let (file, mut start) = (self.clone(), 0);
        Ok(Box::pin(futures::stream::iter(std::iter::from_fn(move || match file.read(start) {
            Ok(bytes) if bytes.is_empty() => None,
            Ok(bytes) => {
                start += bytes.len();
                Some(Ok(bytes.into()))
            }
            Err(cause) => Some(Err(DataFusionError::IoError(failed(cause)))),
        }))))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(self.clone()))
    }
}

impl Write for Handle {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Content { disk, blocks, len } = &mut *self.0.lock();
        let mut disk = disk.lock();
        if *len == blocks.len() * BLOCK_BYTES {
            blocks.push(disk.allocate());
        }
        let within = *len % BLOCK_BYTES;
        let part = &bytes[..bytes.len().min(BLOCK_BYTES - within)];
        disk.at(blocks[*len / BLOCK_BYTES] + within as u64).and_then(|file| file.write_all(part)).map_err(failed)?;
        *len += part.len();
        Ok(part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for Handle {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
