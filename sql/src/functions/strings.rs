//! The functions of text in which DataFusion's differ from PostgreSQL's.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringArray, StringBuilder};
use datafusion::arrow::compute::kernels::length::{bit_length, length};
use datafusion::arrow::datatypes::DataType::{self, Binary, Int32, Int64, Utf8};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::error::Result;
use datafusion::functions::encoding;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs};
use furldb::plumbing::parts::text::split_part;

use super::cast::output_text;
use super::scalar::{Scalar, argument, delegate, each_text, takes, texts, values};
use crate::error::{failed, refuse};

fn text_or_bytes(types: &[DataType]) -> Option<Vec<DataType>> {
    takes(types, 1, &[Utf8]).or_else(|| takes(types, 1, &[Binary]))
}

pub(super) static FUNCTIONS: [Scalar; 7] = [
    Scalar {
        name: "concat",
        usage: "concat(value, ...)",
        coerce: |types| (!types.is_empty()).then(|| types.to_vec()),
        returns: |_| Utf8,
        run: |call| join(&call, None),
    },
    Scalar {
        name: "concat_ws",
        usage: "concat_ws(separator, value, ...)",
        coerce: |types| {
            Some([takes(types.get(..1)?, 1, &[Utf8])?, types[1..].to_vec()].concat()).filter(|_| types.len() > 1)
        },
        returns: |_| Utf8,
        run: |call| join(&call, Some(texts(&call, 0)?)),
    },
    Scalar {
        name: "chr",
        usage: "chr(code)",
        coerce: |types| takes(types, 1, &[Int64]),
        returns: |_| Utf8,
        run: |call| {
            let codes = values::<Int64Type>(&call, 0)?;
            each_text(&call, |row| match u32::try_from(codes.value(row)).ok().and_then(char::from_u32) {
                None | Some('\0') => refuse!("{} is not the code of a character", codes.value(row)),
                Some(character) => Ok(Some(character.to_string())),
            })
        },
    },
    Scalar {
        name: "split_part",
        usage: "split_part(text, separator, place)",
        coerce: |types| takes(types, 3, &[Utf8, Utf8, Int64]),
        returns: |_| Utf8,
        run: |call| {
            let wholes = texts(&call, 0)?;
            let separators = texts(&call, 1)?;
            let places = values::<Int64Type>(&call, 2)?;
            each_text(&call, |row| {
                let field = split_part(wholes.value(row), separators.value(row), places.value(row)).map_err(failed)?;
                Ok(Some(&wholes.value(row)[field]))
            })
        },
    },
    Scalar {
        name: "octet_length",
        usage: "octet_length(text or bytes)",
        coerce: text_or_bytes,
        returns: |_| Int32,
        run: |call| Ok(length(&argument(&call, 0)?)?),
    },
    Scalar {
        name: "bit_length",
        usage: "bit_length(text or bytes)",
        coerce: text_or_bytes,
        returns: |_| Int32,
        run: |call| Ok(bit_length(&argument(&call, 0)?)?),
    },
    Scalar {
        name: "encode",
        usage: "encode(bytes, 'hex', 'base64' or 'escape')",
        coerce: |types| Some([text_or_bytes(types.get(..1)?)?, takes(&types[1..], 1, &[Utf8])?].concat()),
        returns: |_| Utf8,
        run: encode,
    },
];

/// The arguments after any `separators` as one text, without those that are NULL.
fn join(call: &ScalarFunctionArgs, separators: Option<StringArray>) -> Result<ArrayRef> {
    let places = usize::from(separators.is_some())..call.args.len();
    let parts = places.map(|at| output_text(&argument(call, at)?)).collect::<Result<Vec<_>>>()?;
    let mut joined = StringBuilder::with_capacity(call.number_rows, 0);
    let mut text = String::new();
    for row in 0..call.number_rows {
        text.clear();
        for (at, part) in parts.iter().filter(|part| part.is_valid(row)).enumerate() {
            text.extend(separators.as_ref().filter(|_| at > 0).map(|separators| separators.value(row)));
            text.push_str(part.value(row));
        }
        if joined.values_slice().len() + text.len() > i32::MAX as usize {
            refuse!("the joined texts of one batch of rows are longer than 2 GiB");
        }
        joined.append_option(separators.as_ref().is_none_or(|separators| separators.is_valid(row)).then_some(&text));
    }
    Ok(Arc::new(joined.finish()))
}

fn encode(call: ScalarFunctionArgs) -> Result<ArrayRef> {
    /// The characters in a line of base64.
    const LINE: usize = 76;
    let ColumnarValue::Scalar(format) = &call.args[1] else { refuse!("the format of encode must be a constant") };
    let bytes = super::cast::by_arrow(&argument(&call, 0)?, &Binary)?;
    let encoded = |format: &str| {
        let arguments = vec![ColumnarValue::Array(bytes.clone()), ColumnarValue::Scalar(format.into())];
        delegate(&encoding::encode(), call.clone(), arguments)
    };
    match format.try_as_str().flatten().map(str::to_ascii_lowercase).as_deref() {
        None | Some("escape") => each_text(&call, |row| {
            let escaped = |&byte: &u8| match byte {
                b'\\' => r"\\".into(),
                1..128 => char::from(byte).to_string(),
                _ => format!(r"\{byte:03o}"),
            };
            Ok(Some(bytes.as_binary::<i32>().value(row).iter().map(escaped).collect::<String>()))
        }),
        Some("base64") => {
            let padded = encoded("base64pad")?;
            each_text(&call, |row| {
                let mut text = padded.as_string::<i32>().value(row);
                let mut lines = String::new();
                while let Some((line, rest)) = text.split_at_checked(LINE).filter(|(line, _)| !line.ends_with('=')) {
                    lines.extend([line, "\n"]);
                    text = rest;
                }
                Ok(Some(lines + text))
            })
        }
        Some(format @ ("hex" | "base64pad")) => encoded(format),
        Some(format) => refuse!("encode has no format {format:?}; use 'hex', 'base64' or 'escape'"),
    }
}
