//! The operators and functions of JSON, and its casts. They run the engine's code on one row after another.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Int64Array, ListArray, StringArray, StringBuilder,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Field, Int64Type};
use datafusion::error::Result;
use datafusion::logical_expr::{ExpressionPlacement, ScalarFunctionArgs};
use furldb::plumbing::json_texts;
use furldb::plumbing::parts::json::Json;
use furldb::plumbing::parts::{JsonOperation, Scalar as Value};

use super::cast::convert;
use super::scalar::{Scalar, argument, each_row};
use crate::error::{failed, from_engine, refuse};
use crate::value::decimal::MOST_DIGITS;
use crate::value::json::{from_texts, is_json, json_type, texts_of};
use crate::value::types::{Kind, type_name};

macro_rules! functions {
    ($($constant:ident = $name:literal, $usage:literal, $operation:ident: $other:expr => $returns:expr;)+) => {
        $(pub(crate) static $constant: Scalar = Scalar {
            name: $name,
            usage: $usage,
            coerce: |types| json_and(types, $other),
            returns: |_| $returns,
            run: |call| run(&call, JsonOperation::$operation),
        };)+

        /// Those that the engine has too.
        static OPERATIONS: &[(&Scalar, JsonOperation)] = &[$((&$constant, JsonOperation::$operation)),+];
    };
}

functions! {
    JSON_GET = "json_get", "json -> 'key' or json -> 0", Get: &[Kind::Text, Kind::Integer] => json_type();
    JSON_STEP = "json_step", "json #> '{key,0}'", Step: &[Kind::Text] => json_type();
    JSON_TEXT = "json_text", "json #>> '{}'", Text: &[] => DataType::Utf8;
    JSON_TYPE = "jsonb_typeof", "jsonb_typeof(json)", Type: &[] => DataType::Utf8;
    JSON_HAS_KEY = "jsonb_exists", "json ? 'key'", HasKey: &[Kind::Text] => DataType::Boolean;
    JSON_CONTAINS = "jsonb_contains", "json @> json", Contains: &[Kind::Json, Kind::Text] => DataType::Boolean;
    JSON_SORT_KEY = "jsonb_sort_key", "jsonb_sort_key(json)", SortKey: &[] => DataType::Binary;
}

static ARRAY_LENGTH: Scalar = Scalar {
    name: "jsonb_array_length",
    usage: "jsonb_array_length(json)",
    coerce: |types| json_and(types, &[]),
    returns: |_| DataType::Int64,
    run: |call| {
        let values = values_of(&call, 0)?;
        let length = |row| Ok(Some(elements(Json(values.value(row).as_bytes()))?.count() as i64));
        Ok(Arc::new(each_row::<Int64Array, _>(&call, length)?))
    },
};

/// The functions that give rows, as ones that give an array of them. Without [their prefix](super::INTERNAL), their
/// names are those that users write.
pub(crate) static JSON_LISTS: [Scalar; 3] = [
    Scalar {
        name: "furl_jsonb_array_elements",
        usage: "jsonb_array_elements(json)",
        coerce: |types| json_and(types, &[]),
        returns: |_| DataType::new_list(json_type(), true),
        run: |call| lists(&call, |array| Ok(elements(array)?.map(|element| Some(element.0.into())).collect())),
    },
    Scalar {
        name: "furl_jsonb_array_elements_text",
        usage: "jsonb_array_elements_text(json)",
        coerce: |types| json_and(types, &[]),
        returns: |_| DataType::new_list(DataType::Utf8, true),
        run: |call| lists(&call, |array| Ok(elements(array)?.map(Json::text).collect())),
    },
    Scalar {
        name: "furl_jsonb_object_keys",
        usage: "jsonb_object_keys(json)",
        coerce: |types| json_and(types, &[]),
        returns: |_| DataType::new_list(DataType::Utf8, true),
        run: |call| lists(&call, |object| Ok(of_type(object, "object")?.members().map(|(key, _)| Some(key)).collect())),
    },
];

pub(super) fn functions() -> impl Iterator<Item = &'static Scalar> {
    OPERATIONS.iter().map(|(function, _)| *function).chain([&ARRAY_LENGTH]).chain(&JSON_LISTS)
}

/// What the engine calls the function that has this name.
pub(crate) fn json_operation(name: &str) -> Option<JsonOperation> {
    OPERATIONS.iter().find(|(function, _)| function.name == name).map(|(_, operation)| *operation)
}

/// A path is moved to the scan of its column, so that the engine can read just that path.
pub(super) fn placement(name: &str, arguments: &[ExpressionPlacement]) -> ExpressionPlacement {
    use ExpressionPlacement::{Column, KeepInPlace, Literal, MoveTowardsLeafNodes};
    let is_path = json_operation(name).is_some_and(|operation| operation != JsonOperation::SortKey);
    match arguments {
        [Column | MoveTowardsLeafNodes] | [Column | MoveTowardsLeafNodes, Literal] if is_path => MoveTowardsLeafNodes,
        _ => KeepInPlace,
    }
}

/// JSON or its text, and then an argument of one of the `other` kinds, if there are any.
fn json_and(types: &[DataType], other: &[Kind]) -> Option<Vec<DataType>> {
    let coerced = |of: &DataType, kinds: &[Kind]| match Kind::of(of) {
        Kind::Null => Some(DataType::Utf8),
        kind if !kinds.contains(&kind) => None,
        Kind::Text => Some(DataType::Utf8),
        Kind::Integer => Some(DataType::Int64),
        _ => Some(of.clone()),
    };
    let first = coerced(types.first()?, &[Kind::Json, Kind::Text])?;
    match (&types[1..], other) {
        ([], []) => Some(vec![first]),
        ([second], [_, ..]) => Some(vec![first, coerced(second, other)?]),
        _ => None,
    }
}

/// The canonical texts of an argument.
fn values_of(call: &ScalarFunctionArgs, at: usize) -> Result<StringArray> {
    texts_of(&convert(&argument(call, at)?, &json_type())?)
}

fn run(call: &ScalarFunctionArgs, operation: JsonOperation) -> Result<ArrayRef> {
    let values = values_of(call, 0)?;
    let others: Option<ArrayRef> = match operation {
        JsonOperation::Contains => Some(Arc::new(values_of(call, 1)?)),
        _ => (call.args.len() > 1).then(|| argument(call, 1)).transpose()?,
    };
    let texts = others.as_ref().and_then(|others| others.as_string_opt::<i32>());
    let places = others.as_ref().and_then(|others| others.as_primitive_opt::<Int64Type>());
    let result = |row: usize| {
        let other = match (texts, places) {
            (Some(texts), _) => Value::Text(texts.value(row).as_bytes().into()),
            (_, Some(places)) => Value::Code(places.value(row).into()),
            _ => Value::Null,
        };
        operation.apply(values.value(row).as_bytes(), &other)
    };
    let bytes = || {
        each_row::<BinaryArray, _>(call, |row| Ok(if let Value::Text(text) = result(row) { Some(text) } else { None }))
    };
    Ok(match call.return_type() {
        DataType::Boolean => {
            Arc::new(each_row::<BooleanArray, _>(call, |row| Ok(Some(result(row) == Value::Code(1))))?)
        }
        DataType::Binary => Arc::new(bytes()?),
        DataType::Utf8 => Arc::new(StringArray::try_from_binary(bytes()?)?),
        _ => from_texts(StringArray::try_from_binary(bytes()?)?),
    })
}

fn of_type<'a>(value: Json<'a>, wanted: &str) -> Result<Json<'a>> {
    if value.type_name() != wanted {
        refuse!("a JSON {} is not an {wanted}; test its jsonb_typeof first", value.type_name());
    }
    Ok(value)
}

fn elements(array: Json<'_>) -> Result<impl Iterator<Item = Json<'_>>> {
    Ok(of_type(array, "array")?.elements())
}

type Items<'a> = Vec<Option<Cow<'a, [u8]>>>;

fn lists(call: &ScalarFunctionArgs, items_of: fn(Json<'_>) -> Result<Items<'_>>) -> Result<ArrayRef> {
    let values = values_of(call, 0)?;
    let mut items = StringBuilder::new();
    let mut lengths = Vec::with_capacity(values.len());
    for value in &values {
        let own = value.map(|value| items_of(Json(value.as_bytes()))).transpose()?.unwrap_or_default();
        own.iter().for_each(|item| items.append_option(item.as_deref().map(String::from_utf8_lossy)));
        lengths.push(own.len());
    }
    let holds_json = matches!(call.return_type(), DataType::List(item) if is_json(item.data_type()));
    let items = if holds_json { from_texts(items.finish()) } else { Arc::new(items.finish()) };
    let item = Field::new_list_field(items.data_type().clone(), true).into();
    Ok(Arc::new(ListArray::try_new(item, OffsetBuffer::from_lengths(lengths), items, values.nulls().cloned())?))
}

/// What JSON values compare by, and any others as they are.
pub(super) fn sort_keys(values: &ArrayRef) -> Result<ArrayRef> {
    if !is_json(values.data_type()) {
        return Ok(values.clone());
    }
    let keys = |text: Option<&str>| text.map(|text| Json(text.as_bytes()).sort_key());
    Ok(Arc::new(texts_of(values)?.iter().map(keys).collect::<BinaryArray>()))
}

/// Texts are read as JSON. The structs, maps and arrays of outside files are written out.
pub(super) fn cast_to_json(values: &ArrayRef) -> Result<ArrayRef> {
    let from = values.data_type();
    if !matches!(Kind::of(from), Kind::Text | Kind::Other) {
        refuse!("there is no cast from {} to JSONB; cast it to VARCHAR first", type_name(from));
    }
    Ok(from_texts(json_texts(&crate::value::json::shown(values)?).map_err(from_engine)?))
}

/// Only a number becomes a number, and only a boolean a boolean.
pub(super) fn cast_from_json(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let texts = texts_of(values)?;
    let name = type_name(to);
    let takes = match Kind::of(to) {
        Kind::Text => None,
        Kind::Boolean => Some("boolean"),
        kind if kind.is_number() => Some("number"),
        _ => refuse!("there is no cast from JSONB to {name}; read it with ->>, and cast that"),
    };
    if let Some(takes) = takes {
        texts.iter().flatten().try_for_each(|text| Json(text.as_bytes()).check_cast(takes, &name)).map_err(failed)?;
    }
    let mut values: ArrayRef = Arc::new(texts);
    if to.is_integer() {
        values = convert(&values, &DataType::Decimal128(MOST_DIGITS, 0))?;
    }
    convert(&values, to)
}
