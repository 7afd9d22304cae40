//! What a command runs with.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::optimizer::Optimizer;
use datafusion::scalar::ScalarValue;
use datafusion::sql::parser::Statement;
use furldb_read::Input;
use futures::TryStreamExt;

use super::execution::{Job, Stage, aside};
use super::{Block, Named, Terms};
use crate::error::refuse;
use crate::interrupt::Signal;
use crate::rules::scalar::{Simplify, prepared_over, simplify};
use crate::translate::Analyser;
use crate::{Local, MemoryLimit, Permissions, Result, Rows, Source};

pub(crate) struct Context<'a> {
    /// The one snapshot that the statement reads.
    pub source: Arc<dyn Source>,
    /// Shared with the rows of earlier statements for as long as those are read.
    pub state: &'a mut Arc<SessionState>,
    pub signal: Arc<Signal>,
    pub has_written: &'a mut bool,
    pub notices: &'a mut Vec<String>,
    pub block: &'a mut Block,
    pub terms: &'a mut Terms,
    pub named: &'a mut Named,
    /// The settings that `RESET` goes back to, unless those are the usual ones.
    pub initial: Option<&'a Arc<SessionState>>,
    /// What `COPY ... FROM STDIN` reads.
    pub input: &'a mut Option<Input>,
    /// Whether the statement is so long or deep that it may take a while to plan.
    pub is_large: bool,
}

impl Context<'_> {
    /// The database, for a statement that is about to change it by itself.
    pub fn writable(&mut self) -> Result<Local> {
        if self.block.has_rows() {
            refuse!(
                "a change of definition commits by itself, so it cannot follow a transaction's writes; COMMIT or ROLLBACK first"
            );
        }
        let local = self.written()?;
        self.terms.has_defined |= self.block.is_open();
        Ok(local)
    }

    /// The same context, for one more command.
    pub(super) fn again(&mut self) -> Context<'_> {
        Context {
            source: self.source.clone(),
            state: self.state,
            signal: self.signal.clone(),
            has_written: self.has_written,
            notices: self.notices,
            block: self.block,
            terms: self.terms,
            named: self.named,
            initial: self.initial,
            input: self.input,
            is_large: self.is_large,
        }
    }

    /// The database, for a statement that is about to change its rows.
    pub(super) fn written(&mut self) -> Result<Local> {
        let Some(local) = self.source.as_local() else { refuse!("these tables can only be read from here") };
        if !Permissions::of(self.state).allows_writes() {
            refuse!("this session is read-only; a server takes writes only if it is started with --allow-writes");
        }
        if self.terms.is_read_only(self.block, self.state) {
            refuse!("this transaction is read-only");
        }
        *self.has_written = true;
        Ok(local.clone())
    }

    /// The logical plan of a query, as the SQL planner gives it.
    pub async fn plan(&self, sql: &str) -> Result<LogicalPlan> {
        let statement = super::parser(sql)?.parse_statement()?;
        Ok(super::planning::plan(self.state, statement).await?)
    }

    /// The same for a statement that has been parsed. A large one is planned on another thread, so that it can be stopped.
    pub async fn plan_statement(&self, statement: Statement) -> Result<LogicalPlan> {
        if !self.is_large {
            return Ok(super::planning::plan(self.state, statement).await?);
        }
        let state = self.state.clone();
        Ok(aside(&self.signal, async move { super::planning::plan(&state, statement).await }).await??)
    }

    /// A plan of the same shape, with its types coerced and its constants worked out.
    pub fn simplified(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let plan = self.state.analyzer().execute_and_check(plan, self.state.config_options(), |_, _| ())?;
        self.with_constants(plan)
    }

    /// As [`Self::simplified`], and with the values of small subqueries in their place.
    pub(super) async fn resolved(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        self.with_constants(self.job(plan).analysed().await?)
    }

    fn with_constants(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let simplify = Optimizer::with_rules(vec![Arc::new(Simplify)]);
        Ok(simplify.optimize(plan, &**self.state, |_, _| ())?)
    }

    /// An expression over `schema`, the columns of `inputs`, as the analyser and the simplifier would leave it.
    fn analysed(&self, expr: &Expr, schema: &DFSchemaRef, inputs: &[LogicalPlan]) -> Option<Expr> {
        let context = SimplifyContext::builder()
            .with_schema(schema.clone())
            .with_config_options(self.state.config_options().clone())
            .with_query_execution_start_time(self.state.execution_props().query_execution_start_time)
            .build();
        Some(simplify(prepared_over(expr.clone(), schema, inputs).ok()?, &context).ok()?.data)
    }

    /// Has DataFusion optimise and run a plan.
    pub async fn run(&self, plan: &LogicalPlan) -> Result<Rows> {
        self.job(plan).start().await
    }

    fn job(&self, plan: &LogicalPlan) -> Job {
        Job {
            state: self.state.clone(),
            plan: plan.clone(),
            stage: Stage::Written,
            signal: self.signal.clone(),
            is_local: self.source.as_local().is_some(),
            is_frugal: false,
        }
    }

    /// How many rows a plan lists.
    pub(super) async fn count(&self, plan: LogicalPlan) -> Result<u64> {
        let rows = self.run(&LogicalPlanBuilder::from(plan).project([lit(true)])?.build()?).await?;
        rows.try_fold(0, async |count, batch| Ok(count + batch.num_rows() as u64)).await
    }

    /// All the rows of a plan, for a statement that is to change them. They may take a quarter of its memory.
    pub(super) async fn rows_to_change(&self, plan: &LogicalPlan) -> Result<Vec<RecordBatch>> {
        let limit = MemoryLimit::of(self.state.config_options());
        match super::query::all_rows(plan, self).await?.collect_within(usize::MAX, limit.bytes() / 4).await? {
            Some(batches) => Ok(batches),
            None => refuse!(
                "the rows to change take more than a quarter of the memory limit of {limit}; change fewer at a time, or raise furl.memory_limit"
            ),
        }
    }
}

impl Analyser for Context<'_> {
    /// Floats are left to coercion, which decides how they compare.
    fn constant(&self, expr: &Expr) -> Option<ScalarValue> {
        match self.analysed(expr, &DFSchema::empty().into(), &[])? {
            Expr::Literal(value, _) if !value.data_type().is_floating() => Some(value),
            _ => None,
        }
    }

    fn expression(&self, expr: &Expr, input: &LogicalPlan) -> Option<Expr> {
        let schema = input.schema();
        let analysed = (!self.is_large).then(|| self.analysed(expr, schema, std::slice::from_ref(input)))??;
        (analysed.get_type(schema).ok()? == expr.get_type(schema).ok()?).then_some(analysed)
    }
}
