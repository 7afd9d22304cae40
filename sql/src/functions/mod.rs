//! furl's functions, as DataFusion runs them where the engine does not. They use the engine's sketches and calendar,
//! so the answer is the same in either place.

mod aggregate;
mod bloom;
mod buckets;
mod canonical;
mod edge;
mod exact;
mod folder;
mod moments;
mod now;
mod only_row;
mod ordered;
mod parameters;
mod scalar;
mod sketches;
mod sliding;
mod windows;
mod zones;

use std::sync::Arc;

use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::functions_window::all_default_window_functions;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};

pub(crate) use self::aggregate::{max, min, sum};
pub(crate) use self::bloom::with_type_tag;
pub(crate) use self::buckets::{DATE_TRUNC, bin_grain};
pub(crate) use self::canonical::{CANONICAL, float as canonical_float, stored_type};
pub(crate) use self::edge::Edge;
pub(crate) use self::exact::NARROW_SUM;
pub(crate) use self::only_row::ONLY_ROW;
pub(crate) use self::ordered::is_ordered_set;
pub(crate) use self::parameters::Parameters;
pub(crate) use self::windows::unreversed;
pub(crate) use self::zones::{FROM_WALL_CLOCK, WALL_CLOCK, ZONED_FORMAT, ZONED_SUM, ZONED_TEXT, is_utc, steady_grain};

/// How the names of functions start that only furl's own rewrites call.
pub(crate) const INTERNAL: &str = "furl_";

pub(crate) fn scalar_functions() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let public = [&buckets::DATE_TRUNC, &buckets::DATE_BIN, &bloom::MIGHT_CONTAIN, &bloom::BLOOM_FILL];
    let internal = [&CANONICAL, &NARROW_SUM, &WALL_CLOCK, &FROM_WALL_CLOCK, &ZONED_TEXT, &ZONED_SUM, &ZONED_FORMAT];
    public
        .into_iter()
        .chain(internal)
        .chain([&ONLY_ROW])
        .map(|function| function.udf())
        .chain([now::now()])
        .map(Arc::new)
}

pub(crate) fn aggregate_functions() -> impl Iterator<Item = Arc<AggregateUDF>> {
    let own = aggregate::all().chain([Edge::First.udf(), Edge::Last.udf()]).chain(moments::all()).chain(ordered::all());
    // Over a window, these names are window functions'.
    let is_for_windows = |name: &str| !matches!(name, "first_value" | "last_value" | "nth_value" | "grouping");
    let builtin = all_default_aggregate_functions().into_iter().filter(move |function| is_for_windows(function.name()));
    let builtin = builtin.map(|function| match function.name() {
        "bool_and" => Arc::new((*function).clone().with_aliases(["every"])),
        _ => function,
    });
    builtin.chain(own.map(Arc::new)).map(windows::framed)
}

pub(crate) fn window_functions() -> impl Iterator<Item = Arc<WindowUDF>> {
    all_default_window_functions().into_iter().map(unreversed)
}
