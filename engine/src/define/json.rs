//! Expressions over JSON values.

use furldb_codecs::expression::{JsonOperation, Operation};

use super::{Expr, Filter, Operand};

/// Paths into JSON, with the meaning of PostgreSQL's operators on `jsonb`. Each is NULL where there is no such value.
///
/// ```
/// use furldb::{ColumnType, Metric, Query, col};
///
/// let errors = Query::on("spans")
///     .filter(col("attrs").get_text("http.status").cast(ColumnType::Int64).ge(500))
///     .group_by(col("attrs").path("host.zone").named("zone"))
///     .metric(Metric::count());
/// ```
impl Expr {
    fn of_json(self, operation: JsonOperation, other: Option<Self>) -> Self {
        Self::call(Operation::Json(operation), [self].into_iter().chain(other))
    }

    /// `->`: the JSON of the member with this key, or of the element at this place, from 0, or from -1 for the last.
    pub fn get(self, key_or_place: impl Operand) -> Self {
        self.of_json(JsonOperation::Get, Some(key_or_place.into_expr()))
    }

    /// `->>`: the same as a [text](Self::json_text), which can be cast to a number.
    pub fn get_text(self, key_or_place: impl Operand) -> Self {
        self.get(key_or_place).json_text()
    }

    /// `#>>`: the [text](Self::json_text) at keys or places with dots between them, such as `host.zone` or `tags.0`. For a
    /// key that has a dot of its own, use [`Self::get_text`].
    pub fn path(self, dotted: &str) -> Self {
        let step = |value: Self, step: &str| value.of_json(JsonOperation::Step, Some(step.into_expr()));
        dotted.split('.').fold(self, step).json_text()
    }

    /// The content of a JSON string, NULL for JSON's `null`, and the text of any other value.
    pub fn json_text(self) -> Self {
        self.of_json(JsonOperation::Text, None)
    }

    /// `jsonb_typeof`: `object`, `array`, `string`, `number`, `boolean` or `null`.
    pub fn json_type(self) -> Self {
        self.of_json(JsonOperation::Type, None)
    }

    /// `?`: whether an object has this key, or an array this string.
    pub fn has_key(self, key: impl Operand) -> Filter {
        self.of_json(JsonOperation::HasKey, Some(key.into_expr())).eq(true)
    }

    /// `@>`: whether it has all that this JSON text has, such as `{"host": {"zone": "z1"}}`.
    pub fn contains_json(self, part: impl Operand) -> Filter {
        self.of_json(JsonOperation::Contains, Some(part.into_expr())).eq(true)
    }
}
