//! The fields of an event or a span, as JSON.

use std::fmt::{Debug, Write};

use serde::Serialize;
use tracing::field::{Field, Visit};

#[derive(Default)]
pub(crate) struct Fields {
    /// The members of an object, each with a comma before it. Of two with one key, the later counts.
    pub members: Vec<u8>,
    /// The field `message`, if that is kept apart.
    pub message: String,
    pub keeps_message_apart: bool,
    formatted: String,
}

impl Fields {
    fn add(&mut self, field: &Field, value: &(impl Serialize + ?Sized)) {
        self.members.push(b',');
        // Neither a text nor a number can fail to be written to memory.
        let _ = serde_json::to_writer(&mut self.members, field.name());
        self.members.push(b':');
        let _ = serde_json::to_writer(&mut self.members, value);
    }

    fn is_message(&self, field: &Field) -> bool {
        self.keeps_message_apart && field.name() == "message"
    }
}

macro_rules! plain_fields {
    ($($method:ident($type:ty))+) => {$(
        fn $method(&mut self, field: &Field, value: $type) {
            self.add(field, &value);
        }
    )+};
}

impl Visit for Fields {
    plain_fields!(record_bool(bool) record_i64(i64) record_u64(u64) record_i128(i128) record_u128(u128));

    /// JSON has no NaN or infinity, so those are texts.
    fn record_f64(&mut self, field: &Field, value: f64) {
        if value.is_finite() { self.add(field, &value) } else { self.record_debug(field, &value) }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        if self.is_message(field) { self.message.push_str(value) } else { self.add(field, value) }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        let mut text = std::mem::take(&mut self.formatted);
        text.clear();
        // A value that fails to print is kept as far as it got.
        let _ = write!(text, "{value:?}");
        self.record_str(field, &text);
        self.formatted = text;
    }
}
