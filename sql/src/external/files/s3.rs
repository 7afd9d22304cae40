//! Files on S3, or on a server that speaks its protocol.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3;
use object_store::path::{self, Path};
use object_store::{Error, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::runtime::Handle;

use super::location::{Contents, File, Store, Version, join};
use crate::external::{Failure, Result, fail};

/// A prefix of a bucket. Its calls block, so they are for a runtime's blocking threads.
#[derive(Clone)]
pub struct Bucket {
    client: AmazonS3,
    prefix: Path,
    runtime: Handle,
}

struct Object {
    bucket: Bucket,
    meta: ObjectMeta,
    version: Version,
}

/// A time of change is too coarse to stand in for an ETag.
fn version(meta: &ObjectMeta) -> Result<Version> {
    match meta.e_tag.as_deref().map(|tag| tag.trim_matches('"')) {
        None | Some("") => fail!("the server gives no ETag for {}, so a change to it could not be seen", meta.location),
        Some(tag) => Ok(Version::of(format!("{tag} {}", meta.size).as_bytes())),
    }
}

/// The client drops a slash at either end of a key and refuses two together, so it cannot ask for such an object.
fn unreadable(key: &str) -> Failure {
    format!(
        "the key {key:?} has an empty part, from `//` or a `/` at its start or end, and cannot be read; rename that \
         object, or choose a LOCATION without it"
    )
    .into()
}

impl Bucket {
    /// `address` is `BUCKET/PREFIX`. All else comes from the `AWS_` variables of the environment.
    pub fn connect(address: &str) -> Result<Self> {
        let (bucket, prefix) = address.split_once('/').unwrap_or((address, ""));
        let builder = furldb_s3::bucket_from_env(bucket)?;
        Ok(Self { client: builder.build()?, prefix: Path::parse(prefix)?, runtime: Handle::try_current()? })
    }

    /// Whether the listing has an object that the client knows by this key.
    fn is_listed(&self, key: &Path) -> Result<bool> {
        let mut objects = self.client.list(Some(&self.prefix));
        while let Some(meta) = self.runtime.block_on(objects.next()) {
            if meta?.location == *key {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn head(&self, key: &Path) -> Result<Option<ObjectMeta>> {
        match self.runtime.block_on(self.client.head(key)) {
            Err(Error::NotFound { .. }) => Ok(None),
            other => Ok(Some(other?)),
        }
    }
}

impl Store for Bucket {
    fn list(&self, _: usize) -> Result<Vec<File>> {
        let mut objects: Vec<_> = match self.runtime.block_on(self.client.list(Some(&self.prefix)).try_collect()) {
            Err(Error::InvalidPath { source: path::Error::EmptySegment { path } }) => return Err(unreadable(&path)),
            listed => listed?,
        };
        if objects.is_empty() && !self.prefix.is_root() {
            objects.extend(self.head(&self.prefix)?);
        }
        objects.retain(|meta| meta.size > 0);
        objects.sort_unstable_by(|left, right| left.location.cmp(&right.location));
        if let Some(twins) = objects.windows(2).find(|pair| pair[0].location == pair[1].location) {
            return Err(unreadable(&format!("/{}", twins[0].location)));
        }
        let describe = |meta: ObjectMeta| {
            let key = meta.location.as_ref();
            let path = key.strip_prefix(self.prefix.as_ref()).unwrap_or(key).trim_start_matches('/');
            Ok(File {
                path: path.into(),
                size: meta.size,
                version: version(&meta)?,
                unsettled: Duration::ZERO,
                on_disk: None,
            })
        };
        objects.into_iter().map(describe).collect()
    }

    fn open(&self, file: &File) -> Result<Option<Arc<dyn Contents>>> {
        let key = Path::parse(join(self.prefix.as_ref(), &file.path))?;
        let meta = match self.head(&key)? {
            Some(meta) => meta,
            // It has not gone, unless it has come back since.
            None if self.is_listed(&key)? => self.head(&key)?.ok_or_else(|| unreadable(&format!("/{key}")))?,
            None => return Ok(None),
        };
        Ok(Some(Arc::new(Object { bucket: self.clone(), version: version(&meta)?, meta })))
    }
}

impl Contents for Object {
    fn size(&self) -> u64 {
        self.meta.size
    }

    fn version(&self) -> Version {
        self.version
    }

    /// Each read has checked.
    fn is_unchanged(&self) -> Result<bool> {
        Ok(true)
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
        self.bucket.runtime.block_on(async {
            let response = self.bucket.client.get_opts(&self.meta.location, options).await?;
            if version(&response.meta)? != self.version {
                fail!("it changed while it was read");
            }
            Ok(response.bytes().await?)
        })
    }

    fn chunk_bytes(&self) -> u64 {
        4 << 20
    }
}
