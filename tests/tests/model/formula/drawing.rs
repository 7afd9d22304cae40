//! Draws formulas whose types fit.

use std::rc::Rc;

use furldb::ColumnType::{self, Boolean, Bytes, Float64, Int64, Json, String, Timestamp, UInt64};
use furldb::{Part, Value};

use super::numbers::{Operator, Rounding, common_type, decimal, is_decimal};
use super::texts::PATTERNS;
use super::{Formula, Function};
use crate::calendar::{PARTS, ZONES};
use crate::condition::Scope;
use crate::field::Field;
use crate::json;

type Drawn = Option<Rc<Field>>;

fn constant(value: impl Into<Value>) -> Rc<Field> {
    let value = value.into();
    let of = match value {
        Value::Boolean(_) => Boolean,
        Value::Int64(_) => Int64,
        Value::UInt64(_) => UInt64,
        Value::Decimal { scale, .. } => decimal(scale),
        Value::Float64(_) => Float64,
        Value::String(_) => String,
        Value::Bytes(_) => Bytes,
        _ => Timestamp,
    };
    Rc::new(Field::computed(0, Formula::Constant(value), of))
}

impl Scope<'_> {
    /// One of its fields, or a formula of them.
    pub fn field(&self) -> Rc<Field> {
        self.dice.maybe(3, || self.formula()).flatten().unwrap_or_else(|| self.dice.pick(self.fields))
    }

    /// A formula of its fields, if it computes and they allow for one. Few of them fail on most rows.
    pub fn formula(&self) -> Drawn {
        let inner = Scope { depth: self.dice.below(self.depth.max(1)), ..*self };
        let tries = if self.depth == 0 || self.fields.is_empty() { 0 } else { 6 };
        (0..tries)
            .filter_map(|_| inner.attempt())
            .find(|field| !field.fails_often || self.dice.one_in(if self.is_stored { 2 } else { 5 }))
    }

    /// A field that can be computed with, of a type that is `wanted`.
    pub fn operand(&self, wanted: impl Fn(ColumnType) -> bool) -> Drawn {
        let drawn = (0..6).map(|_| self.formula().unwrap_or_else(|| self.dice.pick(self.fields)));
        drawn.into_iter().find(|field| wanted(field.of) && !field.is_json() && field.def.hll_precision.is_none())
    }

    /// One that can stand beside `field`.
    pub fn peer(&self, field: &Field) -> Drawn {
        self.operand(|of| of == field.of || (of.is_number() && field.of.is_number()))
    }

    fn peer_or_constant(&self, field: &Field) -> Rc<Field> {
        self.dice.maybe(2, || self.peer(field)).flatten().unwrap_or_else(|| match self.dice.one_in(2) {
            true if field.of.is_number() => self.small_number(),
            _ => constant(self.dice.pick(&field.common)),
        })
    }

    fn small_number(&self) -> Rc<Field> {
        let whole = self.dice.pick(&[1, 2, 3, 8, 31, 100, 1000, -1, -7, 0]);
        constant(match self.dice.below(7) {
            0 => Value::UInt64(whole as u64 % 1001),
            1 => Value::Float64(whole as f64 / 4.0),
            2 => Value::Decimal { units: whole.into(), scale: 1 },
            _ => Value::Int64(whole),
        })
    }

    /// Mostly one of the `usual`.
    fn integer(&self, usual: &[i64]) -> Rc<Field> {
        let computed = self.dice.maybe(5, || self.operand(|of| of == Int64)).flatten();
        computed.unwrap_or_else(|| constant(self.dice.pick(usual)))
    }

    fn made(&self, formula: Formula, of: ColumnType) -> Drawn {
        Some(Rc::new(Field::computed(self.dice.bits(), formula, of).sampled(self.dice, self.era)))
    }

    fn call(&self, function: Function, arguments: impl Into<Vec<Rc<Field>>>, of: ColumnType) -> Drawn {
        self.made(Formula::Call(function, arguments.into()), of)
    }

    fn attempt(&self) -> Drawn {
        match self.dice.below(20) {
            _ if self.fields.iter().any(|field| field.is_json()) && self.dice.one_in(2) => self.of_json(),
            0..6 => self.arithmetic(),
            6 | 7 => self.of_one_number(),
            8 | 9 => self.cast(),
            10 | 11 => self.choice(),
            12 | 13 => self.case(),
            14 => self.made(Formula::Truth(self.short_condition()), Boolean),
            15 | 16 => self.of_time(),
            _ => self.of_text(),
        }
    }

    fn arithmetic(&self) -> Drawn {
        use Operator::*;
        let operator = self.dice.pick(&[Add, Subtract, Multiply, Multiply, Divide, Modulo]);
        let first = self.operand(ColumnType::is_number)?;
        let mut sides =
            [first.clone(), self.dice.maybe(2, || self.peer(&first)).flatten().unwrap_or(self.small_number())];
        if self.dice.one_in(4) {
            sides.reverse();
        }
        let divisor = if let Some(Formula::Constant(value)) = &sides[1].formula { Some(value) } else { None };
        let of = operator.type_of(sides[0].of, sides[1].of, divisor)?;
        self.call(Function::Arithmetic(operator), sides, of)
    }

    fn of_one_number(&self) -> Drawn {
        let dice = self.dice;
        let number = self.operand(ColumnType::is_number)?;
        let own = common_type(number.of, number.of);
        match dice.below(8) {
            0 => self.call(Function::Negate, [number], own),
            1 => self.call(Function::Abs, [number], own),
            2 | 3 if own != Float64 => {
                let places = dice.pick(&[-2, 0, 1, 3, 20]);
                self.call(Function::RoundTo(places), [number], decimal(places.max(0) as u8))
            }
            4 | 5 if own.scale() <= 30 => {
                let count = constant(dice.pick(&[1, 4, 10, 100, 100, 0]));
                self.call(Function::WidthBucket, [number, self.small_number(), self.small_number(), count], Int64)
            }
            _ => {
                let rounding = dice.pick(&[Rounding::Down, Rounding::Up, Rounding::Nearest]);
                self.call(Function::Round(rounding), [number], if is_decimal(own) { decimal(0) } else { Float64 })
            }
        }
    }

    fn cast(&self) -> Drawn {
        let value = self.operand(|of| !matches!(of, Bytes | Timestamp))?;
        let (precision, scale) = self.dice.pick(&[(38, 0), (38, 20), (18, 4), (9, 2), (3, 1)]);
        let to = match (value.of, self.dice.below(6)) {
            (Boolean, 0..3) | (_, 0) => Int64,
            (Boolean, _) => String,
            (_, 1) => UInt64,
            (_, 2) => Float64,
            (String, 3) => Boolean,
            (_, 3) => String,
            _ => ColumnType::Decimal { precision, scale },
        };
        self.call(Function::Cast, [value], to)
    }

    fn choice(&self) -> Drawn {
        let function = self.dice.pick(&[Function::Coalesce, Function::NullIf, Function::Least, Function::Greatest]);
        let first = self.operand(|_| true)?;
        let second = self.peer_or_constant(&first);
        let of = common_type(first.of, second.of);
        self.call(function, [first, second], of)
    }

    fn case(&self) -> Drawn {
        let dice = self.dice;
        if dice.one_in(5) {
            let then = dice.between(0, 1);
            let branches = vec![(self.short_condition(), constant(then))];
            return self.made(Formula::Case(branches, Some(constant(1 - then))), Int64);
        }
        let model = self.operand(|_| true)?;
        let value = || if dice.one_in(3) { model.clone() } else { self.peer_or_constant(&model) };
        let branches = dice.list(1, dice.pick(&[1, 3]), || (self.short_condition(), value()));
        let otherwise = (!dice.one_in(3)).then(value);
        let types = branches.iter().map(|(_, then)| then).chain(&otherwise).map(|value| value.of);
        let of = types.fold(branches[0].1.of, common_type);
        self.made(Formula::Case(branches, otherwise), of)
    }

    fn of_time(&self) -> Drawn {
        let dice = self.dice;
        let time = self.operand(|of| of == Timestamp)?;
        let bucket = self.era.bucket(dice);
        let name = || constant(dice.pick(&ZONES));
        let zone = match self.fields.iter().find(|field| field.holds_zones) {
            _ if !bucket.suits_zones() => None,
            Some(column) if !dice.one_in(4) => Some(column.clone()),
            _ if dice.one_in(5) => {
                self.made(Formula::Case(vec![(self.short_condition(), name())], Some(name())), String)
            }
            _ => dice.maybe(2, name),
        };
        let arguments: Vec<_> = [time].into_iter().chain(zone).collect();
        match dice.pick(&PARTS) {
            _ if dice.one_in(3) => self.call(Function::Bucket(bucket.grain), arguments, Timestamp),
            part @ (Part::Second | Part::Epoch) => self.call(Function::Part(part), arguments, decimal(6)),
            Part::Milliseconds => self.call(Function::Part(Part::Milliseconds), arguments, decimal(3)),
            part => self.call(Function::Part(part), arguments, Int64),
        }
    }

    fn of_json(&self) -> Drawn {
        use json::Operator::{Contains, Get, HasKey, Text, Type};
        let dice = self.dice;
        let documents: Vec<_> = self.fields.iter().filter(|field| field.is_json()).cloned().collect();
        let key = || constant(dice.pick(&json::KEYS[..dice.pick(&[2, json::KEYS.len()])]));
        let mut value = dice.pick(&documents);
        for _ in 0..dice.pick(&[0, 1, 1, 1, 2, 2, 3]) {
            let step = if dice.one_in(8) { constant(dice.between(-2, 2)) } else { key() };
            value = self.call(Function::Json(Get), [value, step], Json)?;
        }
        match dice.below(8) {
            0 => Some(value).filter(|value| value.formula.is_some()),
            1 => self.call(Function::Json(Type), [value], String),
            2 => self.call(Function::Json(HasKey), [value, key()], Boolean),
            3 => {
                let part = json::random(dice, dice.below(3)).to_string().into();
                let part = constant(if dice.one_in(2) { dice.pick(&value.common) } else { part });
                self.call(Function::Json(Contains), [value, part], Boolean)
            }
            4 => {
                let text = self.call(Function::Json(Text), [value], String)?;
                self.call(Function::Cast, [text], dice.pick(&[Int64, Float64]))
            }
            _ => self.call(Function::Json(Text), [value], String),
        }
    }

    fn of_text(&self) -> Drawn {
        let dice = self.dice;
        let text = self.operand(ColumnType::is_text)?;
        match dice.below(9) {
            _ if text.of == Bytes => self.call(Function::Concat, [text.clone(), self.peer_or_constant(&text)], Bytes),
            0 => self.call(Function::Lower, [text], String),
            1 => self.call(Function::Upper, [text], String),
            2 => self.call(Function::Length, [text], Int64),
            3 => self.call(Function::Substr, [text, self.integer(&[1, 1, 2, 0, -1]), self.integer(&[0, 1, 3])], String),
            4 => {
                let separator =
                    if dice.one_in(4) { self.peer(&text)? } else { constant(dice.pick(&["a", "b", "1", ""])) };
                self.call(Function::SplitPart, [text, separator, self.integer(&[1, 2, -1, -2])], String)
            }
            5 | 6 => self.call(Function::Extract(dice.pick(&PATTERNS)), [text], String),
            7 => self.call(Function::Concat, [text.clone(), self.peer_or_constant(&text)], String),
            _ => self.call(Function::Concat, [self.operand(|of| !matches!(of, Bytes | Timestamp))?, text], String),
        }
    }
}
