//! furl's functions, as DataFusion runs them where the engine does not. They use the engine's sketches and calendar,
//! so the answer is the same in either place.

mod aggregate;
mod arithmetic;
mod bloom;
mod bounded;
mod buckets;
mod calendar;
mod canonical;
mod cast;
mod chain;
mod choice;
mod counters;
mod dates;
mod edge;
mod exact;
mod extract;
mod folder;
mod gapfill;
mod histogram;
mod hll;
mod identities;
mod intervals;
mod json;
mod math;
mod moments;
mod now;
mod ordered;
mod patterns;
mod quantile;
mod quotient;
mod quoting;
mod random;
mod scalar;
mod series;
mod sketches;
mod sliding;
mod strings;
mod templates;
mod time_arithmetic;
mod time_bucket;
mod to_json;
mod windows;
mod zones;

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::functions_window::all_default_window_functions;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};
use datafusion::scalar::ScalarValue;

pub(crate) use self::aggregate::{hll_part, max, min, sum};
pub(crate) use self::arithmetic::{engine_operator, function_of, operator_of};
pub(crate) use self::bloom::with_type_tag;
pub(crate) use self::buckets::{DATE_BIN, DATE_TRUNC, bin_grain};
pub(crate) use self::canonical::{CANONICAL, float as canonical_float, stored_type};
pub(crate) use self::cast::{
    CAST, NUMERIC, as_cast, cast_call, convert, convert_value, is_plain_cast, keeps_values, output_text,
};
pub(crate) use self::chain::{CHAIN, with_flat_chains};
pub(crate) use self::choice::{COALESCE, NULLIF};
pub(crate) use self::counters::follows_series;
pub(crate) use self::edge::Edge;
pub(crate) use self::exact::NARROW_SUM;
pub(crate) use self::extract::{EXTRACT, part_of_call};
pub(crate) use self::gapfill::{FilledColumn, Filling, GAPFILL, INTERPOLATE, LOCF};
pub(crate) use self::identities::{ONE_VERSION, ONLY_ROW, OPAQUE};
pub(crate) use self::json::{
    JSON_CONTAINS, JSON_GET, JSON_HAS_KEY, JSON_LISTS, JSON_SORT_KEY, JSON_STEP, JSON_TEXT, json_operation,
};
pub(crate) use self::math::{NEGATE, ROUND};
pub(crate) use self::ordered::is_ordered_set;
pub(crate) use self::patterns::{LIKE_ESCAPE, MATCHED_PART, REGEXP_LIKE, SIMILAR_ESCAPE};
pub(crate) use self::quotient::{EXACT_QUOTIENT, exact_quotient_type};
pub(crate) use self::scalar::{is_own, usage_of};
pub(crate) use self::series::{SeriesPlanner, time_series};
pub(crate) use self::sketches::{Approximate, Arguments};
pub(crate) use self::templates::to_char_of_bucket;
pub(crate) use self::time_arithmetic::INTERVAL_LENGTH;
pub(crate) use self::time_bucket::{TIME_BUCKET, is_time_bucket, time_buckets};
pub(crate) use self::windows::unreversed;
pub(crate) use self::zones::TIMEZONE;

/// How the names of functions start that only furl's own rewrites call.
pub(crate) const INTERNAL: &str = "furl_";

/// For a function whose type depends on the value of a constant, which argument that is.
pub(crate) fn constant_in_type(name: &str) -> Option<usize> {
    match name {
        "round" | "trunc" => Some(1),
        "extract" | "date_part" => Some(0),
        _ => None,
    }
}

/// The type of a call of such a function, given the arguments that are constants.
fn type_by_constants(name: &str, types: &[DataType], constants: &[Option<&ScalarValue>]) -> Option<DataType> {
    match name {
        "round" | "trunc" => math::type_by_places(types, constants),
        "extract" | "date_part" => extract::type_by_part(name, types, constants),
        _ if name == EXACT_QUOTIENT.name => exact_quotient_type(types.first()?, constants.get(1).copied()??),
        _ => None,
    }
}

/// The scalar functions of a session in `zone`.
pub(crate) fn scalar_functions(zone: &str) -> impl Iterator<Item = Arc<ScalarUDF>> {
    let of_times = [&DATE_TRUNC, &DATE_BIN, &EXTRACT, &extract::DATE_PART, &TIMEZONE];
    let of_times = of_times.into_iter().chain([&TIME_BUCKET, &GAPFILL, &LOCF, &INTERPOLATE]);
    let of_patterns = [&REGEXP_LIKE, &MATCHED_PART, &LIKE_ESCAPE, &SIMILAR_ESCAPE];
    let others = [&COALESCE, &NULLIF, &ROUND, &bloom::MIGHT_CONTAIN, &bloom::BLOOM_FILL];
    let internal = [
        &CANONICAL,
        &NARROW_SUM,
        &CAST,
        &NUMERIC,
        &ONE_VERSION,
        &ONLY_ROW,
        &OPAQUE,
        &NEGATE,
        &INTERVAL_LENGTH,
        &dates::FROM_MICROS,
    ];
    let operators = arithmetic::OPERATORS.iter().map(|(_, function)| function).chain([&EXACT_QUOTIENT]);
    let tables = [
        &choice::EXTREMES[..],
        &calendar::FUNCTIONS,
        &dates::FUNCTIONS,
        &quoting::FUNCTIONS,
        &to_json::FUNCTIONS,
        &math::FUNCTIONS,
        &patterns::FUNCTIONS,
        &strings::FUNCTIONS,
        &templates::FUNCTIONS,
    ];
    let named = of_times.chain(of_patterns).chain(others).chain(internal).chain(operators);
    named
        .chain(tables.into_iter().flatten())
        .chain(json::functions())
        .map(|function| function.udf_in(zone))
        .chain(now::functions(zone))
        .chain(bounded::functions())
        .chain([random::random_uuid()])
        .map(Arc::new)
}

pub(crate) fn aggregate_functions() -> impl Iterator<Item = Arc<AggregateUDF>> {
    let own = aggregate::all()
        .chain([Edge::First.udf(), Edge::Last.udf()])
        .chain(moments::all())
        .chain(ordered::all())
        .chain(counters::all());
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
