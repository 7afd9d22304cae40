//! The statements that are about the connection and not the database: those of cursors, above all.

use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use furldb_sql::Outcome;

use super::Connection;
use super::extended::Portal;
use super::results::{Cursor, Reply};
use super::statement::Call;
use super::words::Words;
use crate::error::{Result, refusal};

/// Those up to the first that is malformed.
fn tokens(sql: &str) -> Vec<TokenWithSpan> {
    let mut tokens = Vec::new();
    _ = Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize_with_location_into_buf(&mut tokens);
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    tokens
}

fn name_of(token: &TokenWithSpan) -> Option<String> {
    let Token::Word(word) = &token.token else { return None };
    Some(IdentNormalizer::default().normalize(word.to_ident(token.span)))
}

/// The name that follows so many words.
pub(super) fn name_after(sql: &str, words: usize) -> Option<String> {
    name_of(tokens(sql).get(words)?)
}

/// `{FETCH | MOVE} [NEXT | [FORWARD] [count | ALL]] [FROM | IN] cursor`
pub(super) fn fetch(sql: &str) -> Result<Reply> {
    let mut tokens = tokens(sql);
    let cursor = tokens.pop().as_ref().and_then(name_of).unwrap_or_default();
    let mut words: Vec<_> = tokens.iter().skip(1).map(|token| token.to_string().to_ascii_uppercase()).collect();
    words.retain(|word| !["FORWARD", "NEXT", "FROM", "IN"].contains(&word.as_str()));
    let most_rows = match &words[..] {
        [] => Some(1),
        [all] if all == "ALL" => None,
        [count] if let Ok(count @ 1..) = count.parse() => Some(count),
        _ => return refusal("0A000", "furl's cursors only go forward; write FETCH FORWARD count FROM cursor"),
    };
    Ok(Reply::Fetch { cursor, most_rows })
}

impl Connection {
    /// Takes a portal out while it is worked on. One that fails is not put back.
    pub(super) fn take_cursor(&mut self, name: &str) -> Result<Portal> {
        self.portals.remove(name).map_or_else(|| refusal("34000", format!("there is no cursor {name:?}")), Ok)
    }

    pub(super) fn cursor(&self, name: &str) -> Result<&Cursor> {
        match self.portals.get(name).and_then(|portal| portal.reply.as_ref()) {
            Some(Reply::Rows(cursor, _)) => Ok(cursor),
            _ => refusal("34000", format!("there is no cursor {name:?}")),
        }
    }

    /// Runs a statement if it is one of the connection's own.
    pub(super) async fn run_own(&mut self, call: Call<'_>, words: &Words) -> Result<Option<Reply>> {
        if self.session.has_failed() {
            return Ok(None);
        }
        let is_of_all = || name_after(call.sql, 1).is_some_and(|name| name == "all");
        match words.at(0) {
            "DECLARE" => self.declare(call).await?,
            "FETCH" => return fetch(call.sql).map(Some),
            "MOVE" => return Ok(Some(Reply::Done(words.tag(Some(self.skip(call.sql).await?))))),
            "CLOSE" if is_of_all() => self.portals.clear(),
            "CLOSE" => drop(self.take_cursor(&name_after(call.sql, 1).unwrap_or_default())?),
            // Nothing can be listened for.
            "UNLISTEN" => {}
            // The session has prepared statements of its own.
            "DEALLOCATE" | "DISCARD" if is_of_all() => {
                self.statements.clear();
                self.portals.retain(|_, _| words.at(0) != "DISCARD");
                return Ok(None);
            }
            "DEALLOCATE"
                if tokens(call.sql)
                    .last()
                    .and_then(name_of)
                    .is_some_and(|name| self.statements.remove(&name).is_some()) => {}
            _ => return Ok(None),
        }
        Ok(Some(Reply::Done(words.tag(None))))
    }

    /// `DECLARE name [BINARY] [[NO] SCROLL] CURSOR [{WITH | WITHOUT} HOLD] FOR query`
    async fn declare(&mut self, call: Call<'_>) -> Result<()> {
        let tokens = tokens(call.sql);
        let is = |token: &TokenWithSpan, keyword| matches!(&token.token, Token::Word(word) if word.keyword == keyword);
        let head = tokens.split(|token| is(token, Keyword::FOR)).next().unwrap_or_default();
        let has = |keyword| head.iter().skip(2).any(|token| is(token, keyword));
        let (Some(name), Some(first), true) =
            (head.get(1).and_then(name_of), tokens.get(head.len() + 1), has(Keyword::CURSOR))
        else {
            return refusal("42601", "syntax error; write DECLARE name CURSOR FOR query");
        };
        let is_held = has(Keyword::WITH);
        if !is_held && !self.session.in_transaction() && call.is_last {
            return refusal("25P01", "a cursor ends with its transaction; write BEGIN first, or WITH HOLD");
        }
        let line_start: usize =
            call.sql.split_inclusive('\n').take(first.span.start.line as usize - 1).map(str::len).sum();
        let column =
            call.sql[line_start..].char_indices().nth(first.span.start.column as usize - 1).map_or(0, |(at, _)| at);
        let query = &call.sql[line_start + column..];
        let words = Words::of(query);
        let outcome = if words.is_query() { Some(self.in_session(query, call.parameters).await?) } else { None };
        let Some(Outcome::Rows(rows)) = outcome else { return refusal("42P11", "a cursor is for a query") };
        let mut cursor = Cursor::new(rows, self.session.interrupt().of_latest());
        cursor.is_binary = has(Keyword::BINARY);
        self.open(name, Portal::of_cursor(Reply::Rows(Box::new(cursor), words), is_held))
    }

    /// `MOVE`, which gives the number of rows that it has passed.
    async fn skip(&mut self, sql: &str) -> Result<u64> {
        let Reply::Fetch { cursor: name, most_rows } = fetch(sql)? else { return Ok(0) };
        let mut portal = self.take_cursor(&name)?;
        let wanted = most_rows.unwrap_or(usize::MAX);
        let mut passed = 0;
        while passed < wanted
            && let Some(Reply::Rows(cursor, _)) = &mut portal.reply
            && let Some(batch) = cursor.next(wanted - passed, &self.registration.activity).await?
        {
            passed += batch.num_rows();
        }
        self.portals.insert(name, portal);
        Ok(passed as u64)
    }
}
