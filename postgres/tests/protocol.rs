//! The server, as tokio-postgres uses it.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking, in its helpers too")]

use std::pin::pin;
use std::time::{Duration, SystemTime};

use furldb::Database;
use furldb_postgres::{Server, ServerOptions};
use furldb_sql::{Session, statements};
use futures::{SinkExt, TryStreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, Error, NoTls, SimpleQueryMessage};

const PASSWORD: &str = "open sesame";
/// A row a minute for 1,000 minutes from 1970, whose `v` counts from 0.
const SCRIPT: &str = "
    CREATE TABLE t (ts TIMESTAMP NOT NULL, k VARCHAR, v BIGINT) WITH (time = 'ts');
    INSERT INTO t SELECT to_timestamp(value * 60), 'k' || (value % 2), value FROM range(1000)";
const ENDLESS: &str = "SELECT sum(value % 7) FROM range(1000000000000)";

struct Served {
    server: Server,
    _folder: tempfile::TempDir,
}

impl Served {
    async fn with(change: impl FnOnce(ServerOptions) -> ServerOptions) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let db = Database::open(folder.path()).unwrap();
        let mut session = Session::new(db.clone());
        for statement in statements(SCRIPT) {
            session.execute(statement).await.unwrap();
        }
        Self {
            server: Server::start(db, "127.0.0.1:0", change(ServerOptions::new(PASSWORD))).unwrap(),
            _folder: folder,
        }
    }

    async fn writable() -> Self {
        Self::with(|options| options.allow_writes(true)).await
    }

    async fn log_in(&self, password: &str) -> Result<Client, Error> {
        let mut config = Config::new();
        config.host("127.0.0.1").port(self.server.address().port()).user("anyone").password(password);
        let (client, connection) = config.connect(NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    async fn client(&self) -> Client {
        self.log_in(PASSWORD).await.unwrap()
    }
}

#[track_caller]
fn code<T>(outcome: Result<T, Error>) -> SqlState {
    outcome.err().expect("an error").code().expect("the server's").clone()
}

async fn number(client: &Client, sql: &str) -> i64 {
    client.query_one(sql, &[]).await.unwrap().get(0)
}

#[tokio::test]
async fn a_login_needs_the_password_and_a_free_place() {
    let served = Served::with(|options| options.max_connections(1)).await;
    assert_eq!(code(served.log_in("guess").await), SqlState::INVALID_PASSWORD);
    let first = served.client().await;
    assert_eq!(code(served.log_in(PASSWORD).await), SqlState::TOO_MANY_CONNECTIONS);
    assert_eq!(number(&first, "SELECT count(*) FROM t").await, 1000);
}

#[test]
fn it_does_not_start_unprotected() {
    let folder = tempfile::tempdir().unwrap();
    let db = Database::open(folder.path()).unwrap();
    let refusal = |address, options| Server::start(db.clone(), address, options).unwrap_err().to_string();
    assert!(refusal("0.0.0.0:0", ServerOptions::new(PASSWORD)).contains("needs TLS"));
    assert!(refusal("127.0.0.1:0", ServerOptions::new("")).contains("password"));
    let junk = ServerOptions::new(PASSWORD).tls(b"junk".into(), b"junk".into());
    assert!(refusal("127.0.0.1:0", junk).contains("certificate"));
}

#[tokio::test]
async fn parameters_and_results_travel_in_binary() {
    let served = Served::with(|options| options).await;
    let client = served.client().await;
    let minute = |minutes| SystemTime::UNIX_EPOCH + Duration::from_mins(minutes);
    let sql = "SELECT sum(v), avg(v), max(ts), min(k), bool_or(v > $3) FROM t WHERE k = $1 AND ts < $2";
    let row = client.query_one(sql, &[&"k1", &minute(6), &4_i64]).await.unwrap();
    assert_eq!((row.get(0), row.get(1), row.get(2), row.get(3), row.get(4)), (9_i64, 3.0, minute(5), "k1", true));
    let rows =
        client.query("SELECT v FROM t WHERE v = ANY($1) ORDER BY v LIMIT $2", &[&vec![7_i64, 3, 5], &2_i64]).await;
    assert_eq!(Vec::from_iter(rows.unwrap().iter().map(|row| row.get::<_, i64>(0))), [3, 5]);
    let hostile = "x'; DROP TABLE t; --";
    assert_eq!(client.query_one("SELECT $1::text", &[&hostile]).await.unwrap().get::<_, &str>(0), hostile);
}

#[tokio::test]
async fn a_simple_query_has_several_statements_or_none() {
    let served = Served::with(|options| options).await;
    let client = served.client().await;
    let messages =
        client.simple_query("SELECT min(ts), true FROM t; SELECT INTERVAL '26 hours', ARRAY['a b', NULL]").await;
    let texts = |message: &SimpleQueryMessage| match message {
        SimpleQueryMessage::Row(row) => Some(format!("{} | {}", row.get(0)?, row.get(1)?)),
        _ => None,
    };
    let rows = Vec::from_iter(messages.unwrap().iter().filter_map(texts));
    assert_eq!(rows, ["1970-01-01 00:00:00+00 | t", r#"26:00:00 | {"a b",NULL}"#]);
    client.batch_execute("-- ping").await.unwrap();
}

#[tokio::test]
async fn errors_have_their_codes_and_leave_the_connection_usable() {
    let served = Served::with(|options| options).await;
    let client = served.client().await;
    for (sql, expected) in [
        ("SELEC 1", SqlState::SYNTAX_ERROR),
        ("SELECT * FROM missing", SqlState::UNDEFINED_TABLE),
        ("SELECT missing FROM t", SqlState::UNDEFINED_COLUMN),
        ("SELECT 1 / v FROM t", SqlState::DIVISION_BY_ZERO),
        ("DELETE FROM t", SqlState::READ_ONLY_SQL_TRANSACTION),
        ("DROP TABLE t", SqlState::READ_ONLY_SQL_TRANSACTION),
    ] {
        assert_eq!(code(client.query(sql, &[]).await), expected, "{sql}");
    }
    client.batch_execute("SET default_transaction_read_only = off").await.ok();
    assert_eq!(
        code(client.batch_execute("BEGIN READ WRITE; DELETE FROM t").await),
        SqlState::READ_ONLY_SQL_TRANSACTION
    );
    client.batch_execute("ROLLBACK").await.unwrap();
    assert_eq!(number(&client, "SELECT count(*) FROM t").await, 1000);
}

#[tokio::test]
async fn no_client_names_a_file() {
    let (served, folder) = (Served::writable().await, tempfile::tempdir().unwrap());
    let client = served.client().await;
    let (old, new) = (folder.path().join("old.csv"), folder.path().join("new.csv"));
    std::fs::write(&old, "ts,k,v\n2024-01-01T00:00:00Z,a,1\n").unwrap();
    let (old_name, new_name) = (old.display(), new.display());
    for sql in [
        format!("COPY t TO '{new_name}'"),
        format!("EXPLAIN ANALYZE COPY t TO '{new_name}'"),
        format!("COPY t FROM '{old_name}'"),
        format!("SELECT * FROM '{old_name}'"),
        format!("SELECT * FROM read_csv('{old_name}')"),
        format!("CREATE VIEW leak AS SELECT * FROM '{old_name}'"),
        format!("CREATE TABLE leak AS SELECT * FROM '{old_name}'"),
        format!("CREATE EXTERNAL TABLE leak STORED AS CSV LOCATION '{old_name}'"),
    ] {
        assert!(client.batch_execute(&sql).await.is_err(), "{sql}");
    }
    assert!(!new.exists());
    assert_eq!(number(&client, "SELECT count(*) FROM t").await, 1000);
}

#[tokio::test]
async fn transactions_commit_or_leave_nothing() {
    let served = Served::writable().await;
    let (mut client, other) = (served.client().await, served.client().await);
    let transaction = client.transaction().await.unwrap();
    assert_eq!(transaction.execute("DELETE FROM t WHERE v >= $1", &[&10_i64]).await.unwrap(), 990);
    assert_eq!(number(&other, "SELECT count(*) FROM t").await, 1000);
    transaction.commit().await.unwrap();
    // The statements of one message are one transaction.
    assert!(client.batch_execute("DELETE FROM t; SELECT 1 / 0").await.is_err());
    assert_eq!(number(&other, "SELECT count(*) FROM t").await, 10);
}

#[tokio::test]
async fn portals_and_cursors_give_rows_piece_by_piece() {
    let served = Served::with(|options| options).await;
    let mut client = served.client().await;
    let transaction = client.transaction().await.unwrap();
    let values = |rows: Vec<tokio_postgres::Row>| Vec::from_iter(rows.iter().map(|row| row.get::<_, i64>(0)));
    // It could not hold all these rows.
    let portal = transaction.bind("SELECT value FROM range(1000000000000)", &[]).await.unwrap();
    transaction.batch_execute("DECLARE c CURSOR FOR SELECT v FROM t ORDER BY v DESC").await.unwrap();
    for start in [0, 2] {
        assert_eq!(values(transaction.query_portal(&portal, 2).await.unwrap()), [start, start + 1]);
        assert_eq!(values(transaction.query("FETCH 2 FROM c", &[]).await.unwrap()), [999 - start, 998 - start]);
    }
    transaction.commit().await.unwrap();
    assert_eq!(code(client.batch_execute("FETCH 1 FROM c").await), SqlState::INVALID_CURSOR_NAME);
}

#[tokio::test]
async fn rows_are_copied_in_and_out() {
    let served = Served::writable().await;
    let client = served.client().await;
    let mut sink = pin!(client.copy_in("COPY t FROM STDIN").await.unwrap());
    sink.send(bytes::Bytes::from("2024-01-01 01:00+01\ta\\tb\t\\N\n")).await.unwrap();
    assert_eq!(sink.finish().await.unwrap(), 1);
    let copied = client.copy_out("COPY (SELECT * FROM t WHERE v IS NULL) TO STDOUT (FORMAT csv, HEADER)").await;
    let pieces: Vec<_> = copied.unwrap().try_collect().await.unwrap();
    assert_eq!(String::from_utf8(pieces.concat()).unwrap(), "ts,k,v\n2024-01-01 00:00:00+00,a\tb,\n");
}

#[tokio::test]
async fn a_statement_stops_when_it_is_cancelled_or_its_time_is_up() {
    let served = Served::with(|options| options).await;
    let client = served.client().await;
    let token = client.cancel_token();
    let cancelling = tokio::spawn(async move {
        while token.cancel_query(NoTls).await.is_ok() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    });
    assert_eq!(code(client.batch_execute(ENDLESS).await), SqlState::QUERY_CANCELED);
    cancelling.abort();

    let served = Served::with(|options| options.statement_timeout(Duration::from_millis(300))).await;
    let unlimited = format!("SET statement_timeout = 0; {ENDLESS}");
    assert_eq!(code(served.client().await.batch_execute(&unlimited).await), SqlState::QUERY_CANCELED);
}

#[tokio::test]
async fn a_client_cannot_raise_its_memory_or_stay_silent() {
    let served = Served::with(|options| options.idle_timeout(Duration::from_secs(1))).await;
    let client = served.client().await;
    assert!(client.batch_execute("SET furl.memory_limit = '100 GB'").await.is_err());
    let closing = async {
        while !client.is_closed() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_mins(1), closing).await.unwrap();
}

#[tokio::test]
async fn bytes_of_another_protocol_end_only_their_connection() {
    let served = Served::with(|options| options).await;
    for bytes in [&b"GET / HTTP/1.1\r\n\r\n"[..], b"\0\0\0\x04", b"\0\0\0\x09\0\x03\0\0x", b"\xff\xff\xff\xff\0\0\0\0"]
    {
        let mut socket = tokio::net::TcpStream::connect(served.server.address()).await.unwrap();
        socket.write_all(bytes).await.unwrap();
        socket.shutdown().await.unwrap();
        socket.read_to_end(&mut Vec::new()).await.ok();
    }
    assert_eq!(number(&served.client().await, "SELECT count(*) FROM t").await, 1000);
}
