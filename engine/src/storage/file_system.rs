//! The one way to the disk.
#![allow(unsafe_code, reason = "mapping a file is unsafe; see `Disk::map`")]

use std::any::Any;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

/// All that furl asks of a file system. Nothing is durable until it is synced: a file's contents by
/// [`WritableFile::sync`], and its name by [`FileSystem::sync_folder`].
pub trait FileSystem: Send + Sync {
    /// Creates a folder, whose parent exists. Fails with `AlreadyExists` if it is there.
    fn create_folder(&self, path: &Path) -> io::Result<()>;
    /// The same, with the mode and owner of the folder `model` if that exists. By default `model` is not looked at.
    fn create_folder_like(&self, path: &Path, model: &Path) -> io::Result<()> {
        let _ = model;
        self.create_folder(path)
    }
    /// The names in a folder.
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;
    /// Makes the names in a folder durable.
    fn sync_folder(&self, folder: &Path) -> io::Result<()>;
    /// Creates a file if need be and locks it until the result is dropped. Fails with `WouldBlock` if it is locked.
    fn lock(&self, path: &Path) -> io::Result<Box<dyn Any + Send + Sync>>;
    /// Opens a file for appending, and creates it if need be.
    fn append(&self, path: &Path) -> io::Result<Box<dyn WritableFile>>;
    /// Creates a file that is not there, for appending. It gets the mode of the first of the `models` that exists, and
    /// its owner as far as the process may give that. By default it is made as [`Self::append`] makes one.
    fn create_like(&self, path: &Path, models: &[PathBuf]) -> io::Result<Box<dyn WritableFile>> {
        let _ = models;
        self.append(path)
    }
    /// Makes durable what another process has written to a file. By default the file is opened for appending.
    fn sync_file(&self, path: &Path) -> io::Result<()> {
        self.append(path)?.sync()
    }
    /// The contents of a file.
    fn read(&self, path: &Path) -> io::Result<Vec<u8>>;
    /// As much of a range of bytes as a file has. By default the whole file is read for it.
    fn read_range(&self, path: &Path, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = self.read(path)?;
        bytes.truncate(range.end.try_into().unwrap_or(usize::MAX));
        Ok(bytes.split_off(bytes.len().min(range.start as usize)))
    }
    /// The contents of a file that will never change. They stay readable after the file is removed.
    fn map(&self, path: &Path) -> io::Result<Arc<dyn AsRef<[u8]> + Send + Sync>>;
    /// Something that changes whenever the file at `path` does.
    fn version(&self, path: &Path) -> io::Result<FileVersion>;
    /// Renames a file in one step, replacing any at `to`.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Gives a file a second name.
    fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file.
    fn remove(&self, path: &Path) -> io::Result<()>;
}

/// A file that is open for appending.
pub trait WritableFile: Write + Send {
    /// Makes the contents durable.
    fn sync(&mut self) -> io::Result<()>;
    /// Cuts the file to `len` bytes. The next write goes there.
    fn truncate(&mut self, len: u64) -> io::Result<()>;
}

/// Tells one state of a file from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileVersion {
    /// Its length.
    pub len: u64,
    /// Tells it from other files that had its name, as an inode number does.
    pub identity: u64,
    /// When it last changed.
    pub modified: SystemTime,
}

/// The local file system.
#[derive(Clone, Copy, Debug, Default)]
pub struct Disk;

impl FileSystem for Disk {
    fn create_folder(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        File::open(folder)?.sync_all()
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Any + Send + Sync>> {
        let file = OpenOptions::new().create(true).append(true).open(path)?;
        file.try_lock()?;
        Ok(Box::new(Lock(file)))
    }

    fn append(&self, path: &Path) -> io::Result<Box<dyn WritableFile>> {
        Ok(Box::new(OpenOptions::new().create(true).append(true).open(path)?))
    }

    fn sync_file(&self, path: &Path) -> io::Result<()> {
        match File::open(path)?.sync_data() {
            // Nobody has written to it.
            Err(error) if matches!(error.kind(), io::ErrorKind::ReadOnlyFilesystem | io::ErrorKind::InvalidInput) => {
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(path)
    }

    fn create_like(&self, path: &Path, models: &[PathBuf]) -> io::Result<Box<dyn WritableFile>> {
        let model = models.iter().find_map(|model| fs::metadata(model).ok());
        let mode = model.as_ref().map_or(0o666, |model| model.mode() & 0o666);
        let file = OpenOptions::new().create_new(true).append(true).mode(mode).open(path)?;
        let Some(model) = model else { return Ok(Box::new(file)) };
        make_like(&file, &model, mode)?;
        Ok(Box::new(file))
    }

    fn create_folder_like(&self, path: &Path, model: &Path) -> io::Result<()> {
        let Ok(model) = fs::metadata(model) else { return self.create_folder(path) };
        // The model may be read-only, and the new folder has yet to be filled.
        let mode = model.mode() & 0o777 | 0o700;
        fs::DirBuilder::new().mode(mode).create(path)?;
        make_like(&File::open(path)?, &model, mode)
    }

    fn read_range(&self, path: &Path, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut file = File::open(path)?;
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(range.start))?;
        file.take(range.end.saturating_sub(range.start)).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn map(&self, path: &Path) -> io::Result<Arc<dyn AsRef<[u8]> + Send + Sync>> {
        // SAFETY: furl never changes or shortens a segment file once it is written. docs/durability.md says what
        // happens if another program does.
        Ok(Arc::new(unsafe { memmap2::Mmap::map(&File::open(path)?) }?))
    }

    fn version(&self, path: &Path) -> io::Result<FileVersion> {
        let metadata = fs::metadata(path)?;
        Ok(FileVersion { len: metadata.len(), identity: metadata.ino(), modified: metadata.modified()? })
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::hard_link(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }
}

/// Unlocks by name, because a child process that is being started holds the descriptor too for a moment.
struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing the file releases the lock anyway.
        let _ = self.0.unlock();
    }
}

impl WritableFile for File {
    fn sync(&mut self) -> io::Result<()> {
        self.sync_data()
    }

    fn truncate(&mut self, len: u64) -> io::Result<()> {
        self.set_len(len)
    }
}

/// Gives a new file or folder this `mode`, and the owner of `model`.
fn make_like(file: &File, model: &fs::Metadata, mode: u32) -> io::Result<()> {
    let made = file.metadata()?;
    // Only root may give a file away, others may choose among their groups, and some file systems have neither
    // owners nor modes. What is refused leaves the file no more open than the model.
    if (made.uid(), made.gid()) != (model.uid(), model.gid()) {
        let _ = fchown(file, Some(model.uid()), Some(model.gid())).or_else(|_| fchown(file, None, Some(model.gid())));
    }
    if made.mode() & 0o777 != mode {
        let _ = file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode));
    }
    Ok(())
}
