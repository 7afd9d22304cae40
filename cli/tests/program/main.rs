//! The `furl` program, driven as a user drives it.
//!
//! The ignored tests read public data from `../shared` beside the workspace.

mod admin;
mod cases;
mod cluster;
mod copy;
mod external;
mod ingest;
mod locks;
mod public_data;
#[cfg(feature = "s3")]
mod s3;
mod sql;
mod stored;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use tempfile::TempDir;

const CREATE: &str = "CREATE TABLE t (ts TIMESTAMP NOT NULL, k VARCHAR, v BIGINT) WITH (time = 'ts')";

/// A working folder, in which the database is `db`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().expect("a temporary folder"))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).expect("a file in the folder");
    }

    /// The program with all three streams piped.
    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_furl"));
        command
            .args(args)
            .current_dir(self.0.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    fn run(&self, args: &[&str], input: &[u8]) -> Output {
        let mut child = self.command(args).spawn().expect("the program starts");
        let mut stdin = child.stdin.take().expect("piped");
        std::thread::scope(|scope| {
            // The program may fail before it has read everything.
            scope.spawn(move || stdin.write_all(input).ok());
            child.wait_with_output().expect("the program ends")
        })
    }

    /// The standard output and standard error of a run that must succeed.
    #[track_caller]
    fn succeed(&self, args: &[&str]) -> (String, String) {
        let output = self.run(args, b"");
        assert!(output.status.success(), "furl {args:?}: {}", text(&output.stderr));
        (text(&output.stdout), text(&output.stderr))
    }

    /// The standard error of a run that must fail.
    #[track_caller]
    fn fail(&self, args: &[&str]) -> String {
        let output = self.run(args, b"");
        assert_eq!(output.status.code(), Some(1), "furl {args:?}: {}", text(&output.stderr));
        text(&output.stderr)
    }

    #[track_caller]
    fn csv(&self, sql: &str) -> String {
        self.succeed(&["sql", "db", "--format", "csv", sql]).0
    }

    /// A result's rows, without its header.
    #[track_caller]
    fn rows(&self, sql: &str) -> Vec<Vec<String>> {
        records(self.csv(sql).as_bytes()).split_off(1)
    }
}

/// Far beyond what anything here should take. It only keeps a failure from hanging.
const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never came to pass");
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Splits CSV with a reader that is not the program's.
fn records(csv: &[u8]) -> Vec<Vec<String>> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(csv);
    reader.records().map(|record| record.expect("well-formed CSV").iter().map(String::from).collect()).collect()
}

fn shared(path: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared").join(path).display().to_string()
}
