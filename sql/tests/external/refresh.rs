//! Refreshes that meet changes, failures and interruptions.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::{Setup, overwrite};

const REFRESH: &str = "REFRESH SKIPPING INDEX ON logs";

/// Files `0.csv` to `19.csv`, each with the one value `100 + n`. One thread reads them.
fn logs() -> Setup {
    let mut setup = Setup::new();
    (0..20).for_each(|file| setup.write(&format!("{file}.csv"), format!("id\n{}\n", 100 + file)));
    setup.rows(
        "SET datafusion.execution.target_partitions = 1;
         CREATE EXTERNAL TABLE logs STORED AS CSV LOCATION '$/logs/';
         CREATE SKIPPING INDEX ON logs (id INVERTED)",
    );
    setup
}

fn counts(setup: &mut Setup) -> [usize; 4] {
    let report = setup.refresh(REFRESH);
    [report.indexed, report.unchanged, report.outdated, report.failures.len()]
}

#[test]
fn only_what_changed_is_read() {
    let (mut setup, seen) = (logs(), Arc::new(Mutex::new(Vec::new())));
    let log = seen.clone();
    setup.session.on_progress(move |progress| log.lock().push((progress.bytes, progress.total_bytes)));
    assert_eq!(counts(&mut setup), [20, 0, 0, 0]);
    assert!(seen.lock().is_sorted() && seen.lock().contains(&(70, 140)));
    assert_eq!(counts(&mut setup), [0, 20, 0, 0]);

    setup.overwrite("3.csv", "id\n777\n");
    setup.write("new.csv", "id\n777\n");
    std::fs::remove_file(setup.path("4.csv")).unwrap();
    let sql = "SELECT id FROM logs WHERE id IN (103, 104, 777)";
    assert_eq!(setup.rows(sql), ["777", "777"]);
    assert_eq!(setup.analyze("SELECT id FROM logs WHERE id = 5").says("2 new or changed files").count("files_read"), 2);
    assert_eq!(counts(&mut setup), [2, 18, 2, 0]);
    assert_eq!(seen.lock().last(), Some(&(14, 14)));
    assert_eq!(setup.rows(sql), ["777", "777"]);
    assert_eq!(setup.analyze("SELECT id FROM logs WHERE id IN (103, 104)").count("files_read"), 0);
    let stored = |name| setup.database.table(name).unwrap().stats().unwrap().raw.rows;
    assert_eq!(["furl:external:logs:skipping:id:inverted", "furl:external:logs:skipping:files"].map(stored), [20, 20]);
}

#[test]
fn files_rewritten_during_a_refresh_are_read_in_full() {
    let mut setup = logs();
    let (folder, calls) = (setup.path(""), AtomicUsize::new(0));
    // By then some files have been read and the others only listed.
    setup.session.on_progress(move |_| {
        if calls.fetch_add(1, Relaxed) == 10 {
            (0..20).for_each(|file| overwrite(&folder.join(format!("{file}.csv")), b"id\n777\n"));
        }
    });
    let report = setup.refresh(REFRESH);
    assert_eq!([report.indexed, report.failures.len()], [10, 10]);
    assert!(report.failures[0].ends_with(".csv changed during the refresh"), "{report:?}");
    assert_eq!(setup.rows("SELECT count(*) FROM logs WHERE id = 777"), ["20"]);
    assert_eq!(counts(&mut setup), [20, 0, 10, 0]);
}

#[test]
fn a_file_rewritten_between_planning_and_reading_is_read_in_full() {
    use datafusion::arrow::array::Int64Array;
    let file = |ids: [i64; 2]| crate::parquet([("id", Arc::new(Int64Array::from(ids.to_vec())))], 1);
    let mut setup = Setup::new();
    setup.write("a.parquet", file([1, 2]));
    setup.rows(&format!(
        "CREATE EXTERNAL TABLE logs STORED AS PARQUET LOCATION '$/logs'; CREATE SKIPPING INDEX ON logs (id MIN_MAX); {REFRESH}"
    ));
    let context = datafusion::prelude::SessionContext::new_with_state(furldb_sql::Session::builder().build());
    let schema = furldb_sql::FurlSchema::new(setup.database.clone());
    let batches = setup.runtime.block_on(async {
        use datafusion::catalog::SchemaProvider;
        use datafusion::prelude::{col, lit};
        let frame = context.read_table(schema.table("logs").await?.unwrap())?.filter(col("id").eq(lit(1)))?;
        let plan = frame.create_physical_plan().await?;
        setup.overwrite("a.parquet", file([2, 1]));
        datafusion::physical_plan::collect(plan, context.task_ctx()).await
    });
    assert_eq!(batches.unwrap().iter().flat_map(crate::lines).collect::<Vec<_>>(), ["1"]);
}

#[test]
fn an_interrupted_refresh_keeps_its_finished_files() {
    let mut setup = logs();
    let (interrupt, calls) = (setup.session.interrupt(), AtomicUsize::new(0));
    setup.session.on_progress(move |_| {
        if calls.fetch_add(1, Relaxed) == 7 {
            interrupt.cancel();
        }
    });
    setup.refuses(REFRESH, "cancelled");
    let mut setup = setup.reopen();
    assert_eq!(setup.rows("SELECT count(*) FROM logs WHERE id >= 100"), ["20"]);
    assert_eq!(counts(&mut setup), [13, 7, 0, 0]);
}

#[test]
fn an_unreadable_file_is_named_and_left_unindexed() {
    let mut setup = logs();
    // Its first batches are copied before the bad value is met.
    setup.write("bad.csv", format!("id\n{}oops\n", "555\n".repeat(3000)));
    setup.write("cut.csv.gz", &crate::gzip("id\n1\n2\n3\n")[..15]);
    for sql in [REFRESH, "CREATE INDEX by_id ON logs (id)"] {
        let report = setup.refresh(sql);
        assert_eq!((report.indexed, report.failures.len()), (20, 2));
        assert!(report.failures[0].contains("bad.csv") && report.failures[0].contains("oops"), "{report:?}");
        assert!(report.failures[1].contains("cut.csv.gz"), "{report:?}");
    }
    std::fs::remove_file(setup.path("cut.csv.gz")).unwrap();
    setup.refuses("SELECT * FROM logs WHERE id = 100", "bad.csv");
    setup.write("bad.csv", "id\n555\n");
    assert_eq!(setup.refresh("REFRESH INDEX by_id ON logs").indexed, 1);
    assert_eq!(setup.rows("SELECT count(*) FROM logs WHERE id > 500"), ["1"]);
}

#[test]
fn vacuum_frees_what_is_outdated_and_touches_no_file() {
    let mut setup = logs();
    setup.rows(REFRESH);
    (1..20).for_each(|file| std::fs::remove_file(setup.path(&format!("{file}.csv"))).unwrap());
    setup.rows("VACUUM SKIPPING INDEX ON logs");
    assert_eq!(setup.database.table("furl:external:logs:skipping:id:inverted").unwrap().stats().unwrap().raw.rows, 1);
    setup.rows("DROP SKIPPING INDEX ON logs; VACUUM SKIPPING INDEX ON logs; DROP TABLE logs");
    assert_eq!(std::fs::read_dir(setup.path("")).unwrap().count(), 1);
    assert_eq!(std::fs::read_to_string(setup.path("0.csv")).unwrap(), "id\n100\n");
}
