//! The functions that write and read the text of SQL: names, literals and types.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ListBuilder, StringArray, StringBuilder};
use datafusion::arrow::datatypes::DataType::{self, Int64, Utf8};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::error::Result;

use super::cast::output_text;
use super::scalar::{Scalar, argument, each_row, each_text, takes, texts, values};
use crate::catalog::PostgresType;
use crate::error::refuse;
use crate::print::{postgres_identifier, string};

pub(super) static FUNCTIONS: [Scalar; 5] = [
    Scalar {
        name: "quote_ident",
        usage: "quote_ident(name)",
        coerce: |types| takes(types, 1, &[Utf8]),
        returns: |_| Utf8,
        run: |call| {
            let names = texts(&call, 0)?;
            each_text(&call, |row| Ok(Some(postgres_identifier(names.value(row)))))
        },
    },
    Scalar {
        name: "parse_ident",
        usage: "parse_ident('schema.name')",
        coerce: |types| takes(types, 1, &[Utf8]),
        returns: |_| DataType::new_list(Utf8, true),
        run: |call| {
            let names = texts(&call, 0)?;
            let mut lists = ListBuilder::new(StringBuilder::new());
            lists.extend(each_row::<Vec<_>, _>(&call, |row| Ok(Some(parts_of_name(names.value(row)))))?);
            Ok(Arc::new(lists.finish()))
        },
    },
    Scalar {
        name: "format",
        usage: "format('%s of %s', value, ...)",
        coerce: |types| Some([takes(types.get(..1)?, 1, &[Utf8])?, types[1..].to_vec()].concat()),
        returns: |_| Utf8,
        run: |call| {
            let columns =
                (0..call.args.len()).map(|at| output_text(&argument(&call, at)?)).collect::<Result<Vec<_>>>()?;
            let of_row = |row: usize| {
                let mut values = columns.iter().map(|column| column.is_valid(row).then(|| column.value(row)));
                values.next().flatten().map(|template| format(template, values)).transpose()
            };
            Ok(Arc::new((0..call.number_rows).map(of_row).collect::<Result<StringArray>>()?))
        },
    },
    Scalar {
        name: "format_type",
        usage: "format_type(oid, modifier)",
        coerce: |types| takes(types, 2, &[Int64, Int64]),
        returns: |_| Utf8,
        run: |call| {
            let (oids, modifiers) = (values::<Int64Type>(&call, 0)?, values::<Int64Type>(&call, 1)?);
            let name = |oid: i64, modifier: Option<i64>| match u32::try_from(oid).ok().and_then(PostgresType::with_oid)
            {
                Some(of) => PostgresType { modifier: modifier.map_or(-1, |modifier| modifier as i32), ..of }.sql_name(),
                None => if oid == 0 { "-" } else { "???" }.into(),
            };
            Ok(Arc::new(StringArray::from_iter(
                oids.iter().zip(&modifiers).map(|(oid, modifier)| Some(name(oid?, modifier))),
            )))
        },
    },
    Scalar {
        name: "pg_typeof",
        usage: "pg_typeof(value)",
        coerce: |types| (types.len() == 1).then(|| types.to_vec()),
        returns: |_| Utf8,
        run: |call| {
            let name = PostgresType { modifier: -1, ..PostgresType::of(&call.arg_fields[0]) }.sql_name();
            Ok(Arc::new(StringArray::from_iter_values(std::iter::repeat_n(name, call.number_rows))))
        },
    },
];

/// The parts of `a."B"`, folded and without their quotes.
fn parts_of_name(name: &str) -> Vec<Option<String>> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut is_quoted = false;
    let mut characters = name.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' if is_quoted && characters.next_if_eq(&'"').is_some() => part.push('"'),
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => part.push(character),
            '.' => parts.push(Some(std::mem::take(&mut part))),
            ' ' => {}
            _ => part.push(character.to_ascii_lowercase()),
        }
    }
    parts.push(Some(part));
    parts
}

/// PostgreSQL's `%s`, `%I`, `%L` and `%%`.
fn format<'a>(template: &str, mut values: impl Iterator<Item = Option<&'a str>>) -> Result<String> {
    if !template.contains('%') && template.contains("{}") {
        refuse!("format has PostgreSQL's templates; write %s for each {{}}");
    }
    let mut text = String::new();
    let mut rest = template;
    while let Some((plain, after)) = rest.split_once('%') {
        text += plain;
        let kind = after.chars().next().filter(|kind| "%sIL".contains(*kind));
        text += &match (kind, if kind == Some('%') { None } else { values.next() }) {
            (Some('%'), _) => "%".into(),
            (None, _) => refuse!("format takes %s, %I, %L and %%; for widths and digits, write lpad or to_char"),
            (_, None) => refuse!("format has too few values for its template"),
            (Some('s'), Some(value)) => value.unwrap_or_default().into(),
            (Some('L'), Some(value)) => value.map_or("NULL".into(), string),
            (_, Some(Some(name))) => postgres_identifier(name),
            (_, Some(None)) => refuse!("format cannot make a name of NULL"),
        };
        rest = &after[1..];
    }
    Ok(text + rest)
}
