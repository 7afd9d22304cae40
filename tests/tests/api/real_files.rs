//! Public data in `../shared/data`, against Druid's published results and against plain models.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use furldb::ColumnType::{Boolean, Float64, Int64, String as Text};
use furldb::{ColumnType, Grain, Metric, Query, Rollup, Routing, TableDef, Timestamp, Value, col};
use serde_json::{Value as Json, json};

use crate::scene::*;

fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data").join(name)
}

fn unzipped(path: &Path) -> String {
    let mut bytes = Vec::new();
    flate2::read::MultiGzDecoder::new(File::open(path).unwrap()).read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

fn table(time: &str, columns: &[(ColumnType, &str)]) -> TableDef {
    let named = columns.iter().flat_map(|&(of, names)| names.split(' ').map(move |name| (name, of)));
    named.fold(TableDef::new("t", time), |table, (name, of)| table.column(name, of))
}

fn commit(scene: &Scene, rows: impl Iterator<Item = Json>) {
    let mut transaction = scene.transaction();
    rows.for_each(|row| transaction.insert("t", &row).unwrap());
    transaction.commit().unwrap();
    scene.wait_for_merges().unwrap();
}

fn commit_json(scene: &Scene, text: &str) {
    commit(scene, text.lines().map(|line| serde_json::from_str(line).unwrap()));
}

/// Checks that a rollup alone gives the result that Druid's tutorials print.
#[track_caller]
fn matches_druid(scene: &Scene, result: &str, rollup: &str, query: Query) {
    let published: Json = serde_json::from_reader(File::open(data("druid/published-results.json")).unwrap()).unwrap();
    let cell = |cell: &Json| match cell.as_str() {
        Some(text) => text.parse::<Timestamp>().map_or(text.into(), Value::from),
        None => cell.as_i64().unwrap().into(),
    };
    let rows = published[result]["rows"].as_array().unwrap().iter();
    let expected: Vec<Vec<_>> = rows.map(|row| row.as_array().unwrap().iter().map(cell).collect()).collect();
    assert_eq!(scene.answer_from(rollup, &query).values(), expected);
}

#[test]
#[ignore = "reads ../shared"]
fn druids_wikipedia_results_come_from_rollups() {
    let columns = [
        (Text, "channel cityName comment countryIsoCode countryName namespace page regionIsoCode regionName user"),
        (Boolean, "isAnonymous isMinor isNew isRobot isUnpatrolled"),
        (Int64, "metroCode delta added deleted"),
    ];
    let sums = [Metric::count(), Metric::sum("added"), Metric::sum("deleted")];
    let scene = Scene::new(
        table("time", &columns)
            .order_by(["channel"])
            .rollup(Rollup::new("hourly").by(["channel"]).every(Grain::HOUR).metrics(sums))
            .rollup(Rollup::new("pages").by(["page"]).metric(Metric::count())),
    );
    commit_json(&scene, &unzipped(&data("druid/wikiticker-2015-09-12-sampled.json.gz")));
    let count = all().metric(Metric::count());
    matches_druid(&scene, "row_count", "hourly", count.clone());
    matches_druid(&scene, "top_pages", "pages", count.group_by("page").order_by_desc("count").limit(10));
    matches_druid(&scene, "deleted_by_hour", "hourly", all().bucket(Grain::HOUR).metric(Metric::sum("deleted")));
    let channels = all().group_by("channel").metric(Metric::sum("added")).order_by_desc("sum_added").limit(5);
    matches_druid(&scene, "top_channels_by_added", "hourly", channels);
}

#[test]
#[ignore = "reads ../shared"]
fn druids_rollup_and_update_results_come_from_rollups() {
    for (result, files, dimensions, numbers) in [
        ("rollup", &["rollup-data"][..], "srcIP dstIP", "packets bytes"),
        ("append_then_group", &["updates-data2", "updates-data3", "updates-data4"], "animal", "number"),
    ] {
        let metrics: Vec<_> = [Metric::count()].into_iter().chain(numbers.split(' ').map(Metric::sum)).collect();
        let minutes = Rollup::new("minutes").by(dimensions.split(' ')).every(Grain::MINUTE).metrics(metrics.clone());
        let scene =
            Scene::new(table("timestamp", &[(Text, dimensions), (Int64, numbers)]).keep_raw(false).rollup(minutes));
        for file in files {
            commit_json(&scene, &std::fs::read_to_string(data(&format!("druid/{file}.json"))).unwrap());
        }
        let query = dimensions.split(' ').fold(all().bucket(Grain::MINUTE), Query::group_by).metrics(metrics);
        matches_druid(&scene, result, "minutes", query);
    }
}

#[test]
#[ignore = "reads ../shared"]
fn beijing_air_by_local_month_agrees_with_a_plain_model() {
    let metrics = [Metric::count(), Metric::avg("PM2.5"), Metric::max("PM2.5")];
    let days = Rollup::new("days").by(["station"]).every(Grain::Day).in_zone("Asia/Shanghai").metrics(metrics.clone());
    let scene = Scene::new(table("ts", &[(Text, "station"), (Float64, "PM2.5")]).order_by(["station"]).rollup(days));
    let mut months: BTreeMap<(String, Timestamp), Vec<Option<f64>>> = BTreeMap::new();
    for file in std::fs::read_dir(data("beijing")).unwrap() {
        let text = unzipped(&file.unwrap().path());
        let rows = text.lines().skip(1).map(|line| {
            let cells: Vec<_> = line.split(',').collect();
            let (month, station) = (format!("{}-{:0>2}", cells[1], cells[2]), cells[17].trim_matches('"'));
            let dust = (cells[5] != "NA").then(|| cells[5].parse::<f64>().unwrap());
            months.entry((station.into(), at(&format!("{month}-01T00:00+08:00")))).or_default().push(dust);
            json!({"ts": format!("{month}-{:0>2}T{:0>2}:00+08:00", cells[3], cells[4]), "station": station, "PM2.5": dust})
        });
        commit(&scene, rows);
    }
    assert_eq!((months.len(), months.values().map(Vec::len).sum()), (12 * 48, 420_768));
    let query = all().group_by("station").bucket_in(Grain::Month, "Asia/Shanghai").metrics(metrics);
    for answer in [scene.answer_from("days", &query), scene.query(&query.routing(Routing::ForbidRollups)).unwrap()] {
        let rows = answer.rows::<(String, Timestamp, usize, f64, f64)>().unwrap();
        assert_eq!(rows.len(), months.len());
        for ((station, month, count, mean, max), (key, readings)) in rows.into_iter().zip(&months) {
            let known: Vec<f64> = readings.iter().flatten().copied().collect();
            assert_eq!(
                (&(station, month), count, max),
                (key, readings.len(), known.iter().copied().fold(0.0, f64::max))
            );
            assert!((mean - known.iter().sum::<f64>() / known.len() as f64).abs() < 1e-9, "{key:?}");
        }
    }
}

#[test]
#[ignore = "reads ../shared"]
fn nasa_requests_agree_with_a_plain_model() {
    let metrics = [Metric::count(), Metric::sum("bytes"), Metric::approx_distinct("host")];
    let hours =
        Rollup::new("hours").by(["status"]).every(Grain::HOUR).metrics(metrics.clone()).metric(Metric::bloom("host"));
    let scene = Scene::new(table("ts", &[(Text, "host url"), (Int64, "status bytes")]).bloom("host").rollup(hours));
    let text = unzipped(&data("weblogs/nasa_19950801.tsv.gz"));
    let requests: Vec<Vec<_>> = text.lines().skip(1).map(|line| line.split('\t').collect()).collect();
    let number = |cell: &str| cell.parse::<i64>().unwrap();
    let mut groups: BTreeMap<_, (i64, i64, BTreeSet<&str>)> = BTreeMap::new();
    for part in requests.chunks(3_000) {
        let rows = part.iter().map(|cells| {
            let (seconds, status, bytes) = (number(cells[2]), number(cells[5]), number(cells[6]));
            let group = groups.entry((Timestamp::from_seconds(seconds / 3_600 * 3_600), status)).or_default();
            (group.0, group.1) = (group.0 + 1, group.1 + bytes);
            group.2.insert(cells[0]);
            json!({"ts": Timestamp::from_seconds(seconds), "host": cells[0], "url": cells[4], "status": status, "bytes": bytes})
        });
        commit(&scene, rows);
    }
    let whole = all().metrics([Metric::count(), Metric::sum("bytes"), Metric::count_distinct("host")]);
    assert_eq!(scene.rows(&whole), ["30969 482000467 2365"]);

    let host = requests[20_000][0];
    let query =
        all().bucket(Grain::HOUR).group_by("status").metrics(metrics).metric(Metric::might_contain("host", host));
    let rows = scene.answer_from("hours", &query).rows::<(Timestamp, i64, i64, i64, f64, bool)>().unwrap();
    assert_eq!(rows.len(), groups.len());
    for ((hour, status, count, bytes, hosts, saw), (key, model)) in rows.into_iter().zip(&groups) {
        assert_eq!((&(hour, status), count, bytes, saw), (key, model.0, model.1, model.2.contains(host)));
        assert!((hosts / model.2.len() as f64 - 1.0).abs() < 3.0 * 0.0081, "{key:?}");
    }
    let visits = scene.query(&all().filter(col("host").eq(host).and(col("url").like("%.gif")))).unwrap();
    assert_eq!(
        visits.row_count(),
        requests.iter().filter(|cells| cells[0] == host && cells[4].ends_with(".gif")).count()
    );
}

#[test]
#[ignore = "reads ../shared"]
fn images_from_java_and_cpp_union_as_the_values_behind_them() {
    let scene = Scene::new(TableDef::new("t", "ts").column("id", Int64).hll_column("ids", 12));
    let mut transaction = scene.transaction();
    for name in ["hll4_n10000_java", "hll6_n1000_cpp", "hll8_n10_java", "hll8_n0_cpp"] {
        let image = std::fs::read(data(&format!("formats/hll/{name}.sk"))).unwrap();
        transaction.insert_values("t", &[START.into(), Value::Null, image.into()]).unwrap();
    }
    (0..10_000).for_each(|id| transaction.insert_values("t", &[START.into(), id.into(), Value::Null]).unwrap());
    transaction.commit().unwrap();
    let query = all().metrics([Metric::approx_distinct("ids"), Metric::approx_distinct("id").precision(12)]);
    let (theirs, ours) = scene.query(&query).unwrap().rows::<(i64, i64)>().unwrap()[0];
    assert!(theirs == ours && (ours - 10_000).abs() < 490, "{theirs} {ours}");
}
