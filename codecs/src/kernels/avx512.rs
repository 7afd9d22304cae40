//! Kernels for AVX-512 with VBMI. The only unsafe operations are loads and stores inside slices.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use fearless_simd::kernel;

use crate::Mask;

/// The mask of the first `len` of eight lanes.
#[inline(always)]
fn first_lanes(len: usize) -> u8 {
    ((1u32 << len.min(8)) - 1) as u8
}

/// Builds a mask from `$test`, which is given the offset of eight rows and the lanes that exist there.
macro_rules! mask_by_eights {
    ($len:expr, |$at:ident, $lanes:ident| $test:expr) => {{
        let len = $len.min(crate::BLOCK_ROWS);
        let mut bytes = [0u8; crate::BLOCK_ROWS / 8];
        for (eighth, byte) in bytes[..len / 8].iter_mut().enumerate() {
            let ($at, $lanes) = (eighth * 8, u8::MAX);
            *byte = $test;
        }
        if len % 8 != 0 {
            let ($at, $lanes) = (len / 8 * 8, first_lanes(len % 8));
            bytes[len / 8] = $test & $lanes;
        }
        let words = bytes.as_chunks().0;
        Mask(std::array::from_fn(|word| u64::from_le_bytes(words[word])))
    }};
}

kernel!(
    #[inline]
    pub(super) fn unpack(_token: Avx512, bytes: &[u8], width: u32, base: i64, out: &mut [i64]) {
        // Eight values take `width` bytes. Each lane fetches the eight bytes in which its value starts.
        let bit = _mm512_mul_epu32(_mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7), _mm512_set1_epi64(width.into()));
        let first_byte = _mm512_multishift_epi64_epi8(_mm512_set1_epi8(3), bit);
        let fetch = _mm512_add_epi8(first_byte, _mm512_set1_epi64(0x0706_0504_0302_0100));
        let shift = _mm512_and_si512(bit, _mm512_set1_epi64(7));
        let low = (1u64 << width) - 1;
        let eight = |packed: &[u8]| {
            // SAFETY: `packed` has `width` bytes, and the mask loads no more.
            let packed = unsafe { _mm512_maskz_loadu_epi8(low, packed.as_ptr().cast()) };
            let shifted = _mm512_srlv_epi64(_mm512_permutexvar_epi8(fetch, packed), shift);
            _mm512_add_epi64(_mm512_and_si512(shifted, _mm512_set1_epi64(low as i64)), _mm512_set1_epi64(base))
        };
        let width = width as usize;
        let (whole, rest) = out.as_chunks_mut::<8>();
        let mut unread = bytes;
        for values in whole {
            let packed;
            (packed, unread) = unread.split_at(width);
            // SAFETY: `values` has eight lanes.
            unsafe { _mm512_storeu_epi64(values.as_mut_ptr(), eight(packed)) };
        }
        if !rest.is_empty() {
            // SAFETY: the mask stores only the lanes that `rest` has.
            unsafe { _mm512_mask_storeu_epi64(rest.as_mut_ptr(), first_lanes(rest.len()), eight(&unread[..width])) };
        }
    }
);

kernel!(
    #[inline]
    pub(super) fn prefix_sum(_token: Avx512, values: &mut [i64]) {
        // Each step adds the sums of a window twice as long, which reach back into the eight values before. No step
        // but the last waits for the round before it.
        let zero = _mm512_setzero_si512();
        let (mut ones, mut twos, mut fours, mut totals) = (zero, zero, zero, zero);
        let (whole, rest) = values.as_chunks_mut::<8>();
        for chunk in whole.iter_mut() {
            // SAFETY: `chunk` has eight lanes.
            let one = unsafe { _mm512_loadu_epi64(chunk.as_ptr()) };
            let two = _mm512_add_epi64(one, _mm512_alignr_epi64::<7>(one, ones));
            let four = _mm512_add_epi64(two, _mm512_alignr_epi64::<6>(two, twos));
            totals = _mm512_add_epi64(totals, _mm512_add_epi64(four, _mm512_alignr_epi64::<4>(four, fours)));
            (ones, twos, fours) = (one, two, four);
            // SAFETY: as above.
            unsafe { _mm512_storeu_epi64(chunk.as_mut_ptr(), totals) };
        }
        super::prefix_sum_portable(whole.last().map_or(0, |chunk| chunk[7]), rest);
    }
);

kernel!(
    #[inline]
    pub(super) fn between(_token: Avx512, values: &[i64], low: i64, span: u64) -> Mask {
        let (low, span) = (_mm512_set1_epi64(low), _mm512_set1_epi64(span as i64));
        mask_by_eights!(values.len(), |at, lanes| {
            // SAFETY: `lanes` names only rows that `values` has.
            let eight = unsafe { _mm512_maskz_loadu_epi64(lanes, values.as_ptr().add(at)) };
            _mm512_cmple_epu64_mask(_mm512_sub_epi64(eight, low), span)
        })
    }
);

/// The rows of two slices for which an intrinsic that compares them holds.
macro_rules! mask_of_pairs {
    ($left:ident, $right:ident, $compare:ident) => {
        mask_by_eights!($left.len().min($right.len()), |at, lanes| {
            // SAFETY: `lanes` names only rows that both slices have.
            let left = unsafe { _mm512_maskz_loadu_epi64(lanes, $left.as_ptr().add(at)) };
            // SAFETY: as above.
            let right = unsafe { _mm512_maskz_loadu_epi64(lanes, $right.as_ptr().add(at)) };
            $compare(left, right)
        })
    };
}

kernel!(
    #[inline]
    pub(super) fn differing(_token: Avx512, left: &[i64], right: &[i64]) -> Mask {
        mask_of_pairs!(left, right, _mm512_cmpneq_epi64_mask)
    }
);

kernel!(
    #[inline]
    pub(super) fn greater(_token: Avx512, left: &[i64], right: &[i64]) -> Mask {
        mask_of_pairs!(left, right, _mm512_cmpgt_epi64_mask)
    }
);

kernel!(
    #[inline]
    pub(super) fn compress(_token: Avx512, values: &mut [i64], kept: &Mask) -> usize {
        assert!(kept.end() <= values.len());
        let (whole, start) = (values.len() / 64, values.as_mut_ptr());
        let mut len = 0;
        for (word_at, &word) in kept.0.iter().enumerate() {
            if word_at < whole && word.count_ones() > 3 {
                for (eighth, lanes) in word.to_le_bytes().into_iter().enumerate() {
                    // SAFETY: these 64 rows exist, and `len` is never past the eight being read.
                    unsafe {
                        let eight = _mm512_loadu_epi64(start.add(word_at * 64 + eighth * 8));
                        _mm512_storeu_epi64(start.add(len), _mm512_maskz_compress_epi64(lanes, eight));
                    }
                    len += lanes.count_ones() as usize;
                }
                continue;
            }
            let mut rest = word;
            while rest != 0 {
                // SAFETY: the assertion shows that the row exists, and `len` is never past it.
                unsafe { *start.add(len) = *start.add(word_at * 64 + rest.trailing_zeros() as usize) };
                len += 1;
                rest &= rest - 1;
            }
        }
        len
    }
);

kernel!(
    #[inline]
    pub(super) fn expand(_token: Avx512, values: &mut [i64], places: &Mask, filler: i64) {
        assert!(places.end() <= values.len());
        let (mut unplaced, start) = (places.count(), values.as_mut_ptr());
        let (filler, bytes) = (_mm512_set1_epi64(filler), places.0.map(u64::to_le_bytes));
        let (whole, rest) = (values.len() / 8, values.len() % 8);
        if rest > 0 {
            let lanes = bytes.as_flattened()[whole];
            unplaced -= lanes.count_ones() as usize;
            // SAFETY: only as many values are loaded as there are places, and the store stops at the end of `values`.
            unsafe {
                let packed = _mm512_maskz_loadu_epi64(first_lanes(lanes.count_ones() as usize), start.add(unplaced));
                _mm512_mask_storeu_epi64(
                    start.add(whole * 8),
                    first_lanes(rest),
                    _mm512_mask_expand_epi64(filler, lanes, packed),
                );
            }
        }
        for (eighth, &lanes) in bytes.as_flattened()[..whole].iter().enumerate().rev() {
            unplaced -= lanes.count_ones() as usize;
            // SAFETY: these eight rows exist, and `unplaced`, which counts the places before them, is not past them.
            unsafe {
                let packed = _mm512_loadu_epi64(start.add(unplaced));
                _mm512_storeu_epi64(start.add(eighth * 8), _mm512_mask_expand_epi64(filler, lanes, packed));
            }
        }
    }
);
