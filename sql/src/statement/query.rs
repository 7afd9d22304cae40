//! The statements that DataFusion plans: queries, `EXPLAIN`, `INSERT`, `DELETE` and `COPY`.

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::UInt64Type;
use datafusion::logical_expr::{DdlStatement, DmlStatement, Expr, LogicalPlan, WriteOp};
use datafusion::sql::parser::DFParser;
use tokio::runtime::{Handle, RuntimeFlavor};

use super::delete::delete;
use super::names::shown_schema;
use super::{Command, Context, command};
use crate::error::refuse;
use crate::provider::insert;
use crate::setup::pushes_down;
use crate::translate::translate;
use crate::{FurlTable, Outcome, Result, Rows};

pub(super) fn parse(parser: &mut DFParser) -> Result<Command> {
    let statement = parser.parse_statement()?;
    Ok(command(|context| {
        Box::pin(async move { run(super::planning::plan(context.state, statement).await?, context).await })
    }))
}

async fn run(plan: LogicalPlan, mut context: Context<'_>) -> Result<Outcome> {
    match &plan {
        LogicalPlan::Dml(DmlStatement { table_name, target, op, input, .. }) => {
            let Some(table) = FurlTable::behind(&**target) else {
                refuse!("{:?} can only be read; write to the table that its rows come from", table_name.table())
            };
            let local = context.writable()?;
            Ok(Outcome::Count(match op {
                WriteOp::Insert(operation) => insert(table, *operation, context.run(input).await?).await?,
                WriteOp::Delete => delete(&context, local, table, input).await?,
                _ => refuse!("rows cannot be changed in place; DELETE them and INSERT others"),
            }))
        }
        LogicalPlan::Copy(_) => {
            let batches = context.run(&plan).await?.collect().await?;
            let counts = batches.iter().flat_map(|batch| batch.column(0).as_primitive::<UInt64Type>().values());
            Ok(Outcome::Count(counts.sum()))
        }
        LogicalPlan::Ddl(DdlStatement::CreateView(_)) => {
            refuse!("furl has only MATERIALIZED views; to name a query, use WITH")
        }
        LogicalPlan::Ddl(_) if let Some(create) = crate::external::statement::create(&plan) => create(context).await,
        LogicalPlan::Ddl(ddl) => refuse!("furl has no {} statement", ddl.name()),
        LogicalPlan::Statement(statement) => {
            refuse!("furl has no {} statement; each statement is a transaction of its own", statement.name())
        }
        _ => {
            let rows = match directly(&plan, &context)? {
                Some(rows) => rows,
                None => context.run(&plan).await?,
            };
            Ok(Outcome::Rows(rows.named_as(&shown_schema(&plan))))
        }
    }
}

/// The rows of a plan that is wholly one engine query. DataFusion's optimiser and physical planner would take longer
/// than most such queries do.
fn directly(plan: &LogicalPlan, context: &Context) -> Result<Option<Rows>> {
    if !pushes_down(context.state.config_options()) {
        return Ok(None);
    }
    let fold = |expr: &Expr| context.fold(expr);
    let Ok(translation) = translate(plan, Some(&fold)) else { return Ok(None) };
    let Some(local) = translation.source.as_local() else { return Ok(None) };
    let schema = plan.schema().inner().clone();
    let mut query = translation.request.to_query(schema.clone());
    query.query = query.query.cancel_with(&context.signal.cancel);
    let mut stream = in_place(|| local.snapshot.stream(&query.query))?;
    let batches = std::iter::from_fn(move || in_place(|| stream.next()));
    Ok(Some(Rows::new(schema, futures::stream::iter(batches.map(move |batch| Ok(query.shape.conform(&batch?)?))))))
}

/// Blocks this thread, which spares a small query two trips between threads.
fn in_place<T>(call: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(call),
        _ => call(),
    }
}
