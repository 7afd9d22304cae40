//! A worker lets go of what nobody has a use for.

use std::io::Read;
use std::net::TcpStream;

use futures::TryStreamExt;

use super::*;
use crate::{PATIENCE, eventually};

#[test]
fn a_connection_that_shows_no_token_is_dropped() {
    let folder = Folder::with_shards();
    let worker = folder.worker("a", &[]);
    let mut silent = TcpStream::connect(&worker.address).unwrap();
    silent.set_read_timeout(Some(PATIENCE)).unwrap();
    silent.read_to_end(&mut Vec::new()).expect("the worker hangs up");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_whose_rows_are_not_read_gives_back_its_place() {
    let folder = Folder::with_shards();
    let workers = folder.workers(&["--max-queries", "1", "--idle-timeout", "2"]);
    let cluster = cluster(&workers, options());
    let mut unread = rows(cluster.execute(&mut cluster.session(), "SELECT a.v, b.x FROM t a, t b").await).unwrap();
    unread.try_next().await.unwrap();
    eventually(|| folder.ask(TOKEN, &workers, &["SELECT count(*) FROM t"]).status.success());
    let failure = unread.try_for_each(async |_| Ok(())).await.unwrap_err();
    assert_says(&failure.to_string(), &["had not been read"]);
}

#[cfg(target_os = "linux")]
#[test]
fn an_idle_worker_keeps_no_erased_segment() {
    let folder = Folder::new();
    folder.csv(crate::CREATE);
    folder.csv("INSERT INTO t SELECT now(), md5(value::TEXT), value FROM generate_series(1, 50000)");
    let workers = [folder.worker("db", &[])];
    for sql in ["SELECT max(k) FROM t", "SELECT * FROM t LIMIT 1", "SELECT a.k FROM t a, t b LIMIT 1"] {
        printed(&folder.ask(TOKEN, &workers, &[sql]));
    }
    let mapped = || std::fs::read_to_string(format!("/proc/{}/maps", workers[0].process.id())).unwrap();
    assert_says(&mapped(), &[".seg"]);
    folder.csv("DROP TABLE t");
    eventually(|| !mapped().contains(".seg"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_join_that_times_out_stops_on_the_workers() {
    let folder = Folder::with_shards();
    let workers = folder.workers(&[]);
    let ticks = |worker: &Worker| -> u64 {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", worker.process.id())).unwrap();
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    };
    let sql = "SET statement_timeout = '1s'; SELECT count(*) FROM t a, t b, t c WHERE a.v * b.x + c.v < -1e9";
    assert_refused(&folder.ask(TOKEN, &workers, &[sql]), &["time limit"]);
    eventually(|| {
        let before: u64 = workers.iter().map(ticks).sum();
        std::thread::sleep(std::time::Duration::from_millis(300));
        workers.iter().map(ticks).sum::<u64>() <= before + 1
    });
}
