//! SQL's types, as Arrow holds them.

use datafusion::arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use datafusion::logical_expr::binary::comparison_coercion;
use furldb::ColumnType;
use furldb::plumbing::arrow_type;

use super::decimal::MOST_DIGITS;

pub(crate) const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
/// A reading of a clock, in no zone.
pub(crate) const READING: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub(crate) const TIME_OF_DAY: DataType = DataType::Time64(TimeUnit::Microsecond);

pub(crate) const UUID: DataType = DataType::FixedSizeBinary(16);

/// An instant that is shown in `zone`.
pub(crate) fn instant_in(zone: &str) -> DataType {
    if super::clock::is_utc(zone) {
        return arrow_type(ColumnType::Timestamp);
    }
    DataType::Timestamp(TimeUnit::Microsecond, Some(zone.into()))
}

/// The zone that an instant of this type is shown in.
pub(crate) fn zone_of(data_type: &DataType) -> Option<&str> {
    if let DataType::Timestamp(_, zone) = data_type { zone.as_deref() } else { None }
}

/// What types have in common that convert among each other without a change of meaning.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Null,
    Boolean,
    Integer,
    Decimal,
    Float,
    Text,
    Bytes,
    Date,
    Timestamp,
    TimeOfDay,
    Interval,
    Json,
    Uuid,
    Other,
}

impl Kind {
    pub fn of(data_type: &DataType) -> Self {
        use DataType::*;
        match data_type {
            Dictionary(_, values) => Self::of(values),
            Null => Self::Null,
            Boolean => Self::Boolean,
            Utf8 | LargeUtf8 | Utf8View => Self::Text,
            FixedSizeBinary(16) => Self::Uuid,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Bytes,
            Date32 | Date64 => Self::Date,
            Timestamp(..) => Self::Timestamp,
            Time32(_) | Time64(_) => Self::TimeOfDay,
            Interval(_) | Duration(_) => Self::Interval,
            Struct(_) if super::json::is_json(data_type) => Self::Json,
            _ if data_type.is_integer() => Self::Integer,
            _ if data_type.is_decimal() => Self::Decimal,
            _ if data_type.is_floating() => Self::Float,
            _ => Self::Other,
        }
    }

    pub fn is_exact(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal)
    }

    pub fn is_number(self) -> bool {
        self.is_exact() || self == Self::Float
    }
}

/// The type of a dictionary's values, or any other type as it is.
pub(crate) fn unpacked(data_type: &DataType) -> &DataType {
    if let DataType::Dictionary(_, values) = data_type { values } else { data_type }
}

/// How many digits a type of exact numbers has before and after the point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Digits {
    pub whole: u8,
    pub scale: u8,
}

impl Digits {
    pub fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        let whole = match *unpacked(data_type) {
            Int8 | UInt8 => 3,
            Int16 | UInt16 => 5,
            Int32 | UInt32 => 10,
            Int64 => 19,
            UInt64 => 20,
            Decimal32(precision, scale)
            | Decimal64(precision, scale)
            | Decimal128(precision, scale)
            | Decimal256(precision, scale) => {
                return Some(Self { whole: precision.saturating_add_signed(-scale), scale: scale.max(0) as u8 });
            }
            _ => return None,
        };
        Some(Self { whole, scale: 0 })
    }

    /// The fewest digits that hold the values of both.
    pub fn union(self, other: Self) -> Self {
        Self { whole: self.whole.max(other.whole), scale: self.scale.max(other.scale) }
    }

    /// The decimal type with these digits. Past 38 it has fewer before the point, so that large values fail.
    pub fn decimal(self) -> DataType {
        let precision = self.whole.saturating_add(self.scale).clamp(1, MOST_DIGITS);
        DataType::Decimal128(precision, self.scale.min(MOST_DIGITS) as i8)
    }
}

/// The type that values of all these types are brought to where they stand side by side, as in `CASE` or `UNION`.
pub(crate) fn common_type(types: &[DataType]) -> Option<DataType> {
    // Texts come last, so that they meet the type that all the others have.
    let (texts, others): (Vec<_>, Vec<_>) = types.iter().partition(|of| Kind::of(of) == Kind::Text);
    others.into_iter().chain(texts).try_fold(DataType::Null, |common, next| common_of_two(&common, next))
}

/// The type in which values of these types are compared. Unlike the [`common_type`] it holds every exact number.
pub(crate) fn comparison_type(types: &[DataType]) -> Option<DataType> {
    let common = common_type(types)?;
    match types.iter().filter_map(Digits::of).reduce(Digits::union) {
        Some(Digits { whole, scale }) if common.is_decimal() && whole + scale > MOST_DIGITS => {
            Some(DataType::Decimal256((whole + scale).min(2 * MOST_DIGITS), scale as i8))
        }
        _ => Some(common),
    }
}

fn common_of_two(left: &DataType, right: &DataType) -> Option<DataType> {
    use DataType::{Float32, Float64, Timestamp};
    Some(match (Kind::of(left), Kind::of(right)) {
        _ if left == right => left.clone(),
        (Kind::Null, _) => right.clone(),
        (_, Kind::Null) => left.clone(),
        (Kind::Text, Kind::Text) | (Kind::Integer, Kind::Integer) => comparison_coercion(left, right)?,
        // The text may have any digits, which those of the decimal would cut.
        (Kind::Text, Kind::Decimal) | (Kind::Decimal, Kind::Text) => Float64,
        (Kind::Text, _) => unpacked(right).clone(),
        (_, Kind::Text) => unpacked(left).clone(),
        (one, other) if one.is_exact() && other.is_exact() => Digits::of(left)?.union(Digits::of(right)?).decimal(),
        (Kind::Float, Kind::Float) if ![left, right].contains(&&Float64) => Float32,
        (one, other) if one.is_number() && other.is_number() => Float64,
        (Kind::Timestamp | Kind::Date, Kind::Timestamp) | (Kind::Timestamp, Kind::Date) => {
            let has_nanos = [left, right].iter().any(|side| matches!(side, Timestamp(TimeUnit::Nanosecond, _)));
            let unit = if has_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
            Timestamp(unit, zone_of(left).or(zone_of(right)).map(Into::into))
        }
        (Kind::Interval, Kind::Interval) => INTERVAL,
        _ => comparison_coercion(left, right)?,
    })
}

/// A type as SQL spells it, for an error.
pub(crate) fn type_name(data_type: &DataType) -> String {
    use DataType::*;
    let name = match (Kind::of(data_type), unpacked(data_type)) {
        (_, Int8) => "TINYINT",
        (_, Int16) => "SMALLINT",
        (_, Int32) => "INTEGER",
        (_, Int64) => "BIGINT",
        (_, UInt8) => "TINYINT UNSIGNED",
        (_, UInt16) => "SMALLINT UNSIGNED",
        (_, UInt32) => "INTEGER UNSIGNED",
        (Kind::Integer, _) => "BIGINT UNSIGNED",
        (_, Decimal128(precision, scale)) => return format!("DECIMAL({precision}, {scale})"),
        (Kind::Decimal, _) => "DECIMAL",
        (_, Float64) => "DOUBLE",
        (Kind::Float, _) => "REAL",
        (Kind::Null, _) => "NULL",
        (Kind::Boolean, _) => "BOOLEAN",
        (Kind::Text, _) => "VARCHAR",
        (Kind::Bytes, _) => "BYTEA",
        (Kind::Date, _) => "DATE",
        (Kind::Timestamp, _) => "TIMESTAMP",
        (Kind::TimeOfDay, _) => "TIME",
        (Kind::Interval, _) => "INTERVAL",
        (Kind::Json, _) => "JSONB",
        (Kind::Uuid, _) => "UUID",
        (_, List(item) | LargeList(item) | FixedSizeList(item, _)) => {
            return format!("{}[]", type_name(item.data_type()));
        }
        (_, Map(..)) => "MAP",
        (Kind::Other, _) => "STRUCT",
    };
    name.into()
}
