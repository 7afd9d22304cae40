//! Finds the end of a field. Most are so short that a call into `memchr` costs more than the search.

/// The position of the first byte at or after `from` that is among `wanted`, eight bytes at a time.
#[inline(always)]
pub fn first_of<const N: usize>(text: &[u8], mut from: usize, wanted: [u8; N]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    while let Some(&word) = text.get(from..)?.first_chunk() {
        let word = u64::from_le_bytes(word);
        // Subtracting one borrows from the top bit only at a zero byte or above one, so the lowest mark is exact.
        let zeros = |difference: u64| difference.wrapping_sub(ONES) & !difference;
        let marks = wanted.iter().fold(0, |marks, &byte| marks | zeros(word ^ (ONES * u64::from(byte)))) & (ONES << 7);
        if marks != 0 {
            return Some(from + marks.trailing_zeros() as usize / 8);
        }
        from += 8;
    }
    text[from..].iter().position(|byte| wanted.contains(byte)).map(|at| from + at)
}
