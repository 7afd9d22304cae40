//! A query's conditions as a tantivy query.

use std::ops::Bound::{Excluded, Included, Unbounded};

use furldb::Timestamp;
use furldb_benches::Result;
use furldb_benches::workload::Condition;
use tantivy::query::{AllQuery, BooleanQuery, InvertedIndexRangeQuery, Query, RangeQuery, TermQuery};
use tantivy::schema::{Field, IndexRecordOption, Schema, Type};
use tantivy::{DateTime, Term};
use toml::Value;

fn term(schema: &Schema, field: Field, literal: &Value) -> Result<Term> {
    Ok(match (schema.get_field_entry(field).field_type().value_type(), literal) {
        (Type::Str, Value::String(text)) => Term::from_field_text(field, text),
        (Type::I64, Value::Integer(number)) => Term::from_field_i64(field, *number),
        (Type::F64, Value::Integer(number)) => Term::from_field_f64(field, *number as f64),
        (Type::F64, Value::Float(number)) => Term::from_field_f64(field, *number),
        (Type::Date, Value::String(text)) => {
            Term::from_field_date(field, DateTime::from_timestamp_micros(text.parse::<Timestamp>()?.micros()))
        }
        (field_type, _) => return Err(format!("{literal} is not a value of type {field_type:?}").into()),
    })
}

/// A range of the term dictionary, which costs less to set up than an automaton. `None` unless the pattern is a prefix.
fn like(field: Field, pattern: &str) -> Option<Box<dyn Query>> {
    let prefix = pattern.strip_suffix('%').filter(|prefix| !prefix.contains(['%', '_', '\\']))?;
    let first = Term::from_field_text(field, prefix);
    let mut beyond = first.clone();
    // No UTF-8 text holds this byte.
    beyond.append_bytes(&[0xff]);
    Some(Box::new(InvertedIndexRangeQuery::new(Included(first), Excluded(beyond))))
}

/// The query for the rows that meet all conditions. `None` if one of them has no translation.
pub fn query(schema: &Schema, conditions: &[Condition]) -> Result<Option<Box<dyn Query>>> {
    let mut clauses: Vec<Box<dyn Query>> = Vec::new();
    // Both ends of a range go into one clause, which reads the column once.
    let mut ranges = std::collections::BTreeMap::new();
    for (column, operator, literal) in conditions {
        let field = schema.get_field(column)?;
        let term = |literal| term(schema, field, literal);
        match (&**operator, literal) {
            ("=", _) => clauses.push(Box::new(TermQuery::new(term(literal)?, IndexRecordOption::Basic))),
            ("in", Value::Array(list)) => {
                let terms = list.iter().map(term).collect::<Result<_>>()?;
                clauses.push(Box::new(BooleanQuery::new_multiterms_query(terms)));
            }
            ("like", Value::String(pattern)) => match like(field, pattern) {
                Some(clause) => clauses.push(clause),
                None => return Ok(None),
            },
            _ => match (&**operator, ranges.entry(field).or_insert((Unbounded, Unbounded))) {
                (">", (low @ Unbounded, _)) => *low = Excluded(term(literal)?),
                (">=", (low @ Unbounded, _)) => *low = Included(term(literal)?),
                ("<", (_, high @ Unbounded)) => *high = Excluded(term(literal)?),
                _ => return Ok(None),
            },
        }
    }
    for (low, high) in ranges.into_values() {
        clauses.push(Box::new(RangeQuery::new(low, high)));
    }
    Ok(Some(match clauses.len() {
        0 => Box::new(AllQuery),
        1 => clauses.remove(0),
        _ => Box::new(BooleanQuery::intersection(clauses)),
    }))
}
