//! `COPY` from and to the client.

use std::io::{self, Read};
use std::pin::pin;

use bytes::{Buf, BufMut, Bytes};
use furldb_sql::output::{CopyForm, CopyStyle};
use furldb_sql::{Outcome, Rows};
use futures::TryStreamExt;
use pgwire::messages::copy::{CopyDone, CopyInResponse, CopyOutResponse};
use tokio::sync::{mpsc, oneshot};

use super::Connection;
use super::results::{check_is_wanted, types_of};
use super::statement::Call;
use crate::activity::Activity;
use crate::error::{Error, Result, refusal, violation};
use crate::messages::{Formats, Message};
use crate::options::limits;
use crate::values::RowWriter;
use crate::wire::Wire;

/// The signature of the binary format, no flags and no extension.
const BINARY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
/// The line with which psql ends rows that stand in a script.
const END_MARK: &[u8] = b"\\.\n";

/// What the client sends, as the statement reads it.
struct Incoming {
    /// Told when the statement first reads, so that a client sends nothing to one that has failed before.
    is_wanted: Option<oneshot::Sender<()>>,
    /// `None` is the end. A channel that just closes has lost its client.
    pieces: mpsc::Receiver<Option<Bytes>>,
    rest: Bytes,
    has_ended: bool,
}

impl Read for Incoming {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(is_wanted) = self.is_wanted.take() {
            _ = is_wanted.send(());
        }
        while self.rest.is_empty() && !self.has_ended {
            let piece = self.pieces.blocking_recv().ok_or_else(|| io::Error::other("the client has given up"))?;
            self.has_ended = piece.is_none();
            self.rest = piece.unwrap_or_default();
        }
        let length = self.rest.len().min(buffer.len());
        self.rest.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}

/// Asks the client for rows, and passes them on until it has no more or the statement has stopped reading.
async fn receive(wire: &mut Wire, pieces: mpsc::Sender<Option<Bytes>>, activity: &Activity) -> Result<()> {
    wire.push(CopyInResponse::new(0, 0, Vec::new()))?;
    wire.send().await?;
    loop {
        let (kind, body) = wire.message(limits::MESSAGE_BYTES).await?;
        check_is_wanted(activity)?;
        let piece = match Message::read(kind, body)? {
            Message::CopyData(bytes) => match bytes.strip_suffix(END_MARK) {
                Some(rows) if rows.is_empty() || rows.ends_with(b"\n") => Some(bytes.slice(..rows.len())),
                _ => Some(bytes),
            },
            Message::CopyDone => None,
            Message::Flush | Message::Sync => continue,
            Message::CopyFail => return refusal("57014", "the client has stopped its COPY, and nothing was written"),
            Message::Terminate => return Err(Error::Gone),
            _ => return Err(violation("another message came during a COPY")),
        };
        let is_end = piece.is_none();
        if pieces.send(piece).await.is_err() || is_end {
            return Ok(());
        }
    }
}

impl Connection {
    /// Runs a `COPY`, with the client's rows if it asks for any.
    pub(super) async fn copy(&mut self, call: Call<'_>) -> Result<Outcome> {
        let (is_wanted, wanted) = oneshot::channel();
        let (sender, pieces) = mpsc::channel(4);
        self.session.set_input(Incoming { is_wanted: Some(is_wanted), pieces, rest: Bytes::new(), has_ended: false });
        self.registration.activity.switch_to(self.session.interrupt());
        let outcome = {
            let running =
                pin!(self.session.execute_on_future_with(self.shared.backend.tables(), call.sql, call.parameters));
            let receiving = async {
                if wanted.await.is_ok() {
                    receive(&mut self.wire, sender, &self.registration.activity).await
                } else {
                    Ok(())
                }
            };
            let (outcome, received) = tokio::join!(running, receiving);
            received.and(outcome.map_err(Error::from))
        };
        self.pass_on_notices();
        outcome
    }

    /// Sends rows as `COPY ... TO STDOUT` does, and counts them.
    pub(super) async fn copy_out(&mut self, mut rows: Rows, style: &CopyStyle) -> Result<u64> {
        let types = types_of(&rows.schema());
        let is_binary = style.form == CopyForm::Binary;
        self.wire.push(CopyOutResponse::new(
            is_binary.into(),
            types.len() as i16,
            vec![is_binary.into(); types.len()],
        ))?;
        if let Some(header) = style.header(&rows.schema()).filter(|_| !is_binary) {
            self.wire.push_with(b'd', |output| output.put_slice(&header));
        }
        // Clients expect the header of the binary format in one message with what follows it.
        let start = |sent: usize| if sent == 0 { BINARY_HEADER } else { &[] };
        let mut sent = 0;
        while let Some(batch) = rows.try_next().await? {
            check_is_wanted(&self.registration.activity)?;
            if is_binary {
                let writer = RowWriter::new(&batch, &types, &Formats::all_binary())?;
                let write = |row, output: &mut bytes::BytesMut| {
                    output.put_slice(start(sent + row));
                    writer.write(row, output);
                };
                self.send_each(b'd', 0..batch.num_rows(), write).await?;
            } else {
                let lines = style.lines(&batch)?;
                self.send_each(b'd', 0..lines.len(), |row, output| output.put_slice(&lines[row])).await?;
            }
            sent += batch.num_rows();
        }
        if is_binary {
            self.wire.push_with(b'd', |output| output.put_slice(&[start(sent), &[0xff, 0xff]].concat()));
        }
        self.wire.push(CopyDone::new())?;
        Ok(sent as u64)
    }
}
