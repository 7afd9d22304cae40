//! The setting `furl.widen_ranges`.

use std::ops::Range;

use furldb::plumbing::parts::{Node, Test};
use furldb::{Filter, Query, Timestamp, Value};

/// `query` with these `filters`, whose bounds on the `time` become a range that the engine widens.
pub(super) fn widened(mut query: Query, filters: &[Filter], time: &str) -> Query {
    let mut times = Timestamp::MIN.micros()..Timestamp::MAX.micros();
    let mut has_bound = false;
    let mut unseen = Vec::from_iter(filters);
    while let Some(filter) = unseen.pop() {
        match (filter.node(), bounded(filter, time)) {
            (Node::Join { all: true, parts }, _) => unseen.extend(parts),
            (_, Some(range)) => {
                times = times.start.max(range.start)..times.end.min(range.end);
                has_bound = true;
            }
            _ => query = query.filter(filter.clone()),
        }
    }
    let [start, end] = [times.start, times.end].map(Timestamp::from_micros);
    match (start > Timestamp::MIN, end < Timestamp::MAX) {
        _ if !has_bound => query,
        (true, false) => query.time_range(start..).widen_to_buckets(),
        (false, true) => query.time_range(..end).widen_to_buckets(),
        _ => query.time_range(start..end).widen_to_buckets(),
    }
}

/// The times that a filter passes, if it is one bound on the time.
fn bounded(filter: &Filter, time: &str) -> Option<Range<i64>> {
    match filter.node() {
        Node::Test(tested, test) if tested.as_column() == Some(time) => match *test {
            Test::Above { value: Value::Timestamp(at), or_equal } => {
                Some(at.saturating_add((!or_equal).into())..i64::MAX)
            }
            Test::Below { value: Value::Timestamp(at), or_equal } => Some(i64::MIN..at.saturating_add(or_equal.into())),
            _ => None,
        },
        _ => None,
    }
}
