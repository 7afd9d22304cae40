//! The `tracing` layer.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use furldb::Timestamp;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use crate::Inbox;
use crate::fields::Fields;
use crate::records::{Facts, Records};

/// Storing what these say would make them say more.
const OWN_CRATES: [&str; 4] = ["furldb", "furldb_codecs", "furldb_merge", "furldb_telemetry"];

thread_local! {
    /// It is taken out while in use, since printing a field may cause another event.
    static SCRATCH: Cell<Fields> = Cell::default();
}

struct Store(Arc<Inbox>);

/// What is known of a span while it is open.
struct OpenSpan {
    time: Timestamp,
    start: Instant,
    fields: Fields,
}

pub(crate) fn new<S: Subscriber + for<'a> LookupSpan<'a>>(inbox: Arc<Inbox>, level: Level) -> impl Layer<S> {
    let is_wanted = move |metadata: &Metadata| {
        let (crate_name, _) = metadata.target().split_once("::").unwrap_or((metadata.target(), ""));
        *metadata.level() <= level && !OWN_CRATES.contains(&crate_name)
    };
    Store(inbox).with_filter(filter_fn(is_wanted).with_max_level_hint(level))
}

impl Store {
    fn push(&self, records: &Records, facts: Facts, fields: &Fields) {
        if !records.push(facts, fields) {
            self.0.dropped.fetch_add(1, Relaxed);
        }
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Store {
    fn on_event(&self, event: &Event, context: Context<S>) {
        // A thread that is ending may have none.
        let mut fields = SCRATCH.try_with(Cell::take).unwrap_or_default();
        fields.members.clear();
        fields.message.clear();
        fields.keeps_message_apart = true;
        event.record(&mut fields);
        let span = context.event_span(event).map(|span| span.name());
        self.push(
            &self.0.events,
            Facts { time: Timestamp::now(), metadata: event.metadata(), span, seconds: 0.0 },
            &fields,
        );
        let _ = SCRATCH.try_with(|scratch| scratch.set(fields));
    }

    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().replace(OpenSpan { time: Timestamp::now(), start: Instant::now(), fields });
        }
    }

    fn on_record(&self, id: &Id, values: &Record, context: Context<S>) {
        // The values are printed before the span is locked.
        let mut later = Fields::default();
        values.record(&mut later);
        if let Some(span) = context.span(id)
            && let Some(open) = span.extensions_mut().get_mut::<OpenSpan>()
        {
            // A span that lives long and records often must not grow without end.
            if open.fields.members.len() + later.members.len() < furldb::limits::VALUE_BYTES {
                open.fields.members.extend(later.members);
            } else {
                self.0.dropped.fetch_add(1, Relaxed);
            }
        }
    }

    fn on_close(&self, id: Id, context: Context<S>) {
        let Some(span) = context.span(&id) else { return };
        let Some(open) = span.extensions_mut().remove::<OpenSpan>() else { return };
        let seconds = open.start.elapsed().as_secs_f64();
        self.push(
            &self.0.spans,
            Facts { time: open.time, metadata: span.metadata(), span: None, seconds },
            &open.fields,
        );
    }
}
