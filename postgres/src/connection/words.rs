//! What the first words of a statement tell.

/// In capitals. A bracket counts as `SELECT`.
pub(super) struct Words(Vec<String>);

impl Words {
    /// `sql` starts with its first word.
    pub fn of(sql: &str) -> Self {
        let sql = if sql.starts_with('(') { "SELECT" } else { sql };
        let words =
            sql.split(|next: char| !next.is_ascii_alphanumeric() && next != '_').filter(|word| !word.is_empty());
        Self(words.take(5).map(str::to_ascii_uppercase).collect())
    }

    pub fn at(&self, place: usize) -> &str {
        self.0.get(place).map_or("", String::as_str)
    }

    /// Whether it gives rows and changes nothing until those are read.
    pub fn is_query(&self) -> bool {
        matches!(
            self.at(0),
            "SELECT" | "WITH" | "VALUES" | "FROM" | "TABLE" | "SHOW" | "DESCRIBE" | "DESC" | "EXPLAIN" | "FETCH"
        )
    }

    /// Whether it is one of the changes that a transaction can hold.
    pub fn changes_rows(&self) -> bool {
        matches!(self.at(0), "INSERT" | "UPDATE" | "DELETE" | "TRUNCATE" | "COPY")
    }

    /// PostgreSQL's tag for it, where it has given or changed so many rows.
    pub fn tag(&self, rows: Option<u64>) -> String {
        match (self.at(0), rows) {
            (word @ ("SHOW" | "EXPLAIN"), _) => word.into(),
            ("INSERT", Some(rows)) => format!("INSERT 0 {rows}"),
            (word @ ("UPDATE" | "DELETE" | "COPY" | "FETCH" | "MOVE"), Some(rows)) => format!("{word} {rows}"),
            (_, Some(rows)) => format!("SELECT {rows}"),
            (verb @ ("CREATE" | "ALTER" | "DROP"), None) => {
                let is_kind = |word: &&String| matches!(word.as_str(), "TABLE" | "VIEW" | "INDEX" | "DATABASE");
                let materialized = if self.0.iter().any(|word| word == "MATERIALIZED") { "MATERIALIZED " } else { "" };
                format!("{verb} {materialized}{}", self.0.iter().find(is_kind).map_or("", String::as_str))
            }
            ("END", None) => "COMMIT".into(),
            ("ABORT", None) => "ROLLBACK".into(),
            ("START", None) => "START TRANSACTION".into(),
            ("TRUNCATE", None) => "TRUNCATE TABLE".into(),
            (word @ ("DECLARE" | "CLOSE"), None) => format!("{word} CURSOR"),
            (word @ ("DISCARD" | "DEALLOCATE"), None) if self.at(1) == "ALL" => format!("{word} ALL"),
            (word, None) => word.into(),
        }
    }
}
