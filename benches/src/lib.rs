//! What furl's benchmarks share: workloads as the Rust API sees them, Parquet input, and measuring.

pub mod measure;
pub mod parquet_input;
pub mod protocol;
pub mod synthetic;
pub mod workload;

/// A benchmark stops at its first error, whatever that is.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
