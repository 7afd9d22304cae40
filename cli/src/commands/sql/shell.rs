//! The interactive shell.

use std::time::Instant;

use furldb_sql::print::identifier;
use furldb_sql::{first_statement, statements};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Behavior, CompletionType, Config, Editor, Helper};

use super::runner::Runner;
use crate::error::{Context, Error, Result};
use crate::signals::CtrlC;
use crate::terminal::{is_unsafe, note};

const KEYWORDS: &str = "ALTER ANALYZE AND BETWEEN BIGINT BLOOM_FILTER BOOLEAN COPY CREATE DELETE DESC DESCRIBE DISTINCT DOUBLE \
    DROP EXISTS EXPLAIN FROM GROUP HAVING INCLUDE INDEX INSERT INTERVAL INTO JOIN LIKE LIMIT MATERIALIZED NOT NULL OPTIMIZE \
    ORDER SELECT SHOW SKIPPING TABLE TABLES TIMESTAMP UNION VALUES VARCHAR VIEW WHERE WITH";
const HELP: &str = "End statements with a semicolon. SHOW TABLES; lists the tables, and DESCRIBE name; their columns.\n\
    Tab completes, Ctrl-C cancels, and Ctrl-D leaves.";

pub fn run(runner: &mut Runner) -> Result<()> {
    let config = Config::builder().behavior(Behavior::PreferTerm).completion_type(CompletionType::List);
    let config = config.history_ignore_space(true).max_history_size(2000).context("the terminal")?.build();
    let mut editor: Editor<Words, _> = Editor::with_config(config).context("the terminal")?;
    // The shell works without a history, as it must on its first run or with a home that cannot be written.
    let history = std::env::home_dir().map(|home| home.join(".furl_history"));
    history.iter().for_each(|path| drop(editor.load_history(path)));
    runner.listen(CtrlC::CancelsStatement)?;
    note(HELP);
    loop {
        editor.set_helper(Some(Words(runner.names())));
        let text = match editor.readline("furl> ") {
            Ok(text) => text,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error).context("the terminal"),
        };
        if editor.add_history_entry(&text).is_ok_and(|is_new| is_new) {
            history.iter().for_each(|path| drop(editor.append_history(path)));
        }
        match Word::of(&text) {
            Some(Word::Exit) => return Ok(()),
            Some(Word::Help) => note(HELP),
            None => match statements(&text).try_for_each(|statement| timed(runner, statement)) {
                Err(Error::ClosedPipe) => return Ok(()),
                Err(error) => note(&format!("error: {error}")),
                Ok(()) => {}
            },
        }
    }
}

fn timed(runner: &mut Runner, statement: &str) -> Result<()> {
    let start = Instant::now();
    let effect = runner.run(statement)?;
    note(&format!("{} in {:.1?}", effect.describe(), start.elapsed()));
    Ok(())
}

/// What the shell understands besides SQL.
enum Word {
    Exit,
    Help,
}

impl Word {
    fn of(text: &str) -> Option<Self> {
        match text.trim().trim_start_matches(['.', '\\']).trim_end_matches(';').to_lowercase().as_str() {
            "exit" | "quit" | "q" => Some(Self::Exit),
            "help" | "?" => Some(Self::Help),
            _ => None,
        }
    }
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

impl Validator for Words {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let mut rest = context.input();
        while let Some((_, after)) = first_statement(rest) {
            rest = after;
        }
        let is_complete = statements(rest).next().is_none() || Word::of(context.input()).is_some();
        Ok(if is_complete { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Hinter for Words {
    type Hint = String;
}

impl Highlighter for Words {}

impl Helper for Words {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_completed_as_sql_must_spell_them() {
        let words = Words(["PM2.5", "pm10", "selection", "p\u{1b}[2J"].map(String::from).into());
        assert_eq!(words.completions("sel"), (0, vec!["selection".into(), "SELECT".into()]));
        assert_eq!(words.completions("max(p"), (4, vec!["\"PM2.5\"".into(), "pm10".into()]));
        assert_eq!(words.completions("max(\"PM2"), (4, vec!["\"PM2.5\"".into()]));
    }
}
