//! Files are added, rewritten and removed between queries and refreshes. Every answer must be that of a plain list.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use datafusion::arrow::array::{Float32Array, Int32Array, StringArray};
use fastrand::Rng;

use crate::{Setup, gzip, parquet_with};

const COLUMNS: [&str; 4] = ["k", "v", "x", "year"];
const INDEXES: [&str; 4] = [
    "k BLOOM_FILTER, v MIN_MAX, x VALUE_SET(3), year PARTITION",
    "k MIN_MAX, k VALUE_SET(4), v BLOOM_FILTER(0.2), x MIN_MAX",
    "k INVERTED, v INVERTED, x INVERTED, v MIN_MAX",
    "v VALUE_SET, x BLOOM_FILTER, year MIN_MAX",
];

/// A number or NULL for each column. `k` spells its number as text, and `x` holds half of it.
type Row = [Option<i32>; 4];

enum Condition {
    Compare(usize, &'static str, i32),
    In(usize, Vec<Option<i32>>),
    IsNull(usize),
    /// `k LIKE 'k1%'`, and `k LIKE '%1'`.
    Tens(i32),
    Units(i32),
    /// `v % 3 = 0`, which no index can test.
    Thirds,
    Not(Box<Self>),
    Join(bool, Box<[Self; 2]>),
}

fn literal(column: usize, value: Option<i32>) -> String {
    match (column, value) {
        (_, None) => "NULL".into(),
        (0, Some(value)) => format!("'k{value:02}'"),
        (2, Some(value)) => format!("{:?}", f64::from(value) / 2.0),
        (_, Some(value)) => value.to_string(),
    }
}

impl Condition {
    fn random(random: &mut Rng, depth: u32) -> Self {
        let column = random.usize(..4);
        let value = |random: &mut Rng| if column == 3 { random.i32(2020..2024) } else { random.i32(0..40) };
        match random.u32(..if depth == 0 { 10 } else { 18 }) {
            0..=2 => Self::Compare(column, "=", value(random)),
            3..=4 => Self::Compare(column, ["<", "<=", ">", ">=", "<>"][random.usize(..5)], value(random)),
            5 => Self::In(
                column,
                (0..random.usize(1..6)).map(|_| Some(value(random)).filter(|_| random.u8(..9) > 0)).collect(),
            ),
            6 => Self::IsNull(column),
            7 => Self::Tens(random.i32(0..4)),
            8 => Self::Units(random.i32(0..10)),
            9 => Self::Thirds,
            10..=11 => Self::Not(Box::new(Self::random(random, depth - 1))),
            _ => Self::Join(random.bool(), Box::new([(); 2].map(|()| Self::random(random, depth - 1)))),
        }
    }

    fn sql(&self) -> String {
        match self {
            Self::Compare(column, operator, value) => {
                format!("{} {operator} {}", COLUMNS[*column], literal(*column, Some(*value)))
            }
            Self::In(column, values) => {
                let values: Vec<_> = values.iter().map(|&value| literal(*column, value)).collect();
                format!("{} IN ({})", COLUMNS[*column], values.join(", "))
            }
            Self::IsNull(column) => format!("{} IS NULL", COLUMNS[*column]),
            Self::Tens(digit) => format!("k LIKE 'k{digit}%'"),
            Self::Units(digit) => format!("k LIKE '%{digit}'"),
            Self::Thirds => "v % 3 = 0".into(),
            Self::Not(inner) => format!("NOT ({})", inner.sql()),
            Self::Join(all, parts) => {
                format!("({}) {} ({})", parts[0].sql(), if *all { "AND" } else { "OR" }, parts[1].sql())
            }
        }
    }

    fn truth(&self, row: &Row) -> Option<bool> {
        let join = |all: bool, truths: Vec<Option<bool>>| match truths.contains(&Some(!all)) {
            true => Some(!all),
            false => (!truths.contains(&None)).then_some(all),
        };
        match self {
            Self::Compare(column, operator, value) => row[*column].map(|own| match own.cmp(value) {
                std::cmp::Ordering::Less => operator.contains('<'),
                std::cmp::Ordering::Equal => operator.contains('='),
                std::cmp::Ordering::Greater => operator.contains('>'),
            }),
            Self::In(column, values) => {
                join(false, values.iter().map(|&value| Some(row[*column]? == value?)).collect())
            }
            Self::IsNull(column) => Some(row[*column].is_none()),
            Self::Tens(digit) => row[0].map(|k| k / 10 == *digit),
            Self::Units(digit) => row[0].map(|k| k % 10 == *digit),
            Self::Thirds => row[1].map(|v| v % 3 == 0),
            Self::Not(inner) => inner.truth(row).map(|truth| !truth),
            Self::Join(all, parts) => join(*all, parts.iter().map(|part| part.truth(row)).collect()),
        }
    }
}

/// A file's values lie close together, so that indexes have something to skip.
fn random_rows(random: &mut Rng, year: i32) -> Vec<Row> {
    let centres = [(); 3].map(|()| random.i32(0..34));
    let row = |random: &mut Rng| {
        let [k, v, x] = centres.map(|centre| (random.u8(..12) > 0).then(|| centre + random.i32(0..6)));
        [k, v, x, Some(year)]
    };
    (0..random.usize(0..12)).map(|_| row(random)).collect()
}

fn encode(format: &str, name: &str, rows: &[Row]) -> Vec<u8> {
    let cell = |row: &Row, column: usize| row[column].map(|value| literal(column, Some(value)).replace('\'', "\""));
    let text: String = match format {
        "parquet" => {
            let k: StringArray = rows.iter().map(|row| row[0].map(|k| format!("k{k:02}"))).collect();
            let v: Int32Array = rows.iter().map(|row| row[1]).collect();
            let x: Float32Array = rows.iter().map(|row| row[2].map(|x| x as f32 / 2.0)).collect();
            return parquet_with([("x", Arc::new(x)), ("k", Arc::new(k)), ("v", Arc::new(v))], 4, rows.len() % 2 == 1);
        }
        "csv" => {
            let line = |row| [1, 0, 2].map(|column| cell(row, column).unwrap_or_default()).join(",") + "\n";
            ["v,k,x\n".into()].into_iter().chain(rows.iter().map(line)).collect()
        }
        _ => {
            let members = |row| (0..3).filter_map(move |at| Some(format!("{:?}:{}", COLUMNS[at], cell(row, at)?)));
            rows.iter().map(|row| format!("{{{}}}\n", members(row).collect::<Vec<_>>().join(","))).collect()
        }
    };
    if name.ends_with(".gz") { gzip(&text) } else { text.into() }
}

/// Asks a random question, and returns the first words of the route that answered it.
fn ask(setup: &mut Setup, files: &BTreeMap<String, Vec<Row>>, random: &mut Rng) -> Option<String> {
    let (condition, shown) = (Condition::random(random, 2), random.usize(..4));
    let sql = format!("SELECT input_file_name(), {} FROM logs WHERE {}", COLUMNS[shown], condition.sql());
    let mut expected = Vec::new();
    for (name, rows) in files {
        for row in rows.iter().filter(|row| condition.truth(row) == Some(true)) {
            expected.push(format!("{}|{}", setup.path(name).display(), literal(shown, row[shown]).replace('\'', "")));
        }
    }
    expected.sort();
    assert_eq!(setup.rows(&sql), expected, "{sql}");
    let plan = setup.rows(&format!("EXPLAIN {sql}")).join("\n");
    let route = plan.lines().find(|line| line.trim_start().starts_with("read "))?;
    let by = ["in place of", "by index"].into_iter().find(|words| route.contains(words))?;
    Some(format!("{by}{}", if route.contains("new or changed") { ", stale" } else { "" }))
}

fn run(format: &str, seed: u64) -> BTreeSet<String> {
    let (mut setup, mut random, mut routes) = (Setup::new(), Rng::with_seed(seed), BTreeSet::new());
    let mut files = BTreeMap::<String, Vec<Row>>::new();
    setup.rows(&format!(
        "CREATE EXTERNAL TABLE logs (k VARCHAR, v BIGINT, x DOUBLE, year INT) STORED AS {format} PARTITIONED BY (year)
           LOCATION '$/logs/';
         CREATE SKIPPING INDEX ON logs ({});
         CREATE INDEX by_v ON logs (v) INCLUDE (k)",
        INDEXES[seed as usize % INDEXES.len()]
    ));
    for step in 0..120 {
        let (number, year) = (random.u32(..4), random.i32(2020..2023));
        let name =
            format!("year={year}/{number}.{format}{}", if number == 0 && format != "parquet" { ".gz" } else { "" });
        match if step < 10 { 0 } else { random.u32(..24) } {
            0..=2 => {
                files.insert(name.clone(), random_rows(&mut random, year));
                setup.write(&name, encode(format, &name, &files[&name]));
            }
            // Other values of the same length, under the old time of modification.
            3..=4 if let Some(rows) = files.get_mut(&name) => {
                rows.iter_mut().for_each(|row| row[0] = row[0].map(|k| (k + 17) % 40));
                setup.overwrite(&name, encode(format, &name, rows));
            }
            5 if files.remove(&name).is_some() => std::fs::remove_file(setup.path(&name)).expect("a file"),
            6..=7 => assert_eq!(setup.refresh("REFRESH SKIPPING INDEX ON logs").failures, [""; 0]),
            8..=9 => assert_eq!(setup.refresh("REFRESH INDEX by_v ON logs").failures, [""; 0]),
            10 => _ = setup.rows("VACUUM SKIPPING INDEX ON logs"),
            11 => setup = setup.reopen(),
            _ => routes.extend((0..3).filter_map(|_| ask(&mut setup, &files, &mut random))),
        }
    }
    routes
}

fn agrees_with_the_model(format: &str, seeds: std::ops::Range<u64>) {
    let routes: BTreeSet<_> = seeds.flat_map(|seed| run(format, seed)).collect();
    assert_eq!(Vec::from_iter(routes), ["by index", "by index, stale", "in place of", "in place of, stale"]);
}

#[test]
fn parquet_files() {
    agrees_with_the_model("parquet", 0..4);
}

#[test]
fn csv_files() {
    agrees_with_the_model("csv", 4..6);
}

#[test]
fn json_files() {
    agrees_with_the_model("json", 6..8);
}
