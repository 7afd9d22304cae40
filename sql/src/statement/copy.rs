//! `COPY table_or_query TO 'path' [STORED AS format] [PARTITIONED BY (column, ...)] [OPTIONS (name 'value', ...)]`

use std::collections::HashMap;

use datafusion::sql::parser::{CopyToSource, CopyToStatement, DFParser, Statement};
use datafusion::sql::sqlparser::ast;

use super::{Command, command, parser, query};
use crate::copy::{Export, Format};
use crate::error::refuse;
use crate::{MemoryLimit, Outcome, Result};

pub(super) fn parse(tokens: &mut DFParser) -> Result<Command> {
    let Statement::CopyTo(CopyToStatement { source, target, partitioned_by, stored_as, options }) =
        tokens.parse_copy()?
    else {
        refuse!("COPY only writes files; to load one, use furl ingest")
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
    let export = Export { path, format, partitioned_by };
    let query = match source {
        CopyToSource::Query(query) => Statement::Statement(Box::new(ast::Statement::Query(query))),
        CopyToSource::Relation(table) => parser(&format!("SELECT * FROM {table}"))?.parse_statement()?,
    };
    Ok(command(|context| {
        Box::pin(async move {
            let rows = query::rows(&context.plan_statement(query).await?, &context).await?;
            export.write(rows, MemoryLimit::of(context.state.config_options())).await.map(Outcome::Count)
        })
    }))
}
