//! Room to plan deep statements in. DataFusion guards most of its recursion, but not the cloning or printing of a tree.

use std::pin::pin;

/// Trees no deeper than this fit any thread's stack, and are spared the cost of mapping another.
pub(crate) const SHALLOW: usize = 32;
/// Enough for any statement within the [limits](crate::limits), in an unoptimised build. Few pages are ever touched.
const BYTES: usize = 64 << 20;

/// Runs `work`, which walks trees that are at most `depth` deep.
pub(crate) async fn for_depth<T>(depth: usize, work: impl Future<Output = T>) -> T {
    let (mut work, needed) = (pin!(work), if depth > SHALLOW { BYTES / 2 } else { 0 });
    std::future::poll_fn(|context| stacker::maybe_grow(needed, BYTES, || work.as_mut().poll(context))).await
}

/// Runs one level of a recursion over a plan, with room for the deepest expression.
pub(crate) fn with_room<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(1 << 20, BYTES, level)
}
