//! The few values that a query looks for, which a reader can seek without decoding rows.

use furldb::Value;
use furldb::plumbing::outside::Conditions;
use furldb_read::Scan;

use crate::external::Result;
use crate::external::definition::ExternalTable;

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

    /// Strings of which every wanted row has one, in a column of text. Longer ones are preferred.
    pub fn strings(&self, table: &ExternalTable) -> Option<Vec<Vec<u8>>> {
        match self {
            Self::OneOf(column, values) => {
                let is_text = table.schema.field_with_name(column).is_ok_and(|field| field.data_type().is_string());
                let string = |value: &Value| match value {
                    Value::Bytes(text) if is_text && Scan::can_seek(text) => Some(text.to_vec()),
                    _ => None,
                };
                values.iter().map(string).collect()
            }
            Self::All(parts) => parts
                .iter()
                .filter_map(|part| part.strings(table))
                .max_by_key(|strings| strings.iter().map(Vec::len).min()),
            Self::Any(parts) => {
                let strings = parts.iter().map(|part| part.strings(table)).collect::<Option<Vec<_>>>()?.concat();
                (strings.len() <= MOST_VALUES).then_some(strings)
            }
        }
    }
}
