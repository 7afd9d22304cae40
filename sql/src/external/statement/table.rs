//! `CREATE EXTERNAL TABLE`, and `DROP TABLE` of one.

use datafusion::common::TableReference;
use datafusion::logical_expr::{CreateExternalTable, DdlStatement, LogicalPlan};
use furldb::{Database, Snapshot};

use super::{OnFiles, changing, writing};
use crate::external::catalog::{self, Change, is_reserved};
use crate::external::definition::ExternalTable;
use crate::external::format::Format;
use crate::external::{Result, fail};
use crate::statement::Command;
use crate::{Outcome, view};

/// Fails if an external table has this name.
pub(crate) fn check_name_is_free(snapshot: &Snapshot, name: &str) -> Result<()> {
    match catalog::find(snapshot, name)? {
        Some(_) => fail!("there is already an external table {name:?}"),
        None => Ok(()),
    }
}

/// The command for a plan that creates an external table; DataFusion has parsed it.
pub(crate) fn create(plan: &LogicalPlan) -> Option<Command> {
    let LogicalPlan::Ddl(DdlStatement::CreateExternalTable(request)) = plan else { return None };
    let request = request.clone();
    Some(writing(move |database, _| run_create(database, &request).map(|()| Outcome::Done)))
}

fn run_create(database: Database, request: &CreateExternalTable) -> Result<()> {
    let name = request.name.table();
    let is_wanted = |snapshot: &Snapshot| -> Result<bool> {
        if request.if_not_exists && (snapshot.table(name).is_ok() || catalog::find(snapshot, name)?.is_some()) {
            return Ok(false);
        }
        view::check_name_is_free(&snapshot.tables(), name)?;
        if request.or_replace { Ok(true) } else { check_name_is_free(snapshot, name).map(|()| true) }
    };
    crate::statement::check_is_no_plain_view(&crate::Local::new(database.clone())?, name)?;
    if is_wanted(&database.snapshot()?)? {
        let (table, change) = (define(request)?, Change::start(database, name)?);
        if is_wanted(&change.database.snapshot()?)? {
            change.save(Some(&table))?;
        }
    }
    Ok(())
}

fn define(request: &CreateExternalTable) -> Result<ExternalTable> {
    let name = request.name.table();
    if is_reserved(name) || name.is_empty() || name.contains(char::is_control) || request.name.schema().is_some() {
        fail!(
            "{:?} cannot name a table: it is reserved, empty or qualified, or has a control character",
            request.name.to_string()
        );
    }
    let unsupported = [
        (request.temporary, "TEMPORARY"),
        (request.unbounded, "UNBOUNDED"),
        (!request.order_exprs.is_empty(), "WITH ORDER"),
        (!request.constraints.is_empty(), "constraints"),
        (!request.column_defaults.is_empty(), "defaults"),
        (request.locations.len() > 1, "more than one location"),
    ];
    if let Some((_, what)) = unsupported.iter().find(|(is_there, _)| *is_there) {
        fail!("an external table cannot have {what}");
    }
    // DataFusion hands these over as they were written, with their quotes and their case.
    let fold = |name: &String| TableReference::parse_str(name).table().to_owned();
    let partitioned_by: Vec<_> = request.table_partition_cols.iter().map(fold).collect();
    let location = request.locations.first().map_or("", String::as_str);
    let format = Format::new(&request.file_type, &request.options)?;
    ExternalTable::inferred(name, location, format, request.schema.as_arrow(), &partitioned_by)
}

pub(crate) fn drop_table(table: &str) -> OnFiles {
    changing(table, |changing| changing.change.save(None).map(|()| Outcome::Done))
}
