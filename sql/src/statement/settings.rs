//! `SET`, `RESET` and `SHOW`. A setting that furl would not honour is refused.

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::execution::SessionState;
use datafusion::sql::parser::DFParser;
use datafusion::sql::sqlparser::ast::{Expr, UnaryOperator, Value};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::grammar::zone_named_by;
use super::syntax::unexpected;
use super::{Command, Context, immediate, words};
use crate::catalog::settings as client;
use crate::error::refuse;
use crate::value::interval::Interval;
use crate::{MemoryLimit, Outcome, Permissions, Result, Session, zone};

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

/// A setting's name in its one spelling.
fn known(name: &str) -> Result<String> {
    match name.to_lowercase() {
        name if matches!(&*name, ZONE | "time.zone" | "datafusion.execution.time_zone") => Ok(ZONE.into()),
        name if name == "statement_timeout" => Ok(format!("furl.{name}")),
        name if name.starts_with("furl.") || TUNING.iter().any(|start| name.starts_with(start)) => Ok(name),
        name => client::find(&name).map_or_else(|| unknown(&name), |setting| Ok(setting.name.into())),
    }
}

fn name(parser: &mut DFParser) -> Result<String> {
    let spelled_out =
        [("TIME ZONE", ZONE), ("TRANSACTION ISOLATION LEVEL", "transaction_isolation"), ("NAMES", "client_encoding")];
    if let Some((_, name)) = spelled_out.into_iter().find(|(spelling, _)| words(parser, spelling)) {
        return Ok(name.into());
    }
    let parts = parser.parser.parse_object_name(false)?.0;
    known(&Vec::from_iter(parts.iter().filter_map(|part| Some(&*part.as_ident()?.value))).join("."))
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

pub(crate) fn value_of(state: &SessionState, name: &str) -> Result<String> {
    match &*known(name)? {
        ZONE => Ok(zone::of(state)),
        name => client::find(name)
            .map_or_else(|| value_in(state.config_options(), name), |setting| Ok(setting.value(state))),
    }
}

pub(super) fn is_read_only_by_default(state: &SessionState) -> bool {
    client::find(client::READ_ONLY).is_some_and(|setting| setting.value(state) == "on")
}

/// Gives a setting a value as a connection's parameters write it.
pub(crate) fn set_text(state: &mut Arc<SessionState>, name: &str, value: &str) -> Result<()> {
    match &*known(name)? {
        ZONE => change(state, ZONE, &zone::named(if value == "GMT" { "UTC" } else { value })?),
        name => change(state, name, value),
    }
}

fn change(state: &mut Arc<SessionState>, name: &str, value: &str) -> Result<()> {
    if name == ZONE {
        if zone::of(state) != value {
            *state = Arc::new(zone::changed(state, value));
        }
        return Ok(());
    }
    if let Some(setting) = client::find(name) {
        return setting.set(Arc::make_mut(state), value);
    }
    if name.ends_with(".target_partitions") && value.parse().is_ok_and(|count: usize| count > most_partitions()) {
        refuse!("{name} is at most {}, since each partition takes memory", most_partitions());
    }
    if name == MemoryLimit::SETTING {
        Permissions::of(state).check_memory(value.parse()?)?;
    }
    let before = value_in(state.config_options(), name)?;
    let is_switch = before.parse::<bool>().is_ok();
    let value = client::switch(value).filter(|_| is_switch).map_or(value, |is_on| if is_on { "true" } else { "false" });
    match Arc::make_mut(state).config_mut().options_mut().set(name, value) {
        Ok(()) => Ok(()),
        Err(error) if name.starts_with("furl.") && !is_switch => Err(error.into()),
        Err(_) => refuse!("{name} cannot be {value:?}; write a value such as {before}"),
    }
}

/// The settings that the session began with.
fn initial(context: &Context) -> Arc<SessionState> {
    context.initial.cloned().unwrap_or_else(|| Arc::new(Session::builder().build()))
}

/// Gives a setting a value, or with none its first.
fn assign(name: String, value: Option<String>) -> Command {
    immediate(move |context| {
        let value = value.map_or_else(|| value_of(&initial(&context), &name), Ok)?;
        change(context.state, &name, &value).map(|()| Outcome::Done)
    })
}

/// A word, a number or a text.
fn plain_value(written: &Expr) -> String {
    match written {
        Expr::Identifier(word) => word.value.clone(),
        Expr::Value(value) => value.value.clone().into_string().unwrap_or_else(|| value.to_string()),
        other => other.to_string(),
    }
}

/// `[SESSION] name {= | TO} value` or `[SESSION] TIME ZONE value`
pub(super) fn set(parser: &mut DFParser) -> Result<Command> {
    if words(parser, "LOCAL") {
        refuse!("a setting lasts for the session, not for a transaction; leave out LOCAL");
    }
    words(parser, "SESSION");
    let name = name(parser)?;
    if !parser.parser.consume_token(&Token::Eq) && !words(parser, "TO") && name != ZONE && name != "client_encoding" {
        return unexpected(parser, "= or TO");
    }
    if words(parser, "DEFAULT") || (name == ZONE && words(parser, "LOCAL")) {
        return Ok(assign(name, None));
    }
    let written = parser.parser.parse_expr()?;
    let mut value = plain_value(&written);
    while client::find(&name).is_some() && parser.parser.consume_token(&Token::Comma) {
        value += &format!(", {}", plain_value(&parser.parser.parse_expr()?));
    }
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

/// `SET SESSION CHARACTERISTICS AS TRANSACTION`
pub(super) fn set_characteristics(parser: &mut DFParser) -> Result<Command> {
    Ok(match super::transaction::modes(parser)? {
        Some(is_read_only) => assign(client::READ_ONLY.into(), Some(is_read_only.to_string())),
        None => immediate(|_| Ok(Outcome::Done)),
    })
}

fn reset_all(context: &mut Context) -> Result<Outcome> {
    let initial = initial(context);
    let options = initial.config_options().entries().into_iter().map(|entry| entry.key);
    let own = options.map(|key| if key.contains('.') { key } else { format!("furl.{key}") });
    let names = own.chain([ZONE.into()]).chain(client::SETTINGS.iter().map(|setting| setting.name.into()));
    for name in names.filter_map(|name| known(&name).ok()) {
        let first = value_of(&initial, &name)?;
        if value_of(context.state, &name)? != first {
            change(context.state, &name, &first)?;
        }
    }
    Ok(Outcome::Done)
}

pub(super) fn reset(parser: &mut DFParser) -> Result<Command> {
    Ok(if words(parser, "ALL") {
        immediate(|mut context| reset_all(&mut context))
    } else {
        assign(name(parser)?, None)
    })
}

pub(super) fn discard_all(_: &mut DFParser) -> Result<Command> {
    Ok(immediate(|mut context| {
        *context.named = super::Named::default();
        reset_all(&mut context)
    }))
}

pub(super) fn show(parser: &mut DFParser) -> Result<Command> {
    let name = name(parser)?;
    Ok(immediate(move |context| {
        let is_read_only = || context.terms.is_read_only(context.block, context.state);
        let value = match &*name {
            "transaction_read_only" if is_read_only() => "on".into(),
            _ => value_of(context.state, &name)?,
        };
        Outcome::text([if name == ZONE { "TimeZone" } else { &name }], vec![[value]])
    }))
}
