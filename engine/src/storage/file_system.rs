//! The one way to the disk.
#![allow(unsafe_code, reason = "mapping a file is unsafe; see `Disk::map`")]

use std::any::Any;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

/// All that furl asks of a file system. Nothing is durable until it is synced: a file's contents by
/// [`WritableFile::sync`], and its name by [`FileSystem::sync_folder`].
pub trait FileSystem: Send + Sync {
    /// Creates a folder, whose parent exists. Fails with `AlreadyExists` if it is there.
    fn create_folder(&self, path: &Path) -> io::Result<()>;
    /// The names in a folder.
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;
    /// Makes the names in a folder durable.
    fn sync_folder(&self, folder: &Path) -> io::Result<()>;
    /// Creates a file if need be and locks it until the result is dropped. Fails with `WouldBlock` if it is locked.
    fn lock(&self, path: &Path) -> io::Result<Box<dyn Any + Send + Sync>>;
    /// Opens a file for appending, and creates it if need be.
    fn append(&self, path: &Path) -> io::Result<Box<dyn WritableFile>>;
    /// The contents of a file.
    fn read(&self, path: &Path) -> io::Result<Vec<u8>>;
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

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(path)
    }

    fn map(&self, path: &Path) -> io::Result<Arc<dyn AsRef<[u8]> + Send + Sync>> {
        // SAFETY: furl never changes or shortens a segment file once it is written. docs/durability.md says what
        // happens if another program does.
        Ok(Arc::new(unsafe { memmap2::Mmap::map(&File::open(path)?) }?))
    }

    fn version(&self, path: &Path) -> io::Result<FileVersion> {
        let metadata = fs::metadata(path)?;
        Ok(FileVersion {
            len: metadata.len(),
            identity: std::os::unix::fs::MetadataExt::ino(&metadata),
            modified: metadata.modified()?,
        })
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
