//! Aggregate functions.

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::scalar::ScalarValue;
use furldb::{ColumnType, Metric, col};

use super::{Scope, Term, Translated};
use crate::functions::{Approximate, Arguments, as_cast, convert_value, follows_series, stored_type};
use crate::rules::scalar::as_written;

impl Scope<'_> {
    /// The metric that an aggregate expression is.
    pub fn metric(&self, expr: &Expr) -> Translated<Term> {
        let call = match expr {
            Expr::Alias(alias) => return self.metric(&alias.expr),
            Expr::AggregateFunction(call) => call,
            _ => return Err(format!("{} is not an aggregate", as_written(expr))),
        };
        let (metric, of) = self.unfiltered(call)?;
        let metric = call
            .params
            .filter
            .iter()
            .try_fold(metric, |metric, filter| Translated::Ok(metric.filter(self.filter(filter)?)))?;
        Ok(Term::Metric(Box::new(metric), of.filter(|_| call.func.name() == "bloom_filter_agg")))
    }

    /// What the rows of `first` or `last` are compared by.
    fn compared(&self, by: &Expr) -> Option<furldb::Expr> {
        if let Some((name, of)) = self.column(by) {
            return (of != ColumnType::Json).then(|| col(name));
        }
        let (value, checked) = self.computed(by).ok()?;
        (!checked.is_wide && checked.of != ColumnType::Json).then_some(value.expr)
    }

    /// The fraction of a percentile.
    fn share(&self, fraction: &Expr) -> Option<f64> {
        let fraction = self.constant(fraction).filter(|fraction| fraction.data_type().is_numeric())?;
        match convert_value(&fraction, &DataType::Float64) {
            Ok(ScalarValue::Float64(Some(share @ 0.0..=1.0))) => Some(share),
            _ => None,
        }
    }

    /// The metric of a call, and the type of its values.
    fn unfiltered(&self, call: &AggregateFunction) -> Translated<(Metric, Option<ColumnType>)> {
        let (name, distinct) = (call.func.name(), call.params.distinct);
        let unknown = || format!("the engine keeps no state for this use of {name}");
        let Some((first, rest)) = call.params.args.split_first() else { return Err(unknown()) };
        if name == "count" && !distinct && rest.is_empty() && self.constant(first).is_some_and(|one| !one.is_null()) {
            return Ok((Metric::count(), None));
        }
        if matches!(name, "first_value" | "last_value") {
            return Err(format!(
                "{name} can give NULL; use {}(column, {})",
                &name[..name.len() - 6],
                self.request.table.time
            ));
        }
        if let ("sum", false, Expr::Cast(cast)) = (name, distinct, first)
            && matches!(cast.field.data_type(), DataType::Decimal128(20.., 0))
            && let Some((column, ColumnType::Int64 | ColumnType::UInt64)) = self.column(&cast.expr)
        {
            return Ok((Metric::decimal_sum(column), None));
        }
        let sketch = Approximate::named(name);
        // These read every number as a float, as coercion makes DataFusion's do.
        let reads_floats = matches!(name, "var" | "var_pop" | "stddev" | "stddev_pop" | "median" | "percentile_cont")
            || sketch.is_some_and(|sketch| sketch.reads_floats);
        let argument = match as_cast(first) {
            Some((number, DataType::Float64)) if reads_floats && self.column(number).is_some() => number,
            _ => first,
        };
        let takes_any_digits =
            reads_floats || (!distinct && matches!(name, "count" | "sum" | "avg" | "min" | "max" | "any_value"));
        let (column, of, images) = match self.column(argument) {
            Some((name, of)) => (col(&name), of, self.request.table.find_column(&name).and_then(|it| it.hll_precision)),
            None => {
                let (value, checked) = self.computed(argument).map_err(|reason| format!("{}: {reason}", unknown()))?;
                // Computed bytes may be sketches, which only DataFusion can tell.
                let is_long = checked.is_wide || matches!(value.of, DataType::Decimal128(19.., _) | DataType::Binary);
                if is_long && !takes_any_digits {
                    return Err(format!(
                        "{}: cast {} to a DECIMAL of at most 18 digits",
                        unknown(),
                        as_written(argument)
                    ));
                }
                let of = stored_type(&value.of);
                (if matches!(name, "sum" | "increase") { value.in_own_kind() } else { value.expr }, of, None)
            }
        };
        if let Some(sketch) = sketch.filter(|_| !reads_floats || (of.is_number() && !distinct)) {
            let constants = rest.iter().map(|expr| self.constant(expr)).collect::<Option<_>>().ok_or_else(unknown)?;
            let metric = (sketch.metric)(column, &Arguments { of, images, constants });
            return Ok((metric.map_err(|error| crate::Error::from(error).to_string())?, Some(of)));
        }
        let metric = match (name, rest) {
            ("count", []) if distinct => Metric::count_distinct(column),
            ("count", []) => Metric::count_values(column),
            ("min", []) => Metric::min(column),
            ("max", []) => Metric::max(column),
            ("bool_and", []) if of == ColumnType::Boolean => Metric::min(column),
            ("bool_or", []) if of == ColumnType::Boolean => Metric::max(column),
            ("first", [time]) if self.is_time(time) => Metric::first(column),
            ("last", [time]) if self.is_time(time) => Metric::last(column),
            ("any_value", []) => Metric::any_value(column),
            ("first", [by]) => Metric::arg_min(column, self.compared(by).ok_or_else(unknown)?),
            ("last", [by]) => Metric::arg_max(column, self.compared(by).ok_or_else(unknown)?),
            _ if distinct || of == ColumnType::Json => return Err(unknown()),
            ("mode", []) => Metric::mode(column),
            ("percentile_disc", [share]) => Metric::percentile_disc(column, self.share(share).ok_or_else(unknown)?),
            _ if !of.is_number() => return Err(unknown()),
            ("median", []) => Metric::median(column),
            ("percentile_cont", [share]) => Metric::percentile_cont(column, self.share(share).ok_or_else(unknown)?),
            ("increase", [time]) if self.is_time(time) => Metric::increase(column),
            ("rate", [time]) if self.is_time(time) => Metric::rate(column),
            ("time_weighted_avg", [time]) if self.is_time(time) => Metric::time_weighted_avg(column),
            _ if follows_series(name) => return Err("its second argument must be the table's time column".into()),
            ("sum", []) => Metric::sum(column),
            ("avg", []) => Metric::avg(column),
            ("var", []) => Metric::variance(column),
            ("var_pop", []) => Metric::variance_pop(column),
            ("stddev", []) => Metric::stddev(column),
            ("stddev_pop", []) => Metric::stddev_pop(column),
            _ => return Err(unknown()),
        };
        Ok((metric, Some(of)))
    }
}
