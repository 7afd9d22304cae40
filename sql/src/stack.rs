//! Room to plan deep statements in. DataFusion guards most of its recursion, but not the cloning or printing of a tree.

use std::pin::pin;

/// Trees no deeper than this fit any thread's stack, and are spared the cost of mapping another.
const SHALLOW: usize = 32;
/// Enough for any statement within the [limits](crate::limits), in an unoptimised build. Few pages are ever touched.
const BYTES: usize = 64 << 20;

/// Runs `work`, which walks trees that are at most `depth` deep.
pub(crate) async fn for_depth<T>(depth: usize, work: impl Future<Output = T>) -> T {
    let (mut work, needed) = (pin!(work), if depth > SHALLOW { BYTES / 2 } else { 0 });
    std::future::poll_fn(|context| stacker::maybe_grow(needed, BYTES, || work.as_mut().poll(context))).await
}
