//! Copies one state of a database into another folder.

use std::path::Path;
use std::sync::Arc;

use super::folder::MARKER;
use super::manifest::Manifest;
use super::{Folder, log};
use crate::Result;
use crate::error::invalid;

/// Writes `manifest` and its segments into the empty or missing folder `to`.
pub(crate) fn back_up(from: &Folder, manifest: &Manifest, to: &Path) -> Result<()> {
    let to = Folder::new(from.file_system.clone(), to)?;
    if manifest.identity == 0 {
        invalid!("there is no database in {} to back up", from.path.display());
    }
    if !to.list()?.is_empty() {
        invalid!("{} is not empty; a backup needs a folder of its own", to.path.display());
    }
    to.create()?;
    copy(from, manifest, &to).inspect_err(|_| {
        // All that is there is ours. If it cannot be removed, it still does not open as a database.
        let _ = to.list().and_then(|names| names.iter().try_for_each(|name| to.remove(name)));
    })
}

fn copy(from: &Folder, manifest: &Manifest, to: &Arc<Folder>) -> Result<()> {
    // The marker comes first and the manifest last, so that half a backup is refused and not taken for an empty one.
    to.append(MARKER)?;
    to.sync()?;
    for entry in manifest.entries().filter(|entry| !entry.inline) {
        let (name, segment) = (entry.id.file_name(), entry.file.segment()?);
        // A link fails across file systems, and where the writing process has removed a file that is still mapped here.
        if to.on("link", &name, |disk, path| disk.hard_link(&from.path.join(&name), path)).is_err() {
            let mut file = to.create_file(&name)?;
            file.write(segment.stored())?;
            file.sync()?;
        }
    }
    to.sync()?;
    log::write_checkpoint(to, manifest).map(drop)
}
