//! The columns that a `FROM` clause has, as far as its text and the tables' definitions tell.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, ObjectName, SelectItem, SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};

use super::normalized;
use crate::error::refuse;

/// In the order in which `*` gives their columns.
#[derive(Clone, Default)]
pub(super) struct Scope(pub Vec<Source>);

#[derive(Clone)]
pub(super) enum Source {
    /// The one column that `USING` makes of two.
    Key { name: String, value: Box<Expr> },
    Table {
        name: Ident,
        /// `None` for a function's, which only planning tells.
        columns: Option<Vec<String>>,
        /// Those that have become keys. They can still be named together with their table.
        merged: Vec<String>,
    },
}

pub(super) fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

/// A column called `name`.
pub(super) fn named(expr: Expr, name: &str) -> SelectItem {
    match expr {
        Expr::CompoundIdentifier(_) => SelectItem::UnnamedExpr(expr),
        expr => SelectItem::ExprWithAlias { expr, alias: quoted(name) },
    }
}

impl Source {
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::Key { name, .. } => vec![name.clone()],
            Self::Table { columns, merged, .. } => {
                columns.iter().flatten().filter(|column| !merged.contains(column)).cloned().collect()
            }
        }
    }

    fn is_unknown(&self) -> bool {
        matches!(self, Self::Table { columns: None, .. })
    }
}

impl Scope {
    /// The names that `*` gives, if they are all known.
    pub fn names(&self) -> Option<Vec<String>> {
        (!self.0.iter().any(Source::is_unknown)).then(|| self.0.iter().flat_map(Source::names).collect())
    }

    /// The names that `table.*` gives.
    pub fn names_of(&self, table: &Ident) -> Option<Vec<String>> {
        self.0.iter().find_map(|source| match source {
            Source::Table { name, columns, .. } if normalized(name) == normalized(table) => columns.clone(),
            _ => None,
        })
    }

    /// The place of the source that has a column `name`.
    pub fn find(&self, name: &str) -> Result<Option<usize>> {
        let mut places = (0..self.0.len()).filter(|&at| self.0[at].names().iter().any(|other| other == name));
        match (places.next(), places.next()) {
            (Some(_), Some(_)) => refuse!("several tables have a column {name:?}; write its table's name before it"),
            (only, _) => Ok(only),
        }
    }

    /// Takes out a column that is to become a key, and gives its value.
    pub fn take(&mut self, key: &str) -> Result<Expr> {
        let Some(at) = self.find(key)?.or_else(|| self.0.iter().position(Source::is_unknown)) else {
            refuse!("one side of the join has no column {key:?} for USING; write the condition with ON")
        };
        match &mut self.0[at] {
            Source::Table { name, merged, .. } => {
                merged.push(key.into());
                Ok(Expr::CompoundIdentifier(vec![name.clone(), quoted(key)]))
            }
            Source::Key { value, .. } => {
                let value = (**value).clone();
                self.0.remove(at);
                Ok(value)
            }
        }
    }

    pub fn has_keys(&self) -> bool {
        self.0.iter().any(|source| matches!(source, Source::Key { .. }))
    }

    /// What `*` stands for, without the `excluded` columns.
    pub fn wildcard(&self, excluded: &[String]) -> Vec<SelectItem> {
        let items = self.0.iter().filter_map(|source| match source {
            Source::Key { name, value } => (!excluded.contains(name)).then(|| named((**value).clone(), name)),
            Source::Table { name, merged, .. } => {
                let (unwanted, wanted): (Vec<_>, Vec<_>) =
                    source.names().into_iter().partition(|column| excluded.contains(column));
                let left_out = Vec::from_iter(merged.iter().chain(&unwanted).map(|name| quoted(name).into()));
                let opt_exclude = (!left_out.is_empty()).then_some(ExcludeSelectItem::Multiple(left_out));
                let table = SelectItemQualifiedWildcardKind::ObjectName(ObjectName::from(name.clone()));
                let options = WildcardAdditionalOptions { opt_exclude, ..Default::default() };
                (source.is_unknown() || !wanted.is_empty()).then_some(SelectItem::QualifiedWildcard(table, options))
            }
        });
        items.collect()
    }
}
