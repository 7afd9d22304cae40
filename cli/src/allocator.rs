//! The program's allocator, which uses huge pages, and keeps freed memory for a second so that it need not ask again.

use furldb_sql::MemoryLimit;
use mimalloc::sys::{mi_option_allow_thp, mi_option_purge_delay, mi_option_set};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Gives up both from now on, if `limit` has been lowered. Either could take the program past it.
#[allow(unsafe_code, reason = "neither the allocator's options nor `prctl` have a safe interface")]
pub fn keep_within(limit: MemoryLimit) {
    static LOWERED: std::sync::Once = std::sync::Once::new();
    if limit >= MemoryLimit::default() {
        return;
    }
    LOWERED.call_once(|| {
        for option in [mi_option_purge_delay, mi_option_allow_thp] {
            // SAFETY: this stores one aligned word, for which the old value and the new are both valid at any time.
            unsafe { mi_option_set(option, 0) };
        }
        // The allocator has already asked for huge pages throughout its first arena.
        #[cfg(target_os = "linux")]
        // SAFETY: this sets a flag of the process, and takes no pointer.
        unsafe {
            libc::prctl(libc::PR_SET_THP_DISABLE, 1usize, 0usize, 0usize, 0usize)
        };
    });
}
