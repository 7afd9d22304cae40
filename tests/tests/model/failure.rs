//! Rows on which an expression fails, and what that means for the query or delete that meets them.

use std::cell::Cell;

/// A row has neither a value nor NULL.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Failed;

pub type Outcome<T> = Result<T, Failed>;

/// Whether a statement fails. It is gathered while the model's answer is worked out.
#[derive(Debug, Default)]
pub struct Risk {
    may_fail: Cell<bool>,
    must_fail: Cell<bool>,
}

impl Risk {
    /// The statement may fail, or else give the model's answer.
    pub fn allow(&self) {
        self.may_fail.set(true);
    }

    /// A value that the statement needs. If it has failed, so must the statement.
    pub fn need<T>(&self, outcome: Outcome<T>) -> Option<T> {
        if outcome.is_err() {
            self.allow();
            self.must_fail.set(true);
        }
        outcome.ok()
    }

    /// The statement need not reach the rows that have failed so far.
    pub fn excuse(&self) {
        self.must_fail.set(false);
    }

    pub fn may_fail(&self) -> bool {
        self.may_fail.get()
    }

    pub fn must_fail(&self) -> bool {
        self.must_fail.get()
    }
}
