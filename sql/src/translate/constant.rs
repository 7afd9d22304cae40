//! Literals.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::logical_expr::Expr;
use datafusion::scalar::ScalarValue;
use furldb::Value;

use super::Scope;
use crate::functions::convert_value;

impl Scope<'_> {
    /// The value of an expression that is the same for every row.
    pub(super) fn constant(&self, expr: &Expr) -> Option<ScalarValue> {
        match expr {
            Expr::Literal(value, _) => Some(value.clone()),
            Expr::Alias(alias) => self.constant(&alias.expr),
            Expr::Column(_) => None,
            // `TIMESTAMP '...'` is too common to leave to the general and slower way.
            Expr::Cast(cast)
                if let Expr::Literal(text @ ScalarValue::Utf8(_), _) = &*cast.expr
                    && matches!(cast.field.data_type(), DataType::Timestamp(TimeUnit::Microsecond, _)) =>
            {
                convert_value(text, cast.field.data_type()).ok()
            }
            _ if expr.any_column_refs() => None,
            _ => self.unanalysed?.0.constant(expr),
        }
    }

    pub(super) fn text(&self, expr: &Expr) -> Option<String> {
        Some(self.constant(expr)?.try_as_str()??.into())
    }
}

/// A scalar as the engine takes it. There is none for a time that is not a whole microsecond.
pub(crate) fn value_of(scalar: &ScalarValue) -> Option<Value> {
    use ScalarValue::*;
    Some(match *scalar {
        _ if scalar.is_null() => Value::Null,
        Boolean(value) => value.into(),
        Int8(value) => value.into(),
        Int16(value) => value.into(),
        Int32(value) => value.into(),
        Int64(value) => value.into(),
        UInt8(value) => value.into(),
        UInt16(value) => value.into(),
        UInt32(value) => value.into(),
        UInt64(value) => value.into(),
        Float32(value) => value.into(),
        Float64(value) => value.into(),
        Decimal128(units, _, scale) => Value::Decimal { units: units?, scale: scale.try_into().ok()? },
        Utf8(ref text) | Utf8View(ref text) | LargeUtf8(ref text) => text.clone().into(),
        Binary(ref bytes) | BinaryView(ref bytes) | LargeBinary(ref bytes) | FixedSizeBinary(_, ref bytes) => {
            bytes.clone().into()
        }
        Date32(days) => Value::Timestamp(i64::from(days?).checked_mul(86_400_000_000)?),
        TimestampSecond(time, _) => Value::Timestamp(time?.checked_mul(1_000_000)?),
        TimestampMillisecond(time, _) => Value::Timestamp(time?.checked_mul(1_000)?),
        TimestampMicrosecond(time, _) => Value::Timestamp(time?),
        TimestampNanosecond(time, _) => Value::Timestamp(time.filter(|time| time % 1_000 == 0)? / 1_000),
        _ => return None,
    })
}
