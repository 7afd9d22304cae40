//! The limits past which a statement is refused, so that no SQL can overflow a stack or be planned for ever.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::Result;
use crate::error::refuse;

/// The longest statement, in bytes: 16 MiB.
pub const STATEMENT_BYTES: usize = 16 << 20;
/// The deepest nesting of brackets, calls and subqueries.
pub const NESTING: usize = 50;
/// The most operators between an expression and any of its operands, as in a chain of `OR` or `+`.
pub const OPERATORS: usize = 300;
/// The most `SELECT`s, unions and joins of a statement. Those of a CTE count each time that it is read.
pub const RELATIONS: usize = 200;
/// The deepest nesting of `CASE` and `BETWEEN` in what the outer ones test: a `WHEN`, or what stands before `BETWEEN`.
pub const NESTED_TESTS: usize = 8;
/// The most times that a condition names columns, with those that subqueries compute written out.
pub const WRITTEN_OUT: usize = 10_000;
/// The most grouping sets of one `GROUP BY`, as in PostgreSQL.
pub const GROUPING_SETS: usize = 4096;
/// The most parameters of a statement, as in PostgreSQL.
pub const PARAMETERS: usize = 65_535;
/// The most statements that a session keeps prepared by name.
pub const PREPARED: usize = 1_000;
/// The most plain views that one view reads, counted each time that it is read.
pub const NESTED_VIEWS: usize = 32;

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
    is_case: bool,
}

/// A bound on the depth of the tree that `tokens` parse to, or an error if that is too deep. The parser builds chains in
/// a loop, so its own limit on recursion does not see them, but everything that walks or drops the tree recurses.
pub(crate) fn check_depth(tokens: &[TokenWithSpan]) -> Result<usize> {
    use Keyword::*;
    let (mut level, mut outer, mut relations) = (Level::default(), Vec::new(), Relations::default());
    let (mut previous, mut follows_symbol) = (NoKeyword, false);
    for token in tokens.iter().map(|token| &token.token).filter(|token| !matches!(token, Token::Whitespace(_))) {
        // After a symbol a word is an operand, such as a column named `end`.
        let keyword = match token {
            Token::Word(word) if !follows_symbol || matches!(word.keyword, CASE | FROM) => word.keyword,
            _ => NoKeyword,
        };
        let is_join = *token == Token::Comma && level.in_from;
        level.in_from = keyword == FROM || (level.in_from && !matches!(keyword, SELECT | WHERE | BY));
        relations.read(token, previous, outer.len());
        relations.count +=
            usize::from(is_join || matches!(keyword, SELECT | JOIN | UNION | INTERSECT | EXCEPT | MINUS));
        let starts_clause = matches!((previous, keyword), (GROUP | ORDER, BY) | (NoKeyword, WHERE | HAVING));
        (previous, follows_symbol) = (if is_join { JOIN } else { keyword }, false);
        match (token, keyword) {
            (Token::LParen | Token::LBracket | Token::LBrace, _) | (_, CASE) => {
                level.operators += 1;
                outer.push(std::mem::replace(&mut level, Level { is_case: keyword == CASE, ..Level::default() }));
            }
            (Token::RParen | Token::RBracket | Token::RBrace, _) | (_, END) if keyword != END || level.is_case => {
                if let Some(around) = outer.pop() {
                    level = Level { inner: around.inner.max(level.depth), ..around };
                }
            }
            _ if starts_clause || *token == Token::Comma || matches!(keyword, WHEN | SELECT | JOIN) => {
                (level.connectives, level.operators, level.most_operators, level.inner) = (0, 0, 0, 0)
            }
            (_, AND | OR) => (level.connectives, level.operators) = (level.connectives + 1, 0),
            (Token::Number(..) | Token::SingleQuotedString(_) | Token::Word(_), NoKeyword) => {}
            _ => {
                level.operators += 1;
                follows_symbol =
                    !matches!(token, Token::Word(_) | Token::HexStringLiteral(_) | Token::EscapedStringLiteral(_));
            }
        }
        level.most_operators = level.most_operators.max(level.operators);
        level.depth = level.depth.max(level.connectives + level.most_operators + level.inner);
        if outer.len() > NESTING {
            refuse!("the statement is nested more than {NESTING} levels deep");
        } else if level.depth > OPERATORS {
            refuse!("an expression chains more than {OPERATORS} operators; for a long list of values, use IN");
        } else if relations.count > RELATIONS {
            refuse!("the statement has more than {RELATIONS} SELECTs, unions and joins");
        }
    }
    Ok(level.depth + relations.count)
}

/// The size of a statement once each CTE is written out where it is read, which can be exponential.
#[derive(Default)]
struct Relations<'a> {
    count: usize,
    /// The last word before `AS` at each level of nesting.
    names: Vec<&'a str>,
    /// The CTEs that have begun, each with its level and the count before it.
    open: Vec<(&'a str, usize, usize)>,
    sizes: Vec<(&'a str, usize)>,
}

impl<'a> Relations<'a> {
    fn read(&mut self, token: &'a Token, previous: Keyword, level: usize) {
        self.names.resize(level + 1, "");
        match (token, previous) {
            (Token::Word(word), Keyword::FROM | Keyword::JOIN) => {
                let size = self.sizes.iter().rfind(|(name, _)| name.eq_ignore_ascii_case(&word.value));
                self.count += size.map_or(0, |&(_, size)| size);
            }
            (Token::Word(word), _) if word.keyword != Keyword::AS => self.names[level] = &word.value,
            (Token::LParen, Keyword::AS) => self.open.push((self.names[level], level + 1, self.count)),
            (Token::RParen, _) if let Some((name, _, before)) = self.open.pop_if(|(_, inside, _)| *inside == level) => {
                self.sizes.extend((self.count > before).then_some((name, self.count - before)));
                self.count = self.count.min(before + 1);
            }
            _ => {}
        }
    }
}
