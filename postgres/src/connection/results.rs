//! Sends what a statement gives, all at once or some rows at a time.

use std::ops::Range;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use furldb_sql::catalog::PostgresType;
use furldb_sql::output::converted;
use furldb_sql::{Interrupt, Rows};
use futures::TryStreamExt;
use pgwire::messages::data::{FieldDescription, NoData, RowDescription};
use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::CommandComplete;

use super::Connection;
use super::words::Words;
use crate::activity::Activity;
use crate::error::{Result, refusal};
use crate::messages::Formats;
use crate::values::RowWriter;

pub(super) enum Reply {
    /// With its tag.
    Done(String),
    Rows(Box<Cursor>, Words),
    /// The next rows of a named cursor.
    Fetch {
        cursor: String,
        most_rows: Option<usize>,
    },
}

/// Rows that are being read.
pub(super) struct Cursor {
    rows: Rows,
    interrupt: Interrupt,
    /// What is left of the latest batch.
    rest: Option<RecordBatch>,
    schema: SchemaRef,
    /// As the client is told them.
    types: Vec<PostgresType>,
    /// Whether it was declared `BINARY`.
    pub is_binary: bool,
}

pub(super) fn types_of(schema: &Schema) -> Vec<PostgresType> {
    schema.fields().iter().map(|field| PostgresType::of(field)).collect()
}

pub(super) fn check_is_wanted(activity: &Activity) -> Result<()> {
    if activity.must_stop() { Err(furldb_sql::Error::from(furldb::Error::Cancelled).into()) } else { Ok(()) }
}

impl Cursor {
    pub fn new(rows: Rows, interrupt: Interrupt) -> Self {
        Self { schema: rows.schema(), types: types_of(&rows.schema()), rows, interrupt, rest: None, is_binary: false }
    }

    /// Gives its columns the types that the client was promised when it prepared the statement.
    pub fn keep_promise(&mut self, promised: &Schema) -> Result<()> {
        let promised = types_of(promised);
        let converts = |(actual, promised): (&PostgresType, &PostgresType)| {
            let is_wider =
                matches!((actual.base.name, promised.base.name), ("numeric" | "int8", "float8") | (_, "text"));
            actual.oid() == promised.oid()
                || (is_wider && !promised.is_array)
                || (actual.base.name, promised.base.name) == ("timestamptz", "timestamp")
        };
        if self.types.len() != promised.len() || !self.types.iter().zip(&promised).all(converts) {
            return refusal(
                "0A000",
                "cached plan must not change result type; prepare the statement again, or cast its columns",
            );
        }
        self.types = promised;
        Ok(())
    }

    /// At most so many of the next rows, in the types that the client is told.
    pub async fn next(&mut self, most_rows: usize, activity: &Activity) -> Result<Option<RecordBatch>> {
        activity.switch_to(self.interrupt.clone());
        check_is_wanted(activity)?;
        let batch = match self.rest.take() {
            Some(rest) => rest,
            None => match self.rows.try_next().await? {
                Some(batch) => self.as_promised(batch)?,
                None => {
                    // Its snapshot goes now, and a stream must not be polled past its end.
                    self.rows = Rows::new(self.schema.clone(), futures::stream::empty());
                    return Ok(None);
                }
            },
        };
        if batch.num_rows() <= most_rows {
            return Ok(Some(batch));
        }
        self.rest = Some(batch.slice(most_rows, batch.num_rows() - most_rows));
        Ok(Some(batch.slice(0, most_rows)))
    }

    fn as_promised(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let actual = types_of(&self.schema);
        if actual.iter().zip(&self.types).all(|(actual, promised)| actual.oid() == promised.oid()) {
            return Ok(batch);
        }
        let mut columns = Vec::new();
        for ((values, actual), promised) in batch.columns().iter().zip(actual).zip(&self.types) {
            columns.push((
                "",
                if actual.oid() == promised.oid() { values.clone() } else { converted(values, &promised.data_type())? },
            ));
        }
        Ok(RecordBatch::try_from_iter(columns).map_err(furldb_sql::Error::from)?)
    }
}

impl Connection {
    pub(super) fn describe_columns(
        &mut self,
        schema: &Schema,
        types: &[PostgresType],
        formats: &Formats,
    ) -> Result<()> {
        if types.len() > i16::MAX as usize {
            return refusal("54011", "a result has more columns than the protocol can send");
        }
        formats.check_count(types.len())?;
        let describe = |(place, (field, of)): (usize, (&datafusion::arrow::datatypes::FieldRef, &PostgresType))| {
            let length = if of.is_array { -1 } else { of.base.length };
            FieldDescription::new(
                field.name().replace('\0', ""),
                0,
                0,
                of.oid(),
                length,
                of.modifier,
                formats.is_binary(place).into(),
            )
        };
        self.wire.push(RowDescription::new(schema.fields().iter().zip(types).enumerate().map(describe).collect()))
    }

    /// The `formats` are those of a portal. In the simple protocol there are none, and nothing is said where there are no rows.
    pub(super) fn describe_reply(&mut self, reply: &Reply, formats: Option<&Formats>) -> Result<()> {
        let cursor = match reply {
            Reply::Done(_) => return formats.map_or(Ok(()), |_| self.wire.push(NoData::new())),
            Reply::Rows(cursor, _) => cursor,
            Reply::Fetch { cursor, .. } => self.cursor(cursor)?,
        };
        let formats = if cursor.is_binary { Formats::all_binary() } else { formats.cloned().unwrap_or_default() };
        let (schema, types) = (cursor.schema.clone(), cursor.types.clone());
        self.describe_columns(&schema, &types, &formats)
    }

    /// Sends its rows and its tag. After `most_rows`, it says that there may be more instead.
    pub(super) async fn send_reply(
        &mut self,
        reply: &mut Reply,
        formats: &Formats,
        most_rows: Option<usize>,
    ) -> Result<()> {
        let tag = match reply {
            Reply::Done(tag) => tag.clone(),
            Reply::Rows(cursor, words) => match self.send_rows(cursor, formats, most_rows).await? {
                rows if Some(rows) == most_rows => return self.wire.push(PortalSuspended::new()),
                rows => words.tag(Some(rows as u64)),
            },
            Reply::Fetch { cursor: name, most_rows: fetched } => {
                let asked = most_rows.into_iter().chain(*fetched).min();
                let mut portal = self.take_cursor(name)?;
                let sent = match &mut portal.reply {
                    Some(Reply::Rows(cursor, _)) => self.send_rows(cursor, formats, asked).await?,
                    _ => 0,
                };
                self.portals.insert(name.clone(), portal);
                *fetched = fetched.map(|rows| rows - sent);
                if Some(sent) == most_rows {
                    return self.wire.push(PortalSuspended::new());
                }
                format!("FETCH {sent}")
            }
        };
        self.wire.push(CommandComplete::new(tag))
    }

    async fn send_rows(&mut self, cursor: &mut Cursor, formats: &Formats, most_rows: Option<usize>) -> Result<usize> {
        let formats = if cursor.is_binary { &Formats::all_binary() } else { formats };
        formats.check_count(cursor.types.len())?;
        let most_rows = most_rows.unwrap_or(usize::MAX);
        let mut sent = 0;
        while sent < most_rows
            && let Some(batch) = cursor.next(most_rows - sent, &self.registration.activity).await?
        {
            let writer = RowWriter::new(&batch, &cursor.types, formats)?;
            self.send_each(b'D', 0..batch.num_rows(), |row, output| writer.write(row, output)).await?;
            sent += batch.num_rows();
        }
        Ok(sent)
    }

    /// Sends a message of one `kind` for each of some rows.
    pub(super) async fn send_each(
        &mut self,
        kind: u8,
        rows: Range<usize>,
        write: impl Fn(usize, &mut bytes::BytesMut),
    ) -> Result<()> {
        for row in rows {
            self.wire.push_with(kind, |output| write(row, output));
            if self.wire.is_full() {
                // A client that has stopped reading gets no longer than its statement would.
                self.wire.patience = self.wire.patience.min(self.shared.options.statement_timeout);
                self.wire.send().await?;
                check_is_wanted(&self.registration.activity)?;
            }
        }
        Ok(())
    }
}
