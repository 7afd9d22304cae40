//! The interactive shell.

use std::time::Instant;

use furldb_sql::print::identifier;
use furldb_sql::{Position, first_statement, statements};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::Validator;
use rustyline::{Behavior, CompletionType, Config, Editor, Helper};
use unicode_width::UnicodeWidthStr;

use super::meta::{HELP, Meta};
use super::runner::Runner;
use crate::error::{Context, Error, Result};
use crate::signals::CtrlC;
use crate::terminal::{is_unsafe, note};

const KEYWORDS: &str = "ALTER ANALYZE AND BETWEEN BIGINT BLOOM_FILTER BOOLEAN COPY CREATE DELETE DESC DESCRIBE DISTINCT DOUBLE \
    DROP EXISTS EXPLAIN FROM GROUP HAVING INCLUDE INDEX INSERT INTERVAL INTO JOIN LIKE LIMIT MATERIALIZED NOT NULL OPTIMIZE \
    ORDER SELECT SHOW SKIPPING TABLE TABLES TIMESTAMP UNION VALUES VARCHAR VIEW WHERE WITH";
const GREETING: &str = r"End statements with a semicolon. \? lists the commands, and Ctrl-D leaves.";
/// A result is cut after this many rows, until `\maxrows` says otherwise.
const MOST_ROWS: u64 = 1000;

pub fn run(runner: &mut Runner) -> Result<()> {
    let config = Config::builder().behavior(Behavior::PreferTerm).completion_type(CompletionType::List);
    let config = config.history_ignore_space(true).max_history_size(2000).context("the terminal")?.build();
    let mut editor: Editor<Words, _> = Editor::with_config(config).context("the terminal")?;
    // The shell works without a history, as it must on its first run or with a home that cannot be written.
    let history = std::env::home_dir().map(|home| home.join(".furl_history"));
    history.iter().for_each(|path| drop(editor.load_history(path)));
    runner.listen(CtrlC::CancelsStatement)?;
    runner.cut_results_at_a_terminal(MOST_ROWS);
    note(GREETING);
    runner.missing_database().iter().for_each(|missing| note(missing));
    let mut is_timed = true;
    loop {
        editor.set_helper(Some(Words(runner.names())));
        let text = match read(&mut editor) {
            Ok(text) => text,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error).context("the terminal"),
        };
        if editor.add_history_entry(&text).is_ok_and(|is_new| is_new) {
            history.iter().for_each(|path| drop(editor.append_history(path)));
        }
        match Meta::of(&text) {
            Some(Meta::Exit) => return Ok(()),
            Some(Meta::Help) => note(HELP),
            Some(Meta::Unknown) => note(r"there is no such command; \? lists them"),
            Some(Meta::MostRows(rows)) => runner.cut_results_at_a_terminal(rows),
            Some(Meta::Timing(wanted)) => {
                is_timed = wanted.unwrap_or(!is_timed);
                note(if is_timed { "timing is on" } else { "timing is off" });
            }
            other => {
                let script = if let Some(Meta::Sql(sql)) = &other { sql } else { &text };
                if let Err(Error::ClosedPipe) =
                    statements(script).try_for_each(|statement| run_and_report(runner, statement, is_timed))
                {
                    return Ok(());
                }
            }
        }
    }
}

/// Reads lines until they are a command, or whole statements.
fn read(editor: &mut Editor<Words, FileHistory>) -> rustyline::Result<String> {
    let mut text = editor.readline("furl> ")?;
    loop {
        let mut rest = text.as_str();
        while let Some((_, after)) = first_statement(rest) {
            rest = after;
        }
        if statements(rest).next().is_none() || Meta::of(&text).is_some() {
            return Ok(text);
        }
        text = format!("{text}\n{}", editor.readline("  ... ")?);
    }
}

fn run_and_report(runner: &mut Runner, statement: &str, is_timed: bool) -> Result<()> {
    let start = Instant::now();
    let outcome = runner.run(statement);
    match &outcome {
        Ok(effect) if is_timed => note(&format!("{} in {:.1?}", effect.describe(), start.elapsed())),
        Ok(effect) => note(&effect.describe()),
        Err(Error::ClosedPipe) => {}
        Err(Error::Sql(error)) if let Some(position) = error.position() => {
            note(&format!("error: {}\n{}", error.message(), with_caret(statement, position)));
        }
        Err(error) => note(&format!("error: {error}")),
    }
    outcome.map(drop)
}

/// The part of a statement around a position, and under it a caret.
fn with_caret(statement: &str, position: Position) -> String {
    const SHOWN: usize = 36;
    let line = statement.lines().nth(position.line as usize - 1).unwrap_or_default();
    let characters: Vec<char> =
        line.chars().map(|character| if is_unsafe(character) || character == '\t' { ' ' } else { character }).collect();
    let (before, after) = characters.split_at((position.column as usize - 1).min(characters.len()));
    let before = String::from_iter(&before[before.len().saturating_sub(SHOWN)..]);
    format!("  {before}{}\n  {}^", String::from_iter(after.iter().take(SHOWN)), " ".repeat(before.width()))
}

/// The names of tables, columns and functions.
struct Words(Vec<String>);

impl Words {
    /// Where the word that ends `typed` starts, and what it could become.
    fn completions(&self, typed: &str) -> (usize, Vec<String>) {
        let before = typed.trim_end_matches(|character: char| character.is_alphanumeric() || character == '_');
        let prefix = typed[before.len()..].to_lowercase();
        let matches = |word: &&str| word.to_lowercase().starts_with(&prefix) && !word.contains(is_unsafe);
        let names = self.0.iter().map(String::as_str).filter(matches);
        match before.strip_suffix('"') {
            Some(before) => (before.len(), names.map(|name| format!("\"{}\"", name.replace('"', "\"\""))).collect()),
            None => {
                let keywords = KEYWORDS.split(' ').filter(matches).map(String::from);
                (before.len(), names.map(identifier).chain(keywords).collect())
            }
        }
    }
}

impl Completer for Words {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &rustyline::Context) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(self.completions(&line[..cursor]))
    }
}

impl Validator for Words {}

impl Hinter for Words {
    type Hint = String;
}

impl Highlighter for Words {}

impl Helper for Words {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_caret_stands_under_its_character_however_wide_those_before_are() {
        let position = Position { line: 2, column: 7 };
        assert_eq!(with_caret("SELECT\n'日本', ) x", position), "  '日本', ) x\n          ^");
    }

    #[test]
    fn names_are_completed_as_sql_must_spell_them() {
        let words = Words(["PM2.5", "pm10", "selection", "p\u{1b}[2J"].map(String::from).into());
        assert_eq!(words.completions("sel"), (0, vec!["selection".into(), "SELECT".into()]));
        assert_eq!(words.completions("max(p"), (4, vec!["\"PM2.5\"".into(), "pm10".into()]));
        assert_eq!(words.completions("max(\"PM2"), (4, vec!["\"PM2.5\"".into()]));
    }
}
