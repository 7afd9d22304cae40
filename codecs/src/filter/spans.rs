//! Sets of ordered values, as the places where membership changes.

/// Something that [`Spans`] can hold.
pub trait Cut: Ord + Clone {
    /// Whether nothing is less than it.
    fn is_least(&self) -> bool;
    /// The least value above it, if there is one.
    fn successor(&self) -> Option<Self>;
}

impl Cut for i64 {
    fn is_least(&self) -> bool {
        *self == i64::MIN
    }

    fn successor(&self) -> Option<Self> {
        self.checked_add(1)
    }
}

impl Cut for Vec<u8> {
    fn is_least(&self) -> bool {
        self.is_empty()
    }

    fn successor(&self) -> Option<Self> {
        Some([&self[..], &[0]].concat())
    }
}

/// A union of half-open ranges. Equal sets have equal representations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spans<T> {
    /// Whether the values below the first cut are in the set.
    starts_inside: bool,
    /// Strictly ascending. Each is the first value after a change.
    cuts: Vec<T>,
}

impl<T: Cut> Spans<T> {
    /// Every value, or none.
    pub fn constant(inside: bool) -> Self {
        Self { starts_inside: inside, cuts: Vec::new() }
    }

    /// The set whose membership flips at each of `cuts`, which do not descend.
    pub fn from_cuts(starts_inside: bool, cuts: impl IntoIterator<Item = T>) -> Self {
        let mut spans = Self::constant(starts_inside);
        cuts.into_iter().for_each(|cut| spans.flip_at(cut));
        spans
    }

    /// Flips membership from `cut` on. It is not below any cut so far.
    #[inline]
    pub(crate) fn flip_at(&mut self, cut: T) {
        if cut.is_least() {
            self.starts_inside ^= true;
        } else if self.cuts.last() == Some(&cut) {
            self.cuts.pop();
        } else {
            self.cuts.push(cut);
        }
    }

    /// `value` and all above it.
    pub fn starting_at(value: T) -> Self {
        Self::from_cuts(false, [value])
    }

    /// All above `value`.
    pub fn above(value: &T) -> Self {
        Self::from_cuts(false, value.successor())
    }

    /// Just these values.
    pub fn of(mut values: Vec<T>) -> Self {
        values.sort_unstable();
        values.dedup();
        Self::from_cuts(
            false,
            values.into_iter().flat_map(|value| [value.successor(), Some(value)].into_iter().rev().flatten()),
        )
    }

    /// Whether the values below the first cut are in the set.
    pub fn starts_inside(&self) -> bool {
        self.starts_inside
    }

    /// The first value after each change of membership.
    pub fn cuts(&self) -> &[T] {
        &self.cuts
    }

    /// `Some(true)` for every value, `Some(false)` for none.
    #[inline]
    pub fn as_constant(&self) -> Option<bool> {
        self.cuts.is_empty().then_some(self.starts_inside)
    }

    #[inline]
    fn cuts_up_to(&self, value: &T) -> usize {
        self.cuts.partition_point(|cut| cut <= value)
    }

    /// Whether `value` is in the set.
    #[inline]
    pub fn contains(&self, value: &T) -> bool {
        self.starts_inside ^ (self.cuts_up_to(value) % 2 == 1)
    }

    /// The first value above `value` whose membership differs from its.
    pub fn next_cut(&self, value: &T) -> Option<&T> {
        self.cuts.get(self.cuts_up_to(value))
    }

    /// The values that are not in the set.
    pub fn complement(self) -> Self {
        Self { starts_inside: !self.starts_inside, ..self }
    }

    /// The values for which `keep`, given their membership of both sets, is true.
    pub fn combine(&self, other: &Self, keep: impl Fn(bool, bool) -> bool) -> Self {
        let (mut in_left, mut in_right) = (self.starts_inside, other.starts_inside);
        let mut out = Self::constant(keep(in_left, in_right));
        let (mut left, mut right) = (self.cuts.iter().peekable(), other.cuts.iter().peekable());
        while let Some(cut) = left.peek().into_iter().chain(right.peek()).min().copied() {
            let before = keep(in_left, in_right);
            in_left ^= left.next_if_eq(&cut).is_some();
            in_right ^= right.next_if_eq(&cut).is_some();
            if keep(in_left, in_right) != before {
                out.cuts.push(cut.clone());
            }
        }
        out
    }

    /// The values in both sets.
    pub fn and(&self, other: &Self) -> Self {
        self.combine(other, |left, right| left && right)
    }

    /// The values in either set.
    pub fn or(&self, other: &Self) -> Self {
        self.combine(other, |left, right| left || right)
    }

    /// The values that are not in `other`.
    pub fn minus(&self, other: &Self) -> Self {
        self.combine(other, |left, right| left && !right)
    }

    /// Whether the set has no values.
    pub fn is_empty(&self) -> bool {
        self.as_constant() == Some(false)
    }
}

impl Spans<i64> {
    /// The values from `start` up to `end`, which is left out unless it is `i64::MAX`, the open end.
    pub fn range(start: i64, end: i64) -> Self {
        match end {
            _ if start >= end => Self::constant(false),
            i64::MAX => Self::starting_at(start),
            _ => Self::from_cuts(false, [start, end]),
        }
    }

    /// `Some(true)` if all of `min..=max` is in the set, `Some(false)` if none of it is.
    #[inline]
    pub fn covers(&self, min: i64, max: i64) -> Option<bool> {
        let before = match self.cuts[..] {
            [first, second] => usize::from(first <= min) + usize::from(second <= min),
            _ => self.cuts_up_to(&min),
        };
        self.cuts.get(before).is_none_or(|&next| next > max).then_some(self.starts_inside ^ (before % 2 == 1))
    }

    /// The first and last value of each range that the set has inside `min..=max`.
    #[inline]
    pub fn ranges_within(&self, min: i64, max: i64) -> impl Iterator<Item = (i64, i64)> {
        let before = self.cuts_up_to(&min);
        let inside = self.starts_inside ^ (before % 2 == 1);
        let mut cuts = inside
            .then_some(min)
            .into_iter()
            .chain(self.cuts[before..].iter().copied().take_while(move |&cut| cut <= max));
        std::iter::from_fn(move || Some((cuts.next()?, cuts.next().map_or(max, |end| end - 1))))
    }

    /// The first and last value of each range.
    pub fn ranges(&self) -> impl Iterator<Item = (i64, i64)> {
        self.ranges_within(i64::MIN, i64::MAX)
    }

    /// How many values of `min..=max` the set has.
    pub fn count_within(&self, min: i64, max: i64) -> u128 {
        self.ranges_within(min, max).map(|(first, last)| u128::from(last.abs_diff(first)) + 1).sum()
    }

    /// The values themselves, if they are no more than `most`.
    pub fn points(&self, most: usize) -> Option<Vec<i64>> {
        let points: Vec<i64> = self.ranges().flat_map(|(first, last)| first..=last).take(most + 1).collect();
        (points.len() <= most).then_some(points)
    }
}
