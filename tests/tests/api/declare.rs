//! Opening a database, and declaring its tables at every start.

use furldb::{
    Access, ColumnType, CoveringIndex, Database, Error, Grain, IndexKind, Metric, Options, Query, Rollup, Snapshot,
    Table, TableDef, Transaction, col, limits,
};

use crate::scene::*;

fn full() -> TableDef {
    let errors = Rollup::new("errors").every(Grain::Day).in_zone("Asia/Kolkata").filter(col("v").gt(90));
    t().bloom("v")
        .retention(DAY * 7)
        .rollup(hourly().retention(DAY * 90))
        .rollup(errors.metric(Metric::count().filter(col("x").ne(f64::NAN))))
        .covering_index(CoveringIndex::new("by_v", ["v"]).include(["x"]))
}

fn differences(outcome: furldb::Result<Table>) -> Vec<String> {
    match outcome.map(drop) {
        Err(Error::Mismatch { differences, .. }) => differences,
        other => panic!("expected a mismatch, and got {other:?}"),
    }
}

#[test]
fn handles_are_shared_between_threads() {
    fn shared<T: Clone + Send + Sync + 'static>(handle: T) -> T {
        std::thread::spawn(move || handle.clone()).join().unwrap()
    }
    let scene = Scene::new(t());
    let (db, table): (Database, Table) = (shared((*scene).clone()), shared(scene.t()));
    let transaction: Transaction = db.transaction();
    std::thread::spawn(move || transaction.commit().unwrap()).join().unwrap();
    table.append(&batch_of(&history(1))).unwrap();
    let snapshot: Snapshot = shared(db.snapshot().unwrap());
    assert_eq!(snapshot.query(&Query::on(&table)).unwrap().row_count(), 432);
}

#[test]
fn the_same_declaration_is_fine_and_writes_nothing() {
    let (scene, events) = Scene::with_history(full(), 1);
    let scene = scene.reopen();
    let written = scene.stats().unwrap().written_bytes;
    scene.declare(full()).unwrap();
    scene.evolve(full()).unwrap();
    assert_eq!(scene.stats().unwrap().written_bytes, written);
    assert_eq!(scene.rows(&totals()), totals_of(&events, |_| true));
}

#[test]
fn a_differing_declaration_shows_each_difference() {
    let scene = Scene::new(t().bloom("v").retention(DAY * 7).rollup(hourly()).rollup(daily()));
    let changed = TableDef::new("t", "ts")
        .required_column("k", ColumnType::String)
        .column("v", ColumnType::Float64)
        .column("y", ColumnType::Float64)
        .rollup(hourly().every(Grain::MINUTE).in_zone("Europe/Oslo").filter(col("v").gt(1)).metric(Metric::min("v")));
    assert_eq!(
        differences(scene.declare(changed)),
        [
            r#"column "k" is string but is declared as string not null"#,
            r#"column "v" is int64 but is declared as float64"#,
            r#"column "x" exists but is not declared"#,
            r#"column "y" is declared but does not exist"#,
            r#"the sort order is ["k"] but is declared as []"#,
            r#"index bloom_filter(0.01) on "v" exists but is not declared"#,
            r#"the grain of rollup "hourly" is hour but is declared as minute"#,
            r#"the zone of rollup "hourly" is not set but is declared as "Europe/Oslo""#,
            r#"the filter of rollup "hourly" is not set but is declared as v > 1"#,
            r#"metric min(v) of rollup "hourly" is declared but does not exist"#,
            r#"rollup "daily" exists but is not declared"#,
            "the retention is 7d but is declared as not set",
        ]
    );
    assert_eq!(scene.t().definition().unwrap().rollups, [hourly(), daily()]);
}

#[test]
fn evolve_adds_and_never_drops() {
    let (scene, events) = Scene::with_history(t().retention(DAY * 7).rollup(hourly()), 2);
    let grown = t().column("note", ColumnType::String).bloom("v").retention(DAY * 30).rollup(daily());
    scene.evolve(grown.clone()).unwrap();
    scene.evolve(grown.clone().rollup(hourly().metric(Metric::min("v")))).unwrap();
    // An older version of the service starts again.
    scene.evolve(t().retention(DAY * 30)).unwrap();
    scene.declare(grown.rollup(hourly().metric(Metric::min("v")))).unwrap();
    scene.wait_for_merges().unwrap();
    assert_eq!(scene.rows_from("daily", &totals()), totals_of(&events, |_| true));
    assert_eq!(scene.rows_from("hourly", &all().metric(Metric::min("v"))), ["0"]);
}

#[test]
fn evolve_refuses_contradictions_and_changes_nothing() {
    let scene = Scene::new(t().retention(DAY * 7).rollup(hourly()));
    let before = scene.t().definition().unwrap();
    let wider = || t().column("note", ColumnType::String).retention(DAY * 7);
    assert_eq!(
        differences(scene.evolve(wider().order_by(["v"]))),
        [r#"the sort order is ["k"] but is declared as ["v"]"#]
    );
    refused(scene.evolve(wider().rollup(hourly().by(["x"]))), &[r#"rollup "hourly""#, r#"["k"]"#, r#"["x"]"#]);
    refused(scene.evolve(wider().required_column("id", ColumnType::Int64)), &[r#""id" must be nullable"#]);
    assert_eq!(scene.t().definition().unwrap(), before);
}

#[test]
fn bad_definitions_say_what_is_wrong() {
    let scene = Scene::new(TableDef::new("other", "ts"));
    let with = |rollup: Rollup| t().rollup(rollup);
    let wide = (0..limits::COLUMNS).fold(t(), |table, n| table.column(format!("c{n}"), ColumnType::Int64));
    let many = (0..=limits::ROLLUPS).fold(t(), |table, n| table.rollup(Rollup::new(format!("r{n}")).by(["k"])));
    for (table, words) in [
        (t().column("k", ColumnType::Int64), r#"column "k" is named twice"#),
        (t().column("", ColumnType::Int64), "cannot name a column"),
        (t().column("ts", ColumnType::Int64), r#"time column "ts""#),
        (t().column("d", ColumnType::Decimal { precision: 19, scale: 2 }), "1 to 18 digits"),
        (t().order_by(["kk"]), r#""kk""#),
        (t().index("k", IndexKind::bloom(2.0)), "bloom_filter(2)"),
        (t().retention(std::time::Duration::ZERO), "keep_raw"),
        (with(hourly().by(["kk"])), r#"no column "kk"; it has "ts", "k", "v", "x""#),
        (with(hourly().by(["ts"])), "give it a grain"),
        (with(hourly().metric(Metric::sum("k"))), "sum(k) needs numbers"),
        (with(hourly().metric(Metric::count_distinct("v"))), "approx_distinct"),
        (with(hourly().in_zone("Mars/Olympus")), "not a time zone"),
        (with(hourly().filter(col("v").satisfies(|_| true))), "cannot be stored"),
        (with(hourly()).rollup(hourly()), r#""hourly" is named twice"#),
        (wide, "limit of 1000"),
        (many, "limit of 64"),
    ] {
        refused(scene.declare(table), &[words]);
    }
    assert_eq!(scene.tables().unwrap().len(), 1);
}

#[test]
fn one_handle_writes_and_others_read_along() {
    let scene = Scene::new(t());
    refused(Database::open(scene.path()), &["open for writing elsewhere"]);
    let read_only = || Options::default().access(Access::ReadOnly);
    let reader = Database::open_with(scene.path(), read_only()).unwrap();
    scene.write(&[event(START, "a", 5)]);
    assert_eq!(lines(&reader.query(&totals()).unwrap()), ["1 5 5"]);
    refused(reader.table("t").unwrap().append(&batch_of(&history(1))), &["not open for writing"]);
    refused(Database::open_with(scene.path().join("missing"), read_only()), &["there is no database"]);
}

#[test]
fn evolve_keeps_the_bounds_on_times_that_a_declaration_omits() {
    let scene = Scene::new(t().accept_past(DAY).accept_future(HOUR));
    let stored = scene.evolve(t().accept_future(MINUTE)).unwrap().definition().unwrap();
    assert_eq!((stored.accept_past, stored.accept_future), (Some(DAY), Some(MINUTE)));
}
