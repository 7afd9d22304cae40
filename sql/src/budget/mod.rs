//! What one statement may use, and what makes DataFusion keep to it.

pub(crate) mod distinct_counts;
mod files;
mod join_filter;
mod pace;
mod paced_rows;
mod pool;
mod quantities;
mod repeats;
mod swelling;
pub(crate) mod top_rows;
mod turns;
mod widths;
pub(crate) mod windows;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use datafusion::error::Result;
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::SessionConfig;
use furldb::{Cancel, Memory, Query};

pub(crate) use self::paced_rows::smaller_batches;
use self::pool::Pool;
pub(crate) use self::pool::is_exhausted;
pub use self::quantities::MemoryLimit;
pub(crate) use self::quantities::{ByteCount, Timeout};
pub(crate) use self::swelling::can_swell;
pub(crate) use self::widths::{has_any_size, value_bytes};
use crate::error::from_engine;

/// The spilled runs that DataFusion merges at once. It holds about four batches for each.
const FAN_IN: usize = 8;

/// The memory of one statement, which the engine and DataFusion share, and what stops its work.
///
/// A [`Session`](crate::Session) makes one for each statement. It is public for whatever runs parts of a statement
/// elsewhere, as the workers of a cluster do.
#[derive(Debug)]
pub struct Budget {
    memory: Memory,
    partitions: usize,
    fan_in: usize,
    /// Any of these stops the work.
    cancels: Vec<Cancel>,
    /// Whether rows have gone out, so that the statement cannot start over.
    has_delivered: AtomicBool,
}

impl Budget {
    /// A budget with the limit that `config` sets. It adds itself to `config`, where the plan's nodes find it.
    pub fn install(config: &mut SessionConfig, cancels: Vec<Cancel>) -> Arc<Self> {
        let limit = MemoryLimit::of(config.options()).bytes();
        let partitions = config.target_partitions();
        // Batches of one row can get no smaller, so it is fewer of them that must fit.
        let runs_that_fit = limit / (2 * 4 * partitions * furldb::limits::VALUE_BYTES);
        let fan_in = if config.batch_size() == 1 { runs_that_fit.clamp(2, FAN_IN) } else { FAN_IN };
        let memory = Memory::new(limit);
        let budget = Arc::new(Self { memory, partitions, fan_in, cancels, has_delivered: false.into() });
        // The pool never refuses a merge, so nothing need be set aside for one.
        config.options_mut().execution.sort_spill_reservation_bytes = 0;
        // A partition that spills its queue to two open files can wait for ever on the wrong one. So each batch gets a
        // file of its own, which costs nothing here. The setting exists and takes this value.
        let _ = config.options_mut().set("datafusion.execution.max_spill_file_size_bytes", "1");
        config.set_extension(budget.clone());
        budget
    }

    /// `base`, with this memory and with temporary files to spill to.
    pub fn runtime(&self, base: &RuntimeEnv) -> Result<Arc<RuntimeEnv>> {
        let disk = DiskManagerBuilder::default()
            .with_temp_file_factory(Arc::new(files::SpillFiles::default()))
            .with_max_spill_merge_fan_in(self.fan_in);
        let mut runtime = base.clone();
        runtime.memory_pool = Arc::new(Pool::new(&self.memory, 8 * self.batch_bytes()));
        runtime.disk_manager = Arc::new(disk.build()?);
        Ok(Arc::new(runtime))
    }

    /// `query`, drawing on this memory.
    pub fn confine(&self, query: Query) -> Query {
        query.share_memory(&self.memory)
    }

    pub(crate) fn mark_delivered(&self) {
        self.has_delivered.store(true, Relaxed);
    }

    pub(crate) fn has_delivered(&self) -> bool {
        self.has_delivered.load(Relaxed)
    }

    /// The size that batches should keep to, so that all partitions can merge in half of the memory.
    fn batch_bytes(&self) -> usize {
        (self.memory.limit() / (2 * 4 * FAN_IN * self.partitions)).max(256 << 10)
    }

    /// The size past which a batch that should keep to `aim` is an error. That is larger once it would be a final one.
    fn tolerated(&self, aim: usize) -> usize {
        if self.has_delivered() { aim.max(self.memory.limit() / 4) } else { aim }
    }

    fn check(&self) -> Result<()> {
        if self.cancels.iter().any(Cancel::is_cancelled) { Err(from_engine(furldb::Error::Cancelled)) } else { Ok(()) }
    }
}
