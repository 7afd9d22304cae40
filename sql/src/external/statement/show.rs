//! `SHOW CREATE` of an external table, and `DESCRIBE SKIPPING INDEX`.

use std::sync::Arc;

use datafusion::sql::parser::DFParser;

use super::index::{on_table, skipping_of};
use super::{OnFiles, existing};
use crate::error::refuse;
use crate::external::Result;
use crate::external::definition::ExternalTable;
use crate::external::files::Listing;
use crate::print::{column_type, create_covering, identifier, identifiers, string};
use crate::provider::unblock;
use crate::statement::{Command, command};
use crate::{Local, Outcome};

fn showing(name: String, show: fn(&Local, ExternalTable) -> Result<Outcome>) -> Command {
    command(move |context| {
        Box::pin(async move {
            let Some(local) = context.source.as_local().cloned() else {
                refuse!("there is no external table {name:?}")
            };
            let shown = unblock(move || show(&local, existing(&local.snapshot, &name)?));
            Ok(context.signal.guard(shown).await???)
        })
    })
}

/// A list in brackets after a word, unless it is empty.
fn clause(start: &str, items: impl Iterator<Item = String>) -> Option<String> {
    let items: Vec<_> = items.collect();
    (!items.is_empty()).then(|| format!("{start} ({})", items.join(", ")))
}

fn create_table(table: &ExternalTable) -> String {
    let mut columns: Vec<_> = table.engine_columns().collect();
    // Other types have no sure spelling in SQL, so the columns are then left to be found again.
    if columns.len() < table.schema.fields().len() {
        columns.clear();
    }
    let head = format!("CREATE EXTERNAL TABLE {}", identifier(&table.name));
    let columns = columns.iter().map(|column| format!("{} {}", identifier(&column.name), column_type(column)));
    let options = table.format.options().into_iter().map(|(name, value)| format!("{name} {}", string(&value)));
    let clauses = [
        clause(&head, columns).or(Some(head)),
        Some(format!("STORED AS {}", table.format.name())),
        (!table.partitions.is_empty()).then(|| format!("PARTITIONED BY ({})", identifiers(&table.partitions))),
        Some(format!("LOCATION {}", string(&table.location.to_string()))),
        clause("OPTIONS", options),
    ];
    clauses.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

pub(crate) fn show_create(table: &str) -> OnFiles {
    let show = |_: &Local, table: ExternalTable| {
        let entries = table
            .skipping
            .iter()
            .map(|entry| format!("{} {}", identifier(&entry.column), entry.kind_name().to_uppercase()));
        let skipping = clause(&format!("CREATE SKIPPING INDEX ON {}", identifier(&table.name)), entries);
        let covering =
            table.covering.iter().map(|index| create_covering(&table.name, &identifiers(&index.order_by), index));
        let statements = [create_table(&table)].into_iter().chain(skipping).chain(covering);
        Ok(Outcome::text(["statement"], statements.map(|statement| [statement + ";"]).collect())?)
    };
    OnFiles::new(table, showing(table.into(), show))
}

pub(crate) fn describe_skipping(parser: &mut DFParser) -> crate::Result<Command> {
    Ok(showing(on_table(parser)?, |local, table| {
        let (index, listing) = (skipping_of(&table)?, Listing::of(Arc::new(table))?);
        let held = index.compare(&local.snapshot, &listing)?.parts.iter().flatten().count();
        let (mut stores, mut rows) = (index.stores.iter(), Vec::new());
        for entry in &listing.table.skipping {
            let store = entry.kind.and_then(|_| stores.next());
            let stored = store.map(|store| local.database.table(&store.table)?.stats()).transpose()?;
            let (files, bytes) = stored.map_or((listing.files.len(), 0), |table| (held, table.raw.bytes));
            let data_type = column_type(&listing.table.indexable(&entry.column)?);
            let [files, unindexed, bytes] =
                [files, listing.files.len() - files, bytes as usize].map(|count| count.to_string());
            rows.push([entry.column.clone(), data_type, entry.kind_name(), files, unindexed, bytes]);
        }
        Ok(Outcome::text(["column_name", "data_type", "kind", "files_indexed", "files_unindexed", "bytes"], rows)?)
    }))
}
