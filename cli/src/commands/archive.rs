//! Tells an archive from a database's folder.

use std::path::Path;

use furldb::Archive;

use crate::error::{Result, fail};

/// The archive at an address or in a folder; `None` for any other folder.
pub(super) fn at(place: &Path) -> Result<Option<Archive>> {
    match place.to_str().and_then(|text| text.split_once("://")) {
        #[cfg(feature = "s3")]
        Some(("s3", _)) => Ok(Some(furldb_s3::archive(&place.to_string_lossy())?)),
        #[cfg(not(feature = "s3"))]
        Some(("s3", _)) => fail!("this furl was built without S3; install it with --features s3"),
        Some((scheme, _)) if !scheme.contains('/') => {
            fail!("{scheme}:// is not known; give a folder or s3://BUCKET/PREFIX")
        }
        _ => Ok(Archive::is_in(place).then(|| Archive::folder(place))),
    }
}
