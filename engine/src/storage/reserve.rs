//! A little of the disk that is held back, so that a commit which frees space can be made when all the rest is taken.

use std::sync::Arc;

use super::folder::RESERVE;
use super::{Folder, record};
use crate::Result;

/// Room for the removal of several hundred segments.
const RESERVE_BYTES: u64 = 16 << 10;

pub(super) struct Reserve {
    folder: Arc<Folder>,
    is_held: bool,
}

impl Reserve {
    pub fn find(folder: &Arc<Folder>) -> Self {
        let version = folder.on("read", RESERVE, |disk, path| disk.version(path));
        Self { folder: folder.clone(), is_held: version.is_ok_and(|version| version.len == RESERVE_BYTES) }
    }

    /// Takes the space, unless it is held already.
    pub fn hold(&mut self) -> Result<()> {
        if !self.is_held {
            // Random, because a file system that compresses would give zeros no space.
            let bytes: Vec<_> = (0..RESERVE_BYTES / 8).flat_map(|_| record::random().to_le_bytes()).collect();
            self.folder.create_file(RESERVE)?.write(&bytes)?;
            self.is_held = true;
        }
        Ok(())
    }

    pub fn release(&mut self) -> Result<()> {
        self.is_held = false;
        self.folder.remove(RESERVE)
    }
}
