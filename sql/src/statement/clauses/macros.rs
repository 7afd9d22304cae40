//! Functions of PostgreSQL and DuckDB that are other names for furl's, or short for an expression.
//!
//! They are written out after the columns have their names, so a view can keep them wherever it can keep what they stand for.

use std::ops::ControlFlow;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::*;

use super::from_items::plain_arguments;
use super::rows::binary;
use super::{Flow, flow, name_of, walk};
use crate::catalog::settings::VERSION;
use crate::error::refuse;
use crate::statement::grammar::{call, text, text_of};
use crate::statement::{parameters, parser, settings};

/// Names, and the function that they are of.
const SYNONYMS: &[(&[&str], &str)] = &[
    (&["arbitrary"], "any_value"),
    (&["argmax"], "arg_max"),
    (&["argmin"], "arg_min"),
    (&["datediff"], "date_diff"),
    (&["json_build_array"], "jsonb_build_array"),
    (&["json_build_object", "json_object"], "jsonb_build_object"),
    (&["lcase"], "lower"),
    (&["len"], "length"),
    (&["list"], "array_agg"),
    (&["list_value"], "make_array"),
    (&["quantile", "quantile_disc"], "percentile_disc"),
    (&["quantile_cont"], "percentile_cont"),
    (&["string_split_regex"], "regexp_split_to_array"),
    (&["string_split", "str_split", "split"], "string_to_array"),
    (&["strlen"], "octet_length"),
    (&["suffix"], "ends_with"),
    (&["prefix"], "starts_with"),
    (&["to_json"], "to_jsonb"),
    (&["transaction_timestamp", "statement_timestamp", "get_current_timestamp"], "now"),
    (&["typeof"], "pg_typeof"),
    (&["ucase"], "upper"),
];

/// Names, their number of arguments, and the expression that they stand for.
const TEMPLATES: &[(&[&str], usize, &str)] = &[
    (&["age"], 1, "age(CAST(current_date AS TIMESTAMP), CAST($1 AS TIMESTAMP))"),
    (&["array_lower"], 2, "CASE WHEN array_length($1, $2) > 0 THEN 1 END"),
    (&["array_upper"], 2, "nullif(CAST(array_length($1, $2) AS BIGINT), 0)"),
    (&["date"], 1, "CAST($1 AS DATE)"),
    (&["date_add"], 2, "$1 + $2"),
    (&["date_subtract"], 2, "$1 - $2"),
    (&["day", "dayofmonth"], 1, "CAST(extract(day FROM $1) AS BIGINT)"),
    (&["dayname"], 1, "to_char($1, 'FMDay')"),
    (&["dayofweek", "weekday"], 1, "CAST(extract(dow FROM $1) AS BIGINT)"),
    (&["dayofyear"], 1, "CAST(extract(doy FROM $1) AS BIGINT)"),
    (&["epoch"], 1, "date_part('epoch', $1)"),
    (&["generate_subscripts"], 2, "unnest(range(1, CAST(array_length($1, $2) AS BIGINT) + 1))"),
    (&["hour"], 1, "CAST(extract(hour FROM $1) AS BIGINT)"),
    (&["if", "iff"], 3, "CASE WHEN $1 THEN $2 ELSE $3 END"),
    (&["isinf"], 1, "abs(CAST($1 AS DOUBLE)) = CAST('Infinity' AS DOUBLE)"),
    (&["isodow"], 1, "CAST(extract(isodow FROM $1) AS BIGINT)"),
    (&["last_day"], 1, "CAST(date_trunc('month', CAST($1 AS TIMESTAMP)) + INTERVAL '1 month -1 day' AS DATE)"),
    (&["make_timestamptz"], 6, "CAST(make_timestamp($1, $2, $3, $4, $5, $6) AS TIMESTAMPTZ)"),
    (&["minute"], 1, "CAST(extract(minute FROM $1) AS BIGINT)"),
    (&["month"], 1, "CAST(extract(month FROM $1) AS BIGINT)"),
    (&["monthname"], 1, "to_char($1, 'FMMonth')"),
    (&["quarter"], 1, "CAST(extract(quarter FROM $1) AS BIGINT)"),
    (&["quote_literal"], 1, "CASE WHEN $1 IS NOT NULL THEN format('%L', $1) END"),
    (&["regexp_extract"], 2, "furl_regexp_group($1, '***r:' || $2, 0)"),
    (&["regexp_extract"], 3, "furl_regexp_group($1, '***r:' || $2, $3)"),
    (&["regexp_full_match"], 2, r"regexp_like($1, '***r:\A(?:' || $2 || ')\z')"),
    (&["regexp_split_to_table"], 2, "unnest(regexp_split_to_array($1, $2))"),
    (&["second"], 1, "CAST(floor(extract(second FROM $1)) AS BIGINT)"),
    (&["to_days"], 1, "INTERVAL '1 day' * $1"),
    (&["to_hours"], 1, "INTERVAL '1 hour' * $1"),
    (&["to_minutes"], 1, "INTERVAL '1 minute' * $1"),
    (&["to_seconds"], 1, "INTERVAL '1 second' * $1"),
    (&["week", "weekofyear"], 1, "CAST(extract(week FROM $1) AS BIGINT)"),
    (&["year"], 1, "CAST(extract(year FROM $1) AS BIGINT)"),
    // The catalog's.
    (&["col_description", "obj_description", "shobj_description", "pg_get_serial_sequence"], 2, "CAST(NULL AS TEXT)"),
    (&["current_database", "current_catalog"], 0, "'furl'"),
    (&["current_schema"], 0, "'public'"),
    (&["current_schemas"], 1, "CASE WHEN $1 THEN ARRAY['pg_catalog', 'public'] ELSE ARRAY['public'] END"),
    (&["furl_relation_name"], 1, r##"(SELECT quote_ident("#name") FROM "furl:catalog:relations" WHERE "#oid" = $1)"##),
    (&["obj_description"], 1, "CAST(NULL AS TEXT)"),
    (&["pg_advisory_unlock_all"], 0, "''"),
    (&["pg_encoding_to_char"], 1, "CASE WHEN $1 = 6 THEN 'UTF8' END"),
    (&["pg_get_constraintdef"], 1, KEY_DEFINITION),
    (&["pg_get_constraintdef"], 2, KEY_DEFINITION),
    (&["pg_get_expr"], 2, "$1"),
    (&["pg_get_expr"], 3, "$1"),
    (&["pg_get_indexdef"], 1, INDEX_DEFINITION),
    (&["pg_get_indexdef"], 3, INDEX_DEFINITION),
    (&["pg_get_userbyid"], 1, "'furl'"),
    (&["pg_get_viewdef"], 1, VIEW_DEFINITION),
    (&["pg_get_viewdef"], 2, VIEW_DEFINITION),
    (&["pg_is_in_recovery"], 0, "false"),
    (&["pg_table_is_visible", "pg_type_is_visible", "pg_function_is_visible", "pg_collation_is_visible"], 1, "true"),
    (
        &["to_regclass"],
        1,
        r##"(SELECT "#oid" FROM "furl:catalog:relations" WHERE "#name" = array_element(parse_ident($1), -1) OR CAST("#oid" AS TEXT) = $1)"##,
    ),
    (&["to_regtype"], 1, r##"(SELECT "#oid" FROM "furl:catalog:types" WHERE lower($1) IN ("#name", "#sql_name"))"##),
];

const KEY_DEFINITION: &str =
    r##"(SELECT 'PRIMARY KEY (' || "#key" || ')' FROM "furl:catalog:relations" WHERE "#oid" + 1 = $1)"##;
const INDEX_DEFINITION: &str = r##"(SELECT 'CREATE UNIQUE INDEX ' || quote_ident("#name" || '_pkey') || ' ON ' || quote_ident("#name")
    || ' USING btree (' || "#key" || ')' FROM "furl:catalog:relations" WHERE "#oid" + 1 = $1)"##;
const VIEW_DEFINITION: &str = r##"(SELECT "#query" FROM "furl:catalog:relations" WHERE "#oid" = $1)"##;

/// Those that [`Expander::special`] knows.
const SPECIAL: &[&str] = &[
    "count_if",
    "countif",
    "current_setting",
    "group_concat",
    "json_agg",
    "json_extract",
    "json_extract_string",
    "jsonb_agg",
    "listagg",
    "strftime",
    "strptime",
];

/// The bytes of SQL that the arguments of all templates may come to. Some have an argument twice.
const MOST_BYTES: usize = 16 << 20;

pub(crate) fn macro_names() -> impl Iterator<Item = &'static str> {
    let names = SYNONYMS.iter().map(|(names, _)| *names).chain(TEMPLATES.iter().map(|(names, ..)| *names));
    names.flatten().chain(SPECIAL).copied()
}

pub(crate) fn expand_macros(state: &SessionState, statement: &mut Statement) -> Result<()> {
    walk(statement, &mut Expander { state, bytes: 0, reads_tables: false, reads_catalog: false })
}

struct Expander<'a> {
    state: &'a SessionState,
    bytes: usize,
    /// What the queries so far have in their `FROM`.
    reads_tables: bool,
    reads_catalog: bool,
}

impl VisitorMut for Expander<'_> {
    type Break = DataFusionError;

    fn pre_visit_select(&mut self, select: &mut Select) -> Flow {
        _ = visit_relations(&select.from, |name| {
            let name = name.to_string().to_lowercase();
            self.reads_tables = true;
            self.reads_catalog |= ["pg_", "information_schema.", "furl:catalog"].iter().any(|part| name.contains(part));
            ControlFlow::<()>::Continue(())
        });
        Flow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        flow(self.expanded(expr).map(|expanded| {
            if let Some(expanded) = expanded {
                *expr = expanded;
            }
        }))
    }
}

/// Whether it has `DISTINCT` or `ORDER BY` inside its brackets.
fn has_clauses(function: &Function) -> bool {
    let FunctionArguments::List(list) = &function.args else { return false };
    list.duplicate_treatment.is_some() || !list.clauses.is_empty()
}

/// The literal in a parameter's value.
fn uncast(value: &Expr) -> &Expr {
    match value {
        Expr::Cast { expr, .. } | Expr::Nested(expr) => uncast(expr),
        other => other,
    }
}

fn renamed(function: &Function, name: &str) -> Function {
    Function { name: Ident::new(name).into(), ..function.clone() }
}

/// `function` with other arguments, and all its clauses.
fn with_arguments(mut function: Function, arguments: Vec<FunctionArgExpr>) -> Function {
    if let FunctionArguments::List(list) = &mut function.args {
        list.args = arguments.into_iter().map(FunctionArg::Unnamed).collect();
    }
    function
}

/// DuckDB's `%f` is microseconds, and its `%g` milliseconds.
fn strftime_template(template: &Expr) -> Result<Expr> {
    match text_of(template).filter(|template| template.contains('%')) {
        Some(template) => Ok(text(
            Vec::from_iter(template.split("%%").map(|part| part.replace("%f", "%6f").replace("%g", "%3f"))).join("%%"),
        )),
        None => refuse!("strftime and strptime take a constant template, such as '%Y-%m-%d'"),
    }
}

/// The steps of DuckDB's `$.a.b[0]`, or one key.
fn json_steps(path: &Expr) -> Result<Expr> {
    let steps = match text_of(path).filter(|path| !path.contains(['"', '*', '#']) && !path.starts_with('/')) {
        Some(path) if let Some(steps) = path.strip_prefix('$') => {
            steps.split(['.', '[', ']']).filter(|step| !step.is_empty()).map(text).collect()
        }
        Some(key) => vec![text(key)],
        None => refuse!("json_extract takes a plain path such as '$.a.b[0]'; for others, write value->'a'->'b'"),
    };
    Ok(Expr::Array(Array { elem: steps, named: true }))
}

impl Expander<'_> {
    fn expanded(&mut self, expr: &Expr) -> Result<Option<Expr>> {
        let function = match expr {
            Expr::Function(function) => function,
            Expr::Identifier(word)
                if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("current_schema") =>
            {
                return Ok(Some(text("public")));
            }
            _ => return Ok(None),
        };
        let name = name_of(function);
        let arguments = match &function.args {
            FunctionArguments::None => Some(Vec::new()),
            FunctionArguments::List(list) => plain_arguments(&list.args),
            FunctionArguments::Subquery(rows) => return array_of(rows).map(Some),
        };
        let is_registered =
            self.state.scalar_functions().contains_key(&name) || self.state.aggregate_functions().contains_key(&name);
        if let Some(special) = self.special(&name, function, arguments.as_deref().unwrap_or_default())? {
            return Ok(Some(special));
        }
        if let Some((_, own)) = SYNONYMS.iter().find(|(names, _)| !is_registered && names.contains(&&*name)) {
            return Ok(Some(Expr::Function(renamed(function, own))));
        }
        let Some(arguments) = arguments.filter(|arguments| !is_registered || (name == "age" && arguments.len() == 1))
        else {
            return Ok(None);
        };
        let mut templates = TEMPLATES.iter().filter(|(names, ..)| names.contains(&&*name)).peekable();
        let Some(&&(_, usual_count, _)) = templates.peek() else { return Ok(None) };
        if has_clauses(function)
            || function.filter.is_some()
            || function.over.is_some()
            || !function.within_group.is_empty()
        {
            refuse!("{name} is not an aggregate, so it takes no DISTINCT, ORDER BY, FILTER, OVER or WITHIN GROUP");
        }
        match templates.find(|(_, count, _)| *count == arguments.len()) {
            Some((.., template)) => self.filled(template, &arguments).map(Some),
            None => refuse!("{name} cannot take ({}) arguments; give it {usual_count}", arguments.len()),
        }
    }

    fn filled(&mut self, template: &str, arguments: &[Expr]) -> Result<Expr> {
        self.bytes +=
            template.matches('$').count() * arguments.iter().map(|argument| argument.to_string().len()).sum::<usize>();
        if self.bytes > MOST_BYTES {
            refuse!(
                "the statement's functions are nested too deeply to be written out; compute the inner ones in a subquery"
            );
        }
        let mut filled = parser(template)?.parser.parse_expr()?;
        _ = visit_expressions_mut(&mut filled, |part| {
            if let Some(argument) = parameters::number_written(part).and_then(|number| arguments.get(number - 1)) {
                *part = Expr::Nested(Box::new(argument.clone()));
            }
            ControlFlow::<()>::Continue(())
        });
        Ok(Expr::Nested(Box::new(filled)))
    }

    /// Those that need more than a template.
    fn special(&mut self, name: &str, function: &Function, arguments: &[Expr]) -> Result<Option<Expr>> {
        Ok(Some(match (name, arguments) {
            ("count_if" | "countif", [condition]) => {
                let condition = match &function.filter {
                    Some(filter) => binary((**filter).clone(), BinaryOperator::And, condition.clone()),
                    None => condition.clone(),
                };
                let count = with_arguments(renamed(function, "count"), vec![FunctionArgExpr::Wildcard]);
                Expr::Function(Function { filter: Some(Box::new(condition)), ..count })
            }
            ("group_concat" | "listagg" | "string_agg", [value]) => {
                let arguments = [value.clone(), text(",")].map(FunctionArgExpr::Expr);
                Expr::Function(with_arguments(renamed(function, "string_agg"), arguments.into()))
            }
            ("group_concat" | "listagg", [_, _]) => Expr::Function(renamed(function, "string_agg")),
            ("json_agg" | "jsonb_agg", [_]) => call("to_jsonb", vec![Expr::Function(renamed(function, "array_agg"))]),
            ("json_extract", [value, path]) => binary(value.clone(), BinaryOperator::HashArrow, json_steps(path)?),
            ("json_extract_string", [value, path]) => {
                binary(value.clone(), BinaryOperator::HashLongArrow, json_steps(path)?)
            }
            ("strftime", [template, time]) if text_of(time).is_none() => {
                call("to_char", vec![time.clone(), strftime_template(template)?])
            }
            ("strftime", [time, template]) => call("to_char", vec![time.clone(), strftime_template(template)?]),
            ("strptime", [time, template]) => {
                self.filled("CAST(to_timestamp($1, $2) AS TIMESTAMP)", &[time.clone(), strftime_template(template)?])?
            }
            ("version", []) => text(format!("PostgreSQL {VERSION} (furl {})", env!("CARGO_PKG_VERSION"))),
            ("user", []) if self.reads_tables && !self.reads_catalog => {
                refuse!("user is a keyword; write \"user\" for a column, or current_user")
            }
            ("first" | "last", [_]) if has_clauses(function) => {
                Expr::Function(renamed(function, &format!("{name}_value")))
            }
            (
                "percentile_cont" | "percentile_disc" | "quantile_cont" | "quantile_disc",
                [before @ .., Expr::Array(list)],
            ) if !list.elem.is_empty() => {
                let function = renamed(function, &name.replace("quantile", "percentile"));
                let for_one = |fraction: &Expr| {
                    let arguments = before.iter().chain([fraction]).cloned().map(FunctionArgExpr::Expr);
                    Expr::Function(with_arguments(function.clone(), arguments.collect()))
                };
                let all = Expr::Array(Array { elem: list.elem.iter().map(for_one).collect(), named: true });
                self.filled("CASE WHEN $1 IS NOT NULL THEN $2 END", &[for_one(&list.elem[0]), all])?
            }
            // Drivers call it to be sure of a setting.
            ("set_config", [setting, value, _]) if let Some(setting) = text_of(setting) => {
                let written = uncast(value);
                let present = settings::value_of(self.state, setting)?;
                let is_constant = matches!(written, Expr::Value(_));
                if !is_constant || text_of(written).is_some_and(|wanted| wanted != present) {
                    refuse!("set_config cannot change a setting; write SET {setting} = value");
                }
                self.filled("CAST($1 AS TEXT)", std::slice::from_ref(value))?
            }
            ("user" | "current_user" | "session_user", []) => {
                text(settings::value_of(self.state, "session_authorization")?)
            }
            ("current_setting", [setting, ..]) if *uncast(setting) == Expr::value(Value::Null) => {
                self.filled("CAST(NULL AS TEXT)", &[])?
            }
            ("current_setting", [setting, may_be_missing @ ..]) if let Some(setting) = text_of(uncast(setting)) => {
                let is_true =
                    |switch: &Expr| matches!(switch, Expr::Value(literal) if literal.value == Value::Boolean(true));
                match settings::value_of(self.state, setting) {
                    Err(_) if may_be_missing.first().is_some_and(is_true) => self.filled("CAST(NULL AS TEXT)", &[])?,
                    value => text(value?),
                }
            }
            _ => return Ok(None),
        }))
    }
}

/// `ARRAY(SELECT ...)`
fn array_of(rows: &Query) -> Result<Expr> {
    let mut array =
        parser(r##"coalesce((SELECT array_agg("#item") FROM (SELECT 1) AS "#items" ("#item")), ARRAY[])"##)?
            .parser
            .parse_expr()?;
    _ = visit_expressions_mut(&mut array, |part| {
        if let Expr::Subquery(query) = part
            && let SetExpr::Select(select) = &mut *query.body
            && let TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
        {
            **subquery = rows.clone();
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(array)
}
