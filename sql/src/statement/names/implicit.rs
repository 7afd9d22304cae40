//! The name that PostgreSQL gives to a column that has no alias.

use datafusion::sql::sqlparser::ast::{
    AccessExpr, Array, BinaryOperator, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments,
    Select, SelectItem, SetExpr, TimezoneInfo, TrimWhereField,
};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::{normalized, shown_name};
use crate::functions::{INTERNAL, NUMERIC};

pub(crate) fn name(expr: &Expr) -> String {
    own_name(expr).or_else(|| last_resort(expr)).unwrap_or_else(|| "?column?".into())
}

/// The name of a column or a function, which a cast around it keeps.
fn own_name(expr: &Expr) -> Option<String> {
    let word = match expr {
        Expr::Identifier(name) => return Some(normalized(name)),
        Expr::CompoundIdentifier(names) => return names.last().map(normalized),
        Expr::Function(call) if let Some(value) = stood_for(call) => return own_name(value),
        Expr::Function(call) => {
            let name = normalized(call.name.0.last()?.as_ident()?);
            return Some(name.strip_prefix(INTERNAL).map_or(name.clone(), Into::into));
        }
        Expr::Nested(inner) | Expr::Cast { expr: inner, .. } | Expr::Collate { expr: inner, .. } => {
            return own_name(inner);
        }
        Expr::Case { else_result, .. } => return own_name(else_result.as_deref()?),
        Expr::CompoundFieldAccess { root, access_chain } => {
            let field = access_chain.iter().rev().find_map(|step| match step {
                AccessExpr::Dot(field) => Some(field),
                AccessExpr::Subscript(_) => None,
            });
            return own_name(field.unwrap_or(root));
        }
        Expr::Subquery(query) => {
            return match first_select(&query.body)?.projection.first()? {
                SelectItem::UnnamedExpr(inner) => Some(name(inner)),
                SelectItem::ExprWithAlias { alias, .. } => Some(shown_name(&normalized(alias)).into()),
                _ => None,
            };
        }
        Expr::Exists { negated: false, .. } => "exists",
        Expr::Array(_) => "array",
        // Only what stands for these calls has an array without the word `ARRAY`.
        Expr::BinaryOp { op, right, .. } if matches!(**right, Expr::Array(Array { named: false, .. })) => match op {
            BinaryOperator::HashArrow => "jsonb_extract_path",
            BinaryOperator::HashLongArrow => "jsonb_extract_path_text",
            _ => return None,
        },
        Expr::Tuple(_) => "row",
        Expr::AtTimeZone { .. } => "timezone",
        Expr::Extract { .. } => "extract",
        Expr::Ceil { .. } => "ceil",
        Expr::Floor { .. } => "floor",
        Expr::Position { .. } => "position",
        Expr::Overlay { .. } => "overlay",
        Expr::Substring { shorthand: true, .. } => "substr",
        Expr::Substring { .. } => "substring",
        Expr::Trim { trim_where: Some(TrimWhereField::Leading), .. } => "ltrim",
        Expr::Trim { trim_where: Some(TrimWhereField::Trailing), .. } => "rtrim",
        Expr::Trim { .. } => "btrim",
        _ => return None,
    };
    Some(word.into())
}

/// The first argument of a call that the user did not write: one that stands for a cast to `NUMERIC` or `VARCHAR(n)`, for
/// the key of a full join, or for the rows of a function.
fn stood_for(call: &Function) -> Option<&Expr> {
    let name = call.name.0.last()?.as_ident()?;
    let is_furls =
        name.span == Span::empty() && [NUMERIC.name, "left", "coalesce", "unnest"].contains(&name.value.as_str());
    match &call.args {
        FunctionArguments::List(list) if is_furls => match list.args.first()? {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
            _ => None,
        },
        _ => None,
    }
}

fn last_resort(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Nested(inner) | Expr::Collate { expr: inner, .. } => last_resort(inner),
        Expr::CompoundFieldAccess { root, .. } => last_resort(root),
        Expr::Cast { data_type, .. } => Some(type_name(data_type)),
        Expr::TypedString(literal) => Some(type_name(&literal.data_type)),
        Expr::Function(call) if call.name.to_string() == NUMERIC.name => Some("numeric".into()),
        Expr::Interval(_) => Some("interval".into()),
        Expr::Case { .. } => Some("case".into()),
        _ => None,
    }
}

/// The name in PostgreSQL's catalog.
fn type_name(data_type: &DataType) -> String {
    use DataType::*;
    let name = match data_type {
        Boolean => "bool",
        SmallInt(_) => "int2",
        Int(_) | Integer(_) => "int4",
        BigInt(_) => "int8",
        Real => "float4",
        Float(_) | Double(_) | DoublePrecision => "float8",
        Decimal(_) | Dec(_) => "numeric",
        Char(_) | Character(_) => "bpchar",
        CharVarying(_) | CharacterVarying(_) => "varchar",
        Timestamp(_, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => "timestamptz",
        other => return other.to_string().to_lowercase().chars().take_while(char::is_ascii_alphanumeric).collect(),
    };
    name.into()
}

/// The `SELECT` that names a query's columns.
pub(crate) fn first_select(mut body: &SetExpr) -> Option<&Select> {
    loop {
        body = match body {
            SetExpr::Select(select) => return Some(select),
            SetExpr::Query(query) => &query.body,
            SetExpr::SetOperation { left, .. } => left,
            _ => return None,
        };
    }
}
