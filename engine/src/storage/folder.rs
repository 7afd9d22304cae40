//! A database's folder: its file names, and errors that name their file.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::{FileSystem, WritableFile};
use crate::error::{Error, Result};

pub(crate) const MANIFEST: &str = "furl.manifest";
/// The manifest once more, without its segments.
pub(super) const COPY: &str = "furl.manifest.copy";
/// A checkpoint on its way to becoming the manifest, and the copy.
pub(super) const NEXT_MANIFEST: &str = "furl.manifest.new";
pub(super) const NEXT_COPY: &str = "furl.manifest.copy.new";
/// An empty file that a backup makes first and removes last. The process that backs up locks it.
pub(super) const UNFINISHED_BACKUP: &str = "furl.backup";
/// An empty file that says that there has been a manifest, so that losing that cannot pass for a new database.
pub(super) const MARKER: &str = "furl.database";
/// An empty file that says that the folder is an archive. Whoever adds an object locks it.
pub(crate) const ARCHIVE: &str = "furl.archive";
/// A file on its way into a backup or an archive.
pub(crate) const NEXT_SEGMENT: &str = "furl.segment.new";
pub(super) const LOCK: &str = "furl.lock";
pub(super) const RESERVE: &str = "furl.reserve";

pub(crate) struct Folder {
    pub file_system: Arc<dyn FileSystem>,
    pub path: PathBuf,
    /// New files get the owner and mode of the first of these that exists.
    models: [PathBuf; 3],
    /// What has not been logged yet. A subscriber may call into furl, so nothing is logged under a lock.
    warnings: Mutex<Vec<String>>,
    /// The failure after which it is unknown what the disk holds.
    poison: OnceLock<Arc<Error>>,
    /// The bytes of the segments that are in memory because they live in the manifest.
    pub inline_bytes: AtomicUsize,
    /// All bytes written since the database was opened.
    pub written_bytes: AtomicU64,
}

/// A file of the folder, open for appending.
pub(crate) struct OpenFile {
    folder: Arc<Folder>,
    path: PathBuf,
    file: Box<dyn WritableFile>,
}

impl Folder {
    pub fn new(file_system: Arc<dyn FileSystem>, path: &Path) -> Result<Arc<Self>> {
        Self::modelled_on(path, file_system, path)
    }

    /// A folder whose files get the owner and mode of the database in `model`.
    pub fn modelled_on(model: &Path, file_system: Arc<dyn FileSystem>, path: &Path) -> Result<Arc<Self>> {
        let absolute = |path: &Path| std::path::absolute(path).map_err(Error::io("find", path));
        let model = absolute(model)?;
        Ok(Arc::new(Self {
            file_system,
            path: absolute(path)?,
            models: [MANIFEST, COPY, ARCHIVE].map(|name| model.join(name)),
            warnings: Mutex::default(),
            poison: OnceLock::new(),
            inline_bytes: 0.into(),
            written_bytes: 0.into(),
        }))
    }

    /// Keeps a warning for [`Self::log_warnings`].
    pub fn warn(&self, warning: String) {
        self.warnings.lock().push(warning);
    }

    /// The caller holds none of furl's locks.
    pub fn log_warnings(&self) {
        let warnings = std::mem::take(&mut *self.warnings.lock());
        for warning in warnings {
            tracing::warn!("{warning}");
        }
    }

    /// Does something to the file `name`.
    pub fn on<T>(
        &self,
        action: &'static str,
        name: &str,
        work: impl FnOnce(&dyn FileSystem, &Path) -> io::Result<T>,
    ) -> Result<T> {
        let path = self.path.join(name);
        work(&*self.file_system, &path).map_err(Error::io(action, &path))
    }

    /// Creates the folder and those above it, durably.
    pub fn create(&self) -> Result<()> {
        let is_missing =
            |path: &&Path| self.file_system.list(path).is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
        for path in self.path.ancestors().take_while(is_missing).collect::<Vec<_>>().into_iter().rev() {
            let created = match self.models[0].parent() {
                Some(model) if path == self.path => self.file_system.create_folder_like(path, model),
                _ => self.file_system.create_folder(path),
            };
            match created {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(Error::io("create", path)(error));
                }
                _ => {}
            }
            let parent = path.parent().unwrap_or(path);
            self.file_system.sync_folder(parent).map_err(Error::io("sync", parent))?;
        }
        Ok(())
    }

    /// Makes the folder's own name durable, which whoever created it may not have done.
    pub fn sync_name(&self) -> Result<()> {
        use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
        let parent = self.path.parent().unwrap_or(&self.path);
        match self.file_system.sync_folder(parent) {
            // A folder that furl cannot sync is not one that it has made anything in.
            Err(error) if matches!(error.kind(), PermissionDenied | InvalidInput | ReadOnlyFilesystem) => Ok(()),
            outcome => outcome.map_err(Error::io("sync", parent)),
        }
    }

    /// The names in the folder; none if it is not there.
    pub fn list(&self) -> Result<Vec<String>> {
        match self.file_system.list(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            names => names.map_err(Error::io("list", &self.path)),
        }
    }

    pub fn append(self: &Arc<Self>, name: &str) -> Result<OpenFile> {
        Ok(OpenFile {
            folder: self.clone(),
            path: self.path.join(name),
            file: self.on("open", name, |disk, path| disk.append(path))?,
        })
    }

    /// Opens `name` with nothing in it. An old file is unlinked and not cut, since a backup may share it.
    pub fn create_file(self: &Arc<Self>, name: &str) -> Result<OpenFile> {
        self.remove(name)?;
        let file = self.on("create", name, |disk, path| disk.create_like(path, &self.models))?;
        Ok(OpenFile { folder: self.clone(), path: self.path.join(name), file })
    }

    /// Gives a file these durable contents in one step, by way of `next`, and reads them back. Its name is not synced.
    pub fn put_verified(self: &Arc<Self>, name: &str, next: &str, bytes: &[u8]) -> Result<()> {
        let mut file = self.create_file(next)?;
        file.write(bytes)?;
        file.sync()?;
        self.on("verify", next, |disk, path| {
            let is_same = (*disk.map(path)?).as_ref() == bytes;
            if is_same { Ok(()) } else { Err(io::Error::other("it does not hold what was written")) }
        })?;
        self.rename(next, name)
    }

    pub fn has(&self, name: &str) -> Result<bool> {
        self.on("find", name, |disk, path| match disk.version(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            version => version.map(|_| true),
        })
    }

    /// Creates an empty file unless there is one of that name.
    pub fn touch(&self, name: &str) -> Result<()> {
        self.on("create", name, |disk, path| match disk.create_like(path, &self.models) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            file => file.map(drop),
        })
    }

    /// Renames a file in one step, replacing any that is called `to`.
    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.on("replace", to, |disk, path| disk.rename(&self.path.join(from), path))
    }

    /// Removes a file if it is there.
    pub fn remove(&self, name: &str) -> Result<()> {
        self.on("remove", name, |disk, path| match disk.remove(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        })
    }

    pub fn sync(&self) -> Result<()> {
        self.file_system.sync_folder(&self.path).map_err(|error| self.poison(Error::io("sync", &self.path)(error)))
    }

    /// Refuses all later writes because of `error`, and returns it.
    pub fn poison(&self, error: Error) -> Error {
        self.poison.get_or_init(|| Arc::new(error.clone()));
        error
    }

    pub fn check_healthy(&self) -> Result<()> {
        self.poison.get().map_or(Ok(()), |cause| Err(Error::Poisoned(cause.clone())))
    }
}

impl OpenFile {
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.folder.written_bytes.fetch_add(bytes.len() as u64, Relaxed);
        self.file.write_all(bytes).map_err(Error::io("write", &self.path))
    }

    /// A failed sync may have dropped the written pages while marking them clean, so it cannot be tried again.
    pub fn sync(&mut self) -> Result<()> {
        self.file.sync().map_err(|error| self.folder.poison(Error::io("sync", &self.path)(error)))
    }

    pub fn truncate(&mut self, len: u64) -> Result<()> {
        self.file.truncate(len).map_err(|error| self.folder.poison(Error::io("cut", &self.path)(error)))
    }
}
