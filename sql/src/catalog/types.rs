//! PostgreSQL's types, and which of them each of furl's is shown as.

use datafusion::arrow::datatypes::{DataType, Field};
use furldb::plumbing::is_json_field;

use crate::value::json::json_type;
use crate::value::types::{INTERVAL, Kind, READING, TIME_OF_DAY, UUID, instant_in, unpacked, zone_of};

/// A type of PostgreSQL's that is no array.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BaseType {
    /// Its number.
    pub oid: u32,
    /// That of its arrays.
    pub array_oid: u32,
    /// Its name in `pg_type`.
    pub name: &'static str,
    /// Its name in SQL.
    pub sql_name: &'static str,
    /// The bytes of a value, or -1 if they vary.
    pub length: i16,
}

const fn base(oid: u32, array_oid: u32, name: &'static str, sql_name: &'static str, length: i16) -> BaseType {
    BaseType { oid, array_oid, name, sql_name, length }
}

pub(super) static BASE_TYPES: [BaseType; 21] = [
    base(25, 1009, "text", "text", -1),
    base(16, 1000, "bool", "boolean", 1),
    base(17, 1001, "bytea", "bytea", -1),
    base(20, 1016, "int8", "bigint", 8),
    base(21, 1005, "int2", "smallint", 2),
    base(23, 1007, "int4", "integer", 4),
    base(700, 1021, "float4", "real", 4),
    base(701, 1022, "float8", "double precision", 8),
    base(1700, 1231, "numeric", "numeric", -1),
    base(1082, 1182, "date", "date", 4),
    base(1083, 1183, "time", "time without time zone", 8),
    base(1114, 1115, "timestamp", "timestamp without time zone", 8),
    base(1184, 1185, "timestamptz", "timestamp with time zone", 8),
    base(1186, 1187, "interval", "interval", 16),
    base(2950, 2951, "uuid", "uuid", 16),
    base(3802, 3807, "jsonb", "jsonb", -1),
    // Only parameters have these.
    base(114, 199, "json", "json", -1),
    base(19, 1003, "name", "name", 64),
    base(26, 1028, "oid", "oid", 4),
    base(1042, 1014, "bpchar", "character", -1),
    base(1043, 1015, "varchar", "character varying", -1),
];

/// A type as PostgreSQL's protocol and catalog have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PostgresType {
    /// Itself, or the type of its items.
    pub base: &'static BaseType,
    /// Whether it is an array.
    pub is_array: bool,
    /// The digits of a `numeric` as PostgreSQL packs them, or -1.
    pub modifier: i32,
}

impl PostgresType {
    /// The type that a column is shown as. What PostgreSQL has none for is text.
    pub fn of(field: &Field) -> Self {
        use DataType::*;
        let of = unpacked(field.data_type());
        let name = match (Kind::of(of), of) {
            (_, List(item)) if !item.data_type().is_nested() || Kind::of(item.data_type()) == Kind::Json => {
                return Self { is_array: true, ..Self::of(item) };
            }
            (kind, _) if kind == Kind::Json || is_json_field(field) => "jsonb",
            (Kind::Boolean, _) => "bool",
            (Kind::Bytes, _) => "bytea",
            (_, Int8 | UInt8 | Int16) => "int2",
            (_, UInt16 | Int32) => "int4",
            (_, UInt32 | Int64) => "int8",
            (Kind::Integer | Kind::Decimal, _) => "numeric",
            (_, Float64) => "float8",
            (Kind::Float, _) => "float4",
            (Kind::Date, _) => "date",
            (Kind::TimeOfDay, _) => "time",
            (Kind::Timestamp, _) if zone_of(of).is_some() => "timestamptz",
            (Kind::Timestamp, _) => "timestamp",
            (Kind::Interval, _) => "interval",
            (Kind::Uuid, _) => "uuid",
            _ => "text",
        };
        let packed = |precision: u8, scale: i8| (i32::from(precision) << 16 | i32::from(scale)) + 4;
        let modifier = match *of {
            Decimal128(precision, scale @ 0..) => packed(precision, scale),
            UInt64 => packed(20, 0),
            _ => -1,
        };
        Self {
            base: BASE_TYPES.iter().find(|base| base.name == name).unwrap_or(&BASE_TYPES[0]),
            is_array: false,
            modifier,
        }
    }

    /// The type with this number, if furl has it.
    pub fn with_oid(oid: u32) -> Option<Self> {
        let base = BASE_TYPES.iter().find(|base| base.oid == oid || base.array_oid == oid)?;
        Some(Self { base, is_array: base.array_oid == oid, modifier: -1 })
    }

    /// Its number.
    pub fn oid(self) -> u32 {
        if self.is_array { self.base.array_oid } else { self.base.oid }
    }

    /// The type of its items, or itself.
    #[must_use]
    pub fn item(self) -> Self {
        Self { is_array: false, ..self }
    }

    /// The type that statements have for its values. That of `numeric` stands for any digits.
    pub fn data_type(self) -> DataType {
        let of = match self.base.name {
            "bool" => DataType::Boolean,
            "bytea" => DataType::Binary,
            "int2" => DataType::Int16,
            "int4" => DataType::Int32,
            "int8" | "oid" => DataType::Int64,
            "float4" => DataType::Float32,
            "float8" => DataType::Float64,
            "numeric" => DataType::Decimal128(38, 0),
            "date" => DataType::Date32,
            "time" => TIME_OF_DAY,
            "timestamp" => READING,
            "timestamptz" => instant_in("UTC"),
            "interval" => INTERVAL,
            "uuid" => UUID,
            "json" | "jsonb" => json_type(),
            _ => DataType::Utf8,
        };
        if self.is_array { DataType::new_list(of, true) } else { of }
    }

    /// The precision and the scale of a `numeric`, if it has them.
    pub(super) fn digits(self) -> Option<(i32, i32)> {
        (self.base.name == "numeric" && self.modifier >= 4)
            .then(|| ((self.modifier - 4) >> 16, (self.modifier - 4) & 0xffff))
    }

    /// As `format_type` gives it.
    pub(crate) fn sql_name(self) -> String {
        let digits = self.digits().map(|(precision, scale)| format!("({precision},{scale})")).unwrap_or_default();
        format!("{}{digits}{}", self.base.sql_name, if self.is_array { "[]" } else { "" })
    }
}
