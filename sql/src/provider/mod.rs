//! furl's tables as DataFusion sees them.

mod copies;
mod exec;
mod held;
mod insert;
mod schema;
mod size;
mod source;
mod table;

use datafusion::error::{DataFusionError, Result};
use tokio::runtime::{Handle, RuntimeFlavor};

pub use self::exec::rows_read;
pub(crate) use self::held::HeldRows;
pub(crate) use self::insert::{append, check_appends};
pub use self::schema::FurlSchema;
pub(crate) use self::size::{Size, expected_rows};
pub use self::source::{Local, Source};
pub use self::table::FurlTable;
pub(crate) use self::table::{HLL_PRECISION, field};

/// Runs a call of the engine off the async threads.
pub(crate) async fn unblock<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(call).await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))
}

/// Blocks this thread, which hands its other tasks over meanwhile if the runtime has more threads. That spares a short
/// call two trips between threads.
pub(crate) fn in_place<T>(call: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(call),
        _ => call(),
    }
}
