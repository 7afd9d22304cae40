//! A manifest as a list of *items*, each the head of a record with one edit. Two states of a database share most of them.

use std::sync::Arc;

use super::manifest::{Edit, Entry, Manifest};
use super::stored::encode_head;
use super::{Folder, Standing, replay};
use crate::error::Result;

pub(crate) struct Item {
    pub head: Vec<u8>,
    /// The segment that it names. The bytes of one that lives in the manifest are the record's tail.
    pub entry: Option<Arc<Entry>>,
}

pub(crate) fn items_of(manifest: &Manifest) -> Result<Vec<Item>> {
    let item = |edit: Edit| {
        let entry = if let Edit::Put(.., entry) = &edit { Some(entry.clone()) } else { None };
        let tail = entry.iter().filter_map(|entry| Some((entry.id, entry.file.inline()?.len())));
        let mut head = Vec::new();
        encode_head(0, &[edit], tail, &mut head)?;
        Ok(Item { head, entry })
    };
    manifest.as_edits().into_iter().map(item).collect()
}

/// The manifest that has these heads and tails, with its segment files in `folder`.
pub(crate) fn manifest_of<'a>(
    folder: &Arc<Folder>,
    standing: &Standing,
    records: impl Iterator<Item = (&'a [u8], &'a [u8])>,
) -> Result<Manifest> {
    let manifest = replay::apply_all(folder, records)?;
    Ok(Manifest { identity: standing.identity, next_id: standing.next_id, ..manifest })
}
