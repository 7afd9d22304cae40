//! JSON that is made of other values.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::ScalarFunctionArgs;

use super::cast::convert;
use super::scalar::{Scalar, argument};
use crate::error::refuse;
use crate::value::json::json_type;
use crate::value::types::{Kind, type_name, zone_of};

pub(super) static FUNCTIONS: [Scalar; 3] = [
    Scalar {
        name: "to_jsonb",
        usage: "to_jsonb(value)",
        coerce: |types| (types.len() == 1).then(|| types.to_vec()),
        returns: |_| json_type(),
        run: |call| as_json(json_texts(&argument(&call, 0)?)?),
    },
    Scalar {
        name: "jsonb_build_array",
        usage: "jsonb_build_array(value, ...)",
        coerce: |types| Some(types.to_vec()),
        returns: |_| json_type(),
        run: |call| {
            let columns = all_arguments(&call)?;
            as_json(
                (0..call.number_rows).map(|row| Some(array_text(columns.iter().map(|column| &column[row])))).collect(),
            )
        },
    },
    Scalar {
        name: "jsonb_build_object",
        usage: "jsonb_build_object('name', value, ...)",
        coerce: |types| {
            let (pairs, []) = types.as_chunks() else { return None };
            Some(pairs.iter().flat_map(|[_, value]: &[DataType; 2]| [DataType::Utf8, value.clone()]).collect())
        },
        returns: |_| json_type(),
        run: |call| {
            let columns = all_arguments(&call)?;
            let member = |pair: &[Vec<Option<String>>], row: usize| match &pair[0][row] {
                Some(key) => Ok(format!("{key}:{}", pair[1][row].as_deref().unwrap_or("null"))),
                None => refuse!("a key of jsonb_build_object cannot be NULL"),
            };
            let object = |row| {
                let members = columns.chunks(2).map(|pair| member(pair, row)).collect::<Result<Vec<_>>>()?;
                Ok(Some(format!("{{{}}}", members.join(","))))
            };
            as_json((0..call.number_rows).map(object).collect::<Result<_>>()?)
        },
    },
];

fn as_json(texts: Vec<Option<String>>) -> Result<ArrayRef> {
    convert(&(Arc::new(StringArray::from(texts)) as ArrayRef), &json_type())
}

fn all_arguments(call: &ScalarFunctionArgs) -> Result<Vec<Vec<Option<String>>>> {
    (0..call.args.len()).map(|at| json_texts(&argument(call, at)?)).collect()
}

fn array_text<'a>(items: impl Iterator<Item = &'a Option<String>>) -> String {
    format!("[{}]", Vec::from_iter(items.map(|item| item.as_deref().unwrap_or("null"))).join(","))
}

/// Each value as JSON text, as PostgreSQL makes it.
fn json_texts(values: &ArrayRef) -> Result<Vec<Option<String>>> {
    if let Some(lists) = values.as_list_opt::<i32>() {
        return lists
            .iter()
            .map(|items| items.map(|items| Ok(array_text(json_texts(&items)?.iter()))).transpose())
            .collect();
    }
    let of = values.data_type();
    let kind = Kind::of(of);
    if kind == Kind::Other {
        refuse!("a {} cannot be made JSON; write jsonb_build_object('name', value, ...)", type_name(of));
    }
    let json = |text: &str| match kind {
        Kind::Boolean | Kind::Json => text.into(),
        _ if kind.is_number() && text.ends_with(|last: char| last.is_ascii_digit()) => text.into(),
        Kind::Timestamp => {
            let lacks_minutes = zone_of(of).is_some()
                && text.len().checked_sub(3).is_some_and(|at| b"+-".contains(&text.as_bytes()[at]));
            format!("\"{}{}\"", text.replacen(' ', "T", 1), if lacks_minutes { ":00" } else { "" })
        }
        _ => serde_json::Value::from(text).to_string(),
    };
    Ok(convert(values, &DataType::Utf8)?.as_string::<i32>().iter().map(|text| text.map(json)).collect())
}
