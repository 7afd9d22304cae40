//! The few values that a query looks for, which a reader can seek without decoding rows.

use furldb::Value;
use furldb::plumbing::outside::Conditions;

use crate::external::Result;

/// With more values than this for one column, seeking each costs more than it saves.
const MOST_VALUES: usize = 16;

/// What every wanted row is like.
pub enum Needles {
    /// Each of these holds; true if there are none.
    All(Vec<Needles>),
    /// One of these holds.
    Any(Vec<Needles>),
    /// The column with this name has one of these values.
    OneOf(String, Vec<Value>),
}

impl Needles {
    pub fn of(conditions: &Conditions) -> Self {
        match conditions {
            Conditions::All(parts) => Self::All(parts.iter().map(Self::of).collect()),
            Conditions::Any(parts) => Self::Any(parts.iter().map(Self::of).collect()),
            Conditions::Column(condition) => match condition.values(MOST_VALUES).filter(|_| !condition.passes_null()) {
                Some(values) => Self::OneOf(condition.column().into(), values),
                None => Self::All(Vec::new()),
            },
        }
    }

    /// Whether some rows may hold a wanted one, given whether a column of theirs `may_have` one of some values.
    pub fn may_be_among(&self, may_have: &impl Fn(&str, &[Value]) -> Result<bool>) -> Result<bool> {
        let (parts, settling) = match self {
            Self::OneOf(column, values) => return may_have(column, values),
            Self::All(parts) => (parts, false),
            Self::Any(parts) => (parts, true),
        };
        for part in parts {
            if part.may_be_among(may_have)? == settling {
                return Ok(settling);
            }
        }
        Ok(!settling)
    }

    /// Strings of which every wanted row has one, all of which `is_usable` accepts for their columns. Longer ones are preferred.
    pub fn strings(&self, is_usable: &impl Fn(&str, &[u8]) -> bool) -> Option<Vec<&[u8]>> {
        match self {
            Self::OneOf(column, values) => {
                values
                    .iter()
                    .map(|value| {
                        if let Value::Bytes(text) = value { is_usable(column, text).then_some(&text[..]) } else { None }
                    })
                    .collect()
            }
            Self::All(parts) => parts
                .iter()
                .filter_map(|part| part.strings(is_usable))
                .max_by_key(|strings| strings.iter().map(|string| string.len()).min()),
            Self::Any(parts) => {
                let strings = parts.iter().map(|part| part.strings(is_usable)).collect::<Option<Vec<_>>>()?.concat();
                (strings.len() <= MOST_VALUES).then_some(strings)
            }
        }
    }
}
