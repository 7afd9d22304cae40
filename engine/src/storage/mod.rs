//! What is on disk: the folder, its segment files and the manifest that makes them visible.

mod backup;
mod file_system;
mod folder;
mod history;
pub(crate) mod items;
mod log;
pub(crate) mod manifest;
pub(crate) mod mappings;
mod positions;
mod record;
mod replay;
mod reserve;
mod segment_file;
mod store;
mod stored;

pub(crate) use backup::{Sharing, back_up, restore};
pub use file_system::{Disk, FileSystem, FileVersion, WritableFile};
pub(crate) use folder::{ARCHIVE, Folder, NEXT_SEGMENT};
pub(crate) use history::Standing;
pub(crate) use positions::Positions;
pub(crate) use segment_file::{SegmentFile, SegmentId, SegmentSink};
pub use store::Access;
pub(crate) use store::{Store, Writer};
