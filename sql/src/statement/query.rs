//! The statements that DataFusion plans: queries, `EXPLAIN`, `INSERT` and `DELETE`.

use datafusion::logical_expr::{DdlStatement, DmlStatement, LogicalPlan, WriteOp};
use datafusion::sql::parser::DFParser;

use super::delete::delete;
use super::names::shown_schema;
use super::{Command, Context, command};
use crate::error::refuse;
use crate::provider::{in_place, insert};
use crate::rules::scalar::MeetZones;
use crate::setup::pushes_down;
use crate::translate::{Term, translate};
use crate::{FurlTable, MemoryLimit, Outcome, Result, Rows, zone};

pub(super) fn parse(parser: &mut DFParser) -> Result<Command> {
    let statement = parser.parse_statement()?;
    Ok(command(|context| Box::pin(async move { run(context.plan_statement(statement).await?, context).await })))
}

async fn run(plan: LogicalPlan, mut context: Context<'_>) -> Result<Outcome> {
    match &plan {
        LogicalPlan::Dml(DmlStatement { table_name, target, op, input, .. }) => {
            let Some(table) = FurlTable::behind(&**target) else {
                refuse!("{:?} can only be read; write to the table that its rows come from", table_name.table())
            };
            let local = context.writable()?;
            Ok(Outcome::Count(match op {
                WriteOp::Insert(operation) => {
                    let commit = insert(table, *operation, context.run(input).await?).await?;
                    context.notices.extend(commit.omissions());
                    commit.stored()
                }
                WriteOp::Delete => delete(&context, local, table, input).await?,
                _ => refuse!("rows cannot be changed in place; DELETE them and INSERT others"),
            }))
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
        LogicalPlan::Ddl(DdlStatement::CreateIndex(_)) => {
            refuse!("write CREATE INDEX name ON table (columns) [INCLUDE (columns)], or CREATE SKIPPING INDEX")
        }
        LogicalPlan::Ddl(DdlStatement::CreateView(_)) => {
            refuse!("furl has only MATERIALIZED views; to name a query, use WITH")
        }
        LogicalPlan::Ddl(_) if let Some(create) = crate::external::statement::create(&plan) => create(context).await,
        LogicalPlan::Ddl(ddl) => refuse!("furl has no {} statement", ddl.name()),
        LogicalPlan::Statement(statement) => {
            refuse!("furl has no {} statement; each statement is a transaction of its own", statement.name())
        }
        _ => rows(&plan, &context).await.map(Outcome::Rows),
    }
}

/// The rows of a query, under the names that users see.
pub(super) async fn rows(plan: &LogicalPlan, context: &Context<'_>) -> Result<Rows> {
    let rows = match directly(plan, context)? {
        Some(rows) => rows,
        None => context.run(plan).await?,
    };
    Ok(rows.named_as(&shown_schema(plan)).with_json_as_text())
}

/// The rows of a plan that is wholly one engine query. DataFusion's optimiser and physical planner would take longer
/// than most such queries do.
fn directly(plan: &LogicalPlan, context: &Context) -> Result<Option<Rows>> {
    if !pushes_down(context.state.config_options()) {
        return Ok(None);
    }
    let Ok(plan) = MeetZones::in_session(&zone::of(context.state)).applied_to(plan) else { return Ok(None) };
    let Ok(translation) = translate(&plan, Some(context)) else { return Ok(None) };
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
