//! The statements that DataFusion plans: queries, `EXPLAIN`, and changes of rows.

use datafusion::logical_expr::{DdlStatement, DmlStatement, LogicalPlan, WriteOp};
use datafusion::sql::parser::{DFParser, Statement};
use datafusion::sql::sqlparser::ast;

use super::clauses::refuse_clauses_of;
use super::delete::delete;
use super::insert::insert;
use super::names::shown_schema;
use super::update::update;
use super::{Command, Context, command};
use crate::error::refuse;
use crate::provider::in_place;
use crate::rules::scalar::MeetZones;
use crate::setup::{pushes_down, widens_ranges};
use crate::translate::{Term, translate};
use crate::{MemoryLimit, Outcome, Permissions, Result, Rows, zone};

pub(super) fn parse(parser: &mut DFParser) -> Result<Command> {
    let statement = parser.parse_statement()?;
    Ok(command(|mut context| {
        Box::pin(async move {
            let Statement::Statement(plain) = statement else {
                return run(context.plan_statement(statement).await?, context).await;
            };
            refuse_clauses_of(&plain)?;
            let rows = match *plain {
                ast::Statement::Insert(statement) => insert(&mut context, statement).await,
                ast::Statement::Update(statement) => update(&mut context, statement).await,
                ast::Statement::Delete(statement) => delete(&mut context, statement).await,
                _ => return run(context.plan_statement(Statement::Statement(plain)).await?, context).await,
            };
            rows.map(Outcome::Count)
        })
    }))
}

async fn run(plan: LogicalPlan, mut context: Context<'_>) -> Result<Outcome> {
    match &plan {
        LogicalPlan::Dml(change) => {
            refuse!(
                "furl has no {} statement; write INSERT ... ON CONFLICT, or UPDATE ... FROM",
                change.name().to_uppercase().replace("INTO", "")
            )
        }
        LogicalPlan::Analyze(_) | LogicalPlan::Explain(_) if matches!(plan.inputs()[..], [LogicalPlan::Copy(_)]) => {
            refuse!("COPY cannot be explained; explain its query")
        }
        LogicalPlan::Analyze(_) | LogicalPlan::Explain(_)
            if let [LogicalPlan::Dml(DmlStatement { op: WriteOp::Delete | WriteOp::Update, .. })] =
                plan.inputs()[..] =>
        {
            refuse!("a change of rows cannot be explained; explain a SELECT with the same WHERE")
        }
        LogicalPlan::Analyze(_) if matches!(plan.inputs()[..], [LogicalPlan::Dml(_)]) => {
            if context.block.is_open() {
                refuse!("EXPLAIN ANALYZE would commit its rows at once; run it outside a transaction");
            }
            context.written()?;
            rows(&plan, &context).await.map(Outcome::Rows)
        }
        LogicalPlan::Ddl(DdlStatement::CreateIndex(_)) => {
            refuse!("write CREATE INDEX name ON table (columns) [INCLUDE (columns)], or CREATE SKIPPING INDEX")
        }
        LogicalPlan::Ddl(DdlStatement::CreateView(_)) => {
            refuse!("write CREATE [OR REPLACE] [MATERIALIZED] VIEW name AS query")
        }
        LogicalPlan::Ddl(_) if let Some(create) = crate::external::statement::create(&plan) => {
            Permissions::of(context.state).check_files()?;
            create(context).await
        }
        LogicalPlan::Ddl(ddl) => refuse!("furl has no {} statement", ddl.name()),
        LogicalPlan::Statement(statement) => {
            refuse!("furl has no {} statement", statement.name())
        }
        _ => rows(&plan, &context).await.map(Outcome::Rows),
    }
}

/// The rows of a query, under the names that users see.
pub(super) async fn rows(plan: &LogicalPlan, context: &Context<'_>) -> Result<Rows> {
    Ok(all_rows(plan, context).await?.named_as(&shown_schema(plan)).with_json_as_text())
}

/// The rows of a plan, as that has them.
pub(super) async fn all_rows(plan: &LogicalPlan, context: &Context<'_>) -> Result<Rows> {
    match directly(plan, context)? {
        Some(rows) => Ok(rows),
        None => context.run(plan).await,
    }
}

/// The rows of a plan that is wholly one engine query. DataFusion's optimiser and physical planner would take longer
/// than most such queries do.
fn directly(plan: &LogicalPlan, context: &Context) -> Result<Option<Rows>> {
    if !pushes_down(context.state.config_options()) {
        return Ok(None);
    }
    let Ok(plan) = MeetZones::in_session(&zone::of(context.state)).applied_to(plan) else { return Ok(None) };
    let Ok(mut translation) = translate(&plan, Some(context)) else { return Ok(None) };
    translation.request.widens = widens_ranges(context.state.config_options());
    let Some(local) = translation.source.as_local() else { return Ok(None) };
    // The engine would work out texts for a whole segment before the first row, where DataFusion does so as they come.
    let request = &translation.request;
    if request.groups.is_none()
        && request.order.is_empty()
        && request.outputs.iter().any(|term| !matches!(term, Term::Column(_)))
    {
        return Ok(None);
    }
    let schema = plan.schema().inner().clone();
    let limit = MemoryLimit::of(context.state.config_options());
    let mut query = request.to_query(schema.clone());
    query.query = query.query.cancel_with(&context.signal.cancel).memory_limit(limit.bytes());
    let mut stream = in_place(|| local.snapshot.stream(&query.query))?;
    let batches = std::iter::from_fn(move || in_place(|| stream.next()));
    Ok(Some(Rows::new(schema, futures::stream::iter(batches.map(move |batch| Ok(query.shape.conform(&batch?)?))))))
}
