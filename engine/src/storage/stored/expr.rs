//! Expressions, as the manifest holds them.

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::Stored;
use super::definition::{ColumnType, Filter, Grain, Value};
use crate::define::expr;
use crate::error::Result;

/// A column is just its name, as in format 1.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Expr {
    Column(String),
    Computed(Box<Form>),
}

stored_enum! {
    Form for expr::Form {
        Literal(value: Value),
        Call(operation: Operation, arguments: Vec<Expr>),
        Case(branches: Vec<Branch>, otherwise: Expr),
        Condition(condition: Filter),
    }
}

stored_struct! {
    Branch for expr::Branch {
        when: Filter,
        then: Expr,
    }
}

stored_enum! {
    Operation for furldb_codecs::expression::Operation {
        Arithmetic(operator: Operator),
        Negate,
        Abs,
        Round(rounding: Rounding),
        WidthBucket,
        Cast(to: ColumnType),
        FitBits(bits: u8),
        Shorten,
        Coalesce,
        NullIf,
        Least,
        Greatest,
        Compare,
        Part(part: Part),
        Bucket(grain: Grain),
        WallClock,
        Lower,
        Upper,
        Length,
        Substring,
        SplitPart,
        Concat,
        MatchedPart,
        Json(operation: JsonOperation),
    }
}

stored_enum! {
    JsonOperation for furldb_codecs::expression::JsonOperation {
        Get,
        Step,
        Text,
        Type,
        HasKey,
        Contains,
        SortKey,
    }
}

stored_enum! {
    Operator for furldb_codecs::number::Operator {
        Add,
        Subtract,
        Multiply,
        Divide,
        Modulo,
    }
}

stored_enum! {
    Rounding for furldb_codecs::number::Rounding {
        Nearest,
        TowardZero,
        Down,
        Up,
    }
}

stored_enum! {
    Part for furldb_codecs::calendar::Part {
        Millennium,
        Century,
        Decade,
        Year,
        IsoYear,
        Quarter,
        Month,
        Week,
        Day,
        DayOfWeek,
        IsoDayOfWeek,
        DayOfYear,
        Hour,
        Minute,
        Second,
        Milliseconds,
        Microseconds,
        Epoch,
    }
}

impl Stored for Expr {
    type Live = expr::Expr;

    fn store(live: &expr::Expr) -> Result<Self> {
        match live.as_column() {
            Some(name) => Ok(Self::Column(name.into())),
            None => Ok(Self::Computed(Box::new(Form::store(live.form())?))),
        }
    }

    fn load(self) -> Result<expr::Expr> {
        match self {
            Self::Column(name) => Ok(expr::col(name)),
            Self::Computed(form) => Form::load(*form).map(expr::Expr::new),
        }
    }
}

/// Serde's own way with untagged enums cannot read the 128-bit units of a decimal.
impl<'de> Deserialize<'de> for Expr {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NameOrForm;

        impl<'de> Visitor<'de> for NameOrForm {
            type Value = Expr;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a column's name or an expression")
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<Expr, E> {
                Ok(Expr::Column(name.into()))
            }

            fn visit_map<A: MapAccess<'de>>(self, form: A) -> Result<Expr, A::Error> {
                Deserialize::deserialize(MapAccessDeserializer::new(form)).map(Expr::Computed)
            }
        }

        deserializer.deserialize_any(NameOrForm)
    }
}
