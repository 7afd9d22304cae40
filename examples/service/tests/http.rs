//! The service as its clients see it.
#![cfg(test)]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

/// Dropping it kills the process, which gets no chance to close its database.
struct Service {
    process: Child,
    address: String,
}

impl Service {
    fn start(folder: &Path) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_furldb-service"));
        let mut process = command.arg(folder).arg("0").stdout(Stdio::piped()).spawn().unwrap();
        let greeting = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, address: greeting.strip_prefix("listening on ").unwrap().into() }
    }

    fn call(&self, request: &str, body: &str) -> (u16, String) {
        let (mut stream, mut reply) = (TcpStream::connect(&self.address).unwrap(), String::new());
        let headers = format!("content-type: application/json\r\ncontent-length: {}", body.len());
        stream.write_all(format!("{request} HTTP/1.0\r\n{headers}\r\n\r\n{body}").as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), body.into())
    }

    fn deliver(&self, position: u64, events: &[Value]) -> (u16, String) {
        self.call("POST /events", &json!({"source": "web-1", "position": position, "events": events}).to_string())
    }

    fn get(&self, path: &str) -> Value {
        serde_json::from_str(&self.call(&format!("GET {path}"), "").1).unwrap()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn event(ts: &str, user: &str, millis: f64) -> Value {
    json!({"ts": ts, "route": "/cart", "user": user, "millis": millis})
}

#[test]
fn each_event_counts_once_across_retries_and_a_kill() {
    let folder = tempfile::tempdir().unwrap();
    let first = [event("2024-05-06T10:05:00Z", "u1", 12.5), event("2024-05-06T10:45:00Z", "u1", 80.0)];
    let second = [event("2024-05-06T11:00:00Z", "u2", 7.0)];

    let service = Service::start(folder.path());
    assert!(service.address.starts_with("127.0.0.1:"));
    assert_eq!(service.get("/position?source=web-1"), json!(0));
    assert_eq!(service.deliver(0, &first), (200, r#"{"repeat":false,"next":2}"#.into()));
    drop(service);

    let service = Service::start(folder.path());
    assert_eq!(service.get("/position?source=web-1"), json!(2));
    assert_eq!(service.deliver(0, &first), (200, r#"{"repeat":true,"next":2}"#.into()));
    assert_eq!(service.deliver(1, &first).0, 409);
    assert_eq!(service.deliver(u64::MAX, &first).0, 422);
    let (status, reason) = service.deliver(2, &[second[0].clone(), event("9000-01-01T00:00:00Z", "u3", 1.0)]);
    assert!(status == 422 && reason.starts_with(r#"row 1, column "ts""#), "{status} {reason}");
    assert_eq!(service.deliver(2, &second).0, 200);

    assert_eq!(
        service.get("/dashboard?from=2024-05-06T10:30:00Z&to=2024-05-07"),
        json!([
            {"ts": "2024-05-06T10:00:00Z", "route": "/cart", "requests": 2, "users": 1, "slowest": 80.0},
            {"ts": "2024-05-06T11:00:00Z", "route": "/cart", "requests": 1, "users": 1, "slowest": 7.0},
        ])
    );
}

#[test]
fn it_serves_its_own_latency_by_route() {
    let folder = tempfile::tempdir().unwrap();
    let service = Service::start(folder.path());
    for source in 0..3 {
        service.get(&format!("/position?source={source}"));
    }
    let measured = (0..600).find_map(|_| {
        std::thread::sleep(std::time::Duration::from_millis(100));
        let is_whole = |row: &&Value| row["route"] == "/position" && row["requests"] == 3;
        service.get("/latency").as_array().unwrap().iter().find(is_whole).cloned()
    });
    assert!(measured.unwrap()["p99_seconds"].as_f64().unwrap() > 0.0);
}
