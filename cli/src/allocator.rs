//! The program's allocator, which uses huge pages, and keeps freed memory for a second so that it need not ask again.

use std::sync::Once;

use furldb_sql::MemoryLimit;
use mimalloc::sys::{mi_option_allow_thp, mi_option_purge_delay, mi_option_set, mi_option_t};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Gives up both from now on, if `limit` has been lowered. Either could take the program past it.
pub fn keep_within(limit: MemoryLimit) {
    static LOWERED: Once = Once::new();
    if limit < MemoryLimit::default() {
        LOWERED.call_once(|| turn_off(mi_option_purge_delay));
        give_up_huge_pages();
    }
}

/// Gives up huge pages if so many growing `buffers`, each with half of one unused, would waste a quarter of `budget`.
pub fn fit_buffers(buffers: usize, budget: usize) {
    if buffers * HUGE_PAGE_BYTES / 2 > budget / 4 {
        give_up_huge_pages();
    }
}

#[allow(unsafe_code, reason = "`prctl` has no safe interface")]
fn give_up_huge_pages() {
    static GIVEN_UP: Once = Once::new();
    GIVEN_UP.call_once(|| {
        turn_off(mi_option_allow_thp);
        // The allocator has already asked for huge pages throughout its first arena.
        #[cfg(target_os = "linux")]
        // SAFETY: this sets a flag of the process, and takes no pointer.
        unsafe {
            libc::prctl(libc::PR_SET_THP_DISABLE, 1usize, 0usize, 0usize, 0usize)
        };
    });
}

#[allow(unsafe_code, reason = "the allocator's options have no safe interface")]
fn turn_off(option: mi_option_t) {
    // SAFETY: this stores one aligned word, for which the old value and the new are both valid at any time.
    unsafe { mi_option_set(option, 0) };
}
