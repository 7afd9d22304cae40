//! Deep and huge SQL, on threads with the usual 2 MiB of stack.

use furldb_sql::limits::{NESTED_TESTS, NESTING, OPERATORS, RELATIONS, STATEMENT_BYTES};

use crate::harness::{Harness, Way};

const TABLE: &str = "CREATE TABLE t (ts TIMESTAMP, k VARCHAR, v BIGINT) WITH (time = 'ts');
    INSERT INTO t VALUES ('2024-01-01', 'k7', 7), ('2024-01-01', 'k', 123456)";

fn joined(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

fn nested(depth: usize, open: &str, core: &str, close: &str) -> String {
    format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn what_is_too_deep_or_long_is_refused() {
    let (mut harness, many) = (Harness::new(Way::Direct), 20_000);
    harness.run(TABLE).await;
    for (sql, cause) in [
        (format!("SELECT {}", nested(many, "(", "1", ")")), "nested"),
        (format!("SELECT {}", nested(many, "CASE WHEN true THEN ", "1", " END")), "nested"),
        (nested(many, "SELECT * FROM (", "SELECT 1", ")"), "nested"),
        (format!("SELECT {} true", "NOT ".repeat(many)), "operators"),
        (format!("SELECT 1{}", " + 1".repeat(many)), "operators"),
        (format!("SELECT 1{}", "::bigint".repeat(many)), "operators"),
        (format!("SELECT {}", nested(40, "(", "1", &format!("{})", " + 1".repeat(400)))), "operators"),
        (format!("SELECT {}", nested(40, "(", "1", &format!("{})", " + t.end + t.when".repeat(200)))), "operators"),
        (format!("DELETE FROM t WHERE {}", joined(many, " OR ", |n| format!("v = {n}"))), "operators"),
        (joined(many, " UNION ALL ", |n| format!("SELECT {n}, 1")), "unions"),
        (format!("SELECT 1 FROM {}", joined(many, ", ", |n| format!("t AS t{n}"))), "joins"),
        (format!("{} SELECT 1", "EXPLAIN ".repeat(OPERATORS - 2)), "EXPLAIN"),
        (format!("SELECT {} FROM t", nested(20, "CASE WHEN ", "v", " > 0 THEN v ELSE 0 END")), "levels deep"),
        (format!("SELECT {} FROM t", nested(40, "(", "(v > 0)", " BETWEEN false AND true)")), "levels deep"),
        (format!("SELECT 1 FROM t GROUP BY CUBE ({})", joined(40, ", ", |n| format!("v + {n}"))), "grouping sets"),
        (format!("SELECT 1 FROM {} WHERE v > 0", nested(20, "(SELECT v + v AS v FROM ", "t", ")")), "written out"),
        (format!("SELECT '{}'", "x".repeat(STATEMENT_BYTES)), "longer"),
        (
            format!(
                "WITH c0 AS (SELECT 1), {} SELECT * FROM c40",
                joined(40, ", ", |n| { format!("c{} AS (SELECT * FROM c{n} UNION ALL SELECT * FROM c{n})", n + 1) })
            ),
            "joins",
        ),
    ] {
        let error = harness.error(&sql).await;
        assert!(error.contains(cause), "{sql:.60}: {error:.200}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn what_is_just_within_the_limits_runs() {
    let (operators, relations, chain) = (OPERATORS - 10, RELATIONS / 2 - 2, RELATIONS / 2 - 5);
    for way in [Way::Direct, Way::NoPushdown] {
        let mut harness = Harness::new(way);
        harness.run(TABLE).await;
        for (sql, answer) in [
            (format!("SELECT {} FROM t WHERE v = 7", nested(NESTING - 1, "abs(", "v", ")")), 7),
            (nested(NESTING - 1, "SELECT * FROM (", "SELECT v FROM t WHERE v = 7", ")"), 7),
            (
                format!(
                    "SELECT {} FROM t WHERE v = 7",
                    nested(NESTED_TESTS, "CASE WHEN ", "v", " > 0 THEN v ELSE 0 END")
                ),
                7,
            ),
            (format!("SELECT count(*) FROM {} WHERE v > 0", nested(10, "(SELECT v + v AS v FROM ", "t", ")")), 2),
            (
                format!(
                    "SELECT count(*) FROM t t0 {}",
                    joined(RELATIONS - 1, " ", |n| format!("JOIN t t{} ON t{n}.v = t{0}.v", n + 1))
                ),
                2,
            ),
            // In the order in which they are written, the first twenty would be a cross join of a million rows.
            (
                format!(
                    "SELECT count(*) FROM {} WHERE {}",
                    joined(40, ", ", |n| format!("t t{}", n % 20 * 2 + n / 20)),
                    joined(39, " AND ", |n| format!("t{n}.v = t{}.v", n + 1))
                ),
                2,
            ),
            (format!("SELECT v{} FROM t WHERE v = 7", " + v".repeat(operators)), 7 * (operators + 1)),
            (
                format!("SELECT ({0})::BIGINT FROM t WHERE v = 7 GROUP BY {0}", format!("v{}", " + 0.5".repeat(200))),
                107,
            ),
            (
                format!(
                    "SELECT (v{})::BIGINT FROM t WHERE v = 7",
                    joined(90, "", |n| format!(" * 3 % 1000.0 % {}", 999 - n))
                ),
                (0..90).fold(7, |value, n| value * 3 % 1000 % (999 - n)),
            ),
            (format!("SELECT v FROM t WHERE {}", joined(operators, " OR ", |n| format!("k LIKE '%{n}'"))), 7),
            (
                format!("SELECT count(*) FROM ({})", joined(relations, " UNION ALL ", |_| "SELECT v FROM t".into())),
                2 * relations,
            ),
            (
                format!(
                    "WITH c0 AS (SELECT v FROM t), {} SELECT * FROM c{chain}",
                    joined(chain, ", ", |n| {
                        format!("c{} AS (SELECT v + 1 AS v FROM c{n} ORDER BY 1 LIMIT 1)", n + 1)
                    })
                ),
                7 + chain,
            ),
        ] {
            assert_eq!(harness.text(&sql).await, answer.to_string(), "{sql:.60}");
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_list_can_have_a_hundred_thousand_values() {
    let mut harness = Harness::new(Way::Direct);
    harness.run(TABLE).await;
    let (numbers, strings) = (joined(100_000, ",", |n| n.to_string()), joined(100_000, ",", |n| format!("'k{n}'")));
    assert_eq!(harness.text(&format!("SELECT sum(v) FROM t WHERE v NOT IN ({numbers})")).await, "123456");
    assert_eq!(harness.text(&format!("SELECT v + 1 FROM t WHERE k IN ({strings})")).await, "8");
}
