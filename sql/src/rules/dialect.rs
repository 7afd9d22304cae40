//! The types that casts name.

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::error::Result;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::sql::sqlparser::ast::{self, ExactNumberInfo, TimezoneInfo};

use crate::error::refuse;
use crate::value::types::{TIME_OF_DAY, instant_in, zone_of};

#[derive(Debug)]
pub(crate) struct Types {
    /// The zone that a `TIMESTAMPTZ` is shown in.
    pub zone: String,
}

impl TypePlanner for Types {
    fn plan_type_field(&self, sql_type: &ast::DataType) -> Result<Option<FieldRef>> {
        use ast::DataType::*;
        let data_type = match sql_type {
            Timestamp(digits, zoned) => {
                // Microseconds reach every year that a table can hold.
                let unit = match digits {
                    Some(0) => TimeUnit::Second,
                    Some(3) => TimeUnit::Millisecond,
                    None | Some(6..) => TimeUnit::Microsecond,
                    Some(_) => refuse!("a TIMESTAMP has 0, 3 or 6 digits after the point; use date_trunc for others"),
                };
                let is_instant = matches!(zoned, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone);
                DataType::Timestamp(unit, zone_of(&instant_in(&self.zone)).filter(|_| is_instant).map(Into::into))
            }
            Time(None, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => TIME_OF_DAY,
            Float(ExactNumberInfo::None | ExactNumberInfo::Precision(25..=53)) => DataType::Float64,
            Numeric(ExactNumberInfo::PrecisionAndScale(_, ..0))
            | Decimal(ExactNumberInfo::PrecisionAndScale(_, ..0)) => {
                refuse!("a DECIMAL has no negative scale; to drop whole digits, write round(x, -2)")
            }
            UBigInt | UInt64 => DataType::UInt64,
            CharacterVarying(None) => DataType::Utf8,
            JSON | JSONB => crate::value::json::json_type(),
            Uuid => crate::value::types::UUID,
            Blob(_) => DataType::Binary,
            _ => return Ok(None),
        };
        Ok(Some(Field::new("", data_type, true).into()))
    }
}
