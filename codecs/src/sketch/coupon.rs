//! Coupons: what an HLL sketch keeps of a value, as Apache DataSketches defines them.
//!
//! A value is hashed by the 128-bit x64 MurmurHash3 with seed 9001. The coupon's low 26 bits are those of the hash's
//! first half, and choose a register. Its high 6 bits are the rank: one more than the leading zeros of the second half.

/// The bits of a coupon below its rank.
pub(super) const ADDRESS_BITS: u32 = 26;
/// The greatest rank.
pub(super) const MAX_RANK: u8 = 63;

const SEED: u64 = 9001;
const C1: u64 = 0x87c3_7b91_1142_53d5;
const C2: u64 = 0x4cf5_ad43_2745_937f;

/// The coupon of a value. It is never 0.
#[inline]
pub(super) fn of(canonical: &[u8]) -> u32 {
    let (first, second) = murmur3(canonical);
    let rank = (second.leading_zeros() + 1).min(MAX_RANK.into());
    rank << ADDRESS_BITS | first as u32 & ((1 << ADDRESS_BITS) - 1)
}

/// A coupon's rank.
#[inline]
pub(super) fn rank(coupon: u32) -> u8 {
    (coupon >> ADDRESS_BITS) as u8
}

/// Raises the register that each coupon chooses to its rank. The number of registers is a power of two.
#[inline]
pub(super) fn raise(registers: &mut [u8], coupons: impl Iterator<Item = u32>) {
    let Some(mask) = registers.len().checked_sub(1) else { return };
    for coupon in coupons {
        let register = &mut registers[coupon as usize & mask];
        *register = rank(coupon).max(*register);
    }
}

#[inline]
fn murmur3(bytes: &[u8]) -> (u64, u64) {
    let scramble_first = |word: u64| word.wrapping_mul(C1).rotate_left(31).wrapping_mul(C2);
    let scramble_second = |word: u64| word.wrapping_mul(C2).rotate_left(33).wrapping_mul(C1);
    let (mut first, mut second) = (SEED, SEED);
    let (blocks, tail) = bytes.as_chunks::<16>();
    for block in blocks {
        first ^= scramble_first(padded_word(&block[..8]));
        first = first.rotate_left(27).wrapping_add(second).wrapping_mul(5).wrapping_add(0x52dc_e729);
        second ^= scramble_second(padded_word(&block[8..]));
        second = second.rotate_left(31).wrapping_add(first).wrapping_mul(5).wrapping_add(0x3849_5ab5);
    }
    let (low, high) = tail.split_at(tail.len().min(8));
    first ^= scramble_first(padded_word(low)) ^ bytes.len() as u64;
    second ^= scramble_second(padded_word(high)) ^ bytes.len() as u64;
    let cross = |first: u64, second: u64| (first.wrapping_add(second), first.wrapping_add(second).wrapping_add(second));
    let (first, second) = cross(first, second);
    cross(avalanche(first), avalanche(second))
}

/// Up to 8 bytes as a little-endian number. Overlapping loads take the place of a copy of unknown length.
#[inline]
fn padded_word(bytes: &[u8]) -> u64 {
    let length = bytes.len();
    if let (Some(low), Some(high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u64::from(u32::from_le_bytes(*low)) | u64::from(u32::from_le_bytes(*high)) << (8 * (length - 4))
    } else if length > 0 {
        let byte = |at: usize| u64::from(bytes[at]) << (8 * at);
        byte(0) | byte(length / 2) | byte(length - 1)
    } else {
        0
    }
}

#[inline]
fn avalanche(word: u64) -> u64 {
    let word = (word ^ word >> 33).wrapping_mul(0xff51_afd7_ed55_8ccd);
    let word = (word ^ word >> 33).wrapping_mul(0xc4ce_b9fe_1a85_ec53);
    word ^ word >> 33
}

/// Distinct coupons, in a table with linear probing that is about half full at most. A free slot holds 0.
#[derive(Clone, Debug, Default)]
pub(super) struct CouponSet {
    slots: Box<[u32]>,
    len: usize,
}

impl CouponSet {
    /// How many of a first batch are taken to be distinct, at most, when the table is sized.
    const MOST_PRESUMED: usize = 512;

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of_val(&*self.slots)
    }

    /// Takes coupons until they end, or until more than `limit` are held. The limit is a power of two.
    #[inline]
    pub(super) fn fill(&mut self, coupons: &mut impl ExactSizeIterator<Item = u32>, limit: usize) {
        while coupons.len() > 0 && self.len <= limit {
            if self.len >= self.slots.len() / 2 && self.slots.len() < 2 * limit {
                let wanted = 4 * self.len.max(coupons.len().min(Self::MOST_PRESUMED)).max(2);
                self.resize(wanted.next_power_of_two().min(2 * limit));
            }
            let room = if self.slots.len() < 2 * limit { self.slots.len() / 2 } else { limit + 1 } - self.len;
            // Repeats take no room, so count what was added instead of what was offered.
            let (slots, mut added) = (&mut *self.slots, 0);
            for coupon in coupons.by_ref() {
                added += usize::from(place(slots, coupon));
                if added == room {
                    break;
                }
            }
            self.len += added;
        }
    }

    fn resize(&mut self, slots: usize) {
        let held = self.to_vec();
        self.slots = vec![0; slots].into();
        for coupon in held {
            place(&mut self.slots, coupon);
        }
    }

    /// The coupons, in no particular order.
    pub(super) fn to_vec(&self) -> Vec<u32> {
        if self.len == 0 {
            return Vec::new();
        }
        // Writing every slot and advancing past the used ones avoids a branch that cannot be predicted.
        let mut coupons = vec![0; self.len + 1];
        let mut kept = 0;
        for &slot in &self.slots {
            coupons[kept] = slot;
            kept += usize::from(slot != 0);
        }
        coupons.truncate(kept);
        coupons
    }

    /// The coupons in ascending order.
    pub(super) fn sorted(&self) -> Vec<u32> {
        let mut coupons = self.to_vec();
        coupons.sort_unstable();
        coupons
    }
}

/// Puts a coupon in a table that has a free slot, and says whether it is new. 0 is never new.
#[inline]
fn place(slots: &mut [u32], coupon: u32) -> bool {
    let mask = slots.len() - 1;
    let mut at = (u64::from(coupon).wrapping_mul(C1) >> 32) as usize;
    loop {
        let slot = &mut slots[at & mask];
        let held = *slot;
        // One test covers "free" and "the same", so new coupons and repeats take the same branch.
        if held.min(held ^ coupon) == 0 {
            *slot = coupon;
            return held != coupon;
        }
        at = at.wrapping_add(1);
    }
}
