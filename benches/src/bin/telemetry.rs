//! Times what telemetry costs its caller, while its thread commits.

use std::hint::black_box;
use std::time::Duration;

use furldb::Database;
use furldb_benches::Result;
use furldb_benches::measure::seconds;
use furldb_telemetry::Telemetry;
use tracing_subscriber::layer::SubscriberExt;

/// Bursts with pauses between, so that no call takes the shorter path of a full buffer.
fn time(what: &str, mut call: impl FnMut(u64)) -> Result {
    const BURSTS: u32 = 300;
    const CALLS: u32 = 1_000;
    let mut total = 0.0;
    for _ in 0..BURSTS {
        total += seconds(|| {
            (0..CALLS).for_each(|number| call(black_box(number.into())));
            Ok(())
        })?;
        std::thread::sleep(Duration::from_millis(10));
    }
    println!("{what:48}{:>8.1} ns", total * 1e9 / f64::from(BURSTS * CALLS));
    Ok(())
}

fn main() -> Result {
    let folder = tempfile::tempdir()?;
    let telemetry = Telemetry::start(&Database::open(&folder)?)?;
    metrics::set_global_recorder(telemetry.recorder())?;
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(telemetry.layer()))?;

    let counter = metrics::counter!("held", "route" => "/orders");
    time("a counter's increment, through its handle", |_| counter.increment(1))?;
    time("the same through the macro", |_| metrics::counter!("requests", "route" => "/orders").increment(1))?;
    let histogram = metrics::histogram!("seconds");
    time("a histogram's sample", |number| histogram.record(number as f64))?;
    time("an event with five fields and a message", |number| {
        let route = black_box("/orders/search");
        tracing::info!(user = number, route, status = 200, seconds = number as f64 / 7.0, is_cached = false, "served");
    })?;
    time("a span with two fields", |number| {
        drop(tracing::info_span!("request", user = number, route = "/").entered())
    })?;
    telemetry.flush()?;
    println!("dropped: {}", telemetry.dropped());
    Ok(())
}
