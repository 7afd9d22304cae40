//! The session's time zone.
//!
//! An instant's type names the zone that it is shown in, and every function of times goes by that. So setting the zone
//! only changes where instants get their type: in tables, in `TIMESTAMPTZ`, and in functions such as `now()`.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::Result;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast};
use datafusion::optimizer::AnalyzerRule;

use crate::error::{from_engine, refuse};
use crate::functions::{self, SeriesPlanner};
use crate::rules::Types;
use crate::rules::scalar::MeetZones;
use crate::value::clock::{HOUR, MINUTE, is_offset, is_utc};
use crate::value::interval::Interval;
use crate::value::types::{instant_in, zone_of};
use crate::{FurlSchema, FurlTable};

struct SessionZone(String);

/// The name of a session's zone.
pub(crate) fn of(state: &SessionState) -> String {
    state.config().get_extension::<SessionZone>().map_or("UTC".into(), |zone| zone.0.clone())
}

/// A zone that a statement names, as IANA spells it.
pub(crate) fn named(name: &str) -> Result<String> {
    if is_utc(name) {
        return Ok("UTC".into());
    }
    if is_offset(name) {
        refuse!(
            "PostgreSQL counts the zone {name:?} westwards and ISO 8601 eastwards; name a zone such as 'Asia/Kolkata'"
        );
    }
    Ok(furldb::plumbing::calendar::zone(name).map_err(from_engine)?.iana_name().unwrap_or(name).into())
}

/// The zone whose clocks are always so far ahead of UTC.
pub(crate) fn at_offset(offset: Interval) -> Result<String> {
    let size = offset.micros.abs();
    if offset.months != 0 || offset.days != 0 || size >= 16 * HOUR || size % MINUTE != 0 {
        refuse!("{offset} is not the offset of a time zone, which is whole minutes and less than 16 hours");
    }
    let sign = if offset.micros < 0 { '-' } else { '+' };
    Ok(if size == 0 { "UTC".into() } else { format!("{sign}{:02}:{:02}", size / HOUR, size % HOUR / MINUTE) })
}

/// The statement that sets a zone.
pub(crate) fn setting(zone: &str) -> String {
    format!("SET TIME ZONE {}{}", if is_offset(zone) { "INTERVAL " } else { "" }, crate::print::string(zone))
}

/// Adds all that depends on the zone to a session that is being built.
pub(crate) fn install(builder: &mut SessionStateBuilder, zone: &str) {
    builder.config().get_or_insert_default().set_extension(Arc::new(SessionZone(zone.into())));
    builder.scalar_functions().get_or_insert_default().extend(functions::scalar_functions(zone));
    builder.table_functions().get_or_insert_default().extend([functions::time_series()]);
    // It comes first, so one for an earlier zone no longer gets a series to plan.
    builder.relation_planners().get_or_insert_default().insert(0, Arc::new(SeriesPlanner { zone: zone.into() }));
    builder.type_planner().get_or_insert(Arc::new(Types { zone: zone.into() }));
}

/// A session like `state`, but in another zone.
pub(crate) fn changed(state: &SessionState, zone: &str) -> SessionState {
    let mut builder = SessionStateBuilder::new_from_existing(state.clone());
    *builder.type_planner() = None;
    install(&mut builder, zone);
    let meet_zones: Arc<dyn AnalyzerRule + Send + Sync> = Arc::new(MeetZones::in_session(zone));
    let rules = &mut builder.analyzer().get_or_insert_default().rules;
    for rule in rules.iter_mut().filter(|rule| rule.name() == meet_zones.name()) {
        *rule = meet_zones.clone();
    }
    builder.build()
}

/// A table with its times shown in `zone`.
pub(crate) fn table_in(table: &FurlTable, zone: &str) -> FurlTable {
    let shown = |field: &Arc<Field>| match field.data_type() {
        DataType::Timestamp(..) => (**field).clone().with_data_type(instant_in(zone)),
        _ => (**field).clone(),
    };
    let schema = Arc::new(Schema::new(table.schema.fields().iter().map(shown).collect::<Vec<_>>()));
    FurlTable { schema, ..table.clone() }
}

/// A plan whose instants are shown in `to` if they were in `from`.
pub(crate) fn moved(plan: LogicalPlan, from: &str, to: &str) -> Result<LogicalPlan> {
    let moves = |field: &Field| {
        from != to && zone_of(field.data_type()).is_some_and(|zone| instant_in(zone) == instant_in(from))
    };
    if !plan.schema().fields().iter().any(|field| moves(field)) {
        return Ok(plan);
    }
    let columns = plan.schema().iter().map(|(table, field)| match Expr::from((table, field)) {
        column if moves(field) => cast(column, instant_in(to)).alias(field.name()),
        column => column,
    });
    let columns: Vec<_> = columns.collect();
    LogicalPlanBuilder::from(plan).project(columns)?.build()
}

/// Tables and views, with their instants shown in a zone.
#[derive(Debug)]
pub(crate) struct InZone {
    pub tables: FurlSchema,
    pub zone: String,
}

#[async_trait]
impl SchemaProvider for InZone {
    fn table_names(&self) -> Vec<String> {
        self.tables.table_names()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let found = self.tables.table(name).await?;
        let has_instants = |table: &&Arc<dyn TableProvider>| {
            table.schema().fields().iter().any(|field| zone_of(field.data_type()).is_some())
        };
        let Some(table) = found.as_ref().filter(|_| !is_utc(&self.zone)).filter(has_instants) else { return Ok(found) };
        let source = provider_as_source(table.clone());
        if let Some(table) = FurlTable::behind(&*source) {
            return Ok(Some(Arc::new(table_in(table, &self.zone))));
        }
        let rows = LogicalPlanBuilder::scan(datafusion::common::TableReference::bare(name), source, None)?.build()?;
        Ok(Some(Arc::new(ViewTable::new(moved(rows, "UTC", &self.zone)?, None))))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.tables.table_exist(name)
    }
}
