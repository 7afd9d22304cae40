//! SQL's `JSONB`.
//!
//! Inside a plan it is a struct whose one field has the canonical text. Arrow's own mark for JSON is metadata, which
//! DataFusion loses in `CASE`, unions and aggregates, and then the value would pass for a text. Results have that mark.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch, StringArray, StructArray};
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use datafusion::error::Result;
use furldb::ColumnType;
use furldb::plumbing::{arrow_field, arrow_type};

use crate::error::refuse;

static FIELDS: LazyLock<Fields> = LazyLock::new(|| vec![Field::new("furl.json", DataType::Utf8, true)].into());

pub(crate) fn json_type() -> DataType {
    DataType::Struct(FIELDS.clone())
}

pub(crate) fn is_json(of: &DataType) -> bool {
    matches!(of, DataType::Struct(fields) if *fields == *FIELDS)
}

/// The type that a plan has for a column of a table.
pub(crate) fn planned_type(of: ColumnType) -> DataType {
    if of == ColumnType::Json { json_type() } else { arrow_type(of) }
}

/// The values that have these canonical texts.
pub(crate) fn from_texts(texts: StringArray) -> ArrayRef {
    let nulls = texts.nulls().cloned();
    Arc::new(StructArray::new(FIELDS.clone(), vec![Arc::new(texts)], nulls))
}

/// The canonical texts of JSON values.
pub(crate) fn texts_of(values: &dyn Array) -> Result<StringArray> {
    let values = values.as_struct();
    let texts = values.column(0).as_string::<i32>();
    if texts.nulls() == values.nulls() {
        return Ok(texts.clone());
    }
    Ok(StringArray::try_new(texts.offsets().clone(), texts.values().clone(), values.nulls().cloned())?)
}

/// A field as users get it; `None` if that is how a plan has it.
fn shown_field(field: &Field) -> Option<Field> {
    match field.data_type() {
        of if is_json(of) => Some(arrow_field(field.name(), ColumnType::Json)),
        DataType::List(item) => Some(field.clone().with_data_type(DataType::List(shown_field(item)?.into()))),
        _ => None,
    }
}

fn shown_values(values: &ArrayRef, shown: &Field) -> Result<ArrayRef> {
    Ok(match (values.as_list_opt::<i32>(), shown.data_type()) {
        _ if is_json(values.data_type()) => Arc::new(texts_of(values)?),
        (Some(lists), DataType::List(item)) => {
            let items = shown_values(lists.values(), item)?;
            Arc::new(ListArray::try_new(item.clone(), lists.offsets().clone(), items, lists.nulls().cloned())?)
        }
        _ => values.clone(),
    })
}

/// An array as users get it.
pub(crate) fn shown(values: &ArrayRef) -> Result<ArrayRef> {
    shown_field(&Field::new("", values.data_type().clone(), true))
        .map_or(Ok(values.clone()), |it| shown_values(values, &it))
}

/// A plan's schema as users and the engine have it, with JSON as marked text; `None` if it has no JSON.
pub(crate) fn shown_schema(schema: &Schema) -> Option<SchemaRef> {
    schema.fields().iter().find_map(|field| shown_field(field))?;
    let fields = schema.fields().iter().map(|field| shown_field(field).map_or_else(|| field.clone(), Arc::new));
    Some(Arc::new(Schema::new_with_metadata(fields.collect::<Fields>(), schema.metadata().clone())))
}

/// A batch in its [shown schema](shown_schema).
pub(crate) fn shown_batch(batch: &RecordBatch, shown: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(shown.fields()).map(|(values, field)| shown_values(values, field));
    Ok(RecordBatch::try_new(shown.clone(), columns.collect::<Result<_>>()?)?)
}

/// A batch as users and the engine have it.
pub(crate) fn as_shown(batch: RecordBatch) -> Result<RecordBatch> {
    match shown_schema(batch.schema_ref()) {
        Some(shown) => shown_batch(&batch, &shown),
        None => Ok(batch),
    }
}

/// The items of an array of texts that is written as `{a,"b c",NULL}`.
pub(crate) fn parse_text_array(text: &str) -> Result<Vec<Option<String>>> {
    let items = text.trim_ascii().strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).map(str::trim_ascii);
    let mut rest = items.unwrap_or("{");
    let mut parsed = Vec::new();
    while !rest.is_empty() {
        let Some((item, after)) = first_item(rest) else {
            refuse!("{text:?} is not an array of texts; write it as in '{{host,zone}}', or as ARRAY['host', 'zone']")
        };
        parsed.push(item);
        rest = after;
    }
    Ok(parsed)
}

/// The item that `items` starts with, and the text from the next one on.
fn first_item(items: &str) -> Option<(Option<String>, &str)> {
    let (item, rest) = match items.strip_prefix('"') {
        Some(quoted) => {
            let mut content = String::new();
            let mut characters = quoted.chars();
            loop {
                match characters.next()? {
                    '"' => break (Some(content), characters.as_str().trim_ascii_start()),
                    '\\' => content.push(characters.next()?),
                    other => content.push(other),
                }
            }
        }
        None => {
            let (word, rest) = items.split_at(items.find([',', '"', '{', '}', '\\']).unwrap_or(items.len()));
            let word = Some(word.trim_ascii()).filter(|word| !word.is_empty())?;
            ((!word.eq_ignore_ascii_case("null")).then(|| word.into()), rest)
        }
    };
    let next = rest.strip_prefix(',').map(str::trim_ascii_start).filter(|next| !next.is_empty());
    Some((item, if rest.is_empty() { rest } else { next? }))
}
