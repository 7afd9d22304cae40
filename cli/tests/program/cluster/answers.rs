//! A cluster answers as one database would.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use furldb_cluster::WorkerOptions;
use furldb_sql::Session;

use super::*;

const QUERIES: &[&str] = &[
    "SELECT count(*), count(v), count(note), sum(v), avg(v), min(k), max(note), sum(x) FROM t",
    "SELECT count(*), avg(v), min(k) FROM t WHERE k = 'absent'",
    "SELECT k, count(*), avg(v), round(stddev(x), 6) FROM t GROUP BY 1 ORDER BY 1",
    "SELECT k, date_trunc('day', ts), count(*), avg(v) FROM t WHERE ts >= '2023-11-15 03:20:00' GROUP BY 1, 2 ORDER BY 1, 2",
    "SELECT date_trunc('day', ts, 'Asia/Kolkata'), count(*) FROM t GROUP BY 1 ORDER BY 1",
    "SELECT k, approx_distinct(v), approx_quantile(x, 0.9) FROM t GROUP BY 1 ORDER BY 1",
    "SELECT k, first_value(v ORDER BY ts), last_value(x ORDER BY ts) FROM t GROUP BY 1 ORDER BY 1",
    "SELECT k, might_contain(bloom_filter_agg(v), 2016) FROM t GROUP BY 1 ORDER BY 1",
    "SELECT count(DISTINCT v), count(DISTINCT note) FROM t",
    "SELECT note, count(DISTINCT v), sum(v) FILTER (WHERE x > 100) FROM t GROUP BY 1 ORDER BY 1",
    "SELECT DISTINCT note FROM t WHERE note IS NULL OR note LIKE '%9' ORDER BY 1",
    "SELECT v, count(*) AS n FROM t GROUP BY 1 ORDER BY n DESC, v LIMIT 7 OFFSET 3",
    "SELECT count(*), sum(n) FROM (SELECT v, k, count(*) AS n FROM t GROUP BY 1, 2 HAVING count(*) > 1)",
    "SELECT * FROM t ORDER BY ts DESC LIMIT 5",
    "SELECT * FROM t WHERE v = 2016 ORDER BY ts",
    "SELECT count(*) FROM (SELECT k FROM t LIMIT 12345)",
    "SELECT v % 5, sum(v * 2), median(x), approx_distinct(v + 1), approx_quantile(x * 2, 0.5) FROM t GROUP BY 1 ORDER BY 1",
    "SELECT k, v > 0, count(*) FROM t GROUP BY ROLLUP (k, v > 0) ORDER BY 1, 2, 3",
    "SELECT team, count(*), sum(v) FROM t JOIN teams USING (k) GROUP BY 1 ORDER BY 1",
    "SELECT team, count(ts), count(*) FROM t FULL JOIN teams USING (k) GROUP BY 1 ORDER BY 1",
    "SELECT count(*), sum(a.x) FROM t a JOIN t b ON a.v = b.v AND a.ts < b.ts",
    "SELECT team, sum(n) FROM (SELECT k, count(*) AS n FROM t GROUP BY 1) LEFT JOIN teams USING (k) GROUP BY 1 ORDER BY 1",
    "SELECT count(*) FROM t WHERE k NOT IN (SELECT k FROM teams)",
    "SELECT count(*) FROM t WHERE v > (SELECT avg(v) FROM t)",
    "SELECT count(*) FROM teams a FULL JOIN teams b ON a.team < b.team",
    "SELECT name, count(*) FROM (VALUES ('key 1', 'one'), ('none', 'no')) AS m(k, name) LEFT JOIN t USING (k) GROUP BY 1 ORDER BY 1",
    "SELECT count(*), sum(v) FROM (SELECT v FROM t UNION ALL SELECT team FROM teams UNION ALL SELECT max(v) FROM t UNION ALL SELECT 1)",
    "SELECT k FROM t EXCEPT SELECT k FROM teams ORDER BY 1",
    "SELECT k, ts, r FROM (SELECT k, ts, row_number() OVER (PARTITION BY k ORDER BY ts DESC) AS r FROM t) WHERE r = 2 ORDER BY 1",
    "SELECT max(s) FROM (SELECT sum(v) OVER (ORDER BY ts) AS s FROM t)",
    "SELECT * FROM hourly WHERE k = 'key 4' ORDER BY ts",
    "SELECT first(v, ts), last(note, ts), first(x * 2, ts), min(v * x) FROM t",
    "SELECT v % 3, might_contain(bloom_filter_agg(k), 'key 4'), avg(v::DECIMAL(9, 2)) FROM t GROUP BY 1 ORDER BY 1",
    "SELECT date_part('hour', ts AT TIME ZONE 'America/Vancouver'), count(*) FROM t WHERE ts < now() GROUP BY 1 ORDER BY 1",
    "SELECT ts, last_value(v) IGNORE NULLS OVER (PARTITION BY k ORDER BY ts) FROM t ORDER BY ts LIMIT 300",
    "SELECT DISTINCT k, count(*) FILTER (WHERE v > 15) OVER (PARTITION BY k) FROM t ORDER BY 1",
    "SELECT count(*) FROM (SELECT k AS a, k AS b FROM t INTERSECT ALL SELECT 'none', 'none' FROM t)",
    "SELECT k, b FROM (SELECT k, lag(v) OVER (PARTITION BY k ORDER BY ts) AS b, \
     row_number() OVER (PARTITION BY k ORDER BY ts DESC) AS n FROM t) WHERE n = 1 ORDER BY 1",
    "SELECT ts, sum(v) OVER (PARTITION BY k ORDER BY ts) FROM t WHERE x > v ORDER BY ts LIMIT 9",
    "SELECT count(*) FROM (SELECT v FROM t WHERE lower(k) <> 'z' LIMIT 4294967296)",
    "SELECT count(*) FROM teams GROUP BY GROUPING SETS (())",
    "SELECT team, count(*), max(b) FROM teams JOIN (SELECT k, lag(v) IGNORE NULLS OVER (PARTITION BY k ORDER BY ts) AS b \
     FROM t) USING (k) GROUP BY 1 ORDER BY 1",
    "SELECT DISTINCT ON (k) * FROM t ORDER BY k, ts DESC",
    "SELECT k, note FROM t WHERE v < 0 QUALIFY row_number() OVER (PARTITION BY k ORDER BY ts) = 1 ORDER BY 1",
    "SELECT * FROM t WHERE (k, ts) IN (SELECT k, max(ts) FROM t GROUP BY 1) ORDER BY k",
    "SELECT date_trunc('hour', ts), max(v) FROM t GROUP BY 1 ORDER BY 1 DESC LIMIT 3",
    "SELECT k, arg_max(note, v), median(v), mode() WITHIN GROUP (ORDER BY note), histogram(x, 0, 200, 4) FROM t GROUP BY 1 ORDER BY 1",
    "SELECT k, time_bucket_gapfill('1 minute', ts), locf(max(v), look_back => true), interpolate(avg(x)) FROM t \
     WHERE ts >= '2023-11-16' AND ts < '2023-11-16 00:20' GROUP BY 1, 2 ORDER BY 1, 2",
    "SELECT owner, count(*), sum(v), approx_distinct(v) FROM t LEFT JOIN owners USING (k) GROUP BY 1 ORDER BY 1",
    "SELECT count(*) FROM owners",
    "SHOW TABLES",
    "SELECT 1 + 1",
];

/// Only the engine breaks these ties, by the other columns.
const TIES: &[&str] = &[
    "SELECT * FROM (SELECT v, count(*) AS n FROM t GROUP BY 1 ORDER BY n DESC LIMIT 7) ORDER BY 1",
    "SELECT * FROM (SELECT x, v FROM t ORDER BY x LIMIT 7) ORDER BY 2",
];

async fn assert_same(folder: &Folder, cluster: &Cluster, pushdown: bool) {
    let (mut one, mut many) = (Session::new(folder.open("db")), cluster.session());
    let set = format!("SET furl.pushdown = {pushdown}");
    one.execute(&set).await.expect("a setting");
    cluster.execute(&mut many, &set).await.expect("a setting");
    let mut wrong = Vec::new();
    for sql in QUERIES.iter().chain(TIES.iter().filter(|_| pushdown)) {
        match (shown(one.execute(sql).await).await, shown(cluster.execute(&mut many, sql).await).await) {
            (Ok(expected), Ok(got)) if expected == got => {}
            (expected, got) => wrong.push(format!("{sql}\nexpected {expected:?}\ngot {got:?}")),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[tokio::test]
async fn three_workers_answer_as_one_database() {
    let folder = Folder::with_shards();
    let workers = folder.workers(&[]);
    assert_same(&folder, &cluster(&workers, options()), true).await;
    assert_same(&folder, &cluster(&workers, options()), false).await;
}

#[tokio::test]
async fn shuffled_groups_give_the_same_answers() {
    let folder = Folder::with_shards();
    let workers = folder.workers(&[]);
    let (gathered, shuffled) = (cluster(&workers, options()), cluster(&workers, options().gather_bytes(0)));
    let explain = "EXPLAIN SELECT k, count(*) FROM t GROUP BY 1";
    assert!(!answer(&gathered, explain).await.unwrap().contains("NetworkShuffleExec"));
    assert_says(&answer(&shuffled, explain).await.unwrap(), &["shuffled by group", "NetworkShuffleExec"]);
    assert_same(&folder, &shuffled, true).await;
}

#[tokio::test]
async fn one_worker_answers_as_its_database() {
    let folder = Folder::with_shards();
    let worker = [folder.worker("db", &[])];
    assert_same(&folder, &cluster(&worker, options()), true).await;
}

#[test]
fn the_program_prints_the_same_result() {
    let folder = Folder::with_shards();
    let (workers, sql) = (folder.workers(&[]), "SELECT k, count(note), avg(v) FROM t GROUP BY 1 ORDER BY 1");
    assert_eq!(printed(&folder.ask(TOKEN, &workers, &[sql])), folder.csv(sql));
    printed(&folder.ask(TOKEN, &workers, &[&format!("COPY ({sql}) TO 'copy.csv'")]));
    assert_eq!(
        std::fs::read_to_string(folder.path("copy.csv")).unwrap().lines().count(),
        folder.csv(sql).lines().count()
    );
    assert_refused(&folder.ask(TOKEN, &workers, &["INSERT INTO t (ts) VALUES (now())"]), &["can only be read"]);
    assert_refused(&folder.ask(TOKEN, &workers, &["db", sql]), &["give no database"]);
}

#[test]
fn each_worker_plans_for_itself_and_sends_states() {
    let folder = Folder::with_shards();
    let workers = folder.workers(&[]);
    let parts = |sql: &str| {
        let report =
            crate::records(printed(&folder.ask(TOKEN, &workers, &[&format!("EXPLAIN ANALYZE {sql}")])).as_bytes());
        let part = |worker: &Worker| report.iter().find(|row| row[0].ends_with(&worker.address)).unwrap()[1].clone();
        workers.each_ref().map(part)
    };
    let figure = |part: &str, name: &str| -> u64 {
        part.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('=')?.parse().ok()).unwrap()
    };
    let [a, b, c] = parts("SELECT k, avg(v) FROM t GROUP BY 1");
    for part in [&a, &b] {
        assert_says(part, &["read rollup \"hourly\""]);
        assert!(figure(part, "raw_rows_read") == 0 && figure(part, "rollup_rows_read") > 0, "{part}");
    }
    assert_eq!((figure(&c, "raw_rows_read"), figure(&c, "rollup_rows_read")), (ROWS as u64 / 3, 0));
    let [.., listing] = parts("SELECT k, v FROM t");
    assert!(figure(&c, "bytes_sent") < 3_000 && figure(&listing, "bytes_sent") > 20_000, "{c}\n{listing}");
}

/// One worker is embedded beside its writer, and the other is a process that follows a writer in this one.
#[tokio::test(flavor = "multi_thread")]
async fn a_query_sees_one_snapshot_of_each_worker_during_ingest() {
    let folder = Folder::new();
    let [embedded, followed, whole] = ["a", "b", "db"].map(|name| folder.open(name));
    let table = || events().rollup(hourly());
    // Each commit has 100 rows, whose values add up to zero.
    let commit = move |n: i64| {
        (n * 100..n * 100 + 100).map(|row| [&event(row)[..2], &[(row % 2 * 2 - 1).into(), 1.0.into()]].concat())
    };
    [&embedded, &followed, &whole].into_iter().for_each(|database| insert(database, table(), []));
    let token = Token::new(TOKEN).unwrap();
    let inside =
        furldb_cluster::Worker::bind(embedded.clone(), ([127, 0, 0, 1], 0).into(), WorkerOptions::new(token)).unwrap();
    let outside = folder.worker("b", &[]);
    let cluster = Cluster::new([&inside.address().to_string(), &outside.address], options()).unwrap();
    tokio::spawn(inside.serve(std::future::pending()));

    let is_done = std::sync::Arc::new(AtomicBool::new(false));
    let should_stop = is_done.clone();
    let writer = std::thread::spawn(move || {
        let commits = (0..).take_while(|_| !should_stop.load(Relaxed));
        commits.map(|n| insert([&embedded, &followed][n as usize % 2], table(), commit(n))).count() as i64
    });
    let sql = "SELECT n, sum_v, scanned FROM (SELECT count(*) AS n, coalesce(sum(v), 0) AS sum_v FROM t), \
               (SELECT count(v + 1) AS scanned FROM t)";
    let (mut session, mut sizes) = (cluster.session(), std::collections::BTreeSet::new());
    while sizes.len() < 20 && !writer.is_finished() {
        let batches = rows(cluster.execute(&mut session, sql).await).unwrap().collect().await.unwrap();
        let (count, sum, scanned): (i64, i64, i64) = furldb::rows_of(&batches[0]).unwrap()[0];
        assert_eq!((count % 100, sum, scanned), (0, 0, count));
        assert!(sizes.last().is_none_or(|&before| before <= count));
        sizes.insert(count);
    }
    is_done.store(true, Relaxed);
    insert(&whole, table(), (0..writer.join().unwrap()).flat_map(commit));
    let sql = "SELECT k, date_trunc('hour', ts), count(*), avg(v) FROM t GROUP BY 1, 2 ORDER BY 1, 2";
    assert_eq!(answer(&cluster, sql).await.unwrap(), shown(Session::new(whole).execute(sql).await).await.unwrap());
}

/// Each worker's partitions have other keys, so the merge leaves some unread for far longer than their buffers last.
#[test]
fn a_merge_of_partitions_that_do_not_overlap_ends() {
    let folder = Folder::with_shards();
    let sql = "SET furl.memory_limit = '32 MB'; SET datafusion.execution.batch_size = 64;
        SELECT k, ts, repeat('x', 1000) || rank() OVER (PARTITION BY k ORDER BY ts) AS wide FROM t ORDER BY k, ts";
    assert!(printed(&folder.ask(TOKEN, &folder.workers(&[]), &["--timeout", "60", sql])) == folder.csv(sql));
}

/// The copies of a row are numbered by a window, whose key the join has shown to be constant.
#[test]
fn a_window_whose_order_a_worker_cannot_know_is_answered() {
    let folder = Folder::with_shards();
    let sql = "SELECT count(*) FROM ((SELECT v FROM t ORDER BY 1 LIMIT 2)
        INTERSECT ALL SELECT v FROM (VALUES (4, 'x')) c (v, k) UNION SELECT v FROM t)";
    assert_eq!(printed(&folder.ask(TOKEN, &folder.workers(&[]), &[sql])), folder.csv(sql));
}

#[test]
fn counters_need_each_series_on_one_worker() {
    let folder = Folder::new();
    let sample = |k: &str, minute: i64, v: i64| {
        vec![Timestamp::from_seconds(minute * 60).into(), k.into(), v.into(), Value::Null]
    };
    let table = || events().order_by(["k"]);
    insert(&folder.open("a"), table(), [sample("x", 0, 10), sample("x", 90, 40)]);
    insert(&folder.open("b"), table(), [sample("y", 30, 5), sample("y", 70, 2)]);
    insert(&folder.open("c"), table(), [sample("x", 45, 20)]);
    let workers = folder.workers(&[]);
    let sql = "SELECT increase(v, ts) AS up, time_weighted_avg(v, ts) AS mean FROM t GROUP BY date_trunc('hour', ts) ORDER BY 2";
    // The first hour holds 10 for 60 minutes and 5 for 30; the second holds 10 for 30 minutes and 5 for 10.
    let expected = format!("up,mean\n,{}\n32,8.75\n", 750.0 / 90.0);
    assert_eq!(printed(&folder.ask(TOKEN, &workers[..2], &[sql])), expected);
    assert_refused(&folder.ask(TOKEN, &workers, &[sql]), &["series"]);
}
