//! Resolves the columns of an expression, and settles its types.

use std::mem::discriminant;
use std::sync::Arc;

use furldb_codecs::expression::{Mapping, Operation, Scalar, Typed};
use furldb_codecs::filter::Predicate;
use furldb_codecs::{ColumnType, Expression, Value};

use super::Schema;
use crate::define::expr::{Expr, Form};
use crate::define::look_up::{Found, LookUp};
use crate::define::{Filter, TableDef};
use crate::error::{Error, Result, invalid};
use crate::limits;

/// Adds to an error of types the expression that it is about.
pub(super) fn blame(expr: &Expr, error: impl Into<Error>) -> Error {
    match (error.into(), expr.as_column()) {
        (Error::Invalid(what), Some(name)) => Error::Invalid(format!("column {name:?}: {what}")),
        (Error::Invalid(what), None) => Error::Invalid(format!("{expr}: {what}")),
        (other, _) => other,
    }
}

impl Schema {
    pub fn bind_expr(&self, expr: &Expr) -> Result<Typed> {
        let typed = match expr.form() {
            Form::Column(name) => {
                let (id, column) = self.column(name)?;
                let value = Typed::column(id, column.column_type.held_as(), column.nullable);
                Ok(if value.of == ColumnType::Json { Typed::document(value) } else { value })
            }
            Form::Literal(value) => Typed::literal(value),
            Form::Call(Operation::Cast(to), _) if to.held_as() != *to => {
                invalid!("{expr}: nothing can be cast to {to}")
            }
            Form::Call(operation, arguments) => {
                let arguments = arguments.iter().map(|argument| self.bind_operand(argument));
                Typed::call(*operation, arguments.collect::<Result<_>>()?)
            }
            Form::Case(branches, otherwise) => {
                let mut bound = Vec::new();
                for branch in branches {
                    bound.push((self.rows_where(&branch.when, true)?, self.bind_operand(&branch.then)?));
                }
                Typed::case(bound, self.bind_operand(otherwise)?)
            }
            Form::Condition(condition) => return self.bind_condition(condition),
            Form::LookUp(look_up) => return self.bind_look_up(look_up),
            Form::TooLarge => invalid!(
                "an expression has at most {} levels and {} parts",
                limits::FILTER_DEPTH,
                limits::EXPRESSION_PARTS
            ),
        };
        typed.map_err(|error| blame(expr, error))
    }

    /// One that has not been resolved gives only NULL, so it will do only for checking types.
    fn bind_look_up(&self, look_up: &LookUp) -> Result<Typed> {
        let table = &look_up.table;
        let keys = look_up.keys.iter().map(|key| self.bind_operand(key)).collect::<Result<Vec<_>>>()?;
        let Some(Found { key_types, of, mapping }) = &look_up.found else {
            let Some(of) = look_up.of.map(ColumnType::held_as) else {
                invalid!("table {table:?} can be looked up only by a query or a delete on one database");
            };
            let nothing = Typed::look_up(keys, &Arc::new(Mapping::of_rows(Vec::new(), 0)?), of);
            return Ok(Typed::any(nothing.expression, of));
        };
        let suits = |(key, of): (&Typed, &ColumnType)| {
            discriminant(&key.of) == discriminant(of) && key.of.scale() == of.scale() && !key.bounds.is_wide()
        };
        if keys.len() != key_types.len() || !keys.iter().zip(key_types).all(suits) {
            let listed = |types: &[ColumnType]| Vec::from_iter(types.iter().map(ToString::to_string)).join(", ");
            let given = listed(&Vec::from_iter(keys.iter().map(|key| key.of)));
            invalid!("the primary key of table {table:?} is ({}), and it is looked up by ({given})", listed(key_types));
        }
        Ok(Typed::look_up(keys, mapping, of.held_as()))
    }

    /// A condition as a boolean. One that is never unknown has the form of `CASE WHEN c THEN true ELSE false END`.
    fn bind_condition(&self, condition: &Filter) -> Result<Typed> {
        let holds = self.rows_where(condition, true)?;
        let fails = self.rows_where(condition, false)?;
        let on_real_rows = |predicate: &Predicate| {
            predicate.map_tests(&|tested, test| {
                Predicate::column(tested.clone(), test.nulls && !self.is_never_null(tested), test.values.clone())
            })
        };
        let is_always_known = on_real_rows(&holds.complement()) == on_real_rows(&fails);
        let mut branches = vec![(holds, Typed::literal(&true.into())?)];
        if is_always_known {
            return Ok(Typed::case(branches, Typed::literal(&false.into())?)?);
        }
        branches.push((fails, Typed::literal(&false.into())?));
        Ok(Typed::case(branches, Typed::literal(&Value::Null)?)?)
    }

    /// True only if an expression over raw rows is NULL in none.
    pub fn is_never_null(&self, value: &Expression) -> bool {
        match value {
            Expression::Literal(constant) => **constant != Scalar::Null,
            &Expression::Column(column) => self.column(self.name_of(column)).is_ok_and(|(_, def)| !def.nullable),
            Expression::Call(call) if call.is_strict() && !call.can_find_nothing() => {
                call.arguments.iter().all(|argument| self.is_never_null(&argument.expression))
            }
            _ => false,
        }
    }

    /// Something to compute with. A sketch is not: what came of it would be counted as a value.
    pub(super) fn bind_operand(&self, expr: &Expr) -> Result<Typed> {
        if self.hll_precision_of(expr).is_some() {
            invalid!("column {:?} holds sketches, which cannot be computed with", expr.name());
        }
        self.bind_expr(expr)
    }

    /// The precision of an expression that is a column of HLL images.
    pub(super) fn hll_precision_of(&self, expr: &Expr) -> Option<u8> {
        self.def().find_column(expr.as_column()?)?.hll_precision
    }

    /// The type that a result shows an expression in, whose values are `held` as this. A cast to a decimal keeps its precision.
    pub fn shown_type(&self, expr: &Expr, held: ColumnType) -> ColumnType {
        match expr.form() {
            Form::Column(name) => self.def().find_column(name).map_or(held, |column| column.column_type),
            Form::Call(Operation::Cast(to), _) => *to,
            Form::LookUp(LookUp { found: Some(found), .. }) => found.of,
            Form::LookUp(LookUp { of: Some(of), .. }) => *of,
            _ => held,
        }
    }
}

/// Checks expressions and filters against a table's columns, with no database.
pub struct Checker(Schema);

/// What is known of an expression from the types of its columns.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Checked {
    /// Its type.
    pub of: ColumnType,
    /// Whether it is a decimal that may pass 64 bits. A metric other than a sum, a mean, an extreme, a variance, a quantile
    /// or a plain count fails where it does.
    pub is_wide: bool,
    /// Whether it fails for some rows.
    pub can_fail: bool,
}

impl Checker {
    /// For the columns of `table`.
    pub fn new(table: &TableDef) -> Result<Self> {
        Schema::of_columns(table).map(Self)
    }

    /// Fails as a query with this expression would before it read a row.
    pub fn expression(&self, expr: &Expr) -> Result<Checked> {
        let Typed { of, bounds, .. } = self.0.bind_expr(expr)?;
        Ok(Checked { of, is_wide: bounds.is_wide(), can_fail: bounds.fallible })
    }

    /// Whether a filter fails for some rows. Fails as a query with it would before it read a row.
    pub fn can_fail(&self, filter: &Filter) -> Result<bool> {
        Ok(self.0.bind_filter(Some(filter))?.can_fail())
    }
}

impl std::fmt::Debug for Checker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Checker").field(&self.0.def().name).finish()
    }
}
