//! `generate_series` and `range` of times, in `FROM`. Those of integers are DataFusion's.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, TimestampMicrosecondArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::{TableFunction, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{DFSchema, TableReference};
use datafusion::datasource::ViewTable;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::error::Result;
use datafusion::functions_table::generate_series::RangeFunc;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, TableSource, cast, ident, lit};
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::{FunctionArg, FunctionArgExpr, TableFactor};

use super::INTERNAL;
use super::dates::FROM_MICROS;
use crate::error::refuse;
use crate::rules::scalar::prepared;
use crate::rules::scan_name;
use crate::value::clock::{Clock, is_utc};
use crate::value::interval::Interval;
use crate::value::types::{INTERVAL, Kind, READING, instant_in, zone_of};

/// The name of a series' column.
const COLUMN: &str = "value";
/// The most steps of a series that follows the calendar, which is held in memory: the days of 27,000 years.
const MOST_CALENDAR_STEPS: usize = 10_000_000;

fn function_name() -> String {
    format!("{INTERNAL}time_series")
}

pub(crate) fn time_series() -> (String, Arc<TableFunction>) {
    (function_name(), Arc::new(TableFunction::new(function_name(), Arc::new(TimeSeries))))
}

/// Gives the arguments of a series furl's meaning, which DataFusion would work out with its own casts and operators.
#[derive(Debug)]
pub(crate) struct SeriesPlanner {
    pub zone: String,
}

impl RelationPlanner for SeriesPlanner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let TableFactor::Table { name, alias, args: Some(given), with_ordinality: false, .. } = &relation else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let name = name.to_string().to_ascii_lowercase();
        let plain = given.args.iter().map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value.clone()),
            _ => None,
        });
        let Some(written) = plain.collect::<Option<Vec<_>>>().filter(|_| matches!(&*name, "generate_series" | "range"))
        else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let empty = DFSchema::empty();
        let arguments =
            written.into_iter().map(|value| context.sql_to_expr(value, &empty)).collect::<Result<Vec<_>>>()?;
        let scanned = scan_name(&name, &arguments);
        let source = self.source(&name, arguments, context)?;
        let shown = TableReference::bare(format!("{name}()"));
        let plan = LogicalPlanBuilder::scan(scanned, source, None)?.alias(shown)?.build()?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias.clone()))))
    }
}

impl SeriesPlanner {
    fn source(
        &self,
        name: &str,
        arguments: Vec<Expr>,
        context: &dyn RelationPlannerContext,
    ) -> Result<Arc<dyn TableSource>> {
        let types =
            arguments.iter().map(|argument| argument.get_type(&DFSchema::empty())).collect::<Result<Vec<_>>>()?;
        let is_whole = |of: &DataType| of.is_integer() || matches!(of, DataType::Null | DataType::Decimal128(_, 0));
        let (function, wanted) = match &types[..] {
            [_] | [_, _] | [_, _, _] if types.iter().all(is_whole) => (name.to_string(), vec![DataType::Int64; 3]),
            [start, stop, step] if !start.is_numeric() && !stop.is_numeric() && !step.is_numeric() => {
                let are_readings = [start, stop].iter().any(|end| Kind::of(end) == Kind::Timestamp);
                let of = match zone_of(start).or(zone_of(stop)) {
                    None if are_readings => READING,
                    zone => instant_in(zone.unwrap_or(&self.zone)),
                };
                (function_name(), vec![of.clone(), of, INTERVAL])
            }
            _ => refuse!("call it as {name}(first, last [, step]) with integers, or with two times and an interval"),
        };
        let typed =
            arguments.into_iter().zip(wanted).map(|(argument, of)| prepared(cast(argument, of), &DFSchema::empty()));
        let mut arguments = typed.collect::<Result<Vec<_>>>()?;
        if function != name {
            arguments.push(lit(name == "generate_series"));
        } else if arguments.iter().any(|argument| argument.as_literal().is_some_and(ScalarValue::is_null)) {
            arguments = vec![lit(ScalarValue::Null)];
        }
        context.context_provider().get_table_function_source(&function, arguments)
    }
}

/// Takes the start, the stop, the step, and whether the stop is included.
#[derive(Debug)]
struct TimeSeries;

impl TableFunctionImpl for TimeSeries {
    fn call_with_args(&self, call: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        use ScalarValue::{Boolean, IntervalMonthDayNano, TimestampMicrosecond};
        let constants = call.exprs().iter().map(Expr::as_literal).collect::<Option<Vec<_>>>().unwrap_or_default();
        let [
            first @ TimestampMicrosecond(start, _),
            TimestampMicrosecond(stop, _),
            IntervalMonthDayNano(step),
            Boolean(Some(has_stop)),
        ] = constants[..]
        else {
            refuse!("the ends and the step of a series must be constants that can be worked out")
        };
        let of = first.data_type();
        let (Some(start), Some(stop), Some(step)) = (*start, *stop, step.map(Interval::from)) else {
            return listed(Vec::new(), of);
        };
        let direction = step.length().signum();
        if direction == 0 {
            refuse!("the step of a series cannot be zero");
        }
        // How far a time may be from the start, in the step's direction.
        let reach = (i128::from(stop) - i128::from(start)) * direction - i128::from(!has_stop);
        let has_even_days = step.days == 0 || zone_of(&of).is_none_or(is_utc);
        if reach >= 0
            && step.months == 0
            && has_even_days
            && let Ok(length) = i64::try_from(step.length())
        {
            let count = i64::try_from(reach / i128::from(length).abs() + 1).unwrap_or(i64::MAX);
            let places = RangeFunc {}.call_with_args(TableFunctionArgs::new(&[lit(count)], call.session()))?;
            let time = FROM_MICROS.call(vec![lit(start) + ident(COLUMN) * lit(length), lit(first.clone())]);
            let places = LogicalPlanBuilder::scan("places", provider_as_source(places), None)?;
            let plan: LogicalPlan = places.project([time.alias(COLUMN)])?.build()?;
            return Ok(Arc::new(ViewTable::new(plan, None)));
        }
        let clock = Clock::of(zone_of(&of))?;
        let mut times = Vec::new();
        let mut time = start;
        while (i128::from(time) - i128::from(start)) * direction <= reach {
            if times.len() == MOST_CALENDAR_STEPS {
                refuse!("a series in steps of days or months has at most {MOST_CALENDAR_STEPS} times");
            }
            times.push(time);
            time = clock.add(time, step)?;
        }
        listed(times, of)
    }
}

fn listed(times: Vec<i64>, of: DataType) -> Result<Arc<dyn TableProvider>> {
    let schema = Arc::new(Schema::new(vec![Field::new(COLUMN, of.clone(), false)]));
    let times = TimestampMicrosecondArray::from(times).with_data_type(of);
    let batch = RecordBatch::try_new(schema.clone(), vec![Arc::new(times)])?;
    Ok(Arc::new(MemTable::try_new(schema, vec![vec![batch]])?))
}
