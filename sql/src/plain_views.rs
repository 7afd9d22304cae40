//! Plain views: queries with a name, which are planned each time that they are read.
//!
//! They are the rows of a lookup table with a reserved name.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::datasource::ViewTable;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use furldb::{ColumnType, Database, Query, TableDef, col};
use serde::{Deserialize, Serialize};

use crate::error::refuse;
use crate::statement::names::shown_schema;
use crate::statement::{parser, planning};
use crate::zone::{self, InZone};
use crate::{FurlSchema, Result, Source, limits, stack, view};

pub(crate) const TABLE: &str = "furl:views";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PlainView {
    pub name: String,
    pub query: String,
    /// That of the session that made it, in which its times are read.
    pub zone: String,
    /// The columns that its query had then, so that a `*` takes in none that were added later.
    pub columns: Vec<String>,
    /// Its own names for those.
    pub names: Vec<String>,
    /// The tables and views that its query names, each as often as it does.
    pub reads: Vec<String>,
}

/// By name. Only a database in this process has any.
pub(crate) fn all(source: &dyn Source) -> Result<Vec<PlainView>> {
    match source.as_local().filter(|local| local.snapshot.table(TABLE).is_ok()) {
        Some(local) => Ok(local.snapshot.query(&Query::on(TABLE).order_by("name"))?.rows()?),
        None => Ok(Vec::new()),
    }
}

pub(crate) fn find(source: &dyn Source, name: &str) -> Result<Option<PlainView>> {
    Ok(all(source)?.into_iter().find(|view| view.name == name))
}

/// Removes the view `name`, and stores `view`, in one commit.
pub(crate) fn replace(database: &Database, name: &str, view: Option<&PlainView>) -> Result<()> {
    let texts = ["name", "query", "zone"]
        .into_iter()
        .fold(TableDef::lookup(TABLE), |table, name| table.required_column(name, ColumnType::String));
    let lists = ["columns", "names", "reads"]
        .into_iter()
        .fold(texts, |table, name| table.required_column(name, ColumnType::Json));
    database.declare(lists.primary_key(["name"]))?;
    let mut transaction = database.transaction();
    transaction.delete(TABLE, col("name").eq(name))?;
    view.iter().try_for_each(|view| transaction.insert(TABLE, view))?;
    Ok(transaction.commit().map(drop)?)
}

/// Fails if a view reads `name`, which is to be `changed`. With a `column`, only if that view may read that too.
pub(crate) fn check_is_unread(source: &dyn Source, name: &str, column: Option<&str>, changed: &str) -> Result<()> {
    let has_column = |view: &PlainView, column: &str| {
        let is_named = |token: &_| matches!(crate::statement::syntax::word_in(token), Some(word) if word == column);
        view.columns.iter().any(|own| own == column)
            || crate::statement::tokens(&view.query).is_ok_and(|tokens| tokens.iter().any(is_named))
    };
    let depends = |view: &PlainView| {
        view.reads.iter().any(|read| read == name) && column.is_none_or(|column| has_column(view, column))
    };
    match all(source)?.into_iter().find(depends) {
        Some(view) => refuse!(
            "{:?} cannot be {changed}: view {:?} depends on it; drop that first",
            column.unwrap_or(name),
            view.name
        ),
        None => Ok(()),
    }
}

/// Fails if one of `views` reads itself, or too many others.
pub(crate) fn check_nesting(views: &[PlainView], view: &PlainView) -> Result<()> {
    let mut unread = vec![view];
    for _ in 0..=limits::NESTED_VIEWS {
        let Some(next) = unread.pop() else { return Ok(()) };
        unread.extend(next.reads.iter().filter_map(|name| views.iter().find(|other| other.name == *name)));
    }
    refuse!(
        "view {:?} reads itself, or more than {} other views; write some of them out",
        view.name,
        limits::NESTED_VIEWS
    )
}

/// The plan of a query over the tables of `source`, in furl's own dialect and in `zone`.
pub(crate) async fn plan(source: Arc<dyn Source>, query: &str, zone: &str) -> Result<LogicalPlan> {
    let planner = view::planner(Arc::new(InZone { tables: FurlSchema::pinned(source), zone: zone.into() }), zone)?;
    let statement = parser(query)?.parse_statement()?;
    let plan = stack::for_depth(usize::MAX, Box::pin(planning::plan(&planner, statement))).await?;
    Ok(crate::rules::scalar::MeetZones::in_session(zone).applied_to(&plan)?.into_owned())
}

pub(crate) async fn provider(source: Arc<dyn Source>, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
    let views = all(&*source)?;
    let Some(view) = views.iter().find(|view| view.name == name) else { return Ok(None) };
    check_nesting(&views, view)?;
    let plan = plan(source, &view.query, &view.zone).await?;
    let shown = shown_schema(&plan);
    let mut unused = Vec::from_iter(shown.fields().iter().zip(plan.schema().columns()));
    let mut columns = Vec::new();
    for (column, own_name) in view.columns.iter().zip(&view.names) {
        let Some(place) = unused.iter().position(|(field, _)| field.name() == column) else {
            refuse!("view {name:?} has lost its column {column:?}; write CREATE OR REPLACE VIEW")
        };
        columns.push(Expr::Column(unused.remove(place).1).alias(own_name));
    }
    let plan = LogicalPlanBuilder::from(plan).project(columns)?.build()?;
    Ok(Some(Arc::new(ViewTable::new(zone::moved(plan, &view.zone, "UTC")?, None))))
}
