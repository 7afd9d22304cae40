//! External tables and archives on S3.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;
use object_store::aws::AmazonS3Builder;

use crate::{Folder, admin, text};

const KEY: &str = "furl-test-key";
const SECRET: &str = "furl-test-secret";
const CREATE: &str = "CREATE EXTERNAL TABLE logs STORED AS CSV LOCATION 's3://bucket/logs/'";

/// SeaweedFS, on loopback only.
struct Server {
    process: Child,
    endpoint: String,
}

impl Server {
    fn start(folder: &Folder) -> Self {
        let credentials = serde_json::json!([{ "accessKey": KEY, "secretKey": SECRET }]);
        let identity = serde_json::json!({ "name": "test", "credentials": credentials, "actions": ["Admin"] });
        folder.write("s3.json", serde_json::json!({ "identities": [identity] }).to_string());
        let listeners = [(); 8].map(|()| TcpListener::bind("127.0.0.1:0").expect("a free port"));
        let ports = listeners.map(|listener| listener.local_addr().expect("an address").port());
        let services = ["s3", "master", "volume", "filer"].into_iter().zip(ports.chunks(2));
        let mut command = Command::new("weed");
        command.args(["-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]);
        command.args(["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-filer.localSocket=filer.sock"]);
        command.args(["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock"]);
        for (service, ports) in services {
            command.args([format!("-{service}.port={}", ports[0]), format!("-{service}.port.grpc={}", ports[1])]);
        }
        let process = command.current_dir(folder.path("")).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let server =
            Self { process: process.expect("`weed` on PATH"), endpoint: format!("http://127.0.0.1:{}", ports[0]) };
        let deadline = Instant::now() + Duration::from_secs(90);
        while TcpStream::connect(("127.0.0.1", ports[0])).is_err() {
            assert!(Instant::now() < deadline, "the S3 server did not start");
            std::thread::sleep(Duration::from_millis(100));
        }
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// All that the program prints. Its environment has only the credentials, and the endpoint as its every address.
fn run_program(folder: &Folder, endpoint: &str, credentials: &[(&str, &str)], args: &[&str]) -> Result<String, String> {
    let mut command = folder.command(args);
    command.env_clear().envs(credentials.iter().copied()).env("AWS_ALLOW_HTTP", "true");
    let output =
        command.env("AWS_ENDPOINT", endpoint).env("AWS_METADATA_ENDPOINT", endpoint).output().expect("the program");
    let printed = text(&output.stdout) + &text(&output.stderr);
    if output.status.success() { Ok(printed) } else { Err(printed) }
}

fn run(folder: &Folder, endpoint: &str, credentials: &[(&str, &str)], sql: &str) -> Result<String, String> {
    run_program(folder, endpoint, credentials, &["sql", "db", "--format", "csv", sql])
}

#[test]
fn without_credentials_nothing_is_asked() {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
    listener.set_nonblocking(true).expect("a socket");
    let (folder, endpoint) = (Folder::new(), format!("http://{}", listener.local_addr().expect("an address")));
    for credentials in [&[][..], &[("AWS_ACCESS_KEY_ID", KEY)]] {
        let error = run(&folder, &endpoint, credentials, CREATE).expect_err("a refusal");
        assert!(error.contains("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"), "{error}");
        let error =
            run_program(&folder, &endpoint, credentials, &["restore", "s3://bucket", "db"]).expect_err("a refusal");
        assert!(error.contains("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"), "{error}");
    }
    assert!(listener.accept().is_err(), "something was asked");
    assert!(!folder.path("db").exists(), "a database was left behind");
}

/// A server that lists these keys and has no object under any key that a client can spell. It lives as long as the tests.
fn listing_only(keys: &[&str]) -> String {
    let facts = "<Size>5</Size><ETag>1</ETag><LastModified>2025-01-01T00:00:00Z</LastModified>";
    let objects: String = keys.iter().map(|key| format!("<Contents><Key>{key}</Key>{facts}</Contents>")).collect();
    let listing = format!("<ListBucketResult>{objects}</ListBucketResult>");
    let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
    let endpoint = format!("http://{}", listener.local_addr().expect("an address"));
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) =
                if request.contains("list-type") { ("200 OK", &*listing) } else { ("404 Not Found", "") };
            write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len())
                .ok();
        }
    });
    endpoint
}

#[test]
fn a_key_with_an_empty_part_is_named_and_not_passed_over() {
    let credentials = [("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", SECRET)];
    let sql = "CREATE EXTERNAL TABLE t (id INT) STORED AS CSV LOCATION 's3://bucket'; SELECT * FROM t";
    for keys in [&["logs//a.csv"][..], &["/a.csv"], &["/a.csv", "a.csv"]] {
        let error = run(&Folder::new(), &listing_only(keys), &credentials, sql).expect_err("a refusal");
        assert!(error.contains(&format!("the key {:?} has an empty part", keys[0])), "{error}");
    }
}

#[test]
#[ignore = "needs SeaweedFS's `weed` on PATH"]
fn an_index_over_more_files_than_one_page_of_a_listing() {
    let (folder, storage) = (Folder::new(), Folder::new());
    let (server, runtime) = (Server::start(&storage), tokio::runtime::Runtime::new().expect("a runtime"));
    let builder =
        AmazonS3Builder::new().with_endpoint(&server.endpoint).with_allow_http(true).with_bucket_name("bucket");
    let bucket = &builder.with_access_key_id(KEY).with_secret_access_key(SECRET).build().expect("a client");
    let put = |key: String, content: Vec<u8>| async move { bucket.put(&key.into(), content.into()).await.map(drop) };
    let log =
        |file: usize, id: usize| put(format!("logs/day={}/{file:04} a.csv", file / 100), format!("id\n{id}\n").into());
    runtime.block_on(log(0, 5000)).expect("the first upload, which makes the bucket");
    let uploads = futures::stream::iter(1..1045).map(|file| log(file, 5000 + file)).buffer_unordered(8);
    runtime.block_on(uploads.try_collect::<()>()).expect("uploads");

    let credentials = [("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", SECRET)];
    let sql =
        |sql: &str| run(&folder, &server.endpoint, &credentials, sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
    let says = |statement: &str, words: &str| {
        let printed = sql(statement);
        assert!(printed.contains(words), "{statement}: {printed}");
    };
    sql(&format!("{CREATE}; CREATE SKIPPING INDEX ON logs (id BLOOM_FILTER)"));
    says("REFRESH SKIPPING INDEX ON logs", "1,045 files indexed");
    let needle = "SELECT day, input_file_name() AS file FROM logs WHERE id = 6044";
    assert_eq!(sql(needle), "day,file\n10,s3://bucket/logs/day=10/1044 a.csv\n");
    says(&format!("EXPLAIN ANALYZE {needle}"), "files_read=1 files_skipped=1044");

    runtime.block_on(log(7, 6044)).expect("a rewrite of the same size");
    runtime.block_on(bucket.delete(&"logs/day=10/1044 a.csv".into())).expect("a delete");
    assert_eq!(sql(needle), "day,file\n0,s3://bucket/logs/day=0/0007 a.csv\n");
    says("REFRESH SKIPPING INDEX ON logs", "1 file indexed, 1,043 unchanged");

    sql("COPY (SELECT * FROM (VALUES (1, 'a'), (2, 'b')) v(n, s)) TO 'rows.parquet'");
    runtime
        .block_on(put("rows.parquet".into(), std::fs::read(folder.path("rows.parquet")).expect("a file")))
        .expect("an upload");
    sql("CREATE EXTERNAL TABLE p STORED AS PARQUET LOCATION 's3://bucket/rows.parquet'");
    assert_eq!(sql("SELECT s FROM p WHERE n = 2"), "s\nb\n");

    let wrong = [("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", "wrong")];
    run(&folder, &server.endpoint, &wrong, needle).expect_err("the server refuses");
    for file in std::fs::read_dir(folder.path("db")).expect("the database") {
        let stored = text(&std::fs::read(file.expect("an entry").path()).expect("a file"));
        assert!(!stored.contains(KEY) && !stored.contains(SECRET) && !stored.contains(&server.endpoint));
    }
}

#[test]
#[ignore = "needs SeaweedFS's `weed` on PATH"]
fn an_archive_is_written_checked_restored_and_taken_over() {
    const ARCHIVE: &str = "s3://bucket/backups/first db";
    let (folder, storage) = (admin::filled(), Folder::new());
    let server = Server::start(&storage);
    let bucket =
        AmazonS3Builder::new().with_endpoint(&server.endpoint).with_allow_http(true).with_bucket_name("bucket");
    let bucket = bucket.with_access_key_id(KEY).with_secret_access_key(SECRET);
    let runtime = tokio::runtime::Runtime::new().expect("a runtime");
    let client = bucket.clone().build().expect("a client");
    runtime.block_on(client.put(&"other".into(), "file".into())).expect("the first upload, which makes the bucket");
    let credentials = [("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", SECRET)];
    let furl = |args: &[&str]| run_program(&folder, &server.endpoint, &credentials, args);

    assert!(furl(&["backup", "db", "s3://bucket"]).expect_err("a refusal").contains("is no archive"));
    furl(&["backup", "db", ARCHIVE]).expect("a backup");
    folder.csv(admin::ONE_MORE);
    let database = furldb::Database::open(folder.path("db")).expect("the database");
    let archive = furldb_s3::archive_in(bucket, "backups/first db").expect("an archive");
    let options = furldb::ShipOptions::default().interval(Duration::from_hours(1));
    let shipper = database.ship(&archive, options).expect("a shipper");
    shipper.wait(crate::PATIENCE).expect("a round");
    assert!(furl(&["check", ARCHIVE]).expect("a check").contains("4001 rows"));

    furl(&["restore", ARCHIVE, "new"]).expect("a restore");
    assert_eq!(admin::total(&folder, "new"), 4001);
    furl(&["backup", "new", ARCHIVE]).expect("a takeover");
    // The old writer's next number is taken, which only a conditional write can tell it.
    database.drop_table("t").expect("a commit");
    assert!(shipper.wait(crate::PATIENCE).expect_err("a refusal").to_string().contains("has taken over"));
    furl(&["restore", ARCHIVE, "again"]).expect("a restore");
    assert_eq!(admin::total(&folder, "again"), 4001);
}
