//! The types of a statement's parameters and columns, before it runs.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator};
use datafusion::sql::parser::{DFParser, Statement};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, SelectItem, SetExpr, TableWithJoins};

use super::clauses::{normalized, select_where};
use super::names::shown_schema;
use super::parameters::{number_in, number_of, number_written};
use super::{Context, Parameter, words};
use crate::functions::{NUMERIC, operator_of};
use crate::rules::scalar::columns_for;
use crate::value::json::{self, planned_type};
use crate::value::types::{INTERVAL, Kind};
use crate::{Outcome, Result};

/// What a statement takes and gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Prepared {
    /// The type of each parameter. It is text where nothing shows another.
    pub parameters: Vec<DataType>,
    /// The columns of its rows, if it gives any. Where a type depends on a parameter's value, a run may give another.
    pub columns: Option<SchemaRef>,
}

fn is_query(parser: &mut DFParser) -> bool {
    super::syntax::bracket_follows(parser)
        || ["SELECT", "WITH", "VALUES", "FROM", "TABLE"].iter().any(|word| words(parser, word))
}

pub(super) fn takes_parameters(parser: &mut DFParser) -> bool {
    is_query(parser) || ["INSERT", "UPDATE", "DELETE"].iter().any(|word| words(parser, word))
}

/// `given` has the types that the caller knows.
pub(crate) async fn describe(context: &mut Context<'_>, sql: &str, given: &[Option<DataType>]) -> Result<Prepared> {
    let parameters = parameter_types(context, sql, given).await?;
    let nulls: Vec<_> = parameters.iter().map(|of| Parameter::written(None, of.clone())).collect();
    let columns = match Answer::of(sql)? {
        Answer::Execute(name) => {
            let kept = context.named.find(&name)?;
            let types: Vec<_> = kept.parameters.into_iter().map(Some).collect();
            Box::pin(describe(context, &kept.sql, &types)).await?.columns
        }
        Answer::Explain => Some(LogicalPlan::explain_schema()),
        Answer::Query => {
            let statement = super::parser_with(sql, Some(&nulls))?.0.parse_statement()?;
            Some(columns_of(context, context.plan_statement(statement).await?))
        }
        Answer::Show => {
            let command = super::parse(sql, &nulls)?.command;
            if let Outcome::Rows(rows) = command(context.again()).await? { Some(rows.schema()) } else { None }
        }
        Answer::WithoutRows => None,
    };
    Ok(Prepared { parameters, columns })
}

/// How a statement's columns are found.
enum Answer {
    Execute(String),
    Explain,
    Query,
    /// It changes nothing and costs little, so it is run.
    Show,
    WithoutRows,
}

impl Answer {
    fn of(sql: &str) -> Result<Self> {
        let parser = &mut super::parser(sql)?;
        Ok(if words(parser, "EXECUTE") {
            Self::Execute(super::syntax::name(parser)?)
        } else if words(parser, "EXPLAIN") {
            Self::Explain
        } else if is_query(parser) {
            Self::Query
        } else if ["SHOW", "DESCRIBE", "DESC"].iter().any(|word| words(parser, word)) {
            Self::Show
        } else {
            Self::WithoutRows
        })
    }
}

fn parsed(sql: &str) -> Option<Statement> {
    super::parser(sql).ok()?.parse_statement().ok()
}

fn columns_of(context: &Context, plan: LogicalPlan) -> SchemaRef {
    let names = shown_schema(&plan);
    let analysed = context.simplified(plan.clone()).unwrap_or(plan);
    let typed = names.fields().iter().zip(analysed.schema().fields());
    let schema = Schema::new(Vec::from_iter(typed.map(|(named, typed)| Field::clone(typed).with_name(named.name()))));
    json::shown_schema(&schema).unwrap_or_else(|| Arc::new(schema))
}

pub(crate) async fn parameter_types(
    context: &Context<'_>,
    sql: &str,
    given: &[Option<DataType>],
) -> Result<Vec<DataType>> {
    let count = super::tokens(sql)?.iter().filter_map(number_in).max().unwrap_or(0).max(given.len());
    let mut found = Found { types: given.to_vec(), lists: HashSet::new() };
    found.types.resize(count, None);
    // A statement that cannot be planned so says why when it has its values.
    if found.types.contains(&None)
        && let Some(Statement::Statement(statement)) = parsed(sql)
        && let Some(mut query) = found.as_query(context, *statement)?
    {
        found.spell_lists(&mut query);
        if let Ok(plan) = context.plan_query(query).await {
            plan.apply_with_subqueries(|node| found.in_node(node))?;
        }
    }
    Ok(found.types.into_iter().map(|of| of.unwrap_or(DataType::Utf8)).collect())
}

struct Found {
    types: Vec<Option<DataType>>,
    /// The numbers of those that are lists of what their places show.
    lists: HashSet<usize>,
}

impl Found {
    fn set(&mut self, number: usize, of: DataType) {
        if let Some(unknown @ None) = self.types.get_mut(number - 1).filter(|_| !of.is_null()) {
            *unknown = Some(if self.lists.contains(&number) { DataType::new_list(of, true) } else { of });
        }
    }

    /// A query that has the statement's parameters in like places, but for those that go straight into a column.
    fn as_query(&mut self, context: &Context, statement: ast::Statement) -> Result<Option<Box<ast::Query>>> {
        let last_name = |name: &ast::ObjectName| name.0.last().and_then(|part| part.as_ident()).map(normalized);
        let table_named =
            |name| context.source.tables().into_iter().find(|table| Some(&table.name) == last_name(name).as_ref());
        let set_by = |assignments: Vec<ast::Assignment>| {
            assignments.into_iter().map(|assignment| match &assignment.target {
                ast::AssignmentTarget::ColumnName(name) => (last_name(name), assignment.value),
                ast::AssignmentTarget::Tuple(_) => (None, assignment.value),
            })
        };
        let mut written: Vec<(Option<String>, ast::Expr)> = Vec::new();
        let (table, from, condition): (_, Vec<TableWithJoins>, _) = match statement {
            ast::Statement::Query(query) => return Ok(Some(query)),
            ast::Statement::Delete(ast::Delete { from, using, selection, .. }) => {
                let (ast::FromTable::WithFromKeyword(from) | ast::FromTable::WithoutKeyword(from)) = from;
                return Ok(Some(select_where([from, using.unwrap_or_default()].concat(), selection)?));
            }
            ast::Statement::Update(ast::Update { table, assignments, from, selection, .. }) => {
                let ast::TableFactor::Table { name, .. } = &table.relation else { return Ok(None) };
                let def = table_named(&name.clone());
                written.extend(set_by(assignments));
                let others =
                    from.map(|(ast::UpdateTableFromKind::BeforeSet(it) | ast::UpdateTableFromKind::AfterSet(it))| it);
                (def, [vec![table], others.unwrap_or_default()].concat(), selection)
            }
            ast::Statement::Insert(ast::Insert {
                table: ast::TableObject::TableName(name),
                columns,
                source: Some(source),
                on,
                ..
            }) => {
                let SetExpr::Values(values) = &*source.body else { return Ok(Some(source)) };
                let def = table_named(&name);
                let mut names: Vec<_> = columns.iter().map(last_name).collect();
                if names.is_empty() {
                    names.extend(def.iter().flat_map(|def| &def.columns).map(|column| Some(column.name.clone())));
                }
                written
                    .extend(values.rows.iter().flat_map(|row| names.iter().cloned().zip(row.content.iter().cloned())));
                if let Some(ast::OnInsert::OnConflict(ast::OnConflict {
                    action: ast::OnConflictAction::DoUpdate(update),
                    ..
                })) = on
                {
                    written.extend(set_by(update.assignments).filter(|(_, value)| number_written(value).is_some()));
                }
                (def, Vec::new(), None)
            }
            _ => return Ok(None),
        };
        let mut items = vec![SelectItem::UnnamedExpr(ast::Expr::value(ast::Value::Null))];
        for (column, value) in written {
            let column = table.as_ref().zip(column).and_then(|(table, name)| table.find_column(&name));
            let has_parameter =
                |part: &ast::Expr| number_written(part).map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(()));
            match number_written(&value).zip(column) {
                Some((number, column)) => self.set(number, planned_type(column.column_type)),
                None if ast::visit_expressions(&value, has_parameter).is_break() => {
                    items.push(SelectItem::UnnamedExpr(value))
                }
                None => {}
            }
        }
        let mut query = select_where(from, condition)?;
        if let SetExpr::Select(select) = &mut *query.body {
            select.projection = items;
        }
        Ok(self.types.contains(&None).then_some(query))
    }

    /// Spells `x = ANY($1)` as `x = $1`, which shows the type of the items.
    fn spell_lists(&mut self, query: &mut ast::Query) {
        _ = ast::visit_expressions_mut(query, |expr| {
            if let ast::Expr::AnyOp { left, right, .. } | ast::Expr::AllOp { left, right, .. } = expr
                && let Some(number) = number_written(right)
            {
                self.lists.insert(number);
                *expr = ast::Expr::BinaryOp { left: left.clone(), op: BinaryOperator::Eq, right: right.clone() };
            }
            ControlFlow::<()>::Continue(())
        });
    }

    fn give(&mut self, value: &Expr, of: DataType) {
        if let Expr::Placeholder(placeholder) = value
            && let Some(number) = number_of(&placeholder.id)
        {
            self.set(number, of);
        }
    }

    /// Those of `values` that are parameters get the type that `wanted` makes of the first of the others.
    fn meet<'a>(
        &mut self,
        values: impl IntoIterator<Item = &'a Expr>,
        schema: &DFSchema,
        wanted: fn(DataType) -> DataType,
    ) {
        let (unknown, known): (Vec<_>, Vec<_>) =
            values.into_iter().partition(|value| matches!(value, Expr::Placeholder(_)));
        if let Some(of) = known.iter().filter_map(|value| value.get_type(schema).ok()).find(|of| !of.is_null()) {
            unknown.iter().for_each(|value| self.give(value, wanted(of.clone())));
        }
    }

    fn in_node(&mut self, node: &LogicalPlan) -> datafusion::error::Result<TreeNodeRecursion> {
        let schema = columns_for(node)?;
        node.apply_expressions(|expr| {
            match node {
                LogicalPlan::Limit(_) => self.give(expr, DataType::Int64),
                LogicalPlan::Filter(_) => self.give(expr, DataType::Boolean),
                _ => {}
            }
            expr.apply(|part| {
                self.in_expr(part, &schema);
                Ok(TreeNodeRecursion::Continue)
            })
        })
    }

    fn in_expr(&mut self, expr: &Expr, schema: &DFSchema) {
        let same = |of| of;
        let in_arithmetic = |of: DataType| match Kind::of(&of) {
            Kind::Timestamp => INTERVAL,
            Kind::Date => DataType::Int64,
            Kind::Interval => DataType::Float64,
            _ => of,
        };
        match expr {
            Expr::Cast(cast) => self.give(&cast.expr, cast.field.data_type().clone()),
            Expr::Not(inner) => self.give(inner, DataType::Boolean),
            Expr::BinaryExpr(pair)
                if matches!(pair.op, Operator::Plus | Operator::Minus | Operator::Multiply | Operator::Divide) =>
            {
                self.meet([&*pair.left, &pair.right], schema, in_arithmetic)
            }
            Expr::BinaryExpr(pair) => self.meet([&*pair.left, &pair.right], schema, same),
            Expr::Between(range) => self.meet([&*range.expr, &range.low, &range.high], schema, same),
            Expr::InList(list) => self.meet([&*list.expr].into_iter().chain(&list.list), schema, same),
            Expr::Case(case) => {
                let results = case.when_then_expr.iter().map(|(_, then)| then).chain(&case.else_expr);
                self.meet(results.map(|result| &**result), schema, same)
            }
            Expr::AggregateFunction(call)
                if call.func.name().contains("quantile") || call.func.name().contains("percentile") =>
            {
                call.params.args.iter().for_each(|value| self.give(value, DataType::Float64))
            }
            Expr::ScalarFunction(call) => match call.name() {
                name if name == NUMERIC.name => {
                    call.args.iter().for_each(|value| self.give(value, DataType::Decimal128(38, 0)))
                }
                name if operator_of(name).is_some() => self.meet(&call.args, schema, in_arithmetic),
                "coalesce" | "nullif" | "least" | "greatest" | "make_array" => self.meet(&call.args, schema, same),
                name => {
                    if let ("time_bucket" | "time_bucket_gapfill" | "date_bin", Some(width)) = (name, call.args.first())
                    {
                        self.give(width, INTERVAL);
                    }
                    let fields = call.args.iter().map(|value| value.to_field(schema).map(|(_, field)| field));
                    let wanted =
                        fields.collect::<Result<Vec<_>, _>>().and_then(|fields| fields_with_udf(&fields, &*call.func));
                    for (value, field) in call.args.iter().zip(wanted.unwrap_or_default()) {
                        self.give(value, field.data_type().clone());
                    }
                }
            },
            _ => {}
        }
    }
}
