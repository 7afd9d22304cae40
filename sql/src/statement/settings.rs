//! `SET`, `RESET` and `SHOW`. A setting that furl would not honour is refused.

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::sql::parser::DFParser;
use datafusion::sql::sqlparser::ast::{Expr, UnaryOperator, Value};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::grammar::zone_named_by;
use super::syntax::unexpected;
use super::{Command, Context, command, words};
use crate::error::refuse;
use crate::value::interval::Interval;
use crate::{Outcome, Result, Session, zone};

const ZONE: &str = "timezone";

/// DataFusion's settings that change how fast a statement runs or what `EXPLAIN` shows, and never an answer.
const TUNING: &[&str] = &[
    "datafusion.execution.batch_size",
    "datafusion.execution.target_partitions",
    "datafusion.execution.parquet.pruning",
    "datafusion.execution.parquet.pushdown_filters",
    "datafusion.explain.",
    "datafusion.optimizer.prefer_hash_join",
];

fn most_partitions() -> usize {
    crate::output::threads().max(256)
}

fn name(parser: &mut DFParser) -> Result<String> {
    if words(parser, "TIME ZONE") {
        return Ok(ZONE.into());
    }
    let parts = parser.parser.parse_object_name(false)?.0;
    let parts: Vec<_> = parts.iter().filter_map(|part| Some(part.as_ident()?.value.to_lowercase())).collect();
    match parts.join(".") {
        name if matches!(&*name, ZONE | "time.zone" | "datafusion.execution.time_zone") => Ok(ZONE.into()),
        name if name == "statement_timeout" => Ok(format!("furl.{name}")),
        name if name.starts_with("furl.") || TUNING.iter().any(|start| name.starts_with(start)) => Ok(name),
        name => unknown(&name),
    }
}

fn unknown<T>(name: &str) -> Result<T> {
    let own = Session::builder()
        .config()
        .iter()
        .flat_map(|config| config.options().extensions.iter().flat_map(|(_, own)| own.entries()))
        .map(|entry| format!(", furl.{}", entry.key.trim_start_matches("furl.")))
        .collect::<String>();
    refuse!("there is no setting {name:?}; the settings are timezone{own}")
}

/// The value of one of the options, which is empty if it has none.
fn value_in(options: &ConfigOptions, name: &str) -> Result<String> {
    let is_it = |key: &str| key == name || name.strip_prefix("furl.") == Some(key);
    match options.entries().into_iter().find(|entry| is_it(&entry.key)) {
        Some(entry) => Ok(entry.value.unwrap_or_default()),
        None => unknown(name),
    }
}

fn immediate(run: impl FnOnce(Context) -> Result<Outcome> + Send + 'static) -> Command {
    command(|context| Box::pin(std::future::ready(run(context))))
}

/// Gives a setting a value, or with none its first.
fn assign(name: String, value: Option<String>) -> Command {
    immediate(move |context| {
        if name == ZONE {
            *context.state = Arc::new(zone::changed(context.state, value.as_deref().unwrap_or("UTC")));
            return Ok(Outcome::Done);
        }
        let first = value_in(Session::builder().config().get_or_insert_default().options(), &name)?;
        let value = value.unwrap_or(first.clone());
        if name.ends_with(".target_partitions") && value.parse().is_ok_and(|count: usize| count > most_partitions()) {
            refuse!("{name} is at most {}, since each partition takes memory", most_partitions());
        }
        match Arc::make_mut(context.state).config_mut().options_mut().set(&name, &value) {
            Ok(()) => Ok(Outcome::Done),
            Err(error) if name.starts_with("furl.") && first.parse::<bool>().is_err() => Err(error.into()),
            Err(_) => refuse!("{name} cannot be {value:?}; write a value such as {first}"),
        }
    })
}

/// `[SESSION] name {= | TO} value` or `[SESSION] TIME ZONE value`
pub(super) fn set(parser: &mut DFParser) -> Result<Command> {
    if words(parser, "LOCAL") {
        refuse!("a setting lasts for the session, not for a transaction; leave out LOCAL");
    }
    words(parser, "SESSION");
    let name = name(parser)?;
    if !parser.parser.consume_token(&Token::Eq) && !words(parser, "TO") && name != ZONE {
        return unexpected(parser, "= or TO");
    }
    if words(parser, "DEFAULT") || (name == ZONE && words(parser, "LOCAL")) {
        return Ok(assign(name, None));
    }
    let written = parser.parser.parse_expr()?;
    let value = match &written {
        Expr::Identifier(word) if word.value.eq_ignore_ascii_case("on") => "true".into(),
        Expr::Identifier(word) if word.value.eq_ignore_ascii_case("off") => "false".into(),
        Expr::Identifier(word) => word.value.clone(),
        Expr::Value(value) => value.value.clone().into_string().unwrap_or_else(|| value.to_string()),
        other => other.to_string(),
    };
    let is_number = matches!(&written, Expr::UnaryOp { op: UnaryOperator::Minus | UnaryOperator::Plus, .. })
        || matches!(&written, Expr::Value(value) if matches!(value.value, Value::Number(..)));
    let value = match written {
        _ if name != ZONE => value,
        _ if is_number => zone::at_offset(Interval::parse(&format!("{value} hours"))?)?,
        Expr::Identifier(_) => zone::named(&value)?,
        _ => zone_named_by(&written)?,
    };
    Ok(assign(name, Some(value)))
}

pub(super) fn reset(parser: &mut DFParser) -> Result<Command> {
    Ok(assign(name(parser)?, None))
}

pub(super) fn show(parser: &mut DFParser) -> Result<Command> {
    let name = name(parser)?;
    Ok(immediate(move |context| match &*name {
        ZONE => Outcome::text(["TimeZone"], vec![[zone::of(context.state)]]),
        _ => Outcome::text([&name], vec![[value_in(context.state.config_options(), &name)?]]),
    }))
}
