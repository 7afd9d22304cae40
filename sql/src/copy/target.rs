//! Files and folders that are written under a hidden name, and get their own once they are whole and synced.
//!
//! Dropping one before that removes it. The hidden one lies in the nearest folder that exists already, so that a
//! failure leaves no new folder either.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::{Builder, NamedTempFile, TempDir};

/// External tables skip names that start with a dot.
const HIDDEN: &str = ".furl-copy-";

/// `path` as an absolute one, behind any links.
fn resolved(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize().or_else(|_| std::path::absolute(path))
}

/// The first of `path` and the folders above it that exists.
fn nearest(path: &Path) -> &Path {
    path.ancestors().find(|folder| folder.exists()).unwrap_or(path)
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// Syncs `folder` and those above it, up to `top`.
fn sync_folders(folder: &Path, top: &Path) -> io::Result<()> {
    folder.ancestors().take_while(|folder| folder.starts_with(top)).try_for_each(sync_folder)
}

pub(super) enum StagedFile {
    Hidden {
        file: NamedTempFile,
        path: PathBuf,
    },
    /// A pipe or a device, which takes its bytes as they come.
    Stream(File),
}

impl StagedFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        let replaced = fs::metadata(path).ok();
        if let Some(replaced) = &replaced {
            // A file that may not be written is not replaced either.
            let file = File::options().append(true).open(path)?;
            if !replaced.is_file() {
                return Ok(Self::Stream(file));
            }
        }
        let path = resolved(path)?;
        let file = Builder::new().prefix(HIDDEN).make_in(nearest(parent(&path)), |hidden| File::create_new(hidden))?;
        if let Some(replaced) = replaced {
            // Only root may give a file away, and others keep theirs.
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                let _ = fchown(file.as_file(), Some(replaced.uid()), Some(replaced.gid()));
            }
            file.as_file().set_permissions(replaced.permissions())?;
        }
        Ok(Self::Hidden { file, path })
    }

    pub fn file(&mut self) -> &mut File {
        match self {
            Self::Hidden { file, .. } => file.as_file_mut(),
            Self::Stream(file) => file,
        }
    }

    pub fn publish(self) -> io::Result<()> {
        let Self::Hidden { file, path } = self else { return Ok(()) };
        file.as_file().sync_all()?;
        let top = parent(file.path()).to_owned();
        fs::create_dir_all(parent(&path))?;
        file.persist(&path)?;
        sync_folders(parent(&path), &top)
    }
}

/// Files to add to a folder, which need not exist.
pub(super) struct StagedFolder {
    hidden: TempDir,
    path: PathBuf,
    /// Under `hidden`.
    files: Vec<PathBuf>,
}

impl StagedFolder {
    pub fn create(path: &Path) -> io::Result<Self> {
        let path = resolved(path)?;
        Ok(Self {
            hidden: Builder::new().prefix(HIDDEN).rand_bytes(12).tempdir_in(nearest(&path))?,
            path,
            files: Vec::new(),
        })
    }

    /// A new file in `folder`, with a name that no earlier `COPY` has used. The caller syncs it.
    pub fn add(&mut self, folder: &str, extension: &str) -> io::Result<File> {
        let hidden = self.hidden.path().file_name().unwrap_or_default().to_string_lossy();
        let name = format!("{}_{:05}.{extension}", hidden.trim_start_matches(HIDDEN), self.files.len());
        let file = Path::new(folder).join(name);
        fs::create_dir_all(self.hidden.path().join(folder))?;
        let created = File::create_new(self.hidden.path().join(&file))?;
        self.files.push(file);
        Ok(created)
    }

    pub fn publish(self) -> io::Result<()> {
        let top = parent(self.hidden.path());
        let folders: BTreeSet<_> = self.files.iter().flat_map(|file| file.ancestors().skip(1)).collect();
        if top == self.path {
            self.move_files()?;
        } else {
            fs::create_dir_all(parent(&self.path))?;
            fs::rename(self.hidden.path(), &self.path)?;
        }
        folders.iter().try_for_each(|folder| sync_folder(&self.path.join(folder)))?;
        sync_folders(&self.path, top)
    }

    /// Moves them among those that are there, or if one cannot be moved, none.
    fn move_files(&self) -> io::Result<()> {
        for (moved, file) in self.files.iter().enumerate() {
            let to = self.path.join(file);
            if let Err(error) =
                fs::create_dir_all(parent(&to)).and_then(|()| fs::rename(self.hidden.path().join(file), to))
            {
                self.files[..moved].iter().for_each(|file| drop(fs::remove_file(self.path.join(file))));
                return Err(error);
            }
        }
        Ok(())
    }
}
