//! A query fails, and names the worker, where it cannot be answered in full.

use std::time::Duration;

use furldb_sql::{Session, Source};
use futures::TryStreamExt;

use super::*;

const COUNT: &str = "SELECT count(*) FROM t";
/// Far more rows than buffers hold, so it runs until it is dropped.
const ENDLESS: &str = "SELECT a.ts, b.ts AS other FROM t a, t b";

async fn under_way(cluster: &Cluster, session: &mut Session) -> Rows {
    let mut rows = rows(cluster.execute(session, ENDLESS).await).expect("a plan");
    rows.try_next().await.expect("the first rows");
    rows
}

async fn failure_of(mut rows: Rows) -> String {
    loop {
        match rows.try_next().await {
            Ok(batch) => assert!(batch.is_some(), "the rows ended as if they were whole"),
            Err(error) => return error.to_string(),
        }
    }
}

/// The error of a query that is planned on `tables`, however the workers have fared since.
async fn failure_on(cluster: &Cluster, tables: &std::sync::Arc<dyn Source>, sql: &str) -> String {
    shown(cluster.session().execute_on(tables.clone(), sql).await).await.expect_err("a failure").to_string()
}

#[test]
fn a_worker_that_is_down_fails_the_query() {
    let folder = Folder::with_shards();
    let mut workers = folder.workers(&[]);
    workers[1].process.kill().and_then(|()| workers[1].process.wait()).unwrap();
    assert_refused(
        &folder.ask(TOKEN, &workers, &[COUNT]),
        &[&format!("worker {}: the connection failed", workers[1].address)],
    );
}

#[tokio::test]
async fn a_worker_that_is_killed_midway_fails_the_query() {
    let folder = Folder::with_shards();
    let mut workers = folder.workers(&[]);
    let cluster = cluster(&workers, options());
    let (tables, rows) = (cluster.tables().await.unwrap(), under_way(&cluster, &mut cluster.session()).await);
    workers[2].process.kill().unwrap();
    let lost = format!("worker {}: ", workers[2].address);
    assert_says(&failure_of(rows).await, &[&lost]);
    for sql in [COUNT, "SELECT count(*) FROM t JOIN teams USING (k)"] {
        assert_says(&failure_on(&cluster, &tables, sql).await, &[&lost]);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_worker_that_is_slow_past_the_deadline_fails_the_query() {
    let folder = Folder::with_shards();
    let workers = folder.workers(&[]);
    let cluster = cluster(&workers, options().timeout(Duration::from_secs(2)));
    let tables = cluster.tables().await.unwrap();
    let stop = format!("kill -STOP {}", workers[0].process.id());
    assert!(std::process::Command::new("sh").args(["-c", &stop]).status().unwrap().success());
    let late = format!("worker {}: it had not answered by the deadline", workers[0].address);
    assert_says(&failure_on(&cluster, &tables, COUNT).await, &[&late]);
    assert_refused(&folder.ask(TOKEN, &workers[..1], &["--timeout", "1", COUNT]), &[&late]);
}

#[tokio::test]
async fn a_cancelled_or_abandoned_query_gives_back_its_place() {
    let folder = Folder::with_shards();
    let workers = folder.workers(&["--max-queries", "1"]);
    let cluster = cluster(&workers, options());
    let (expected, mut session) = (answer(&cluster, COUNT).await.unwrap(), cluster.session());
    let rows = under_way(&cluster, &mut session).await;
    assert_says(&answer(&cluster, COUNT).await.unwrap_err().to_string(), &["worker 127.0.0.1:", "it is busy"]);
    session.interrupt().cancel();
    assert_says(&failure_of(rows).await, &["cancelled"]);
    assert_eq!(answer(&cluster, COUNT).await.unwrap(), expected);

    let list = workers.each_ref().map(|worker| &*worker.address).join(",");
    let mut command = folder.command(&["sql", "--workers", &list, "--format", "csv", ENDLESS]);
    let mut coordinator = command.env("FURL_TOKEN", TOKEN).spawn().unwrap();
    assert!(BufReader::new(coordinator.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap() > 0);
    coordinator.kill().and_then(|()| coordinator.wait()).unwrap();
    assert_eq!(answer(&cluster, COUNT).await.unwrap(), expected);
}

#[test]
fn past_the_memory_limit_groups_spill_and_a_join_fails() {
    let folder = Folder::with_shards();
    let workers = folder.workers(&["--query-memory", "1"]);
    let groups =
        "SELECT ts, approx_distinct(v), approx_quantile(x, 0.5), count(DISTINCT k) FROM t GROUP BY 1 ORDER BY 1";
    assert!(printed(&folder.ask(TOKEN, &workers, &["--memory-limit", "1MB", groups])) == folder.csv(groups));
    let join = "SELECT count(*) FROM (SELECT repeat(k, 200) AS k, v FROM t) a JOIN (SELECT repeat(k, 200) AS k, v FROM t) b USING (k, v)";
    assert_refused(&folder.ask(TOKEN, &workers, &[join]), &["worker 127.0.0.1:", "memory limit of 1MB"]);
    let roomy = folder.workers(&[]);
    assert_refused(
        &folder.ask(TOKEN, &roomy, &["--memory-limit", "2MB", join]),
        &["worker 127.0.0.1:", "limit of 2MB"],
    );
    assert_eq!(printed(&folder.ask(TOKEN, &workers, &[COUNT])), folder.csv(COUNT));
}

#[test]
fn one_database_listed_twice_is_refused() {
    let folder = Folder::with_shards();
    folder.succeed(&["backup", "a", "copy"]);
    let first = folder.worker("a", &[]);
    let others = [folder.worker("a", &[]), folder.worker("copy", &[])];
    let alias = first.address.replace("127.0.0.1", "localhost");
    for second in [&first.address, &alias, &others[0].address, &others[1].address] {
        let mut command = folder.command(&["sql", "--workers", &format!("{},{second}", first.address), COUNT]);
        let output = command.env("FURL_TOKEN", TOKEN).output().unwrap();
        assert_refused(&output, &[&first.address, second, "the same database"]);
    }
}

#[tokio::test]
async fn a_database_that_is_swapped_after_planning_is_refused() {
    let folder = Folder::with_shards();
    let mut workers = folder.workers(&[]);
    let tables = cluster(&workers, options()).tables().await.unwrap();
    workers.swap(0, 1);
    assert_says(&failure_on(&cluster(&workers, options()), &tables, COUNT).await, &["serves another database"]);
}

#[test]
fn clashing_types_are_refused() {
    let folder = Folder::with_shards();
    insert(&folder.open("odd"), TableDef::new("t", "ts").column("v", ColumnType::Float64), []);
    let workers = [folder.worker("b", &[]), folder.worker("odd", &[])];
    let output = folder.ask(TOKEN, &workers, &["SELECT sum(v) FROM t"]);
    assert_refused(&output, &["column \"v\" of table \"t\"", &workers[0].address, &workers[1].address]);
    assert_eq!(printed(&folder.ask(TOKEN, &workers, &["SELECT count(*) AS n FROM teams"])), "n\n9\n");
}

#[test]
fn a_recursive_scan_is_refused() {
    let folder = Folder::with_shards();
    let sql =
        "WITH RECURSIVE r(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM r JOIN teams ON team = n) SELECT count(*) FROM r";
    assert_refused(&folder.ask(TOKEN, &folder.workers(&[]), &[sql]), &["WITH RECURSIVE"]);
}

#[test]
fn copies_of_a_lookup_row_that_differ_are_refused() {
    let folder = Folder::with_shards();
    insert(&folder.open("odd"), owners(), [vec!["key 4".into(), "another".into()]]);
    let workers = [folder.worker("b", &[]), folder.worker("odd", &[])];
    for sql in ["SELECT count(*) FROM owners", "SELECT sum(v) FROM t JOIN owners USING (k) WHERE owner = 'another'"] {
        assert_refused(&folder.ask(TOKEN, &workers, &[sql]), &["one primary key of table \"owners\""]);
    }
}
