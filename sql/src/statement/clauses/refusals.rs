//! The clauses that furl does not have.
//!
//! Each pattern names all fields of its node, so that one which a later parser adds fails to compile. A field that is
//! bound to `_` is honoured, is refused by DataFusion, or is only a way to spell the clause.

use std::ops::ControlFlow;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::Volatility;
use datafusion::sql::sqlparser::ast::*;

use super::{Flow, flow, name_of, normalized};
use crate::error::refuse;

/// Whether a clause is there, its name, and what to write instead.
type Clause<'a> = (bool, &'a str, &'a str);

const LEAVE_OUT: &str = "leave it out";

fn refuse_any(clauses: &[Clause]) -> Result<()> {
    match clauses.iter().find(|(is_there, ..)| *is_there) {
        Some((_, name, advice)) => refuse!("furl has no {name}; {advice}"),
        None => Ok(()),
    }
}

pub(super) struct Refusals<'a> {
    pub state: &'a SessionState,
}

impl VisitorMut for Refusals<'_> {
    type Break = DataFusionError;

    fn pre_visit_statement(&mut self, node: &mut Statement) -> Flow {
        flow(statement(node))
    }

    fn pre_visit_query(&mut self, node: &mut Query) -> Flow {
        flow(query(node).and_then(|()| self.drawn_once(node)))
    }

    fn pre_visit_select(&mut self, node: &mut Select) -> Flow {
        flow(select(node))
    }

    fn pre_visit_table_factor(&mut self, node: &mut TableFactor) -> Flow {
        flow(table(node))
    }

    fn pre_visit_expr(&mut self, node: &mut Expr) -> Flow {
        flow(if let Expr::Function(call) = node { self.function(call) } else { operation(node) })
    }
}

/// Statements of other kinds are refused whole, once they are planned.
pub(crate) fn statement(node: &Statement) -> Result<()> {
    match node {
        Statement::Insert(node) => insert(node),
        Statement::Update(node) => update(node),
        Statement::Delete(node) => delete(node),
        Statement::Explain {
            describe_alias: _,
            analyze: _,
            verbose: _,
            query_plan,
            estimate,
            statement: _,
            format: _,
            options,
        } => refuse_any(&[(*query_plan || *estimate || options.is_some(), "such option of EXPLAIN", LEAVE_OUT)]),
        _ => Ok(()),
    }
}

fn insert(node: &Insert) -> Result<()> {
    let Insert {
        insert_token: _,
        optimizer_hints: _,
        into: _,
        table: _,
        columns: _,
        source: _,
        has_table_keyword: _,
        overwrite: _,
        replace_into: _,
        or,
        ignore,
        table_alias,
        assignments,
        partitioned,
        after_columns,
        on,
        returning,
        output,
        priority,
        insert_alias,
        settings,
        format_clause,
        multi_table_insert_type,
        multi_table_into_clauses,
        multi_table_when_clauses,
        multi_table_else_clause,
    } = node;
    let has_several_tables = multi_table_insert_type.is_some()
        || !multi_table_into_clauses.is_empty()
        || !multi_table_when_clauses.is_empty()
        || multi_table_else_clause.is_some();
    refuse_any(&[
        (
            or.is_some_and(|or| on.is_some() || !matches!(or, SqliteOnConflict::Replace | SqliteOnConflict::Ignore))
                || *ignore
                || !matches!(on, None | Some(OnInsert::OnConflict(_))),
            "such conflict clause",
            "write ON CONFLICT",
        ),
        (table_alias.is_some() || insert_alias.is_some(), "alias in INSERT", LEAVE_OUT),
        (!assignments.is_empty(), "INSERT ... SET", "write VALUES"),
        (partitioned.is_some() || !after_columns.is_empty(), "PARTITION clause", LEAVE_OUT),
        (returning.is_some() || output.is_some(), "RETURNING", "select the rows afterwards"),
        (priority.is_some(), "priority of INSERT", LEAVE_OUT),
        (settings.is_some(), "SETTINGS clause", "use SET"),
        (format_clause.is_some(), "FORMAT clause", "load files with `furl ingest`"),
        (has_several_tables, "INSERT into several tables", "write one for each"),
    ])
}

fn update(node: &Update) -> Result<()> {
    let Update {
        update_token: _,
        optimizer_hints: _,
        assignments: _,
        from: _,
        selection: _,
        table,
        returning,
        output,
        or,
        order_by,
        limit,
    } = node;
    changed_tables(std::slice::from_ref(table), "FROM")?;
    refuse_any(&[
        (or.is_some(), "conflict clause in UPDATE", LEAVE_OUT),
        (returning.is_some() || output.is_some(), "RETURNING", "select the rows afterwards"),
        (!order_by.is_empty() || limit.is_some(), "UPDATE with ORDER BY or LIMIT", "pick the rows with WHERE"),
    ])
}

fn delete(node: &Delete) -> Result<()> {
    let Delete {
        delete_token: _,
        optimizer_hints: _,
        selection: _,
        using: _,
        tables,
        from,
        returning,
        output,
        order_by,
        limit,
    } = node;
    let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = from;
    changed_tables(if tables.is_empty() { from } else { &[] }, "USING")?;
    refuse_any(&[
        (returning.is_some() || output.is_some(), "RETURNING", "select the rows first"),
        (!order_by.is_empty() || limit.is_some(), "DELETE with ORDER BY or LIMIT", "pick the rows with WHERE"),
    ])
}

/// The statement names any other tables after the word `others`.
fn changed_tables(tables: &[TableWithJoins], others: &str) -> Result<()> {
    match tables {
        [TableWithJoins { relation: TableFactor::Table { args: None, alias, .. }, joins }] if joins.is_empty() => {
            let is_renamed = alias.as_ref().is_some_and(|alias| !alias.columns.is_empty());
            refuse_any(&[(is_renamed, "aliases for the columns of a table that is changed", "use their own names")])
        }
        _ => refuse_any(&[(
            true,
            "change of rows through a join",
            &format!("name one table, and the others after {others}"),
        )]),
    }
}

pub(super) fn external_columns(columns: &[ColumnDef]) -> Result<()> {
    for ColumnDef { name, data_type: _, options } in columns {
        for ColumnOptionDef { name: _, option } in options {
            if !matches!(option, ColumnOption::Null | ColumnOption::NotNull) {
                refuse!("column {name} of an external table cannot have {option}; {LEAVE_OUT}");
            }
        }
    }
    Ok(())
}

fn query(node: &Query) -> Result<()> {
    let Query { with, body, order_by, limit_clause, fetch, locks, for_clause, settings, format_clause, pipe_operators } =
        node;
    if let Some(With { with_token: _, recursive, cte_tables }) = with {
        cte_tables.iter().try_for_each(|table| named_query(table, *recursive))?;
    }
    if let Some(OrderBy { kind, interpolate }) = order_by {
        let is_filled = |OrderByExpr { expr: _, options: _, with_fill }: &OrderByExpr| with_fill.is_some();
        refuse_any(&[match kind {
            OrderByKind::All(_) => (interpolate.is_some(), "INTERPOLATE", "group by time_bucket_gapfill"),
            OrderByKind::Expressions(keys) => {
                (interpolate.is_some() || keys.iter().any(is_filled), "WITH FILL", "group by time_bucket_gapfill")
            }
        }])?;
    }
    if let Some(LimitClause::LimitOffset { limit: _, offset: _, limit_by }) = limit_clause {
        refuse_any(&[(!limit_by.is_empty(), "LIMIT BY", "filter on row_number()")])?;
    }
    if let Some(Fetch { with_ties, percent, quantity: _ }) = fetch {
        refuse_any(&[
            (*with_ties, "FETCH ... WITH TIES", "filter on rank()"),
            (*percent, "FETCH ... PERCENT", "filter on cume_dist()"),
        ])?;
    }
    pipe_operators.iter().try_for_each(pipe)?;
    refuse_any(&[
        (
            matches!(**body, SetExpr::Insert(_)),
            "INSERT in or after WITH",
            "write INSERT INTO table WITH ... SELECT ...",
        ),
        (matches!(**body, SetExpr::Delete(_)), "DELETE in or after WITH", "write a subquery in its WHERE"),
        (
            matches!(**body, SetExpr::Update(_) | SetExpr::Merge(_)),
            "MERGE, or UPDATE in or after WITH",
            "write INSERT ... ON CONFLICT, or UPDATE with a subquery",
        ),
        (!locks.is_empty(), "locks on rows", "leave out FOR UPDATE or FOR SHARE"),
        (for_clause.is_some() || format_clause.is_some(), "clause for the output's format", "use --format or COPY"),
        (settings.is_some(), "SETTINGS clause", "use SET"),
    ])
}

/// `MATERIALIZED` changes no answer, given [`Refusals::drawn_once`].
fn named_query(node: &Cte, is_recursive: bool) -> Result<()> {
    let Cte { alias: name, query, from, materialized: _, closing_paren_token: _ } = node;
    let is_loop = is_recursive && matches!(*query.body, SetExpr::SetOperation { op: SetOperator::Union, .. });
    let has_more = query.with.is_some()
        || query.order_by.is_some()
        || query.limit_clause.is_some()
        || query.fetch.is_some()
        || !query.pipe_operators.is_empty();
    alias(Some(name))?;
    refuse_any(&[
        (from.is_some(), "FROM after a WITH query", "start the main query with SELECT"),
        (
            is_loop && has_more,
            "WITH, ORDER BY or LIMIT on a UNION in WITH RECURSIVE",
            "put it in the query that reads it",
        ),
    ])
}

fn pipe(node: &PipeOperator) -> Result<()> {
    match node {
        PipeOperator::Aggregate { full_table_exprs, group_by_expr } => {
            let is_sorted = |item: &ExprWithAliasAndOrderBy| item.order_by != OrderByOptions::default();
            let has_order = full_table_exprs.iter().chain(group_by_expr).any(is_sorted);
            refuse_any(&[(has_order, "order in |> AGGREGATE", "add |> ORDER BY")])
        }
        PipeOperator::Join(node) => {
            let merges = super::using::merges_keys(node);
            refuse_any(&[(merges, "USING or NATURAL in |> JOIN", "write ON")]).and_then(|()| join(node))
        }
        PipeOperator::Select { exprs } | PipeOperator::Extend { exprs } => exprs.iter().try_for_each(item),
        _ => Ok(()),
    }
}

/// Hints are comments, as they are to PostgreSQL.
fn select(node: &Select) -> Result<()> {
    let Select {
        select_token: _,
        optimizer_hints: _,
        distinct: _,
        top_before_distinct: _,
        selection: _,
        having: _,
        named_window: _,
        qualify: _,
        window_before_qualify: _,
        flavor: _,
        select_modifiers,
        top,
        projection,
        exclude,
        into,
        from,
        lateral_views,
        prewhere,
        connect_by,
        group_by,
        cluster_by,
        distribute_by,
        sort_by,
        value_table_mode,
    } = node;
    let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = group_by;
    projection.iter().try_for_each(item)?;
    from.iter().flat_map(|table| &table.joins).try_for_each(join)?;
    refuse_any(&[
        (select_modifiers.is_some() || value_table_mode.is_some(), "such modifier of SELECT", LEAVE_OUT),
        (top.is_some(), "TOP", "write LIMIT"),
        (exclude.is_some(), "EXCLUDE after a list of columns", "write * EXCLUDE (...)"),
        (into.is_some(), "SELECT INTO", "write CREATE TABLE name AS SELECT"),
        (!lateral_views.is_empty(), "LATERAL VIEW", "write unnest(...)"),
        (prewhere.is_some(), "PREWHERE", "write WHERE"),
        (!connect_by.is_empty(), "CONNECT BY", "write WITH RECURSIVE"),
        (
            !modifiers.is_empty(),
            "modifier after GROUP BY",
            "write GROUP BY ROLLUP (...), CUBE (...) or GROUPING SETS (...)",
        ),
        (!cluster_by.is_empty() || !sort_by.is_empty(), "CLUSTER BY or SORT BY", "write ORDER BY"),
        (!distribute_by.is_empty(), "DISTRIBUTE BY", LEAVE_OUT),
    ])
}

fn item(node: &SelectItem) -> Result<()> {
    match node {
        SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { expr: _, alias: _ } => Ok(()),
        SelectItem::ExprWithAliases { .. } => refuse_any(&[(true, "list of aliases for a column", "give it one")]),
        SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
            let WildcardAdditionalOptions {
                wildcard_token: _,
                opt_exclude: _,
                opt_except: _,
                opt_replace: _,
                opt_ilike,
                opt_rename,
                opt_alias,
            } = options;
            let is_there = opt_ilike.is_some() || opt_rename.is_some() || opt_alias.is_some();
            refuse_any(&[(is_there, "ILIKE, RENAME or AS after *", "list the columns")])
        }
    }
}

fn join(node: &Join) -> Result<()> {
    use JoinOperator as Kind;
    let Join { relation: _, global, join_operator } = node;
    refuse_any(&[(*global, "GLOBAL JOIN", "write JOIN")])?;
    let (name, advice) = match join_operator {
        Kind::Join(_) | Kind::Inner(_) | Kind::FullOuter(_) | Kind::CrossJoin(JoinConstraint::None) => return Ok(()),
        Kind::Left(_) | Kind::LeftOuter(_) | Kind::LeftSemi(_) | Kind::LeftAnti(_) => return Ok(()),
        Kind::Right(_) | Kind::RightOuter(_) | Kind::RightSemi(_) | Kind::RightAnti(_) => return Ok(()),
        Kind::CrossJoin(_) => ("CROSS JOIN with a condition", "write JOIN"),
        Kind::Semi(_) | Kind::Anti(_) => ("SEMI or ANTI JOIN without a side", "write LEFT SEMI JOIN or LEFT ANTI JOIN"),
        Kind::CrossApply | Kind::OuterApply => ("APPLY", "write JOIN LATERAL"),
        Kind::AsOf { .. } => ("ASOF JOIN", "write JOIN LATERAL (... ORDER BY ... LIMIT 1)"),
        Kind::StraightJoin(_) => ("STRAIGHT_JOIN", "write JOIN"),
        Kind::ArrayJoin | Kind::LeftArrayJoin | Kind::InnerArrayJoin => ("ARRAY JOIN", "write unnest(...)"),
    };
    refuse_any(&[(true, name, advice)])
}

fn alias(node: Option<&TableAlias>) -> Result<()> {
    let Some(TableAlias { explicit: _, name: _, columns, at }) = node else { return Ok(()) };
    let has_type = |TableAliasColumnDef { name: _, data_type }: &TableAliasColumnDef| data_type.is_some();
    refuse_any(&[
        (columns.iter().any(has_type), "types in an alias", "use CAST"),
        (at.is_some(), "AT in an alias", LEAVE_OUT),
    ])
}

fn table(node: &TableFactor) -> Result<()> {
    let sampled = |sample: &Option<_>| (sample.is_some(), "TABLESAMPLE", "write WHERE random() < 0.01");
    let numbered = |is_there: bool| (is_there, "WITH ORDINALITY or WITH OFFSET", "use row_number()");
    let is_named = |argument: &FunctionArg| !matches!(argument, FunctionArg::Unnamed(_));
    let named = |args: &[FunctionArg]| (args.iter().any(is_named), "named arguments in FROM", "give them in order");
    match node {
        TableFactor::Table {
            name: function,
            alias: name,
            args,
            with_hints,
            version,
            with_ordinality,
            partitions,
            json_path,
            sample,
            index_hints,
        } => {
            if let Some(TableFunctionArgs { args, settings }) = args {
                refuse_any(&[named(args), (settings.is_some(), "SETTINGS clause", "use SET")])?;
                constant_arguments(function, args)?;
            }
            alias(name.as_ref())?;
            refuse_any(&[
                (!with_hints.is_empty() || !index_hints.is_empty(), "hints on a table", "leave them out"),
                (version.is_some(), "earlier versions of a table", "filter on its time column"),
                (!partitions.is_empty(), "PARTITION clause", "write WHERE"),
                (json_path.is_some(), "path after a table's name", LEAVE_OUT),
                numbered(*with_ordinality),
                sampled(sample),
            ])
        }
        TableFactor::Derived { lateral: _, subquery: _, alias: name, sample } => {
            alias(name.as_ref()).and_then(|()| refuse_any(&[sampled(sample)]))
        }
        TableFactor::Function { lateral: _, name: function, args, with_ordinality, alias: name } => {
            constant_arguments(function, args)?;
            alias(name.as_ref()).and_then(|()| refuse_any(&[named(args), numbered(*with_ordinality)]))
        }
        TableFactor::UNNEST { alias: name, array_exprs: _, with_offset, with_offset_alias, with_ordinality } => {
            let is_numbered = *with_offset || with_offset_alias.is_some() || *with_ordinality;
            alias(name.as_ref()).and_then(|()| refuse_any(&[numbered(is_numbered)]))
        }
        TableFactor::NestedJoin { table_with_joins, alias: name } => {
            alias(name.as_ref()).and_then(|()| table_with_joins.joins.iter().try_for_each(join))
        }
        TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } => {
            refuse_any(&[(true, "PIVOT or UNPIVOT", "write aggregates with FILTER, or UNION ALL")])
        }
        TableFactor::TableFunction { .. }
        | TableFactor::JsonTable { .. }
        | TableFactor::OpenJsonTable { .. }
        | TableFactor::MatchRecognize { .. }
        | TableFactor::XmlTable { .. }
        | TableFactor::SemanticView { .. } => {
            refuse_any(&[(true, "such item of FROM", "name a table, a view, a subquery or a function")])
        }
    }
}

fn constant_arguments(function: &ObjectName, arguments: &[FunctionArg]) -> Result<()> {
    let varies = |expr: &Expr| match expr {
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Subquery(_) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    let name = function.to_string().to_lowercase();
    if ["generate_series", "range"].contains(&name.as_str())
        && arguments.iter().any(|argument| visit_expressions(argument, varies).is_break())
    {
        refuse!("{name} in FROM takes no column or subquery; write SELECT unnest({name}(...))");
    }
    Ok(())
}

fn operation(node: &Expr) -> Result<()> {
    match node {
        Expr::Like { any, pattern, .. } | Expr::ILike { any, pattern, .. } => {
            let is_quantified =
                matches!(&**pattern, Expr::Function(call) if ["all", "some"].contains(&name_of(call).as_str()));
            refuse_any(&[(
                *any || is_quantified,
                "LIKE ANY or LIKE ALL",
                "join a LIKE for each pattern with OR or AND",
            )])
        }
        // DataFusion would make the whole text the one item. One in plain quotes has become an array by now.
        Expr::Cast { expr, data_type: DataType::Array(_), .. } => {
            let is_text = matches!(&**expr, Expr::Value(literal) if literal.value.clone().into_string().is_some());
            refuse_any(&[(is_text, "arrays written in such quotes", "write ARRAY['a', 'b']")])
        }
        Expr::BinaryOp { op: BinaryOperator::Overlaps, .. } => {
            refuse_any(&[(true, "OVERLAPS", "write start1 < end2 AND start2 < end1")])
        }
        _ => Ok(()),
    }
}

impl Refusals<'_> {
    fn function(&self, call: &Function) -> Result<()> {
        let Function { name: _, uses_odbc_syntax: _, parameters, args, filter, null_treatment, over, within_group } =
            call;
        let mut is_as_aggregate =
            filter.is_some() || null_treatment.is_some() || over.is_some() || !within_group.is_empty();
        match args {
            FunctionArguments::None => {}
            FunctionArguments::Subquery(_) => refuse_any(&[(
                name_of(call) != "array",
                "subquery as the arguments of a call",
                "put it in brackets of its own",
            )])?,
            FunctionArguments::List(FunctionArgumentList { duplicate_treatment, args, clauses }) => {
                is_as_aggregate |= duplicate_treatment.is_some() || !clauses.is_empty();
                let is_distinct = *duplicate_treatment == Some(DuplicateTreatment::Distinct);
                let is_row = |argument: &FunctionArg| match argument {
                    FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => is_distinct,
                    FunctionArg::Unnamed(value) => !matches!(value, FunctionArgExpr::Expr(_)),
                    FunctionArg::Named { .. } | FunctionArg::ExprNamed { .. } => false,
                };
                refuse_any(&[(args.iter().any(is_row), "whole rows as arguments", "name a column")])?;
            }
        }
        let name = name_of(call);
        if ["current_timestamp", "current_time", "localtimestamp", "localtime"].contains(&name.as_str())
            && matches!(args, FunctionArguments::List(list) if !list.args.is_empty())
        {
            refuse!("{name} takes no precision; leave it out, or write date_trunc('second', now())");
        }
        let is_scalar = || {
            let state = self.state;
            state.scalar_functions().contains_key(&name)
                || state.higher_order_functions().contains_key(&name)
                || name.starts_with("unnest")
        };
        if is_as_aggregate && is_scalar() {
            refuse!("{name} is not an aggregate, so it takes no DISTINCT, ORDER BY, FILTER, OVER or WITHIN GROUP");
        }
        refuse_any(&[(*parameters != FunctionArguments::None, "second list of arguments", "put them all in one")])
    }

    /// A `WITH` query runs each time that it is read, so `random()` in it would not give the same values each time.
    fn drawn_once(&self, query: &Query) -> Result<()> {
        for table in query.with.iter().flat_map(|with| &with.cte_tables) {
            let drawn = visit_expressions(&table.query, |expr| {
                let Expr::Function(call) = expr else { return ControlFlow::Continue(()) };
                match self.state.scalar_functions().get(&name_of(call)) {
                    Some(function) if function.signature().volatility == Volatility::Volatile => {
                        ControlFlow::Break(call.name.to_string())
                    }
                    _ => ControlFlow::Continue(()),
                }
            });
            if let ControlFlow::Break(function) = drawn
                && is_read_twice(query, table)
            {
                let name = &table.alias.name;
                refuse!(
                    "{name} is read more than once, and {function}() would differ each time; store its rows in a table"
                );
            }
        }
        Ok(())
    }
}

/// Whether `query` reads `table` twice, itself or through its other `WITH` queries.
fn is_read_twice(query: &Query, table: &Cte) -> bool {
    let mut reader = table;
    let tables = || query.with.iter().flat_map(|with| &with.cte_tables);
    for _ in tables() {
        let reads = |query: &Query| {
            let mut count = 0;
            let _ = visit_relations(query, |name| {
                let is_it =
                    |part: &ObjectNamePart| part.as_ident().map(normalized) == Some(normalized(&reader.alias.name));
                count += usize::from(matches!(&name.0[..], [only] if is_it(only)));
                ControlFlow::<()>::Continue(())
            });
            count
        };
        if reads(query) - reads(&reader.query) > 1 {
            return true;
        }
        match tables().find(|other| !std::ptr::eq(*other, reader) && reads(&other.query) > 0) {
            Some(next) => reader = next,
            None => break,
        }
    }
    false
}
