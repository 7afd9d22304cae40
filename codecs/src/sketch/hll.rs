//! HyperLogLog: an estimate of the number of distinct values.
//!
//! The stored form starts with a byte that holds the precision `p` in its low 7 bits. The rest is one of:
//!
//! | High bit | When | Bytes |
//! |---|---|---|
//! | 0 | At most `2^p / 4` distinct coupons | The coupons as little-endian `u32`, in ascending order |
//! | 1 | More, or an image of registers was added | `2^p` registers of one byte, each from 0 to 63 |

use std::f64::consts::LN_2;
use std::ops::RangeInclusive;

use super::Sketch;
use super::coupon::{self, ADDRESS_BITS, CouponSet, MAX_RANK};
use super::hll_image::{self, Image};
use crate::{Error, Result};

const HAS_REGISTERS: u8 = 0x80;

/// Counts distinct values, with the hash and the images of Apache DataSketches.
///
/// Up to `2^precision / 4` values the count is all but exact. Beyond, its standard error is
/// `1.04 / sqrt(2^precision)`: 0.8% by default. Items are [coupons](Self::coupon); 0 is no coupon and adds nothing.
#[derive(Clone, Debug)]
pub struct Hll {
    precision: u8,
    state: State,
}

#[derive(Clone, Debug)]
enum State {
    Coupons(CouponSet),
    Registers(Box<[u8]>),
}

impl Hll {
    /// The precisions that a sketch can have.
    pub const PRECISIONS: RangeInclusive<u8> = 4..=21;
    /// The precision to use when none is asked for.
    pub const DEFAULT_PRECISION: u8 = 14;

    /// An empty sketch. A precision outside [`Self::PRECISIONS`] becomes the nearest one inside.
    pub fn new(precision: u8) -> Self {
        let precision = precision.clamp(*Self::PRECISIONS.start(), *Self::PRECISIONS.end());
        Self { precision, state: State::Coupons(CouponSet::default()) }
    }

    /// Reads what [`Sketch::store`] wrote.
    pub fn from_stored(stored: &[u8]) -> Result<Self> {
        let mut sketch = Self::new(Self::precision_of_stored(stored));
        sketch.fold(stored)?;
        Ok(sketch)
    }

    /// The precision that the bytes of [`Sketch::store`] declare. They are not checked.
    pub fn precision_of_stored(stored: &[u8]) -> u8 {
        stored.first().map_or(0, |header| header & !HAS_REGISTERS)
    }

    /// The precision that `bytes` declare, if they start as a DataSketches image does.
    pub fn precision_of_image(bytes: &[u8]) -> Option<u8> {
        hll_image::declared_precision(bytes)
    }

    /// The item that stands for a value in canonical form, at any precision.
    #[inline]
    pub fn coupon(canonical: &[u8]) -> u32 {
        coupon::of(canonical)
    }

    /// The base-2 logarithm of the number of registers.
    pub fn precision(&self) -> u8 {
        self.precision
    }

    /// The number of distinct values. It is the same for any order of adding, and on every platform.
    pub fn estimate(&mut self) -> f64 {
        match &self.state {
            State::Coupons(set) => {
                // Two values share an address once in 2^26 times, and then a rank once in three.
                let count = set.len() as f64;
                count + count * (count - 1.0) / 2.0 / f64::from(3u32 << ADDRESS_BITS)
            }
            State::Registers(registers) => estimate_from(registers),
        }
    }

    /// The sketch as a compact HLL_8 image, which the DataSketches libraries read.
    pub fn to_image(&mut self) -> Vec<u8> {
        match &self.state {
            State::Coupons(set) => hll_image::of_coupons(self.precision, &set.sorted()),
            State::Registers(registers) => hll_image::of_registers(registers),
        }
    }

    /// An image that only [`Self::union_image`] is sure to read. Unlike [`Self::to_image`] it keeps all coupons, so a union
    /// of such images has the estimate of one sketch of all their values.
    pub fn to_lossless_image(&mut self) -> Vec<u8> {
        match &self.state {
            State::Coupons(set) => hll_image::keeping_coupons(self.precision, &set.sorted()),
            State::Registers(registers) => hll_image::of_registers(registers),
        }
    }

    /// Adds a DataSketches image of any type and mode. An error leaves the sketch as it was.
    ///
    /// Registers of a higher precision are reduced to this sketch's. Those of a lower one are refused.
    pub fn union_image(&mut self, image: &[u8]) -> Result<()> {
        match hll_image::read(image)? {
            Image::Coupons(coupons) => self.add_all(&coupons),
            Image::Registers(registers) => {
                let (theirs, ours) = (registers.len().ilog2(), self.precision);
                if theirs < ours.into() {
                    return Err(Error::Invalid(format!(
                        "an HLL image of precision {theirs} cannot join a sketch of precision {ours}; \
                         ask for precision {theirs}"
                    )));
                }
                registers.chunks(1 << ours).for_each(|part| self.raise_to(part));
            }
        }
        Ok(())
    }

    /// Whether `bytes` are a sound DataSketches image. It is quick for those that are not.
    pub fn is_image(bytes: &[u8]) -> bool {
        Self::precision_of_image(bytes).is_some() && hll_image::read(bytes).is_ok()
    }

    /// Checks a DataSketches image. Gives its precision if it holds registers: coupons suit any precision.
    pub fn check_image(image: &[u8]) -> Result<Option<u8>> {
        Ok(match hll_image::read(image)? {
            Image::Coupons(_) => None,
            Image::Registers(registers) => Some(registers.len().ilog2() as u8),
        })
    }

    #[inline]
    fn extend(&mut self, mut coupons: impl ExactSizeIterator<Item = u32>) {
        if let State::Coupons(set) = &mut self.state {
            let limit = (1 << self.precision) / size_of::<u32>();
            set.fill(&mut coupons, limit);
            if set.len() <= limit {
                return;
            }
            self.switch_to_registers();
        }
        if let State::Registers(registers) = &mut self.state {
            coupon::raise(registers, coupons);
        }
    }

    fn switch_to_registers(&mut self) {
        if let State::Coupons(set) = &self.state {
            let mut registers = vec![0; 1 << self.precision];
            coupon::raise(&mut registers, set.to_vec().into_iter());
            self.state = State::Registers(registers.into());
        }
    }

    fn raise_to(&mut self, others: &[u8]) {
        self.switch_to_registers();
        if let State::Registers(registers) = &mut self.state {
            crate::vectorized!(for (register, &other) in registers.iter_mut().zip(others) {
                *register = other.max(*register);
            });
        }
    }

    /// Folds anything but a well-formed list of coupons.
    fn fold_registers(&mut self, stored: &[u8]) -> Result<()> {
        let Some((&header, registers)) = stored.split_first() else {
            return Err(Error::damaged("an HLL sketch has no bytes"));
        };
        let (theirs, ours) = (header & !HAS_REGISTERS, self.precision);
        if theirs != ours {
            return Err(Error::damaged(format!("an HLL sketch has precision {theirs} instead of {ours}")));
        }
        if header & HAS_REGISTERS == 0 || registers.len() != 1 << ours {
            return Err(Error::damaged(format!("an HLL sketch of precision {ours} has {} bytes", stored.len())));
        }
        if registers.iter().fold(0, |bits, register| bits | register) > MAX_RANK {
            return Err(Error::damaged("an HLL sketch has a register above 63"));
        }
        self.raise_to(registers);
        Ok(())
    }
}

impl Sketch for Hll {
    type Item = u32;

    #[inline]
    fn add(&mut self, coupon: u32) {
        self.extend(std::iter::once(coupon));
    }

    #[inline]
    fn add_all(&mut self, coupons: &[u32]) {
        self.extend(coupons.iter().copied());
    }

    fn fold(&mut self, stored: &[u8]) -> Result<()> {
        let mut coupons = Vec::new();
        self.fold_or_list(stored, &mut coupons)?;
        if !coupons.is_sorted_by(|left, right| left < right)
            || coupons.first().is_some_and(|&first| coupon::rank(first) == 0)
        {
            return Err(Error::damaged("the coupons of an HLL sketch are out of order"));
        }
        self.add_all(&coupons);
        Ok(())
    }

    /// The order of the coupons is not checked, since it changes nothing.
    #[inline]
    fn fold_or_list(&mut self, stored: &[u8], waiting: &mut Vec<u32>) -> Result<()> {
        let list = stored.split_first().map(|(&header, rest)| (header == self.precision, rest.as_chunks()));
        let Some((true, (coupons, []))) = list else { return self.fold_registers(stored) };
        waiting.extend(coupons.iter().map(|&bytes| u32::from_le_bytes(bytes)));
        Ok(())
    }

    fn store(&mut self, out: &mut Vec<u8>) {
        match &self.state {
            State::Coupons(set) => {
                out.push(self.precision);
                out.extend(set.sorted().into_iter().flat_map(u32::to_le_bytes));
            }
            State::Registers(registers) => {
                out.push(self.precision | HAS_REGISTERS);
                out.extend_from_slice(registers);
            }
        }
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        match &self.state {
            State::Coupons(set) => set.heap_bytes(),
            State::Registers(registers) => registers.len(),
        }
    }
}

/// The improved raw estimator of Otmar Ertl, "New cardinality estimation algorithms for HyperLogLog sketches" (2017).
/// It needs no table of biases and no logarithm. Its term for full registers is left out: rank 63 is out of reach.
fn estimate_from(registers: &[u8]) -> f64 {
    const LANES: usize = 16;
    let (mut zeros, mut weight) = (0.0, 0.0);
    // Chunks are short enough that a lane's count fits a byte and its sum loses nothing that matters in an f32.
    for chunk in registers.chunks(128 * LANES) {
        let (mut lane_zeros, mut lane_weights) = ([0u8; LANES], [0f32; LANES]);
        for row in chunk.as_chunks::<LANES>().0 {
            for lane in 0..LANES {
                lane_zeros[lane] += u8::from(row[lane] == 0);
                lane_weights[lane] += f32::from_bits(u32::from(127 - row[lane]) << 23);
            }
        }
        zeros += lane_zeros.into_iter().map(f64::from).sum::<f64>();
        weight += lane_weights.into_iter().map(f64::from).sum::<f64>();
    }
    let count = registers.len() as f64;
    if zeros == count {
        return 0.0;
    }
    let alpha = 0.5 / LN_2 / (1.0 + 1.079 / count);
    alpha * count * count / (count * sigma(zeros / count) + weight - zeros)
}

/// `x + x^2 + 2 x^4 + 4 x^8 + ...`, for `x` below 1: what the empty registers weigh.
fn sigma(x: f64) -> f64 {
    let (mut power, mut factor, mut sum) = (x, 1.0, x);
    while power > 1e-30 {
        power *= power;
        sum += power * factor;
        factor *= 2.0;
    }
    sum
}
