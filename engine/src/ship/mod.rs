//! Archives: the history of a database in a folder or an object store, and shipping to one.
//!
//! An archive holds numbered [states](state), and the segment files that they name. No object ever changes. A state is
//! created only after its segments, and only if its number is free, so each is exactly one committed state of one writer.

mod archive;
mod folder_store;
mod listing;
mod session;
mod shipper;
mod state;

pub use archive::{Archive, ObjectStore};
pub(crate) use shipper::ship_once;
pub use shipper::{ShipOptions, ShipStats, Shipper};
