//! Columns and time buckets.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::ScalarFunction;
use furldb::calendar::Buckets;
use furldb::{ColumnType, Grain, arrow_type};

use super::{Scope, Term, Translated};
use crate::functions::{bin_grain, is_utc};

impl Scope<'_> {
    /// The output that an expression names, or the bucket that it makes of the time.
    pub fn term(&self, expr: &Expr) -> Translated<Term> {
        let term = match expr {
            Expr::Alias(alias) => return self.term(&alias.expr),
            Expr::Column(column) => {
                // A scan's filters come with a qualifier that its provider does not know.
                let by_name = || self.schema.index_of_column_by_name(None, &column.name);
                self.schema.maybe_index_of_column(column).or_else(by_name).map(|at| self.request.outputs[at].clone())
            }
            Expr::Cast(cast) if *cast.field.data_type() == DataType::Date32 && self.is_time(&cast.expr) => {
                Buckets::new(Grain::Day, None).ok().map(|days| Term::Bucket(days, DataType::Date32))
            }
            Expr::ScalarFunction(call) => self.bucket(call),
            _ => None,
        };
        term.ok_or_else(|| format!("{} is neither a column nor a bucket of the time", expr.human_display()))
    }

    /// Whether an expression is the table's time column.
    pub(super) fn is_time(&self, expr: &Expr) -> bool {
        matches!(expr, Expr::Column(_))
            && matches!(self.term(expr), Ok(Term::Column(name)) if name == self.request.table.time)
    }

    /// The name and type of the table's column that an expression is.
    pub(super) fn column(&self, expr: &Expr) -> Translated<(String, ColumnType)> {
        match self.term(expr) {
            Ok(Term::Column(name)) if let Some(column) = self.request.table.find_column(&name) => {
                Ok((name, column.column_type))
            }
            _ => Err(format!("{expr} is not a plain column")),
        }
    }

    fn bucket(&self, call: &ScalarFunction) -> Option<Term> {
        let [length, time, last @ ..] = &call.args[..] else { return None };
        let (time, shown_in) = match time {
            Expr::Cast(cast) => match cast.field.data_type() {
                DataType::Timestamp(TimeUnit::Microsecond | TimeUnit::Nanosecond, Some(zone)) => {
                    (self.without_casts(&cast.expr), Some(zone).filter(|zone| !is_utc(zone)))
                }
                _ => return None,
            },
            _ => (time, None),
        };
        let (grain, zone) = match (call.name(), last) {
            _ if !self.is_time(time) => return None,
            ("date_trunc", []) => (self.text(length)?.parse().ok()?, shown_in.map(|zone| zone.to_string())),
            ("date_trunc", [zone]) => (self.text(length)?.parse().ok()?, Some(self.text(zone)?)),
            ("date_bin", []) => (bin_grain(&self.constant(length)?, None)?, None),
            ("date_bin", [origin]) if shown_in.is_none() => {
                (bin_grain(&self.constant(length)?, Some(&self.constant(origin)?))?, None)
            }
            _ => return None,
        };
        let data_type = match shown_in {
            Some(zone) => DataType::Timestamp(TimeUnit::Microsecond, Some(zone.clone())),
            None => arrow_type(ColumnType::Timestamp),
        };
        Some(Term::Bucket(Buckets::new(grain, zone.as_deref().filter(|zone| !is_utc(zone))).ok()?, data_type))
    }

    /// The type of a term that is no aggregate.
    pub(super) fn type_of(&self, term: &Term) -> Option<DataType> {
        match term {
            Term::Column(name) => Some(arrow_type(self.request.table.find_column(name)?.column_type)),
            Term::Bucket(_, data_type) => Some(data_type.clone()),
            Term::Metric(..) => None,
        }
    }

    /// An expression without the casts around it that change no value.
    pub(super) fn without_casts<'e>(&self, expr: &'e Expr) -> &'e Expr {
        use DataType::*;
        let Expr::Cast(cast) = expr else { return expr };
        let inner = self.without_casts(&cast.expr);
        let Some(from) = self.term(inner).ok().and_then(|term| self.type_of(&term)) else { return expr };
        let digits = |precision: u8, scale: i8| i16::from(precision) - i16::from(scale);
        let keeps_values = match (&from, cast.field.data_type()) {
            (Utf8, Utf8View | LargeUtf8) | (Binary, BinaryView | LargeBinary) => true,
            (Int64 | UInt64, &Decimal128(precision, scale)) => scale >= 0 && digits(precision, scale) >= 20,
            (&Decimal128(had, from), &Decimal128(has, to)) => to >= from && digits(has, to) >= digits(had, from),
            // Dropping a zone and giving another moves the instant, so casts without one stay.
            (Timestamp(..), Timestamp(TimeUnit::Microsecond | TimeUnit::Nanosecond, zone)) => zone.is_some(),
            (from, to) => from == to,
        };
        if keeps_values { inner } else { expr }
    }
}
