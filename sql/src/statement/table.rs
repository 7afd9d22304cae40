//! `CREATE`, `DROP`, `TRUNCATE` and `OPTIMIZE TABLE`, `ALTER DATABASE` and `CONFIRM CLOCK`.

use datafusion::sql::parser::DFParser;
use datafusion::sql::sqlparser::tokenizer::Token;
use furldb::{ColumnDef, EventKey, Filter, TableDef};

use super::columns::columns_and_key;
use super::syntax::{Settings, bracket_follows, bracketed, expect, list, name};
use super::{Command, change, command, create_as, plain_view, words};
use crate::error::refuse;
use crate::external::statement as external;
use crate::provider::unblock;
use crate::{Outcome, Result, Source, plain_views, view};

const OPTIONS: [&str; 12] = [
    "time",
    "order_by",
    "series",
    "retention",
    "max_bytes",
    "keep_raw",
    "accept_past",
    "accept_future",
    "event_key",
    "event_key_window",
    "add_columns",
    "other_fields",
];

/// An empty text makes all rows one series.
pub(super) fn series(settings: &Settings, columns: &[&str]) -> Result<Option<Vec<String>>> {
    settings.text("series").map(|_| settings.columns("series", columns)).transpose()
}

pub(super) fn other_fields(settings: &Settings, columns: &[&str]) -> Result<Option<String>> {
    match &settings.columns("other_fields", columns)?[..] {
        [_, _, ..] => refuse!("other_fields names one JSONB column"),
        one_or_none => Ok(one_or_none.first().cloned()),
    }
}

fn definition(name: String, columns: Vec<ColumnDef>, settings: &Settings) -> Result<TableDef> {
    let names: Vec<_> = columns.iter().map(|column| &*column.name).collect();
    let table = match &settings.columns("time", &names)?[..] {
        [] if !settings.has("time") => TableDef::lookup(name),
        [time] => TableDef::new(name, time),
        _ => refuse!("table {name:?} must name one time column, as in WITH (time = 'ts')"),
    };
    let mut table = table.order_by(settings.columns("order_by", &names)?);
    table.series = series(settings, &names)?;
    table.retention = settings.duration("retention")?;
    table.max_bytes = settings.bytes("max_bytes")?;
    (table.accept_past, table.accept_future) = (settings.duration("accept_past")?, settings.duration("accept_future")?);
    let switch = |name, default| match settings.text(name).map(|text| text.to_ascii_lowercase().parse()) {
        Some(Err(_)) => refuse!("{name} is true or false"),
        Some(Ok(is_on)) => Ok::<_, crate::Error>(is_on),
        None => Ok(default),
    };
    table.keep_raw = switch("keep_raw", true)?;
    table.add_columns = switch("add_columns", false)?;
    table.other_fields = other_fields(settings, &names)?;
    table.event_key = match (settings.columns("event_key", &names)?, settings.duration("event_key_window")?) {
        (columns, None) if columns.is_empty() => None,
        (_, None) => refuse!("event_key needs event_key_window: how far apart an event and its repeat can be"),
        (columns, Some(window)) => Some(EventKey { columns, window }),
    };
    table.columns = columns;
    table.columns.iter_mut().filter(|column| column.name == table.time).for_each(|time| time.nullable = false);
    Ok(table)
}

/// Fails if a table or a view of any kind has this name.
pub(super) fn check_name_is_free(source: &dyn Source, name: &str) -> Result<()> {
    if let Some(local) = source.as_local() {
        external::check_name_is_free(&local.snapshot, name)?;
    }
    plain_view::check_is_no_plain_view(source, name)?;
    view::check_name_is_free(&source.tables(), name)
}

pub(super) fn create(parser: &mut DFParser) -> Result<Command> {
    define(parser, false)
}

pub(super) fn replace(parser: &mut DFParser) -> Result<Command> {
    define(parser, true)
}

/// `[IF NOT EXISTS] name (columns) [WITH (...)]`, or `[IF NOT EXISTS] name [(names)] [WITH (...)] AS query [WITH [NO] DATA]`
fn define(parser: &mut DFParser, may_replace: bool) -> Result<Command> {
    let if_absent = words(parser, "IF NOT EXISTS");
    let name = name(parser)?;
    let has_types =
        bracket_follows(parser) && !matches!(parser.parser.peek_nth_token_ref(2).token, Token::Comma | Token::RParen);
    let (declared, key) = if has_types { columns_and_key(parser)? } else { Default::default() };
    let names =
        if bracket_follows(parser) && !has_types { bracketed(parser, super::syntax::name)? } else { Vec::new() };
    let settings = Settings::parse_with(parser, &OPTIONS)?;
    let query =
        if has_types { None } else { Some(expect(parser, "AS").and_then(|()| Ok(parser.parser.parse_query()?))?) };
    let has_data = query.is_some() && (words(parser, "WITH DATA") || !words(parser, "WITH NO DATA"));
    Ok(command(move |mut context| {
        Box::pin(async move {
            let exists = context.source.tables().iter().any(|table| table.name == name);
            if exists && if_absent {
                return context.writable().map(|_| Outcome::Done);
            }
            let replaces = exists && may_replace;
            if !replaces {
                check_name_is_free(&*context.source, &name)?;
            }
            let Some(query) = query else {
                let mut columns = Vec::new();
                for column in declared {
                    columns.push(column.with_default(&context).await?);
                }
                let table = definition(name, columns, &settings)?.primary_key(key);
                if replaces {
                    return create_as::create(&mut context, table, None, true).await.map(|_| Outcome::Done);
                }
                return change(move |local| Ok(local.database.declare(table).map(std::mem::drop)?))(context).await;
            };
            let (columns, rows) = create_as::columns_and_rows(&context, context.plan_query(query).await?, &names)?;
            let table = definition(name, columns, &settings)?;
            create_as::create(&mut context, table, has_data.then_some(rows), replaces).await.map(Outcome::Count)
        })
    }))
}

/// `[IF EXISTS] name [CASCADE]`
pub(super) fn drop(parser: &mut DFParser) -> Result<Command> {
    let (if_present, table) = (words(parser, "IF EXISTS"), name(parser)?);
    let cascades = plain_view::cascades(parser);
    let dropped = table.clone();
    let clear_readers = change(move |local| {
        let tables = local.tables();
        if tables.iter().all(|table| table.name != dropped) {
            if view::find(&tables, &dropped)?.is_some() {
                refuse!("{dropped:?} is a view; use DROP MATERIALIZED VIEW");
            }
            if plain_views::find(&local, &dropped)?.is_some() {
                refuse!("{dropped:?} is a view; use DROP VIEW");
            }
        }
        let own_views = view::all(&tables).filter(|(table, _)| table.name == dropped);
        let mut names = own_views.map(|(table, rollup)| view::name(&tables, table, rollup)).chain([dropped.clone()]);
        names.try_for_each(|name| plain_view::clear_readers(&local, &name, cascades))
    });
    let drop_table = external::drop_table(&table).or(change(move |local| match local.snapshot.table(&table) {
        Ok(_) => Ok(local.database.drop_table(&table)?),
        Err(_) if if_present => Ok(()),
        Err(missing) => Err(missing.into()),
    }));
    Ok(command(|mut context| {
        Box::pin(async move {
            clear_readers(context.again()).await?;
            drop_table(context).await
        })
    }))
}

/// `[TABLE] name, ...`. It takes the rows of their materialized views too.
pub(super) fn truncate(parser: &mut DFParser) -> Result<Command> {
    words(parser, "TABLE");
    let tables = list(parser, name)?;
    // With no sequences and no foreign keys, these have nothing to do.
    _ = words(parser, "RESTART IDENTITY") || words(parser, "CONTINUE IDENTITY");
    plain_view::cascades(parser);
    Ok(command(|mut context| {
        Box::pin(async move {
            for table in &tables {
                context.written()?.snapshot.table(table)?;
            }
            let mut transaction = context.start_writing()?;
            let deleting = move || {
                tables.iter().try_for_each(|table| transaction.delete(table, Filter::all([]))).map(|()| transaction)
            };
            context.finish_writing(unblock(deleting).await??).await?;
            Ok(Outcome::Done)
        })
    }))
}

/// Cancelling it only stops the wait: the merges are harmless, and end when the database is closed.
pub(super) fn optimize(parser: &mut DFParser) -> Result<Command> {
    let table = name(parser)?;
    Ok(command(|mut context| {
        Box::pin(async move {
            let table = context.writable()?.database.table(&table)?;
            context.signal.guard(unblock(move || table.compact())).await???;
            Ok(Outcome::Done)
        })
    }))
}

pub(super) fn confirm_clock(_: &mut DFParser) -> Result<Command> {
    Ok(change(|local| Ok(local.database.confirm_clock()?)))
}

/// `SET (max_bytes = size)`
pub(super) fn alter_database(parser: &mut DFParser) -> Result<Command> {
    expect(parser, "SET")?;
    let max_bytes = Settings::parse(parser, &["max_bytes"])?.bytes("max_bytes")?;
    Ok(change(move |local| Ok(local.database.set_max_bytes(max_bytes)?)))
}
