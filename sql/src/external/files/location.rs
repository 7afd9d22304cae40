//! Where an external table's files are.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use furldb::BloomFilter;
use glob::{MatchOptions, Pattern};
use serde::{Deserialize, Serialize};

use super::local::{Folder, OnDisk};
use crate::external::{Result, fail};

/// A file, or a folder and perhaps a pattern for the paths under it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Location {
    /// An absolute path or an `s3://` address, with no slash at its end.
    root: String,
    pattern: Option<String>,
}

/// Differs whenever a file's contents may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Version(pub u64);

/// A file as a listing found it.
pub struct File {
    /// Its path under the root; empty if the root is the file.
    pub path: String,
    pub size: u64,
    pub version: Version,
    /// For this long after the listing, a write might leave the version as it is.
    pub unsettled: Duration,
    pub on_disk: Option<OnDisk>,
}

/// A place that holds files. Every call blocks, and none writes.
pub trait Store: Send + Sync {
    /// The files down to `depth` levels under the root, in any order. Hidden ones may be left out.
    fn list(&self, depth: usize) -> Result<Vec<File>>;
    /// A file that it has listed, unless that has gone.
    fn open(&self, file: &File) -> Result<Option<Arc<dyn Contents>>>;
}

/// An open file.
pub trait Contents: Send + Sync {
    /// Its size when it was opened.
    fn size(&self) -> u64;
    /// Its version when it was opened.
    fn version(&self) -> Version;
    /// Whether all that was read so far belongs to that version.
    fn is_unchanged(&self) -> Result<bool>;
    /// The bytes of a range that ends within the size.
    fn read(&self, range: Range<u64>) -> Result<Bytes>;
    /// How much is worth reading at a time.
    fn chunk_bytes(&self) -> u64;
}

impl Version {
    pub fn of(facts: &[u8]) -> Self {
        Self(BloomFilter::hash(facts))
    }
}

/// Writers keep unfinished work, checksums and markers under such names, and `fsck` its scraps.
/// `_year=2024` is a partition all the same.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || name == "lost+found" || (name.starts_with('_') && !name.contains('='))
}

pub fn join(root: &str, path: &str) -> String {
    if path.is_empty() { root.into() } else { format!("{root}/{path}") }
}

impl Location {
    /// Reads what a user wrote. A relative path is taken from the working folder.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.strip_prefix("file://").unwrap_or(text);
        let (root, pattern) = match text.find(['*', '?', '[']).filter(|_| !std::path::Path::new(text).exists()) {
            Some(wildcard) => text.split_at(text[..wildcard].rfind('/').map_or(0, |slash| slash + 1)),
            None => (text, ""),
        };
        let root = match root.split_once("://") {
            Some(("s3", rest)) if rest.split('/').next().is_some_and(is_bucket_name) => root.to_owned(),
            Some(("s3", _)) => fail!("an S3 location is s3://BUCKET/PATH, with the credentials in the environment"),
            Some((scheme, _)) => fail!("a location is a local path or starts with s3://, not {scheme}://"),
            None if text.is_empty() => fail!("the location is empty; name a folder, a file or a pattern"),
            None => std::path::absolute(if root.is_empty() { "." } else { root })?
                .into_os_string()
                .into_string()
                .map_err(|path| format!("the path {path:?} is not UTF-8"))?,
        };
        Ok(Self { root: root.trim_end_matches('/').into(), pattern: (!pattern.is_empty()).then(|| pattern.into()) })
    }

    pub fn is_remote(&self) -> bool {
        self.root.starts_with("s3://")
    }

    /// Whether it takes whatever is in a folder, and not files that the user picked.
    pub fn takes_unasked(&self, file: &File) -> bool {
        self.pattern.is_none() && !file.path.is_empty()
    }

    /// The full path or address of a file.
    pub fn name_of(&self, path: &str) -> String {
        join(&self.root, path)
    }

    pub fn store(&self) -> Result<Box<dyn Store>> {
        match self.root.strip_prefix("s3://") {
            None => Ok(Box::new(Folder(self.root.clone()))),
            #[cfg(feature = "s3")]
            Some(address) => Ok(Box::new(super::s3::Bucket::connect(address)?)),
            #[cfg(not(feature = "s3"))]
            Some(_) => fail!("{self} is on S3, and this build of furl lacks the cargo feature `s3`"),
        }
    }

    /// The files that it stands for, in the order of their paths. Empty and hidden ones are left out.
    pub fn list(&self, store: &dyn Store) -> Result<Vec<File>> {
        let pattern = self.pattern.as_deref().map(Pattern::new).transpose();
        let pattern = pattern.map_err(|error| format!("{self} is not a valid pattern: {}", error.msg))?;
        let levels = self.pattern.as_ref().filter(|text| !text.contains("**")).map(|text| text.split('/').count());
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let mut files = store.list(levels.unwrap_or(usize::MAX))?;
        files.retain(|file| {
            file.size > 0
                && !file.path.split('/').any(is_hidden)
                && pattern.as_ref().is_none_or(|pattern| pattern.matches_with(&file.path, options))
        });
        files.sort_unstable_by(|left, right| left.path.cmp(&right.path));
        Ok(files)
    }
}

fn is_bucket_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name_of(self.pattern.as_deref().unwrap_or_default()))
    }
}
