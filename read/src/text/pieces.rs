//! Cuts text that is still arriving into pieces that can each be a commit.

use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use furldb::Cancel;

use super::chunks::{check_record_length, count_lines};
use super::file::{HEAD_BYTES, TextFile, decoded};
use crate::error::{Context, Result, fail};
use crate::{Input, Options, Target, columnar};

/// A piece ends early once it has this much.
const PIECE_BYTES: usize = 16 << 20;
const READ_BYTES: usize = 64 << 10;
/// How many reads may wait while a piece is being loaded.
const WAITING_READS: usize = 64;
/// How often a wait for input looks whether it is to stop.
const STOP_POLL: Duration = Duration::from_millis(50);

/// The whole records that arrive in each interval, as inputs for a [`Reader`](crate::Reader) with the same options.
///
/// The first piece settles the format and the header for all. Lines count from the start of the input. A thread waits
/// for the input, and ends at its first read after this is dropped.
pub struct Pieces<'a> {
    name: String,
    options: &'a Options,
    expected: Vec<String>,
    interval: Duration,
    /// `None` once the input has ended.
    reads: Option<Receiver<io::Result<Vec<u8>>>>,
    /// What has arrived and is in no piece yet.
    held: Vec<u8>,
    /// Its first line is that of `held`.
    file: Option<TextFile>,
    /// Whether the end has been checked, or an error returned.
    is_done: bool,
    stop: Cancel,
}

impl<'a> Pieces<'a> {
    /// Waits for the first bytes of `input`, which is for `target` if there is a table already.
    pub fn new(input: &Input, target: Option<&Target>, interval: Duration, options: &'a Options) -> Result<Self> {
        if columnar::Format::of(input)?.is_some() {
            fail!("{} is Parquet or Arrow, which is loaded whole: leave out --commit-every", input.name);
        }
        let mut bytes = decoded(input.read(&|_| ())?, options);
        let (sender, reads) = sync_channel(WAITING_READS);
        let pass_on = move || {
            let mut buffer = vec![0; READ_BYTES];
            loop {
                let read = match bytes.read(&mut buffer) {
                    Ok(0) => return,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    read => read.map(|length| buffer[..length].to_vec()),
                };
                let has_failed = read.is_err();
                if sender.send(read).is_err() || has_failed {
                    return;
                }
            }
        };
        std::thread::Builder::new().spawn(pass_on).context("cannot start a thread")?;
        Ok(Self {
            name: input.name.clone(),
            options,
            expected: target.map(|target| target.expected(options)).unwrap_or_default(),
            // With none, it would spin while it waits.
            interval: interval.max(Duration::from_millis(1)),
            reads: Some(reads),
            held: Vec::new(),
            file: None,
            is_done: false,
            stop: Cancel::default(),
        })
    }

    /// Once `stop` is cancelled, one last piece has the whole records that have arrived.
    pub fn stop_with(self, stop: &Cancel) -> Self {
        Self { stop: stop.clone(), ..self }
    }

    fn next_piece(&mut self) -> Result<Option<Input>> {
        while !self.is_done {
            self.gather()?;
            self.is_done = self.reads.is_none();
            if self.file.is_none() {
                self.open()?;
            }
            let Some(file) = &mut self.file else { continue };
            let end = if self.is_done && !self.stop.is_cancelled() {
                file.syntax.check_ending(&self.held).context(&self.name)?;
                self.held.len()
            } else {
                file.syntax.last_record_end(&self.held).unwrap_or(0)
            };
            if end == 0 {
                check_record_length(&self.held, &self.name, file.first_line)?;
                continue;
            }
            let records: Arc<[u8]> = self.held[..end].into();
            self.held.drain(..end);
            let piece_of = Some(file.clone());
            file.first_line += count_lines(&records);
            let mut piece = Input::reopening(&self.name, move || Ok(Cursor::new(records.clone())));
            piece.piece_of = piece_of;
            return Ok(Some(piece));
        }
        Ok(None)
    }

    /// Takes what arrives within an interval.
    fn gather(&mut self) -> Result<()> {
        let start = Instant::now();
        let enough = self.held.len() + PIECE_BYTES;
        while let Some(reads) = &self.reads
            && self.held.len() < enough
        {
            if self.stop.is_cancelled() {
                for read in reads.try_iter().take(WAITING_READS) {
                    self.held.extend(read.context(&self.name)?);
                }
                self.reads = None;
                break;
            }
            let left = self.interval.saturating_sub(start.elapsed());
            match reads.recv_timeout(left.min(STOP_POLL)) {
                Ok(read) => self.held.extend(read.context(&self.name)?),
                Err(RecvTimeoutError::Timeout) if left > STOP_POLL => {}
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => self.reads = None,
            }
        }
        Ok(())
    }

    /// Settles the syntax, if a row has arrived to show it.
    fn open(&mut self) -> Result<()> {
        let head = &self.held[..self.held.len().min(HEAD_BYTES)];
        let is_whole = self.is_done && head.len() < HEAD_BYTES;
        let is_all_there = is_whole || head.len() == HEAD_BYTES;
        match TextFile::of_head(head, is_whole, &self.name, &self.expected, self.options) {
            Ok(Some(file)) if is_all_there || !file.sample.trim_ascii().is_empty() => {
                self.held.drain(..file.body);
                self.file = Some(TextFile { body: 0, ..file });
                Ok(())
            }
            // A header can be told from a row only by the rows below it.
            Err(error) if is_all_there || count_lines(head) > 1 => Err(error),
            _ => Ok(()),
        }
    }
}

impl Iterator for Pieces<'_> {
    type Item = Result<Input>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_piece().inspect_err(|_| self.is_done = true).transpose()
    }
}
