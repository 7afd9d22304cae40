//! What variances are made of. Distances are measured from a running mean, so a large mean costs no precision.

use furldb_codecs::value::{code_to_float, float_to_code};
use furldb_codecs::{BLOCK_ROWS, Column, ColumnType, Lane, Layout, Result, vectorized};

use super::cells::column_of;
use super::{Cells, Finished, Kind, Reading, StatePlan};
use crate::fold::grouper::Groups;

pub(super) struct Moments {
    pub of: ColumnType,
}

impl Kind for Moments {
    fn describe(&self, column: &str) -> String {
        format!("variance({column})")
    }

    fn layouts(&self) -> Vec<Layout> {
        vec![Layout::Integers, Layout::Floats, Layout::Floats]
    }

    fn group_bytes(&self) -> usize {
        size_of::<Spread>()
    }

    fn cells<'a>(&self, plan: &'a StatePlan) -> Result<Box<dyn Cells + 'a>> {
        Ok(Box::new(Spreads { of: self.of, stored: plan.stored, cells: Vec::new() }))
    }

    fn read(&self, reading: Reading, columns: &[&Column]) -> Result<Finished> {
        let Reading::Variance { sample, root } = reading else { return Err(reading.not_of("moments")) };
        let (counts, squares) = (columns[0], columns[2]);
        Ok(Finished::floats(counts.rows(), |row| {
            let freedom = counts.get(row)?.saturating_sub(sample.into());
            let variance = code_to_float(squares.codes[row]) / freedom as f64;
            (freedom > 0).then(|| if root { variance.sqrt() } else { variance })
        }))
    }
}

/// The moments of one group.
#[derive(Clone, Copy, Default)]
struct Spread {
    count: i64,
    mean: f64,
    squares: f64,
}

impl Spread {
    /// Chan, Golub and LeVeque's update. A value that is not finite makes `squares` NaN in any order.
    #[inline]
    fn fold(&mut self, other: Self) {
        if self.count == 0 {
            *self = other;
            return;
        }
        let (gap, count) = (other.mean - self.mean, self.count.wrapping_add(other.count));
        let shift = gap * (other.count as f64 / count as f64);
        *self = Self {
            count,
            mean: self.mean + shift,
            squares: self.squares + other.squares + gap * shift * self.count as f64,
        };
    }

    /// Two passes, both on offsets from the first value.
    #[inline(always)]
    fn of(values: &[f64]) -> Self {
        let first = values[0];
        if values.len() == 1 {
            return Self { count: 1, mean: first, squares: if first.is_finite() { 0.0 } else { f64::NAN } };
        }
        let offset = total(values, |value| value - first) / values.len() as f64;
        let squares = total(values, |value| (value - first - offset) * (value - first - offset));
        Self { count: values.len() as i64, mean: first + offset, squares }
    }
}

#[inline(always)]
fn total(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    let (whole, rest) = values.as_chunks::<8>();
    let sums = whole.iter().fold([0.0; 8], |sums, chunk| std::array::from_fn(|lane| sums[lane] + term(chunk[lane])));
    sums.into_iter().chain(rest.iter().map(|&value| term(value))).sum()
}

struct Spreads {
    of: ColumnType,
    stored: bool,
    cells: Vec<Spread>,
}

impl Cells for Spreads {
    fn add(&mut self, lanes: &[&Lane], groups: Groups, slots: usize) -> Result<()> {
        self.cells.resize(slots, Spread::default());
        let cells = &mut self.cells[..];
        if self.stored {
            let (counts, means, squares) = (lanes[0].codes(), lanes[1].codes(), lanes[2].codes());
            let cell = |row: usize| Spread {
                count: counts[row],
                mean: code_to_float(means[row]),
                squares: code_to_float(squares[row]),
            };
            groups.for_each_run(|group, rows| rows.for_each(|row| cells[group].fold(cell(row))));
            return Ok(());
        }
        let (mut values, of) = ([0.0; BLOCK_ROWS], self.of);
        vectorized!({
            values.iter_mut().zip(lanes[0].codes()).for_each(|(value, &code)| *value = of.to_float(code));
            groups.for_each_run(
                #[inline(always)]
                |group, rows| cells[group].fold(Spread::of(&values[rows])),
            );
        });
        Ok(())
    }

    fn take(&mut self, groups: &[u32]) -> Result<Vec<Column>> {
        let cells = std::mem::take(&mut self.cells);
        Ok(vec![
            column_of(&cells, groups, |cell| cell.count),
            column_of(&cells, groups, |cell| float_to_code(cell.mean)),
            column_of(&cells, groups, |cell| float_to_code(cell.squares)),
        ])
    }
}
