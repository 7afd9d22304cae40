//! What a service says comes back from the tables.
#![cfg(test)]

use furldb::{Database, Metric, Query, Routing, col};
use furldb_telemetry::{COUNTERS, EVENTS, GAUGES, HISTOGRAMS, Options, SPANS, Telemetry};
use serde_json::{Value, json};
use tracing_subscriber::prelude::*;

/// It commits only when it is flushed.
fn start() -> (tempfile::TempDir, Database, Telemetry) {
    let folder = tempfile::tempdir().unwrap();
    let db = Database::open(&folder).unwrap();
    let options = Options::default().interval(std::time::Duration::from_hours(1)).level(tracing::Level::TRACE);
    let telemetry = Telemetry::start_with(&db, options).unwrap();
    (folder, db, telemetry)
}

fn traced(telemetry: &Telemetry, work: impl FnOnce()) {
    tracing::subscriber::with_default(tracing_subscriber::registry().with(telemetry.layer()), work);
    telemetry.flush().unwrap();
}

#[test]
fn metrics_are_served_by_label_from_rollups() {
    let (_folder, db, telemetry) = start();
    for round in 1..=2 {
        metrics::with_local_recorder(&telemetry.recorder(), || {
            for number in 1..=100 {
                let route = if number <= 90 { "/a\"" } else { "/b" };
                metrics::counter!("requests", "route" => route, "zone" => number.to_string()).increment(2);
                metrics::histogram!("latency", "route" => route).record(number);
            }
            metrics::gauge!("queue").set(10 * round);
        });
        telemetry.flush().unwrap();
    }
    db.wait_for_merges().unwrap();
    let by_route = |table| Query::on(table).group_by(col("labels").get_text("route")).routing(Routing::ForceRollups);
    let requests = db.query(&by_route(COUNTERS).metric(Metric::sum("increment"))).unwrap();
    assert_eq!(requests.rows::<(String, u64)>().unwrap(), [("/a\"".into(), 360), ("/b".into(), 40)]);
    let medians = db.query(&by_route(HISTOGRAMS).metric(Metric::quantile("value", 0.5))).unwrap();
    for ((_, median), expected) in medians.rows::<(String, f64)>().unwrap().into_iter().zip([45.0, 95.0]) {
        assert!((median / expected - 1.0).abs() <= 0.01, "{medians}");
    }
    assert_eq!(requests.reads()[0].rows_read + medians.reads()[0].rows_read, 0);
    assert_eq!(
        db.query(&Query::on(GAUGES).metric(Metric::last("value"))).unwrap().rows::<(f64,)>().unwrap(),
        [(20.0,)]
    );
}

#[test]
fn events_and_spans_keep_their_fields_and_furls_own_are_left_out() {
    struct Chatty;
    impl std::fmt::Debug for Chatty {
        fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            tracing::debug!("printing");
            f.write_str("line\none")
        }
    }
    let (_folder, db, telemetry) = start();
    traced(&telemetry, || {
        let span = tracing::info_span!("request", status = 0, route = "/a").entered();
        tracing::warn!(big = u64::MAX, ratio = f64::NAN, is_new = true, odd = ?Chatty, "took {} tries", 3);
        db.query(&Query::on(EVENTS)).unwrap();
        span.record("status", 200);
        std::thread::sleep(std::time::Duration::from_millis(5));
    });
    let events = Query::on(EVENTS).filter(col("level").eq("WARN")).select(["span", "message", "fields"]);
    let fields = json!({"big": u64::MAX, "ratio": "NaN", "is_new": true, "odd": "line\none"});
    assert_eq!(
        db.query(&events).unwrap().rows::<(String, String, Value)>().unwrap(),
        [("request".into(), "took 3 tries".into(), fields)]
    );
    let spans: Vec<(String, Value, f64)> =
        db.query(&Query::on(SPANS).select(["name", "fields", "seconds"])).unwrap().rows().unwrap();
    let [(name, fields, seconds)] = &spans[..] else { panic!("{spans:?}") };
    assert_eq!((name.as_str(), fields), ("request", &json!({"route": "/a", "status": 200})));
    assert!(*seconds >= 0.005);
    assert_eq!(telemetry.dropped(), 0);
}

#[test]
fn what_does_not_fit_is_counted() {
    let (_folder, db, telemetry) = start();
    let text = "x".repeat(100_000);
    traced(&telemetry, || {
        tracing::info!("{}", text.repeat(11));
        (0..499).for_each(|_| tracing::info!("{text}"));
    });
    telemetry.flush().unwrap();
    let total = |query: Query| db.query(&query).unwrap().rows::<(u64,)>().unwrap()[0].0;
    let stored = total(Query::on(EVENTS).metric(Metric::count()));
    assert!((300..400).contains(&stored), "{stored}");
    assert_eq!(telemetry.dropped(), 500 - stored);
    assert_eq!(total(Query::on(COUNTERS).metric(Metric::sum("increment"))), 500 - stored);
}
