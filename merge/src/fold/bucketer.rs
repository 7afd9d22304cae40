//! Turns times into small bucket numbers, so that they can be grouped in a dense array.

use furldb_codecs::{Lane, vectorized};

use furldb_codecs::calendar::Buckets;

/// With more uneven buckets than this in the data, listing them would cost more than it saves.
const MOST_LISTED: i64 = 4096;

#[derive(Clone)]
pub(super) enum Bucketer {
    /// The code is the number of steps from the origin.
    Uniform { origin: i64, step: i64 },
    /// The code is a place in these starts.
    Listed(Vec<i64>),
    /// The code is the start itself.
    Floored(Buckets),
}

impl Bucketer {
    /// For about `rows` times in `min..=max`.
    pub fn new(buckets: &Buckets, (min, max): (i64, i64), rows: usize) -> Self {
        if let Some((origin, step)) = buckets.uniform() {
            return Self::Uniform { origin, step };
        }
        let most = MOST_LISTED.min(rows as i64 / 16 + 1);
        if max.saturating_sub(min) / buckets.typical_micros() > most {
            return Self::Floored(buckets.clone());
        }
        let next = |&start: &i64| Some(buckets.next(start)).filter(|&next| next > start && next <= max);
        Self::Listed(std::iter::successors(Some(buckets.floor(min)), next).collect())
    }

    #[inline]
    pub fn code(&self, time: i64) -> i64 {
        match self {
            Self::Uniform { origin, step } => time.saturating_sub(*origin).div_euclid(*step),
            Self::Listed(starts) => starts[1..].partition_point(|&start| start <= time) as i64,
            Self::Floored(buckets) => buckets.floor(time),
        }
    }

    /// Turns codes into the starts of their buckets.
    pub fn starts(&self, codes: &mut [i64]) {
        match self {
            Self::Uniform { origin, step } => {
                codes.iter_mut().for_each(|code| *code = code.wrapping_mul(*step).wrapping_add(*origin));
            }
            Self::Listed(starts) => {
                codes.iter_mut().for_each(|code| *code = starts[(*code as usize).min(starts.len() - 1)])
            }
            Self::Floored(_) => {}
        }
    }

    pub fn apply(&self, times: &Lane, out: &mut Lane) {
        let (first, last, rows) = (self.code(times.min), self.code(times.max), times.codes().len());
        if first == last {
            out.fill(Some(first), rows);
            out.valid = times.valid;
            return;
        }
        (out.min, out.max, out.valid) = (first, last, times.valid);
        let pairs = out.resize(rows).iter_mut().zip(times.codes());
        match self {
            &Self::Uniform { origin, step } if times.max.abs_diff(times.min).saturating_add(step as u64) < 1 << 50 => {
                // Below 2^50, (offset + 1/2) / step is never within a rounding error of a whole number, so floats
                // divide exactly. Adding 2^52 converts both ways on every instruction set.
                const SHIFT: f64 = (1u64 << 52) as f64;
                const ROUNDER: f64 = (3u64 << 51) as f64;
                let (start, inverse) = (first.wrapping_mul(step).wrapping_add(origin), 1.0 / step as f64);
                let offset = first.wrapping_sub(ROUNDER.to_bits() as i64);
                vectorized!(for (code, time) in pairs {
                    let since = f64::from_bits(time.wrapping_sub(start) as u64 | SHIFT.to_bits()) - SHIFT;
                    *code = (((since + 0.5) * inverse - 0.5 + ROUNDER).to_bits() as i64).wrapping_add(offset);
                });
            }
            Self::Listed(starts) if last - first <= 16 => {
                let codes = out.codes_mut();
                codes.fill(first);
                vectorized!(for &start in &starts[first as usize + 1..=last as usize] {
                    codes.iter_mut().zip(times.codes()).for_each(|(code, &time)| *code += i64::from(time >= start));
                });
            }
            Self::Floored(buckets) => {
                out.codes_mut().copy_from_slice(times.codes());
                buckets.floor_all(out.codes_mut());
            }
            _ => pairs.for_each(|(code, &time)| *code = self.code(time)),
        }
    }
}
