//! furl's functions, as DataFusion runs them where the engine does not. They use the engine's sketches and calendar,
//! so the answer is the same in either place.

mod aggregate;
mod bloom;
mod buckets;
mod canonical;
mod edge;
mod exact;
mod folder;
mod now;
mod parameters;
mod scalar;
mod sketches;
mod zones;

use std::sync::Arc;

use datafusion::logical_expr::{AggregateUDF, ScalarUDF};

pub(crate) use self::aggregate::sum;
pub(crate) use self::bloom::with_type_tag;
pub(crate) use self::buckets::{DATE_TRUNC, bin_grain};
pub(crate) use self::canonical::{CANONICAL, float as canonical_float, stored_type};
pub(crate) use self::edge::Edge;
pub(crate) use self::exact::NARROW_SUM;
pub(crate) use self::parameters::Parameters;
pub(crate) use self::zones::{FROM_WALL_CLOCK, WALL_CLOCK, ZONED_FORMAT, ZONED_SUM, ZONED_TEXT, is_utc, steady_grain};

/// How the names of functions start that only furl's own rewrites call.
pub(crate) const INTERNAL: &str = "furl_";

pub(crate) fn scalar_functions() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let public = [&buckets::DATE_TRUNC, &buckets::DATE_BIN, &bloom::MIGHT_CONTAIN, &bloom::BLOOM_FILL];
    let internal = [&CANONICAL, &NARROW_SUM, &WALL_CLOCK, &FROM_WALL_CLOCK, &ZONED_TEXT, &ZONED_SUM, &ZONED_FORMAT];
    public.into_iter().chain(internal).map(|function| function.udf()).chain([now::now()]).map(Arc::new)
}

pub(crate) fn aggregate_functions() -> impl Iterator<Item = Arc<AggregateUDF>> {
    aggregate::all().chain([Edge::First.udf(), Edge::Last.udf()]).map(Arc::new)
}
