//! The values of parameters.

use bytes::{Buf, Bytes};
use datafusion::arrow::datatypes::IntervalMonthDayNano;
use datafusion::scalar::ScalarValue;
use furldb_sql::Parameter;
use furldb_sql::catalog::PostgresType;
use furldb_sql::output::postgres_texts;

use super::{EPOCH_DAYS, EPOCH_MICROS, JSONB_VERSION, numeric};
use crate::error::{Result, refusal};
use crate::messages::{utf8, value};

/// No time is further from 2000 than this. Infinity is.
const MOST_DAYS: i32 = 10_000 * 366;

/// A type that furl does not have is read as text, if it is sent as that.
pub(crate) fn parameter(bytes: Option<Bytes>, oid: u32, is_binary: bool) -> Result<Parameter> {
    let of = PostgresType::with_oid(oid);
    let text = match (bytes, of) {
        (None, _) => None,
        (Some(bytes), _) if !is_binary => Some(utf8(&bytes)?),
        (Some(bytes), Some(of)) => Some(text_of(bytes, of)?),
        (Some(_), None) => {
            return refusal("0A000", format!("furl has no type with the number {oid}; send the value as text"));
        }
    };
    Ok(Parameter::written(text, of.map_or(datafusion::arrow::datatypes::DataType::Utf8, PostgresType::data_type)))
}

fn text_of(mut bytes: Bytes, of: PostgresType) -> Result<String> {
    let text = if of.is_array { array_text(&mut bytes, of.item())? } else { plain_text(&mut bytes, of)? };
    if bytes.is_empty() {
        Ok(text)
    } else {
        refusal("22P03", format!("a value is too long for the type {}", of.base.sql_name))
    }
}

fn array_text(bytes: &mut Bytes, item: PostgresType) -> Result<String> {
    let dimensions = bytes.try_get_i32()?;
    let _flags_and_type = bytes.try_get_u64()?;
    let count = match dimensions {
        0 => 0,
        1 => bytes.try_get_u64()? >> 32,
        _ => return refusal("0A000", "furl takes only arrays of one dimension as parameters"),
    };
    let next = |_| match value(bytes)? {
        Some(bytes) => Ok(format!("\"{}\"", text_of(bytes, item)?.replace('\\', r"\\").replace('"', "\\\""))),
        None => Ok("NULL".into()),
    };
    Ok(format!("{{{}}}", (0..count).map(next).collect::<Result<Vec<_>>>()?.join(",")))
}

fn in_range<T>(value: Option<T>) -> Result<T> {
    value.map_or_else(|| refusal("22008", "a time or an interval is out of range"), Ok)
}

fn plain_text(bytes: &mut Bytes, of: PostgresType) -> Result<String> {
    let typed = match of.base.name {
        "int2" => return Ok(bytes.try_get_i16()?.to_string()),
        "int4" => return Ok(bytes.try_get_i32()?.to_string()),
        "int8" => return Ok(bytes.try_get_i64()?.to_string()),
        "oid" => return Ok(bytes.try_get_u32()?.to_string()),
        "bool" => return Ok((bytes.try_get_u8()? != 0).to_string()),
        "uuid" => return Ok(format!("{:032x}", bytes.try_get_u128()?)),
        "numeric" => return numeric::read(bytes),
        "jsonb" if bytes.try_get_u8()? != JSONB_VERSION => return refusal("22P03", "a jsonb has an unknown version"),
        "float4" => ScalarValue::from(bytes.try_get_f32()?),
        "float8" => ScalarValue::from(bytes.try_get_f64()?),
        "bytea" => ScalarValue::Binary(Some(std::mem::take(bytes).into())),
        "time" => ScalarValue::Time64Microsecond(Some(bytes.try_get_i64()?)),
        "date" => {
            let days = bytes.try_get_i32()?;
            ScalarValue::Date32(Some(in_range((-MOST_DAYS..MOST_DAYS).contains(&days).then(|| days + EPOCH_DAYS))?))
        }
        name @ ("timestamp" | "timestamptz") => {
            let micros = bytes.try_get_i64()?;
            let micros = in_range(((micros / 86_400_000_000).abs() < MOST_DAYS.into()).then(|| micros + EPOCH_MICROS))?;
            ScalarValue::TimestampMicrosecond(Some(micros), (name == "timestamptz").then(|| "+00:00".into()))
        }
        "interval" => {
            let nanoseconds = in_range(bytes.try_get_i64()?.checked_mul(1_000))?;
            let days = bytes.try_get_i32()?;
            ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano {
                months: bytes.try_get_i32()?,
                days,
                nanoseconds,
            }))
        }
        _ => return utf8(&std::mem::take(bytes)),
    };
    Ok(postgres_texts(&typed.to_array()?)?.value(0).into())
}
