//! Files on a local disk.
//!
//! `object_store`'s local store is not used here because its ETag leaves out the inode's change time. Without that, a
//! file that `cp -p` or `rsync --inplace` rewrites with the same size and modification time would pass for unchanged.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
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

/// How a listing has come to a file or a folder.
pub struct OnDisk {
    /// With the bytes of names that are not UTF-8.
    path: PathBuf,
    node: Node,
    /// Whether a symbolic link under the root is on the way.
    is_linked: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    device: u64,
    inode: u64,
}

/// A folder that is still to be listed.
struct Unread {
    /// Under the root.
    path: String,
    on_disk: OnDisk,
    /// The folders on the way to it, from the root.
    above: Vec<Node>,
}

impl OnDisk {
    fn new(path: PathBuf, metadata: &Metadata, is_linked: bool) -> Self {
        Self { path, node: Node { device: metadata.dev(), inode: metadata.ino() }, is_linked }
    }
}

/// Leaves out the paths through symbolic links to a file that is there under its own path, or under an earlier one.
pub fn count_once(files: &mut Vec<File>) {
    let on_disk = || files.iter().filter_map(|file| file.on_disk.as_ref());
    if on_disk().any(|file| file.is_linked) {
        let mut counted: HashSet<_> = on_disk().filter(|file| !file.is_linked).map(|file| file.node).collect();
        files.retain(|file| file.on_disk.as_ref().is_none_or(|file| !file.is_linked || counted.insert(file.node)));
    }
}

/// With each byte that is not UTF-8 spelled as `\xe9`.
fn spelled(name: &OsStr) -> String {
    name.as_bytes().utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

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

fn describe(path: String, on_disk: OnDisk, metadata: &Metadata, now: Duration) -> File {
    let (_, changed) = identity(metadata);
    let tick = if changed.subsec_nanos() == 0 { COARSE_TICK } else { FINE_TICK };
    let unsettled = if now.saturating_sub(changed) > tick + SKEW { Duration::ZERO } else { tick };
    File { path, size: metadata.len(), version: version(metadata), unsettled, on_disk: Some(on_disk) }
}

/// Files come and go while they are listed and read.
fn unless_gone<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl Unread {
    /// Adds its files, and returns its folders.
    fn read(&self, now: Duration, files: &mut Vec<File>) -> Result<Vec<Self>> {
        let above = [&self.above[..], &[self.on_disk.node]].concat();
        let mut folders = Vec::new();
        for entry in unless_gone(fs::read_dir(&self.on_disk.path))?.into_iter().flatten() {
            let entry = entry?;
            let name = entry.file_name().into_string().unwrap_or_else(|name| spelled(&name));
            if is_hidden(&name) {
                continue;
            }
            let is_link = entry.file_type()?.is_symlink();
            let Some(metadata) = unless_gone(if is_link { fs::metadata(entry.path()) } else { entry.metadata() })?
            else {
                continue;
            };
            let path = if self.path.is_empty() { name } else { join(&self.path, &name) };
            let on_disk = OnDisk::new(entry.path(), &metadata, is_link || self.on_disk.is_linked);
            let is_loop = on_disk.is_linked && above.contains(&on_disk.node);
            if metadata.is_file() {
                files.push(describe(path, on_disk, &metadata, now));
            } else if metadata.is_dir() && !is_loop {
                folders.push(Self { path, on_disk, above: above.clone() });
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
        let on_disk = OnDisk::new(self.0.clone().into(), &root, false);
        if root.is_file() {
            return Ok(vec![describe(String::new(), on_disk, &root, now)]);
        }
        let mut files = Vec::new();
        let mut unread = vec![Unread { path: String::new(), on_disk, above: Vec::new() }];
        while let Some(folder) = unread.pop() {
            let folders = folder.read(now, &mut files);
            let folders = folders.map_err(|error| format!("cannot list {}: {error}", join(&self.0, &folder.path)))?;
            unread.extend(folders.into_iter().filter(|folder| folder.above.len() < depth));
        }
        Ok(files)
    }

    fn open(&self, file: &File) -> Result<Option<Arc<dyn Contents>>> {
        let on_disk = file.on_disk.as_ref().ok_or("it is not on a disk")?;
        let Some(file) = unless_gone(fs::File::open(&on_disk.path))? else { return Ok(None) };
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
