//! Parses a statement into a command, which is then run.
//!
//! To add a statement, write its parser in a file of its own and give it a line in [`STATEMENTS`].

mod clauses;
mod context;
mod copy;
mod delete;
mod effort;
mod execution;
mod grammar;
mod index;
mod insert;
pub(crate) mod names;
pub(crate) mod planning;
mod query;
mod settings;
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
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use futures::future::BoxFuture;

pub(crate) use self::context::Context;
use self::grammar::Grammar;
pub(crate) use self::transaction::Block;
use crate::error::refuse;
use crate::external::statement as external;
use crate::provider::unblock;
use crate::{Local, Outcome, Result, limits, stack};

/// A longer statement takes far longer to plan than to hand to another thread.
const LARGE_BYTES: usize = 4 << 10;

/// A parsed statement.
pub(crate) type Command = Box<dyn for<'a> FnOnce(Context<'a>) -> BoxFuture<'a, Result<Outcome>> + Send>;

/// Parses what follows the words that a statement starts with.
type Parse = fn(&mut DFParser) -> Result<Command>;

/// furl's own statements, by their first words. The first that matches is taken, and the rest are DataFusion's.
const STATEMENTS: &[(&str, Parse)] = &[
    ("CREATE TABLE", table::create),
    ("ALTER TABLE", table::alter),
    ("DROP TABLE", table::drop),
    ("OPTIMIZE TABLE", table::optimize),
    ("ALTER DATABASE", table::alter_database),
    ("CONFIRM CLOCK", table::confirm_clock),
    ("CREATE MATERIALIZED VIEW", view::create),
    ("ALTER MATERIALIZED VIEW", view::alter),
    ("ALTER VIEW", view::alter),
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
    ("COPY", copy::parse),
    ("SHOW TABLES", show::tables),
    ("SHOW CREATE", show::create),
    ("SHOW", settings::show),
    ("SET", settings::set),
    ("RESET", settings::reset),
    ("DESCRIBE", show::describe),
    ("DESC", show::describe),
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

/// A parser of text that is within the [`limits`].
pub(crate) fn parser(sql: &str) -> Result<DFParser<'static>> {
    parser_with_depth(sql).map(|(parser, _)| parser)
}

fn parser_with_depth(sql: &str) -> Result<(DFParser<'static>, usize)> {
    if sql.len() > limits::STATEMENT_BYTES {
        refuse!("the statement is longer than {} bytes; load rows from a file instead", limits::STATEMENT_BYTES);
    }
    let tokens = Tokenizer::new(&Grammar, sql).tokenize_with_location().map_err(ParserError::from)?;
    let depth = limits::check_depth(&tokens)?;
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

pub(crate) fn parse(sql: &str) -> Result<Parsed> {
    let (mut parser, depth) = parser_with_depth(sql)?;
    let first =
        if let Token::Word(word) = &parser.parser.peek_token_ref().token { word.keyword } else { Keyword::NoKeyword };
    let own = STATEMENTS.iter().find(|(start, _)| words(&mut parser, start));
    let parsed = own.map_or(query::parse as Parse, |&(_, parse)| parse)(&mut parser)?;
    while parser.parser.consume_token(&Token::SemiColon) {}
    if parser.parser.peek_token_ref().token != Token::EOF {
        return Ok(parser.parser.expected("the end of the statement", parser.parser.peek_token())?);
    }
    let is_large = depth > stack::SHALLOW || sql.len() > LARGE_BYTES;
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
