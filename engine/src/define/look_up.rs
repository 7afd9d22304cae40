//! Values that a row finds in a lookup table.

use std::sync::Arc;

use furldb_codecs::ColumnType;
use furldb_codecs::expression::Mapping;
use serde::{Deserialize, Serialize};

use super::expr::{Branch, Form};
use super::filter::Node;
use super::{Expr, Filter, Metric};
use crate::error::Result;

/// The `value` of the row of `table` whose primary key equals `keys`, or NULL.
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LookUp {
    /// The lookup table.
    pub table: String,
    /// One for each column of its primary key.
    pub keys: Vec<Expr>,
    /// An expression over its columns.
    pub value: Expr,
    /// The type of that, if the caller knows it. An expression can then be checked with no database.
    pub of: Option<ColumnType>,
    #[serde(skip)]
    pub(crate) found: Option<Found>,
}

/// What one state of a lookup table has for a [`LookUp`].
#[derive(Clone)]
pub(crate) struct Found {
    pub key_types: Vec<ColumnType>,
    pub of: ColumnType,
    pub mapping: Arc<Mapping>,
}

impl PartialEq for LookUp {
    fn eq(&self, other: &Self) -> bool {
        self.table == other.table && self.keys == other.keys && self.value == other.value
    }
}

impl LookUp {
    /// See the fields.
    pub fn expr(table: String, keys: Vec<Expr>, value: Expr, of: Option<ColumnType>) -> Expr {
        Expr::new(Form::LookUp(Self { table, keys, value, of, found: None }))
    }
}

/// Reads a lookup table.
pub(crate) type Finder<'a> = dyn FnMut(&LookUp) -> Result<Found> + 'a;

impl Expr {
    /// The `column` of the row of a [lookup table](crate::TableDef::lookup) that has this value as its primary key, or NULL
    /// if there is none. It is read in the same snapshot as the events, and a rollup that has the key serves it.
    ///
    /// ```
    /// use furldb::{Metric, Query, col};
    ///
    /// let by_site = Query::on("readings").group_by(col("device").look_up("devices", "site")).metric(Metric::count());
    /// ```
    pub fn look_up(self, table: impl AsRef<str>, column: impl Into<String>) -> Self {
        Self::look_up_by([self], table, column)
    }

    /// As [`Self::look_up`], for a primary key of several columns.
    pub fn look_up_by<E: Into<Self>>(
        keys: impl IntoIterator<Item = E>,
        table: impl AsRef<str>,
        column: impl Into<String>,
    ) -> Self {
        let column = column.into();
        LookUp::expr(table.as_ref().into(), keys.into_iter().map(Into::into).collect(), super::col(&column), None)
            .named(column)
    }

    /// Whether it has a [look-up](Self::look_up).
    pub fn looks_up(&self) -> bool {
        self.size.looks_up
    }

    /// Gives each of its look-ups what `find` has for it.
    pub(crate) fn resolve(&mut self, find: &mut Finder) -> Result<()> {
        if !self.looks_up() {
            return Ok(());
        }
        match self.form_mut() {
            Form::Column(_) | Form::Literal(_) | Form::TooLarge => Ok(()),
            Form::Call(_, arguments) => arguments.iter_mut().try_for_each(|argument| argument.resolve(find)),
            Form::Case(branches, otherwise) => {
                for Branch { when, then } in branches {
                    when.resolve(find)?;
                    then.resolve(find)?;
                }
                otherwise.resolve(find)
            }
            Form::Condition(condition) => condition.resolve(find),
            Form::LookUp(look_up) => {
                look_up.found = Some(find(look_up)?);
                look_up.keys.iter_mut().try_for_each(|key| key.resolve(find))
            }
        }
    }
}

impl Filter {
    pub(crate) fn looks_up(&self) -> bool {
        self.size.looks_up
    }

    pub(crate) fn resolve(&mut self, find: &mut Finder) -> Result<()> {
        match &mut self.node {
            Node::Join { parts, .. } => parts.iter_mut().try_for_each(|part| part.resolve(find)),
            Node::Not(inner) | Node::IsTrue(inner) => inner.resolve(find),
            Node::Test(tested, _) => tested.resolve(find),
            Node::TooDeep => Ok(()),
        }
    }
}

impl Metric {
    pub(crate) fn looks_up(&self) -> bool {
        self.input.iter().chain(&self.others).any(Expr::looks_up) || self.filter.iter().any(Filter::looks_up)
    }

    pub(crate) fn resolve(&mut self, find: &mut Finder) -> Result<()> {
        self.input.iter_mut().chain(&mut self.others).try_for_each(|value| value.resolve(find))?;
        self.filter.iter_mut().try_for_each(|filter| filter.resolve(find))
    }
}
