//! JSON's functions that give rows, spelled with `unnest`; and the values of an `INSERT` that go to JSON and UUID columns.

use datafusion::arrow::datatypes::Field;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement as Whole;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::*;

use super::from_items::plain_arguments;
use super::scope::quoted;
use super::{normalized, select_all};
use crate::functions::{INTERNAL, JSON_LISTS};
use crate::statement::grammar::{call, plain_cast};
use crate::value::json::is_json;
use crate::value::types::Kind;

/// A function's name in its `jsonb_` spelling, without that prefix.
fn json_name(name: &ObjectName) -> Option<String> {
    let [ObjectNamePart::Identifier(name)] = &name.0[..] else { return None };
    name.value.get(..4).filter(|start| start.eq_ignore_ascii_case("json"))?;
    let name = normalized(name);
    name.strip_prefix("jsonb_").or(name.strip_prefix("json_")).map(Into::into)
}

/// `unnest` of the array of the rows that a call gives, if it is of such a function.
pub(super) fn unnested(name: &ObjectName, arguments: &[FunctionArg]) -> Option<Expr> {
    let name = format!("{INTERNAL}jsonb_{}", json_name(name)?);
    JSON_LISTS.iter().find(|function| function.name == name)?;
    Some(call("unnest", vec![call(&name, plain_arguments(arguments)?)]))
}

/// A call as DataFusion can plan it, if it is of a function of JSON that needs that.
pub(super) fn spelled_call(function: &Function) -> Option<Expr> {
    let FunctionArguments::List(list) = &function.args else { return None };
    let is_plain = function.over.is_none() && function.filter.is_none() && function.within_group.is_empty();
    if !is_plain || list.duplicate_treatment.is_some() || !list.clauses.is_empty() {
        return None;
    }
    let op = match &*json_name(&function.name)? {
        "extract_path" => BinaryOperator::HashArrow,
        "extract_path_text" => BinaryOperator::HashLongArrow,
        _ => return unnested(&function.name, &list.args),
    };
    let mut steps = plain_arguments(&list.args).filter(|arguments| arguments.len() > 1)?;
    let left = Box::new(steps.remove(0));
    Some(Expr::Nested(Box::new(Expr::BinaryOp {
        left,
        op,
        right: Box::new(Expr::Array(Array { elem: steps, named: false })),
    })))
}

/// Casts what an `INSERT` has for JSON and UUID columns, since DataFusion would refuse to.
pub(super) async fn cast_inserted(state: &SessionState, statement: &mut Whole) -> Result<()> {
    let statement = if let Whole::Explain(explain) = statement { &mut *explain.statement } else { statement };
    let Whole::Statement(statement) = statement else { return Ok(()) };
    let Statement::Insert(Insert { table: TableObject::TableName(name), columns, source: Some(source), .. }) =
        &mut **statement
    else {
        return Ok(());
    };
    let name = object_name_to_table_reference(name.clone(), true)?;
    let Some(table) = state.schema_for_ref(name.clone())?.table(name.table()).await? else { return Ok(()) };
    let schema = table.schema();
    let cast_for = |field: &Field| match Kind::of(field.data_type()) {
        _ if is_json(field.data_type()) => Some(DataType::JSONB),
        Kind::Uuid => Some(DataType::Uuid),
        _ => None,
    };
    let cast_by_name = |name: &ObjectName| {
        let name = name.0.last().and_then(ObjectNamePart::as_ident)?;
        cast_for(schema.field_with_name(&normalized(name)).ok()?)
    };
    let casts: Vec<_> = if columns.is_empty() {
        schema.fields().iter().map(|field| cast_for(field)).collect()
    } else {
        columns.iter().map(cast_by_name).collect()
    };
    let cast = |value: Expr, to: &Option<DataType>| match to {
        Some(to) => plain_cast(value, to.clone(), CastKind::Cast),
        None => value,
    };
    match &mut *source.body {
        _ if casts.iter().all(Option::is_none) => {}
        SetExpr::Values(values) => {
            for (value, to) in values.rows.iter_mut().flat_map(|row| row.content.iter_mut().zip(&casts)) {
                *value = cast(std::mem::replace(value, Expr::value(Value::Null)), to);
            }
        }
        _ => {
            let names: Vec<_> = (1..=casts.len()).map(|place| quoted(&format!("column{place}"))).collect();
            let columns =
                names.iter().map(|name| TableAliasColumnDef { name: name.clone(), data_type: None }).collect();
            let alias = Some(TableAlias { explicit: true, name: quoted("inserted"), columns, at: None });
            let relation = TableFactor::Derived { lateral: false, subquery: source.clone(), alias, sample: None };
            *source = select_all(vec![TableWithJoins { relation, joins: Vec::new() }])?;
            if let SetExpr::Select(select) = &mut *source.body {
                let item = |(name, to)| SelectItem::UnnamedExpr(cast(Expr::Identifier(name), to));
                select.projection = names.into_iter().zip(&casts).map(item).collect();
            }
        }
    }
    Ok(())
}
