//! Who may ask a worker, over what, and for what.

use std::io::Read;
use std::sync::Arc;

use datafusion::catalog::{CatalogProvider, MemoryCatalogProvider};
use datafusion::prelude::{CsvReadOptions, ParquetReadOptions, SessionContext};
use furldb_sql::{FurlSchema, Session};

use super::*;

/// Both sides are large, so the workers shuffle.
const JOIN: &str = "SELECT count(*) AS n FROM t a JOIN t b ON a.v = b.v AND a.ts < b.ts";

#[test]
fn a_wrong_token_is_refused_and_no_token_is_shown() {
    let folder = Folder::with_shards();
    let mut workers = [folder.worker("db", &[])];
    let output = folder.ask("incorrect-horse", &workers, &[JOIN]);
    assert_refused(&output, &[&format!("worker {}: it refused the token", workers[0].address)]);
    assert_refused(&folder.ask("", &workers, &[JOIN]), &["FURL_TOKEN is not set"]);
    assert_eq!(printed(&folder.ask(TOKEN, &workers, &[JOIN])), folder.csv(JOIN));
    let (process, mut log) = (&mut workers[0].process, text(&output.stderr));
    process.kill().unwrap();
    process.stderr.take().unwrap().chain(process.stdout.take().unwrap()).read_to_string(&mut log).unwrap();
    assert!(!log.contains("horse"), "{log}");
}

#[test]
fn a_worker_needs_a_token_a_database_and_beyond_loopback_tls() {
    let folder = Folder::new();
    drop(folder.open("db"));
    let start = |token, database, address| {
        folder.command(&["worker", database, "--listen", address]).env("FURL_TOKEN", token).output().unwrap()
    };
    assert_refused(&start("", "db", "127.0.0.1:0"), &["FURL_TOKEN is not set"]);
    assert_refused(&start(TOKEN, "absent", "127.0.0.1:0"), &["absent"]);
    assert_refused(&start(TOKEN, "db", "0.0.0.0:0"), &["needs TLS"]);
}

#[test]
fn tls_covers_the_coordinator_and_the_shuffles() {
    let folder = Folder::with_shards();
    for name in ["ours", "theirs"] {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_string()]).unwrap();
        folder.write(&format!("{name}.pem"), made.cert.pem());
        folder.write(&format!("{name}.key"), made.signing_key.serialize_pem());
    }
    let flags = |authority| ["--tls-cert", "ours.pem", "--tls-key", "ours.key", "--tls-ca", authority];
    let workers = folder.workers(&flags("ours.pem"));
    assert_eq!(printed(&folder.ask(TOKEN, &workers, &["--tls-ca", "ours.pem", JOIN])), folder.csv(JOIN));
    assert_refused(
        &folder.ask(TOKEN, &workers, &["--tls-ca", "theirs.pem", JOIN]),
        &["worker 127.0.0.1:", "certificate"],
    );
    assert_refused(&folder.ask(TOKEN, &workers, &[JOIN]), &["worker 127.0.0.1:", "the connection failed"]);

    let distrustful = folder.workers(&flags("theirs.pem"));
    assert_refused(&folder.ask(TOKEN, &distrustful, &["--tls-ca", "ours.pem", JOIN]), &["certificate"]);
    let plain = [folder.worker("db", &[])];
    assert_refused(&folder.ask(TOKEN, &plain, &["--tls-ca", "ours.pem", JOIN]), &["the connection failed"]);
}

#[tokio::test]
async fn a_file_is_read_on_the_coordinator() {
    let folder = Folder::with_shards();
    folder.write("keys.csv", "k\nkey 1\n");
    folder.succeed(&["sql", "db", "COPY (SELECT 'key 1' AS k) TO 'keys.parquet'"]);
    let workers = folder.workers(&[]);
    let cluster = cluster(&workers, options());
    let context = SessionContext::new_with_state(cluster.configure(Session::builder()).build());
    let catalog = MemoryCatalogProvider::new();
    catalog.register_schema("public", Arc::new(FurlSchema::pinned(cluster.tables().await.unwrap()))).unwrap();
    context.register_catalog("furl", Arc::new(catalog));
    let path = |name| folder.path(name).display().to_string();
    let events = context.table("t").await.unwrap();
    assert_eq!(events.clone().count().await.unwrap(), ROWS as usize);
    for file in [
        context.read_csv(path("keys.csv"), CsvReadOptions::new()).await,
        context.read_parquet(path("keys.parquet"), ParquetReadOptions::new()).await,
    ] {
        let joined = events.clone().join(file.unwrap(), datafusion::common::JoinType::Inner, &["k"], &["k"], None);
        let count = joined.unwrap().count().await.unwrap();
        assert_eq!(folder.rows("SELECT count(*) FROM t WHERE k = 'key 1'"), [[count.to_string()]]);
    }
}
