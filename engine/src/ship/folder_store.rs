//! A folder as an object store.

use std::io;
use std::path::Path;
use std::sync::Arc;

use furldb_codecs::Bytes;

use super::ObjectStore;
use crate::error::{Error, Result};
use crate::storage::{ARCHIVE, FileSystem, Folder, NEXT_SEGMENT};

pub(super) struct FolderStore(Arc<Folder>);

impl FolderStore {
    /// Its files get the owner and mode of the database in `model`.
    pub fn new(file_system: Arc<dyn FileSystem>, path: &Path, model: &Path) -> Result<Self> {
        Folder::modelled_on(model, file_system, path).map(Self)
    }

    fn try_create(&self, name: &str, bytes: &[u8]) -> Result<bool> {
        let folder = &self.0;
        if !folder.has(ARCHIVE)? {
            folder.create()?;
            folder.touch(ARCHIVE)?;
            folder.sync_name()?;
        }
        let _lock = folder.on("lock", ARCHIVE, |disk, path| disk.lock(path))?;
        let is_new = !folder.has(name)?;
        if is_new {
            folder.put_verified(name, NEXT_SEGMENT, bytes)?;
        }
        // An object that is there may be from a call that failed just before this step.
        folder.sync().map(|()| is_new)
    }
}

impl ObjectStore for FolderStore {
    fn create(&self, name: &str, bytes: Bytes) -> io::Result<bool> {
        self.try_create(name, (*bytes).as_ref()).map_err(io::Error::other)
    }

    fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        match self.0.on("read", name, |disk, path| disk.read(path)) {
            Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => bytes.map(Some).map_err(io::Error::other),
        }
    }

    fn has(&self, name: &str) -> io::Result<bool> {
        self.0.has(name).map_err(io::Error::other)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let mut names = self.0.list().map_err(io::Error::other)?;
        names.retain(|name| ![ARCHIVE, NEXT_SEGMENT, "lost+found"].contains(&name.as_str()));
        Ok(names)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.remove(name).map_err(io::Error::other)
    }
}
