//! PostgreSQL's settings that its clients set or ask for. Each takes only the values that furl behaves as.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::execution::SessionState;

use crate::error::refuse;
use crate::{Permissions, Result};

pub(crate) const READ_ONLY: &str = "default_transaction_read_only";
/// The release of PostgreSQL whose answers furl is compared with.
pub(crate) const VERSION: &str = "15.0";

pub(crate) struct Setting {
    pub name: &'static str,
    pub usual: &'static str,
    /// What a value is kept as, unless it is refused.
    takes: fn(&str) -> Option<String>,
}

const fn fixed(name: &'static str, usual: &'static str) -> Setting {
    Setting { name, usual, takes: |_| None }
}

fn any(value: &str) -> Option<String> {
    (value.len() <= furldb::limits::NAME_BYTES).then(|| value.into())
}

pub(crate) fn switch(value: &str) -> Option<bool> {
    furldb::plumbing::parts::number::parse_boolean(value).ok()
}

fn on_or_off(value: &str) -> Option<String> {
    switch(value).map(|is_on| if is_on { "on" } else { "off" }.into())
}

/// `kept`, if `value` is one of these but for its letter case and punctuation.
fn one_of(value: &str, spellings: &[&str], kept: &str) -> Option<String> {
    let letters: String = value.to_lowercase().chars().filter(char::is_ascii_alphanumeric).collect();
    spellings.contains(&&*letters).then(|| kept.into())
}

pub(crate) const SETTINGS: &[Setting] = &[
    Setting { name: "application_name", usual: "", takes: any },
    Setting { name: "session_authorization", usual: "furl", takes: any },
    // With SQL_ASCII, PostgreSQL sends its own bytes too.
    Setting {
        name: "client_encoding",
        usual: "UTF8",
        takes: |value| one_of(value, &["utf8", "unicode", "sqlascii"], "UTF8"),
    },
    // Dates are read only in ISO's order, so the second part changes nothing.
    Setting {
        name: "DateStyle",
        usual: "ISO, MDY",
        takes: |value| one_of(value, &["iso", "isomdy", "isodmy", "isoymd"], "ISO, MDY"),
    },
    // Any positive value asks for the shortest digits that are exact.
    Setting { name: "extra_float_digits", usual: "1", takes: |value| one_of(value, &["1", "2", "3"], value) },
    Setting {
        name: "search_path",
        usual: "\"$user\", public",
        takes: |value| {
            any(value).filter(|_| value.split(',').any(|schema| schema.trim().trim_matches('"') == "public"))
        },
    },
    Setting {
        name: "client_min_messages",
        usual: "notice",
        takes: |value| one_of(value, &["log", "notice", "warning"], &value.to_lowercase()),
    },
    Setting { name: READ_ONLY, usual: "off", takes: on_or_off },
    fixed("transaction_read_only", "off"),
    fixed("transaction_isolation", "read committed"),
    fixed("default_transaction_isolation", "read committed"),
    fixed("IntervalStyle", "postgres"),
    fixed("bytea_output", "hex"),
    fixed("standard_conforming_strings", "on"),
    fixed("integer_datetimes", "on"),
    fixed("is_superuser", "off"),
    fixed("in_hot_standby", "off"),
    fixed("jit", "off"),
    fixed("default_table_access_method", "heap"),
    fixed("server_encoding", "UTF8"),
    fixed("server_version", VERSION),
    fixed("server_version_num", "150000"),
    fixed("lc_collate", "C"),
    fixed("max_identifier_length", "255"),
    fixed("max_index_keys", "1000"),
];

/// The values that a session has set.
#[derive(Clone, Default)]
struct Changed(BTreeMap<&'static str, String>);

pub(crate) fn find(name: &str) -> Option<&'static Setting> {
    SETTINGS.iter().find(|setting| setting.name.eq_ignore_ascii_case(name))
}

impl Setting {
    pub fn value(&self, state: &SessionState) -> String {
        if self.name == "transaction_read_only" && !Permissions::of(state).allows_writes() {
            return "on".into();
        }
        let changed = state.config().get_extension::<Changed>();
        changed.and_then(|changed| changed.0.get(self.name).cloned()).unwrap_or_else(|| self.usual.into())
    }

    pub fn set(&self, state: &mut SessionState, value: &str) -> Result<()> {
        let is_usual =
            value.eq_ignore_ascii_case(self.usual) || on_or_off(value).is_some_and(|value| value == self.usual);
        let Some(kept) = (self.takes)(value).or_else(|| is_usual.then(|| self.usual.into())) else {
            refuse!("furl has no {} of {value:?}; leave it at {:?}", self.name, self.usual)
        };
        let mut changed = state.config().get_extension::<Changed>().map(Arc::unwrap_or_clone).unwrap_or_default();
        changed.0.insert(self.name, kept);
        state.config_mut().set_extension(Arc::new(changed));
        Ok(())
    }
}
