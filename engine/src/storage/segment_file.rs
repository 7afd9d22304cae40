//! Where a segment's bytes are: in a file of its own or, if it is small, inside the manifest.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use furldb_codecs::{Bytes, Segment};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::folder::{Folder, MANIFEST, OpenFile};
use crate::{Error, Result};

/// A larger segment always gets a file.
const MOST_INLINE_BYTES: usize = 256 << 10;
/// A larger file is synced on a thread of its own, while its writer goes on to the next.
const SYNCED_APART_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
#[derive(Default)]
pub(crate) struct SegmentFile {
    /// Unset until the manifest that names it has been read to its end.
    place: OnceLock<Place>,
    /// A segment that cannot be opened fails only the operations that need it.
    segment: OnceLock<Result<Arc<Segment>>>,
    is_garbage: AtomicBool,
    /// The thread that is making a new file's contents durable.
    syncing: Mutex<Option<JoinHandle<Result<()>>>>,
}

struct Place {
    folder: Arc<Folder>,
    id: SegmentId,
    /// The bytes of a segment that lives in the manifest, whether or not they can be opened.
    inline: Option<Arc<Vec<u8>>>,
}

impl Place {
    fn map(&self) -> Result<Bytes> {
        let name = self.id.file_name();
        self.folder.on("open", &name, |disk, path| disk.map(path)).map_err(|error| match error {
            Error::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound => {
                Error::Damaged(format!("segment {name} is missing"))
            }
            other => other,
        })
    }
}

impl SegmentFile {
    /// Opens the segment from `inline` bytes, or else from its file.
    pub fn load(&self, folder: &Arc<Folder>, id: SegmentId, inline: Option<Arc<Vec<u8>>>) {
        let place = self.place.get_or_init(|| {
            folder.inline_bytes.fetch_add(inline.as_ref().map_or(0, |bytes| bytes.len()), Relaxed);
            Place { folder: folder.clone(), id, inline }
        });
        self.segment.get_or_init(|| {
            let (bytes, name) = match &place.inline {
                Some(bytes) => (bytes.clone() as Bytes, format!("segment {:08x} in {MANIFEST}", id.0)),
                None => (place.map()?, format!("segment {}", id.file_name())),
            };
            Ok(Segment::open(bytes, id.0, name)?)
        });
    }

    /// Its bytes, if it lives in the manifest.
    pub fn inline(&self) -> Option<&Arc<Vec<u8>>> {
        self.place.get()?.inline.as_ref()
    }

    /// Copies what there is of its bytes to a file that is never read or removed.
    pub fn set_aside(&self) -> Result<()> {
        let Some(place) = self.place.get() else { return Ok(()) };
        let bytes = match place.inline.clone().map_or_else(|| place.map(), |bytes| Ok(bytes)) {
            Err(Error::Damaged(_)) => return Ok(()),
            bytes => bytes?,
        };
        let mut file = place.folder.create_file(&place.id.aside_name())?;
        file.write((*bytes).as_ref())?;
        file.sync()?;
        place.folder.sync()
    }

    /// Takes what another handle of the same segment has opened.
    pub fn share(&self, other: &Self) {
        if let Some(Ok(segment)) = other.segment.get() {
            self.segment.get_or_init(|| Ok(segment.clone()));
        }
    }

    #[inline]
    pub fn segment(&self) -> Result<&Arc<Segment>> {
        match self.segment.get() {
            Some(segment) => segment.as_ref().map_err(Error::clone),
            None => Err(Error::Damaged("the manifest is damaged: it lacks the bytes of a segment".into())),
        }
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
        match self.place.get() {
            Some(Place { folder, inline: Some(bytes), .. }) => _ = folder.inline_bytes.fetch_sub(bytes.len(), Relaxed),
            Some(Place { folder, id, .. }) if *self.is_garbage.get_mut() => {
                if let Err(error) = folder.remove(&id.file_name()) {
                    tracing::warn!(%error, "a file is left until the database is next opened");
                }
            }
            _ => {}
        }
    }
}

/// Takes the bytes of a new segment. It holds them in memory for as long as they could go inside the manifest.
pub(crate) struct SegmentSink {
    folder: Arc<Folder>,
    id: SegmentId,
    may_inline: bool,
    held: Vec<u8>,
    len: usize,
    /// The second part removes the file if the segment is given up.
    file: Option<(OpenFile, SegmentFile)>,
}

impl SegmentSink {
    pub fn new(folder: Arc<Folder>, id: SegmentId, may_inline: bool) -> Self {
        Self { folder, id, may_inline, held: Vec::new(), len: 0, file: None }
    }

    fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.len += bytes.len();
        if let Some((file, _)) = &mut self.file {
            return file.write(bytes);
        }
        if self.may_inline && self.held.len() + bytes.len() <= MOST_INLINE_BYTES {
            self.held.extend_from_slice(bytes);
            return Ok(());
        }
        let place = Place { folder: self.folder.clone(), id: self.id, inline: None };
        let guard = SegmentFile {
            place: place.into(),
            segment: OnceLock::new(),
            is_garbage: true.into(),
            syncing: None.into(),
        };
        let (file, _) = self.file.insert((self.folder.create_file(&self.id.file_name())?, guard));
        file.write(&std::mem::take(&mut self.held))?;
        file.write(bytes)
    }

    /// The segment, and whether it has no file. The contents of a file are [being made durable](SegmentFile::wait_for_sync).
    pub fn finish(mut self) -> Result<(SegmentFile, bool)> {
        self.held.shrink_to_fit();
        let (file, inline) = match self.file {
            Some((mut file, guard)) if self.len > SYNCED_APART_BYTES => {
                let thread = std::thread::Builder::new().name("furl-sync".into()).spawn(move || file.sync());
                *guard.syncing.lock() = Some(thread.map_err(Error::io("start a thread to sync", &self.folder.path))?);
                (guard, None)
            }
            Some((mut file, guard)) => (file.sync().map(|()| guard)?, None),
            None => (SegmentFile::default(), Some(Arc::new(self.held))),
        };
        let is_inline = inline.is_some();
        file.load(&self.folder, self.id, inline);
        Ok((file, is_inline))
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
