//! Tables with no time, their primary keys, and look-ups in them.

use furldb::{ColumnType, Database, Error, Metric, Query, TableDef, col};
use serde_json::json;

use crate::scene::*;

fn owners() -> TableDef {
    TableDef::lookup("owners").column("k", ColumnType::String).column("owner", ColumnType::Int64).primary_key(["k"])
}

fn listed(db: &Database) -> Vec<String> {
    lines(&db.query(&Query::on("owners").order_by("k")).unwrap())
}

#[test]
fn of_commits_that_race_for_a_key_one_inserts_it() {
    let scene = Scene::new(t());
    scene.declare(owners()).unwrap();
    let db: &Database = &scene;
    let insert = |key: i64, owner: i64| {
        let mut transaction = db.transaction();
        transaction.insert("owners", &json!({"k": format!("{key:02}"), "owner": owner})).unwrap();
        transaction.insert("t", &event(START, &format!("{key:02}"), owner)).unwrap();
        let outcome = transaction.commit();
        assert!(matches!(outcome, Ok(_) | Err(Error::DuplicateKey { .. })), "{outcome:?}");
    };
    std::thread::scope(|scope| {
        for owner in 0..4 {
            scope.spawn(move || (0..20).for_each(|key| insert(key, owner)));
        }
    });
    assert_eq!(listed(db).len(), 20);
    assert_eq!(listed(db), lines(&db.query(&all().select(["k", "v"]).order_by("k")).unwrap()));
}

#[test]
fn racing_upserts_leave_one_row_for_each_key_in_every_snapshot() {
    let scene = Scene::new(t());
    scene.declare(owners()).unwrap();
    let db: &Database = &scene;
    let upsert_both = |owner: i64| {
        let mut transaction = db.transaction();
        for key in ["a", "b"] {
            transaction.upsert("owners", &json!({"k": key, "owner": owner})).unwrap();
        }
        transaction.commit().unwrap();
        let rows: Vec<(String, i64)> = db.query(&Query::on("owners").order_by("k")).unwrap().rows().unwrap();
        assert_eq!(rows, [("a".into(), rows[0].1), ("b".into(), rows[0].1)]);
    };
    std::thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || (0..25).for_each(|round| upsert_both(100 * thread + round)));
        }
    });
}

#[test]
fn a_lookup_table_is_evolved_checked_and_backed_up_as_any_other() {
    let scene = Scene::new(t());
    scene.evolve(owners()).unwrap();
    for owner in 0..3 {
        let mut transaction = scene.transaction();
        transaction.upsert("owners", &json!({"k": "a", "owner": owner})).unwrap();
        transaction.insert("t", &event(START, "a", 5)).unwrap();
        transaction.commit().unwrap();
    }
    scene.evolve(owners().column("note", ColumnType::String).bloom("owner")).unwrap();
    scene.compact().unwrap();
    refused(scene.table("owners").unwrap().drop_column("k"), &["primary key"]);
    assert!(scene.check().unwrap().faults.is_empty());

    let folder = tempfile::tempdir().unwrap();
    scene.backup(folder.path()).unwrap();
    let copy = Database::open(&folder).unwrap();
    assert_eq!(listed(&copy), [r#""a" 2 NULL"#]);
    let by_owner = all().group_by(col("k").look_up("owners", "owner")).metric(Metric::sum("v"));
    assert_eq!(lines(&copy.query(&by_owner).unwrap()), ["2 15"]);
}
