//! Runs one statement, in either protocol.

use furldb_sql::{Outcome, Parameter};

use super::Connection;
use super::results::{Cursor, Reply};
use super::words::Words;
use crate::error::{Report, Result};

#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub sql: &'a str,
    pub parameters: &'a [Parameter],
    /// Whether the client has sent no other statement after it that belongs to the same transaction.
    pub is_last: bool,
}

impl Connection {
    /// The words of a statement, or of the one that it executes.
    pub(super) fn words_of(&self, sql: &str) -> Words {
        let words = Words::of(sql);
        let prepared = (words.at(0) == "EXECUTE").then(|| super::cursors::name_after(sql, 1)).flatten();
        prepared.and_then(|name| self.session.prepared_text(&name)).map_or(words, Words::of)
    }

    pub(super) async fn run(&mut self, call: Call<'_>) -> Result<Reply> {
        let words = self.words_of(call.sql);
        if let Some(reply) = self.run_own(call, &words).await? {
            return Ok(reply);
        }
        match words.at(0) {
            // The writes so far become part of the client's own transaction.
            "BEGIN" | "START" if std::mem::take(&mut self.is_implicit) => return Ok(Reply::Done(words.tag(None))),
            "COMMIT" | "END" | "ROLLBACK" | "ABORT" => self.is_implicit = false,
            "CREATE" | "ALTER" | "DROP" | "OPTIMIZE" => self.end_implicit().await?,
            _ if words.changes_rows() && !call.is_last && !self.session.in_transaction() => {
                self.in_session("BEGIN", &[]).await?;
                self.is_implicit = true;
            }
            _ => {}
        }
        let was_in_transaction = self.session.in_transaction();
        let outcome = if words.at(0) == "COPY" {
            self.copy(call).await?
        } else {
            self.in_session(call.sql, call.parameters).await?
        };
        if was_in_transaction && !self.session.in_transaction() {
            self.portals.retain(|_, portal| portal.is_held);
        }
        if matches!(words.at(0), "SET" | "RESET" | "DISCARD") {
            self.report_settings()?;
        }
        let interrupt = self.session.interrupt().of_latest();
        Ok(match outcome {
            Outcome::Rows(rows) => Reply::Rows(Box::new(Cursor::new(rows, interrupt)), words),
            Outcome::Copied(rows, style) => Reply::Done(words.tag(Some(self.copy_out(rows, &style).await?))),
            Outcome::Count(rows) => Reply::Done(words.tag(Some(rows))),
            _ => Reply::Done(words.tag(None)),
        })
    }

    pub(super) async fn in_session(&mut self, sql: &str, parameters: &[Parameter]) -> Result<Outcome> {
        self.registration.activity.switch_to(self.session.interrupt());
        let outcome = self.session.execute_on_future_with(self.shared.backend.tables(), sql, parameters).await;
        self.pass_on_notices();
        Ok(outcome?)
    }

    pub(super) fn pass_on_notices(&mut self) {
        for notice in self.session.notices() {
            self.wire.push_report("WARNING", &Report { code: "01000", message: notice.clone(), position: None }, "");
        }
    }

    /// Commits the writes that were sent together, or discards them all if one has failed.
    pub(super) async fn end_implicit(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_implicit) {
            self.in_session(if self.session.has_failed() { "ROLLBACK" } else { "COMMIT" }, &[]).await?;
        }
        Ok(())
    }
}
