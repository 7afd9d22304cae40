//! Wildcards that give a column twice, as in `SELECT t.*, *`. DataFusion refuses those, so their columns are listed.

use std::collections::HashSet;

use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, SelectItem, SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};

use super::normalized;
use super::scope::{Scope, Source, named, quoted};

/// A wildcard's table, if it names one, and its options.
fn wildcard(item: &SelectItem) -> Option<(Option<&Ident>, &WildcardAdditionalOptions)> {
    match item {
        SelectItem::Wildcard(options) => Some((None, options)),
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
            Some((Some(table.0.last()?.as_ident()?), options))
        }
        _ => None,
    }
}

pub(super) fn wildcards_overlap(items: &[SelectItem]) -> bool {
    let tables: Vec<_> = items.iter().filter_map(wildcard).map(|(table, _)| table.map(normalized)).collect();
    tables.len() > 1 && (tables.contains(&None) || HashSet::<_>::from_iter(&tables).len() < tables.len())
}

/// The columns of `item`, if it is a wildcard and each of them has a name that tells it from the others.
pub(super) fn written_out(item: &SelectItem, scope: &Scope) -> Option<Vec<SelectItem>> {
    let (table, options) = wildcard(item).filter(|(_, options)| options.opt_replace.is_none())?;
    let excluded = excluded(options);
    let columns = |table: &Ident, names: Vec<String>| {
        let distinct: HashSet<_> = names.iter().filter(|name| !name.is_empty()).collect();
        let column =
            |name: &String| SelectItem::UnnamedExpr(Expr::CompoundIdentifier(vec![table.clone(), quoted(name)]));
        let wanted = names.iter().filter(|name| !excluded.contains(name));
        (distinct.len() == names.len()).then(|| wanted.map(column).collect::<Vec<_>>())
    };
    if let Some(table) = table {
        return columns(table, scope.names_of(table)?);
    }
    let mut items = Vec::new();
    for source in &scope.0 {
        match source {
            Source::Key { name, .. } if excluded.contains(name) => {}
            Source::Key { name, value } => items.push(named((**value).clone(), name)),
            Source::Table { columns: None, .. } => return None,
            Source::Table { name, .. } => items.extend(columns(name, source.names())?),
        }
    }
    Some(items)
}

/// The columns that a wildcard leaves out.
pub(super) fn excluded(options: &WildcardAdditionalOptions) -> Vec<String> {
    let names = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => &[],
    };
    let excepted =
        options.opt_except.iter().flat_map(|list| list.additional_elements.iter().chain([&list.first_element]));
    names.iter().filter_map(|name| name.0.last()?.as_ident()).chain(excepted).map(normalized).collect()
}
