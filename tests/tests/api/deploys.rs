//! New and old versions of a service on one database.

use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::time::Duration;

use furldb::{ColumnType, Database, Error, Grain, Metric, Options, Rollup, Value, col};

use crate::scene::*;

#[test]
fn an_older_version_starts_and_writes_after_a_rollback() {
    let old = t().retention(DAY * 7).rollup(daily().retention(DAY * 30));
    let new = t().column("added", ColumnType::Int64).retention(DAY * 14).rollup(daily()).rollup(hourly());
    let scene = Scene::new(old.clone());
    scene.evolve(new.clone()).unwrap();
    let scene = scene.reopen();
    assert_eq!(*scene.evolve(old).unwrap().definition().unwrap(), new);
    let mut transaction = scene.transaction();
    transaction.insert_values("t", &[START.into(), "a".into(), 1.into(), Value::Null]).unwrap();
    refused(transaction.insert_values("t", &[START.into(), "a".into()]), &["has 5 columns"]);
    transaction.commit().unwrap();
    assert_eq!(scene.rows(&all().select(["v", "added"])), ["1 NULL"]);
}

#[test]
fn a_metric_that_comes_with_its_column_is_complete_for_all_time() {
    let (scene, _) = Scene::with_history(t().retention(DAY).rollup(daily()), 3);
    let metrics = [Metric::sum("tokens"), Metric::count_values("tokens"), Metric::min("v")];
    scene.evolve(t().column("tokens", ColumnType::Int64).retention(DAY).rollup(daily().metrics(metrics))).unwrap();
    let mut transaction = scene.transaction();
    transaction.insert("t", &serde_json::json!({"ts": "2024-05-09", "k": "a", "tokens": 9})).unwrap();
    transaction.commit().unwrap();
    let query = all().bucket(Grain::Day).metrics([Metric::sum("tokens"), Metric::count_values("tokens")]);
    let found: Vec<(furldb::Timestamp, Option<i64>, i64)> = scene.reopen().query(&query).unwrap().rows().unwrap();
    assert_eq!(found, [(day(0), None, 0), (day(1), None, 0), (day(2), None, 0), (day(3), Some(9), 1)]);
}

#[test]
fn metrics_that_differ_only_late_in_a_long_list_are_two_metrics() {
    let counted = |last: i64| Metric::count().filter(col("v").is_in((0..20).chain([last])));
    let table = |metrics: &[i64]| t().rollup(Rollup::new("r").by(["k"]).metrics(metrics.iter().map(|&it| counted(it))));
    let scene = Scene::new(table(&[100]));
    refused(scene.declare(table(&[200])), &["is declared but does not exist"]);
    scene.evolve(table(&[100, 200])).unwrap();
    scene.write(&[event(START, "a", 200)]);
    scene.compact().unwrap();
    assert_eq!(scene.rows_from("r", &all().metrics([counted(100), counted(200)])), ["0 1"]);
}

#[test]
fn a_new_process_waits_for_the_lock() {
    let folder = tempfile::tempdir().unwrap();
    let old = Database::open(&folder).unwrap();
    let open = |patience| Database::open_with(&folder, Options::default().wait_for_lock(patience));
    assert!(matches!(open(Duration::from_millis(30)), Err(Error::Locked(_))));
    std::thread::scope(|scope| {
        let new = scope.spawn(|| open(HOUR));
        old.declare(t()).unwrap();
        drop(old);
        assert_eq!(new.join().unwrap().unwrap().tables().unwrap().len(), 1);
    });
}

#[test]
fn new_files_take_the_owner_and_mode_of_the_database() {
    for mode in [0o600, 0o664] {
        let scene = Scene::new(t());
        let manifest = scene.path().join("furl.manifest");
        for file in scene.files() {
            std::fs::set_permissions(&file, PermissionsExt::from_mode(mode)).unwrap();
            // Only root may, and only root could have made files that the owner cannot write.
            let _ = chown(&file, Some(4242), Some(4243));
        }
        let access =
            |file: &std::path::Path| file.metadata().map(|it| (it.uid(), it.gid(), it.mode() & 0o777)).unwrap();
        let expected = access(&manifest);
        scene.write(&(0..70_000).map(|row| event(START, "a", row)).collect::<Vec<_>>());
        std::fs::remove_file(scene.path().join("furl.lock")).unwrap();
        let scene = scene.reopen();
        assert!(scene.files().iter().any(|file| file.extension().is_some_and(|it| it == "seg")));
        scene.files().iter().for_each(|file| assert_eq!(access(file), expected, "{file:?}"));
    }
}

#[test]
fn a_table_that_a_transaction_creates_comes_with_its_rows_or_not_at_all() {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open(&folder).unwrap();
    let load = || {
        let mut transaction = database.transaction();
        transaction.create_table(t().rollup(daily())).unwrap();
        let mut fork = transaction.fork();
        fork.append("t", &batch_of(&history(1))).unwrap();
        transaction.join(fork).unwrap();
        transaction
    };
    drop(load());
    assert!(database.tables().unwrap().is_empty());
    let [first, second] = [load(), load()];
    first.commit().unwrap();
    refused(second.commit(), &["created by someone else"]);
    assert_eq!(lines(&database.query(&totals()).unwrap()), totals_of(&history(1), |_| true));
}

#[test]
fn values_without_names_are_refused_where_the_declared_order_is_not_the_stored_one() {
    let scene = Scene::new(t());
    let sales = |columns: &[&str]| {
        columns.iter().fold(furldb::TableDef::new("sales", "ts"), |def, name| def.column(*name, ColumnType::String))
    };
    scene.evolve(sales(&["sku"])).unwrap();
    scene.evolve(sales(&["region", "sku"])).unwrap();
    let row = [START.into(), "eu".into(), "sku-1".into()];
    refused(scene.transaction().insert_values("sales", &row), &["another order", "declare new columns last"]);
}

#[test]
fn a_killed_backup_can_be_run_again_after_someone_has_tried_to_open_it() {
    let scene = Scene::new(t());
    let target = tempfile::tempdir().unwrap();
    std::fs::write(target.path().join("furl.backup"), "").unwrap();
    refused(Database::open(&target), &["back up into it again"]);
    scene.backup(target.path()).unwrap();
    assert_eq!(Database::open(&target).unwrap().tables().unwrap().len(), 1);
}

#[test]
fn a_backup_is_no_more_open_than_the_database() {
    let scene = Scene::new(t());
    std::fs::set_permissions(scene.path(), PermissionsExt::from_mode(0o710)).unwrap();
    let parent = tempfile::tempdir().unwrap();
    let target = parent.path().join("backup");
    scene.backup(&target).unwrap();
    assert_eq!(target.metadata().unwrap().mode() & 0o777, 0o710);
}

#[test]
fn an_older_version_starts_after_its_required_column_was_dropped() {
    let sales = || furldb::TableDef::new("sales", "ts");
    let old = sales().required_column("region", ColumnType::String).column("sku", ColumnType::String);
    let new = sales().column("sku", ColumnType::String);
    let mut scene = Scene::new(old.clone());
    scene.table("sales").unwrap().drop_column("region").unwrap();
    for _ in 0..2 {
        for (version, values) in [(&new, &["new"][..]), (&old, &["eu", "old"])] {
            scene = scene.reopen();
            scene.evolve(version.clone()).unwrap();
            let row: Vec<Value> = [START.into()].into_iter().chain(values.iter().map(|&it| it.into())).collect();
            let mut transaction = scene.transaction();
            transaction.insert_values("sales", &row).unwrap();
            transaction.commit().unwrap();
        }
    }
    let groups = furldb::Query::on("sales").group_by("sku").group_by("region").metric(Metric::count());
    assert_eq!(scene.rows(&groups), [r#""new" NULL 2"#, r#""old" "eu" 2"#]);
    refused(scene.evolve(old.required_column("price", ColumnType::Int64)), &["price"]);
}
