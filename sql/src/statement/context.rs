//! What a command runs with.

use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;

use crate::error::refuse;
use crate::interrupt::Signal;
use crate::{Local, Result, Rows, Source};

pub(crate) struct Context<'a> {
    /// The one snapshot that the statement reads.
    pub source: Arc<dyn Source>,
    pub state: &'a mut SessionState,
    pub signal: Arc<Signal>,
    pub has_written: &'a mut bool,
}

impl Context<'_> {
    /// The database, for a statement that is about to change it.
    pub fn writable(&mut self) -> Result<Local> {
        let Some(local) = self.source.as_local() else { refuse!("these tables can only be read from here") };
        *self.has_written = true;
        Ok(local.clone())
    }

    /// Has DataFusion optimise and run a plan.
    pub async fn run(&self, plan: &LogicalPlan) -> Result<Rows> {
        let plan = self.signal.guard(self.state.create_physical_plan(plan)).await??;
        let batches = execute_stream(plan, self.state.task_ctx())?;
        let schema = batches.schema();
        let guarded = futures::stream::try_unfold((batches, self.signal.clone()), |(mut batches, signal)| async move {
            let batch = signal.guard(batches.try_next()).await??;
            Ok(batch.map(|batch| (batch, (batches, signal))))
        });
        Ok(Rows::new(schema, guarded))
    }
}
