//! Packs several columns into words that sort as their rows do. Sorting, merging and grouping all use these.

use furldb_codecs::kernels::Kernels;
use furldb_codecs::{BLOCK_ROWS, Column, Mask, vectorized};

/// One word of the keys of a block's rows. Words compare as unsigned numbers.
pub(crate) type WordBlock = [i64; BLOCK_ROWS];

/// Which way a column sorts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Direction {
    /// Greatest first.
    pub descending: bool,
    /// Nulls after all values, not before them.
    pub nulls_last: bool,
}

/// The codes that a column can have.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct KeyRange {
    /// `None` if every row is null.
    pub bounds: Option<(i64, i64)>,
    pub nullable: bool,
}

impl KeyRange {
    pub fn of(column: &Column) -> Self {
        Self { bounds: column.bounds(), nullable: column.has_nulls() }
    }

    pub fn union(self, other: Self) -> Self {
        let bounds = self.bounds.into_iter().chain(other.bounds).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        Self { bounds, nullable: self.nullable || other.nullable }
    }
}

/// One digit of a mixed-radix number: `(code ^ flip) - origin`, or `null` for a null row.
#[derive(Clone, Copy)]
struct Digit {
    key: usize,
    radix: u128,
    origin: i64,
    flip: i64,
    /// All ones, or none in the digit that only tells nulls from values for a key that needs all 64 bits.
    value_bits: i64,
    null: Option<i64>,
}

/// Packs keys into as few words as their ranges allow.
#[derive(Clone)]
pub(crate) struct KeyPacker {
    ranges: Vec<KeyRange>,
    /// The digits of each word, most significant first. There is always a word.
    words: Vec<Vec<Digit>>,
}

impl KeyPacker {
    pub fn ascending(ranges: impl IntoIterator<Item = KeyRange>) -> Self {
        Self::new(ranges.into_iter().map(|range| (range, Direction::default())))
    }

    pub fn new(keys: impl IntoIterator<Item = (KeyRange, Direction)>) -> Self {
        let mut packer = Self { ranges: Vec::new(), words: vec![Vec::new()] };
        for (key, (range, direction)) in keys.into_iter().enumerate() {
            packer.ranges.push(range);
            let Some((min, max)) = range.bounds else { continue };
            let (flip, origin) = if direction.descending { (-1, !max) } else { (0, min) };
            let radix = u128::from(max.abs_diff(min)) + 1;
            let value = Digit { key, radix, origin, flip, value_bits: -1, null: None };
            let with_null = |digit: Digit| match direction.nulls_last {
                true => Digit { radix: digit.radix + 1, null: Some(digit.radix as i64), ..digit },
                false => Digit { radix: digit.radix + 1, null: Some(0), origin: digit.origin.wrapping_sub(1), ..digit },
            };
            match range.nullable {
                false => packer.push(value),
                true if radix < 1 << 64 => packer.push(with_null(value)),
                true => {
                    packer.push(with_null(Digit { radix: 1, origin: 0, value_bits: 0, ..value }));
                    packer.push(value);
                }
            }
        }
        packer
    }

    fn push(&mut self, digit: Digit) {
        let fits = |word: &&mut Vec<Digit>| radix_of(word).saturating_mul(digit.radix) <= 1 << 64;
        match self.words.last_mut().filter(fits) {
            _ if digit.radix == 1 => {}
            Some(word) => word.push(digit),
            None => self.words.push(vec![digit]),
        }
    }

    /// The same order with each digit in bits of its own, which unpack by shifts, unless that takes more words.
    pub fn aligned(self) -> Self {
        let mut aligned = Self { ranges: self.ranges.clone(), words: vec![Vec::new()] };
        for &digit in self.words.iter().flatten() {
            aligned.push(Digit { radix: digit.radix.next_power_of_two(), ..digit });
        }
        if aligned.words() == self.words() { aligned } else { self }
    }

    /// The words of one key.
    pub fn words(&self) -> usize {
        self.words.len()
    }

    /// How many different keys there can be, if each is one word.
    pub fn key_space(&self) -> Option<u128> {
        if let [word] = &self.words[..] { Some(radix_of(word)) } else { None }
    }

    /// Room for the words of a block.
    pub fn blocks(&self) -> Vec<WordBlock> {
        vec![[0; BLOCK_ROWS]; self.words()]
    }

    /// Packs the first `rows` of a block. `key` gives the codes and valid rows of each key.
    #[inline]
    pub fn pack<'a>(&self, rows: usize, key: impl Fn(usize) -> (&'a [i64], Option<Mask>), out: &mut [WordBlock]) {
        for (digits, out) in self.words.iter().zip(out) {
            let out = &mut out[..rows];
            if digits.is_empty() {
                out.fill(0);
            }
            for (place, digit) in digits.iter().enumerate() {
                let (codes, valid) = key(digit.key);
                let Digit { origin, flip, value_bits, .. } = *digit;
                let radix = if place == 0 { 0 } else { digit.radix as i64 };
                let value = move |code: i64| ((code ^ flip) & value_bits).wrapping_sub(origin);
                vectorized!(for (word, &code) in out.iter_mut().zip(codes) {
                    *word = word.wrapping_mul(radix).wrapping_add(value(code));
                });
                if let Some(valid) = valid {
                    (Mask::first(rows) - valid).for_each(|row| {
                        out[row] = out[row].wrapping_sub(value(codes[row])).wrapping_add(digit.null.unwrap_or(0));
                    });
                }
            }
        }
    }

    /// An empty column for each key.
    pub fn columns(&self) -> Vec<Column> {
        vec![Column::default(); self.ranges.len()]
    }

    /// Adds keys to their `columns`. `word` gives one word of every key.
    pub fn unpack<'a>(&self, word: impl Fn(usize) -> &'a [u64], columns: &mut [Column]) {
        let count = word(0).len();
        let rows = columns.first().map_or(0, Column::rows) + count;
        for (column, range) in columns.iter_mut().zip(&self.ranges) {
            match range.bounds {
                Some((min, _)) => column.codes.resize(rows, min),
                None => column.push_nulls(count),
            }
        }
        for (at, digits) in self.words.iter().enumerate() {
            let mut below = 1;
            for digit in digits.iter().rev() {
                let (column, radix) = (&mut columns[digit.key], digit.radix);
                if (radix * below).is_power_of_two() {
                    let (shift, mask) = (below.ilog2(), (radix - 1) as u64);
                    digit.unpack(word(at), column, move |word| word >> shift & mask);
                } else if radix_of(digits) <= 1 << 31 {
                    let (above, rest) = (divider(radix * below), divider(below));
                    digit.unpack(word(at), column, move |word| {
                        rest(word).wrapping_sub(above(word).wrapping_mul(radix as u64))
                    });
                } else {
                    digit.unpack(word(at), column, move |word| word / below as u64 % radix as u64);
                }
                below *= radix;
            }
        }
    }
}

impl Digit {
    /// Sets the last rows of `column` from `words`, out of which `read` takes this digit.
    #[inline]
    fn unpack(self, words: &[u64], column: &mut Column, read: impl Fn(u64) -> u64 + Copy) {
        let start = column.rows() - words.len();
        if self.value_bits != 0 {
            vectorized!(for (code, &word) in column.codes[start..].iter_mut().zip(words) {
                *code = (read(word) as i64).wrapping_add(self.origin) ^ self.flip;
            });
        }
        if let Some(null) = self.null {
            (start..)
                .zip(words)
                .filter(|&(_, &word)| read(word) == null as u64)
                .for_each(|(row, _)| column.set_null(row));
        }
    }
}

/// Divides numbers below 2^31 by a `divisor` of at most that. It multiplies, which vectorises where division does not.
fn divider(divisor: u128) -> impl Fn(u64) -> u64 + Copy {
    let shift = 31 + divisor.next_power_of_two().ilog2();
    let factor = (1u128 << shift).div_ceil(divisor) as u64;
    move |number| number.wrapping_mul(factor) >> shift
}

fn radix_of(digits: &[Digit]) -> u128 {
    digits.iter().map(|digit| digit.radix).product()
}

/// The numbers of the first `limit` keys in their order, given each of their `words`. Equal keys keep theirs.
pub(crate) fn sorted_keys(words: &[Vec<u64>], limit: usize) -> Vec<u32> {
    let rest = |key: u32| words[1..].iter().map(move |word| word[key as usize]);
    let order = |left: &(u64, u32), right: &(u64, u32)| {
        left.0.cmp(&right.0).then_with(|| rest(left.1).cmp(rest(right.1)).then(left.1.cmp(&right.1)))
    };
    let mut best: Vec<_> = words[0].iter().copied().zip(0..).collect();
    if limit < best.len() {
        best.select_nth_unstable_by(limit, order);
        best.truncate(limit);
    }
    if words.len() == 1 {
        best.sort_unstable()
    } else {
        best.sort_unstable_by(order)
    }
    best.iter().map(|&(_, key)| key).collect()
}

/// The first `limit` of `rows` in the order of `keys`. Ties keep their order.
pub fn sorted_rows(keys: &[(&Column, Direction)], rows: usize, limit: usize) -> Vec<u32> {
    let packer = KeyPacker::new(keys.iter().map(|&(column, direction)| (KeyRange::of(column), direction)));
    let (mut blocks, mut words) = (packer.blocks(), vec![Vec::new(); packer.words()]);
    // Once `limit` rows have a first word of at most `bar`, no row above it can be among the first.
    let (mut candidates, mut bar, mut lower_at) = (Vec::new(), u64::MAX, limit.saturating_add(1));
    for start in (0..rows).step_by(BLOCK_ROWS) {
        let len = (rows - start).min(BLOCK_ROWS);
        packer.pack(len, |key| keys[key].0.block(start / BLOCK_ROWS), &mut blocks);
        let kept = vectorized!(Mask::of(&blocks[0][..len], |word| word as u64 <= bar));
        kept.for_each(|row| candidates.push((start + row) as u32));
        for (word, block) in words.iter_mut().zip(&mut blocks) {
            let len = Kernels::best().compress(&mut block[..len], &kept);
            word.extend(block[..len].iter().map(|&word| word as u64));
        }
        if candidates.len() >= lower_at && start + len < rows {
            (bar, lower_at) = (*words[0].clone().select_nth_unstable(limit).1, 2 * candidates.len());
        }
    }
    sorted_keys(&words, limit).into_iter().map(|at| candidates[at as usize]).collect()
}
