//! External tables and their indexes, through SQL.

mod formats;
mod indexes;
mod listings;
mod manual;
mod model;
mod needles;
mod refresh;
mod text;

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::time::SystemTime;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::file::properties::WriterProperties;
use furldb::Database;
use furldb_sql::external::Refreshed;
use furldb_sql::{Outcome, Session};
use tempfile::TempDir;
use tokio::runtime::Runtime;

/// A database in `db`, beside the files in `logs`. In statements, `$` stands for the folder that holds both.
struct Setup {
    session: Session,
    database: Database,
    runtime: Runtime,
    folder: TempDir,
}

impl Setup {
    fn new() -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        fs::create_dir(folder.path().join("logs")).expect("a folder");
        Self::open(folder)
    }

    fn open(folder: TempDir) -> Self {
        let database = Database::open(folder.path().join("db")).expect("a database");
        Self { session: Session::new(database.clone()), database, runtime: Runtime::new().expect("a runtime"), folder }
    }

    fn reopen(self) -> Self {
        let Self { session, database, runtime, folder } = self;
        drop((runtime, session, database));
        Self::open(folder)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("logs").join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().expect("a parent")).expect("a folder");
        fs::write(path, content).expect("a file");
    }

    /// Writes over a file as `cp -p` does, so that it keeps its inode and its time of modification.
    fn overwrite(&self, name: &str, content: impl AsRef<[u8]>) {
        overwrite(&self.path(name), content.as_ref());
    }

    fn execute(&mut self, sql: &str) -> furldb_sql::Result<Outcome> {
        let sql = sql.replace('$', &self.folder.path().display().to_string());
        self.runtime.block_on(self.session.execute(&sql))
    }

    fn try_rows(&mut self, sql: &str) -> furldb_sql::Result<Vec<String>> {
        let Outcome::Rows(rows) = self.execute(sql)? else { return Ok(Vec::new()) };
        Ok(self.runtime.block_on(rows.collect())?.iter().flat_map(lines).collect())
    }

    /// The rows of the last statement, sorted, with `|` between their values.
    #[track_caller]
    fn rows(&mut self, script: &str) -> Vec<String> {
        let mut rows = Vec::new();
        for sql in furldb_sql::statements(script) {
            match self.try_rows(sql) {
                Ok(found) => rows = found,
                Err(error) => panic!("{sql}: {error}"),
            }
        }
        rows.sort();
        rows
    }

    #[track_caller]
    fn refuses(&mut self, sql: &str, reason: &str) {
        let error = self.try_rows(sql).expect_err(sql).to_string();
        assert!(error.contains(reason), "{sql}: {error}");
    }

    #[track_caller]
    fn refresh(&mut self, sql: &str) -> Refreshed {
        match self.execute(sql) {
            Ok(Outcome::Refreshed(report)) => report,
            other => panic!("{sql}: {other:?}"),
        }
    }

    #[track_caller]
    fn analyze(&mut self, sql: &str) -> Plan {
        Plan(self.try_rows(&format!("EXPLAIN ANALYZE {sql}")).expect("a plan").join("\n"))
    }
}

struct Plan(String);

impl Plan {
    #[track_caller]
    fn count(&self, name: &str) -> usize {
        let number = self.0.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
        number.and_then(|number| number.parse().ok()).unwrap_or_else(|| panic!("no {name} in {}", self.0))
    }

    #[track_caller]
    fn says(&self, text: &str) -> &Self {
        assert!(self.0.contains(text), "no {text:?} in {}", self.0);
        self
    }
}

fn overwrite(path: &std::path::Path, content: &[u8]) {
    let modified: SystemTime = fs::metadata(path).and_then(|metadata| metadata.modified()).expect("a time");
    fs::write(path, content).expect("a file");
    fs::File::options().write(true).open(path).and_then(|file| file.set_modified(modified)).expect("the old time");
}

fn lines(batch: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::default().with_null("NULL");
    let formatter = |column| ArrayFormatter::try_new(column, &options).expect("a printable column");
    let columns: Vec<_> = batch.columns().iter().map(|column| formatter(&**column)).collect();
    let line = |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|");
    (0..batch.num_rows()).map(line).collect()
}

fn parquet<const N: usize>(columns: [(&str, ArrayRef); N], group_rows: usize) -> Vec<u8> {
    parquet_with(columns, group_rows, false)
}

fn parquet_with<const N: usize>(columns: [(&str, ArrayRef); N], group_rows: usize, has_filters: bool) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).expect("a batch");
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(group_rows))
        .set_bloom_filter_enabled(has_filters)
        .build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).expect("a writer");
    writer.write(&batch).expect("rows");
    writer.into_inner().expect("a file")
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).expect("compressed text")
}
