"""Starts the program named by $FURL as a server. Run with `pytest tests/clients`."""

import os
import re
import secrets
import subprocess
from contextlib import contextmanager

import pytest

# A reading a minute from each of two devices, for two days from 2024-05-06. A value is its minute.
SCRIPT = """
CREATE TABLE readings (ts TIMESTAMP NOT NULL, device VARCHAR, value DOUBLE) WITH (time = 'ts', order_by = 'device');
CREATE MATERIALIZED VIEW fives AS
  SELECT device, time_bucket('5 minutes', ts) AS bucket, count(*) AS n, avg(value) AS mean FROM readings GROUP BY 1, 2;
CREATE TABLE devices (device VARCHAR PRIMARY KEY, site VARCHAR NOT NULL DEFAULT 'home', since DATE, id UUID);
INSERT INTO devices (device) VALUES ('a'), ('b');
INSERT INTO readings SELECT to_timestamp(1714953600 + value * 60), device, value FROM range(2880), devices;
CREATE VIEW warm AS SELECT * FROM readings WHERE value > 2000;
OPTIMIZE TABLE readings
"""


@pytest.fixture
def database(tmp_path):
    subprocess.run([os.environ["FURL"], "sql", tmp_path / "db", SCRIPT], check=True, capture_output=True)
    return tmp_path / "db"


@pytest.fixture
def serve():
    @contextmanager
    def start(*arguments):
        password = secrets.token_hex()
        command = [os.environ["FURL"], "serve", "--listen", "127.0.0.1:0", *arguments]
        environment = os.environ | {"FURL_PASSWORD": password}
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
            try:
                line = server.stderr.readline()
                address = re.search(r"127\.0\.0\.1:\d+", line)
                assert address, line
                yield f"postgresql://someone:{password}@{address[0]}/furl"
            finally:
                server.terminate()

    return start


@pytest.fixture
def url(database, serve):
    with serve(database, "--allow-writes") as url:
        yield url
