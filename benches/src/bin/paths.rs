//! Times queries on paths of a JSON column beside the same on declared columns, and loads with a new key in every row.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use furldb::arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use furldb::{ColumnType, Database, Expr, Metric, Options, Query, TableDef, col};
use furldb_benches::Result;
use furldb_benches::measure::{median_within, peak_bytes, seconds};
use furldb_benches::synthetic::{START_SECONDS, scramble};

const ROWS: u64 = 5_000_000;
const BATCH_ROWS: u64 = 10_000;

/// The fields of one row.
struct Request {
    route: String,
    session: String,
    status: i64,
    /// One row in three has it.
    bytes: Option<i64>,
    /// One in a hundred is whole, so its path has two kinds of number.
    seconds: f64,
}

const FIELDS: [(&str, ColumnType); 5] = [
    ("route", ColumnType::String),
    ("session", ColumnType::String),
    ("status", ColumnType::Int64),
    ("bytes", ColumnType::Int64),
    ("seconds", ColumnType::Float64),
];

impl Request {
    fn new(row: u64) -> Self {
        Self {
            route: format!("/api/{}", scramble(row, 1) % 300),
            session: format!("s{:x}", scramble(row, 2) % 1_000_000),
            status: [200, 200, 200, 404, 500][scramble(row, 3) as usize % 5],
            bytes: scramble(row, 4).is_multiple_of(3).then(|| (scramble(row, 5) % 50_000) as i64),
            seconds: (scramble(row, 6) % 10_000) as f64 / 100.0,
        }
    }

    fn json(&self) -> String {
        let Self { route, session, status, seconds, .. } = self;
        let bytes = self.bytes.map(|bytes| format!(r#","bytes":{bytes}"#)).unwrap_or_default();
        format!(r#"{{"route":"{route}","session":"{session}","status":{status},"seconds":{seconds}{bytes}}}"#)
    }
}

fn times(rows: Range<u64>) -> (&'static str, ArrayRef) {
    let micros = rows.map(|row| START_SECONDS * 1_000_000 + row as i64 * 10_000);
    ("ts", Arc::new(TimestampMicrosecondArray::from_iter_values(micros)))
}

fn declared_batch(rows: Range<u64>) -> Result<RecordBatch> {
    let requests: Vec<_> = rows.clone().map(Request::new).collect();
    Ok(RecordBatch::try_from_iter([
        times(rows),
        ("route", Arc::new(StringArray::from_iter_values(requests.iter().map(|it| &it.route)))),
        ("session", Arc::new(StringArray::from_iter_values(requests.iter().map(|it| &it.session)))),
        ("status", Arc::new(Int64Array::from_iter_values(requests.iter().map(|it| it.status)))),
        ("bytes", Arc::new(Int64Array::from_iter(requests.iter().map(|it| it.bytes)))),
        ("seconds", Arc::new(Float64Array::from_iter_values(requests.iter().map(|it| it.seconds)))),
    ])?)
}

fn json_batch(rows: Range<u64>, text: impl Fn(u64) -> String) -> Result<RecordBatch> {
    let texts: ArrayRef = Arc::new(StringArray::from_iter_values(rows.clone().map(text)));
    Ok(RecordBatch::try_from_iter([times(rows), ("attrs", texts)])?)
}

fn open_table() -> TableDef {
    TableDef::new("open", "ts").column("attrs", ColumnType::Json)
}

fn load(database: &Database, table: &str, rows: u64, batch: impl Fn(Range<u64>) -> Result<RecordBatch>) -> Result {
    let mut transaction = database.transaction();
    for start in (0..rows).step_by(BATCH_ROWS as usize) {
        transaction.append(table, &batch(start..start + BATCH_ROWS)?)?;
    }
    transaction.commit()?;
    Ok(database.table(table)?.compact()?)
}

fn queries(table: &str, field: impl Fn(&str) -> Expr) -> Vec<(&'static str, Query)> {
    let all = || Query::on(table);
    let by = |name: &str| all().group_by(field(name).named("key"));
    let count = || Metric::count().named("n");
    vec![
        ("Count by a text", by("route").metric(count())),
        ("Count by a number", by("status").metric(count())),
        ("Count where a number is above", all().filter(field("status").ge(500)).metric(count())),
        ("Count where a text is", all().filter(field("session").eq("s4242")).metric(count())),
        ("Count where a text is like", all().filter(field("route").like("%7")).metric(count())),
        ("Sum of a sparse number by a text", by("route").metric(Metric::sum(field("bytes")))),
        ("Greatest of whole and other numbers", all().metric(Metric::max(field("seconds")))),
        ("Top of a million texts", by("session").metric(count()).order_by_desc("n").limit(10)),
        ("Distinct of a million texts", all().metric(Metric::count_distinct(field("session")))),
        ("Sketch of a million texts", all().metric(Metric::approx_distinct(field("session")))),
        ("Rows with the largest number", all().select([field("bytes").named("b")]).order_by_desc("b").limit(10)),
    ]
}

fn path(name: &str) -> Expr {
    let of = FIELDS.iter().find(|field| field.0 == name).map_or(ColumnType::String, |field| field.1);
    col("attrs").get_text(name).cast(of)
}

fn paths_beside_columns() -> Result {
    let folder = tempfile::tempdir()?;
    let database = Database::open(&folder)?;
    database
        .declare(FIELDS.iter().fold(TableDef::new("declared", "ts"), |table, &(name, of)| table.column(name, of)))?;
    database.declare(open_table())?;
    load(&database, "declared", ROWS, declared_batch)?;
    load(&database, "open", ROWS, |rows| json_batch(rows, |row| Request::new(row).json()))?;
    println!("{:40}{:>12}{:>12}", "ms", "column", "path");
    for ((what, on_column), (_, on_path)) in queries("declared", |name| col(name)).iter().zip(queries("open", path)) {
        if database.query(on_column)?.values() != database.query(&on_path)?.values() {
            return Err(format!("{what}: the answers differ").into());
        }
        let time = |query| median_within(Duration::from_millis(300), || Ok(database.query(query)?));
        let (column, path) = (time(on_column)?, time(&on_path)?);
        println!("{what:40}{:>12.3}{:>12.3}{:>8.2}x", column * 1e3, path * 1e3, path / column);
    }
    Ok(())
}

fn new_key_in_every_row(rows: u64, megabytes: usize) -> Result {
    let folder = tempfile::tempdir()?;
    let database = Database::open_with(&folder, Options::default().memory(megabytes * 1_000_000))?;
    database.declare(open_table())?;
    let text = |row| format!(r#"{{"status":200,"key {:x}":{row}}}"#, scramble(row, 1));
    let mut peak = 0;
    let loading = seconds(|| {
        peak = peak_bytes(|| load(&database, "open", rows, |rows| json_batch(rows, text)))?;
        Ok(())
    })?;
    let one_key = Query::on("open").filter(col("attrs").has_key(format!("key {:x}", scramble(7, 1))));
    let finding = median_within(Duration::ZERO, || Ok(database.query(&one_key)?))?;
    println!(
        "{rows} keys, budget {megabytes} MB: {:.0} ns a row, peak {} MB, one key found in {:.1} ms",
        loading * 1e9 / rows as f64,
        peak / 1_000_000,
        finding * 1e3
    );
    Ok(())
}

/// With `ROWS MEGABYTES` it loads so many keys within that budget, since a process's peak includes what it did before.
fn main() -> Result {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [rows, megabytes] => new_key_in_every_row(rows.parse()?, megabytes.parse()?),
        _ => paths_beside_columns(),
    }
}
