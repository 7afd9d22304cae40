//! The limits past which a statement is refused, so that no SQL can overflow a stack.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::Result;
use crate::error::refuse;

/// The longest statement, in bytes: 16 MiB.
pub const STATEMENT_BYTES: usize = 16 << 20;
/// The deepest nesting of brackets, calls and subqueries.
pub const NESTING: usize = 50;
/// The most operators between an expression and any of its operands, as in a chain of `OR` or `+`.
pub const OPERATORS: usize = 500;
/// The most `SELECT`s and joins of a statement, together.
pub const RELATIONS: usize = 200;

/// A bound on the depth of what stands between a pair of brackets, or between `CASE` and `END`.
#[derive(Default)]
struct Level {
    /// `AND`s and `OR`s of the current list item.
    connectives: usize,
    /// Other operators since the last of those, and the most that any such stretch of the item had.
    operators: usize,
    most_operators: usize,
    /// The deepest level inside the current item.
    inner: usize,
    /// The deepest item so far.
    depth: usize,
    /// Whether a comma here joins two tables.
    in_from: bool,
}

/// Refuses tokens that would parse to too deep a tree. The parser builds chains in a loop, so its own limit on
/// recursion does not see them, but everything that walks or drops the tree recurses.
pub(crate) fn check_depth(tokens: &[TokenWithSpan]) -> Result<()> {
    use Keyword::*;
    let (mut level, mut outer, mut relations) = (Level::default(), Vec::new(), 0);
    for token in tokens {
        let keyword = if let Token::Word(word) = &token.token { word.keyword } else { NoKeyword };
        let is_join = token.token == Token::Comma && level.in_from;
        relations += usize::from(is_join || matches!(keyword, SELECT | JOIN | UNION | INTERSECT | EXCEPT | MINUS));
        level.in_from = keyword == FROM || (level.in_from && !matches!(keyword, SELECT | WHERE | BY));
        match (&token.token, keyword) {
            (Token::LParen | Token::LBracket | Token::LBrace, _) | (_, CASE) => {
                level.operators += 1;
                outer.push(std::mem::take(&mut level));
            }
            (Token::RParen | Token::RBracket | Token::RBrace, _) | (_, END) => {
                if let Some(around) = outer.pop() {
                    level = Level { inner: around.inner.max(level.depth), ..around };
                }
            }
            (Token::Comma, _) | (_, WHEN | SELECT) => {
                level = Level { depth: level.depth, in_from: level.in_from, ..Level::default() }
            }
            (_, AND | OR) => (level.connectives, level.operators) = (level.connectives + 1, 0),
            (Token::Whitespace(_) | Token::Number(..) | Token::SingleQuotedString(_), _) => {}
            (Token::Word(_), NoKeyword) => {}
            _ => level.operators += 1,
        }
        level.most_operators = level.most_operators.max(level.operators);
        level.depth = level.depth.max(level.connectives + level.most_operators + level.inner);
        if outer.len() > NESTING {
            refuse!("the statement is nested more than {NESTING} levels deep");
        } else if level.depth > OPERATORS {
            refuse!("an expression chains more than {OPERATORS} operators; for a long list of values, use IN");
        } else if relations > RELATIONS {
            refuse!("the statement has more than {RELATIONS} SELECTs, unions and joins");
        }
    }
    Ok(())
}
