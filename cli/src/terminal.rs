//! Keeps users' text from driving the terminal.

use std::borrow::Cow;
use std::io::{IsTerminal, Write};

pub use furldb_sql::output::{escaped, is_unsafe};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// The text cut to at most `columns` wide, with an ellipsis if it was wider.
pub fn clipped(text: &str, columns: usize) -> Cow<'_, str> {
    if text.width() <= columns {
        return Cow::Borrowed(text);
    }
    let mut used = 1;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used <= columns
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// Writes lines to standard error. A closed standard error is no reason to stop.
pub fn note(message: &str) {
    let lines: Vec<_> = message.lines().map(escaped).collect();
    writeln!(std::io::stderr(), "{}", lines.join("\n")).ok();
}

/// The width of the terminal, if standard output is one.
pub fn width() -> Option<usize> {
    std::io::stdout().is_terminal().then(|| console::Term::stdout().size().1.into())
}

/// Shows bytes as they are dealt with, if standard error is a terminal, until it is dropped.
pub fn progress_bar(activity: &'static str, bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match bytes {
        Some(bytes) => {
            (ProgressBar::new(bytes), "{msg} {wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left")
        }
        None => (ProgressBar::no_length(), "{msg} {decimal_bytes}"),
    };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    bar.with_style(style).with_message(activity).with_finish(ProgressFinish::AndClear)
}

/// A count with its noun: `1 row`, `12,345 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}
