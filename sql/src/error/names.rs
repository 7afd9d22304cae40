//! Errors about a name: a column, table or function that is not there, or a call that does not fit its function.

use datafusion::common::utils::datafusion_strsim::levenshtein;
use datafusion::common::{Column, SchemaError};
use datafusion::execution::SessionState;

use super::rewordings::{Reworded, parts_of};
use super::scrub::{first_sentence, without_layers};
use crate::functions::INTERNAL;
use crate::print::quoted;
use crate::statement::names::shown_name;
use crate::{Source, view};

/// The longest list of columns that a message has.
const MOST_LISTED: usize = 8;

/// What a statement could have named.
pub(crate) struct Surroundings<'a> {
    pub state: &'a SessionState,
    pub source: &'a dyn Source,
}

/// A name as it was most likely written: in quotes only if it would not be the same without.
fn identifier(name: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '_';
    let is_word = name.starts_with(|first: char| !first.is_ascii_digit()) && name.chars().all(is_plain);
    if is_word { name.into() } else { quoted(name, '"') }
}

pub(super) fn of_column(error: &SchemaError) -> Reworded {
    match error {
        SchemaError::FieldNotFound { field, valid_fields } => missing_column(field, valid_fields),
        SchemaError::AmbiguousReference { field } => ambiguous_column(&field.name),
        SchemaError::DuplicateQualifiedField { qualifier, .. } => {
            let table = identifier(qualifier.table());
            Reworded { text: format!("FROM names {table} twice; give each an alias of its own"), subject: table }
        }
        SchemaError::DuplicateUnqualifiedField { name } => ambiguous_column(name),
    }
}

fn ambiguous_column(name: &str) -> Reworded {
    let name = identifier(shown_name(name));
    let text = format!("several columns are named {name}; put the table's name before it, or give them aliases");
    Reworded { text, subject: name }
}

fn missing_column(wanted: &Column, known: &[Column]) -> Reworded {
    let is_in_its_table = |column: &&Column| wanted.relation.is_none() || column.relation == wanted.relation;
    let mut names: Vec<_> = known.iter().filter(is_in_its_table).map(|column| shown_name(&column.name)).collect();
    // DataFusion lists the parts of an aggregate or a window too.
    names.retain(|name| !name.starts_with("__") && (!name.contains('(') || *name == wanted.name));
    if names.iter().filter(|name| **name == wanted.name).count() > 1 {
        return ambiguous_column(&wanted.name);
    }
    let mut subject = identifier(shown_name(&wanted.name));
    if let Some(table) = &wanted.relation {
        subject = format!("{}.{subject}", identifier(table.table()));
    }
    let advice = match (closest(&wanted.name, names.iter().copied()), &wanted.relation) {
        (Some(name), _) => format!("did you mean {}?", identifier(name)),
        (None, Some(table)) if names.is_empty() => format!("no table {} can be seen from here", table.table()),
        (None, None) if names.is_empty() => "no columns can be seen from here, and text goes in single quotes".into(),
        (None, _) => {
            let listed: Vec<_> = names.iter().take(MOST_LISTED).map(|name| identifier(name)).collect();
            let more = if names.len() > MOST_LISTED { ", ..." } else { "" };
            format!("the columns are {}{more}", listed.join(", "))
        }
    };
    Reworded { text: format!("there is no column {subject}; {advice}"), subject }
}

/// The known name that `wanted` may be a slip for.
fn closest<'a>(wanted: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let most_edits = (wanted.chars().count() / 3).min(3);
    let wanted = wanted.to_lowercase();
    let near = known.filter(|name| name.len().abs_diff(wanted.len()) <= most_edits);
    let (edits, name) = near.map(|name| (levenshtein(&wanted, &name.to_lowercase()), name)).min()?;
    (edits <= most_edits).then_some(name)
}

/// For a message about a table or a function that is not there.
pub(super) fn of_unknown(message: &str, surroundings: Option<&Surroundings>) -> Option<Reworded> {
    if let Some(parts) = parts_of("table '{}' not found", message) {
        return Some(missing_table(parts[0], surroundings));
    }
    let name = parts_of("Invalid function '{}'", message)?[0];
    let subject = format!("{name} (");
    let Some(Surroundings { state, .. }) = surroundings else {
        return Some(Reworded { text: format!("there is no function {name}"), subject });
    };
    if state.window_functions().contains_key(name) {
        return Some(Reworded { text: format!("{name} is a window function; add OVER (...) after it"), subject });
    }
    let known = state.scalar_functions().keys().chain(state.aggregate_functions().keys());
    let known = known.chain(state.window_functions().keys()).filter(|known| !known.starts_with(INTERNAL));
    let advice = match name {
        "regexp_matches" => Some("; write regexp_like for whether it matches, or regexp_match for its groups".into()),
        "date_sub" => Some("; write time - INTERVAL '1 day', or date_diff('day', earlier, later)".into()),
        "printf" => Some("; write format('%s', value), or to_char for digits".into()),
        "row_to_json" => Some("; write jsonb_build_object('name', value, ...)".into()),
        "nextval" => Some("; furl has no sequences, so write gen_random_uuid() or row_number()".into()),
        _ => closest(name, known.map(String::as_str)).map(|known| format!("; did you mean {known}?")),
    };
    Some(Reworded {
        text: format!("there is no function {name}{}", advice.unwrap_or("; SHOW FUNCTIONS lists them".into())),
        subject,
    })
}

fn missing_table(path: &str, surroundings: Option<&Surroundings>) -> Reworded {
    let name = path.strip_prefix("furl.").unwrap_or(path);
    let name = name.strip_prefix("public.").unwrap_or(name);
    let tables = surroundings.map(|surroundings| surroundings.source.tables()).unwrap_or_default();
    let views = view::all(&tables).map(|(_, rollup)| rollup.name.as_str());
    let advice = match closest(name, tables.iter().map(|table| table.name.as_str()).chain(views)) {
        Some(known) => format!("did you mean {}?", identifier(known)),
        None => "SHOW TABLES lists them".into(),
    };
    let subject = if name.contains('.') { name.into() } else { identifier(name) };
    Reworded { text: format!("there is no table or view {subject}; {advice}"), subject }
}

/// For a message about arguments that a function does not take.
pub(super) fn of_call(message: &str, surroundings: Option<&Surroundings>) -> Option<Reworded> {
    let parts = parts_of("{}No function matches the given name and argument types '{}({})'. You", message)?;
    let (reason, name, types) = (parts[0], parts[1], parts[2]);
    // What furl's own functions say is meant for users.
    let own_reason =
        reason.split_once("coercion failed with: ").map(|(_, reason)| first_sentence(without_layers(reason)));
    let own_reason = own_reason.map(|reason| reason.trim_end_matches([' ', '.']));
    let own_reason = own_reason.filter(|reason| !reason.starts_with(char::is_uppercase) || name.starts_with(INTERNAL));
    if let Some(name) = name.strip_prefix(INTERNAL) {
        let text = own_reason.map_or_else(|| format!("{name} cannot take ({types})"), String::from);
        return Some(Reworded { text, subject: String::new() });
    }
    if let Some(reason) = own_reason.filter(|reason| reason.starts_with(name)) {
        return Some(Reworded { text: reason.into(), subject: format!("{name} (") });
    }
    let usage = surroundings.and_then(|surroundings| usage(name, surroundings.state));
    let advice = own_reason.map(String::from).or(usage.map(|usage| format!("write {usage}")));
    let advice = advice.unwrap_or_else(|| "check their number, or cast them".into());
    let problem = if types.is_empty() { "needs arguments".into() } else { format!("cannot take ({types})") };
    Some(Reworded { text: format!("{name} {problem}; {advice}"), subject: format!("{name} (") })
}

/// How a function is called, as its documentation says.
fn usage(name: &str, state: &SessionState) -> Option<String> {
    let scalar = state.scalar_functions().get(name).and_then(|function| function.documentation());
    let aggregate = || state.aggregate_functions().get(name)?.documentation();
    let window = || state.window_functions().get(name)?.documentation();
    scalar.or_else(aggregate).or_else(window)?.syntax_example.lines().next().map(String::from)
}
