//! A little of the disk that is held back, so that a commit which frees space can be made when all the rest is taken.

use std::sync::Arc;

use super::folder::RESERVE;
use super::manifest::Manifest;
use super::{Folder, record};
use crate::error::Result;

/// The reserve is whole pages of the file system, with room for a record that removes every segment.
const PAGE_BYTES: u64 = 4 << 10;
const BYTES_PER_SEGMENT: u64 = 64;

pub(super) struct Reserve {
    folder: Arc<Folder>,
    held: u64,
}

impl Reserve {
    pub fn find(folder: &Arc<Folder>) -> Self {
        let version = folder.on("read", RESERVE, |disk, path| disk.version(path));
        Self { folder: folder.clone(), held: version.map_or(0, |version| version.len) }
    }

    /// Takes the space that `manifest` needs, unless it is held already.
    pub fn hold(&mut self, manifest: &Manifest) -> Result<()> {
        let sources = manifest.tables.values().flat_map(|table| table.sources());
        let segments: usize = sources.map(|(_, source)| source.segments.len()).sum();
        let needed = (segments as u64 * BYTES_PER_SEGMENT + 1).next_multiple_of(PAGE_BYTES);
        if self.held < needed {
            // Random, because a file system that compresses would give zeros no space.
            let bytes: Vec<_> = (self.held / 8..needed / 8).flat_map(|_| record::random().to_le_bytes()).collect();
            let mut file = if self.held == 0 { self.folder.create_file(RESERVE) } else { self.folder.append(RESERVE) }?;
            if let Err(error) = file.write(&bytes) {
                *self = Self::find(&self.folder);
                return Err(error);
            }
            self.held = needed;
        }
        Ok(())
    }

    pub fn release(&mut self) -> Result<()> {
        self.held = 0;
        self.folder.remove(RESERVE)
    }
}
