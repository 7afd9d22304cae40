//! The inner loops, with vector instructions chosen at run time.
//!
//! Loops that the compiler vectorises well are written once, inside [`vectorized!`](crate::vectorized). The few that
//! it does not have a portable form here and hand-written forms for x86-64.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;

pub use fearless_simd::{Level, dispatch};

use crate::Mask;

/// Evaluates an expression compiled for the best instruction set of this processor. `return` and `?` cannot leave
/// it, and functions that it calls gain only if they are `#[inline(always)]`.
#[macro_export]
macro_rules! vectorized {
    ($body:expr) => {
        $crate::kernels::dispatch!($crate::kernels::Level::new(), _simd => $body)
    };
}

/// Returns from the calling method with the hand-written form of a kernel, where the processor has one.
macro_rules! prefer {
    ($self:ident, $($module:ident . $token:ident),+ => $call:ident $arguments:tt) => {
        $(
            #[cfg(target_arch = "x86_64")]
            if let Some(token) = $self.0.$token() {
                return prefer!(@call $module, $call, token, $arguments);
            }
        )+
    };
    (@call $module:ident, $call:ident, $token:ident, ($($argument:expr),*)) => {
        $module::$call($token, $($argument),*)
    };
}

/// The widest packed value but 64 bits: it can be read with one unaligned 8-byte load.
const WIDEST_PACKED: u32 = 56;

/// The bits that [`pack`] needs for offsets up to `span`.
#[inline]
pub fn width_of(span: u64) -> u32 {
    match u64::BITS - span.leading_zeros() {
        bits if bits > WIDEST_PACKED => 64,
        bits => bits,
    }
}

/// Whether [`width_of`] can return `width`.
#[inline]
pub fn is_width(width: u32) -> bool {
    width <= WIDEST_PACKED || width == 64
}

/// The bytes that `len` packed values take. They are padded to a multiple of eight values.
#[inline]
pub fn packed_len(len: usize, width: u32) -> usize {
    len.div_ceil(8) * width as usize
}

/// Appends the low `width` bits of each `value - base`, least significant bit first.
pub fn pack(values: &[i64], width: u32, base: i64, out: &mut Vec<u8>) {
    if width == 0 {
        return;
    }
    let (start, len) = (out.len(), packed_len(values.len(), width));
    out.resize(start + len + 8, 0);
    let bytes = &mut out[start..];
    if width == 64 {
        for (slot, value) in bytes.as_chunks_mut().0.iter_mut().zip(values) {
            *slot = value.wrapping_sub(base).to_le_bytes();
        }
    } else {
        // Narrow values are joined first, so that the serial part runs once for several of them.
        match width {
            ..=7 => pack_joined::<8>(values, width, base, bytes),
            8..=14 => pack_joined::<4>(values, width, base, bytes),
            15..=28 => pack_joined::<2>(values, width, base, bytes),
            _ => pack_joined::<1>(values, width, base, bytes),
        }
    }
    out.truncate(start + len);
}

#[inline(always)]
fn pack_joined<const N: usize>(values: &[i64], width: u32, base: i64, bytes: &mut [u8]) {
    let low = (1u64 << width) - 1;
    let (mut pending, mut bits, mut at) = (0u64, 0u32, 0usize);
    let (whole, rest) = values.as_chunks::<N>();
    let last = (!rest.is_empty()).then(|| std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(base)));
    crate::vectorized!(for chunk in whole.iter().chain(&last) {
        let joined =
            chunk.iter().rev().fold(0, |joined, value| joined << width | value.wrapping_sub(base) as u64 & low);
        pending |= joined << bits;
        bytes[at..at + 8].copy_from_slice(&pending.to_le_bytes());
        bits += width * N as u32;
        at += (bits / 8) as usize;
        pending >>= bits & !7;
        bits &= 7;
    });
}

/// The greatest common divisor.
#[inline]
pub fn gcd(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

/// The least and greatest of `values`; zeros for none.
#[inline]
pub fn bounds(values: &[i64]) -> (i64, i64) {
    crate::vectorized!(bounds_inline(values))
}

#[inline(always)]
pub(crate) fn bounds_inline(values: &[i64]) -> (i64, i64) {
    let first = values.first().copied().unwrap_or(0);
    values.iter().fold((first, first), |(min, max), &value| (min.min(value), max.max(value)))
}

/// The hand-written kernels of one instruction set. All sets give the same results.
#[derive(Clone, Copy, Debug)]
pub struct Kernels(#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))] Level);

impl Kernels {
    /// The fastest that this processor runs.
    #[inline]
    pub fn best() -> Self {
        Self(Level::new())
    }

    /// Every set that this processor runs, the portable one first.
    pub fn all() -> Vec<Self> {
        let mut all = vec![Self(Level::baseline())];
        #[cfg(target_arch = "x86_64")]
        all.extend(Level::new().as_avx2().map(|token| Self(Level::Avx2(token))));
        all.push(Self::best());
        all
    }

    /// The reverse of [`pack`].
    ///
    /// # Panics
    /// If `width` is no [`is_width`], or `bytes` is shorter than [`packed_len`].
    #[inline]
    pub fn unpack(self, bytes: &[u8], width: u32, base: i64, out: &mut [i64]) {
        assert!(is_width(width) && bytes.len() >= packed_len(out.len(), width));
        match width {
            0 => crate::vectorized!(out.fill(base)),
            64 => crate::vectorized!(for (value, word) in out.iter_mut().zip(bytes.as_chunks().0) {
                *value = i64::from_le_bytes(*word).wrapping_add(base);
            }),
            _ => {
                prefer!(self, avx512.as_avx512, avx2.as_avx2 => unpack(bytes, width, base, out));
                unpack_portable(bytes, width, base, out);
            }
        }
    }

    /// Replaces each value by the wrapping sum of it and those before it.
    #[inline]
    pub fn prefix_sum(self, values: &mut [i64]) {
        prefer!(self, avx512.as_avx512 => prefix_sum(values));
        prefix_sum_portable(0, values);
    }

    /// The rows whose value is in `low..=high`, which must not be empty.
    #[inline]
    pub fn between(self, values: &[i64], low: i64, high: i64) -> Mask {
        let span = high.wrapping_sub(low) as u64;
        prefer!(self, avx512.as_avx512, avx2.as_avx2 => between(values, low, span));
        Mask::of(values, |value| value.wrapping_sub(low) as u64 <= span)
    }

    /// The rows whose value differs from the next row's, and the last row: where runs end.
    #[inline]
    pub fn run_ends(self, values: &[i64]) -> Mask {
        let Some(last) = values.len().checked_sub(1) else { return Mask::NONE };
        let mut ends = self.differing(&values[..last], &values[1..]);
        ends.set(last);
        ends
    }

    /// The rows at which two slices of one length differ.
    #[inline]
    pub fn differing(self, left: &[i64], right: &[i64]) -> Mask {
        prefer!(self, avx512.as_avx512, avx2.as_avx2 => differing(left, right));
        let mut right = right.iter();
        Mask::of(left, |value| right.next() != Some(&value))
    }

    /// The rows at which `left` is greater than `right`, which has the same length.
    #[inline]
    pub fn greater(self, left: &[i64], right: &[i64]) -> Mask {
        prefer!(self, avx512.as_avx512, avx2.as_avx2 => greater(left, right));
        let mut right = right.iter();
        Mask::of(left, |value| right.next().is_some_and(|&other| value > other))
    }

    /// Moves the rows of `kept`, which must all exist, to the front. Returns how many they are.
    #[inline]
    pub fn compress(self, values: &mut [i64], kept: &Mask) -> usize {
        prefer!(self, avx512.as_avx512 => compress(values, kept));
        let mut len = 0;
        kept.for_each(|row| {
            values[len] = values[row];
            len += 1;
        });
        len
    }

    /// The reverse of [`Self::compress`]: spreads the front of `values` over the rows of `places`, which must all
    /// exist, and gives the other rows `filler`.
    #[inline]
    pub fn expand(self, values: &mut [i64], places: &Mask, filler: i64) {
        prefer!(self, avx512.as_avx512 => expand(values, places, filler));
        let mut unplaced = places.count();
        for row in (0..values.len()).rev() {
            unplaced -= usize::from(places.get(row));
            values[row] = if places.get(row) { values[unplaced] } else { filler };
        }
    }

    /// Asks for `bytes` to be brought into the cache, where the processor takes such hints.
    #[inline]
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub(crate) fn prefetch(self, bytes: &[u8]) {
        prefer!(self, avx2.as_avx2 => prefetch(bytes));
    }

    /// See [`Mask::among`].
    #[inline]
    pub fn among(self, rows: &Mask, kept: &Mask) -> Mask {
        prefer!(self, avx2.as_avx2 => among(rows, kept));
        rows.among_by(kept, |word, kept| {
            let (mut rest, mut out) = (kept, 0);
            for place in 0..kept.count_ones() {
                out |= (word >> rest.trailing_zeros() & 1) << place;
                rest &= rest - 1;
            }
            out
        })
    }
}

fn unpack_portable(bytes: &[u8], width: u32, base: i64, out: &mut [i64]) {
    let low = (1u64 << width) - 1;
    for (row, value) in out.iter_mut().enumerate() {
        let bit = row * width as usize;
        let rest = &bytes[bit / 8..];
        let word = rest.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; 8];
            padded[..rest.len()].copy_from_slice(rest);
            padded
        });
        *value = base.wrapping_add((u64::from_le_bytes(word) >> (bit % 8) & low) as i64);
    }
}

#[inline(always)]
fn prefix_sum_portable(mut total: i64, values: &mut [i64]) {
    for value in values {
        total = total.wrapping_add(*value);
        *value = total;
    }
}
