//! JSON's functions that give rows, spelled with `unnest`; and the values of an `INSERT` that go to JSON columns.

use std::ops::ControlFlow;

use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement as Whole;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::*;

use super::scope::quoted;
use super::{normalized, select_all};
use crate::functions::{INTERNAL, JSON_LISTS};
use crate::statement::grammar::{call, plain_cast};
use crate::value::json::is_json;

/// A function's name in its `jsonb_` spelling, without that prefix.
fn json_name(name: &ObjectName) -> Option<String> {
    let [ObjectNamePart::Identifier(name)] = &name.0[..] else { return None };
    name.value.get(..4).filter(|start| start.eq_ignore_ascii_case("json"))?;
    let name = normalized(name);
    name.strip_prefix("jsonb_").or(name.strip_prefix("json_")).map(Into::into)
}

fn plain_arguments(arguments: &[FunctionArg]) -> Option<Vec<Expr>> {
    let plain = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value.clone()),
        _ => None,
    };
    arguments.iter().map(plain).collect()
}

/// `unnest` of the array of the rows that a call gives, if it is of such a function.
fn unnested(name: &ObjectName, arguments: &[FunctionArg]) -> Option<Expr> {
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

/// Makes each such function in the `FROM` a lateral subquery.
pub(super) fn spell_tables(select: &mut Select) -> Result<()> {
    fn parts(table: &TableFactor) -> Option<(&ObjectName, &[FunctionArg], &Option<TableAlias>)> {
        match table {
            TableFactor::Table { name, args: Some(arguments), alias, .. } => Some((name, &arguments.args, alias)),
            TableFactor::Function { name, args, alias, .. } => Some((name, args, alias)),
            _ => None,
        }
    }
    for at in 0..select.from.len() {
        for join in 0..=select.from[at].joins.len() {
            let table =
                join.checked_sub(1).map_or(&select.from[at].relation, |join| &select.from[at].joins[join].relation);
            let Some((name, arguments, alias)) = parts(table) else { continue };
            let Some(items) = unnested(name, arguments) else { continue };
            let own_name = quoted(&name.to_string().to_lowercase());
            let alias =
                alias.clone().unwrap_or(TableAlias { explicit: true, name: own_name, columns: Vec::new(), at: None });
            // Elements are called `value`, but PostgreSQL also takes the table's name for its one column.
            let is_value = json_name(name).as_deref() != Some("object_keys") && !mentions(select, &alias.name);
            let column = if is_value { quoted("value") } else { alias.name.clone() };
            let mut subquery = select_all(Vec::new())?;
            if let SetExpr::Select(inner) = &mut *subquery.body {
                inner.projection = vec![SelectItem::ExprWithAlias { expr: items, alias: column }];
            }
            let from = &mut select.from[at];
            *join.checked_sub(1).map_or(&mut from.relation, |join| &mut from.joins[join].relation) =
                TableFactor::Derived { lateral: true, subquery, alias: Some(alias), sample: None };
        }
    }
    Ok(())
}

/// Whether `select` names a column as `name`, with no table before it.
fn mentions(select: &Select, name: &Ident) -> bool {
    let check = |expr: &Expr| match expr {
        Expr::Identifier(other) if normalized(other) == normalized(name) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    visit_expressions(select, check).is_break()
}

/// Casts what an `INSERT` has for JSON columns, since DataFusion would refuse to.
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
    let holds_json = |name: &ObjectName| {
        let field = name
            .0
            .last()
            .and_then(ObjectNamePart::as_ident)
            .and_then(|name| schema.field_with_name(&normalized(name)).ok());
        field.is_some_and(|field| is_json(field.data_type()))
    };
    let are_json: Vec<_> = if columns.is_empty() {
        schema.fields().iter().map(|field| is_json(field.data_type())).collect()
    } else {
        columns.iter().map(holds_json).collect()
    };
    let cast =
        |value: Expr, is_json: bool| if is_json { plain_cast(value, DataType::JSONB, CastKind::Cast) } else { value };
    match &mut *source.body {
        _ if !are_json.contains(&true) => {}
        SetExpr::Values(values) => {
            for (value, &is_json) in values.rows.iter_mut().flat_map(|row| row.content.iter_mut().zip(&are_json)) {
                *value = cast(std::mem::replace(value, Expr::value(Value::Null)), is_json);
            }
        }
        _ => {
            let names: Vec<_> = (1..=are_json.len()).map(|place| quoted(&format!("column{place}"))).collect();
            let columns =
                names.iter().map(|name| TableAliasColumnDef { name: name.clone(), data_type: None }).collect();
            let alias = Some(TableAlias { explicit: true, name: quoted("inserted"), columns, at: None });
            let relation = TableFactor::Derived { lateral: false, subquery: source.clone(), alias, sample: None };
            *source = select_all(vec![TableWithJoins { relation, joins: Vec::new() }])?;
            if let SetExpr::Select(select) = &mut *source.body {
                let item = |(name, &is_json)| SelectItem::UnnamedExpr(cast(Expr::Identifier(name), is_json));
                select.projection = names.into_iter().zip(&are_json).map(item).collect();
            }
        }
    }
    Ok(())
}
