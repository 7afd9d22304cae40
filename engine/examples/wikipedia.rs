//! Loads a day of Wikipedia edits, and asks about them.
//!
//! ```text
//! cargo run --release -p furldb --example wikipedia -- wikiticker-2015-09-12-sampled.json.gz
//! ```
//!
//! The file is gzipped JSON lines from Apache Druid's `examples/quickstart/tutorial/`, by Wikipedia's contributors
//! (CC BY-SA 3.0).

use std::error::Error;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::process::ExitCode;

use flate2::read::MultiGzDecoder;
use furldb::ColumnType::{Boolean, Int64, String as Text};
use furldb::{Database, Grain, Metric, Query, Rollup, TableDef, Timestamp, col};
use serde::{Deserialize, Serialize};

/// The keys of a line that are kept. They are read under the file's names and written under the columns'.
#[derive(Deserialize, Serialize)]
#[serde(rename_all(deserialize = "camelCase"))]
struct Edit {
    time: Timestamp,
    channel: String,
    page: String,
    user: String,
    country_name: Option<String>,
    is_robot: bool,
    added: i64,
    deleted: i64,
}

fn edits() -> TableDef {
    let hourly = Rollup::new("hourly").by(["channel", "is_robot"]).every(Grain::HOUR).metrics([
        Metric::count(),
        Metric::sum("added"),
        Metric::sum("deleted"),
        Metric::approx_distinct("user"),
    ]);
    TableDef::new("edits", "time")
        .column("channel", Text)
        .column("page", Text)
        .column("user", Text)
        .column("country_name", Text)
        .column("is_robot", Boolean)
        .column("added", Int64)
        .column("deleted", Int64)
        .order_by(["channel"])
        .bloom("user")
        .rollup(hourly)
}

fn load(db: &Database, path: &Path) -> Result<u64, Box<dyn Error>> {
    let lines = BufReader::new(MultiGzDecoder::new(File::open(path)?));
    let mut transaction = db.transaction();
    for edit in serde_json::Deserializer::from_reader(lines).into_iter::<Edit>() {
        transaction.insert("edits", &edit?)?;
    }
    Ok(transaction.commit()?.rows)
}

fn run() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: wikipedia wikiticker-2015-09-12-sampled.json.gz")?;
    let folder = tempfile::tempdir()?;
    let db = Database::open(folder.path())?;
    db.evolve(edits())?;
    let rows = load(&db, path.as_ref()).map_err(|error| format!("cannot load {path:?}: {error}"))?;
    db.wait_for_merges()?;
    println!("Loaded {rows} edits.");

    let all = Query::on("edits");
    let top = |query: Query, by| query.order_by_desc(by).limit(5);
    let channels = all.clone().group_by("channel").metrics([Metric::sum("added"), Metric::approx_distinct("user")]);
    let countries = all.clone().filter(col("country_name").is_not_null()).group_by("country_name");
    let queries = [
        ("The most edited pages", top(all.clone().group_by("page").metric(Metric::count()), "count")),
        ("The channels that added most", top(channels, "sum_added")),
        ("Characters deleted in the first hours", all.bucket(Grain::HOUR).metric(Metric::sum("deleted")).limit(5)),
        ("The busiest countries", top(countries.metric(Metric::count()), "count")),
    ];
    for (title, query) in queries {
        let answer = db.query(&query)?;
        println!("\n== {title}\n\n{answer}\n{}", answer.explain());
    }
    Ok(())
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
