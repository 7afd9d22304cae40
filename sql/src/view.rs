//! Every rollup is a view: a query on its table, which the engine then answers from the rollup.

use std::sync::{Arc, LazyLock};

use datafusion::catalog::{CatalogProvider, MemoryCatalogProvider, MemoryCatalogProviderList};
use datafusion::catalog::{CatalogProviderList, MemorySchemaProvider, SchemaProvider};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::ViewTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Filter, LogicalPlan};
use furldb::{Rollup, TableDef, Timestamp, col};
use serde::{Deserialize, Serialize};

use crate::error::refuse;
use crate::print::{self, identifier};
use crate::rules::scalar::{MeetZones, with_plain_instants};
use crate::statement::planning::plan_view;
use crate::value::clock::is_offset;
use crate::value::pattern;
use crate::zone;
use crate::{FurlTable, Result, Session, Source, stack};

/// The query of a view, as its rollup's comment holds it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Definition {
    /// Up to the end of its list of columns.
    pub select: String,
    /// The rest.
    pub from: String,
    /// How many of the rollup's metrics it accounts for. Those that were added later are further columns.
    pub metrics: usize,
    /// The zone of the session that made it, in which its times are read. Version 0.1.0 stored none.
    #[serde(default)]
    pub zone: Option<String>,
}

impl Definition {
    pub fn to_comment(&self) -> Option<String> {
        serde_json::to_string(self).ok()
    }

    /// In version 0.1.0 `~` took the syntax of the `regex` crate, and a zone could be an offset east of UTC.
    fn upgraded(self) -> Self {
        match self.zone {
            Some(_) => self,
            None => Self { select: respelled(&self.select), from: respelled(&self.from), ..self },
        }
    }

    /// With the names that its table and that table's columns have now.
    fn after_renames(self, table: &TableDef, rollup: &Rollup) -> Self {
        let renamed =
            crate::statement::with_present_names(&self.select, &self.from, &table.name, &rollup.renamed_columns);
        match renamed {
            Some([select, from]) => Self { select, from, ..self },
            None => self,
        }
    }

    /// For a rollup that SQL did not make, this has its dimensions and then its bucket, named as the time column.
    fn of(table: &TableDef, rollup: &Rollup) -> Self {
        let stored = rollup.comment.as_deref().and_then(|comment| serde_json::from_str(comment).ok());
        stored.map(|stored: Self| stored.upgraded().after_renames(table, rollup)).unwrap_or_else(|| {
            let sql = print::sql(table);
            if let Some((select, from)) = sql.edge_rows(rollup) {
                return Self { select, from, metrics: rollup.metrics.len(), zone: Some("UTC".into()) };
            }
            let select = format!("SELECT {}", sql.keys(rollup).join(", "));
            Self { select, from: sql.from(rollup), metrics: 0, zone: Some("UTC".into()) }
        })
    }
}

/// SQL as version 0.1.0 stored it, with its patterns and offsets spelled so that they mean the same today.
fn respelled(sql: &str) -> String {
    let mut marked = String::new();
    let mut rest = sql;
    while let Some(start) = rest.find(['\'', '"']) {
        let quote = &rest[start..=start];
        // A doubled quote does not end the text.
        let mut end = start;
        while rest[end..].starts_with(quote) {
            end = rest[end + 1..].find(quote).map_or(rest.len(), |at| end + at + 2);
        }
        let operator = rest[..start].trim_end().trim_end_matches('*');
        marked += &rest[..start];
        marked += &match rest.get(start + 1..end - 1) {
            Some(text) if quote == "'" && operator.ends_with('~') && !operator.ends_with("~~") => {
                print::string(&pattern::from_rust_syntax(&text.replace("''", "'")))
            }
            Some(text) if is_offset(text) && operator.to_ascii_uppercase().ends_with("TIME ZONE") => {
                format!("INTERVAL {}", &rest[start..end])
            }
            _ => rest[start..end].into(),
        };
        rest = &rest[end..];
    }
    marked + rest
}

/// The zone in which a view's times are read.
pub(crate) fn zone(table: &TableDef, rollup: &Rollup) -> String {
    Definition::of(table, rollup).zone.unwrap_or_else(|| "UTC".into())
}

/// The query that a view stands for.
pub(crate) fn query(table: &TableDef, rollup: &Rollup) -> String {
    let Definition { mut select, from, metrics, .. } = Definition::of(table, rollup);
    let mut taken: Vec<_> = rollup.dimensions.iter().chain([&table.time]).filter(|_| metrics == 0).cloned().collect();
    for metric in rollup.metrics.iter().skip(metrics) {
        let names = (1..).map(|copy| if copy == 1 { metric.name() } else { format!("{}_{copy}", metric.name()) });
        let name = names.into_iter().find(|name| !taken.contains(name)).unwrap_or_default();
        let comma = if select.ends_with(' ') { "" } else { ", " };
        select += &format!("{comma}{} AS {}", print::sql(table).metric(metric), identifier(&name));
        taken.push(name);
    }
    format!("{select} {from}")
}

/// `name` without the `table.` in front of it.
pub(crate) fn unqualified<'a>(table: &TableDef, name: &'a str) -> Option<&'a str> {
    name.strip_prefix(&table.name)?.strip_prefix('.')
}

pub(crate) fn all(tables: &[Arc<TableDef>]) -> impl Iterator<Item = (&Arc<TableDef>, &Rollup)> {
    tables.iter().flat_map(|table| table.rollups.iter().map(move |rollup| (table, rollup)))
}

/// A view has its rollup's name. Where the Rust API gave that to a table or another rollup too, it is `table.rollup`.
pub(crate) fn name(tables: &[Arc<TableDef>], table: &TableDef, rollup: &Rollup) -> String {
    let names = all(tables).map(|(_, rollup)| &rollup.name).chain(tables.iter().map(|table| &table.name));
    match names.filter(|name| **name == rollup.name).count() {
        1 if unqualified(table, &rollup.name).is_none() => rollup.name.clone(),
        _ => format!("{}.{}", table.name, rollup.name),
    }
}

pub(crate) fn find<'a>(tables: &'a [Arc<TableDef>], name: &str) -> Result<Option<(&'a Arc<TableDef>, &'a Rollup)>> {
    let mut found =
        all(tables).filter(|(table, rollup)| rollup.name == name || unqualified(table, name) == Some(&rollup.name));
    match (found.next(), found.next()) {
        (Some((table, _)), Some(_)) => {
            refuse!(
                "several tables have a view {name:?}; write it as in {}",
                identifier(&format!("{}.{name}", table.name))
            )
        }
        (only, _) => Ok(only),
    }
}

pub(crate) fn check_name_is_free(tables: &[Arc<TableDef>], name: &str) -> Result<()> {
    if tables.iter().any(|table| table.name == name) {
        refuse!("there is already a table {name:?}");
    }
    match find(tables, name)? {
        Some(_) => refuse!("there is already a view {name:?}"),
        None => Ok(()),
    }
}

/// A view is read in furl's own dialect, whatever the settings of the session that selects from it.
static PLANNER: LazyLock<SessionState> = LazyLock::new(|| Session::builder().build());

/// What plans a view's query on these `tables`, in `zone`.
pub(crate) fn planner(tables: Arc<dyn SchemaProvider>, zone: &str) -> Result<SessionState> {
    let mut planner = if zone == "UTC" { PLANNER.clone() } else { zone::changed(&PLANNER, zone) };
    let names = &PLANNER.config_options().catalog;
    let catalog = MemoryCatalogProvider::new();
    catalog.register_schema(&names.default_schema, tables)?;
    let catalogs = MemoryCatalogProviderList::new();
    catalogs.register_catalog(names.default_catalog.clone(), Arc::new(catalog));
    planner.register_catalog_list(Arc::new(catalogs));
    Ok(planner)
}

/// The view of a rollup, over the times for which that is kept.
pub(crate) async fn provider(source: Arc<dyn Source>, table: &Arc<TableDef>, rollup: &Rollup) -> Result<ViewTable> {
    let start = source.view_start(&table.name, &rollup.name)?;
    let mut rows = FurlTable::new(source, table.clone());
    rows.request.filters.extend((start > Timestamp::MIN).then(|| col(&table.time).ge(start)));

    // Version 0.1.0 made filters of conditions that mean something else today, so the stored filter takes their place.
    let is_old = Definition::of(table, rollup).zone.is_none();
    rows.request.filters.extend(rollup.filter.iter().filter(|_| is_old).cloned());
    let own_zone = zone(table, rollup);
    let rows = zone::table_in(&rows, &own_zone);
    let schema = MemorySchemaProvider::new();
    schema.register_table(table.name.clone(), Arc::new(rows))?;
    let planner = planner(Arc::new(schema), &own_zone)?;

    let statement = crate::statement::parser(&query(table, rollup))?.parse_statement()?;
    let plan = stack::for_depth(usize::MAX, plan_view(&planner, statement)).await?;
    let plan = if is_old {
        with_plain_instants(without_where(plan)?)?
    } else {
        MeetZones::in_session(&own_zone).applied_to(&plan)?.into_owned()
    };
    Ok(ViewTable::new(zone::moved(plan, &own_zone, "UTC")?, None))
}

fn without_where(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = plan.transform_up(|node| match node {
        LogicalPlan::Filter(Filter { input, .. })
            if matches!(*input, LogicalPlan::TableScan(_) | LogicalPlan::SubqueryAlias(_)) =>
        {
            Ok(Transformed::yes(Arc::unwrap_or_clone(input)))
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(plan?.data)
}
