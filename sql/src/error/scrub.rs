//! Takes DataFusion's, Arrow's and Rust's spellings out of a message.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::statement::names::without_hidden_suffixes;

/// Compiles a regular expression that is a constant.
pub(super) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid regular expression")
}

/// What errors gather in front of them, the more so when they cross the network as text.
const LAYERS: &[&str] = &[
    "Arrow error: ",
    "Cast error: ",
    "Compute error: ",
    "Error during planning: ",
    "Execution error: ",
    "External error: ",
    "Invalid argument error: ",
    "Parser error: ",
    "Schema error: ",
    "This feature is not implemented: ",
];

pub(super) fn without_layers(mut message: &str) -> &str {
    while let Some(rest) = LAYERS.iter().find_map(|layer| message.strip_prefix(layer)) {
        message = rest;
    }
    message
}

/// The start of a Rust value's dump, such as `Collate { expr: ` or `Exists(Exists { subquery: `.
static DUMP: LazyLock<Regex> = LazyLock::new(|| pattern(r":? ?\[?(?:[A-Z][A-Za-z]*\(\[?)*[A-Z][A-Za-z]* \{ [a-z_]+: "));

/// Where a library's message goes on with another sentence.
static MORE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"[a-z)'"](\.?\n|\. [A-Z]|\.$)"#));

/// The first sentence of a library's message, up to any dump.
pub(super) fn first_sentence(message: &str) -> &str {
    let dump = DUMP.find(message).map(|dump| dump.start());
    // furl's own messages start with a small letter or a keyword, and can quote any text.
    let is_foreign = message.starts_with(char::is_uppercase) && message.chars().nth(1).is_some_and(char::is_lowercase);
    let more = if is_foreign { MORE.captures(message) } else { None };
    let more = more.and_then(|more| more.get(1)).map(|more| more.start());
    &message[..dump.into_iter().chain(more).min().unwrap_or(message.len())]
}

static INSIDES: LazyLock<Regex> = LazyLock::new(|| {
    let parts = [
        r#"(?:Large)?Utf8(?:View)?\("(?<text>[^"]*)"\)"#,
        r#"(?:U?Int[0-9]+|Float[0-9]+|Boolean)\((?<value>[^()]*)\)"#,
        r"Decimal128\((?:Some\()?(?<units>-?[0-9.]+)\)?,[0-9]+,(?<scale>[0-9]+)\)",
        r#"Timestamp[A-Z][a-z]+\((?<instant>-?[0-9]+), (?:None|Some\("[^"]*"\))\)"#,
        r"furl_(?<function>[a-z_]+)\(",
        r#"(?<type>Timestamp\([^()]*\)|Interval\([A-Za-z]+\)|Duration\([^()]*\)|Time(?:32|64)\([^()]*\))"#,
        r"(?<decimal>Decimal(?:32|64|128|256))",
        r"(?<word>(?:Large)?(?:Utf8|Binary)(?:View)?|U?Int(?:8|16|32|64)|Float(?:16|32|64)|Date(?:32|64)|Boolean|Null)(?-u:\b)",
        r"(?<list>(?:Large|FixedSize)?List\()",
    ];
    pattern(&format!(r#"(?<quoted>(?:^|[ (])(?:"[^"]*"|'[^']*'))|(?-u:\b)(?:{})"#, parts.join("|")))
});

/// Spells types, literals and functions as SQL does. What stands in quotes is the user's, and stays as it is.
pub(super) fn in_sql_terms(message: &str) -> String {
    let message = without_hidden_suffixes(message);
    let respelled = INSIDES.replace_all(&message, |found: &Captures| {
        let group = |name: &str| found.name(name).map(|group| group.as_str());
        if let Some(text) = group("text") {
            crate::print::string(text)
        } else if let Some(value) = group("value").or(group("quoted")) {
            value.into()
        } else if let (Some(units), Some(scale)) = (group("units"), group("scale")) {
            if units.contains('.') || scale == "0" { units.into() } else { format!("{units}e-{scale}") }
        } else if let Some(micros) = group("instant").and_then(|micros| micros.parse().ok()) {
            jiff::Timestamp::from_microsecond(micros).map_or_else(|_| "a time".into(), |time| format!("'{time}'"))
        } else if let Some(function) = group("function") {
            if function == "canonical" { "(".into() } else { format!("{function}(") }
        } else {
            type_name(&found[0]).into()
        }
    });
    respelled.into_owned()
}

fn type_name(arrow_name: &str) -> &'static str {
    match arrow_name.split('(').next().unwrap_or_default() {
        "Null" => "NULL",
        "Boolean" => "BOOLEAN",
        "Int8" => "TINYINT",
        "Int16" => "SMALLINT",
        "Int32" => "INT",
        "Int64" => "BIGINT",
        "UInt8" => "TINYINT UNSIGNED",
        "UInt16" => "SMALLINT UNSIGNED",
        "UInt32" => "INT UNSIGNED",
        "UInt64" => "BIGINT UNSIGNED",
        "Float16" | "Float32" => "REAL",
        "Float64" => "DOUBLE",
        "Date32" | "Date64" => "DATE",
        "Time32" | "Time64" => "TIME",
        "Timestamp" => "TIMESTAMP",
        "Interval" | "Duration" => "INTERVAL",
        name if name.starts_with("Decimal") => "DECIMAL",
        name if name.contains("Binary") => "BYTEA",
        name if name.ends_with("List") => "ARRAY(",
        _ => "VARCHAR",
    }
}
