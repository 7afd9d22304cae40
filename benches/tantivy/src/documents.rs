//! The index's schema, and Arrow rows as its documents.

use furldb::arrow::array::cast::AsArray;
use furldb::arrow::array::types::{Float64Type, Int32Type, Int64Type, TimestampMicrosecondType};
use furldb::arrow::array::{Array, RecordBatch};
use furldb::arrow::schema::{DataType, Schema as ArrowSchema, TimeUnit};
use furldb_benches::Result;
use furldb_benches::workload::Workload;
use tantivy::indexer::UserOperation;
use tantivy::schema::document::ReferenceValueLeaf as Leaf;
use tantivy::schema::{DateOptions, DateTimePrecision, Field, NumericOptions, Schema, TextFieldIndexing, TextOptions};
use tantivy::{DateTime, IndexWriter, TantivyDocument};

/// The writer's queue holds 10,000 groups of any size: small ones bound its memory, and still save most hand-overs.
const DOCUMENTS_PER_GROUP: usize = 16;
const DOCUMENT_BYTES: usize = 128;

/// Every column is a fast field and none is stored. Those that a query looks up by term are also indexed, without
/// frequencies or norms. Ranges read the fast fields.
pub fn schema(columns: &ArrowSchema, workload: &Workload) -> Result<Schema> {
    let mut looked_up = Vec::new();
    for query in workload.query_names() {
        let by_term = workload.spec(query)?.filter.iter().filter(|(_, operator, _)| !operator.starts_with(['<', '>']));
        looked_up.extend(by_term.map(|(column, ..)| column));
    }
    let mut schema = Schema::builder();
    for column in columns.fields() {
        let name = column.name();
        let mut number = NumericOptions::default().set_fast();
        let mut date = DateOptions::default().set_fast().set_precision(DateTimePrecision::Microseconds);
        let mut text = TextOptions::default().set_fast("raw");
        if looked_up.contains(&name) {
            (number, date) = (number.set_indexed(), date.set_indexed());
            text = text.set_indexing_options(TextFieldIndexing::default().set_tokenizer("raw").set_fieldnorms(false));
        }
        match column.data_type() {
            DataType::Timestamp(..) => schema.add_date_field(name, date),
            DataType::Int64 => schema.add_i64_field(name, number),
            DataType::Float64 => schema.add_f64_field(name, number),
            _ => schema.add_text_field(name, text),
        };
    }
    Ok(schema.build())
}

/// Gives the value in a row that is not NULL.
type ColumnReader<'a> = Box<dyn Fn(usize) -> Leaf<'a> + 'a>;

fn reader(column: &dyn Array) -> Result<ColumnReader<'_>> {
    Ok(match column.data_type() {
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            let times = column.as_primitive::<TimestampMicrosecondType>();
            Box::new(move |row| Leaf::Date(DateTime::from_timestamp_micros(times.value(row))))
        }
        DataType::Int64 => {
            let numbers = column.as_primitive::<Int64Type>();
            Box::new(move |row| Leaf::I64(numbers.value(row)))
        }
        DataType::Float64 => {
            let numbers = column.as_primitive::<Float64Type>();
            Box::new(move |row| Leaf::F64(numbers.value(row)))
        }
        DataType::Utf8 => {
            let strings = column.as_string::<i32>();
            Box::new(move |row| Leaf::Str(strings.value(row)))
        }
        DataType::Utf8View => {
            let strings = column.as_string_view();
            Box::new(move |row| Leaf::Str(strings.value(row)))
        }
        DataType::Dictionary(..) => {
            let dictionary = column.as_dictionary::<Int32Type>();
            let value = reader(dictionary.values().as_ref())?;
            Box::new(move |row| value(dictionary.keys().value(row) as usize))
        }
        other => return Err(format!("no field type for a column of {other}").into()),
    })
}

/// Queues a document for each row. The batch has the schema's columns, in order.
pub fn add(writer: &IndexWriter, batch: &RecordBatch) -> Result {
    let columns = batch.columns().iter().map(|column| Ok((column.nulls(), reader(column.as_ref())?)));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let document = |row| {
        let mut document = TantivyDocument::with_capacity(DOCUMENT_BYTES);
        for (id, (nulls, value)) in (0..).zip(&columns) {
            if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                document.add_leaf_field_value(Field::from_field_id(id), value(row));
            }
        }
        UserOperation::Add(document)
    };
    for start in (0..batch.num_rows()).step_by(DOCUMENTS_PER_GROUP) {
        writer.run((start..batch.num_rows().min(start + DOCUMENTS_PER_GROUP)).map(document))?;
    }
    Ok(())
}
