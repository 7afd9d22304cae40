//! Columns with the values that are written to them, and the fields that are computed from those.

use std::borrow::Cow;
use std::fmt;
use std::rc::Rc;

use furldb::sketch::{Hll, Sketch};
use furldb::{ColumnDef, ColumnType, Expr, Value, col};

use crate::calendar::{DAY, Era, ZONES};
use crate::dice::Dice;
use crate::failure::{Outcome, Risk};
use crate::formula::{Formula, Function};
use crate::json;
use crate::values::canonical;

pub const TIME: &str = "ts";
/// Of every column of HLL images.
pub const IMAGE_PRECISION: u8 = 8;

/// A value for each [slot](Field::slot) that there was when it was written. The first is the time.
pub type Row = Rc<[Value]>;

pub fn time_of(row: &Row) -> i64 {
    if let Value::Timestamp(time) = row[0] { time } else { unreachable!("every row has a time") }
}

#[derive(Clone)]
pub struct Field {
    /// Its place in a row. Unlike its name, this is never used again. That of a formula is past the end of any row.
    pub slot: usize,
    pub def: ColumnDef,
    pub of: ColumnType,
    /// The values that it mostly has. Few make a good dimension.
    pub common: Vec<Value>,
    /// Whether it has the extremes of its type, which overflow sums.
    is_wild: bool,
    is_unbounded: bool,
    pub holds_zones: bool,
    pub formula: Option<Formula>,
    /// Whether its formula fails on many of the usual rows.
    pub fails_often: bool,
}

impl fmt::Debug for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.expr())
    }
}

impl PartialEq for Field {
    fn eq(&self, other: &Self) -> bool {
        self.slot == other.slot
    }
}

const WORDS: [&str; 16] =
    ["", "a", "A", "ab", "abc", "aB", "b", "a\0", "a%", "a_c", "a\\", "é", "É", "a\nb", "\u{10ffff}", "zz top"];
const BYTES: [&[u8]; 7] = [b"", b"\0", b"\0\0", b"a", b"a\xff", b"\xff", b"\xff\xff"];
const FLOATS: [f64; 7] = [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, 5e-324, 0.1 + 0.2];

impl Field {
    pub fn time() -> Rc<Self> {
        let mut def = ColumnDef::new(TIME, ColumnType::Timestamp);
        def.nullable = false;
        Rc::new(Self { common: vec![Value::Timestamp(19_900 * DAY)], is_unbounded: true, ..Self::new(0, def) })
    }

    fn new(slot: usize, def: ColumnDef) -> Self {
        Self {
            slot,
            of: def.column_type,
            def,
            common: Vec::new(),
            is_wild: false,
            is_unbounded: false,
            holds_zones: false,
            formula: None,
            fails_often: false,
        }
    }

    /// `identity` tells it from other formulas.
    pub fn computed(identity: u64, formula: Formula, of: ColumnType) -> Self {
        let slot = identity as usize | 1 << 31;
        Self { formula: Some(formula), ..Self::new(slot, ColumnDef::new(format!("f{slot:x}"), of)) }
    }

    /// A formula, with the values that it has for some usual rows.
    pub fn sampled(mut self, dice: &Dice, era: Era) -> Self {
        const SAMPLES: usize = 5;
        let columns = Rc::new(self.clone()).columns();
        let mut failures = 0;
        for _ in 0..SAMPLES {
            let mut row = vec![Value::Null; columns.iter().fold(1, |slots, column| slots.max(column.slot + 1))];
            for column in &columns {
                row[column.slot] = canonical(dice.pick(&column.common));
            }
            row[0] = Value::Timestamp(era.time(dice));
            match self.value(&row.into(), &Risk::default()).map(Cow::into_owned) {
                Ok(Value::Null) => {}
                Ok(value) => self.common.push(value),
                Err(_) => failures += 1,
            }
        }
        if self.common.is_empty() {
            self.common.push(self.numbered(0));
        }
        Self { fails_often: failures > 0, ..self }
    }

    /// The same field, written another way if there is one.
    pub fn respelled(self: &Rc<Self>) -> Rc<Self> {
        let formula = self.formula.as_ref().and_then(Formula::mirrored);
        if formula.is_some() { Rc::new(Self { formula, ..Self::clone(self) }) } else { self.clone() }
    }

    /// The columns that it is made of.
    pub fn columns(self: &Rc<Self>) -> Vec<Rc<Self>> {
        match &self.formula {
            Some(formula) => formula.parts().iter().flat_map(Self::columns).collect(),
            None => vec![self.clone()],
        }
    }

    pub fn is_json(&self) -> bool {
        self.of == ColumnType::Json
    }

    /// Whether its values may pass 64 bits.
    pub fn is_computed_decimal(&self) -> bool {
        self.formula.is_some() && matches!(self.of, ColumnType::Decimal { .. })
    }

    /// Whether it is what a grain gives: the time's bucket in a constant zone.
    pub fn is_bucket_of_time(&self) -> bool {
        let Some(Formula::Call(Function::Bucket(_), arguments)) = &self.formula else { return false };
        arguments[0].slot == 0 && arguments[1..].iter().all(|zone| zone.columns().is_empty())
    }

    pub fn expr(&self) -> Expr {
        self.formula.as_ref().map_or_else(|| col(self.name()), |formula| formula.expr(self.of))
    }

    /// As a dimension, or a column of a result.
    pub fn named_expr(&self) -> Expr {
        if self.formula.is_some() { self.expr().named(self.name()) } else { self.expr() }
    }

    pub fn random(dice: &Dice, slot: usize, name: String, nullable: bool) -> Rc<Self> {
        use ColumnType::*;
        let decimal = dice.pick(&[(18, 0), (18, 18), (9, 2), (2, 1)]);
        let decimal = Decimal { precision: decimal.0, scale: decimal.1 };
        let of =
            dice.pick(&[Boolean, Int64, Int64, UInt64, decimal, Float64, Float64, String, String, Bytes, Timestamp]);
        let of = if dice.one_in(7) { Json } else { of };
        let mut def = ColumnDef::new(name, of);
        (def.nullable, def.hll_precision) = (nullable, (of == Bytes && dice.one_in(3)).then_some(IMAGE_PRECISION));
        let is_unbounded = def.hll_precision.is_none() && dice.one_in(3);
        let holds_zones = of == String && !is_unbounded && dice.one_in(3);
        let mut field = Self { is_wild: dice.one_in(3), is_unbounded, holds_zones, ..Self::new(slot, def) };
        let most = if field.def.hll_precision.is_some() { 4 } else { dice.pick(&[3, 6, 40]) };
        field.common = dice.list(2, most, || field.fresh(dice));
        Rc::new(field)
    }

    pub fn name(&self) -> &str {
        &self.def.name
    }

    pub fn value<'a>(&self, row: &'a Row, risk: &Risk) -> Outcome<Cow<'a, Value>> {
        match &self.formula {
            Some(formula) => formula.value(self.of, row, risk).map(Cow::Owned),
            None => Ok(Cow::Borrowed(row.get(self.slot).unwrap_or(&Value::Null))),
        }
    }

    pub fn value_or_null(&self, row: &Row) -> Value {
        self.value(row, &Risk::default()).map_or(Value::Null, Cow::into_owned)
    }

    /// Values rise with `number`, as far as the type allows.
    fn numbered(&self, number: i64) -> Value {
        match self.of {
            ColumnType::Boolean => Value::Boolean(number % 2 == 0),
            ColumnType::Int64 => Value::Int64(number),
            ColumnType::UInt64 => Value::UInt64(number.unsigned_abs()),
            ColumnType::Decimal { precision, scale } => {
                Value::Decimal { units: i128::from(number) % 10i128.pow(precision.into()), scale }
            }
            ColumnType::Float64 => Value::Float64(number as f64 / 100.0),
            ColumnType::String => Value::String(format!("{}{number}", WORDS[number.unsigned_abs() as usize / 64 % 5])),
            ColumnType::Bytes => Value::Bytes(number.to_be_bytes()[4..].into()),
            ColumnType::Timestamp => Value::Timestamp(number % (700_000 * DAY)),
            ColumnType::Json => json::text_of(&json::numbered(number)).into(),
            other => panic!("the tests lack {other:?}"),
        }
    }

    fn extreme(&self, dice: &Dice) -> Value {
        let (sign, bits) = (dice.pick(&[1, -1]), dice.bits());
        match self.of {
            ColumnType::Int64 => dice.pick(&[i64::MIN, i64::MIN + 1, i64::MAX, 1 << 52, bits as i64]).into(),
            ColumnType::UInt64 => dice.pick(&[u64::MAX, 1 << 63, (1 << 63) - 1, 0, bits]).into(),
            ColumnType::Float64 if dice.one_in(2) => (sign as f64 * dice.pick(&FLOATS)).into(),
            ColumnType::Float64 => (sign as f64 * dice.pick(&[f64::MAX, 1e15 + 0.25, f64::from_bits(bits)])).into(),
            ColumnType::Decimal { precision, .. } => self.numbered(sign * (10i64.pow(precision.into()) - 1)),
            ColumnType::String => format!("{}{bits:x}", "long ".repeat(dice.below(60))).into(),
            _ => self.numbered(bits as i64),
        }
    }

    fn fresh(&self, dice: &Dice) -> Value {
        match self.of {
            _ if self.def.hll_precision.is_some() => {
                let mut sketch = Hll::new(IMAGE_PRECISION + dice.pick(&[0, 2]));
                (0..dice.pick(&[0, 3, 20, 300])).for_each(|_| sketch.add(Hll::coupon(&dice.bits().to_le_bytes())));
                sketch.to_image().into()
            }
            _ if self.is_wild && dice.one_in(3) => self.extreme(dice),
            _ if self.holds_zones => dice.pick(&[&ZONES[..], &["UTC"]].concat()).into(),
            ColumnType::String if !dice.one_in(4) => dice.pick(&WORDS).into(),
            ColumnType::Json if !dice.one_in(4) => json::text_of(&json::random(dice, 3)).into(),
            ColumnType::Bytes if !dice.one_in(4) => dice.pick(&BYTES).into(),
            ColumnType::Float64 if dice.one_in(8) => dice.pick(&[0.0, -0.0, 1.0 / 3.0]).into(),
            _ => {
                let most = dice.pick(&[5, 300, 1 << 20]);
                self.numbered(dice.between(-most, most))
            }
        }
    }

    /// A value to compare it with: mostly one that it has.
    pub fn literal(&self, dice: &Dice, era: Era, rows: &[Row]) -> Value {
        let quarters = dice.between(-20, 20);
        match dice.below(16) {
            0..7 if !rows.is_empty() => self.value_or_null(&dice.pick(rows)),
            7 if dice.one_in(3) => Value::Null,
            _ if self.slot == 0 => Value::Timestamp(era.time(dice)),
            8 | 9 if self.of.is_number() => dice.pick(&[
                Value::Int64(quarters),
                Value::UInt64(quarters.unsigned_abs()),
                Value::Float64(quarters as f64 / 4.0),
                Value::Decimal { units: (quarters * 250).into(), scale: 3 },
                Value::Float64(dice.pick(&[f64::NAN, f64::NEG_INFINITY, 1e40, -1e25])),
            ]),
            10 | 11 => self.fresh(dice),
            _ => dice.pick(&self.common),
        }
    }

    /// The values of one batch, in a shape that suits one encoding or another.
    pub fn values(&self, dice: &Dice, rows: usize) -> Vec<Value> {
        let (shape, run, step) = (dice.below(5), dice.pick(&[1, 1, 7, 700, 5000]), dice.pick(&[1, 10, 1000]));
        let nulls = dice.pick(&[0, 0, 0, 1, 10, 50, 100]) * usize::from(self.def.nullable);
        let (mut number, mut value) = (dice.pick(&[0, -500, 1_000_000_000]), Value::Null);
        let mut draw = || match shape {
            _ if dice.below(100) < nulls => Value::Null,
            _ if !self.is_unbounded => dice.pick(&self.common),
            _ if self.is_wild && dice.one_in(300) => self.extreme(dice),
            0 => self.fresh(dice),
            1 => self.numbered(number + dice.between(0, 250) * step),
            2 => self.numbered((dice.bits() >> 24) as i64),
            _ => {
                number += if shape == 3 { step } else { dice.between(-3, 9) };
                self.numbered(number)
            }
        };
        let next = |row: usize| {
            if row.is_multiple_of(run) || rows < 20 {
                value = draw();
            }
            value.clone()
        };
        (0..rows).map(next).collect()
    }
}

/// The times of one batch: scattered, evenly spaced, or close together.
pub fn times(dice: &Dice, era: Era, rows: usize) -> Vec<Value> {
    let (shape, start, has_stray) = (dice.below(4), era.time(dice), dice.one_in(25));
    let step = dice.pick(&[1, 8, 40]) * era.unit / rows.max(1) as i64;
    let time = |row: usize| match shape {
        _ if has_stray && row == 0 => Era::stray_time(dice),
        0 => start + row as i64 * step,
        1 => start + dice.between(0, 2) * era.unit,
        _ => era.time(dice),
    };
    (0..rows).map(time).map(Value::Timestamp).collect()
}
