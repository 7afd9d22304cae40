//! The names of columns as users see them.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};

/// Starts the suffix of a hidden name. It is U+2063, which takes no room in `EXPLAIN`.
const MARK: char = '\u{2063}';

pub(super) fn hidden_name(name: &str, place: usize) -> String {
    format!("{name}{MARK}#{}", place + 1)
}

pub(crate) fn shown_name(name: &str) -> &str {
    match name.rsplit_once(MARK) {
        Some((shown, suffix)) if suffix.starts_with('#') => shown,
        _ => name,
    }
}

/// A message with the names in it as users wrote them.
pub(crate) fn without_hidden_suffixes(message: &str) -> String {
    let mut pieces = message.split(MARK);
    let first = pieces.next().unwrap_or_default();
    let others = pieces.map(|piece| piece.trim_start_matches(|next: char| next == '#' || next.is_ascii_digit()));
    [first].into_iter().chain(others).collect()
}

/// The schema of a plan's result, in which names may repeat.
pub(crate) fn shown_schema(plan: &LogicalPlan) -> SchemaRef {
    let schema = plan.schema().inner();
    if !schema.fields().iter().any(|field| field.name().contains([MARK, ':'])) {
        return schema.clone();
    }
    let numbered = numbered_copies(plan);
    renamed(schema, |mut name| {
        while let Some((first, _)) = name.rsplit_once(':').filter(|_| numbered.contains(name)) {
            name = first;
        }
        shown_name(name).into()
    })
}

/// The names such as `k:1` that DataFusion gave to a subquery's second column `k`.
fn numbered_copies(plan: &LogicalPlan) -> HashSet<String> {
    let mut names = HashSet::new();
    _ = plan.apply(|node| {
        if let LogicalPlan::SubqueryAlias(subquery) = node
            && let LogicalPlan::Projection(projection) = &*subquery.input
        {
            for expr in &projection.expr {
                if let Expr::Alias(alias) = expr
                    && let Expr::Column(column) = &*alias.expr
                    && alias.relation.is_some()
                    && alias.name.rsplit_once(':').is_some_and(|(first, _)| first == column.name)
                {
                    names.insert(alias.name.clone());
                }
            }
        }
        Ok(TreeNodeRecursion::Continue)
    });
    names
}

/// A result's schema for a format that finds columns by name: the second `count` becomes `count_2`.
pub fn with_distinct_names(schema: &SchemaRef) -> SchemaRef {
    let all: HashSet<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    if all.len() == schema.fields().len() {
        return schema.clone();
    }
    let mut given = HashSet::new();
    renamed(schema, |name| {
        let mut candidate = name.to_owned();
        let mut copy = 1;
        while (copy > 1 && all.contains(candidate.as_str())) || !given.insert(candidate.clone()) {
            copy += 1;
            candidate = format!("{name}_{copy}");
        }
        candidate
    })
}

fn renamed(schema: &Schema, mut rename: impl FnMut(&str) -> String) -> SchemaRef {
    let fields = schema.fields().iter().map(|field| Field::clone(field).with_name(rename(field.name())));
    Arc::new(Schema::new_with_metadata(fields.collect::<Vec<_>>(), schema.metadata().clone()))
}
