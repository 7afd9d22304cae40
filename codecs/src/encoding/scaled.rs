//! Multiples of a common divisor, such as whole seconds held as microseconds.
//!
//! `base: zigzag varint, divisor: varint`, then a block of `(value - base) / divisor`.

use super::SCALED;
use crate::kernels::gcd;
use crate::wire::{self, Reader};
use crate::{BLOCK_ROWS, Mask, Result};

/// Appends `values` and returns true if their offsets from `min`, not all zero, have a common divisor.
pub(super) fn encode(values: &[i64], min: i64, max: i64, out: &mut Vec<u8>) -> bool {
    let offset = |value: i64| value.wrapping_sub(min) as u64;
    let mut divisor = offset(max);
    for &value in values.iter().step_by(values.len() / 6 + 1) {
        divisor = gcd(divisor, offset(value));
        if divisor == 1 {
            return false;
        }
    }
    let mut quotients = [0; BLOCK_ROWS];
    let quotients = &mut quotients[..values.len()];
    while divisor > 1 {
        // Multiplying by the inverse divides a multiple exactly, and sends anything else above `largest`.
        let (twos, largest) = (divisor.trailing_zeros(), u64::MAX / divisor);
        let inverse = inverse(divisor >> twos);
        let greatest = crate::vectorized!(quotients.iter_mut().zip(values).fold(0, |greatest: u64, (slot, &value)| {
            let quotient = offset(value).wrapping_mul(inverse).rotate_right(twos);
            *slot = quotient as i64;
            greatest.max(quotient)
        }));
        if greatest <= largest {
            out.push(SCALED);
            wire::put_signed(out, min);
            wire::put_unsigned(out, divisor);
            super::encode_integers(quotients, out);
            return true;
        }
        let misfit = quotients.iter().position(|&quotient| quotient as u64 > largest).unwrap_or(0);
        divisor = gcd(divisor, offset(values[misfit]));
    }
    false
}

/// The inverse of `odd` modulo 2^64, by Newton's method: each step doubles the bits that are right.
fn inverse(odd: u64) -> u64 {
    (0..5).fold(odd, |guess, _| guess.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(guess))))
}

pub(super) fn decode(reader: &mut Reader, kept: Option<&Mask>, out: &mut [i64], depth: u32) -> Result<usize> {
    let (base, divisor) = (reader.signed()?, reader.unsigned()? as i64);
    let len = super::decode_nested(reader, kept, out, depth)?;
    crate::vectorized!(for value in &mut out[..len] {
        *value = value.wrapping_mul(divisor).wrapping_add(base);
    });
    Ok(len)
}
