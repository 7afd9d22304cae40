//! What a command runs with.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::Optimizer;
use datafusion::scalar::ScalarValue;
use datafusion::sql::parser::Statement;

use super::execution::{Job, aside};
use crate::error::refuse;
use crate::interrupt::Signal;
use crate::rules::scalar::{Simplify, prepared, simplify};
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

    /// The value of an expression without columns. Floats are left to coercion, which decides how they compare.
    pub fn fold(&self, expr: &Expr) -> Option<ScalarValue> {
        let context = SimplifyContext::builder()
            .with_config_options(self.state.config_options().clone())
            .with_query_execution_start_time(self.state.execution_props().query_execution_start_time)
            .build();
        match simplify(prepared(expr.clone(), &DFSchema::empty()).ok()?, &context).ok()?.data {
            Expr::Literal(value, _) if !value.data_type().is_floating() => Some(value),
            _ => None,
        }
    }

    /// Has DataFusion optimise and run a plan.
    pub async fn run(&self, plan: &LogicalPlan) -> Result<Rows> {
        let is_local = self.source.as_local().is_some();
        Job {
            state: self.state.clone(),
            plan: plan.clone(),
            signal: self.signal.clone(),
            is_local,
            counts_by_groups: false,
        }
        .start()
        .await
    }
}
