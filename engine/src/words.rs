//! Counts and durations in messages.

use std::time::Duration;

/// Such as "1 row" or "2 rows".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// How messages show a duration, such as `1d 12h`.
pub(crate) fn in_words(duration: Duration) -> String {
    let days = duration.as_secs() / 86_400;
    let rest = jiff::SignedDuration::try_from(duration - Duration::from_secs(days * 86_400)).unwrap_or_default();
    match days {
        0 => format!("{rest:#}"),
        _ if rest.is_zero() => format!("{days}d"),
        _ => format!("{days}d {rest:#}"),
    }
}
