//! Reads a result as series over time, or as labelled bars.

use std::collections::HashSet;
use std::io::Write;

use datafusion::arrow::array::{AsArray, Float64Array, Int64Array, RecordBatch};
use datafusion::arrow::compute::{cast, concat_batches};
use datafusion::arrow::datatypes::{DataType, SchemaRef, TimeUnit};
use furldb_sql::output::Values;

use super::Printer;
use super::plot::{self, MAX_SERIES, Series};
use crate::error::{Error, Result, fail};
use crate::terminal::escaped;

const MAX_POINTS: usize = 1_000_000;
const MAX_BARS: usize = 1000;

pub struct Chart<'a> {
    out: &'a mut dyn Write,
    width: usize,
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    rows: usize,
    time: Option<usize>,
    labels: Vec<usize>,
    numbers: Vec<usize>,
}

impl<'a> Chart<'a> {
    pub fn new(schema: &SchemaRef, out: &'a mut dyn Write, width: usize) -> Result<Self> {
        let data_type = |column: usize| schema.field(column).data_type();
        let columns = 0..schema.fields().len();
        let time =
            columns.clone().find(|&column| matches!(data_type(column), DataType::Timestamp(..) | DataType::Date32));
        let (numbers, labels): (Vec<_>, Vec<_>) =
            columns.filter(|&column| Some(column) != time).partition(|&column| data_type(column).is_numeric());
        if numbers.is_empty() {
            fail!("a chart needs a column of numbers");
        }
        Ok(Self { out, width, schema: schema.clone(), batches: Vec::new(), rows: 0, time, labels, numbers })
    }

    /// One line for each column of numbers and each label.
    fn series(&self, times: &Int64Array, labels: &[String], numbers: &[(String, Float64Array)]) -> Result<Vec<Series>> {
        let mut series: Vec<Series> = Vec::new();
        for (column, values) in numbers {
            for ((time, value), label) in times.iter().zip(values).zip(labels) {
                let Some(point) = time.zip(value).filter(|(_, value)| value.is_finite()) else { continue };
                let name = match (label.is_empty(), numbers.len()) {
                    (true, _) => column.clone(),
                    (false, 1) => label.clone(),
                    (false, _) => format!("{label} {column}"),
                };
                match series.iter().position(|known| known.name == name) {
                    Some(known) => series[known].points.push(point),
                    None if series.len() < MAX_SERIES => series.push(Series { name, points: vec![point] }),
                    None => fail!("a chart draws at most {MAX_SERIES} lines: filter the rows or select fewer columns"),
                }
            }
        }
        series.iter_mut().for_each(|series| series.points.sort_by_key(|(time, _)| *time));
        Ok(series)
    }

    fn row_labels(&self, batch: &RecordBatch) -> Result<Vec<String>> {
        let columns =
            self.labels.iter().map(|&column| Values::new(batch.column(column))).collect::<Result<Vec<_>, _>>()?;
        let mut buffer = String::new();
        let label = |row| {
            let part = |column: &Values| Ok(escaped(column.text(row, &mut buffer)?.unwrap_or("NULL")).into_owned());
            Ok(columns.iter().map(part).collect::<Result<Vec<_>>>()?.join(" "))
        };
        (0..batch.num_rows()).map(label).collect()
    }
}

impl Printer for Chart<'_> {
    fn batch(&mut self, batch: &RecordBatch) -> Result<()> {
        self.rows += batch.num_rows();
        let limit = if self.time.is_some() { MAX_POINTS } else { MAX_BARS };
        if self.rows > limit {
            fail!("this chart draws at most {limit} rows: add a GROUP BY or a LIMIT");
        }
        self.batches.push(batch.clone());
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        let batch = concat_batches(&self.schema, &self.batches)?;
        let micros = |time: usize| -> Result<Int64Array> {
            let times = cast(batch.column(time), &DataType::Timestamp(TimeUnit::Microsecond, None))?;
            Ok(cast(&times, &DataType::Int64)?.as_primitive().clone())
        };
        let times = self.time.map(micros).transpose()?;
        // Rows that nothing else tells apart are labelled by their first number, as in `SELECT status, count(*)`.
        let distinct = times.as_ref().map_or(1, |times| times.iter().collect::<HashSet<_>>().len());
        if self.labels.is_empty() && self.numbers.len() > 1 && distinct < self.rows {
            self.labels.push(self.numbers.remove(0));
        }
        let labels = self.row_labels(&batch)?;
        let named_floats = |&column: &usize| {
            let floats: Float64Array = cast(batch.column(column), &DataType::Float64)?.as_primitive().clone();
            Ok((escaped(self.schema.field(column).name()).into_owned(), floats))
        };
        let numbers = self.numbers.iter().map(named_floats).collect::<Result<Vec<_>>>()?;
        let text = match times {
            Some(times) => plot::lines(&self.series(&times, &labels, &numbers)?, self.width),
            None => {
                let charts =
                    numbers.iter().map(|(name, values)| format!("{name}\n{}", plot::bars(&labels, values, self.width)));
                charts.collect::<Vec<_>>().join("\n")
            }
        };
        self.out.write_all(text.as_bytes()).map_err(Error::output)
    }
}
