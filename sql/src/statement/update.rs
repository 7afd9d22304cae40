//! `UPDATE`: it reads the rows, and deletes them and appends their new form in one commit.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::logical_expr::{self, LogicalPlan, LogicalPlanBuilder, cast};
use datafusion::sql::sqlparser::ast::{
    Assignment, AssignmentTarget, Expr, Ident, SelectItem, SetExpr, TableWithJoins, Update, UpdateTableFromKind,
};
use furldb::Transaction;

use super::Context;
use super::clauses::{is_default, normalized, select_where};
use super::target::Target;
use crate::error::refuse;
use crate::provider::{append, unblock};
use crate::translate::Request;
use crate::value::json;
use crate::{FurlTable, Result};

pub(super) async fn update(context: &mut Context<'_>, statement: Update) -> Result<u64> {
    let Update { table, assignments, from, selection, .. } = statement;
    let target = Target::new(context, table).await?;
    let others = from
        .map_or(Vec::new(), |(UpdateTableFromKind::BeforeSet(tables) | UpdateTableFromKind::AfterSet(tables))| tables);
    let change = Change::plan(context, &target, assignments, others.clone(), selection.clone()).await?;
    let changed = change.read(context).await?;
    if !others.is_empty() {
        let matched = context.plan_query(target.rows_where(others, selection)?).await?;
        if context.count(matched).await? != changed.rows() {
            refuse!(
                "a row of {:?} matches several rows of FROM, so its new values are in doubt; make those unique",
                target.def.name
            );
        }
    }
    let rows = changed.rows();
    let transaction = changed.write(context.start_writing()?).await?;
    context.finish_writing(transaction).await?;
    Ok(rows)
}

/// The place of each column that is set, with its value.
fn assigned(target: &Target, assignments: Vec<Assignment>) -> Result<Vec<(usize, Expr)>> {
    let mut assigned: Vec<(usize, Expr)> = Vec::new();
    for assignment in assignments {
        let pairs = match (assignment.target, assignment.value) {
            (AssignmentTarget::ColumnName(name), value) => vec![(name, value)],
            (AssignmentTarget::Tuple(names), Expr::Tuple(values)) if names.len() == values.len() => {
                names.into_iter().zip(values).collect()
            }
            (names, _) => refuse!("{names} needs as many values in brackets; or set each column by itself"),
        };
        for (name, value) in pairs {
            let own = if let [only] = &name.0[..] { only.as_ident().map(normalized) } else { None };
            let Some(place) = target.def.columns.iter().position(|column| Some(&column.name) == own.as_ref()) else {
                refuse!("table {:?} has no column {name}; SET takes a column's name alone", target.def.name)
            };
            if assigned.iter().any(|&(other, _)| other == place) {
                refuse!("column {name} is set twice");
            }
            assigned.push((
                place,
                if is_default(&value) { super::defaults::expression_of(&target.def.columns[place])? } else { value },
            ));
        }
    }
    Ok(assigned)
}

/// A change of rows that has not been read yet.
pub(super) struct Change {
    table: Arc<furldb::TableDef>,
    /// It gives each row as it is, and then its new values.
    pub plan: LogicalPlan,
    /// The column of each of those.
    places: Vec<usize>,
}

/// Rows as they are, and as they are to be.
pub(super) struct Changed {
    table: String,
    old: Vec<RecordBatch>,
    new: Vec<RecordBatch>,
}

impl Change {
    pub async fn plan(
        context: &Context<'_>,
        target: &Target,
        assignments: Vec<Assignment>,
        others: Vec<TableWithJoins>,
        condition: Option<Expr>,
    ) -> Result<Self> {
        let (places, values): (Vec<_>, Vec<_>) = assigned(target, assignments)?.into_iter().unzip();
        let own = |name: &str| Expr::CompoundIdentifier(vec![target.alias.clone(), Ident::with_quote('"', name)]);
        let old = target.def.columns.iter().map(|column| own(&column.name));
        let item =
            |(at, expr)| SelectItem::ExprWithAlias { expr, alias: Ident::with_quote('"', format!("#value{at}")) };
        let mut query = select_where([vec![target.relation.clone()], others].concat(), condition)?;
        if let SetExpr::Select(select) = &mut *query.body {
            select.projection = old.chain(values).enumerate().map(item).collect();
        }
        // Where views hold rows that cannot be listed, those would stay as they are, so it fails.
        let in_full = |request: &mut Request| request.in_full |= request.table.name == target.def.name;
        let plan = FurlTable::change_scans(context.plan_query(query).await?, in_full)?;
        let mut columns: Vec<_> = plan.schema().iter().map(logical_expr::Expr::from).collect();
        for (column, &place) in columns[target.def.columns.len()..].iter_mut().zip(&places) {
            *column = cast(std::mem::take(column), plan.schema().field(place).data_type().clone())
                .alias(format!("#new{place}"));
        }
        Ok(Self { table: target.def.clone(), plan: LogicalPlanBuilder::from(plan).project(columns)?.build()?, places })
    }

    pub async fn read(&self, context: &Context<'_>) -> Result<Changed> {
        let mut changed = Changed { table: self.table.name.clone(), old: Vec::new(), new: Vec::new() };
        for batch in context.rows_to_change(&self.plan).await? {
            let fields = batch.schema_ref().fields().iter().zip(&self.table.columns);
            let fields = fields.map(|(field, column)| (**field).clone().with_name(&column.name).with_nullable(true));
            let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
            let (old, values) = batch.columns().split_at(self.table.columns.len());
            let mut new = old.to_vec();
            for (&place, values) in self.places.iter().zip(values) {
                new[place] = values.clone();
            }
            changed.old.push(json::as_shown(RecordBatch::try_new(schema.clone(), old.to_vec())?)?);
            changed.new.push(RecordBatch::try_new(schema, new)?);
        }
        Ok(changed)
    }
}

impl Changed {
    pub fn rows(&self) -> u64 {
        self.old.iter().map(|batch| batch.num_rows() as u64).sum()
    }

    pub async fn write(self, mut transaction: Transaction) -> Result<Transaction> {
        let Self { table, old, new } = self;
        if old.is_empty() {
            return Ok(transaction);
        }
        let name = table.clone();
        let transaction = unblock(move || transaction.delete_exactly(name, &old).map(|()| transaction)).await??;
        Ok(append(transaction, &table, futures::stream::iter(new.into_iter().map(Ok))).await?.0)
    }
}
