CREATE TABLE IF NOT EXISTS t (ts TIMESTAMP, a VARCHAR NOT NULL, b DECIMAL(9, 2), c HLL(12)) WITH (time = 'ts', order_by = 'a', retention = '30 days'); SHOW CREATE TABLE t
CREATE TABLE "T" (ts TIMESTAMPTZ, k UBIGINT) WITH (time = 'ts', event_key = '"k"', event_key_window = '1 hour 5 seconds', accept_past = '2 days'); INSERT INTO "T" VALUES ('1970-01-02', 7)
CREATE MATERIALIZED VIEW v WITH (retention = '400 days') AS SELECT site, date_trunc('hour', ts) AS h, count(*) AS n, max(price) FILTER (WHERE id > 3) AS m FROM events WHERE price BETWEEN 1 AND 9.5 GROUP BY 1, 2; SHOW CREATE VIEW v
CREATE MATERIALIZED VIEW w AS SELECT date_bin(INTERVAL '15 minutes', ts) AS q, approx_distinct(id) AS u, avg(price) AS a FROM events GROUP BY q; ALTER MATERIALIZED VIEW w ADD min(id) AS least
ALTER MATERIALIZED VIEW daily SET (retention = '12 hours'); DROP MATERIALIZED VIEW IF EXISTS dear
ALTER TABLE events ADD COLUMN note TEXT; ALTER TABLE events DROP COLUMN note; DESCRIBE events
ALTER TABLE events SET (retention = NULL, accept_future = '10 minutes'); CONFIRM CLOCK
CREATE SKIPPING INDEX ON events (site BLOOM_FILTER(0.001), id VALUE_SET(20), ts MIN_MAX); DROP SKIPPING INDEX ON events (price)
CREATE INDEX IF NOT EXISTS i ON events (price, site) INCLUDE (id); DROP INDEX by_user ON events
DELETE FROM events WHERE (id IN (1, 4) OR site LIKE 's%1') AND NOT price < 2.5 AND ts >= '1970-01-01 00:05:00'
INSERT INTO events (ts, site, id, price) VALUES ('1970-01-01T10:00:00Z', 'it''s', -5, 1e3), (now(), NULL, 6, 0.5); OPTIMIZE TABLE events
SHOW TABLES; SHOW CREATE TABLE events; DROP TABLE IF EXISTS events
INSERT INTO events (ts, attrs) VALUES (now(), '{"n": 1.50e2, "in": {"s": ["é", null]}}'); DELETE FROM events WHERE attrs @> '{"n": 3}' OR attrs #>> '{in,s}' = 'x2'
CREATE SKIPPING INDEX ON events ((attrs->>'n') BLOOM_FILTER); CREATE MATERIALIZED VIEW j AS SELECT attrs, count(attrs->'n') FROM events GROUP BY 1; OPTIMIZE TABLE events
