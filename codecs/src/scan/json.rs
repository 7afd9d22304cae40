//! Rewrites what is asked of a JSON column as expressions over the fields that this segment has for it.
//!
//! `(attrs->>'status')::BIGINT` becomes the column of the integers at that path. If the path has strings too, it becomes
//! `coalesce(integers, strings::BIGINT)`, since no row has both. Text is put together only for objects that are needed whole.

use std::sync::Arc;

use super::slots::Source;
use super::{LiveRows, ScanPlan};
use crate::ColumnType::{self, Boolean, Float64};
use crate::expression::JsonOperation::{self, Contains, Get, HasKey, Text, Type};
use crate::expression::{Bounds, Call, Function, Operation, Scalar, Typed};
use crate::filter::{Predicate, Spans, Test, Values};
use crate::json::{Json, Kind, Leaf, Path};
use crate::segment::json::FieldCodes;
use crate::{ColumnId, Documents, Expression, Result, Segment, Value};

/// From here on, the columns that a plan makes for itself are numbered by their slots.
const FIRST_MADE: u32 = 0x6000_0000;
/// No segment has it, so it is NULL.
const NO_COLUMN: ColumnId = ColumnId(FIRST_MADE - 1);

/// One path of one JSON column.
#[derive(Clone)]
struct Place {
    documents: Documents,
    path: Path,
}

/// The column of one of the fields at a place.
#[derive(Clone, Copy)]
struct Piece {
    kind: Kind,
    column: ColumnId,
}

/// The fields at a place, once they have been looked up.
pub(super) struct KnownPath {
    column: ColumnId,
    path: Path,
    pieces: Vec<Piece>,
}

/// The value at a place, and the calls that it goes through in turn. Their other arguments are constants.
struct Chain<'a> {
    place: Place,
    calls: Vec<&'a Call>,
}

/// The objects at a place, as a slot. Its codes are the numbers of their rows, so only a formula can read it.
pub(super) struct Objects {
    /// The slots of the objects' field, and of the size of each row's whole value.
    pub inputs: [usize; 2],
    pub documents: Documents,
    pub path: Path,
}

/// The slot of a column that a plan has made for itself.
pub(super) fn made_slot(column: ColumnId) -> Option<usize> {
    (FIRST_MADE..FIRST_MADE + (1 << 29)).contains(&column.0).then(|| (column.0 - FIRST_MADE) as usize)
}

impl Piece {
    fn typed(self) -> Typed {
        Typed::column(self.column, self.kind.column_type(), true)
    }

    fn is_there(self) -> Predicate {
        Predicate::not_null(self.column)
    }

    /// Whether a cast of its column gives what a cast of its JSON, or of the text of that, does.
    fn casts_alike(self, to: ColumnType) -> bool {
        matches!((self.kind, to), (Kind::Float, Float64) | (Kind::Boolean, Boolean))
            || (self.kind == Kind::Integer && to.is_number())
    }
}

fn operation_of(call: &Call) -> Option<Operation> {
    if let Function::Public(operation) = call.function { Some(operation) } else { None }
}

fn json_operation(call: &Call) -> Option<JsonOperation> {
    if let Operation::Json(operation) = operation_of(call)? { Some(operation) } else { None }
}

/// The second argument of a call in a chain, if that is a text.
fn constant_of(call: &Call) -> Option<&[u8]> {
    if let Scalar::Text(text) = call.arguments.get(1)?.expression.as_literal()? { Some(text) } else { None }
}

fn through(value: Expression, calls: &[&Call]) -> Expression {
    calls.iter().fold(value, |value, &call| {
        let mut call = call.clone();
        call.arguments[0].expression = value;
        Expression::Call(Arc::new(call))
    })
}

fn as_json(kind: Kind, value: Typed) -> Expression {
    Typed::internal(Function::OfField(kind), vec![value], ColumnType::Json).expression
}

fn literal(value: impl Into<Value>) -> Result<Typed> {
    Typed::literal(&value.into())
}

/// The integers whose texts are in `texts`, if that is a list of texts or all but such a list.
fn integers_among(texts: &Spans<Vec<u8>>) -> Option<Spans<i64>> {
    let (ranges, []) = texts.cuts().as_chunks() else { return None };
    let mut integers = Vec::new();
    for [text, next] in ranges {
        next.strip_prefix(&text[..]).filter(|rest| *rest == [0])?;
        let integer = str::from_utf8(text).ok().and_then(|text| text.parse::<i64>().ok());
        integers.extend(integer.filter(|integer| integer.to_string().as_bytes() == text));
    }
    let listed = Spans::of(integers);
    Some(if texts.starts_inside() { listed.complement() } else { listed })
}

impl Segment {
    /// The column whose codes are the values of `expression` here: itself, or the one field of a common path.
    pub fn column_of(self: &Arc<Self>, expression: &Expression) -> Result<Option<ColumnId>> {
        if !matches!(expression, Expression::Call(_)) || !self.has_documents() {
            return Ok(expression.as_column());
        }
        let mut plan = ScanPlan::new(LiveRows { segment: self.clone(), deleted: None }, &Predicate::TRUE, false)?;
        Ok(plan.over_fields(expression)?.as_column().filter(|&column| made_slot(column).is_none()))
    }
}

impl ScanPlan {
    /// The same value, with each chain that its calls reach as one over fields. Conditions are left to [`Self::test_of_fields`].
    pub(super) fn over_fields(&mut self, expression: &Expression) -> Result<Expression> {
        let Expression::Call(call) = expression else { return Ok(expression.clone()) };
        if !self.rows.segment.has_documents() {
            return Ok(expression.clone());
        }
        let Some(Chain { place, calls }) = self.chain(expression)? else {
            let mut call = Call::clone(call);
            for argument in &mut call.arguments {
                argument.expression = self.over_fields(&argument.expression)?;
            }
            return Ok(Expression::Call(Arc::new(call)));
        };
        let mut values = Vec::new();
        for piece in self.pieces(&place)? {
            values.extend(self.value_of(&place, piece, &calls)?.map(|value| Typed::any(value, call.of)));
        }
        Ok(match &values[..] {
            [] => NO_COLUMN.into(),
            [only] => only.expression.clone(),
            _ => Typed::internal(Operation::Coalesce.into(), values, call.of).expression,
        })
    }

    /// A test of a chain as tests of its fields, for which blocks are skipped and indexes used.
    pub(super) fn test_of_fields(&mut self, tested: &Expression, test: &Test) -> Result<Option<Predicate>> {
        let Some(Chain { place, calls }) = self.chain(tested)? else { return Ok(None) };
        let values = if test.nulls { test.values.clone().complement() } else { test.values.clone() };
        let wanted = Test { nulls: false, values };
        let mut tests = Vec::new();
        for piece in self.pieces(&place)? {
            tests.push(self.test_of(&place, piece, &calls, &wanted)?);
        }
        let any = Predicate::any(tests);
        Ok(Some(if test.nulls { any.complement() } else { any }))
    }

    fn chain<'a>(&self, expression: &'a Expression) -> Result<Option<Chain<'a>>> {
        let Expression::Call(call) = expression else { return Ok(None) };
        let Some((first, others)) = call.arguments.split_first() else { return Ok(None) };
        if let (Function::Document, Some(column)) = (call.function, first.expression.as_column()) {
            let root = |documents| Chain { place: Place { documents, path: Path::default() }, calls: Vec::new() };
            return Ok(self.rows.segment.documents(column)?.map(root));
        }
        if !call.is_strict() || !first.of.is_text() || others.iter().any(|it| it.expression.as_literal().is_none()) {
            return Ok(None);
        }
        let Some(mut chain) = self.chain(&first.expression)? else { return Ok(None) };
        match (json_operation(call), constant_of(call)) {
            (Some(Get), Some(key)) if chain.calls.is_empty() && chain.place.path.splits_objects() => {
                chain.place.path.push(key);
            }
            _ => chain.calls.push(call),
        }
        Ok(Some(chain))
    }

    fn pieces(&mut self, Place { documents, path }: &Place) -> Result<Vec<Piece>> {
        if let Some(known) = self.paths.iter().find(|known| known.column == documents.id() && known.path == *path) {
            return Ok(known.pieces.clone());
        }
        let mut pieces = Vec::new();
        for field in documents.fields_at(path)? {
            let column = match field.codes {
                FieldCodes::Common(column, _) => column,
                FieldCodes::Rare(sparse) => {
                    let bounds = Bounds::of_codes(Some(sparse.bounds), true);
                    let slot = self.add_slot(Source::Rare(sparse), bounds, field.words);
                    ColumnId(FIRST_MADE + slot as u32)
                }
            };
            pieces.push(Piece { kind: field.kind, column });
        }
        self.paths.push(KnownPath { column: documents.id(), path: path.clone(), pieces: pieces.clone() });
        Ok(pieces)
    }

    /// What `calls` make of the values of one field; `None` if that is always NULL.
    fn value_of(&mut self, place: &Place, piece: Piece, calls: &[&Call]) -> Result<Option<Expression>> {
        use Operation::{Cast, Json as Of};
        let operations: Vec<_> = calls.iter().map_while(|call| operation_of(call)).collect();
        let where_there = |value| Typed::case(vec![(piece.is_there(), value)], literal(Value::Null)?);
        let (value, done) = match (piece.kind, &operations[..]) {
            (Kind::Null, [Of(Text), ..]) => return Ok(None),
            (Kind::String, [Of(Text), ..]) => (piece.column.into(), 1),
            (kind, [Of(Type), ..]) => (where_there(literal(kind.type_name())?)?.expression, 1),
            (_, &[Of(Text), Cast(to), ..]) if piece.casts_alike(to) => (piece.typed().cast(to)?.expression, 2),
            (_, &[Cast(to), ..]) if piece.casts_alike(to) => (piece.typed().cast(to)?.expression, 1),
            (Kind::Object, _) if let Some(holds) = self.truth_of_objects(place, piece, calls)? => {
                (Typed::case(vec![(holds, literal(true)?)], where_there(literal(false)?)?)?.expression, 1)
            }
            (Kind::Object, [Of(Get), ..]) => return Ok(None),
            (Kind::Object, _) => (self.objects(place, piece)?, 0),
            (kind, _) => (as_json(kind, piece.typed()), 0),
        };
        Ok(Some(through(value, &calls[done..])))
    }

    /// The whole text of the objects at a place.
    fn objects(&mut self, Place { documents, path }: &Place, piece: Piece) -> Result<Expression> {
        let inputs = [self.slot_of(&piece.column.into())?, self.slot_of(&documents.id().into())?];
        let is_it = |source: &Source| matches!(source, Source::Objects(known) if known.inputs == inputs);
        let slot = self.slots.iter().position(|slot| is_it(&slot.source)).unwrap_or_else(|| {
            let objects = Objects { inputs, documents: documents.clone(), path: path.clone() };
            let rows = Bounds::of_codes(Some((0, self.rows.segment.rows() as i64)), true);
            self.add_slot(Source::Objects(Box::new(objects)), rows, None)
        });
        Ok(Typed::document(Typed::column(ColumnId(FIRST_MADE + slot as u32), ColumnType::Json, true)).expression)
    }

    /// The rows of one field for which `calls` give a value that passes `test`. NULL does not.
    fn test_of(&mut self, place: &Place, piece: Piece, calls: &[&Call], test: &Test) -> Result<Predicate> {
        let only_if = |passes: bool, rows: Predicate| if passes { rows } else { Predicate::FALSE };
        let passes = |value: Expression| value.evaluate(&[]).ok().map(|value| test.passes(&value));
        let of_code = |code: i64| passes(through(as_json(piece.kind, literal(code).ok()?), calls));
        let operations: Vec<_> = calls.iter().map(|call| json_operation(call)).collect();
        let takes_all = test.values == Values::Codes(Spans::constant(true));
        Ok(match (piece.kind, &operations[..], &test.values) {
            (Kind::Null, ..) if let Some(passes) = of_code(0) => only_if(passes, piece.is_there()),
            (Kind::Boolean, ..) if let (Some(no), Some(yes)) = (of_code(0), of_code(1)) => {
                let codes = [(0, no), (1, yes)].into_iter().filter_map(|(code, passes)| passes.then_some(code));
                Predicate::codes(piece.column, Spans::of(codes.collect()))
            }
            (_, [] | [Some(Text)], _) if takes_all => piece.is_there(),
            (kind, [Some(Type), ..], _)
                if let Some(passes) = passes(through(literal(kind.type_name())?.expression, &calls[1..])) =>
            {
                only_if(passes, piece.is_there())
            }
            (Kind::Integer, [Some(Text)], Values::Text(texts)) if let Some(integers) = integers_among(texts) => {
                Predicate::codes(piece.column, integers)
            }
            (Kind::Object, ..) if let Some(holds) = self.truth_of_objects(place, piece, calls)? => {
                let fails = Predicate::all([piece.is_there(), holds.complement()]);
                let passes = |truth: i128| test.passes(&Scalar::Code(truth));
                Predicate::any([only_if(passes(1), holds), only_if(passes(0), fails)])
            }
            _ => match self.value_of(place, piece, calls)? {
                Some(value) => Predicate::column(value, false, test.values.clone()),
                None => Predicate::FALSE,
            },
        })
    }

    /// If `calls` are just `?` or `@>`, the rows that have an object at `place` for which that is true.
    fn truth_of_objects(&mut self, place: &Place, objects: Piece, calls: &[&Call]) -> Result<Option<Predicate>> {
        let [call] = calls else { return Ok(None) };
        match (json_operation(call), constant_of(call)) {
            (Some(HasKey), Some(key)) => {
                let pieces = self.pieces(&Place { path: place.path.with(key), ..place.clone() })?;
                Ok(Some(Predicate::any(pieces.into_iter().map(Piece::is_there))))
            }
            (Some(Contains), Some(wanted)) => self.covering(place, objects, Json(wanted)).map(Some),
            _ => Ok(None),
        }
    }

    /// The rows in which one field contains `wanted`, as a part of a larger value does.
    fn covering(&mut self, place: &Place, piece: Piece, wanted: Json) -> Result<Predicate> {
        if piece.kind.type_name() != wanted.type_name() {
            return Ok(Predicate::FALSE);
        }
        let number = |text: &[u8]| match Kind::of_number(text) {
            (kind, Leaf::Code(code)) if kind == piece.kind => vec![code],
            _ => Vec::new(),
        };
        let codes = match piece.kind {
            Kind::Object => {
                let mut tests = vec![piece.is_there()];
                for (key, part) in wanted.members() {
                    let inner = Place { path: place.path.with(&key), ..place.clone() };
                    let each = self.pieces(&inner)?.into_iter().map(|piece| self.covering(&inner, piece, part));
                    tests.push(Predicate::any(each.collect::<Result<Vec<_>>>()?));
                }
                return Ok(Predicate::all(tests));
            }
            Kind::String => {
                let content = wanted.as_string().unwrap_or_default().into_owned();
                return Ok(Predicate::column(piece.column, false, Values::Text(Spans::of(vec![content]))));
            }
            Kind::Digits | Kind::Array | Kind::WholeObject => {
                let wanted = Expression::Literal(Arc::new(Scalar::Text(wanted.0.to_vec().into())));
                let sides = [as_json(piece.kind, piece.typed()), wanted].map(|side| Typed::any(side, ColumnType::Json));
                let contains = Typed::internal(Contains.into(), sides.into(), Boolean);
                return Ok(Predicate::codes(contains.expression, Spans::of(vec![1])));
            }
            Kind::Null => vec![0],
            Kind::Boolean => vec![(wanted.0 == b"true").into()],
            Kind::Float if !wanted.trimmed().contains(&b'.') => number(&[wanted.trimmed(), b".0"].concat()),
            Kind::Integer | Kind::Float => number(wanted.trimmed()),
        };
        Ok(Predicate::codes(piece.column, Spans::of(codes)))
    }
}
