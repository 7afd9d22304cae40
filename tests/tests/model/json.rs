//! JSON values and their operators, by PostgreSQL's manual, on `serde_json`. A row holds the text that `jsonb` prints.

use furldb::{Expr, Value};
use serde_json::{Value as Json, json};

use crate::dice::Dice;

pub const KEYS: [&str; 6] = ["a", "b", "ab", "", "é.", "k7"];

#[derive(Clone, Copy, Debug)]
pub enum Operator {
    Get,
    Text,
    Type,
    HasKey,
    Contains,
}

/// Keys come by length, then by bytes.
pub fn text_of(value: &Json) -> String {
    match value {
        Json::Array(items) => format!("[{}]", items.iter().map(text_of).collect::<Vec<_>>().join(", ")),
        Json::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by_key(|(key, _)| (key.len(), *key));
            let members = members.iter().map(|(key, value)| format!("{}: {}", json!(key), text_of(value)));
            format!("{{{}}}", members.collect::<Vec<_>>().join(", "))
        }
        scalar => scalar.to_string(),
    }
}

pub fn parse(text: &str) -> Json {
    serde_json::from_str(text).unwrap()
}

/// Mostly an object, whose keys change their types from one value to the next.
pub fn random(dice: &Dice, depth: usize) -> Json {
    let scalars = || {
        let small = dice.between(-3, 3);
        [json!(null), json!(small > 0), json!(small), json!(small as f64 + 0.25), json!(u64::MAX), json!(i64::MIN)]
    };
    match dice.below(if depth == 0 { 4 } else { 5 + 3 * depth }) {
        0 | 1 => dice.pick(&scalars()),
        2 => json!(dice.between(0, 9)),
        3 => json!(dice.pick(&["a", "b", "", "2", "true", "é\n\""])),
        4 => dice.list(0, 3, || random(dice, depth - 1)).into(),
        _ => Json::Object(dice.list(0, 4, || (dice.pick(&KEYS).into(), random(dice, depth - 1))).into_iter().collect()),
    }
}

/// Has paths that are in every row, in some, and in too few to be stored apart.
pub fn numbered(number: i64) -> Json {
    let mut value = json!({"a": number, format!("k{}", number.rem_euclid(400)): {"a": number % 3}});
    if number % 5 == 0 {
        value["b"] = if number % 200 == 0 { json!(number) } else { json!({"ab": format!("u{number}")}) };
    }
    value
}

fn contains(whole: &Json, part: &Json) -> bool {
    match (whole, part) {
        (Json::Object(whole), Json::Object(part)) => {
            part.iter().all(|(key, part)| whole.get(key).is_some_and(|whole| contains(whole, part)))
        }
        (Json::Array(whole), Json::Array(part)) => part.iter().all(|part| whole.iter().any(|it| contains(it, part))),
        _ => whole == part,
    }
}

impl Operator {
    pub fn expr(self, value: Expr, other: Option<Expr>) -> Expr {
        match self {
            Self::Get => value.get(other.unwrap()),
            Self::Text => value.json_text(),
            Self::Type => value.json_type(),
            Self::HasKey => value.has_key(other.unwrap()).into(),
            Self::Contains => value.contains_json(other.unwrap()).into(),
        }
    }

    pub fn apply(self, text: &str, other: Option<&Value>) -> Value {
        match (self, parse(text), other) {
            (Self::Get, Json::Object(members), Some(Value::String(key))) => members.get(key).map(text_of).into(),
            (Self::Get, Json::Array(items), Some(&Value::Int64(place))) => {
                let place = if place < 0 { place + items.len() as i64 } else { place };
                usize::try_from(place).ok().and_then(|place| items.get(place)).map(text_of).into()
            }
            // PostgreSQL keeps a lone scalar as an array of one, which shows here.
            (Self::Get, value, Some(Value::Int64(0 | -1))) if !value.is_object() => text.into(),
            (Self::Get, ..) | (Self::Text, Json::Null, _) => Value::Null,
            (Self::Text, Json::String(content), _) => content.into(),
            (Self::Text, ..) => text.into(),
            (Self::Type, Json::Null, _) => "null".into(),
            (Self::Type, Json::Bool(_), _) => "boolean".into(),
            (Self::Type, Json::Number(_), _) => "number".into(),
            (Self::Type, Json::String(_), _) => "string".into(),
            (Self::Type, Json::Array(_), _) => "array".into(),
            (Self::Type, Json::Object(_), _) => "object".into(),
            (Self::HasKey, Json::Object(members), Some(Value::String(key))) => members.contains_key(key).into(),
            (Self::HasKey, Json::Array(items), Some(Value::String(key))) => items.contains(&json!(key)).into(),
            (Self::HasKey, scalar, Some(Value::String(key))) => (scalar == json!(key)).into(),
            (Self::Contains, whole, Some(Value::String(part))) => {
                let part = parse(part);
                let is_scalar = !part.is_array() && !part.is_object();
                let is_item = is_scalar && whole.as_array().is_some_and(|items| items.contains(&part));
                (is_item || contains(&whole, &part)).into()
            }
            _ => unreachable!("{self:?} is not drawn for {other:?}"),
        }
    }
}
