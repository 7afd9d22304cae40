//! What a command runs with.

use std::sync::Arc;

use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::optimizer::Optimizer;
use datafusion::scalar::ScalarValue;
use datafusion::sql::parser::Statement;

use super::execution::{Job, aside};
use crate::error::refuse;
use crate::interrupt::Signal;
use crate::rules::scalar::{Simplify, prepared_over, simplify};
use crate::translate::Analyser;
use crate::{Local, Result, Rows, Source};

pub(crate) struct Context<'a> {
    /// The one snapshot that the statement reads.
    pub source: Arc<dyn Source>,
    /// Shared with the rows of earlier statements for as long as those are read.
    pub state: &'a mut Arc<SessionState>,
    pub signal: Arc<Signal>,
    pub has_written: &'a mut bool,
    pub notices: &'a mut Vec<String>,
    /// Whether the statement is so long or deep that it may take a while to plan.
    pub is_large: bool,
}

impl Context<'_> {
    /// The database, for a statement that is about to change it.
    pub fn writable(&mut self) -> Result<Local> {
        let Some(local) = self.source.as_local() else { refuse!("these tables can only be read from here") };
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
        let is_local = self.source.as_local().is_some();
        Job { state: self.state.clone(), plan: plan.clone(), signal: self.signal.clone(), is_local, is_frugal: false }
            .start()
            .await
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
