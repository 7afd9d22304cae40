//! What a column's cells, taken together, say of its type and its spelling.

use arrow::datatypes::DataType;

use crate::Options;
use crate::convert::is_stated_null;
use crate::infer::{Guess, timestamp_type};
use crate::value::{self, Cell, Kind, Mark, Marks, Orders, Plain, TimeRules, Written};

/// Counts of the cells that can be read in each way.
#[derive(Clone, Debug)]
pub struct Evidence {
    pub rows: u64,
    /// Cells that have a value; the other counts are of these.
    values: u64,
    booleans: u64,
    times: u64,
    epochs: u64,
    digit_stamps: u64,
    /// Times of day with no date.
    clocks: u64,
    /// Some time, or number that may be one, is not a midnight.
    within_day: bool,
    has_nested: bool,
    /// Some cell is there, if only an empty one.
    has_cells: bool,
    /// Numbers under each [`Mark`].
    numbers: [Numbers; 2],
    /// Numbers that only a [`Mark`] explains.
    pub needs_mark: [bool; 2],
    /// Numbers such as `1.234` and `1,234`, which have that [`Mark`] and mean something else under the other.
    doubtful_mark: [bool; 2],
    /// Numbers that are better kept as text.
    pub has_codes: bool,
    orders: Orders,
    has_doubtful_dates: bool,
    has_quoted: bool,
    has_bare: bool,
    /// Some cell is `""`.
    pub has_empty_quotes: bool,
    /// The first cell that is neither a number nor a time.
    odd: Option<Vec<u8>>,
    /// The first number that a float would change.
    too_precise: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Numbers {
    count: u64,
    fractions: bool,
    negative: bool,
    above_signed: bool,
    beyond_64_bits: bool,
}

impl Numbers {
    fn observe(&mut self, plain: &[u8]) {
        self.count += 1;
        self.negative |= plain.starts_with(b"-");
        if plain.iter().any(|&byte| !byte.is_ascii_digit() && byte != b'-') {
            self.fractions = true;
        } else if plain.len() > 18 && lexical_core::parse::<i64>(plain).is_err() {
            self.above_signed = true;
            self.beyond_64_bits |= lexical_core::parse::<u64>(plain).is_err();
        }
    }

    fn add(&mut self, other: Self) {
        self.count += other.count;
        self.fractions |= other.fractions;
        self.negative |= other.negative;
        self.above_signed |= other.above_signed;
        self.beyond_64_bits |= other.beyond_64_bits;
    }

    fn data_type(self) -> DataType {
        match self {
            Self { fractions: true, .. } => DataType::Float64,
            Self { above_signed: false, .. } => DataType::Int64,
            Self { negative: false, beyond_64_bits: false, .. } => DataType::UInt64,
            _ => DataType::Utf8,
        }
    }
}

fn is_short_decimal(text: &[u8]) -> bool {
    text.len() < 32 && text[text.len() - 1].is_ascii_digit() && lexical_core::parse::<f64>(text).is_ok()
}

impl Default for Evidence {
    fn default() -> Self {
        Self {
            rows: 0,
            values: 0,
            booleans: 0,
            times: 0,
            epochs: 0,
            digit_stamps: 0,
            clocks: 0,
            within_day: false,
            has_nested: false,
            has_cells: false,
            numbers: Default::default(),
            needs_mark: [false; 2],
            doubtful_mark: [false; 2],
            has_codes: false,
            orders: Orders::ANY,
            has_doubtful_dates: false,
            has_quoted: false,
            has_bare: false,
            has_empty_quotes: false,
            odd: None,
            too_precise: None,
        }
    }
}

impl Evidence {
    pub fn observe(&mut self, cells: &[Cell], options: &Options) {
        // Nothing makes a column of words anything else.
        if self.values > 1000 && self.most_read() * 2 < self.values {
            return;
        }
        self.rows += cells.len() as u64;
        for cell in cells {
            // A string of JSON is that string, even if it is one that other formats write for no value.
            let written =
                || (cell.kind == Kind::Text && !cell.text.trim_ascii().is_empty()).then(|| cell.text.trim_ascii());
            self.has_cells |= cell.kind != Kind::Null;
            if let Some(text) = cell.value().or_else(written).filter(|_| !is_stated_null(cell, options)) {
                self.values += 1;
                self.has_quoted |= cell.kind == Kind::Quoted;
                self.has_bare |= cell.kind == Kind::Bare;
                // No number is a time or a boolean, so the order of the tests matters only for speed.
                let times_first = self.times > 0;
                let is_read = (times_first && self.observe_other(text, cell.kind, options))
                    || self.observe_number(text, cell.kind)
                    || (!times_first && self.observe_other(text, cell.kind, options));
                if !is_read {
                    self.clocks += u64::from(value::is_clock(text));
                    self.has_nested |= cell.kind == Kind::Nested;
                    self.odd.get_or_insert_with(|| text.to_vec());
                }
            } else {
                self.has_empty_quotes |= cell.kind == Kind::Quoted && cell.text.is_empty();
            }
        }
    }

    fn observe_number(&mut self, text: &[u8], kind: Kind) -> bool {
        let is_whole = text.strip_prefix(b"-").unwrap_or(text).iter().all(u8::is_ascii_digit);
        let is_special = || text.len() <= 9 && lexical_core::parse::<f64>(text).is_ok_and(|float| !float.is_finite());
        if is_whole
            || (kind == Kind::Literal && !matches!(text, b"true" | b"false"))
            || (!text[text.len() - 1].is_ascii_digit() && is_special())
        {
            self.numbers.iter_mut().for_each(|numbers| numbers.observe(text));
        } else if self.needs_mark[Mark::Point as usize] && is_short_decimal(text) {
            // The common case, and once a point is needed it no longer matters what a comma would make of it.
            self.numbers[Mark::Point as usize].observe(text);
        } else {
            let readings = [Mark::Point, Mark::Comma].map(|mark| Plain::with_mark(text, mark));
            match &readings {
                [None, None] => return false,
                [Some(point), Some(comma)] => self.doubtful_mark[usize::from(text.contains(&b','))] |= point != comma,
                [point, _] => self.needs_mark[usize::from(point.is_none())] = true,
            }
            for (numbers, plain) in self.numbers.iter_mut().zip(&readings) {
                plain.iter().for_each(|plain| numbers.observe(plain.as_bytes()));
            }
        }
        self.has_codes |= kind == Kind::Text || value::looks_like_code(text);
        if self.too_precise.is_none() && !value::fits_float(text) {
            self.too_precise = Some(text.to_vec());
        }
        if text.len() >= 8 {
            self.within_day |= text.len() > 8;
            self.epochs += u64::from(value::is_recent_epoch(text));
            self.digit_stamps += u64::from(value::is_digit_stamp(text));
        }
        true
    }

    fn observe_other(&mut self, text: &[u8], kind: Kind, options: &Options) -> bool {
        if let Some(written) = Written::parse(text) {
            self.times += 1;
            self.within_day |= written.clock != 0;
            if written.certain_date().is_none() {
                self.orders = self.orders.and(written.orders());
                self.has_doubtful_dates |= written.readings(Orders::ANY).1.is_some();
            }
        } else if let Some(pattern) = &options.time_format
            && value::timestamp(text, TimeRules::default(), options).is_ok()
        {
            self.times += 1;
            self.within_day |= ["%H", "%I", "%k", "%l", "%R", "%T", "%s"].iter().any(|hour| pattern.contains(hour));
        } else if kind != Kind::Text && (text.eq_ignore_ascii_case(b"true") || text.eq_ignore_ascii_case(b"false")) {
            self.booleans += 1;
        } else {
            return false;
        }
        true
    }

    pub fn add(&mut self, other: Self) {
        self.rows += other.rows;
        self.values += other.values;
        self.booleans += other.booleans;
        self.times += other.times;
        self.epochs += other.epochs;
        self.digit_stamps += other.digit_stamps;
        self.clocks += other.clocks;
        self.within_day |= other.within_day;
        self.has_nested |= other.has_nested;
        self.has_cells |= other.has_cells;
        self.too_precise = self.too_precise.take().or(other.too_precise);
        for mark in 0..2 {
            self.numbers[mark].add(other.numbers[mark]);
            self.needs_mark[mark] |= other.needs_mark[mark];
            self.doubtful_mark[mark] |= other.doubtful_mark[mark];
        }
        self.has_codes |= other.has_codes;
        self.orders = self.orders.and(other.orders);
        self.has_doubtful_dates |= other.has_doubtful_dates;
        self.has_quoted |= other.has_quoted;
        self.has_bare |= other.has_bare;
        self.has_empty_quotes |= other.has_empty_quotes;
        self.odd = self.odd.take().or(other.odd);
    }

    fn most_read(&self) -> u64 {
        self.booleans.max(self.times).max(self.numbers[0].count).max(self.numbers[1].count)
    }

    /// Whether every cell is null or absent.
    pub fn is_null(&self) -> bool {
        !self.has_cells
    }

    pub fn is_mostly_numbers(&self) -> bool {
        self.numbers.iter().any(|numbers| numbers.count * 2 > self.values)
    }

    /// Whether every value is in quotes.
    pub fn is_quoted(&self) -> bool {
        self.has_quoted && !self.has_bare
    }

    /// Whether more of the file might change how its numbers are read under `marks`.
    pub fn marks_are_in_doubt(&self, marks: Marks) -> bool {
        !matches!(marks, Marks::Known(_)) && self.doubtful_mark.contains(&true)
    }

    /// Whether some of its numbers are refused under `marks`, for having two readings.
    pub fn has_ambiguous_numbers(&self, marks: Marks) -> bool {
        self.marks_are_in_doubt(marks) && (marks == Marks::Unknown || self.doubtful_mark[Mark::Comma as usize])
    }

    /// Whether there are dates with two readings, and no other date rules one out.
    pub fn dates_are_in_doubt(&self) -> bool {
        self.has_doubtful_dates && self.orders.count() > 1
    }

    pub fn time_rules(&self) -> TimeRules {
        let orders = if self.orders.count() == 0 { Orders::ANY } else { self.orders };
        TimeRules { orders, digit_stamps: self.epochs > 0 && self.digit_stamps == self.numbers[0].count }
    }

    /// The type that holds every value, or with `by_majority` most of them.
    pub fn guess(&self, name: &str, marks: Marks, by_majority: bool) -> Guess {
        let comma = marks == Marks::Known(Mark::Comma);
        let numbers = self.numbers[usize::from(comma)];
        let most = |count: u64| count * 2 > self.values;
        let holds = |count: u64| count == self.values || (by_majority && most(count) && !self.has_nested);
        let data_type = match () {
            () if self.values == 0 => DataType::Null,
            () if holds(self.booleans) => DataType::Boolean,
            () if holds(self.times) => timestamp_type(),
            () if numbers.fractions && self.too_precise.is_some() => DataType::Utf8,
            () if holds(numbers.count) && !self.has_codes => numbers.data_type(),
            () => DataType::Utf8,
        };
        Guess {
            times: most(self.times),
            epochs: most(self.epochs.max(self.digit_stamps)),
            within_day: self.within_day,
            clocks: most(self.clocks),
            has_nulls: self.values < self.rows,
            signed: numbers.negative,
            too_precise: self.too_precise.is_some(),
            nested: self.has_nested,
            ..Guess::new(name, data_type)
        }
    }

    /// If a few odd values have made a column of numbers or booleans text, the first of them.
    pub fn odd_value(&self, guess: &Guess) -> Option<&[u8]> {
        let is_text = guess.data_type == DataType::Utf8 && !guess.times && !guess.epochs;
        if !is_text || self.has_codes || self.most_read() * 2 <= self.values {
            return None;
        }
        self.odd.as_deref().or(self.too_precise.as_deref())
    }
}
