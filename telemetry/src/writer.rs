//! Turns what the inbox holds into one commit.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use furldb::arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray, TimestampMicrosecondArray, UInt64Array};
use furldb::{Database, Error, Result, Timestamp, Transaction};
use metrics::Key;

use crate::records::{Batch, Record};
use crate::{COUNTERS, EVENTS, GAUGES, HISTOGRAMS, Inbox, SPANS};

/// A gauge that has not changed gets a row this often.
const GAUGE_REPEAT: Duration = Duration::from_mins(1);
/// The rows that are made into Arrow arrays at a time.
const SLICE_ROWS: usize = 16 << 10;
const DROPPED: Key = Key::from_static_name("furl.telemetry.dropped");

pub(crate) struct Writer {
    database: Database,
    inbox: Arc<Inbox>,
    /// What each counter was at the last commit. So a commit that fails loses no increment.
    counted: HashMap<Key, u64>,
    /// The last row of each gauge.
    gauged: HashMap<Key, Reading>,
}

#[derive(Clone, Copy)]
struct Reading {
    bits: u64,
    time: Timestamp,
}

/// One commit's rows.
struct Rows {
    transaction: Transaction,
    now: Timestamp,
    /// The rows that the tables have refused, such as those with a field of over a megabyte.
    refused: u64,
}

fn labels_of(key: &Key) -> String {
    let labels: BTreeMap<_, _> = key.labels().map(|label| (label.key(), label.value())).collect();
    serde_json::json!(labels).to_string()
}

fn texts<'a>(texts: impl Iterator<Item = Option<&'a str>>) -> ArrayRef {
    Arc::new(StringArray::from_iter(texts))
}

impl Rows {
    fn append(&mut self, table: &str, columns: Vec<(&str, ArrayRef)>) -> Result<()> {
        let batch = RecordBatch::try_from_iter(columns).map_err(|error| Error::Invalid(error.to_string()))?;
        self.refused += self.transaction.append_valid(table, &batch)?.len() as u64;
        Ok(())
    }

    /// `values` gives one for each of `rows`, which are names and labels.
    fn append_series(&mut self, table: &str, rows: &[(&str, &str)], values: (&str, ArrayRef)) -> Result<()> {
        let times = Arc::new(TimestampMicrosecondArray::from_value(self.now.micros(), rows.len()));
        let names = texts(rows.iter().map(|(name, _)| Some(*name)));
        let labels = texts(rows.iter().map(|(_, labels)| Some(*labels)));
        self.append(table, vec![("ts", times), ("name", names), ("labels", labels), values])
    }

    /// One row for each key.
    fn append_keys(&mut self, table: &str, keys: &[&Key], values: (&str, ArrayRef)) -> Result<()> {
        let labels: Vec<_> = keys.iter().map(|key| labels_of(key)).collect();
        let rows: Vec<_> = keys.iter().zip(&labels).map(|(key, labels)| (key.name(), labels.as_str())).collect();
        self.append_series(table, &rows, values)
    }

    fn append_samples(&mut self, key: &Key, samples: &[f64]) -> Result<()> {
        let labels = labels_of(key);
        samples.chunks(SLICE_ROWS).try_for_each(|slice| {
            let values = Arc::new(Float64Array::from(slice.to_vec()));
            self.append_series(HISTOGRAMS, &vec![(key.name(), labels.as_str()); slice.len()], ("value", values))
        })
    }

    /// `own` gives the columns that only this table has.
    fn append_records(
        &mut self,
        table: &str,
        batch: &Batch,
        own: impl Fn(&[Record]) -> [(&'static str, ArrayRef); 2],
    ) -> Result<()> {
        batch.records.chunks(SLICE_ROWS).try_for_each(|records| {
            let facts = || records.iter().map(|record| &record.facts);
            let times: ArrayRef =
                Arc::new(TimestampMicrosecondArray::from_iter_values(facts().map(|facts| facts.time.micros())));
            let mut columns = vec![
                ("ts", times),
                ("level", texts(facts().map(|facts| Some(facts.metadata.level().as_str())))),
                ("target", texts(facts().map(|facts| Some(facts.metadata.target())))),
                ("fields", texts(records.iter().map(|record| batch.fields(record)))),
            ];
            columns.extend(own(records));
            self.append(table, columns)
        })
    }

    fn append_events(&mut self, events: &Batch) -> Result<()> {
        self.append_records(EVENTS, events, |records| {
            let spans = texts(records.iter().map(|record| record.facts.span));
            [("span", spans), ("message", texts(records.iter().map(|record| events.message(record))))]
        })
    }

    fn append_spans(&mut self, spans: &Batch) -> Result<()> {
        self.append_records(SPANS, spans, |records| {
            let seconds = Arc::new(Float64Array::from_iter_values(records.iter().map(|record| record.facts.seconds)));
            [("name", texts(records.iter().map(|record| Some(record.facts.metadata.name())))), ("seconds", seconds)]
        })
    }
}

impl Writer {
    pub fn new(database: Database, inbox: Arc<Inbox>) -> Self {
        Self { database, inbox, counted: HashMap::new(), gauged: HashMap::new() }
    }

    /// If it fails, the events, spans and samples that it took are counted as dropped.
    pub fn commit(&mut self) -> Result<()> {
        let Inbox { series, events, spans, dropped } = &*self.inbox;
        let now = Timestamp::now();
        let events = events.take();
        let spans = spans.take();
        let samples: Vec<_> = series.histograms.all().into_iter().map(|(key, samples)| (key, samples.take())).collect();
        let mut counters: Vec<_> =
            series.counters.all().into_iter().map(|(key, total)| (key, total.load(Relaxed))).collect();
        counters.push((DROPPED, dropped.load(Relaxed)));
        let increment = |key: &Key, total: u64| total.wrapping_sub(self.counted.get(key).copied().unwrap_or(0));
        counters.retain(|(key, total)| increment(key, *total) > 0);
        let mut gauges: Vec<_> = series.gauges.all().into_iter().map(|(key, bits)| (key, bits.load(Relaxed))).collect();
        gauges.retain(|(key, bits)| {
            self.gauged.get(key).is_none_or(|last| last.bits != *bits || last.time + GAUGE_REPEAT <= now)
        });
        let taken =
            events.records.len() + spans.records.len() + samples.iter().map(|(_, values)| values.len()).sum::<usize>();
        if taken + counters.len() + gauges.len() == 0 {
            return Ok(());
        }

        let commit = || {
            let mut rows = Rows { transaction: self.database.transaction(), now, refused: 0 };
            let increments = UInt64Array::from_iter_values(counters.iter().map(|(key, total)| increment(key, *total)));
            rows.append_keys(
                COUNTERS,
                &Vec::from_iter(counters.iter().map(|(key, _)| key)),
                ("increment", Arc::new(increments)),
            )?;
            let values = Float64Array::from_iter_values(gauges.iter().map(|&(_, bits)| f64::from_bits(bits)));
            rows.append_keys(GAUGES, &Vec::from_iter(gauges.iter().map(|(key, _)| key)), ("value", Arc::new(values)))?;
            samples.iter().try_for_each(|(key, values)| rows.append_samples(key, values))?;
            rows.append_events(&events)?;
            rows.append_spans(&spans)?;
            let commit = rows.transaction.commit()?;
            Ok(rows.refused + commit.rows - commit.stored())
        };
        let left_out: Result<u64> = commit();
        dropped.fetch_add(*left_out.as_ref().unwrap_or(&(taken as u64)), Relaxed);
        left_out?;
        self.counted.extend(counters);
        self.gauged.extend(gauges.into_iter().map(|(key, bits)| (key, Reading { bits, time: now })));
        Ok(())
    }
}
