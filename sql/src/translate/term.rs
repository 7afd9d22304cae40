//! Columns, time buckets and other values of a row.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::Column;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::ScalarFunction;
use furldb::plumbing::calendar::Buckets;
use furldb::{ColumnType, Grain};

use super::{Scope, Term, Translated};
use crate::functions::{as_cast, bin_grain, convert_value, is_time_bucket, keeps_values, time_buckets};
use crate::rules::scalar::as_written;
use crate::value::clock::is_utc;
use crate::value::json::planned_type;
use crate::value::types::{instant_in, zone_of};

impl Scope<'_> {
    /// The output that an expression names, or the value that it makes of a row.
    pub fn term(&self, expr: &Expr) -> Translated<Term> {
        match self.plain_term(expr) {
            Some(term) => Ok(term),
            None if !expr.any_column_refs() => Err(format!("{} is a constant", as_written(expr))),
            None => self.computed(expr).map(|(value, _)| Term::Computed(value.expr, value.of)),
        }
    }

    /// Whether an expression is a term that fails for no row.
    pub fn is_safe_term(&self, expr: &Expr) -> bool {
        let is_safe = || expr.any_column_refs() && self.computed(expr).is_ok_and(|(_, checked)| !checked.can_fail);
        self.plain_term(expr).is_some() || is_safe()
    }

    /// The output that an expression names, or the bucket that it makes of the time.
    pub(super) fn plain_term(&self, expr: &Expr) -> Option<Term> {
        match (expr, as_cast(expr)) {
            (Expr::Alias(alias), _) => self.plain_term(&alias.expr),
            (Expr::Column(column), _) => self.place_of(column).map(|at| self.request.outputs[at].clone()),
            (_, Some((time, DataType::Date32))) => {
                let in_utc = self.days_of(time).filter(|days| days.zone().is_none());
                in_utc.map(|days| Term::Bucket(days, DataType::Date32))
            }
            (_, Some((number @ Expr::Column(_), DataType::Int64))) => {
                self.plain_term(number).filter(|term| *term == Term::RowNumber)
            }
            // The same instants, shown in another zone.
            (_, Some((time @ Expr::Column(_), DataType::Timestamp(TimeUnit::Microsecond, Some(_))))) => {
                self.zone_of(time).and_then(|_| self.plain_term(time))
            }
            (Expr::ScalarFunction(call), _) => self.bucket(call),
            _ => None,
        }
    }

    pub(super) fn place_of(&self, column: &Column) -> Option<usize> {
        // A scan's filters come with a qualifier that its provider does not know.
        let by_name = || self.schema.index_of_column_by_name(None, &column.name);
        self.schema.maybe_index_of_column(column).or_else(by_name)
    }

    /// The zone that a column of instants, or a cast to them, is shown in.
    pub(crate) fn zone_of<'e>(&'e self, time: &'e Expr) -> Option<&'e str> {
        zone_of(match time {
            Expr::Column(column) => self.schema.field(self.place_of(column)?).data_type(),
            Expr::Cast(cast) => cast.field.data_type(),
            _ => return None,
        })
    }

    /// The days that the table's time has as dates, in the zone that `time` shows it in.
    pub(super) fn days_of(&self, time: &Expr) -> Option<Buckets> {
        let zone = self.zone_of(time).filter(|_| self.is_time(self.without_casts(time)))?;
        Buckets::new(Grain::Day, Some(zone).filter(|zone| !is_utc(zone))).ok()
    }

    /// Whether an expression is the table's time column.
    pub(super) fn is_time(&self, expr: &Expr) -> bool {
        matches!(expr, Expr::Column(_))
            && matches!(self.plain_term(expr), Some(Term::Column(name)) if name == self.request.table.time)
    }

    /// The name and type of the table's column that an expression is.
    pub(super) fn column(&self, expr: &Expr) -> Option<(String, ColumnType)> {
        let Term::Column(name) = self.plain_term(expr)? else { return None };
        let of = self.request.table.find_column(&name)?.column_type.held_as();
        Some((name, of))
    }

    fn bucket(&self, call: &ScalarFunction) -> Option<Term> {
        let [length, time, last @ ..] = &call.args[..] else { return None };
        let shown_in = self.zone_of(time).filter(|_| self.is_time(self.without_casts(time)))?;
        let data_type = instant_in(shown_in);
        if is_time_bucket(call) {
            let options = last.iter().map(|option| self.constant(option)).collect::<Option<Vec<_>>>()?;
            let buckets = time_buckets(&self.constant(length)?, &options, &data_type).ok()??;
            return Some(Term::Bucket(buckets, data_type));
        }
        let (grain, zone) = match (call.name(), last) {
            ("date_trunc", []) => (self.text(length)?.parse().ok()?, shown_in.into()),
            ("date_trunc", [zone]) => (self.text(length)?.parse().ok()?, self.text(zone)?),
            ("date_bin", []) => (bin_grain(&self.constant(length)?, None)?, "UTC".into()),
            ("date_bin", [origin]) => {
                let origin = self.constant(origin).filter(|origin| !origin.data_type().is_numeric())?;
                (bin_grain(&self.constant(length)?, Some(&convert_value(&origin, &data_type).ok()?))?, "UTC".into())
            }
            _ => return None,
        };
        Some(Term::Bucket(Buckets::new(grain, Some(&*zone).filter(|zone| !is_utc(zone))).ok()?, data_type))
    }

    /// The type of a term that is no aggregate.
    pub(super) fn type_of(&self, term: &Term) -> Option<DataType> {
        match term {
            Term::Column(name) => Some(planned_type(self.request.table.find_column(name)?.column_type)),
            Term::Bucket(_, data_type) | Term::Computed(_, data_type) => Some(data_type.clone()),
            Term::Metric(..) | Term::OfRow(_) | Term::RowNumber => None,
        }
    }

    /// An expression without the casts around it that change no value.
    pub(super) fn without_casts<'e>(&self, expr: &'e Expr) -> &'e Expr {
        let Expr::Cast(cast) = expr else { return expr };
        let inner = self.without_casts(&cast.expr);
        let Some(from) = self.plain_term(inner).and_then(|term| self.type_of(&term)) else { return expr };
        // A time that is cast to no zone is a reading of the clock in its own.
        let drops_zone = zone_of(&from).is_some() && zone_of(cast.field.data_type()).is_none();
        if keeps_values(&from, cast.field.data_type()) && !drops_zone { inner } else { expr }
    }
}
