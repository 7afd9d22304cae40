//! The `metrics` recorder.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use metrics::{Counter, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata, SharedString, Unit};
use parking_lot::{Mutex, RwLock};

use crate::Inbox;

/// The series of one kind that can be in use at a time.
const MOST_SERIES: usize = 100_000;
/// The samples of all histograms between two commits.
const MOST_SAMPLES: usize = 4 << 20;

/// The series of one kind.
pub(crate) struct Registry<T>(RwLock<HashMap<Key, Arc<T>, foldhash::fast::RandomState>>);

#[derive(Default)]
pub(crate) struct Series {
    pub counters: Registry<AtomicU64>,
    /// Each has the bits of a float.
    pub gauges: Registry<AtomicU64>,
    pub histograms: Registry<Samples>,
    waiting_samples: Arc<AtomicUsize>,
}

pub(crate) struct Samples {
    values: Mutex<Vec<f64>>,
    /// Of all histograms.
    waiting: Arc<AtomicUsize>,
    dropped: Arc<AtomicU64>,
}

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<T> Registry<T> {
    /// `None` for a new series that there is no room for, which is counted in `dropped`.
    #[inline]
    fn find_or_add(&self, key: &Key, dropped: &AtomicU64, new: impl FnOnce() -> T) -> Option<Arc<T>> {
        if let Some(found) = self.0.read().get(key) {
            return Some(found.clone());
        }
        let mut series = self.0.write();
        if series.len() >= MOST_SERIES {
            dropped.fetch_add(1, Relaxed);
            return None;
        }
        Some(series.entry(key.to_retained()).or_insert_with(|| Arc::new(new())).clone())
    }

    pub fn all(&self) -> Vec<(Key, Arc<T>)> {
        self.0.read().iter().map(|(key, series)| (key.clone(), series.clone())).collect()
    }
}

impl Samples {
    pub fn take(&self) -> Vec<f64> {
        let values = std::mem::take(&mut *self.values.lock());
        self.waiting.fetch_sub(values.len(), Relaxed);
        values
    }
}

impl HistogramFn for Samples {
    fn record(&self, value: f64) {
        if self.waiting.fetch_add(1, Relaxed) < MOST_SAMPLES {
            self.values.lock().push(value);
        } else {
            self.waiting.fetch_sub(1, Relaxed);
            self.dropped.fetch_add(1, Relaxed);
        }
    }
}

/// Takes counters, gauges and histograms for a [`Telemetry`](crate::Telemetry). Descriptions and units are not kept.
pub struct Recorder(pub(crate) Arc<Inbox>);

impl std::fmt::Debug for Recorder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Recorder").finish_non_exhaustive()
    }
}

impl metrics::Recorder for Recorder {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata) -> Counter {
        self.0
            .series
            .counters
            .find_or_add(key, &self.0.dropped, AtomicU64::default)
            .map_or_else(Counter::noop, Counter::from)
    }

    fn register_gauge(&self, key: &Key, _: &Metadata) -> Gauge {
        self.0.series.gauges.find_or_add(key, &self.0.dropped, AtomicU64::default).map_or_else(Gauge::noop, Gauge::from)
    }

    fn register_histogram(&self, key: &Key, _: &Metadata) -> Histogram {
        let Inbox { series, dropped, .. } = &*self.0;
        let new =
            || Samples { values: Mutex::default(), waiting: series.waiting_samples.clone(), dropped: dropped.clone() };
        series.histograms.find_or_add(key, dropped, new).map_or_else(Histogram::noop, Histogram::from)
    }
}
