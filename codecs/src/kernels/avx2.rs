//! Kernels for AVX2. The only unsafe operations are loads and stores of whole arrays.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use fearless_simd::kernel;

use crate::Mask;

#[inline(always)]
fn vector(values: [i64; 4]) -> __m256i {
    // SAFETY: both are 32 bytes with no invalid patterns.
    unsafe { std::mem::transmute(values) }
}

kernel!(
    #[inline]
    pub(super) fn unpack(_token: Avx2, bytes: &[u8], width: u32, base: i64, out: &mut [i64]) {
        // Eight values take `width` bytes. Each half of a vector loads the 16 bytes in which a pair of them starts.
        let bit = |value: usize| value * width as usize;
        let pair_start = [0, 2, 4, 6].map(|value| bit(value) / 8);
        let fetch = |value: usize| {
            (bit(value) / 8 - pair_start[value / 2]) as i64 * 0x0101_0101_0101_0101 + 0x0706_0504_0302_0100
        };
        let plans = [0, 4].map(|first| {
            let values = [first, first + 1, first + 2, first + 3];
            (vector(values.map(fetch)), vector(values.map(|value| (bit(value) % 8) as i64)))
        });
        let low = _mm256_set1_epi64x((1 << width) - 1);
        let (mut unread, mut done) = (bytes, 0);
        for values in out.as_chunks_mut::<8>().0 {
            if unread.len() < pair_start[3] + 16 {
                break;
            }
            for (half, (fetch, shift)) in plans.into_iter().enumerate() {
                // SAFETY: 16 bytes follow the start of every pair, and `values` has eight lanes.
                unsafe {
                    let pair = |pair: usize| unread.as_ptr().add(pair_start[half * 2 + pair]).cast();
                    let shifted =
                        _mm256_srlv_epi64(_mm256_shuffle_epi8(_mm256_loadu2_m128i(pair(1), pair(0)), fetch), shift);
                    let four = _mm256_add_epi64(_mm256_and_si256(shifted, low), _mm256_set1_epi64x(base));
                    _mm256_storeu_si256(values.as_mut_ptr().add(half * 4).cast(), four);
                }
            }
            unread = &unread[width as usize..];
            done += 8;
        }
        super::unpack_portable(unread, width, base, &mut out[done..]);
    }
);

/// Builds a mask from `$fails`, which gives all ones in those of the four rows at an offset that are not in it, and
/// `$passes`, which tests one row.
macro_rules! mask_by_fours {
    ($len:expr, |$at:ident| $fails:expr, $passes:expr) => {{
        let mut mask = Mask::NONE;
        for (word_at, word) in mask.0.iter_mut().enumerate().take($len / 64) {
            let mut failed = 0u64;
            for four in 0..16 {
                let $at = word_at * 64 + four * 4;
                failed |= (_mm256_movemask_pd(_mm256_castsi256_pd($fails)) as u64) << (four * 4);
            }
            *word = !failed;
        }
        for $at in $len / 64 * 64..$len {
            mask.0[$at / 64] |= u64::from($passes) << ($at % 64);
        }
        mask
    }};
}

#[inline(always)]
fn four_at(values: &[i64], at: usize) -> __m256i {
    let four = &values[at..at + 4];
    vector([four[0], four[1], four[2], four[3]])
}

kernel!(
    #[inline]
    pub(super) fn between(_token: Avx2, values: &[i64], low: i64, span: u64) -> Mask {
        // There is only a signed comparison, so both sides move down by 2^63.
        let (shift, most) = (_mm256_set1_epi64x(low ^ i64::MIN), _mm256_set1_epi64x(span as i64 ^ i64::MIN));
        mask_by_fours!(
            values.len(),
            |at| _mm256_cmpgt_epi64(_mm256_sub_epi64(four_at(values, at), shift), most),
            values[at].wrapping_sub(low) as u64 <= span
        )
    }
);

kernel!(
    #[inline]
    pub(super) fn differing(_token: Avx2, left: &[i64], right: &[i64]) -> Mask {
        mask_by_fours!(
            left.len(),
            |at| _mm256_cmpeq_epi64(four_at(left, at), four_at(right, at)),
            left[at] != right[at]
        )
    }
);

kernel!(
    #[inline]
    pub(super) fn greater(_token: Avx2, left: &[i64], right: &[i64]) -> Mask {
        let at_most = mask_by_fours!(
            left.len(),
            |at| _mm256_cmpgt_epi64(four_at(left, at), four_at(right, at)),
            left[at] <= right[at]
        );
        Mask::first(left.len()) - at_most
    }
);

kernel!(
    #[inline]
    pub(super) fn among(_token: Avx2, rows: &Mask, kept: &Mask) -> Mask {
        rows.among_by(kept, |word, kept| _pext_u64(word, kept))
    }
);

kernel!(
    #[inline]
    pub(super) fn prefetch(_token: Avx2, bytes: &[u8]) {
        bytes.iter().step_by(64).for_each(|line| _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(line).cast()));
    }
);
