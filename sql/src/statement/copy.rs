//! `COPY`, in DataFusion's form and in PostgreSQL's.
//!
//! ```text
//! COPY {table [(column, ...)] | (query)} TO {'path' | STDOUT} options
//! COPY table [(column, ...)] FROM {'path' | STDIN} options
//! options  [WITH] (name [value], ...)  |  [WITH] [CSV] [HEADER] [DELIMITER 'x'] [NULL 'x']
//!          |  [STORED AS format] [PARTITIONED BY (column, ...)] [OPTIONS (name 'value', ...)]
//! ```

use std::collections::HashMap;

use datafusion::sql::parser::DFParser;
use datafusion::sql::sqlparser::ast::Query;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::syntax::{bracket_follows, bracketed, expect, name};
use super::{Command, command, load, parser, query, words};
use crate::copy::{Export, Format};
use crate::error::refuse;
use crate::output::{CopyForm, CopyStyle};
use crate::print::{identifier, identifiers};
use crate::{MemoryLimit, Outcome, Permissions, Result};

#[derive(Default)]
pub(super) struct Options {
    /// In capitals.
    pub format: Option<String>,
    /// By the names that external tables have for them.
    pub named: HashMap<String, String>,
    partitioned_by: Vec<String>,
    /// Whether they were written as PostgreSQL has them, whose CSV has no header unless it says so.
    is_postgres: bool,
}

impl Options {
    fn set(&mut self, name: &str, value: String) -> Result<()> {
        let name = match (name.strip_prefix("format.").unwrap_or(name), &*value) {
            ("format", _) => {
                self.format = Some(value.to_uppercase());
                return Ok(());
            }
            ("quote" | "escape", "\"") => return Ok(()),
            ("encoding", _) if self.is_postgres && value.replace('-', "").eq_ignore_ascii_case("utf8") => return Ok(()),
            ("header", _) => "has_header",
            ("delim" | "sep", _) => "delimiter",
            ("codec", _) => "compression",
            ("row_group_size", _) => "max_row_group_size",
            (other, _) => other,
        };
        let value = match crate::catalog::settings::switch(&value) {
            Some(has_header) if name == "has_header" => has_header.to_string(),
            _ => value,
        };
        if self.named.insert(name.into(), value).is_some() {
            refuse!("the option {name} is given twice; give it once");
        }
        Ok(())
    }

    /// `name [value]`
    fn parse_one(&mut self, tokens: &mut DFParser) -> Result<()> {
        let name = tokens.parse_option_key()?.to_lowercase();
        if name == "partition_by" {
            self.partitioned_by = if bracket_follows(tokens) {
                bracketed(tokens, super::syntax::name)?
            } else {
                vec![super::syntax::name(tokens)?]
            };
            return Ok(());
        }
        let has_value = !matches!(tokens.parser.peek_token_ref().token, Token::Comma | Token::RParen);
        let value = if has_value { value(tokens)? } else { "true".into() };
        self.set(&name, value)
    }

    fn parse(tokens: &mut DFParser) -> Result<Self> {
        let mut options = Self { is_postgres: words(tokens, "WITH"), ..Self::default() };
        loop {
            if words(tokens, "STORED AS") {
                options.set("format", value(tokens)?)?;
            } else if words(tokens, "PARTITIONED BY") {
                options.partitioned_by = bracketed(tokens, name)?;
            } else if words(tokens, "OPTIONS") {
                bracketed(tokens, |tokens| options.parse_one(tokens))?;
            } else if bracket_follows(tokens) {
                options.is_postgres = true;
                bracketed(tokens, |tokens| options.parse_one(tokens))?;
            } else if let Some(format) = ["CSV", "BINARY"].into_iter().find(|word| words(tokens, word)) {
                options.is_postgres = true;
                options.format = Some(format.into());
            } else if words(tokens, "HEADER") {
                options.set("header", "true".into())?;
            } else if let Some(name) = ["delimiter", "null"].into_iter().find(|word| words(tokens, word)) {
                words(tokens, "AS");
                options.set(name, value(tokens)?)?;
            } else {
                return Ok(options);
            }
        }
    }

    /// As PostgreSQL takes them, where `usual` is the form if none is named.
    pub fn style(&self, usual: CopyForm) -> Result<CopyStyle> {
        let mut style = CopyStyle::of(match self.format.as_deref() {
            None => usual,
            Some("TEXT") => CopyForm::Text,
            Some("CSV") => CopyForm::Csv,
            Some("BINARY") => CopyForm::Binary,
            Some(other) => refuse!("STDIN and STDOUT have no format {other}; write FORMAT csv or FORMAT text"),
        });
        for (name, value) in &self.named {
            match (&**name, value.as_bytes()) {
                ("has_header", b"true" | b"false") => style.has_header = value == "true",
                ("delimiter", br"\t") => style.delimiter = b'\t',
                ("delimiter", &[delimiter])
                    if !b"\"\\\n\r.".contains(&delimiter) && !delimiter.is_ascii_alphanumeric() =>
                {
                    style.delimiter = delimiter
                }
                ("null", _) => style.null = value.clone(),
                _ => refuse!(
                    "furl has no option {name} {value:?} for this COPY; it takes FORMAT, HEADER, DELIMITER and NULL"
                ),
            }
        }
        Ok(style)
    }
}

fn value(tokens: &mut DFParser) -> Result<String> {
    let value = tokens.parse_option_value()?;
    Ok(value.clone().into_string().unwrap_or_else(|| value.to_string()))
}

/// The path of a file, or `None` for this `stream`.
fn place(tokens: &mut DFParser, stream: &str) -> Result<Option<String>> {
    if words(tokens, stream) {
        return Ok(None);
    }
    if words(tokens, "PROGRAM") {
        refuse!("furl has no COPY with a program; pipe to or from furl itself");
    }
    let written = tokens.parser.parse_literal_string()?;
    let path = written.strip_prefix("file://").unwrap_or(&written);
    if path.is_empty() || path.contains("://") {
        refuse!("COPY cannot use {written:?}; give the path of a local file or folder");
    }
    Ok(Some(path.into()))
}

pub(super) fn parse(tokens: &mut DFParser) -> Result<Command> {
    if tokens.parser.consume_token(&Token::LParen) {
        let rows = tokens.parser.parse_query()?;
        tokens.parser.expect_token(&Token::RParen)?;
        return export(tokens, rows);
    }
    let table = name(tokens)?;
    let columns = if bracket_follows(tokens) { bracketed(tokens, name)? } else { Vec::new() };
    if words(tokens, "FROM") {
        let path = place(tokens, "STDIN")?;
        return load::parse(table, columns, path, Options::parse(tokens)?);
    }
    let listed = if columns.is_empty() { "*".into() } else { identifiers(&columns) };
    export(tokens, parser(&format!("SELECT {listed} FROM {}", identifier(&table)))?.parser.parse_query()?)
}

fn export(tokens: &mut DFParser, rows: Box<Query>) -> Result<Command> {
    expect(tokens, "TO")?;
    let path = place(tokens, "STDOUT")?;
    let mut options = Options::parse(tokens)?;
    let Some(path) = path else {
        let style = options.style(CopyForm::Text)?;
        if !options.partitioned_by.is_empty() {
            refuse!("STDOUT has no partitions; give the path of a folder");
        }
        return Ok(command(|context| {
            Box::pin(async move {
                Ok(Outcome::Copied(query::rows(&context.plan_query(rows).await?, &context).await?, style))
            })
        }));
    };
    if options.is_postgres && options.format.as_deref() == Some("CSV") {
        options.named.entry("has_header".into()).or_insert_with(|| "false".into());
    }
    // DuckDB names no level.
    if let Some(codec) = options.named.get_mut("compression").filter(|codec| codec.eq_ignore_ascii_case("zstd"))
        && options.format.as_deref().map_or(path.ends_with(".parquet"), |format| format == "PARQUET")
    {
        *codec = "zstd(3)".into();
    }
    let format = Format::new(options.format.as_deref(), &path, &options.named)?;
    Ok(command(|context| {
        Box::pin(async move {
            Permissions::of(context.state).check_files()?;
            let rows = query::rows(&context.plan_query(rows).await?, &context).await?;
            let export =
                Export { path, format, partitioned_by: options.partitioned_by, cancel: context.signal.cancel.clone() };
            export.write(rows, MemoryLimit::of(context.state.config_options())).await.map(Outcome::Count)
        })
    }))
}
