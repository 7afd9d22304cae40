//! `COPY table_or_query TO 'path' [STORED AS format] [PARTITIONED BY (column, ...)] [OPTIONS (name 'value', ...)]`

use std::collections::HashMap;

use datafusion::sql::parser::{CopyToSource, CopyToStatement, DFParser, Statement};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::{Command, command, parser, query};
use crate::copy::{Export, Format};
use crate::error::refuse;
use crate::{MemoryLimit, Outcome, Result};

const ONLY_WRITES: &str = "COPY only writes files; to load one, use furl ingest";

pub(super) fn parse(tokens: &mut DFParser) -> Result<Command> {
    let start = tokens.parser.index();
    let parsed = tokens.parse_copy();
    if parsed.is_err()
        && let Some(advice) = advice_on_form(tokens, start)
    {
        refuse!("{advice}");
    }
    let Statement::CopyTo(CopyToStatement { source, target, partitioned_by, stored_as, options }) = parsed? else {
        refuse!("{ONLY_WRITES}")
    };
    let path = target.strip_prefix("file://").unwrap_or(&target).to_owned();
    if path.is_empty() || path.contains("://") {
        refuse!("COPY cannot write to {target:?}; give the path of a local file or folder");
    }
    let mut named = HashMap::new();
    for (name, value) in options {
        let value = value.clone().into_string().unwrap_or_else(|| value.to_string());
        if named.insert(name.to_lowercase(), value).is_some() {
            refuse!("the option {name} is given twice; give it once");
        }
    }
    let format = Format::new(stored_as.as_deref(), &path, &named)?;
    let partitioned_by =
        partitioned_by.iter().map(|name| super::syntax::name(&mut parser(name)?)).collect::<Result<_>>()?;
    let query = match source {
        CopyToSource::Query(query) => Statement::Statement(Box::new(ast::Statement::Query(query))),
        CopyToSource::Relation(table) => parser(&format!("SELECT * FROM {table}"))?.parse_statement()?,
    };
    Ok(command(|context| {
        Box::pin(async move {
            let rows = query::rows(&context.plan_statement(query).await?, &context).await?;
            let export = Export { path, format, partitioned_by, cancel: context.signal.cancel.clone() };
            export.write(rows, MemoryLimit::of(context.state.config_options())).await.map(Outcome::Count)
        })
    }))
}

/// What to write instead, if the tokens from `start` on are one of PostgreSQL's forms of `COPY`.
fn advice_on_form(tokens: &DFParser, start: usize) -> Option<&'static str> {
    let mut depth = 0usize;
    let mut outside_brackets = Vec::new();
    for token in (start..).map(|at| &tokens.parser.token_at(at).token).take_while(|token| **token != Token::EOF) {
        if depth == 0 && !matches!(token, Token::Whitespace(_)) {
            outside_brackets.push(token);
        }
        match token {
            Token::LParen => depth += 1,
            Token::RParen => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    let is_any = |token: &Token, words: &[Keyword]| matches!(token, Token::Word(word) if words.contains(&word.keyword));
    let direction = outside_brackets.iter().position(|token| is_any(token, &[Keyword::FROM, Keyword::TO]))?;
    let options = [Keyword::WITH, Keyword::CSV, Keyword::HEADER, Keyword::DELIMITER, Keyword::BINARY];
    match outside_brackets.split_at(direction) {
        (_, [from, ..]) if is_any(from, &[Keyword::FROM]) => Some(ONLY_WRITES),
        ([_, .., Token::LParen], _) => Some("COPY takes no list of columns; write COPY (SELECT ...) TO 'path'"),
        (_, [_, target, ..]) if is_any(target, &[Keyword::STDOUT, Keyword::PROGRAM]) => {
            Some("COPY only writes files; to print rows, run the query with furl sql --format csv")
        }
        (_, [_, _, next, ..]) if **next == Token::LParen || is_any(next, &options) => Some(
            "COPY takes its options in another form; write STORED AS CSV, and any others as OPTIONS (delimiter '|')",
        ),
        _ => None,
    }
}
