//! The columns and the key in `CREATE TABLE` and `ADD COLUMN`.

use datafusion::sql::parser::DFParser;
use datafusion::sql::sqlparser::ast::{DataType, ExactNumberInfo};
use datafusion::sql::sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use datafusion::sql::sqlparser::tokenizer::Token;
use furldb::sketch::Hll;
use furldb::{ColumnDef, ColumnType};

use super::syntax::{bracketed, expect, name, text_of_tokens};
use super::{Context, defaults, words};
use crate::Result;
use crate::error::refuse;

/// A column as a statement defines it.
pub(super) struct Column {
    def: ColumnDef,
    /// The SQL after `DEFAULT`.
    default: Option<String>,
    pub is_key: bool,
}

impl Column {
    pub async fn with_default(mut self, context: &Context<'_>) -> Result<ColumnDef> {
        if let Some(sql) = &self.default {
            self.def.default = defaults::evaluated(context, &self.def, sql).await?;
        }
        Ok(self.def)
    }
}

pub(super) fn expression_text(parser: &mut DFParser) -> Result<String> {
    let start = parser.parser.index();
    // Not as far as a `NOT NULL` that may follow.
    parser.parser.parse_subexpr(PostgreSqlDialect {}.prec_value(Precedence::Like))?;
    Ok(text_of_tokens(parser, start..parser.parser.index()))
}

/// What to write for constraints that furl does not have.
const CONSTRAINTS: [(&str, &str); 5] = [
    ("UNIQUE", "write PRIMARY KEY, or for a table with a time give it an event_key"),
    ("CHECK", "leave it out, and check values before they are written"),
    ("REFERENCES", "leave it out; joins need none"),
    ("FOREIGN KEY", "leave it out; joins need none"),
    ("GENERATED", "write DEFAULT gen_random_uuid() for ids, or a view for computed columns"),
];

pub(super) fn refuse_constraints(parser: &mut DFParser, as_start: bool) -> Result<()> {
    // Where a column could start, only a bracket tells these from its name.
    let is_call = |parser: &DFParser| !as_start || parser.parser.peek_nth_token_ref(1).token == Token::LParen;
    match CONSTRAINTS.iter().find(|(start, _)| (is_call(parser) || start.contains(' ')) && words(parser, start)) {
        Some((constraint, advice)) => refuse!("furl has no {constraint}; {advice}"),
        None => Ok(()),
    }
}

/// `name TYPE`, and in any order `[NOT] NULL`, `DEFAULT value` and `PRIMARY KEY`
pub(super) fn column(parser: &mut DFParser) -> Result<Column> {
    let mut column = Column { def: typed_name(parser)?, default: None, is_key: false };
    loop {
        refuse_constraints(parser, false)?;
        if words(parser, "NOT NULL") {
            column.def.nullable = false;
        } else if words(parser, "DEFAULT") {
            column.default = Some(expression_text(parser)?);
        } else if words(parser, "PRIMARY KEY") {
            column.is_key = true;
        } else if !words(parser, "NULL") {
            return Ok(column);
        }
    }
}

fn typed_name(parser: &mut DFParser) -> Result<ColumnDef> {
    let (name, sql_type) = (name(parser)?, parser.parser.parse_data_type()?);
    let spelling = sql_type.to_string().to_ascii_uppercase();
    let first_word = spelling.split([' ', '(']).next().unwrap_or_default();
    let small = |number: i128| u8::try_from(number).unwrap_or(u8::MAX);
    let column_type = match (&sql_type, first_word) {
        (DataType::Array(_), _) => refuse!("column {name:?} is a list, which a table holds only as JSONB"),
        (DataType::Decimal(size) | DataType::Numeric(size) | DataType::Dec(size), _) => match *size {
            ExactNumberInfo::None => ColumnType::Decimal { precision: 18, scale: 3 },
            ExactNumberInfo::Precision(digits) => ColumnType::Decimal { precision: small(digits.into()), scale: 0 },
            ExactNumberInfo::PrecisionAndScale(digits, scale) => {
                ColumnType::Decimal { precision: small(digits.into()), scale: small(scale.into()) }
            }
        },
        (_, "BOOLEAN" | "BOOL") => ColumnType::Boolean,
        (_, "BIGINT" | "INT" | "INTEGER" | "SMALLINT" | "TINYINT" | "INT2" | "INT4" | "INT8" | "INT64") => {
            if spelling.ends_with("UNSIGNED") { ColumnType::UInt64 } else { ColumnType::Int64 }
        }
        (_, "UBIGINT" | "UINT64") => ColumnType::UInt64,
        (_, "DOUBLE" | "FLOAT" | "REAL" | "FLOAT4" | "FLOAT8" | "FLOAT64") => ColumnType::Float64,
        (_, "VARCHAR" | "TEXT" | "STRING" | "CHAR" | "CHARACTER") => ColumnType::String,
        (_, "BYTEA" | "BLOB" | "BYTES" | "BINARY" | "VARBINARY" | "HLL") => ColumnType::Bytes,
        (_, "TIMESTAMP" | "TIMESTAMPTZ" | "DATETIME") => ColumnType::Timestamp,
        (_, "JSON" | "JSONB") => ColumnType::Json,
        (_, "DATE") => ColumnType::Date,
        (_, "UUID") => ColumnType::Uuid,
        (_, "SERIAL" | "BIGSERIAL" | "SMALLSERIAL") => {
            refuse!("furl has no sequences for column {name:?}; write BIGINT, or UUID DEFAULT gen_random_uuid()")
        }
        _ => refuse!(
            "column {name:?} cannot have the type {sql_type}; the types are BOOLEAN, BIGINT, BIGINT UNSIGNED, \
             DECIMAL(p, s), DOUBLE, VARCHAR, BYTEA, TIMESTAMP, DATE, UUID, JSONB and HLL"
        ),
    };
    let mut column = ColumnDef::new(name, column_type);
    if let (DataType::Custom(_, bits), "HLL") = (&sql_type, first_word) {
        if bits.len() > 1 {
            refuse!("HLL takes only a precision, as in HLL(14)");
        }
        column.hll_precision = Some(bits.first().map_or(Hll::DEFAULT_PRECISION, |bits| bits.parse().unwrap_or(0)));
    }
    Ok(column)
}

/// `(column [PRIMARY KEY], ... [, [CONSTRAINT name] PRIMARY KEY (name, ...)])`, with the columns of that key.
pub(super) fn columns_and_key(parser: &mut DFParser) -> Result<(Vec<Column>, Vec<String>)> {
    let mut columns = Vec::new();
    let mut keys = Vec::new();
    bracketed(parser, |parser| {
        if words(parser, "CONSTRAINT") {
            name(parser)?;
            refuse_constraints(parser, false)?;
            expect(parser, "PRIMARY KEY")?;
        } else if !words(parser, "PRIMARY KEY") {
            refuse_constraints(parser, true)?;
            let column = column(parser)?;
            keys.extend(column.is_key.then(|| vec![column.def.name.clone()]));
            columns.push(column);
            return Ok(());
        }
        keys.push(bracketed(parser, name)?);
        Ok(())
    })?;
    if keys.len() > 1 {
        refuse!("a table has one primary key; for several columns write PRIMARY KEY (a, b)");
    }
    Ok((columns, keys.concat()))
}
