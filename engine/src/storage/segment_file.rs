//! Where a segment's bytes are: in a file of its own or, if it is small, inside the manifest.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use furldb_codecs::{Bytes, Segment};
use parking_lot::Mutex;

use super::folder::{Folder, MANIFEST, OpenFile};
use super::mappings::{self, Permit};
use crate::error::{Error, Result};

/// A larger segment always gets a file.
const MOST_INLINE_BYTES: usize = 256 << 10;
/// A larger file is synced on a thread of its own, while its writer goes on to the next.
const SYNCED_APART_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SegmentId(pub u64);

impl SegmentId {
    pub fn file_name(self) -> String {
        format!("{:08x}.seg", self.0)
    }

    /// The name of its file once that is set aside.
    pub fn aside_name(self) -> String {
        self.file_name() + ".damaged"
    }

    pub fn from_file_name(name: &str) -> Option<Self> {
        let id = Self(u64::from_str_radix(name.strip_suffix(".seg")?, 16).ok()?);
        (id.file_name() == name).then_some(id)
    }
}

/// A segment's bytes, shared by all that use them. Its file is removed when the last of them is done, unless the
/// manifest names it.
pub(crate) struct SegmentFile {
    folder: Arc<Folder>,
    id: SegmentId,
    /// The bytes of a segment that lives in the manifest, whether or not they can be opened.
    inline: Option<Arc<Vec<u8>>>,
    /// A mapping that stays, so that the file can be read after another process has removed it.
    held: OnceLock<(Bytes, Permit)>,
    opened: Mutex<Option<Arc<Segment>>>,
    is_garbage: AtomicBool,
    /// The thread that is making a new file's contents durable.
    syncing: Mutex<Option<JoinHandle<Result<()>>>>,
}

impl SegmentFile {
    /// The segment that has these `inline` bytes, or else a file. Nothing is read yet.
    pub fn new(folder: Arc<Folder>, id: SegmentId, inline: Option<Vec<u8>>) -> Self {
        folder.inline_bytes.fetch_add(inline.as_ref().map_or(0, Vec::len), Relaxed);
        Self {
            folder,
            id,
            inline: inline.map(Arc::new),
            held: OnceLock::new(),
            opened: Mutex::default(),
            is_garbage: false.into(),
            syncing: Mutex::default(),
        }
    }

    /// Its bytes, if it lives in the manifest.
    pub fn inline(&self) -> Option<&[u8]> {
        self.inline.as_deref().map(Vec::as_slice)
    }

    /// Its bytes, whether or not they can be opened.
    pub fn bytes(&self) -> Result<Bytes> {
        if let Some(bytes) = &self.inline {
            return Ok(bytes.clone());
        }
        if let Some((bytes, _)) = self.held.get() {
            return Ok(bytes.clone());
        }
        let name = self.id.file_name();
        self.folder.on("open", &name, |disk, path| disk.map(path)).map_err(|error| match error {
            Error::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound => {
                Error::Damaged(format!("segment {name} is missing"))
            }
            other => other,
        })
    }

    /// Maps its file for good, unless the process holds too many.
    pub(super) fn hold(&self) -> Result<()> {
        if self.held.get().is_none()
            && let Some(permit) = Permit::take()
        {
            // If another thread was first, its mapping serves as well.
            let _ = self.held.set((self.bytes()?, permit));
        }
        Ok(())
    }

    /// The segment, which stays mapped while the result lives. One that cannot be opened fails only what needs it.
    pub fn segment(self: &Arc<Self>) -> Result<Arc<Segment>> {
        if let Some(segment) = &*self.opened.lock() {
            return Ok(segment.clone());
        }
        let name = match self.inline {
            Some(_) => format!("segment {:08x} in {MANIFEST}", self.id.0),
            None => format!("segment {}", self.id.file_name()),
        };
        let segment = Segment::open(self.bytes()?, self.id.0, name)?;
        let segment = self.opened.lock().get_or_insert(segment).clone();
        if self.inline.is_none() {
            mappings::note_opened(self);
        }
        Ok(segment)
    }

    /// Lets go of the open segment. Its next use opens it again.
    pub(super) fn close(&self) {
        self.opened.lock().take();
    }

    /// Copies what there is of its bytes to a file that is never read or removed.
    pub fn set_aside(&self) -> Result<()> {
        let bytes = match self.bytes() {
            Err(Error::Damaged(_)) => return Ok(()),
            bytes => bytes?,
        };
        let mut file = self.folder.create_file(&self.id.aside_name())?;
        file.write((*bytes).as_ref())?;
        file.sync()?;
        self.folder.sync()
    }

    /// Returns once the contents of a new file are durable. A failure also refuses all later writes.
    pub fn wait_for_sync(&self) -> Result<()> {
        let mut syncing = self.syncing.lock();
        syncing.take().map_or(Ok(()), |thread| {
            thread.join().unwrap_or_else(|_| Err(Error::Panicked("while syncing a file".into())))
        })
    }

    /// Says whether the file is to go once nobody uses it.
    pub fn set_garbage(&self, is_garbage: bool) {
        self.is_garbage.store(is_garbage, Relaxed);
    }
}

impl Drop for SegmentFile {
    fn drop(&mut self) {
        if let Some(bytes) = &self.inline {
            self.folder.inline_bytes.fetch_sub(bytes.len(), Relaxed);
        } else if *self.is_garbage.get_mut()
            && let Err(error) = self.folder.remove(&self.id.file_name())
        {
            self.folder.warn(format!("a file is left until the database is next opened: {error}"));
        }
    }
}

/// Takes the bytes of a new segment. It holds them in memory for as long as they could go inside the manifest.
pub(crate) struct SegmentSink {
    folder: Arc<Folder>,
    id: SegmentId,
    most_inline_bytes: usize,
    held: Vec<u8>,
    len: usize,
    /// The second part removes the file if the segment is given up.
    file: Option<(OpenFile, SegmentFile)>,
}

impl SegmentSink {
    /// The segment gets a file if it has more than `inline_bytes`.
    pub fn new(folder: Arc<Folder>, id: SegmentId, inline_bytes: usize) -> Self {
        Self {
            folder,
            id,
            most_inline_bytes: inline_bytes.min(MOST_INLINE_BYTES),
            held: Vec::new(),
            len: 0,
            file: None,
        }
    }

    fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.len += bytes.len();
        if let Some((file, _)) = &mut self.file {
            return file.write(bytes);
        }
        if self.held.len() + bytes.len() <= self.most_inline_bytes {
            self.held.extend_from_slice(bytes);
            return Ok(());
        }
        let guard = SegmentFile::new(self.folder.clone(), self.id, None);
        guard.set_garbage(true);
        let (file, _) = self.file.insert((self.folder.create_file(&self.id.file_name())?, guard));
        file.write(&std::mem::take(&mut self.held))?;
        file.write(bytes)
    }

    /// The contents of a file are then [being made durable](SegmentFile::wait_for_sync).
    pub fn finish(mut self) -> Result<SegmentFile> {
        match self.file {
            Some((mut file, guard)) if self.len > SYNCED_APART_BYTES => {
                let thread = std::thread::Builder::new().name("furl-sync".into()).spawn(move || file.sync());
                *guard.syncing.lock() = Some(thread.map_err(Error::io("start a thread to sync", &self.folder.path))?);
                Ok(guard)
            }
            Some((mut file, guard)) => file.sync().map(|()| guard),
            None => {
                self.held.shrink_to_fit();
                Ok(SegmentFile::new(self.folder, self.id, Some(self.held)))
            }
        }
    }
}

impl Write for SegmentSink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
