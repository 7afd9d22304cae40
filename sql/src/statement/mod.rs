//! Parses a statement into a command, which is then run.
//!
//! To add a statement, write its parser in a file of its own and give it a line in [`STATEMENTS`].

mod alter;
mod clauses;
mod columns;
mod context;
mod copy;
mod create_as;
mod defaults;
mod delete;
pub(crate) mod describe;
mod effort;
mod execution;
mod grammar;
mod index;
mod insert;
mod load;
pub(crate) mod names;
mod parameters;
mod plain_view;
pub(crate) mod planning;
mod prepared;
mod query;
mod rename;
pub(crate) mod settings;
mod short_forms;
mod show;
mod small_first;
pub(crate) mod syntax;
mod table;
mod target;
mod transaction;
mod update;
mod view;
mod written_out;

use datafusion::sql::parser::{DFParser, DFParserBuilder};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use futures::future::BoxFuture;

pub(crate) use self::context::Context;
use self::grammar::Grammar;
pub use self::parameters::Parameter;
pub(crate) use self::plain_view::check_is_no_plain_view;
pub(crate) use self::prepared::Named;
pub(crate) use self::rename::with_present_names;
pub(crate) use self::show::function_list as functions;
pub(crate) use self::transaction::{Block, Terms};
use crate::error::refuse;
use crate::external::statement as external;
use crate::provider::unblock;
use crate::{Local, Outcome, Result, limits, stack};

/// A longer statement takes far longer to plan than to hand to another thread.
pub(crate) const LARGE_BYTES: usize = 4 << 10;

/// A parsed statement.
pub(crate) type Command = Box<dyn for<'a> FnOnce(Context<'a>) -> BoxFuture<'a, Result<Outcome>> + Send>;

/// Parses what follows the words that a statement starts with.
type Parse = fn(&mut DFParser) -> Result<Command>;

/// furl's own statements, by their first words. The first that matches is taken, and the rest are DataFusion's.
const STATEMENTS: &[(&str, Parse)] = &[
    ("CREATE TABLE", table::create),
    ("CREATE OR REPLACE TABLE", table::replace),
    ("TRUNCATE", table::truncate),
    ("ALTER TABLE", alter::parse),
    ("DROP TABLE", table::drop),
    ("OPTIMIZE TABLE", table::optimize),
    ("ALTER DATABASE", table::alter_database),
    ("CONFIRM CLOCK", table::confirm_clock),
    ("CREATE MATERIALIZED VIEW", view::create),
    ("CREATE OR REPLACE MATERIALIZED VIEW", view::replace),
    ("CREATE VIEW", plain_view::create),
    ("CREATE OR REPLACE VIEW", plain_view::replace),
    ("ALTER MATERIALIZED VIEW", view::alter),
    ("ALTER VIEW", view::alter),
    ("REFRESH MATERIALIZED VIEW", view::refresh),
    ("DROP MATERIALIZED VIEW", view::drop),
    ("DROP VIEW", view::drop),
    ("CREATE SKIPPING INDEX", index::create_skipping),
    ("DROP SKIPPING INDEX", index::drop_skipping),
    ("CREATE INDEX", index::create_covering),
    ("DROP INDEX", index::drop_covering),
    ("REFRESH SKIPPING INDEX", external::refresh_skipping),
    ("REFRESH INDEX", external::refresh_covering),
    ("VACUUM SKIPPING INDEX", external::vacuum),
    ("DESCRIBE SKIPPING INDEX", external::describe_skipping),
    ("DESC SKIPPING INDEX", external::describe_skipping),
    ("BEGIN", transaction::begin),
    ("START TRANSACTION", transaction::begin),
    ("COMMIT", transaction::commit),
    ("END", transaction::commit),
    ("ROLLBACK", transaction::roll_back),
    ("ABORT", transaction::roll_back),
    ("SAVEPOINT", transaction::savepoint),
    ("RELEASE", transaction::release),
    ("SET TRANSACTION", transaction::set),
    ("SET SESSION CHARACTERISTICS AS TRANSACTION", settings::set_characteristics),
    ("PREPARE", prepared::prepare),
    ("EXECUTE", prepared::execute),
    ("DEALLOCATE", prepared::deallocate),
    ("DISCARD ALL", settings::discard_all),
    ("COPY", copy::parse),
    ("SHOW FUNCTIONS", show::functions),
    ("SHOW TABLES", show::tables),
    ("SHOW CREATE", show::create),
    ("SHOW", settings::show),
    ("SET", settings::set),
    ("RESET", settings::reset),
    ("DESCRIBE", show::describe),
    ("DESC", show::describe),
];

/// Statements of other databases, by their first words, and what to write instead.
const ABSENT: &[(&str, &str)] = &[
    ("COMMENT ON", "leave it out"),
    ("CREATE MACRO", "write the expression out, or name it in a view"),
    ("CREATE TEMP", "write CREATE TABLE, and DROP TABLE afterwards"),
    ("CREATE TEMPORARY", "write CREATE TABLE, and DROP TABLE afterwards"),
    ("CREATE TYPE", "write VARCHAR, which stores each distinct text once"),
    ("PIVOT", "write an aggregate with FILTER (WHERE ...) for each column"),
    ("PRAGMA", "write DESCRIBE, SHOW TABLES or SET"),
    ("SUMMARIZE", "select min, max, avg and count, or run furl inspect"),
    ("UNPIVOT", "write a SELECT for each column, with UNION ALL"),
];

pub(crate) fn command(
    run: impl for<'a> FnOnce(Context<'a>) -> BoxFuture<'a, Result<Outcome>> + Send + 'static,
) -> Command {
    Box::new(run)
}

/// A command that changes the database, off the async threads. It is not cancelled, since it may have committed.
pub(crate) fn change(run: impl FnOnce(Local) -> Result<()> + Send + 'static) -> Command {
    command(|mut context| {
        Box::pin(async move {
            let local = context.writable()?;
            unblock(move || run(local)).await?.map(|()| Outcome::Done)
        })
    })
}

/// A command that has its outcome at once.
fn immediate(run: impl FnOnce(Context) -> Result<Outcome> + Send + 'static) -> Command {
    command(|context| Box::pin(std::future::ready(run(context))))
}

/// A parser of text that is within the [`limits`].
pub(crate) fn parser(sql: &str) -> Result<DFParser<'static>> {
    parser_with(sql, None).map(|(parser, _)| parser)
}

pub(crate) fn tokens(sql: &str) -> Result<Vec<TokenWithSpan>> {
    if sql.len() > limits::STATEMENT_BYTES {
        refuse!("the statement is longer than {} bytes; load rows from a file instead", limits::STATEMENT_BYTES);
    }
    Ok(Tokenizer::new(&Grammar, sql).tokenize_with_location().map_err(ParserError::from)?)
}

/// The same with the depth of the statement. Without `parameters`, each `$n` stays as it is.
fn parser_with(sql: &str, parameters: Option<&[Parameter]>) -> Result<(DFParser<'static>, usize)> {
    let mut tokens = tokens(sql)?;
    let first = tokens.iter().find(|token| !matches!(token.token, Token::Whitespace(_)));
    let is_prepare =
        first.is_some_and(|first| matches!(&first.token, Token::Word(word) if word.keyword == Keyword::PREPARE));
    if let Some(parameters) = parameters.filter(|_| sql.contains('$') && !is_prepare) {
        tokens = parameters::with_values(tokens, parameters)?;
    }
    let depth = limits::check_depth(&tokens)?;
    let tokens = short_forms::written_out(tokens);
    Ok((
        DFParserBuilder::new(tokens).with_dialect(&Grammar).with_recursion_limit(2 * limits::NESTING + 8).build()?,
        depth,
    ))
}

/// Takes these words, in any letter case, if they all come next.
pub(crate) fn words(parser: &mut DFParser, words: &str) -> bool {
    let is_next = |(at, word): (usize, &str)| match &parser.parser.peek_nth_token_ref(at).token {
        Token::Word(next) => next.quote_style.is_none() && next.value.eq_ignore_ascii_case(word),
        _ => false,
    };
    let are_next = words.split(' ').enumerate().all(is_next);
    if are_next {
        words.split(' ').for_each(|_| parser.parser.advance_token());
    }
    are_next
}

/// A command, and what its words tell of it.
pub(crate) struct Parsed {
    pub command: Command,
    pub ends_transaction: bool,
    /// False if it certainly reads no rows.
    pub may_read: bool,
    /// Whether it has an `ON CONFLICT`.
    pub is_upsert: bool,
}

fn has_word(parser: &DFParser, keyword: Keyword) -> bool {
    let mut tokens = (0..).map(|at| &parser.parser.token_at(at).token).take_while(|token| **token != Token::EOF);
    tokens.any(|token| matches!(token, Token::Word(word) if word.keyword == keyword))
}

pub(crate) fn parse(sql: &str, parameters: &[Parameter]) -> Result<Parsed> {
    let (mut parser, depth) = parser_with(sql, Some(parameters))?;
    let first =
        if let Token::Word(word) = &parser.parser.peek_token_ref().token { word.keyword } else { Keyword::NoKeyword };
    if let Some((start, advice)) = ABSENT.iter().find(|(start, _)| words(&mut parser, start)) {
        refuse!("furl has no {start} statement; {advice}");
    }
    let own = STATEMENTS.iter().find(|(start, _)| words(&mut parser, start));
    let parsed = own.map_or(query::parse as Parse, |&(_, parse)| parse)(&mut parser)?;
    while parser.parser.consume_token(&Token::SemiColon) {}
    if parser.parser.peek_token_ref().token != Token::EOF {
        return Ok(parser.parser.expected("the end of the statement", parser.parser.peek_token())?);
    }
    let is_large = depth > stack::SHALLOW || sql.len() > LARGE_BYTES || parser.parser.index() > LARGE_BYTES;
    let ends_transaction = matches!(first, Keyword::COMMIT | Keyword::END | Keyword::ROLLBACK | Keyword::ABORT);
    let is_upsert = first == Keyword::INSERT && has_word(&parser, Keyword::CONFLICT);
    let only_writes = first == Keyword::INSERT
        && !is_upsert
        && ![Keyword::FROM, Keyword::TABLE].iter().any(|&word| has_word(&parser, word));
    Ok(Parsed {
        command: command(move |context| Box::pin(stack::for_depth(depth, parsed(Context { is_large, ..context })))),
        ends_transaction,
        may_read: !ends_transaction && !only_writes,
        is_upsert,
    })
}
