//! DataFusion's syntax, with PostgreSQL's operators, precedence and literals.

use std::any::TypeId;

use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, CastKind, CharacterLength, DataType, ExactNumberInfo, Expr, Function, FunctionArg,
    FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident, ObjectName, TimezoneInfo, UnaryOperator, Value,
};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, PostgreSqlDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::functions::NUMERIC;
use crate::value::decimal::{MOST_DIGITS, Numeral};
use crate::value::interval::Interval;
use crate::value::json::parse_text_array;
use crate::value::time_text::WrittenTime;
use crate::zone;

type Parsed = Result<Expr, ParserError>;

#[derive(Debug)]
pub(super) struct Grammar;

macro_rules! as_generic {
    ($($question:ident)+) => {$(
        fn $question(&self) -> bool {
            GenericDialect.$question()
        }
    )+};
}

impl Dialect for Grammar {
    fn dialect(&self) -> TypeId {
        GenericDialect.dialect()
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        GenericDialect.is_delimited_identifier_start(character)
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character != '#' && GenericDialect.is_identifier_start(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        !matches!(character, '#' | '@') && GenericDialect.is_identifier_part(character)
    }

    as_generic! {
        supports_unicode_string_literal supports_partition_by_after_order_by supports_array_join_syntax
        supports_group_by_expr supports_group_by_with_modifier supports_left_associative_joins_without_parens
        supports_connect_by supports_match_recognize supports_pipe_operator supports_start_transaction_modifier
        supports_window_function_null_treatment_arg supports_dictionary_syntax
        supports_window_clause_named_window_reference supports_parenthesized_set_variables
        supports_select_wildcard_except support_map_literal_syntax allow_extract_custom allow_extract_single_quotes
        supports_extract_comma_syntax supports_create_view_comment_syntax supports_parens_around_table_factor
        supports_values_as_table_factor supports_create_index_with_clause supports_explain_with_utility_options
        supports_limit_comma supports_update_order_by supports_from_first_select supports_projection_trailing_commas
        supports_asc_desc_in_column_definition supports_try_convert supports_bitwise_shift_operators
        supports_comment_on supports_load_extension supports_named_fn_args_with_assignment_operator
        supports_struct_literal supports_empty_projections supports_nested_comments supports_multiline_comment_hints
        supports_user_host_grantee supports_string_escape_constant supports_array_typedef_with_brackets
        supports_match_against supports_set_names supports_comma_separated_set_assignments
        supports_filter_during_aggregation supports_select_wildcard_exclude supports_data_type_signed_suffix
        supports_interval_options supports_quote_delimited_string supports_select_wildcard_replace
        supports_select_wildcard_ilike supports_select_wildcard_rename supports_optimize_table supports_install
        supports_detach supports_prewhere supports_with_fill supports_limit_by supports_interpolate supports_settings
        supports_select_format supports_comment_optimizer_hint supports_constraint_keyword_without_name
        supports_key_column_option supports_comma_separated_trim supports_cte_without_as
        supports_select_item_multi_column_alias supports_xml_expressions
    }

    fn supports_numeric_literal_underscores(&self) -> bool {
        true
    }

    /// These start clauses only in other dialects. After a comma they would be taken for the end of the list.
    fn is_column_alias(&self, word: &Keyword, parser: &mut Parser) -> bool {
        use Keyword::{CLUSTER, DISTRIBUTE, EXPLAIN, SORT, TOP, VIEW};
        matches!(word, CLUSTER | DISTRIBUTE | EXPLAIN | SORT | TOP | VIEW)
            || GenericDialect.is_column_alias(word, parser)
    }

    fn supports_order_by_all(&self) -> bool {
        true
    }

    fn supports_notnull_operator(&self) -> bool {
        true
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        PostgreSqlDialect {}.prec_value(precedence)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        use Token::*;
        match &parser.peek_token_ref().token {
            Tilde
            | TildeAsterisk
            | ExclamationMarkTilde
            | ExclamationMarkTildeAsterisk
            | DoubleTilde
            | DoubleTildeAsterisk
            | ExclamationMarkDoubleTilde
            | ExclamationMarkDoubleTildeAsterisk => Some(Ok(self.prec_value(Precedence::PgOther))),
            token if is_question_mark(token) => Some(Ok(self.prec_value(Precedence::PgOther))),
            token if is_word(token, "ISNULL") => Some(Ok(self.prec_value(Precedence::Is))),
            Colon | Word(_) => None,
            _ => PostgreSqlDialect {}.get_next_precedence(parser),
        }
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Parsed> {
        let (first, second) = (parser.peek_token_ref(), parser.peek_nth_token_ref(1));
        // The word would be taken for the column's name.
        if matches!((&first.token, &second.token), (Token::Number(..), Token::Word(_)))
            && first.span.end == second.span.start
        {
            return Some(parser.expected("a space after the number", second.clone()));
        }
        let parse: fn(&mut Parser) -> Parsed = match (&first.token, &second.token) {
            (Token::Number(digits, false), _) if digits.contains(['e', 'E']) || digits.len() > MOST_DIGITS.into() => {
                number
            }
            (Token::Minus | Token::Plus, _) => signed,
            (Token::Tilde, _) => complement,
            (Token::Word(word), Token::LParen) if word.keyword == Keyword::CAST => cast,
            (Token::Word(word), Token::LParen) if word.keyword == Keyword::TRIM => return trim_spaces(parser),
            (Token::Word(word), Token::Number(..) | Token::LParen) if word.keyword == Keyword::INTERVAL => {
                counted_interval
            }
            (Token::Word(word), Token::SingleQuotedString(text)) => match word.keyword {
                Keyword::INTERVAL => interval,
                Keyword::NUMERIC | Keyword::DECIMAL => typed_literal,
                Keyword::TIMESTAMP if has_offset(text) => typed_literal,
                _ => return None,
            },
            _ => return None,
        };
        Some(parse(parser))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Parsed> {
        let boxed = || Box::new(left.clone());
        let right = |parser: &mut Parser| parser.parse_subexpr(precedence).map(Box::new);
        for (token, op) in [(Token::Caret, BinaryOperator::PGExp), (Token::Sharp, BinaryOperator::PGBitwiseXor)] {
            if parser.consume_token(&token) {
                return Some(right(parser).map(|right| Expr::BinaryOp { left: boxed(), op, right }));
            }
        }
        Some(if parser.consume_token(&Token::DoubleColon) {
            parser.parse_data_type().and_then(|to| converted(left.clone(), to, CastKind::DoubleColon))
        } else if parser.parse_keywords(&[Keyword::IS, Keyword::DISTINCT, Keyword::FROM]) {
            right(parser).map(|right| Expr::IsDistinctFrom(boxed(), right))
        } else if parser.parse_keywords(&[Keyword::IS, Keyword::NOT, Keyword::DISTINCT, Keyword::FROM]) {
            right(parser).map(|right| Expr::IsNotDistinctFrom(boxed(), right))
        } else if parser.parse_keywords(&[Keyword::AT, Keyword::TIME, Keyword::ZONE]) {
            right(parser).and_then(|zone| at_time_zone(boxed(), &zone))
        } else if is_question_mark(&parser.peek_token_ref().token) {
            parser.advance_token();
            let marks = [(Token::Pipe, BinaryOperator::QuestionPipe), (Token::Ampersand, BinaryOperator::QuestionAnd)];
            let op = marks
                .into_iter()
                .find(|(mark, _)| parser.consume_token(mark))
                .map_or(BinaryOperator::Question, |(_, op)| op);
            right(parser).map(|right| Expr::BinaryOp { left: boxed(), op, right })
        } else if is_word(&parser.peek_token_ref().token, "ISNULL") {
            parser.advance_token();
            Ok(Expr::IsNull(boxed()))
        } else {
            return None;
        })
    }
}

fn is_word(token: &Token, wanted: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
}

/// The tokenizer takes it for a parameter, which after a value it cannot be.
fn is_question_mark(token: &Token) -> bool {
    matches!(token, Token::Placeholder(mark) if mark == "?")
}

fn mistake(error: impl Into<crate::Error>) -> ParserError {
    ParserError::ParserError(error.into().to_string())
}

pub(super) fn text(text: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

pub(super) fn text_of(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(value) if let Value::SingleQuotedString(text) = &value.value => Some(text),
        _ => None,
    }
}

pub(super) fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).collect();
    Expr::Function(Function {
        name: ObjectName::from(vec![Ident::new(name)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

pub(super) fn plain_cast(value: Expr, data_type: DataType, kind: CastKind) -> Expr {
    Expr::Cast { kind, expr: Box::new(value), data_type, array: false, format: None }
}

/// A number as plain digits with a point, which DataFusion reads as a decimal. One of more than 38 digits is a float.
fn decimal(digits: &str) -> Expr {
    let Some(exact) = Numeral::parse(digits).and_then(|digits| digits.exact()) else {
        return plain_cast(text(digits), DataType::DoublePrecision, CastKind::Cast);
    };
    let size = exact.to_string().replace('-', "") + if exact.scale == 0 { "." } else { "" };
    let size = Expr::value(Value::Number(size, false));
    if exact.units < 0 { Expr::UnaryOp { op: UnaryOperator::Minus, expr: Box::new(size) } } else { size }
}

fn number(parser: &mut Parser) -> Parsed {
    Ok(decimal(&parser.next_token().to_string().replace('_', "")))
}

/// A sign binds tighter than `^`. DataFusion would give that of an interval to its first part alone.
fn signed(parser: &mut Parser) -> Parsed {
    let op = if parser.next_token().token == Token::Minus { UnaryOperator::Minus } else { UnaryOperator::Plus };
    let operand = match parser.parse_subexpr(Grammar.prec_value(Precedence::AtTz))? {
        interval @ Expr::Interval(_) => Expr::Nested(Box::new(interval)),
        other => other,
    };
    Ok(Expr::UnaryOp { op, expr: Box::new(operand) })
}

/// `~n`, which flips every bit.
fn complement(parser: &mut Parser) -> Parsed {
    parser.advance_token();
    let left = Box::new(parser.parse_subexpr(Grammar.prec_value(Precedence::PgOther))?);
    Ok(Expr::BinaryOp {
        left,
        op: BinaryOperator::PGBitwiseXor,
        right: Box::new(Expr::value(Value::Number("-1".into(), false))),
    })
}

/// `trim([LEADING | TRAILING | BOTH] FROM text)`
fn trim_spaces(parser: &mut Parser) -> Option<Parsed> {
    let sides = [("LEADING", "ltrim"), ("TRAILING", "rtrim"), ("BOTH", "btrim")];
    let (_, function) = sides.into_iter().find(|(side, _)| is_word(&parser.peek_nth_token_ref(2).token, side))?;
    is_word(&parser.peek_nth_token_ref(3).token, "FROM").then(|| {
        (0..4).for_each(|_| parser.advance_token());
        let text = parser.parse_expr()?;
        parser.expect_token(&Token::RParen)?;
        Ok(call(function, vec![text]))
    })
}

fn cast(parser: &mut Parser) -> Parsed {
    parser.advance_token();
    match parser.parse_cast_expr(CastKind::Cast)? {
        Expr::Cast { kind, expr, data_type, array: false, format: None } => converted(*expr, data_type, kind),
        other => Ok(other),
    }
}

/// `TYPE 'text'`
fn typed_literal(parser: &mut Parser) -> Parsed {
    let to = parser.parse_data_type()?;
    converted(Expr::Value(parser.parse_value()?), to, CastKind::Cast)
}

fn has_offset(time: &str) -> bool {
    WrittenTime::parse(time).is_ok_and(|time| time.offset.is_some())
}

/// A cast, with what DataFusion would ignore of its type written out.
fn converted(value: Expr, to: DataType, kind: CastKind) -> Parsed {
    use DataType::*;
    Ok(match to {
        Numeric(ExactNumberInfo::None) | Decimal(ExactNumberInfo::None) | Dec(ExactNumberInfo::None) => {
            match text_of(&value) {
                Some(digits) => Expr::Nested(Box::new(decimal(digits))),
                None => call(NUMERIC.name, vec![value]),
            }
        }
        Varchar(Some(CharacterLength::IntegerLength { length, .. }))
        | CharacterVarying(Some(CharacterLength::IntegerLength { length, .. })) => {
            let length = Expr::value(Value::Number(length.to_string(), false));
            plain_cast(call("left", vec![plain_cast(value, Text, kind.clone()), length]), Varchar(None), kind)
        }
        Custom(name, modifiers)
            if modifiers.is_empty()
                && let Some(cast) = to_catalog_type(&value, &name) =>
        {
            cast
        }
        Regclass => to_catalog_type(&value, &Ident::new("regclass").into()).unwrap_or(value),
        Array(of) if let Some(items) = text_of(&value) => {
            plain_cast(items_of(items).map_err(mistake)?, Array(of), kind)
        }
        Char(_) | Character(_) => {
            return Err(ParserError::ParserError(format!("furl has no padded {to}; cast to VARCHAR")));
        }
        // A time with an offset is an instant, whatever it is called.
        Timestamp(precision, TimezoneInfo::None) if text_of(&value).is_some_and(has_offset) => {
            plain_cast(value, Timestamp(precision, TimezoneInfo::Tz), kind)
        }
        to => plain_cast(value, to, kind),
    })
}

/// A cast to a type as PostgreSQL's catalog names it. A `regclass` or a `regtype` is a number where it is made of a literal,
/// and a name where it is made of anything else, since that is what clients use each for.
fn to_catalog_type(value: &Expr, name: &ObjectName) -> Option<Expr> {
    let cast = |to| plain_cast(value.clone(), to, CastKind::Cast);
    let is_literal = match value {
        Expr::Cast { expr, .. } => text_of(expr).is_some(),
        Expr::Value(literal) => matches!(literal.value, Value::Placeholder(_)) || text_of(value).is_some(),
        _ => false,
    };
    Some(match &*name.0.last()?.as_ident()?.value.to_lowercase() {
        "text" | "name" | "char" | "varchar" | "regproc" => cast(DataType::Text),
        "oid" | "int8" | "hugeint" => cast(DataType::BigInt(None)),
        "int4" => cast(DataType::Int(None)),
        "int2" => cast(DataType::SmallInt(None)),
        "bool" => cast(DataType::Boolean),
        "regclass" => call(if is_literal { "to_regclass" } else { "furl_relation_name" }, vec![value.clone()]),
        "regtype" if is_literal => call("to_regtype", vec![value.clone()]),
        "regtype" => call("format_type", vec![value.clone(), Expr::value(Value::Null)]),
        _ => return None,
    })
}

/// The array that is written as `{a,b}`.
pub(super) fn items_of(array: &str) -> datafusion::error::Result<Expr> {
    let items = parse_text_array(array)?.into_iter().map(|item| item.map_or(Expr::value(Value::Null), text));
    Ok(Expr::Array(ast::Array { elem: items.collect(), named: true }))
}

/// `INTERVAL 'text' [unit]`, in the one form that DataFusion reads as PostgreSQL would.
fn interval(parser: &mut Parser) -> Parsed {
    parser.advance_token();
    let Expr::Interval(written) = parser.parse_interval()? else {
        return parser.expected("an interval", parser.peek_token());
    };
    let amount = text_of(&written.value).unwrap_or_default();
    let spelled = match &written.leading_field {
        None => amount.to_string(),
        Some(unit) if amount.trim().parse::<i64>().is_ok() || *unit == ast::DateTimeField::Second => {
            format!("{amount} {unit}")
        }
        Some(unit) => {
            return Err(ParserError::ParserError(format!(
                "write INTERVAL '{amount}' {unit} with its units in the quotes"
            )));
        }
    };
    let Interval { months, days, micros } = Interval::parse(&spelled).map_err(mistake)?;
    crate::value::interval::stored(Some(Interval { months, days, micros })).map_err(mistake)?;
    let value = Box::new(text(format!("{months} months {days} days {micros} microseconds")));
    Ok(Expr::Interval(ast::Interval { value, leading_field: None, ..written }))
}

/// DuckDB's `INTERVAL 5 MINUTE` and `INTERVAL (n) DAY`.
fn counted_interval(parser: &mut Parser) -> Parsed {
    parser.advance_token();
    let count = parser.parse_prefix()?;
    let unit = parser.parse_identifier()?;
    let length = Interval::parse(&format!("1 {}", unit.value)).map_err(mistake)?;
    let one = Expr::Interval(ast::Interval {
        value: Box::new(text(format!("{} months {} days {} microseconds", length.months, length.days, length.micros))),
        leading_field: None,
        leading_precision: None,
        last_field: None,
        fractional_seconds_precision: None,
    });
    let one = Box::new(Expr::Nested(Box::new(one)));
    Ok(Expr::Nested(Box::new(Expr::BinaryOp { left: one, op: BinaryOperator::Multiply, right: Box::new(count) })))
}

fn at_time_zone(timestamp: Box<Expr>, zone: &Expr) -> Parsed {
    if !matches!(zone, Expr::Interval(_)) && text_of(zone).is_none() {
        return Ok(call(crate::functions::TIMEZONE.name, vec![zone.clone(), *timestamp]));
    }
    Ok(Expr::AtTimeZone { timestamp, time_zone: Box::new(text(zone_named_by(zone).map_err(mistake)?)) })
}

/// The zone that a name or an interval stands for.
pub(super) fn zone_named_by(zone: &Expr) -> crate::Result<String> {
    Ok(match zone {
        Expr::Interval(offset) => zone::at_offset(Interval::parse(text_of(&offset.value).unwrap_or_default())?)?,
        _ if let Some(name) = text_of(zone) => zone::named(name)?,
        _ => {
            crate::error::refuse!("a time zone must be a name in quotes, such as 'Europe/Berlin'")
        }
    })
}
