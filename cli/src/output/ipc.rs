//! Arrow IPC streams.

use std::io::Write;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::ipc::writer::StreamWriter;

use super::Printer;
use crate::error::Result;

pub struct Ipc<'a>(StreamWriter<&'a mut dyn Write>);

impl<'a> Ipc<'a> {
    pub fn new(schema: &Schema, out: &'a mut dyn Write) -> Result<Self> {
        Ok(Self(StreamWriter::try_new(out, schema)?))
    }
}

impl Printer for Ipc<'_> {
    fn batch(&mut self, batch: &RecordBatch) -> Result<()> {
        Ok(self.0.write(batch)?)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        Ok(self.0.finish()?)
    }
}
