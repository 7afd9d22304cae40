//! `ALTER TABLE`.

use datafusion::sql::parser::DFParser;
use furldb::{Query, Table, TableDef};

use super::columns::{column, expression_text, refuse_constraints};
use super::syntax::{Settings, expect, name, unexpected};
use super::table::{other_fields, series};
use super::{Command, change, command, defaults, rename, words};
use crate::error::refuse;
use crate::{Local, Result, plain_views};

/// `ADD [COLUMN] [IF NOT EXISTS] column`, after those words
fn add_column(parser: &mut DFParser, table: String, if_present: bool) -> Result<Command> {
    let if_absent = words(parser, "IF NOT EXISTS");
    refuse_constraints(parser, true)?;
    if words(parser, "CONSTRAINT") || words(parser, "PRIMARY KEY") {
        refuse!("furl has no ADD CONSTRAINT; a primary key is part of CREATE TABLE");
    }
    let column = column(parser)?;
    if column.is_key {
        refuse!("furl has no way to add a primary key; it is part of CREATE TABLE");
    }
    Ok(command(move |context| {
        Box::pin(async move {
            let column = column.with_default(&context).await?;
            let alteration = move |local: &Local, table: &Table, def: &TableDef| {
                if if_absent && def.find_column(&column.name).is_some() {
                    return Ok(());
                }
                if column.default.is_some()
                    && !local
                        .snapshot
                        .stream(&Query::on(&def.name).limit(1))?
                        .all(|rows| rows.is_ok_and(|rows| rows.num_rows() == 0))
                {
                    refuse!(
                        "the rows so far would not get the default of column {:?}; add it with none, UPDATE them, and ALTER COLUMN ... SET DEFAULT",
                        column.name
                    );
                }
                Ok(table.add_column(column)?)
            };
            altering(table, if_present, Box::new(alteration))(context).await
        })
    }))
}

/// `ALTER [COLUMN] name {SET DEFAULT value | DROP DEFAULT}`, after the first words
fn alter_column(parser: &mut DFParser, table: String, if_present: bool) -> Result<Command> {
    let column = name(parser)?;
    let sql = if words(parser, "SET DEFAULT") {
        expression_text(parser)?
    } else if words(parser, "DROP DEFAULT") {
        "NULL".into()
    } else {
        refuse!(
            "furl has no other change of a column than its default; add a new column, UPDATE it, and drop the old one"
        )
    };
    Ok(command(move |context| {
        Box::pin(async move {
            let tables = context.source.tables();
            let default = match tables.iter().find(|def| def.name == table).and_then(|def| def.find_column(&column)) {
                Some(def) => defaults::evaluated(&context, def, &sql).await?,
                None => None,
            };
            altering(table, if_present, Box::new(move |_, table, _| Ok(table.set_default(&column, default)?)))(context)
                .await
        })
    }))
}

type Alteration = Box<dyn FnOnce(&Local, &Table, &TableDef) -> Result<()> + Send>;

fn altering(table: String, if_present: bool, alteration: Alteration) -> Command {
    change(move |local| match local.snapshot.table(&table) {
        Err(_) if if_present => Ok(()),
        def => alteration(&local, &local.database.table(&table)?, &*def?),
    })
}

pub(super) fn parse(parser: &mut DFParser) -> Result<Command> {
    let (if_present, table) = (words(parser, "IF EXISTS"), name(parser)?);
    let alteration: Alteration =
        if words(parser, "ADD COLUMN") || words(parser, "ADD") {
            return add_column(parser, table, if_present);
        } else if words(parser, "ALTER COLUMN") || words(parser, "ALTER") {
            return alter_column(parser, table, if_present);
        } else if words(parser, "DROP COLUMN") || words(parser, "DROP") {
            let (if_present, column) = (words(parser, "IF EXISTS"), name(parser)?);
            Box::new(move |local, table, def| {
                plain_views::check_is_unread(local, &def.name, Some(&column), "dropped")?;
                if if_present && def.find_column(&column).is_none() { Ok(()) } else { Ok(table.drop_column(&column)?) }
            })
        } else if words(parser, "SET") {
            let lengths = ["retention", "accept_past", "accept_future"];
            let settings = Settings::parse(parser, &[&lengths[..], &["max_bytes", "other_fields", "series"]].concat())?;
            let [retention, past, future] =
                lengths.map(|name| settings.has(name).then(|| settings.duration(name)).transpose());
            let (retention, past, future) = (retention?, past?, future?);
            Box::new(move |_, table, def| {
                let names: Vec<_> = def.columns.iter().map(|column| &*column.name).collect();
                if settings.has("max_bytes") {
                    table.set_max_bytes(settings.bytes("max_bytes")?)?;
                }
                if settings.has("series") {
                    table.set_series(series(&settings, &names)?)?;
                }
                if settings.has("other_fields") {
                    table.set_other_fields(other_fields(&settings, &names)?.as_deref())?;
                }
                retention.into_iter().try_for_each(|retention| table.set_retention(retention))?;
                match past.or(future) {
                    Some(_) => Ok(table
                        .set_accepted_times(past.unwrap_or(def.accept_past), future.unwrap_or(def.accept_future))?),
                    None => Ok(()),
                }
            })
        } else if words(parser, "RENAME TO") {
            return Ok(rename::relation(table, name(parser)?, if_present));
        } else if words(parser, "RENAME COLUMN") || words(parser, "RENAME") {
            let from = name(parser)?;
            expect(parser, "TO")?;
            let to = name(parser)?;
            Box::new(move |local, table, def| {
                plain_views::check_is_unread(local, &def.name, Some(&from), "renamed")?;
                Ok(table.rename_column(&from, &to)?)
            })
        } else {
            return unexpected(parser, "ADD COLUMN, ALTER COLUMN, DROP COLUMN, RENAME or SET");
        };
    Ok(altering(table, if_present, alteration))
}
