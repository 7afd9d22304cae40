//! What the shell understands besides SQL: psql's commands, and the same with a dot as in DuckDB and SQLite.

use furldb_sql::print::identifier;

pub const HELP: &str = "End statements with a semicolon. Tab completes, Ctrl-C cancels, and Ctrl-D leaves.
  \\dt, \\d        .tables            List tables and views
  \\d NAME        .describe NAME     List the columns of one
  \\sv NAME       .schema NAME       Show the statements that make it
  \\df [PATTERN]  .functions         List functions, such as \\df json*
  \\timing [on|off]  .timer          Say how long each statement takes
  \\maxrows N     .maxrows N         Print at most N rows of a result; 0 for all
  \\?             .help              Show this
  \\q             .quit              Leave";

#[derive(Debug, PartialEq)]
pub enum Meta {
    Exit,
    Help,
    /// With nothing, the other way round.
    Timing(Option<bool>),
    MostRows(u64),
    /// One that is short for a statement.
    Sql(String),
    Unknown,
}

/// A name as a user types it after a command, in SQL.
fn name(typed: &str) -> String {
    if typed.contains('"') { typed.into() } else { identifier(&typed.trim_start_matches("public.").to_lowercase()) }
}

impl Meta {
    /// `None` for a line of SQL.
    pub fn of(line: &str) -> Option<Self> {
        let line = line.trim().trim_end_matches(';');
        let bare = ["exit", "quit", "help"].into_iter().find(|word| line.eq_ignore_ascii_case(word));
        let command = line.strip_prefix(['\\', '.']).or(bare)?;
        let (word, argument) = command.split_once(' ').map_or((command, ""), |(word, rest)| (word, rest.trim()));
        Some(match (word.trim_end_matches('+'), argument) {
            ("q" | "quit" | "exit", _) => Self::Exit,
            ("?" | "h" | "help", _) => Self::Help,
            ("d" | "dt" | "dv" | "dm" | "tables", "") => Self::Sql("SHOW TABLES".into()),
            ("d" | "dt" | "dv" | "dm" | "describe", table) => Self::Sql(format!("DESCRIBE {}", name(table))),
            ("sv" | "schema", table) if !table.is_empty() => Self::Sql(format!("SHOW CREATE {}", name(table))),
            ("df" | "functions", "") => Self::Sql("SHOW FUNCTIONS".into()),
            ("df" | "functions", pattern) => {
                Self::Sql(format!("SHOW FUNCTIONS LIKE '{}'", pattern.replace('*', "%").replace('\'', "''")))
            }
            ("timing" | "timer", "") => Self::Timing(None),
            ("timing" | "timer", switch @ ("on" | "off")) => Self::Timing(Some(switch == "on")),
            ("maxrows", count) if let Ok(count) = count.parse() => Self::MostRows(count),
            _ => Self::Unknown,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_are_one_command() {
        assert_eq!(Meta::of(r"\d+ Readings;"), Some(Meta::Sql("DESCRIBE readings".into())));
        assert_eq!(Meta::of(r#".describe "PM 2.5""#), Some(Meta::Sql(r#"DESCRIBE "PM 2.5""#.into())));
        assert_eq!(Meta::of(r"\df json*"), Some(Meta::Sql("SHOW FUNCTIONS LIKE 'json%'".into())));
        assert_eq!([r"\timing off", ".timer off"].map(Meta::of), [(); 2].map(|()| Some(Meta::Timing(Some(false)))));
        assert_eq!(Meta::of(r"\copy"), Some(Meta::Unknown));
        assert_eq!(Meta::of("SELECT 1;"), None);
    }
}
