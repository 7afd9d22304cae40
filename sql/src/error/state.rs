//! SQLSTATE codes.

use furldb::Error;

/// How messages start, and their codes.
const BY_START: &[(&str, &str)] = &[
    ("syntax error", "42601"),
    ("there is no table", "42P01"),
    ("there is no view", "42P01"),
    ("there is no column", "42703"),
    ("there is no function", "42883"),
    ("there is no operator", "42883"),
    ("there is no cast", "42846"),
    ("there is no parameter", "42P02"),
    ("there is no setting", "42704"),
    ("there is no savepoint", "3B001"),
    ("there is no prepared", "26000"),
    ("there is no date", "22008"),
    ("there is already a prepared", "42P05"),
    ("there is already", "42P07"),
    ("several columns are named", "42702"),
    ("permission denied", "42501"),
    ("this session is read-only", "25006"),
    ("this transaction is read-only", "25006"),
    ("a statement of th", "25P02"),
    ("no transaction is open", "25P01"),
    ("furl has no", "0A000"),
];

/// What else they say.
const BY_PART: &[(&str, &str)] = &[
    ("division by zero", "22012"),
    ("out of range", "22003"),
    ("overflow", "22003"),
    (" has no column ", "42703"),
    (" is not a time", "22007"),
    (" is not a ", "22P02"),
    ("GROUP BY", "42803"),
    ("more than one row", "21000"),
    ("memory limit", "53200"),
    (" cannot take (", "42883"),
    (" does not take (", "42883"),
    (" depends on it", "2BP01"),
];

/// What is left is of the class of errors in a statement.
pub(super) fn of(engine: Option<&Error>, message: &str) -> &'static str {
    let by_words = || {
        let by_start = BY_START.iter().find(|(start, _)| message.starts_with(start));
        by_start.or_else(|| BY_PART.iter().find(|(part, _)| message.contains(part))).map(|&(_, code)| code)
    };
    match engine {
        Some(Error::Cancelled | Error::TimedOut) => "57014",
        Some(Error::OutOfMemory(_)) => "53200",
        Some(Error::Full { .. }) => "53100",
        Some(Error::DuplicateKey { .. }) => "23505",
        Some(Error::Rejected(rejection)) if rejection.reason.ends_with("cannot be null") => "23502",
        Some(Error::Rejected(_)) => "22000",
        Some(Error::Conflict(_)) => "40001",
        Some(Error::ReadOnly) => "25006",
        Some(Error::Locked(_) | Error::Busy(_) | Error::QueueFull) => "55P03",
        Some(Error::Expired(_)) => "55000",
        Some(Error::Unsupported(_)) => "0A000",
        Some(Error::Io { .. } | Error::Poisoned(_) | Error::Lost { .. }) => "58030",
        Some(Error::Damaged(_)) => "XX001",
        Some(Error::Panicked(_)) => "XX000",
        Some(Error::NotFound(_)) => by_words().unwrap_or("42P01"),
        _ => by_words().unwrap_or("42000"),
    }
}
