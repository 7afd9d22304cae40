//! Expressions, once the analyser has given them their types and casts.
//!
//! The engine has one type of integers and one of times. A narrower integer is checked for its range, a reading of a clock
//! is the time at which UTC's shows it, and a date is its midnight.

use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::{Case, ScalarFunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, ReturnFieldArgs};
use furldb::plumbing::parts::number::Rounding;
use furldb::plumbing::parts::{Checked, Checker, Form, Operation};
use furldb::{ColumnType, Grain, Part, Value, lit};

use super::{Scope, Translated, value_of};
use crate::functions::{
    CANONICAL, CAST, MATCHED_PART, NEGATE, NUMERIC, REGEXP_LIKE, TIMEZONE, as_cast, bin_grain, convert_value,
    engine_operator, is_own, is_plain_cast, is_time_bucket, json_operation, operator_of, part_of_call, time_buckets,
};
use crate::rules::scalar::as_written;
use crate::value::clock::is_utc;
use crate::value::pattern;
use crate::value::types::{INTERVAL, Kind, common_type, zone_of};

/// An expression of the engine's, with the type that SQL has for it.
#[derive(Clone)]
pub(super) struct Computed {
    pub expr: furldb::Expr,
    pub of: DataType,
}

/// The engine's type for values of SQL's. Every decimal has all 38 digits.
pub(super) fn engine_type(of: &DataType) -> Option<ColumnType> {
    Some(match (Kind::of(of), of) {
        (_, DataType::Dictionary(..)) => return None,
        (Kind::Boolean, _) => ColumnType::Boolean,
        (_, DataType::UInt64) => ColumnType::UInt64,
        (Kind::Integer, _) if of.is_signed_integer() => ColumnType::Int64,
        (_, &DataType::Decimal128(_, scale @ 0..)) => ColumnType::Decimal { precision: 38, scale: scale as u8 },
        (_, DataType::Float64) => ColumnType::Float64,
        (Kind::Text, _) => ColumnType::String,
        (Kind::Json, _) => ColumnType::Json,
        (_, DataType::Binary) | (Kind::Uuid, _) => ColumnType::Bytes,
        (_, DataType::Date32 | DataType::Timestamp(TimeUnit::Microsecond, _)) => ColumnType::Timestamp,
        _ => return None,
    })
}

/// `value` with the range of the integer type `of`, if that is narrower than the engine's.
fn fitted(value: furldb::Expr, of: &DataType) -> furldb::Expr {
    match of.primitive_width() {
        Some(bytes @ ..8) if of.is_signed_integer() => furldb::Expr::call(Operation::FitBits(8 * bytes as u8), [value]),
        _ => value,
    }
}

impl Computed {
    /// It for a function that treats decimals and integers differently. A part of a time is an integer only in the engine.
    pub fn in_own_kind(self) -> furldb::Expr {
        let is_evident =
            matches!(self.expr.form(), Form::Column(_) | Form::Literal(_) | Form::Call(Operation::Cast(_), _));
        match engine_type(&self.of) {
            Some(whole @ ColumnType::Decimal { scale: 0, .. }) if !is_evident => self.expr.cast(whole),
            _ => self.expr,
        }
    }

    /// What the clock of its own zone shows at a time.
    fn reading(self) -> furldb::Expr {
        match zone_of(&self.of).filter(|zone| !is_utc(zone)) {
            Some(zone) => furldb::Expr::call(Operation::WallClock, [self.expr, lit(zone)]),
            None => self.expr,
        }
    }

    fn cast(self, to: &DataType) -> Option<furldb::Expr> {
        let target = engine_type(to)?;
        Some(match (Kind::of(&self.of), to) {
            // The engine has only its bytes, and its casts are of those.
            (kind, _) if kind == Kind::Uuid || Kind::of(to) == Kind::Uuid => (self.of == *to).then_some(self.expr)?,
            (Kind::Timestamp, DataType::Date32) => self.reading().bucket(Grain::Day),
            (Kind::Timestamp, DataType::Timestamp(_, None)) => self.reading(),
            (Kind::Timestamp | Kind::Date, DataType::Timestamp(_, zone)) => {
                let keeps_micros = zone_of(&self.of).is_some() || zone.as_deref().is_none_or(is_utc);
                keeps_micros.then_some(self.expr)?
            }
            (_, &DataType::Decimal128(precision, scale)) => {
                self.expr.cast(ColumnType::Decimal { precision, scale: scale as u8 })
            }
            _ if engine_type(&self.of) == Some(target) => fitted(self.expr, to),
            _ => fitted(self.expr.cast(target), to),
        })
    }
}

/// Whether an expression is within the engine's limits, so that no time is spent on one that is not.
fn is_small(expr: &Expr, levels_left: usize, parts_left: &mut usize) -> bool {
    let mut is_inner_small = |inner: &Expr| {
        let chains = |op: &Operator| matches!(op, Operator::And | Operator::Or);
        let is_level = !matches!(expr, Expr::BinaryExpr(BinaryExpr { op, .. }) if chains(op));
        let is_small = levels_left > 0 && is_small(inner, levels_left - usize::from(is_level), parts_left);
        Ok(if is_small { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
    };
    expr.apply_children(&mut is_inner_small).is_ok_and(|end| end != TreeNodeRecursion::Stop)
        && parts_left.checked_sub(1).map(|left| *parts_left = left).is_some()
}

impl Scope<'_> {
    /// An expression that the engine computes as SQL would, and what the engine knows of it.
    pub(super) fn computed(&self, expr: &Expr) -> Translated<(Computed, Checked)> {
        let unknown = || format!("the engine cannot compute {}", as_written(expr));
        let computed = self.analysed(expr, |scope, expr| scope.value(expr)).ok_or_else(unknown)?;
        let checked = Checker::new(&self.request.table).and_then(|checker| checker.expression(&computed.expr));
        let checked = checked.map_err(|error| format!("{}: {error}", unknown()))?;
        let has_its_type = match (engine_type(&computed.of), checked.of) {
            (Some(ColumnType::Decimal { scale, .. }), own @ (ColumnType::Decimal { .. } | ColumnType::Int64)) => {
                own.scale() == scale
            }
            (wanted, own) => wanted == Some(own),
        };
        if has_its_type { Ok((computed, checked)) } else { Err(unknown()) }
    }

    /// What `translate` makes of an expression in the form that the analyser gives it. In a plan that has not been analysed,
    /// one whose type would change is left alone, since the plan's schema has the type from before.
    pub(super) fn analysed<T>(&self, expr: &Expr, translate: impl FnOnce(&Scope, &Expr) -> Option<T>) -> Option<T> {
        if !is_small(expr, furldb::limits::FILTER_DEPTH, &mut { furldb::limits::EXPRESSION_PARTS }) {
            return None;
        }
        match self.unanalysed {
            Some((analyser, input)) => {
                translate(&Scope::new(self.request, self.schema), &analyser.expression(expr, input)?)
            }
            None => translate(self, expr),
        }
    }

    pub(super) fn value(&self, expr: &Expr) -> Option<Computed> {
        let of_type = |expr: furldb::Expr, of: DataType| engine_type(&of).map(|_| Computed { expr, of });
        match expr {
            Expr::Alias(alias) => self.value(&alias.expr),
            Expr::Column(column) => {
                let of = self.schema.field(self.place_of(column)?).data_type().clone();
                of_type(self.plain_term(expr)?.value(&self.request.table)?, of)
            }
            Expr::Literal(json, _) if Kind::of(&json.data_type()) == Kind::Json => {
                let text = value_of(&convert_value(json, &DataType::Utf8).ok()?)?;
                of_type(lit(text).cast(ColumnType::Json), json.data_type())
            }
            Expr::Literal(constant, _) => {
                let of = constant.data_type();
                let value = value_of(constant)?;
                of_type(if value == Value::Null { lit(value).cast(engine_type(&of)?) } else { lit(value) }, of)
            }
            _ if let Some((operand, to)) = as_cast(expr) => {
                let operand = self.value(operand)?;
                // In a session of DataFusion's own, other casts have its meaning.
                let has_our_meaning = CAST.arguments_of(expr).is_some() || is_plain_cast(&operand.of, &to);
                of_type(operand.cast(&to).filter(|_| has_our_meaning)?, to)
            }
            Expr::Case(case) => self.case(case),
            Expr::ScalarFunction(call) if call.name() != REGEXP_LIKE.name => self.call(call),
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::StringConcat, right }) => {
                let (left, right) = (self.value(left)?, self.value(right)?);
                let are_alike = engine_type(&left.of) == engine_type(&right.of);
                of_type(left.expr.concat(right.expr), are_alike.then_some(left.of)?)
            }
            _ => of_type(self.condition_as_value(expr)?, DataType::Boolean),
        }
    }

    fn case(&self, case: &Case) -> Option<Computed> {
        let results = case.when_then_expr.iter().map(|(_, then)| then).chain(&case.else_expr);
        let results = results.map(|result| self.value(result)).collect::<Option<Vec<_>>>()?;
        let of = common_type(&Vec::from_iter(results.iter().map(|result| result.of.clone())))?;
        let mut results = results.into_iter().map(|result| result.expr);
        // The simplifier writes `coalesce` so.
        let is_first_value =
            |(when, then): &(Box<Expr>, Box<Expr>)| matches!(&**when, Expr::IsNotNull(tested) if tested == then);
        if case.expr.is_none() && case.else_expr.is_some() && case.when_then_expr.iter().all(is_first_value) {
            return Some(Computed { expr: furldb::Expr::call(Operation::Coalesce, results), of });
        }
        let mut branches: Option<furldb::When> = None;
        for ((when, _), then) in case.when_then_expr.iter().zip(&mut results) {
            let condition = match &case.expr {
                Some(subject) => self.condition(&Expr::clone(subject).eq(*when.clone())),
                None => self.condition(when),
            };
            branches = Some(match branches {
                Some(earlier) => earlier.when(condition.ok()?, then),
                None => furldb::when(condition.ok()?, then),
            });
        }
        Some(Computed { expr: branches?.otherwise(results.next().unwrap_or(lit(Value::Null))), of })
    }

    fn call(&self, call: &ScalarFunction) -> Option<Computed> {
        // The length of a bin is an interval, which the engine has no type for.
        if let ("date_bin", [stride, time, origin @ ..], true) = (call.name(), &call.args[..], is_own(&call.func)) {
            let Computed { expr, of } = self.value(time)?;
            let origin = match origin.first() {
                Some(origin) => Some(convert_value(origin.as_literal()?, &of).ok()?),
                None => None,
            };
            return Some(Computed { expr: expr.bucket(bin_grain(stride.as_literal()?, origin.as_ref())?), of });
        }
        if let ([width, time, options @ ..], true) = (&call.args[..], is_time_bucket(call)) {
            let options = options.iter().map(|option| option.as_literal().cloned()).collect::<Option<Vec<_>>>()?;
            let Computed { expr, of } = self.value(time).filter(|time| Kind::of(&time.of) == Kind::Timestamp)?;
            let buckets = time_buckets(width.as_literal()?, &options, &of).ok()??;
            return Some(Computed { expr: expr.bucket_in(buckets.grain(), buckets.zone().unwrap_or("UTC")), of });
        }
        if let Some(seconds) = self.seconds_between(call) {
            return Some(seconds);
        }
        let arguments = call.args.iter().map(|argument| self.value(argument)).collect::<Option<Vec<_>>>()?;
        let of = result_type(call, arguments.iter().map(|argument| argument.of.clone()))?;
        let expr = if is_own(&call.func) {
            self.own_call(call, arguments, &of)?
        } else {
            builtin_call(call.name(), arguments)?
        };
        engine_type(&of).map(|_| Computed { expr, of })
    }

    /// `extract(epoch FROM later - earlier)`. The engine has no type for the interval, so it subtracts the epochs.
    fn seconds_between(&self, call: &ScalarFunction) -> Option<Computed> {
        let [_, Expr::ScalarFunction(difference)] = &call.args[..] else { return None };
        let [later, earlier] = &difference.args[..] else { return None };
        if part_of_call(call)? != Part::Epoch || operator_of(difference.name())? != Operator::Minus {
            return None;
        }
        let (later, earlier) = (self.value(later)?, self.value(earlier)?);
        if Kind::of(&later.of) != Kind::Timestamp || later.of != earlier.of {
            return None;
        }
        let seconds = later.expr.part(Part::Epoch) - earlier.expr.part(Part::Epoch);
        let of = result_type(call, [DataType::Utf8, INTERVAL])?;
        Some(Computed { expr: if of.is_floating() { seconds.cast(ColumnType::Float64) } else { seconds }, of })
    }

    /// A call of one of furl's functions, whose result has the type `of`.
    fn own_call(&self, call: &ScalarFunction, arguments: Vec<Computed>, of: &DataType) -> Option<furldb::Expr> {
        let name = call.name();
        let target = engine_type(of)?;
        let as_they_are = |operation| Some(furldb::Expr::call(operation, arguments.iter().map(|it| it.expr.clone())));
        let of_numbers = |operation| {
            let are_numbers = arguments.iter().all(|argument| Kind::of(&argument.of).is_number());
            are_numbers.then(|| furldb::Expr::call(operation, arguments.iter().cloned().map(Computed::in_own_kind)))
        };
        if let Some(operator) = operator_of(name).or((name == "mod").then_some(Operator::Modulo)) {
            let result = fitted(of_numbers(Operation::Arithmetic(engine_operator(operator)?))?, of);
            // The engine would divide exactly by what has only now been found to be a constant.
            let may_be_exact =
                operator == Operator::Divide && call.args[1].as_literal().is_some() && !arguments[0].of.is_floating();
            return Some(if may_be_exact && target == ColumnType::Float64 { result.cast(target) } else { result });
        }
        match (name, &arguments[..]) {
            (_, [value]) if name == CANONICAL.name => Some(value.expr.clone()),
            (_, [number]) if name == NUMERIC.name && !number.of.is_floating() => Some(number.expr.clone()),
            _ if let Some(operation) = json_operation(name) => as_they_are(Operation::Json(operation)),
            _ if name == NUMERIC.name => as_they_are(Operation::Shorten),
            _ if name == NEGATE.name => Some(fitted(of_numbers(Operation::Negate)?, of)),
            ("abs", _) => Some(fitted(of_numbers(Operation::Abs)?, of)),
            ("round", _) => of_numbers(Operation::Round(Rounding::Nearest)),
            ("trunc", _) => of_numbers(Operation::Round(Rounding::TowardZero)),
            ("floor", _) => of_numbers(Operation::Round(Rounding::Down)),
            ("ceil", _) => of_numbers(Operation::Round(Rounding::Up)),
            ("width_bucket", _) => of_numbers(Operation::WidthBucket),
            ("coalesce", _) => as_they_are(Operation::Coalesce),
            ("nullif", _) => as_they_are(Operation::NullIf),
            ("least", _) => as_they_are(Operation::Least),
            ("greatest", _) => as_they_are(Operation::Greatest),
            ("split_part", _) => as_they_are(Operation::SplitPart),
            ("concat", _) => {
                let text = |part: &Computed| {
                    let prints_as_cast = !matches!(part.of, DataType::Boolean);
                    prints_as_cast.then(|| Some(part.clone().cast(&DataType::Utf8)?.coalesce("")))?
                };
                arguments.iter().map(text).reduce(|whole, next| Some(whole?.concat(next?)))?
            }
            (_, [text, _]) if name == MATCHED_PART.name => {
                Some(text.expr.clone().extract(pattern::regular(&self.text(&call.args[1])?, "").ok()?))
            }
            (_, [zone, time]) if name == TIMEZONE.name && zone_of(&time.of).is_some() => {
                Some(furldb::Expr::call(Operation::WallClock, [time.expr.clone(), zone.expr.clone()]))
            }
            ("date_trunc", [_, time, zone @ ..]) if Kind::of(&time.of) == Kind::Timestamp => {
                let own_zone = lit(zone_of(&time.of).filter(|zone| !is_utc(zone)).unwrap_or("UTC"));
                let zone = zone.first().map_or(own_zone, |zone| zone.expr.clone());
                Some(time.expr.clone().bucket_in(self.text(&call.args[0])?.parse().ok()?, zone))
            }
            (_, [_, time]) if let Some(part) = part_of_call(call) => {
                let value = if part == Part::Epoch { time.expr.clone() } else { time.clone().reading() }.part(part);
                let has_its_scale = target != ColumnType::Float64 && target.scale() == part.scale();
                Some(if has_its_scale { value } else { value.cast(target) })
            }
            _ => None,
        }
    }
}

/// The type of a call whose arguments have these types.
fn result_type(call: &ScalarFunction, types: impl IntoIterator<Item = DataType>) -> Option<DataType> {
    let fields: Vec<_> = types.into_iter().map(|of| Field::new("", of, true).into()).collect();
    let constants: Vec<_> = call.args.iter().map(Expr::as_literal).collect();
    let result =
        call.func.return_field_from_args(ReturnFieldArgs { arg_fields: &fields, scalar_arguments: &constants });
    Some(result.ok()?.data_type().clone())
}

/// A call of one of DataFusion's functions that have PostgreSQL's meaning as they are.
fn builtin_call(name: &str, arguments: Vec<Computed>) -> Option<furldb::Expr> {
    let operation = match name {
        "lower" => Operation::Lower,
        "upper" => Operation::Upper,
        "character_length" => Operation::Length,
        "substr" => Operation::Substring,
        "left"
            if let [text, count] = &arguments[..]
                && let &Form::Literal(Value::Int64(count @ 0..=0x7fff_fffe)) = count.expr.form() =>
        {
            return Some(furldb::Expr::call(Operation::Substring, [text.expr.clone(), lit(1), lit(count)]));
        }
        _ => return None,
    };
    Some(furldb::Expr::call(operation, arguments.into_iter().map(|argument| argument.expr)))
}
