//! A connection's bytes, cut into messages.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use furldb_sql::Position;
use pgwire::messages::Message as Outgoing;
use pgwire::tokio::server::MaybeTls;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::error::{Error, Report, Result, fatal, violation};

/// Output is sent once there is this much.
const SEND_BYTES: usize = 64 << 10;
/// The characters of an error or a notice. Clients take no long ones.
const LONGEST_MESSAGE: usize = 4000;

pub(crate) struct Wire {
    stream: MaybeTls,
    input: BytesMut,
    pub output: BytesMut,
    /// How long the client may take to send a message, or to read some.
    pub patience: Duration,
    is_stopping: watch::Receiver<bool>,
}

impl Wire {
    /// `input` has been read from the stream already.
    pub fn new(stream: MaybeTls, input: BytesMut, patience: Duration, is_stopping: watch::Receiver<bool>) -> Self {
        Self { stream, input, output: BytesMut::new(), patience, is_stopping }
    }

    pub fn is_secure(&self) -> bool {
        matches!(self.stream, MaybeTls::Tls(_))
    }

    async fn fill(&mut self, bytes: usize) -> Result<()> {
        while self.input.len() < bytes {
            self.input.reserve(8 << 10);
            tokio::select! {
                biased;
                _ = self.is_stopping.wait_for(|&is_stopping| is_stopping) => return Err(fatal("57P01", "the server is stopping")),
                read = timeout(self.patience, self.stream.read_buf(&mut self.input)) => match read {
                    Err(_) => return Err(fatal("57P05", format!("the connection was idle for {} s", self.patience.as_secs()))),
                    Ok(Ok(0) | Err(_)) => return Err(Error::Gone),
                    Ok(Ok(_)) => {}
                }
            }
        }
        Ok(())
    }

    /// What follows a length. The first message of a connection is only that.
    pub async fn body(&mut self, most_bytes: usize) -> Result<Bytes> {
        self.fill(4).await?;
        let length =
            (self.input.get_u32() as usize).checked_sub(4).ok_or_else(|| violation("a length is too small"))?;
        if length > most_bytes {
            return Err(fatal("54000", format!("a message has {length} bytes, and the limit is {most_bytes}")));
        }
        self.fill(length).await?;
        Ok(self.input.split_to(length).freeze())
    }

    /// The type and the body of the next message.
    pub async fn message(&mut self, most_bytes: usize) -> Result<(u8, Bytes)> {
        self.fill(1).await?;
        Ok((self.input.get_u8(), self.body(most_bytes).await?))
    }

    /// The type of the next message, if that has arrived.
    pub fn next_kind(&self) -> Option<u8> {
        self.input.first().copied()
    }

    pub fn push(&mut self, message: impl Outgoing) -> Result<()> {
        message.encode(&mut self.output).map_err(|error| fatal("54000", error.to_string()))
    }

    /// Adds a message whose body `write` gives.
    #[inline]
    pub fn push_with(&mut self, kind: u8, write: impl FnOnce(&mut BytesMut)) {
        self.output.put_u8(kind);
        with_length(&mut self.output, 4, write);
    }

    /// `sql` is the text that the report's position is in.
    pub fn push_report(&mut self, severity: &str, report: &Report, sql: &str) {
        let message: String =
            report.message.chars().filter(|&character| character != '\0').take(LONGEST_MESSAGE).collect();
        let position = report.position.map(|position| offset_of(position, sql).to_string());
        let fields = [(b'S', severity), (b'V', severity), (b'C', report.code), (b'M', &message)];
        self.push_with(if severity == "WARNING" { b'N' } else { b'E' }, |output| {
            for (tag, text) in fields.into_iter().chain(position.as_deref().map(|position| (b'P', position))) {
                output.put_u8(tag);
                output.put_slice(text.as_bytes());
                output.put_u8(0);
            }
            output.put_u8(0);
        });
    }

    pub async fn send(&mut self) -> Result<()> {
        let sending = async {
            self.stream.write_all_buf(&mut self.output).await?;
            self.stream.flush().await
        };
        tokio::select! {
            biased;
            sent = timeout(self.patience, sending) => Ok(sent.map_err(|_| Error::Gone)??),
            _ = self.is_stopping.wait_for(|&is_stopping| is_stopping) => Err(Error::Gone),
        }
    }

    pub fn is_full(&self) -> bool {
        self.output.len() >= SEND_BYTES
    }

    /// Tells the client why the connection ends, if it can be told.
    pub async fn end(mut self, error: Error) {
        if let Error::Fatal(report) | Error::Statement(report) = error {
            self.push_report("FATAL", &report, "");
            self.patience = Duration::from_secs(1);
            _ = self.send().await;
        }
    }
}

/// Writes what `write` gives after its length, plus `extra`.
#[inline]
pub(crate) fn with_length(output: &mut BytesMut, extra: usize, write: impl FnOnce(&mut BytesMut)) {
    output.put_u32(0);
    let start = output.len();
    write(output);
    let length = (output.len() - start + extra) as u32;
    output[start - 4..start].copy_from_slice(&length.to_be_bytes());
}

/// The number of the character at a position, from 1.
fn offset_of(position: Position, sql: &str) -> u64 {
    let earlier_lines = sql.split_inclusive('\n').take(position.line as usize - 1);
    earlier_lines.map(|line| line.chars().count() as u64).sum::<u64>() + position.column
}
