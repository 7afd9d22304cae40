//! `INSERT`, and its `ON CONFLICT`.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{BooleanArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, JoinType, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{DmlStatement, Expr, LogicalPlan, LogicalPlanBuilder, WriteOp};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, ConflictTarget, DoUpdate, Insert, OnConflict, OnConflictAction, OnInsert, SqliteOnConflict,
};
use furldb::TableDef;
use futures::TryStreamExt;

use super::clauses::normalized;
use super::names::shown_schema;
use super::short_forms::BY_NAME;
use super::target::{Target, only_readable};
use super::update::{Change, Changed};
use super::{Context, parser};
use crate::error::refuse;
use crate::print::{identifier, identifiers};
use crate::provider::{HeldRows, append, check_appends};
use crate::rules::join;
use crate::{FurlTable, Result};

/// What `ON CONFLICT` calls the rows that were to be inserted.
const EXCLUDED: &str = "excluded";

pub(super) async fn insert(context: &mut Context<'_>, mut statement: Insert) -> Result<u64> {
    list_columns_by_name(context, &mut statement).await?;
    let or = statement.or.take_if(|or| matches!(or, SqliteOnConflict::Replace | SqliteOnConflict::Ignore));
    let given: Vec<_> = statement.columns.iter().filter_map(|name| name.0.last()?.as_ident()).map(normalized).collect();
    let mut on = statement.on.take();
    super::defaults::write_out(context, &mut statement)?;
    let plan = context.plan_statement(Statement::Statement(Box::new(ast::Statement::Insert(statement)))).await?;
    let LogicalPlan::Dml(DmlStatement { table_name, target, op: WriteOp::Insert(operation), input, .. }) = &plan else {
        refuse!("this INSERT has no table")
    };
    let Some(table) = FurlTable::behind(&**target) else { return only_readable(table_name.table()) };
    let def = &table.request.table;
    context.written()?;
    check_appends(&def.name, *operation)?;
    if let Some(or) = or.filter(|_| on.is_none()) {
        on = on_conflict_for(or, def, &given)?;
    }
    if let Some(OnInsert::OnConflict(on_conflict)) = on
        && has_key(def, &on_conflict)?
    {
        return upsert(context, table, input, on_conflict.action).await;
    }
    let batches = context.run(input).await?.map_err(DataFusionError::from);
    let (transaction, rows) = append(context.start_writing()?, &def.name, batches).await?;
    Ok(context.finish_writing(transaction).await?.map_or(rows, |commit| commit.stored()))
}

/// Has an `INSERT ... BY NAME` list the columns of its query.
async fn list_columns_by_name(context: &Context<'_>, statement: &mut Insert) -> Result<()> {
    let quoted = |name: &str| ast::ObjectName::from(ast::Ident::with_quote('"', name));
    if statement.columns == [quoted(BY_NAME)]
        && let Some(source) = statement.source.clone()
    {
        let columns = shown_schema(&context.plan_query(source).await?);
        statement.columns = columns.fields().iter().map(|field| quoted(field.name())).collect();
    }
    Ok(())
}

/// The clause that `OR REPLACE` or `OR IGNORE` is short for, where these columns are `given`, or with none all.
fn on_conflict_for(or: SqliteOnConflict, table: &TableDef, given: &[String]) -> Result<Option<OnInsert>> {
    if table.primary_key.is_empty() {
        refuse!("table {:?} has no primary key, so no row conflicts; write a plain INSERT", table.name);
    }
    let names = table.columns.iter().map(|column| &column.name);
    let changed = names.filter(|name| (given.is_empty() || given.contains(name)) && !table.primary_key.contains(name));
    let changes = Vec::from_iter(changed.map(|name| format!("{0} = {EXCLUDED}.{0}", identifier(name))));
    let action = match or {
        SqliteOnConflict::Replace if !changes.is_empty() => format!("UPDATE SET {}", changes.join(", ")),
        _ => "NOTHING".into(),
    };
    let long = format!("INSERT INTO t VALUES (0) ON CONFLICT ({}) DO {action}", identifiers(&table.primary_key));
    Ok(if let ast::Statement::Insert(long) = parser(&long)?.parser.parse_statement()? { long.on } else { None })
}

/// Whether rows of the table can conflict. Fails unless the clause names its key.
fn has_key(table: &TableDef, clause: &OnConflict) -> Result<bool> {
    let key = &table.primary_key;
    match (&clause.conflict_target, &clause.action) {
        (None, OnConflictAction::DoNothing) => Ok(!key.is_empty()),
        _ if key.is_empty() => refuse!(
            "table {:?} has no primary key, so no row conflicts; to drop repeated events, give it an event_key",
            table.name
        ),
        (Some(ConflictTarget::Columns(named)), _)
            if named.iter().map(normalized).collect::<HashSet<_>>() == key.iter().cloned().collect() =>
        {
            Ok(true)
        }
        _ => refuse!(
            "ON CONFLICT must name the primary key of {:?}; write ON CONFLICT ({})",
            table.name,
            identifiers(key)
        ),
    }
}

async fn upsert(
    context: &mut Context<'_>,
    table: &FurlTable,
    input: &LogicalPlan,
    action: OnConflictAction,
) -> Result<u64> {
    let def = &table.request.table;
    let given = context.rows_to_change(input).await?;
    let firsts = first_of_each_key(table, &given)?;
    let held = HeldRows::new(table.schema.clone(), &firsts)?;
    let has_repeats = held.rows() < given.iter().map(RecordBatch::num_rows).sum();
    let excluded =
        LogicalPlanBuilder::scan(TableReference::bare(EXCLUDED), provider_as_source(Arc::new(held)), None)?.build()?;
    let changed = match action {
        OnConflictAction::DoNothing => None,
        OnConflictAction::DoUpdate(_) if has_repeats => {
            refuse!("ON CONFLICT DO UPDATE was given two rows with one key; keep one of each, as with DISTINCT ON")
        }
        OnConflictAction::DoUpdate(update) => Some(updated(context, def, &excluded, update).await?),
    };

    let stored = TableReference::bare("#stored");
    let column = |table: &TableReference, name: &String| Expr::Column(Column::new(Some(table.clone()), name));
    let same_key = def
        .primary_key
        .iter()
        .map(|name| column(&TableReference::bare(EXCLUDED), name).eq(column(&stored, name)))
        .collect();
    let stored = LogicalPlanBuilder::scan(stored, provider_as_source(Arc::new(table.clone())), None)?.build()?;
    let absent = context.rows_to_change(&join(excluded, stored, JoinType::LeftAnti, same_key)?).await?;

    let mut transaction = context.start_writing()?;
    let updated = changed.as_ref().map_or(0, Changed::rows);
    if let Some(changed) = changed {
        transaction = changed.write(transaction).await?;
    }
    let (transaction, inserted) =
        append(transaction, &def.name, futures::stream::iter(absent.into_iter().map(Ok))).await?;
    context.finish_writing(transaction).await?;
    Ok(updated + inserted)
}

/// The rows of `batches` whose key no earlier one has.
fn first_of_each_key(table: &FurlTable, batches: &[RecordBatch]) -> Result<Vec<RecordBatch>> {
    let places = table
        .request
        .table
        .primary_key
        .iter()
        .map(|name| table.schema.index_of(name))
        .collect::<Result<Vec<_>, _>>()?;
    let converter = RowConverter::new(
        places.iter().map(|&at| SortField::new(table.schema.field(at).data_type().clone())).collect(),
    )?;
    let mut seen = HashSet::new();
    let firsts = |batch: &RecordBatch| {
        let keys = converter.convert_columns(batch.project(&places)?.columns())?;
        let is_first = keys.iter().map(|key| Some(seen.insert(key.data().to_vec())));
        Ok(filter_record_batch(batch, &is_first.collect::<BooleanArray>())?)
    };
    batches.iter().map(firsts).collect()
}

/// What `DO UPDATE` changes. It is an `UPDATE` with the `excluded` rows in its `FROM`.
async fn updated(
    context: &mut Context<'_>,
    table: &TableDef,
    excluded: &LogicalPlan,
    update: DoUpdate,
) -> Result<Changed> {
    let name = identifier(&table.name);
    let same_key = table.primary_key.iter().map(|column| format!("{name}.{0} = {EXCLUDED}.{0}", identifier(column)));
    let mut condition = parser(&same_key.collect::<Vec<_>>().join(" AND "))?.parser.parse_expr()?;
    if let Some(wanted) = update.selection {
        condition = ast::Expr::BinaryOp {
            left: condition.into(),
            op: ast::BinaryOperator::And,
            right: ast::Expr::Nested(wanted.into()).into(),
        };
    }
    let relation = |sql: &str| Result::<_>::Ok(parser(sql)?.parser.parse_table_and_joins()?);
    let target = Target::new(context, relation(&name)?).await?;
    // The table stands in for those rows while names are resolved.
    let stand_in = relation(&format!("{name} AS {EXCLUDED}"))?;
    let mut change = Change::plan(context, &target, update.assignments, vec![stand_in], Some(condition)).await?;
    let replaced = change.plan.transform_down(|plan| match &plan {
        LogicalPlan::SubqueryAlias(alias) if alias.alias.table() == EXCLUDED => {
            Ok(Transformed::new(excluded.clone(), true, TreeNodeRecursion::Jump))
        }
        _ => Ok(Transformed::no(plan)),
    })?;
    change.plan = replaced.data;
    change.read(context).await
}
