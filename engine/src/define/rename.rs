//! Gives a column another name, wherever a definition has it.

use super::expr::{Branch, Form};
use super::filter::Node;
use super::{Expr, Filter, Rollup, TableDef};

/// A change of one column's name.
#[derive(Clone, Copy)]
pub(crate) struct Renaming<'a> {
    pub from: &'a str,
    pub to: &'a str,
}

impl Renaming<'_> {
    fn names<'n>(self, names: impl IntoIterator<Item = &'n mut String>) {
        for name in names.into_iter().filter(|name| *name == self.from) {
            *name = self.to.into();
        }
    }

    pub fn values<'e>(self, values: impl IntoIterator<Item = &'e mut Expr>) {
        for value in values {
            match value.form_mut() {
                Form::Column(name) => self.names([name]),
                Form::Literal(_) | Form::TooLarge => {}
                Form::Call(_, arguments) => self.values(arguments),
                Form::Case(branches, otherwise) => {
                    for Branch { when, then } in branches {
                        self.filters([when]);
                        self.values([then]);
                    }
                    self.values([otherwise]);
                }
                Form::Condition(condition) => self.filters([condition]),
                Form::LookUp(look_up) => self.values(&mut look_up.keys),
            }
        }
    }

    pub fn filters<'f>(self, filters: impl IntoIterator<Item = &'f mut Filter>) {
        for filter in filters {
            match &mut filter.node {
                Node::Join { parts, .. } => self.filters(parts),
                Node::Not(inner) | Node::IsTrue(inner) => self.filters([&mut **inner]),
                Node::Test(tested, _) => self.values([tested]),
                Node::TooDeep => {}
            }
        }
    }

    fn rollup(self, rollup: &mut Rollup) {
        self.names(rollup.dimensions.iter_mut().filter(|name| !rollup.computed.contains_key(*name)));
        self.values(rollup.computed.values_mut());
        self.filters(&mut rollup.filter);
        for metric in &mut rollup.metrics {
            self.values(metric.input.iter_mut().chain(&mut metric.others));
            self.filters(&mut metric.filter);
        }
        if rollup.comment.is_some() {
            if rollup.renamed_columns.values().all(|now| now != self.from) {
                rollup.renamed_columns.entry(self.from.into()).or_insert_with(|| self.from.into());
            }
            self.names(rollup.renamed_columns.values_mut());
        }
    }

    pub fn table(self, table: &mut TableDef) {
        self.names(table.columns.iter_mut().map(|column| &mut column.name).chain([&mut table.time]));
        self.names(table.order_by.iter_mut().chain(&mut table.primary_key).chain(&mut table.other_fields));
        self.names(table.series.iter_mut().flatten());
        self.names(table.event_key.iter_mut().flat_map(|key| &mut key.columns));
        self.names(table.indexes.iter_mut().map(|index| &mut index.column));
        self.names(table.path_indexes.iter_mut().map(|index| &mut index.column));
        self.names(
            table.covering_indexes.iter_mut().flat_map(|index| index.order_by.iter_mut().chain(&mut index.include)),
        );
        table.rollups.iter_mut().for_each(|rollup| self.rollup(rollup));
    }
}
