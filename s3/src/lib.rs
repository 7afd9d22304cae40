//! A furl [`Archive`] on S3, or on a server that speaks its protocol and has conditional writes.
//!
//! ```no_run
//! # let db = furldb::Database::open("events.furl")?;
//! let archive = furldb_s3::archive("s3://bucket/events")?;
//! let shipper = db.ship(&archive, furldb::ShipOptions::default())?;
//! # Ok::<(), furldb::Error>(())
//! ```

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use furldb::{Archive, Error, Result};
use futures::TryStreamExt;
pub use object_store::aws::AmazonS3Builder;
use object_store::aws::{AmazonS3, AmazonS3ConfigKey, Checksum};
use object_store::path::Path;
use object_store::{ClientConfigKey, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use tokio::runtime::Runtime;

/// One request carries a whole segment, which can be hundreds of megabytes.
const REQUEST_TIMEOUT: &str = "10m";

/// The settings of a bucket, from the `AWS_` variables of the environment. It fails without a key and its secret.
pub fn bucket_from_env(bucket: &str) -> Result<AmazonS3Builder> {
    let builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
    // Without both, the client would go and ask a metadata service for credentials.
    let keys = [AmazonS3ConfigKey::AccessKeyId, AmazonS3ConfigKey::SecretAccessKey];
    if keys.iter().any(|key| builder.get_config_value(key).is_none_or(|value| value.is_empty())) {
        return Err(Error::Invalid(format!(
            "s3://{bucket} needs credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )));
    }
    Ok(builder)
}

/// The archive at `s3://BUCKET/PREFIX`, with the [settings of the environment](bucket_from_env).
pub fn archive(url: &str) -> Result<Archive> {
    let Some(address) = url.strip_prefix("s3://") else {
        return Err(Error::Invalid(format!("{url:?} is not an address such as s3://bucket/prefix")));
    };
    let (bucket, prefix) = address.split_once('/').unwrap_or((address, ""));
    archive_in(bucket_from_env(bucket)?, prefix)
}

/// The archive under `prefix` in a bucket whose settings the caller gives.
pub fn archive_in(bucket: AmazonS3Builder, prefix: &str) -> Result<Archive> {
    let address = format!("s3://{}/{prefix}", bucket.get_config_value(&AmazonS3ConfigKey::Bucket).unwrap_or_default());
    let unusable = |error: &dyn std::error::Error| Error::Invalid(format!("cannot use {address}: {error}"));
    // Shipping tries again by itself, with a newer state.
    let retries = RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(10), ..RetryConfig::default() };
    let bucket = bucket
        .with_retry(retries)
        .with_checksum_algorithm(Checksum::SHA256)
        .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), REQUEST_TIMEOUT);
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).thread_name("furl-s3").enable_all().build();
    let store = Prefix {
        client: bucket.build().map_err(|error| unusable(&error))?,
        prefix: Path::parse(prefix).map_err(|error| unusable(&error))?,
        runtime: Some(runtime.map_err(|error| unusable(&error))?),
    };
    Ok(Archive::in_store(&address, Arc::new(store)))
}

struct Prefix {
    client: AmazonS3,
    prefix: Path,
    /// `None` only while it is dropped.
    runtime: Option<Runtime>,
}

/// The bytes of a segment, which are sent from where they are mapped.
struct Shared(Arc<dyn AsRef<[u8]> + Send + Sync>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        (*self.0).as_ref()
    }
}

impl Prefix {
    /// Makes a request on a runtime of its own, so that the caller may be on a thread of any other.
    fn run<T: Send + 'static>(
        &self,
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> io::Result<T> {
        let runtime = self.runtime.as_ref().ok_or(io::ErrorKind::NotConnected)?;
        let (sender, outcome) = std::sync::mpsc::channel();
        runtime.spawn(async move { sender.send(request.await).is_ok() });
        Ok(outcome.recv().map_err(io::Error::other)??)
    }

    fn object(&self, name: &str) -> (AmazonS3, Path) {
        (self.client.clone(), self.prefix.clone().join(name))
    }
}

fn if_found<T>(outcome: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match outcome {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl furldb::plumbing::ObjectStore for Prefix {
    fn create(&self, name: &str, bytes: Arc<dyn AsRef<[u8]> + Send + Sync>) -> io::Result<bool> {
        let (client, key) = self.object(name);
        self.run(async move {
            match client.put_opts(&key, Bytes::from_owner(Shared(bytes)).into(), PutMode::Create.into()).await {
                // S3 also says this while another request for the key is under way, which may yet fail.
                Err(object_store::Error::AlreadyExists { .. }) => client.head(&key).await.map(|_| false),
                outcome => outcome.map(|_| true),
            }
        })
    }

    fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        let (client, key) = self.object(name);
        self.run(async move {
            let Some(reply) = if_found(client.get(&key).await)? else { return Ok(None) };
            Ok(Some(reply.bytes().await?.into()))
        })
    }

    fn has(&self, name: &str) -> io::Result<bool> {
        let (client, key) = self.object(name);
        self.run(async move { Ok(if_found(client.head(&key).await)?.is_some()) })
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let objects: Vec<_> = self.run(self.client.list(Some(&self.prefix)).try_collect())?;
        let name = |key: &Path| {
            key.as_ref().strip_prefix(self.prefix.as_ref()).map(|name| name.trim_start_matches('/').to_owned())
        };
        // An empty name is the marker that some tools make for a folder.
        Ok(objects.iter().filter_map(|object| name(&object.location)).filter(|name| !name.is_empty()).collect())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let (client, key) = self.object(name);
        self.run(async move { if_found(client.delete(&key).await).map(drop) })
    }
}

impl Drop for Prefix {
    fn drop(&mut self) {
        // Dropping a runtime as it is panics on a thread of another.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
