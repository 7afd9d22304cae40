//! Skipping indexes.
//!
//! An index is built on the codes of one column, a *zone* of blocks at a time, while the segment is written. Asked
//! for a set of codes, it says of each zone "no", "maybe", or exactly which rows. To add a kind, write a file that
//! implements [`Format`] and add its line to `formats!` below.

use std::fmt;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use crate::filter::Spans;
use crate::{Column, Error, Result};

macro_rules! formats {
    ($($module:ident,)+) => {
        $(mod $module;)+
        const FORMATS: &[&Format] = &[$(&$module::FORMAT),+];
    };
}

formats! {
    min_max,
    value_set,
    bloom,
    inverted,
    rare_values,
}

/// What an index says of one zone.
pub(crate) enum Answer {
    /// No row has a wanted code.
    No,
    /// The rows must be read.
    Maybe,
    /// Exactly these rows, counted from the start of the zone, have a wanted code.
    Rows(RoaringBitmap),
}

/// Answers from the stored bytes of a zone and its number of rows.
pub(crate) type Probe<'a> = Box<dyn Fn(&[u8], usize) -> Result<Answer> + 'a>;

type ParameterTest = fn(f64) -> bool;

/// One kind of index.
struct Format {
    /// On disk.
    tag: u8,
    name: &'static str,
    /// 0 for a kind that stores nothing.
    zone_blocks: usize,
    /// What the parameter must be, in words, and the test of it.
    parameter: Option<(&'static str, ParameterTest)>,
    /// Appends the index of a zone, given the parameter. Nothing appended means "maybe".
    build: fn(&Column, f64, &mut Vec<u8>) -> Result<()>,
    /// How to look for these codes, unless the index cannot help or would cost more than reading the rows.
    probe: fn(&Spans<i64>) -> Option<Probe<'_>>,
}

/// A kind of skipping index, with its parameter.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct IndexKind {
    tag: u8,
    parameter: f64,
}

impl IndexKind {
    /// The kind with this [tag](Self::tag) and parameter.
    pub fn from_stored(tag: u8, parameter: f64) -> Result<Self> {
        let kind = Self { tag, parameter };
        kind.validate().map(|()| kind).map_err(|error| match error {
            Error::Invalid(what) => Error::Damaged(what),
            other => other,
        })
    }

    fn format(self) -> Option<&'static Format> {
        FORMATS.iter().copied().find(|format| format.tag == self.tag)
    }

    /// Fails if the kind is unknown or its parameter is out of range.
    pub fn validate(self) -> Result<()> {
        let format = self.format().ok_or_else(|| Error::Unsupported(format!("index kind {}", self.tag)))?;
        match format.parameter {
            Some((rule, passes)) if !passes(self.parameter) => Err(Error::Invalid(format!("{self}: {rule}"))),
            _ => Ok(()),
        }
    }

    /// The name of the kind, such as `bloom_filter`.
    pub fn name(self) -> &'static str {
        self.format().map_or("unknown", |format| format.name)
    }

    /// A bloom filter's false-positive rate or a value set's bound; 0 for kinds that have no parameter.
    pub fn parameter(self) -> f64 {
        self.parameter
    }

    /// The number that stands for the kind on disk.
    pub fn tag(self) -> u8 {
        self.tag
    }

    pub(crate) fn zone_blocks(self) -> usize {
        self.format().map_or(0, |format| format.zone_blocks)
    }

    pub(crate) fn build(self, zone: &Column, out: &mut Vec<u8>) -> Result<()> {
        self.format().map_or(Ok(()), |format| (format.build)(zone, self.parameter, out))
    }

    pub(crate) fn probe(self, wanted: &Spans<i64>) -> Option<Probe<'_>> {
        (self.format()?.probe)(wanted)
    }
}

impl fmt::Display for IndexKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        if self.format().is_some_and(|format| format.parameter.is_some()) {
            write!(f, "({})", self.parameter)
        } else {
            Ok(())
        }
    }
}

impl fmt::Debug for IndexKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The distinct codes of a zone, in no order.
fn distinct_codes(zone: &Column) -> Vec<i64> {
    let Some((min, max)) = zone.bounds() else { return Vec::new() };
    let span = max.wrapping_sub(min) as u64;
    if span / 512 >= zone.rows() as u64 {
        let mut seen = hashbrown::HashSet::with_capacity(zone.rows());
        zone.for_each_valid(|_, code| _ = seen.insert(code));
        return seen.into_iter().collect();
    }
    let (mut seen, mut distinct, mut count) = (vec![0u64; span as usize / 64 + 1], vec![0; zone.rows() + 1], 0);
    zone.for_each_valid(|_, code| {
        let bit = code.wrapping_sub(min) as usize;
        distinct[count] = code;
        count += (!seen[bit / 64] >> (bit % 64) & 1) as usize;
        seen[bit / 64] |= 1 << (bit % 64);
    });
    distinct.truncate(count);
    distinct
}
