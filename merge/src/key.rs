//! Packs several columns into words that sort as their rows do. Sorting, merging and grouping all use these.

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

    /// The columns of `count` keys. `word` gives one word of one key.
    pub fn unpack(&self, count: usize, word: impl Fn(usize, usize) -> u64) -> Vec<Column> {
        let constant = |range: &KeyRange| match range.bounds {
            Some((min, _)) => Column::from(vec![min; count]),
            None => Column::of_nulls(count),
        };
        let mut columns: Vec<_> = self.ranges.iter().map(constant).collect();
        for (at, digits) in self.words.iter().enumerate() {
            let mut rests: Vec<u64> = (0..count).map(|key| word(key, at)).collect();
            for (place, digit) in digits.iter().enumerate().rev() {
                let column = &mut columns[digit.key];
                for (row, rest) in rests.iter_mut().enumerate() {
                    let mut value = *rest as i64;
                    if place > 0 {
                        (value, *rest) = ((*rest % digit.radix as u64) as i64, *rest / digit.radix as u64);
                    }
                    if Some(value) == digit.null {
                        column.set_null(row);
                    } else if digit.value_bits != 0 {
                        column.codes[row] = value.wrapping_add(digit.origin) ^ digit.flip;
                    }
                }
            }
        }
        columns
    }
}

fn radix_of(digits: &[Digit]) -> u128 {
    digits.iter().map(|digit| digit.radix).product()
}

/// The numbers of the first `limit` of `count` keys, in the keys' order. Equal keys keep theirs.
pub(crate) fn sorted_keys(count: usize, words: usize, limit: usize, word: impl Fn(usize, usize) -> u64) -> Vec<u32> {
    let rest = |key: u32| (1..words).map(move |at| (key as usize, at)).map(|(key, at)| word(key, at));
    let order = |left: &(u64, u32), right: &(u64, u32)| {
        left.0.cmp(&right.0).then_with(|| rest(left.1).cmp(rest(right.1)).then(left.1.cmp(&right.1)))
    };
    // Only keys below the last of the best so far are kept, and these are thinned whenever they have doubled.
    let (mut best, mut bar) = (Vec::with_capacity(count.min(limit.saturating_mul(2))), None);
    let most = limit.saturating_mul(2).max(limit.saturating_add(64));
    for key in 0..count {
        let entry = (word(key, 0), key as u32);
        if bar.is_none_or(|bar| order(&entry, &bar).is_lt()) {
            best.push(entry);
            if best.len() == most {
                bar = Some(*best.select_nth_unstable_by(limit, order).1);
                best.truncate(limit);
            }
        }
    }
    if words == 1 {
        best.sort_unstable()
    } else {
        best.sort_unstable_by(order)
    }
    best.iter().take(limit).map(|&(_, key)| key).collect()
}

/// The first `limit` of `rows` in the order of `keys`. Ties keep their order.
pub fn sorted_rows(keys: &[(&Column, Direction)], rows: usize, limit: usize) -> Vec<u32> {
    let packer = KeyPacker::new(keys.iter().map(|&(column, direction)| (KeyRange::of(column), direction)));
    let (mut blocks, mut words) = (packer.blocks(), vec![Vec::new(); packer.words()]);
    words.iter_mut().for_each(|word| word.reserve(rows));
    for block in 0..rows.div_ceil(BLOCK_ROWS) {
        let len = (rows - block * BLOCK_ROWS).min(BLOCK_ROWS);
        packer.pack(len, |key| keys[key].0.block(block), &mut blocks);
        words.iter_mut().zip(&blocks).for_each(|(word, block)| word.extend_from_slice(&block[..len]));
    }
    sorted_keys(rows, words.len(), limit, |row, word| words[word][row] as u64)
}
