//! Arrow IPC streams and files.

use datafusion::arrow::array::{RecordBatch, RecordBatchWriter};

use super::{Printer, Result};

/// One of Arrow's own writers.
pub struct Ipc<W>(pub W);

impl<W: RecordBatchWriter> Printer for Ipc<W> {
    fn batch(&mut self, batch: &RecordBatch) -> Result<()> {
        self.0.write(batch)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.0.close()
    }
}
