//! `CREATE TABLE ... AS`, and `OR REPLACE`.

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast};
use furldb::{ColumnDef, ColumnType, TableDef};
use futures::TryStreamExt;

use super::Context;
use super::names::shown_schema;
use crate::error::refuse;
use crate::functions::stored_type;
use crate::provider::{HLL_PRECISION, append, unblock};
use crate::value::json::planned_type;
use crate::value::types::{Kind, instant_in, type_name};
use crate::{Result, zone};

fn column_for(name: &str, field: &Field) -> Result<ColumnDef> {
    let of = match (Kind::of(field.data_type()), field.data_type()) {
        (Kind::Date, _) => ColumnType::Date,
        (Kind::Uuid, _) => ColumnType::Uuid,
        (Kind::Interval | Kind::TimeOfDay | Kind::Other, of) => {
            refuse!(
                "a table cannot hold column {name:?}, which is {}; cast it to TEXT, or write to_jsonb of it",
                type_name(of)
            )
        }
        // A literal's own few digits would leave no room for later rows.
        (_, &DataType::Decimal128(_, scale @ 0..=18)) => ColumnType::Decimal { precision: 18, scale: scale as u8 },
        (_, of) => stored_type(of),
    };
    let mut column = ColumnDef::new(name, of);
    column.hll_precision = field.metadata().get(HLL_PRECISION).and_then(|bits| bits.parse().ok());
    Ok(column)
}

/// The columns of a table for the rows of `query`, and those rows as it takes them. The first get these `names`.
pub(super) fn columns_and_rows(
    context: &Context,
    query: LogicalPlan,
    names: &[String],
) -> Result<(Vec<ColumnDef>, LogicalPlan)> {
    let shown = shown_schema(&query);
    if names.len() > shown.fields().len() {
        refuse!("the table has more names than its query has columns");
    }
    let own_names = names.iter().chain(shown.fields()[names.len()..].iter().map(|field| field.name()));
    let analysed = context.simplified(query.clone())?;
    let columns = own_names
        .zip(analysed.schema().fields())
        .map(|(name, field)| column_for(name, field))
        .collect::<Result<Vec<_>>>()?;
    if let Some(at) = (0..columns.len()).find(|&at| columns[..at].iter().any(|other| other.name == columns[at].name)) {
        refuse!("the table would have two columns {:?}; give them aliases", columns[at].name);
    }
    let stored = |(value, column): (_, &ColumnDef)| {
        let of = if column.column_type == ColumnType::Timestamp {
            instant_in(&zone::of(context.state))
        } else {
            planned_type(column.column_type)
        };
        cast(Expr::Column(value), of).alias(&column.name)
    };
    let values = Vec::from_iter(query.schema().columns().into_iter().zip(&columns).map(stored));
    Ok((columns, LogicalPlanBuilder::from(query).project(values)?.build()?))
}

/// Makes `table` with its `rows` in one commit, and counts them. One that `replaces` another is filled under a name that no
/// statement sees, and then takes that one's place.
pub(super) async fn create(
    context: &mut Context<'_>,
    mut table: TableDef,
    rows: Option<LogicalPlan>,
    replaces: bool,
) -> Result<u64> {
    let database = context.writable()?.database;
    let name = table.name.clone();
    if replaces {
        table.name = format!("furl:external:#{name}");
        // A crash may have left it.
        if database.table(&table.name).is_ok() {
            database.drop_table(&table.name)?;
        }
    }
    let filled = table.name.clone();
    let mut transaction = database.transaction().sequential();
    transaction.cancel_with(&context.signal.cancel);
    transaction.create_table(table)?;
    if let Some(rows) = rows {
        (transaction, _) =
            append(transaction, &filled, context.run(&rows).await?.map_err(DataFusionError::from)).await?;
    }
    let commit = unblock(move || {
        let commit = transaction.commit()?;
        if replaces {
            database.table(&filled)?.take_place_of(&name)?;
        }
        Ok::<_, furldb::Error>(commit)
    });
    let commit = commit.await??;
    context.notices.extend(commit.omissions());
    Ok(commit.stored())
}
