//! Queries for single rows, read from the fast fields.

use furldb_benches::Result;
use furldb_benches::workload::QuerySpec;
use tantivy::collector::{DocSetCollector, TopDocs};
use tantivy::fastfield::FastValue;
use tantivy::query::{EnableScoring, Query};
use tantivy::schema::Type;
use tantivy::{DateTime, DocAddress, Executor, Order, Searcher};

use crate::rows::{CANDIDATES_PER_ROW, Cell, Row, ordered, sort_key};

fn column_type(searcher: &Searcher, column: &str) -> Result<Type> {
    let schema = searcher.schema();
    Ok(schema.get_field_entry(schema.get_field(column)?).field_type().value_type())
}

fn top<T: FastValue>(searcher: &Searcher, query: &dyn Query, key: &str, limit: usize) -> Result<Vec<DocAddress>> {
    let (column, descending) = sort_key(key);
    let order = if descending { Order::Desc } else { Order::Asc };
    let collector = TopDocs::with_limit(limit * CANDIDATES_PER_ROW).order_by_fast_field::<T>(column, order);
    Ok(searcher.search(query, &collector)?.into_iter().map(|(_, address)| address).collect())
}

/// The values of a column in some documents, which are all of one segment.
fn cells(searcher: &Searcher, column: &str, hits: &[DocAddress]) -> Result<Vec<Option<Cell>>> {
    let fields = searcher.segment_reader(hits[0].segment_ord).fast_fields();
    let documents = hits.iter().map(|hit| hit.doc_id);
    Ok(match column_type(searcher, column)? {
        Type::Date => {
            let times = fields.date(column)?;
            documents.map(|id| times.first(id).map(|time| Cell::Time(time.into_timestamp_micros()))).collect()
        }
        Type::I64 => {
            let numbers = fields.i64(column)?;
            documents.map(|id| numbers.first(id).map(|number| Cell::Integer(number.into()))).collect()
        }
        Type::F64 => {
            let numbers = fields.f64(column)?;
            documents.map(|id| numbers.first(id).map(Cell::Float)).collect()
        }
        _ => {
            let strings = fields.str(column)?.ok_or_else(|| format!("no fast field {column:?}"))?;
            let cell = |id| -> Result<_> {
                let Some(ordinal) = strings.ords().first(id) else { return Ok(None) };
                let mut text = String::new();
                strings.ord_to_str(ordinal, &mut text)?;
                Ok(Some(Cell::Text(text)))
            };
            documents.map(cell).collect::<Result<_>>()?
        }
    })
}

/// The matching rows. `None` if the query has no translation.
pub fn run(searcher: &Searcher, query: &dyn Query, columns: &[String], spec: &QuerySpec) -> Result<Option<Vec<Row>>> {
    let mut hits = match spec.order.first().zip(spec.limit) {
        Some((key, limit)) => match column_type(searcher, sort_key(key).0)? {
            Type::Date => top::<DateTime>(searcher, query, key, limit)?,
            Type::I64 => top::<i64>(searcher, query, key, limit)?,
            Type::F64 => top::<f64>(searcher, query, key, limit)?,
            _ => return Ok(None),
        },
        // A look-up takes less time than a hand-over to the pool.
        None => {
            let (executor, scoring) = (Executor::single_thread(), EnableScoring::disabled_from_searcher(searcher));
            searcher.search_with_executor(query, &DocSetCollector, &executor, scoring)?.into_iter().collect()
        }
    };
    hits.sort_unstable();
    let mut rows = Vec::new();
    for hits in hits.chunk_by(|a, b| a.segment_ord == b.segment_ord) {
        let mut found = vec![Row::new(); hits.len()];
        for column in columns {
            found.iter_mut().zip(cells(searcher, column, hits)?).for_each(|(row, cell)| row.push(cell));
        }
        rows.append(&mut found);
    }
    Ok(ordered(rows, columns, spec))
}
