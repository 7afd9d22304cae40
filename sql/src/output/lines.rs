//! Formats with a line for each row, which all cores write at once.

use std::io::Write;

use datafusion::arrow::array::RecordBatch;

use super::Result;
use super::{Printer, threads};

/// What one thread turns into text at a time. Starting it takes as long as a few hundred rows do.
const SHARE_BYTES: usize = 1 << 20;

/// Batches are shared out in pieces of this many rows.
const PIECE_ROWS: usize = 2048;

pub struct Lines<'a, F> {
    out: &'a mut dyn Write,
    /// Appends the lines of a batch.
    render: F,
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
}

impl<'a, F: Fn(&RecordBatch, &mut String) -> Result<()> + Sync> Lines<'a, F> {
    pub fn new(out: &'a mut dyn Write, render: F) -> Self {
        Self { out, render, waiting: Vec::new(), waiting_bytes: 0 }
    }

    fn write_waiting(&mut self) -> Result<()> {
        let shares = (std::mem::take(&mut self.waiting_bytes) / SHARE_BYTES).clamp(1, threads());
        let (batches, render) = (std::mem::take(&mut self.waiting), &self.render);
        let text_of = |share: usize| -> Result<String> {
            let mut text = String::new();
            for batch in &batches[batches.len() * share / shares..batches.len() * (share + 1) / shares] {
                render(batch, &mut text)?;
            }
            Ok(text)
        };
        std::thread::scope(|scope| {
            let others: Vec<_> = (1..shares).map(|share| scope.spawn(move || text_of(share))).collect();
            let others =
                others.into_iter().map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            [text_of(0)].into_iter().chain(others).try_for_each(|text| Ok(self.out.write_all(text?.as_bytes())?))
        })
    }
}

impl<F: Fn(&RecordBatch, &mut String) -> Result<()> + Sync> Printer for Lines<'_, F> {
    fn batch(&mut self, batch: &RecordBatch) -> Result<()> {
        for start in (0..batch.num_rows()).step_by(PIECE_ROWS) {
            let piece = batch.slice(start, PIECE_ROWS.min(batch.num_rows() - start));
            self.waiting_bytes += (batch.get_array_memory_size() / batch.num_rows() + 1) * piece.num_rows();
            self.waiting.push(piece);
            if self.waiting_bytes >= SHARE_BYTES * threads() {
                self.write_waiting()?;
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.write_waiting()
    }
}
