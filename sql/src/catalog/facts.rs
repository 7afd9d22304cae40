//! The tables that the catalog's views are made from.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::datatypes::Field;
use datafusion::catalog::{SchemaProvider, TableProvider};
use furldb::TableDef;

use super::PostgresType;
use super::settings::SETTINGS;
use super::types::BASE_TYPES;
use crate::provider::HeldRows;
use crate::{FurlSchema, Result, Source, external, plain_views, print, view};

/// The numbers of users' tables start here, as in PostgreSQL.
const FIRST_OID: i64 = 16_384;

struct Relation {
    /// It is even, and the next number is that of its primary key.
    oid: i64,
    name: String,
    /// PostgreSQL's `relkind`.
    kind: &'static str,
    query: Option<String>,
    table: Option<Arc<TableDef>>,
}

struct Column {
    relation: i64,
    number: i64,
    field: Field,
    is_required: bool,
    default: Option<String>,
    /// From 1.
    place_in_key: Option<i64>,
}

fn relations(source: &dyn Source) -> Result<Vec<Relation>> {
    let tables = source.tables();
    let relation = |name: String, kind, query| Relation { oid: 0, name, kind, query, table: None };
    let mut all = Vec::from_iter(
        tables.iter().map(|table| Relation { table: Some(table.clone()), ..relation(table.name.clone(), "r", None) }),
    );
    all.extend(
        view::all(&tables)
            .map(|(table, rollup)| relation(view::name(&tables, table, rollup), "m", Some(view::query(table, rollup)))),
    );
    all.extend(plain_views::all(source)?.into_iter().map(|view| relation(view.name, "v", Some(view.query))));
    all.extend(external::names(source)?.into_iter().map(|name| relation(name, "f", None)));
    // A client asks for a number in one statement and uses it in the next, so it follows from the name.
    let mut taken = HashSet::new();
    for relation in &mut all {
        relation.oid =
            FIRST_OID + 2 * (BuildHasherDefault::<DefaultHasher>::default().hash_one(&relation.name) >> 35) as i64;
        while !taken.insert(relation.oid) {
            relation.oid += 2;
        }
    }
    Ok(all)
}

async fn columns(source: Arc<dyn Source>) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    let schema = FurlSchema::pinned(source.clone());
    for relation in relations(&*source)? {
        // A view whose table is gone must not hide the others.
        let Ok(Some(provider)) = schema.table(&relation.name).await else { continue };
        for (field, number) in provider.schema().fields().iter().zip(1..) {
            let def = relation.table.as_ref().and_then(|table| table.find_column(field.name()));
            let key = relation.table.iter().flat_map(|table| &table.primary_key);
            columns.push(Column {
                relation: relation.oid,
                number,
                field: Field::clone(field),
                is_required: def.is_some_and(|def| !def.nullable),
                default: def.and_then(print::default_of),
                place_in_key: key.zip(1..).find_map(|(name, place)| (name == field.name()).then_some(place)),
            });
        }
    }
    Ok(columns)
}

fn texts<R, T: AsRef<str>>(rows: &[R], value: impl Fn(&R) -> Option<T>) -> ArrayRef {
    Arc::new(StringArray::from_iter(rows.iter().map(value)))
}

fn numbers<R>(rows: &[R], value: impl Fn(&R) -> Option<i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter(rows.iter().map(value)))
}

pub(super) async fn table(source: Arc<dyn Source>, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
    let arrays = match name {
        "relations" => {
            let rows = relations(&*source)?;
            let key_of = |row: &Relation| {
                row.table
                    .as_ref()
                    .map(|table| {
                        Vec::from_iter(table.primary_key.iter().map(|name| print::postgres_identifier(name))).join(", ")
                    })
                    .filter(|key| !key.is_empty())
            };
            vec![
                ("#oid", numbers(&rows, |row| Some(row.oid))),
                ("#name", texts(&rows, |row| Some(row.name.clone()))),
                ("#kind", texts(&rows, |row| Some(row.kind))),
                ("#query", texts(&rows, |row| row.query.clone())),
                ("#key", texts(&rows, key_of)),
            ]
        }
        "columns" => {
            let rows = columns(source).await?;
            let of = |row: &Column| PostgresType::of(&row.field);
            vec![
                ("relation", numbers(&rows, |row| Some(row.relation))),
                ("number", numbers(&rows, |row| Some(row.number))),
                ("name", texts(&rows, |row| Some(row.field.name().clone()))),
                ("type_oid", numbers(&rows, |row| Some(of(row).oid().into()))),
                ("modifier", numbers(&rows, |row| Some(of(row).modifier.into()))),
                ("digits", numbers(&rows, |row| of(row).digits().map(|(precision, _)| precision.into()))),
                ("scale", numbers(&rows, |row| of(row).digits().map(|(_, scale)| scale.into()))),
                ("is_required", Arc::new(BooleanArray::from_iter(rows.iter().map(|row| Some(row.is_required))))),
                ("default_value", texts(&rows, |row| row.default.clone())),
                ("place_in_key", numbers(&rows, |row| row.place_in_key)),
            ]
        }
        "types" => vec![
            ("#oid", numbers(&BASE_TYPES, |base| Some(base.oid.into()))),
            ("#array_oid", numbers(&BASE_TYPES, |base| Some(base.array_oid.into()))),
            ("#name", texts(&BASE_TYPES, |base| Some(base.name))),
            ("#sql_name", texts(&BASE_TYPES, |base| Some(base.sql_name))),
            ("#length", numbers(&BASE_TYPES, |base| Some(base.length.into()))),
        ],
        "settings" => {
            vec![("name", texts(SETTINGS, |it| Some(it.name))), ("setting", texts(SETTINGS, |it| Some(it.usual)))]
        }
        _ => return Ok(None),
    };
    let batch = RecordBatch::try_from_iter_with_nullable(arrays.into_iter().map(|(name, array)| (name, array, true)))?;
    Ok(Some(Arc::new(HeldRows::new(batch.schema(), &[batch])?)))
}
