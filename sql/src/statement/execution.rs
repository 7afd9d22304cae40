//! Has DataFusion plan and run a query on other threads, so that this one is free to end the statement at any time.
//! Only the [slightest](super::effort) stay on this one.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::SessionConfig;
use furldb::Cancel;
use futures::StreamExt;
use futures::future::BoxFuture;
use tokio::runtime::Handle;

use super::effort::{is_constant, is_slight};
use super::small_first::SmallFirst;
use crate::budget::{Budget, distinct_counts, is_exhausted, smaller_batches, top_rows};
use crate::functions::with_flat_chains;
use crate::interrupt::{Signal, stoppably};
use crate::provider::unblock;
use crate::setup::pushes_down;
use crate::{Result, Rows, stack};

/// Plans on another thread, which gives up a little later if the statement is stopped.
pub(super) async fn aside<T: Send + 'static>(
    signal: &Signal,
    planning: impl Future<Output = T> + Send + 'static,
) -> Result<T> {
    // Views can make a plan deeper than its statement.
    let planning = stack::for_depth(usize::MAX, stoppably(signal.cancel.clone(), planning));
    signal.guard(unblock(move || Handle::current().block_on(planning))).await??
}

/// How far a plan has come.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Written,
    Analysed,
    Optimised,
}

/// A query and what it needs to be planned, again if need be.
#[derive(Clone)]
pub(super) struct Job {
    pub state: Arc<SessionState>,
    pub plan: LogicalPlan,
    pub stage: Stage,
    pub signal: Arc<Signal>,
    /// Whether all of it runs in this process. Otherwise it is the source's planner that paces the part that does.
    pub is_local: bool,
    /// Whether distinct values are counted, and top rows found, in the slower ways that can spill.
    pub is_frugal: bool,
}

/// One try at a job.
struct Attempt {
    job: Job,
    budget: Arc<Budget>,
    /// The session's, with the budget.
    config: SessionConfig,
    /// Whether it was planned on this thread, and needs no copy of the session's functions.
    is_slight: bool,
    plan: Arc<dyn ExecutionPlan>,
    /// `None` until the first rows are asked for.
    batches: Option<SendableRecordBatchStream>,
    _stop: Stop,
}

/// Stops the tasks that dropping does not reach, because they are not waiting for anything.
#[derive(Default)]
struct Stop(Cancel);

impl Drop for Stop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Job {
    pub fn start(self) -> BoxFuture<'static, Result<Rows>> {
        Box::pin(async move {
            let attempt = self.plan().await?;
            Ok(Rows::new(attempt.plan.schema(), futures::stream::try_unfold(attempt, Attempt::next)))
        })
    }

    /// A plan at this `stage`, once its small parts have been run.
    async fn small_first(&self, plan: LogicalPlan, stage: Stage) -> Result<LogicalPlan, DataFusionError> {
        let has_parts = |node: &LogicalPlan| {
            Ok(matches!(node, LogicalPlan::Join(_))
                || node.apply_subqueries(|_| Ok(TreeNodeRecursion::Stop))? == TreeNodeRecursion::Stop)
        };
        if !pushes_down(self.state.config_options()) || !plan.exists(has_parts)? {
            return Ok(plan);
        }
        SmallFirst { job: self, stage }.rewrite(plan).await
    }

    /// Its plan, with the types and the values of small subqueries settled.
    pub async fn analysed(&self) -> Result<LogicalPlan, DataFusionError> {
        let mut plan = self.plan.clone();
        if self.stage == Stage::Written {
            super::written_out::check(&plan)?;
            plan = self.state.analyzer().execute_and_check(plan, self.state.config_options(), |_, _| ())?;
        }
        self.small_first(plan, Stage::Analysed).await
    }

    async fn optimised(&self) -> Result<LogicalPlan, DataFusionError> {
        let plan = match (&self.plan, self.stage) {
            // It runs nothing.
            (LogicalPlan::Explain(_), _) => {
                super::written_out::check(&self.plan)?;
                return self.state.optimize(&self.plan);
            }
            (plan, Stage::Optimised) => plan.clone(),
            _ => self.state.optimizer().optimize(self.analysed().await?, &*self.state, |_, _| ())?,
        };
        self.small_first(plan, Stage::Optimised).await
    }

    /// Changes the job so that it may get past the `error` that `failed` gave, and says whether it could.
    fn economise(&mut self, error: &DataFusionError, failed: &Arc<dyn ExecutionPlan>) -> Result<bool> {
        let config = Arc::make_mut(&mut self.state).config_mut();
        if let Some(rows) = smaller_batches(error).filter(|&rows| rows < config.batch_size()) {
            config.options_mut().set("datafusion.execution.batch_size", &rows.to_string())?;
            return Ok(true);
        }
        let has_slower_way = distinct_counts::are_in(&self.plan) || top_rows::are_in(failed);
        let may_help = !self.is_frugal && is_exhausted(error) && has_slower_way;
        self.is_frugal |= may_help;
        Ok(may_help)
    }

    async fn plan(mut self) -> Result<Attempt> {
        let (signal, stop) = (self.signal.clone(), Stop::default());
        let mut config = self.state.config().clone();
        let budget = Budget::install(&mut config, vec![signal.cancel.clone(), stop.0.clone()]);
        if !self.is_local {
            *Arc::make_mut(&mut self.state).config_mut() = config.clone();
        }
        let is_slight = self.is_local && is_slight(&self.plan);
        let pacing = budget.clone();
        let planning = async move {
            let mut logical = self.optimised().await?;
            if self.is_frugal {
                logical = distinct_counts::by_groups(logical)?;
            }
            if !is_slight {
                logical = with_flat_chains(logical)?;
            }
            let mut plan = self.state.query_planner().create_physical_plan(&logical, &*self.state).await?;
            if self.is_frugal && self.is_local {
                plan = top_rows::by_whole_sorts(plan)?;
            }
            let plan = if self.is_local { pacing.pace(plan, |_| false)? } else { plan };
            Ok::<_, DataFusionError>((self, plan))
        };
        let (job, plan) = if is_slight { signal.guard(planning).await?? } else { aside(&signal, planning).await?? };
        Ok(Attempt { job, budget, config, is_slight, plan, batches: None, _stop: stop })
    }
}

impl Attempt {
    /// Until rows have gone out, a job that runs short of memory starts over if it has a way to need less.
    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        loop {
            let mut batches = self.batches.take().map_or_else(|| self.execute(), Ok)?;
            let error = match self.job.signal.guard(batches.next()).await? {
                None => return Ok(None),
                Some(Ok(batch)) => {
                    self.budget.mark_delivered();
                    self.batches = Some(batches);
                    return Ok(Some((batch, self)));
                }
                Some(Err(error)) => error,
            };
            let Self { mut job, budget, plan, _stop: stop, .. } = self;
            drop((batches, stop));
            if budget.has_delivered() || !job.economise(&error, &plan)? {
                return Err(error.into());
            }
            drop(plan);
            self = job.plan().await?;
        }
    }

    fn execute(&self) -> Result<SendableRecordBatchStream> {
        let state = &self.job.state;
        let context = if self.is_slight {
            let runtime = self.budget.runtime(state.runtime_env())?;
            let (scalar, higher_order, aggregate, window) = Default::default();
            let session = state.session_id().into();
            TaskContext::new(None, session, self.config.clone(), scalar, higher_order, aggregate, window, runtime)
        } else {
            let context = TaskContext::from(&**state).with_session_config(self.config.clone());
            context.with_runtime(self.budget.runtime(state.runtime_env())?)
        };
        let context = Arc::new(context);
        let plan = self.plan.clone();
        if self.is_slight && is_constant(&plan) {
            return Ok(execute_stream(plan, context)?);
        }
        let mut stream = RecordBatchReceiverStreamBuilder::new(plan.schema(), 1);
        let sender = stream.tx();
        stream.spawn(async move {
            let mut batches = execute_stream(plan, context)?;
            while let Some(batch) = batches.next().await {
                let is_failure = batch.is_err();
                if sender.send(batch).await.is_err() || is_failure {
                    break;
                }
            }
            Ok(())
        });
        Ok(stream.build())
    }
}
