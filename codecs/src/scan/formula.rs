//! The part of an expression that works on texts, which is evaluated a row at a time.

use std::sync::Arc;

use crate::expression::{Argument, Call, Outcome, Scalar};
use crate::filter::{Check, Spans, Test, Values};
use crate::{ColumnId, Expression};

pub(super) struct Formula {
    /// Its column `n` is input `n`.
    body: Expression,
    /// Columns of texts, and expressions of other types that lanes can compute.
    pub inputs: Vec<Argument>,
}

/// Whether all that a call depends on are constants and columns of texts.
fn reads_only_texts(call: &Call) -> bool {
    call.arguments.iter().all(|argument| match &argument.expression {
        Expression::Literal(_) => true,
        Expression::Column(_) => argument.of.is_text(),
        Expression::Call(inner) => reads_only_texts(inner),
        _ => false,
    })
}

fn take_inputs(call: &Call, inputs: &mut Vec<Argument>) -> Expression {
    let mut call = call.clone();
    for argument in &mut call.arguments {
        argument.expression = match &argument.expression {
            Expression::Literal(_) => continue,
            Expression::Call(inner) if inner.works_on_text() || reads_only_texts(inner) => take_inputs(inner, inputs),
            _ => {
                let place = inputs.iter().position(|input| input == argument).unwrap_or_else(|| {
                    inputs.push(argument.clone());
                    inputs.len() - 1
                });
                ColumnId(place as u32).into()
            }
        };
    }
    Expression::Call(Arc::new(call))
}

impl Formula {
    pub fn of(call: &Call) -> Self {
        let mut inputs = Vec::new();
        Self { body: take_inputs(call, &mut inputs), inputs }
    }

    pub fn evaluate<'a>(&'a self, inputs: &'a [Outcome]) -> Outcome<'a> {
        self.body.evaluate(inputs)
    }

    /// The column of texts that is its one input.
    pub fn sole_column(&self) -> Option<ColumnId> {
        match &self.inputs[..] {
            [input] if input.of.is_text() => input.expression.as_column(),
            _ => None,
        }
    }

    /// A test of its value as one of its [sole column](Self::sole_column), for which blocks are skipped and indexes used.
    pub fn as_test_of_column(&self, test: &Arc<Test>) -> Option<(ColumnId, Test)> {
        let column = self.sole_column().filter(|_| !self.body.can_fail())?;
        let (body, test) = (self.body.clone(), test.clone());
        let passes = move |value: Scalar| body.evaluate(&[Ok(value)]).is_ok_and(|result| test.passes(&result));
        let nulls = passes(Scalar::Null);
        let passes = Arc::new(move |text: &[u8]| passes(Scalar::Text(text.into())));
        let check = Check { identity: None, within: Spans::constant(true), passes };
        Some((column, Test { nulls, values: Values::Checked(check, true) }))
    }
}
