//! Conditions that say which of some listed rows a row equals.

use std::sync::Arc;

use furldb_codecs::expression::{Mapping, Typed};
use furldb_codecs::filter::Predicate;
use furldb_codecs::{ColumnType, Expression};
use furldb_merge::Frame;

use crate::error::Result;

/// Some combinations of values, in which a null equals a null.
pub(crate) struct RowSet {
    rows: Frame,
    types: Vec<ColumnType>,
    /// `None` where a test of each value says it all.
    mapping: Option<Arc<Mapping>>,
}

impl RowSet {
    /// `rows` has a column of each of these `types`.
    pub fn new(mut rows: Frame, types: Vec<ColumnType>) -> Result<Self> {
        for column in &mut rows.columns {
            column.list_words()?;
        }
        let needs_mapping = rows.rows > 0 && (types.len() > 1 || types.contains(&ColumnType::Json));
        let mapping = needs_mapping.then(|| Mapping::of_rows(rows.columns.clone(), rows.rows)).transpose()?;
        Ok(Self { rows, types, mapping: mapping.map(Arc::new) })
    }

    /// That each of `values` is one that the set has in its place. Blocks and segments are skipped by this.
    pub fn may_hold(&self, values: &[Expression]) -> Result<Predicate> {
        let mut tests = Vec::from_iter((self.rows.rows == 0).then_some(Predicate::FALSE));
        for ((value, &of), column) in values.iter().zip(&self.types).zip(&self.rows.columns) {
            if of != ColumnType::Json {
                tests.push(Predicate::one_of(value.clone(), of.into(), column.clone())?);
            }
        }
        Ok(Predicate::all(tests))
    }

    /// That `values` are one of its combinations.
    pub fn holds(&self, values: &[Expression]) -> Result<Predicate> {
        let exactly = self.mapping.as_ref().map(|mapping| {
            let keys = values.iter().zip(&self.types).map(|(value, &of)| Typed::any(value.clone(), of));
            Predicate::not_null(Typed::look_up(keys.collect(), mapping, ColumnType::Boolean).expression)
        });
        Ok(Predicate::all([self.may_hold(values)?].into_iter().chain(exactly)))
    }
}
