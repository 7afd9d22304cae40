//! The functions of JSON values: their types, and what they give for one row.

use serde::{Deserialize, Serialize};

use super::{Function, Operation, Scalar, Typed};
use crate::ColumnType::{self, Boolean, Bytes, Int64, Json as JsonType, String};
use crate::json::{Json, Kind, Leaf};
use crate::{Error, Result};

/// A function of a JSON value, which is its first argument. A text there is read as JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum JsonOperation {
    /// `->`: the member with a key, or the element at a place.
    Get,
    /// One step of `#>`, which is a text for both.
    Step,
    /// The content of a string, NULL for `null`, and the text of any other value.
    Text,
    /// `jsonb_typeof`
    Type,
    /// `?`
    HasKey,
    /// `@>`
    Contains,
    /// Bytes that compare as the value does.
    SortKey,
}

impl From<JsonOperation> for Function {
    fn from(operation: JsonOperation) -> Self {
        Operation::Json(operation).into()
    }
}

impl JsonOperation {
    /// What messages call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Get => "the operator ->",
            Self::Step => "the operator #>",
            Self::Text => "the operator ->>",
            Self::Type => "jsonb_typeof",
            Self::HasKey => "the operator ?",
            Self::Contains => "the operator @>",
            Self::SortKey => "jsonb_sort_key",
        }
    }

    /// The type of its result.
    pub fn result_type(self) -> ColumnType {
        match self {
            Self::Get | Self::Step => JsonType,
            Self::Text | Self::Type => String,
            Self::HasKey | Self::Contains => Boolean,
            Self::SortKey => Bytes,
        }
    }

    /// What it gives for canonical text and its `other` argument, neither of which is NULL.
    pub fn apply<'a>(self, value: &'a [u8], other: &Scalar) -> Scalar<'a> {
        let value = Json(value);
        let found = |part: Option<Json<'a>>| part.map_or(Scalar::Null, |part| Scalar::Text(part.0.into()));
        match (self, other) {
            (Self::Get, Scalar::Text(key)) => found(value.member(key)),
            (Self::Get, place) => found(value.element(place.integer())),
            (Self::Step, step) => found(value.step(step.bytes())),
            (Self::Text, _) => value.text().map_or(Scalar::Null, Scalar::Text),
            (Self::Type, _) => Scalar::Text(value.type_name().as_bytes().into()),
            (Self::HasKey, key) => Scalar::Code(value.has_key(key.bytes()).into()),
            (Self::Contains, part) => Scalar::Code(value.contains(Json(part.bytes())).into()),
            (Self::SortKey, _) => Scalar::Text(value.sort_key().into()),
        }
    }
}

/// The canonical text of a value of a field.
pub(super) fn text_of_field(kind: Kind, value: &Scalar) -> Scalar<'static> {
    let leaf = if let Scalar::Text(text) = value { Leaf::Text(text) } else { Leaf::Code(value.integer()) };
    let mut text = Vec::new();
    kind.write(leaf, &mut text);
    Scalar::Text(text.into())
}

impl Typed {
    /// The value of a JSON column.
    pub fn document(column: Self) -> Self {
        Self::internal(Function::Document, vec![column], JsonType)
    }

    /// What it is compared and sorted by: itself, unless it is JSON.
    pub fn comparable(self) -> Self {
        if self.of == JsonType { Self::internal(JsonOperation::SortKey.into(), vec![self], Bytes) } else { self }
    }

    pub(super) fn of_json(mut operation: JsonOperation, arguments: Vec<Self>) -> Result<Self> {
        use JsonOperation::*;
        let takes: &[ColumnType] = match (operation, arguments.get(1)) {
            (Get, Some(place)) if place.of == Int64 => &[JsonType, Int64],
            (Get | Step | HasKey, _) => &[JsonType, String],
            (Contains, _) => &[JsonType, JsonType],
            (Text | Type | SortKey, _) => &[JsonType],
        };
        let suits = |(value, &wanted): (&Self, &ColumnType)| {
            value.of == wanted || value.is_null() || (value.of, wanted) == (String, JsonType)
        };
        if arguments.len() != takes.len() || !arguments.iter().zip(takes).all(suits) {
            return super::typing::refuse(operation.name(), &arguments);
        }
        let step = arguments.get(1).filter(|_| operation == Step).and_then(|step| step.expression.as_literal());
        if step.is_some_and(|step| Json::place_of_step(step.bytes()).is_none()) {
            operation = Get;
        }
        let cast = |(value, &wanted): (Self, &ColumnType)| {
            let is_constant = value.expression.as_literal().is_some();
            let cast = value.cast(wanted)?;
            match is_constant.then(|| cast.expression.evaluate(&[]).err()).flatten() {
                Some(failure) => Err(Error::from(failure)),
                None => Ok(cast),
            }
        };
        let arguments = arguments.into_iter().zip(takes).map(cast).collect::<Result<_>>()?;
        Ok(Self::internal(operation.into(), arguments, operation.result_type()))
    }
}
