"""The operators and functions of JSONB."""

from ..values import Type
from .form import forms

FORMS = [
    *forms(
        Type.JSON, *["({json} -> {key})"] * 3, "({json} -> {signed})", "({json} #> {path})", "({json_column})[{key}]"
    ),
    *forms(Type.JSON, "({json} -> {text})", "({json} -> {key} -> {key})", "CAST({json_text} AS JSONB)"),
    *forms(Type.TEXT, *["({json} ->> {key})"] * 3, "({json} ->> {signed})", "({json} #>> {path})"),
    *forms(Type.TEXT, "({json} -> {key} ->> {key})", "jsonb_typeof({json})", "CAST({json} AS TEXT)"),
    *forms(Type.TEXT, "jsonb_extract_path_text({json}, {key}, {key})"),
    *forms(Type.INT, "CAST({json} ->> {key} AS BIGINT)", "CAST({json} -> {key} AS BIGINT)"),
    *forms(Type.INT, "jsonb_array_length({json} -> 't')"),
    *forms(Type.FLOAT, "CAST({json} ->> {key} AS DOUBLE PRECISION)", "CAST({json} -> {key} AS DOUBLE PRECISION)"),
    *forms(Type.DECIMAL, "CAST({json} ->> {key} AS {decimal_type})", "CAST({json} -> {key} AS {decimal_type})"),
    *forms(Type.BOOL, "({json} ? {key})", "({json} ? {text})", "({json} ?| {keys})", "({json} ?& {keys})"),
    *forms(Type.BOOL, *["({json} @> {json_text})"] * 2, "({json} @> {json})", "({json} <@ {json})"),
    *forms(Type.BOOL, "({json} ->> {key} {compare} {text})", "({json} -> {key} {compare} {json_text})"),
    *forms(Type.BOOL, "({json} -> {key} IS {not}NULL)", "({json} ->> {key} IS {not}NULL)"),
    *forms(Type.BOOL, "CAST({json} -> 'b' AS BOOLEAN)", "({json} ->> {key} {not}IN ('1', '7', 'x'))"),
]
