//! Short forms of DuckDB's that the parser lacks, written out among the tokens.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// The one column that `INSERT ... BY NAME` lists until its query is planned.
pub(super) const BY_NAME: &str = "#by name";

fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

fn is_solid(token: &&TokenWithSpan) -> bool {
    !matches!(token.token, Token::Whitespace(_))
}

/// Whether a query that starts with `FROM` has its own `SELECT` in these tokens, which follow that word.
fn has_select(rest: &[TokenWithSpan]) -> bool {
    let mut depth = 0;
    for token in rest {
        match (&token.token, keyword(&token.token), depth) {
            (Token::RParen, _, 0) => return false,
            (Token::LParen, ..) => depth += 1,
            (Token::RParen, ..) => depth -= 1,
            (_, Keyword::SELECT, 0) => return true,
            (_, Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT | Keyword::FROM, 0) => return false,
            _ => {}
        }
    }
    false
}

/// The tokens for a short form at `at`, if one starts there, and the place after it.
fn long_form(tokens: &[TokenWithSpan], at: usize) -> Option<(Vec<Token>, usize)> {
    let before =
        |count| tokens[..at].iter().rev().filter(is_solid).nth(count).map_or(&Token::EOF, |token| &token.token);
    let next = || (at + 1..tokens.len()).find(|&place| is_solid(&&tokens[place]));
    let next_is = |wanted| next().filter(|&place| keyword(&tokens[place].token) == wanted);
    let starts_with = |wanted| tokens.iter().find(is_solid).is_some_and(|first| keyword(&first.token) == wanted);
    let own = &tokens[at].token;
    match keyword(own) {
        _ if *own == Token::DuckIntDiv => Some((vec![Token::Div], at + 1)),
        _ if *own == Token::Mul => (tokens.get(at + 1)?.token == Token::Mul).then(|| (vec![Token::Caret], at + 2)),
        Keyword::SEMI | Keyword::ANTI if !matches!(keyword(before(0)), Keyword::LEFT | Keyword::RIGHT) => {
            next_is(Keyword::JOIN).map(|_| (vec![Token::make_keyword("LEFT"), own.clone()], at + 1))
        }
        Keyword::FROM => {
            let starts_query = match before(0) {
                Token::EOF => true,
                Token::LParen => keyword(before(1)) != Keyword::TRIM,
                other => keyword(other) == Keyword::AS && starts_with(Keyword::CREATE),
            };
            let all = || (vec![Token::make_keyword("SELECT"), Token::Mul, own.clone()], at + 1);
            (starts_query && !has_select(&tokens[at + 1..])).then(all)
        }
        Keyword::BY if keyword(before(1)) == Keyword::INTO => {
            let list = vec![Token::LParen, Token::make_word(BY_NAME, Some('"')), Token::RParen];
            next_is(Keyword::NAME).map(|name| (list, name + 1))
        }
        _ => None,
    }
}

pub(super) fn written_out(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let Some(mut at) = (0..tokens.len()).find(|&at| long_form(&tokens, at).is_some()) else { return tokens };
    let mut long = tokens[..at].to_vec();
    while let Some(token) = tokens.get(at) {
        let (written, end) = long_form(&tokens, at).unwrap_or_else(|| (vec![token.token.clone()], at + 1));
        long.extend(written.into_iter().map(|written| TokenWithSpan::new(written, token.span)));
        at = end;
    }
    long
}
