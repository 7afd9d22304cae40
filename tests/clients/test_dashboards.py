"""The forms that Grafana and Superset send."""

import re

import psycopg
import pytest

START = 1714953600
RANGE = "ts BETWEEN '2024-05-06T01:02:03.456Z' AND '2024-05-07T01:07:00Z'"
BUCKETS = [
    "floor(extract(epoch from ts)/300)*300",
    "time_bucket('300.000s', ts)",
    "date_trunc('hour', ts) + INTERVAL '5 minutes' * floor(extract(minute FROM ts) / 5)",
]
# How a query builder finds the schemas of the search path.
ON_THE_PATH = """quote_ident(table_schema) IN (
    SELECT CASE WHEN trim(s[i]) = '"$user"' THEN user ELSE trim(s[i]) END
    FROM generate_series(
        array_lower(string_to_array(current_setting('search_path'), ','), 1),
        array_upper(string_to_array(current_setting('search_path'), ','), 1)) AS i,
    string_to_array(current_setting('search_path'), ',') s)"""


@pytest.fixture
def connection(url):
    with psycopg.connect(url, autocommit=True) as connection:
        yield connection


def panel(connection, bucket, minutes):
    """Checks a panel against the means of these minutes, and gives the number of raw rows that it has read."""
    query = f"SELECT {bucket} AS time, avg(value) FROM readings WHERE {RANGE} AND device = 'a' GROUP BY 1 ORDER BY 1"
    expected = {}
    for minute in minutes:
        expected.setdefault(START + minute // 5 * 300, []).append(minute)
    cursor = connection.execute(query)
    assert cursor.statusmessage == f"SELECT {len(expected)}"
    found = [(time.timestamp() if hasattr(time, "timestamp") else time, mean) for time, mean in cursor]
    assert found == [(time, sum(values) / len(values)) for time, values in expected.items()]
    plan = str(connection.execute(f"EXPLAIN ANALYZE {query}").fetchall())
    assert int(re.search(r"rollup_rows_read=(\d+)", plan)[1]) > 0, plan
    return int(re.search(r"raw_rows_read=(\d+)", plan)[1])


@pytest.mark.parametrize("bucket", BUCKETS)
def test_a_panel_reads_the_rollup(connection, bucket):
    connection.execute("INSERT INTO readings SELECT readings.* FROM readings, range(100) WHERE device = 'a'")
    connection.execute("OPTIMIZE TABLE readings")
    panel(connection, bucket, range(63, 1508))
    connection.execute("SET furl.widen_ranges = on")
    assert panel(connection, bucket, range(60, 1510)) == 0


def test_grafanas_checks_and_query_builder(connection):
    def rows(query):
        return connection.execute(query).fetchall()

    assert connection.execute("-- ping").pgresult.status == psycopg.pq.ExecStatus.EMPTY_QUERY
    assert rows("SELECT current_setting('server_version_num')::int/100 as version") == [(1500,)]
    assert rows("SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'") == []
    tables = rows(f"""SELECT CASE WHEN {ON_THE_PATH} THEN quote_ident(table_name)
        ELSE quote_ident(table_schema) || '.' || quote_ident(table_name) END AS "table" FROM information_schema.tables
        WHERE quote_ident(table_schema) NOT IN ('information_schema', 'pg_catalog', '_timescaledb_cache')
        ORDER BY CASE WHEN {ON_THE_PATH} THEN 0 ELSE 1 END, 1""")
    assert {("devices",), ("readings",), ("warm",)} <= set(tables)
    columns = rows(f"""SELECT quote_ident(column_name) AS "column", data_type AS "type" FROM information_schema.columns
        WHERE CASE WHEN array_length(parse_ident('readings'), 1) = 2
        THEN quote_ident(table_schema) = (parse_ident('readings'))[1]
            AND quote_ident(table_name) = (parse_ident('readings'))[2]
        ELSE quote_ident(table_name) = 'readings' AND {ON_THE_PATH} END""")
    assert sorted(columns) == [("device", "text"), ("ts", "timestamp with time zone"), ("value", "double precision")]
