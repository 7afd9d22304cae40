//! `PREPARE`, `EXECUTE` and `DEALLOCATE`.

use std::collections::HashMap;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::scalar::ScalarValue;
use datafusion::sql::parser::DFParser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::syntax::{bracket_follows, bracketed, expect, name, text_of_tokens};
use super::{Command, Context, Parameter, command, query, words};
use crate::error::refuse;
use crate::{Outcome, Result, limits};

/// The statements that a session has prepared, by name.
#[derive(Default)]
pub(crate) struct Named(HashMap<String, Kept>);

#[derive(Clone)]
pub(super) struct Kept {
    pub sql: String,
    pub parameters: Vec<DataType>,
}

impl Named {
    pub(super) fn find(&self, name: &str) -> Result<Kept> {
        match self.0.get(name) {
            Some(kept) => Ok(kept.clone()),
            None => refuse!("there is no prepared statement {name:?}"),
        }
    }

    pub fn text_of(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|kept| &*kept.sql)
    }
}

/// `name [(type, ...)] AS statement`
pub(super) fn prepare(parser: &mut DFParser) -> Result<Command> {
    let name = name(parser)?;
    let typed_null = |parser: &mut DFParser| Ok(format!("CAST(NULL AS {})", parser.parser.parse_data_type()?));
    let declared = if bracket_follows(parser) { bracketed(parser, typed_null)? } else { Vec::new() };
    expect(parser, "AS")?;
    let start = parser.parser.index();
    while !matches!(parser.parser.peek_token_ref().token, Token::EOF | Token::SemiColon) {
        parser.parser.advance_token();
    }
    let sql = text_of_tokens(parser, start..parser.parser.index());
    if !super::describe::takes_parameters(&mut super::parser(&sql)?) {
        refuse!("only a query, INSERT, UPDATE or DELETE can be prepared");
    }
    Ok(command(move |mut context| {
        Box::pin(async move {
            let kept = &context.named.0;
            if kept.contains_key(&name) {
                refuse!("there is already a prepared statement {name:?}");
            }
            let bytes = sql.len() + kept.values().map(|other| other.sql.len()).sum::<usize>();
            if kept.len() >= limits::PREPARED || bytes > limits::STATEMENT_BYTES {
                refuse!(
                    "a session keeps at most {} prepared statements, of 16 MiB in all; DEALLOCATE some",
                    limits::PREPARED
                );
            }
            let mut types = Vec::new();
            if !declared.is_empty() {
                let nulls = context.plan(&format!("VALUES ({})", declared.join(", "))).await?;
                types.extend(nulls.schema().fields().iter().map(|field| Some(field.data_type().clone())));
            }
            let parameters = super::describe::describe(&mut context, &sql, &types).await?.parameters;
            context.named.0.insert(name, Kept { sql, parameters });
            Ok(Outcome::Done)
        })
    }))
}

/// `name [(value, ...)]`
pub(super) fn execute(parser: &mut DFParser) -> Result<Command> {
    let name = name(parser)?;
    let start = parser.parser.index();
    let count =
        if bracket_follows(parser) { bracketed(parser, |parser| Ok(parser.parser.parse_expr()?))?.len() } else { 0 };
    let values = text_of_tokens(parser, start..parser.parser.index());
    Ok(command(move |context| {
        Box::pin(async move {
            let kept = context.named.find(&name)?;
            if count != kept.parameters.len() {
                refuse!("prepared statement {name:?} takes {} parameters, not {count}", kept.parameters.len());
            }
            let parameters = evaluated(&context, &values, kept.parameters).await?;
            (super::parse(&kept.sql, &parameters)?.command)(context).await
        })
    }))
}

/// The values that are listed in brackets, in these types.
async fn evaluated(context: &Context<'_>, values: &str, types: Vec<DataType>) -> Result<Vec<Parameter>> {
    let Some(list) = values.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) else { return Ok(Vec::new()) };
    let batches = query::rows(&context.plan(&format!("SELECT {list}")).await?, context).await?.collect().await?;
    let row = batches.iter().find(|batch| batch.num_rows() > 0).map_or(&[][..], |batch| batch.columns());
    let typed =
        |(values, of): (&ArrayRef, _)| Ok(Parameter::try_from(ScalarValue::try_from_array(values, 0)?)?.in_type(of));
    row.iter().zip(types).map(typed).collect()
}

/// `[PREPARE] {name | ALL}`
pub(super) fn deallocate(parser: &mut DFParser) -> Result<Command> {
    words(parser, "PREPARE");
    let name = if words(parser, "ALL") { None } else { Some(name(parser)?) };
    Ok(super::immediate(move |context| {
        match name {
            None => context.named.0.clear(),
            Some(name) => {
                context.named.find(&name)?;
                context.named.0.remove(&name);
            }
        }
        Ok(Outcome::Done)
    }))
}
