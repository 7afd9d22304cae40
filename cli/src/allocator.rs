//! The program's allocator, which keeps freed memory for a second so that it need not ask the system again.

use furldb_sql::MemoryLimit;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Has freed memory go back at once from now on, if `limit` has been lowered. What is kept could otherwise exceed it.
#[allow(unsafe_code, reason = "the allocator's options have no safe interface")]
pub fn keep_within(limit: MemoryLimit) {
    static LOWERED: std::sync::Once = std::sync::Once::new();
    if limit < MemoryLimit::default() {
        // SAFETY: this stores one aligned word, for which the old value and the new are both valid at any time.
        LOWERED.call_once(|| unsafe { mimalloc::sys::mi_option_set(mimalloc::sys::mi_option_purge_delay, 0) });
    }
}
