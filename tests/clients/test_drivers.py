"""psql and Python's drivers."""

import asyncio
import json
import os
import subprocess
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import asyncpg
import pandas as pd
import psycopg
import pytest
import sqlalchemy as sa
from psycopg.types.json import Jsonb

START = datetime(2024, 5, 6, tzinfo=UTC)
EVERY_TYPE = """CREATE TABLE every (ts TIMESTAMP NOT NULL, b BOOLEAN, i BIGINT, f DOUBLE, n DECIMAL(12, 4), s VARCHAR,
    raw BYTEA, d DATE, u UUID, j JSONB) WITH (time = 'ts')"""
ROW = (
    START + timedelta(microseconds=1),
    True,
    -(2**63),
    0.1,
    Decimal("-12345678.0050"),
    "it's \\ é\n",
    b"\0\xff",
    date(1969, 12, 31),
    UUID(int=2**127 + 5),
)
DOCUMENT = {"a": [1, None, "x"]}


def psql(url, *commands, rows=None):
    flags = ["--no-psqlrc", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"]
    command = ["psql", url, *flags, *(f"--command={command}" for command in commands)]
    done = subprocess.run(command, input=rows, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return [line.split("|") for line in done.stdout.splitlines()]


def test_psql_describes(url):
    assert [row[:3] for row in psql(url, r"\dt")] == [["public", "devices", "table"], ["public", "readings", "table"]]
    assert [row[1] for row in psql(url, r"\dv", r"\dm")] == ["warm", "fives"]
    assert [row[:4] for row in psql(url, r"\d readings")] == [
        ["ts", "timestamp with time zone", "", "not null"],
        ["device", "text", "", ""],
        ["value", "double precision", "", ""],
    ]
    for command in [r"\d", r"\d+ devices", r"\d warm", r"\d fives", r"\du", r"\l", r"\dn", r"\di"]:
        assert psql(url, command), command


def test_psql_copies(url):
    psql(url, r"\copy devices (device, site) FROM pstdin (FORMAT csv, HEADER)", rows='device,site\nc,"x, y"\n')
    assert psql(url, r"\copy (SELECT site FROM devices ORDER BY device) TO STDOUT") == [["home"], ["home"], ["x, y"]]


@pytest.mark.parametrize("placeholder", ["%t", "%b"])
def test_psycopg_gets_back_what_it_sent(url, placeholder):
    with psycopg.connect(url) as connection:
        connection.execute(EVERY_TYPE)
        insert = f"INSERT INTO every VALUES ({', '.join([placeholder] * 10)})"
        connection.cursor().executemany(insert, [(*ROW, Jsonb(DOCUMENT)), (START, *[None] * 9)])
        connection.commit()
        found = connection.execute("SELECT * FROM every ORDER BY ts", binary=placeholder == "%b").fetchall()
        assert found == [(START, *[None] * 9), (*ROW, DOCUMENT)]
        for name, value in zip(["ts", "b", "i", "f", "n", "s", "raw", "d", "u"], ROW, strict=True):
            count = f"SELECT count(*) FROM every WHERE {name} = {placeholder}"
            assert connection.execute(count, [value], prepare=True).fetchone() == (1,), name


def test_psycopg_streams_and_recovers(url):
    with psycopg.connect(url) as connection:
        with connection.cursor("pieces") as cursor:
            cursor.execute("SELECT value FROM readings WHERE device = %s ORDER BY ts", ["a"])
            assert [value for (value,) in cursor] == list(range(2880))
        connection.execute("INSERT INTO devices (device) VALUES ('a')")
        with pytest.raises(psycopg.errors.UniqueViolation):
            connection.commit()
        with pytest.raises(psycopg.errors.DivisionByZero):
            connection.execute("SELECT 1 / 0")
        with pytest.raises(psycopg.errors.InFailedSqlTransaction):
            connection.execute("SELECT 1")
        connection.rollback()
        with connection.cursor().copy("COPY readings FROM STDIN") as copy:
            copy.write_row((START, "tab\there", None))
        assert connection.execute("SELECT device FROM readings WHERE value IS NULL").fetchall() == [("tab\there",)]


def test_asyncpg(url):
    async def run():
        async with asyncpg.create_pool(url, min_size=1, max_size=2) as pool:
            await pool.execute(EVERY_TYPE)
            insert = f"INSERT INTO every VALUES ({', '.join(f'${place}' for place in range(1, 11))})"
            await pool.executemany(insert, [(*ROW, json.dumps(DOCUMENT))])
            *values, document = await pool.fetchrow("SELECT * FROM every")
            assert (tuple(values), json.loads(document)) == (ROW, DOCUMENT)
            count = "SELECT count(*) FROM readings WHERE ts < $1::timestamptz + $2::interval AND device = ANY($3)"
            assert await pool.fetchval(count, START, timedelta(hours=1), ["a", "z"]) == 60
            assert await pool.fetchval("SELECT array_agg(d) FROM every WHERE i = ANY($1)", [ROW[2], 1]) == [ROW[7]]
            async with pool.acquire() as connection, connection.transaction():
                assert len([row async for row in connection.cursor("SELECT * FROM warm")]) == 2 * 879

    asyncio.run(run())


def test_sqlalchemy_and_pandas(url):
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    tables = sa.MetaData()
    tables.reflect(engine, views=True)
    assert sorted(tables.tables) == ["devices", "fives", "readings", "warm"]
    devices = tables.tables["devices"]
    assert [(column.name, str(column.type), column.nullable, column.primary_key) for column in devices.columns] == [
        ("device", "TEXT", False, True),
        ("site", "TEXT", False, False),
        ("since", "DATE", True, False),
        ("id", "UUID", True, False),
    ]
    readings = tables.tables["readings"].columns
    means = (
        sa.select(readings.device, sa.func.avg(readings.value)).where(readings.ts >= START).group_by(readings.device)
    )
    assert sorted(pd.read_sql(means, engine).values.tolist()) == [["a", 1439.5], ["b", 1439.5]]
    frame = pd.DataFrame({"name": ["x", "y"], "size": [1, 2], "share": [0.5, None]})
    frame.to_sql("sizes", engine, index=False)
    pd.testing.assert_frame_equal(pd.read_sql_table("sizes", engine).sort_values("size", ignore_index=True), frame)
    engine.dispose()


def test_tls_and_a_writer_in_another_process(database, serve, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=furl -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    with (
        serve(database, "--tls-cert", certificate, "--tls-key", key) as url,
        psycopg.connect(url, sslmode="verify-full", sslrootcert=str(certificate), autocommit=True) as connection,
    ):
        subprocess.run([os.environ["FURL"], "sql", database, "DELETE FROM devices WHERE device = 'a'"], check=True)
        assert connection.execute("SELECT device FROM devices").fetchall() == [("b",)]
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
            connection.execute("DELETE FROM devices")
