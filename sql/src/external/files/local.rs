//! Files on a local disk.
//!
//! `object_store`'s local store is not used here because its ETag leaves out the inode's change time. Without that, a
//! file that `cp -p` or `rsync --inplace` rewrites with the same size and modification time would pass for unchanged.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use parking_lot::Mutex;

use super::location::{Contents, File, Store, Version, is_hidden, join};
use crate::external::{Result, fail};

/// The longest tick of a file system's clock that shows fractions of a second, and of one that does not.
const FINE_TICK: Duration = Duration::from_millis(20);
const COARSE_TICK: Duration = Duration::from_millis(2_020);
/// How far a file server's clock may be behind this machine's.
const SKEW: Duration = Duration::from_secs(1);

/// The folder or file at an absolute path.
pub struct Folder(pub String);

struct Opened {
    file: Mutex<fs::File>,
    size: u64,
    version: Version,
}

fn since_epoch(time: io::Result<SystemTime>) -> Duration {
    time.ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default()
}

/// What tells a file from another put in its place, and when it last changed. No program can set that time back.
fn identity(metadata: &Metadata) -> (u64, Duration) {
    (metadata.ino(), Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32))
}

fn version(metadata: &Metadata) -> Version {
    let ((inode, changed), modified) = (identity(metadata), since_epoch(metadata.modified()));
    let facts = [inode, metadata.len(), changed.as_nanos() as u64, modified.as_nanos() as u64];
    Version::of(facts.map(u64::to_le_bytes).as_flattened())
}

fn describe(path: String, metadata: &Metadata, now: Duration) -> File {
    let (_, changed) = identity(metadata);
    let tick = if changed.subsec_nanos() == 0 { COARSE_TICK } else { FINE_TICK };
    let unsettled = if now.saturating_sub(changed) > tick + SKEW { Duration::ZERO } else { tick };
    File { path, size: metadata.len(), version: version(metadata), unsettled }
}

/// Files come and go while they are listed and read.
fn unless_gone<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl Folder {
    /// Adds the files of the folder at `path`, and returns its folders.
    fn read_folder(&self, path: &str, now: Duration, files: &mut Vec<File>) -> Result<Vec<String>> {
        let mut folders = Vec::new();
        for entry in unless_gone(fs::read_dir(join(&self.0, path)))?.into_iter().flatten() {
            let entry = entry?;
            let name = entry.file_name().into_string().map_err(|name| format!("the name {name:?} is not UTF-8"))?;
            if is_hidden(&name) {
                continue;
            }
            let found = if entry.file_type()?.is_symlink() { fs::metadata(entry.path()) } else { entry.metadata() };
            let path = if path.is_empty() { name } else { join(path, &name) };
            match unless_gone(found)? {
                Some(metadata) if metadata.is_dir() => folders.push(path),
                Some(metadata) if metadata.is_file() => files.push(describe(path, &metadata, now)),
                _ => {}
            }
        }
        Ok(folders)
    }
}

impl Store for Folder {
    fn list(&self, depth: usize) -> Result<Vec<File>> {
        let now = since_epoch(Ok(SystemTime::now()));
        // A missing root is an error and not an empty table: it may be a disk that is not mounted.
        let root = fs::metadata(&self.0).map_err(|error| format!("cannot list {}: {error}", self.0))?;
        if root.is_file() {
            return Ok(vec![describe(String::new(), &root, now)]);
        }
        let (mut files, mut unread) = (Vec::new(), vec![(String::new(), 1)]);
        while let Some((path, level)) = unread.pop() {
            let folders = self.read_folder(&path, now, &mut files);
            let folders = folders.map_err(|error| format!("cannot list {}: {error}", join(&self.0, &path)))?;
            unread.extend(folders.into_iter().filter(|_| level < depth).map(|folder| (folder, level + 1)));
        }
        Ok(files)
    }

    fn open(&self, path: &str) -> Result<Option<Arc<dyn Contents>>> {
        let Some(file) = unless_gone(fs::File::open(join(&self.0, path)))? else { return Ok(None) };
        let metadata = file.metadata()?;
        Ok(Some(Arc::new(Opened { file: Mutex::new(file), size: metadata.len(), version: version(&metadata) })))
    }
}

impl Contents for Opened {
    fn size(&self) -> u64 {
        self.size
    }

    fn version(&self) -> Version {
        self.version
    }

    fn is_unchanged(&self) -> Result<bool> {
        Ok(version(&self.file.lock().metadata()?) == self.version)
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let (length, mut file) = (range.end - range.start, self.file.lock());
        let mut bytes = Vec::with_capacity(length as usize);
        file.seek(SeekFrom::Start(range.start))?;
        if (&*file).take(length).read_to_end(&mut bytes)? < length as usize {
            fail!("it was cut short while it was read");
        }
        Ok(bytes.into())
    }

    fn chunk_bytes(&self) -> u64 {
        64 << 10
    }
}
