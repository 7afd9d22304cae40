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
pub(crate) mod names;
pub(crate) mod planning;
mod query;
mod settings;
mod show;
pub(crate) mod syntax;
mod table;
mod view;
mod written_out;

use datafusion::sql::parser::{DFParser, DFParserBuilder};
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use futures::future::BoxFuture;

pub(crate) use self::context::Context;
use self::grammar::Grammar;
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

pub(crate) fn parse(sql: &str) -> Result<Command> {
    let (mut parser, depth) = parser_with_depth(sql)?;
    let own = STATEMENTS.iter().find(|(start, _)| words(&mut parser, start));
    let parsed = own.map_or(query::parse as Parse, |&(_, parse)| parse)(&mut parser)?;
    while parser.parser.consume_token(&Token::SemiColon) {}
    match parser.parser.peek_token() {
        next if next.token == Token::EOF => {
            let is_large = depth > stack::SHALLOW || sql.len() > LARGE_BYTES;
            Ok(command(move |context| Box::pin(stack::for_depth(depth, parsed(Context { is_large, ..context })))))
        }
        next => Ok(parser.parser.expected("the end of the statement", next)?),
    }
}
