//! Sums, and the means that are read from them.

use furldb_codecs::expression::{join_halves, split_halves};
use furldb_codecs::number::Total;
use furldb_codecs::value::{code_to_float, float_to_code};
use furldb_codecs::{Column, ColumnType, Lane, Layout, Result, vectorized};

use super::cells::{FEW_GROUPS, column_of, update, wrapping_sum};
use super::{Cells, Finished, Kind, Reading, StatePlan};
use crate::fold::grouper::Groups;

pub(super) struct Sum {
    pub of: ColumnType,
}

impl Kind for Sum {
    fn describe(&self, column: &str) -> String {
        format!("sum({column})")
    }

    fn layouts(&self) -> Vec<Layout> {
        if self.of == ColumnType::Float64 { vec![Layout::Floats] } else { vec![Layout::Integers; 2] }
    }

    fn group_bytes(&self) -> usize {
        if self.of == ColumnType::Float64 { size_of::<f64>() } else { size_of::<i128>() }
    }

    fn cells<'a>(&self, plan: &'a StatePlan) -> Result<Box<dyn Cells + 'a>> {
        Ok(match self.of {
            ColumnType::Float64 => Box::new(FloatSum::default()),
            of => Box::new(ExactSum { unsigned: of == ColumnType::UInt64 && !plan.stored, cells: Vec::new() }),
        })
    }

    fn read(&self, reading: Reading, columns: &[&Column]) -> Result<Finished> {
        let of = self.of;
        let rows = columns[0].rows();
        let exact = |row: usize| Some(Total { units: join_halves(columns[1].codes[row], columns[0].get(row)?), of });
        let is_decimal = matches!(of, ColumnType::Decimal { .. });
        if is_decimal {
            (0..rows).filter_map(exact).try_for_each(|total| total.decimal().map(drop))?;
        }
        if reading == Reading::Mean {
            let counts = columns[columns.len() - 1];
            return Ok(Finished::floats(rows, |row| match of {
                ColumnType::Float64 => Some(code_to_float(columns[0].get(row)?) / counts.get(row)? as f64),
                _ => Some(exact(row)?.mean(counts.get(row)?)),
            }));
        }
        let has_no_high_half = || columns[1].bounds().is_none_or(|high| high == (0, 0));
        Ok(match of {
            ColumnType::Float64 => Finished::Plain(of, columns[0].clone()),
            _ if is_decimal || reading == Reading::Decimal => {
                Finished::wide(of.scale(), rows, |row| Some(exact(row)?.units))
            }
            ColumnType::Int64 if has_no_high_half() => Finished::Plain(of, columns[0].clone()),
            _ => {
                let codes = (0..rows).map(|row| exact(row).map(Total::integer_code).transpose());
                Finished::Plain(of, codes.collect::<Result<_>>()?)
            }
        })
    }
}

/// No table has the 2^63 rows that it takes to overflow one of these with 64-bit values. With wider ones, a sum that
/// reaches [`OVERFLOWED`] stays there.
struct ExactSum {
    /// Whether the input is codes of unsigned integers.
    unsigned: bool,
    cells: Vec<i128>,
}

/// As [`wrapping_sum`], of the rows that are in `group`.
#[inline(always)]
fn sum_in_group(groups: &[u32], group: usize, codes: &[i64], flip: i64) -> i64 {
    let terms = groups.iter().zip(codes).map(|(&own, &code)| (code ^ flip) & -i64::from(own == group as u32));
    terms.fold(0, i64::wrapping_add)
}

/// Far past the 38 digits of any answer, whatever 64-bit values are added to it afterwards.
const OVERFLOWED: i128 = i128::MAX - (1 << 124);

fn add_wide(cell: &mut i128, value: i128) {
    let is_sound = |sum: &i128| sum.unsigned_abs() < (OVERFLOWED - (1 << 123)) as u128;
    *cell =
        cell.checked_add(value).filter(|sum| is_sound(sum) && is_sound(cell) && is_sound(&value)).unwrap_or(OVERFLOWED);
}

impl Cells for ExactSum {
    fn add(&mut self, lanes: &[&Lane], groups: Groups, slots: usize) -> Result<()> {
        self.cells.resize(slots, 0);
        let (cells, lane) = (&mut self.cells[..], lanes[0]);
        if let Some(highs) = lanes.get(1).filter(|highs| (highs.min, highs.max) != (0, 0)) {
            let value = |row: usize| join_halves(highs.codes()[row], lane.codes()[row]);
            groups.for_each_run(|group, rows| rows.for_each(|row| add_wide(&mut cells[group], value(row))));
            return Ok(());
        }
        let add = |cell: &mut i128, value: i128| *cell = cell.wrapping_add(value);
        let flip = if self.unsigned { i64::MIN } else { 0 };
        // A whole block of such values cannot overflow 64 bits.
        let small = if self.unsigned { 0..1 << 52 } else { -(1 << 52)..1 << 52 };
        let is_small = small.contains(&(lane.min ^ flip)) && small.contains(&(lane.max ^ flip));
        if let (Groups::Rows(groups), ..=FEW_GROUPS, true) = (groups, slots, is_small) {
            vectorized!(for (group, cell) in cells.iter_mut().enumerate() {
                add(cell, sum_in_group(groups, group, lane.codes(), flip).into());
            });
        } else if is_small {
            let one = |cell: &mut i128, code: i64| add(cell, (code ^ flip).into());
            vectorized!(update(
                cells,
                groups,
                lane.codes(),
                one,
                #[inline(always)]
                |cell, run| add(cell, wrapping_sum(run, flip).into())
            ));
        } else {
            let one = |cell: &mut i128, code: i64| add(cell, i128::from(code) - i128::from(flip));
            update(cells, groups, lane.codes(), one, |cell, run| run.iter().for_each(|&code| one(cell, code)));
        }
        Ok(())
    }

    fn take(&mut self, groups: &[u32]) -> Result<Vec<Column>> {
        let cells = std::mem::take(&mut self.cells);
        Ok(vec![
            column_of(&cells, groups, |&sum| split_halves(sum).1),
            column_of(&cells, groups, |&sum| split_halves(sum).0),
        ])
    }
}

#[derive(Default)]
struct FloatSum {
    cells: Vec<f64>,
}

/// Several running sums, because the compiler may not reorder float additions to vectorise one.
#[inline(always)]
fn float_sum(codes: &[i64]) -> f64 {
    let (whole, rest) = codes.as_chunks::<16>();
    let mut sums = [0.0; 16];
    for chunk in whole {
        sums = std::array::from_fn(|lane| sums[lane] + code_to_float(chunk[lane]));
    }
    let fours: [f64; 4] =
        std::array::from_fn(|lane| (sums[lane] + sums[lane + 8]) + (sums[lane + 4] + sums[lane + 12]));
    rest.iter().fold((fours[0] + fours[2]) + (fours[1] + fours[3]), |sum, &code| sum + code_to_float(code))
}

impl Cells for FloatSum {
    fn add(&mut self, lanes: &[&Lane], groups: Groups, slots: usize) -> Result<()> {
        self.cells.resize(slots, 0.0);
        let (cells, one) = (&mut self.cells[..], |cell: &mut f64, code| *cell += code_to_float(code));
        vectorized!(update(
            cells,
            groups,
            lanes[0].codes(),
            one,
            #[inline(always)]
            |cell, run| *cell += float_sum(run)
        ));
        Ok(())
    }

    fn take(&mut self, groups: &[u32]) -> Result<Vec<Column>> {
        Ok(vec![column_of(&std::mem::take(&mut self.cells), groups, |&sum| float_to_code(sum))])
    }
}
