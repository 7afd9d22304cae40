-- The catalog, with the columns that clients are known to ask for. Every table is in the schema `public`, whose number is
-- 2200, and belongs to the role `furl`, which is 10. A primary key's number is one more than its table's.

CREATE VIEW pg_namespace AS
  SELECT oid, nspname, 10 AS nspowner, CAST(NULL AS TEXT[]) AS nspacl
  FROM (VALUES (11, 'pg_catalog'), (2200, 'public'), (13000, 'information_schema')) AS schemas (oid, nspname);

CREATE VIEW pg_class AS
  SELECT oid, relname, 2200 AS relnamespace, 0 AS reltype, 0 AS reloftype, 10 AS relowner,
    CASE relkind WHEN 'r' THEN 2 WHEN 'm' THEN 2 WHEN 'i' THEN 403 ELSE 0 END AS relam, 0 AS reltablespace,
    0 AS relpages, CAST(-1 AS REAL) AS reltuples, 0 AS reltoastrelid, relhasindex, false AS relisshared,
    'p' AS relpersistence, relkind, 0 AS relchecks, false AS relhasrules, false AS relhastriggers,
    false AS relhassubclass, false AS relrowsecurity, false AS relforcerowsecurity, true AS relispopulated,
    'd' AS relreplident, false AS relispartition, CAST(NULL AS TEXT[]) AS relacl, CAST(NULL AS TEXT[]) AS reloptions,
    CAST(NULL AS TEXT) AS relpartbound
  FROM (
    SELECT "#oid", "#name", "#kind", "#key" IS NOT NULL FROM "furl:catalog:relations"
    UNION ALL SELECT "#oid" + 1, "#name" || '_pkey', 'i', false FROM "furl:catalog:relations" WHERE "#key" IS NOT NULL
  ) AS relations (oid, relname, relkind, relhasindex);

CREATE VIEW pg_attribute AS
  SELECT relation AS attrelid, name AS attname, type_oid AS atttypid, -1 AS attstattarget, coalesce("#length", -1) AS attlen,
    number AS attnum, 0 AS attndims, modifier AS atttypmod, 'p' AS attstorage, '' AS attcompression,
    is_required AS attnotnull, default_value IS NOT NULL AS atthasdef, '' AS attidentity, '' AS attgenerated,
    false AS attisdropped, true AS attislocal, 0 AS attinhcount, 0 AS attcollation, CAST(NULL AS TEXT[]) AS attacl,
    CAST(NULL AS TEXT[]) AS attoptions, CAST(NULL AS TEXT[]) AS attfdwoptions
  FROM "furl:catalog:columns" LEFT JOIN "furl:catalog:types" ON "#oid" = type_oid;

CREATE VIEW pg_attrdef AS
  SELECT relation * 1024 + number AS oid, relation AS adrelid, number AS adnum, default_value AS adbin
  FROM "furl:catalog:columns" WHERE default_value IS NOT NULL;

CREATE VIEW pg_type AS
  SELECT oid, typname, 11 AS typnamespace, 10 AS typowner, typlen, 'b' AS typtype, true AS typisdefined, ',' AS typdelim,
    CASE WHEN typelem = 0 THEN 'U' ELSE 'A' END AS typcategory, 0 AS typrelid, typelem, typarray,
    prefix || 'in' AS typinput, prefix || 'out' AS typoutput, prefix || 'recv' AS typreceive, prefix || 'send' AS typsend,
    false AS typnotnull, 0 AS typbasetype, -1 AS typtypmod, 0 AS typndims, 0 AS typcollation,
    CAST(NULL AS TEXT) AS typdefault
  FROM (
    SELECT "#oid", "#name", "#length", 0, "#array_oid",
      "#name" || CASE WHEN "#name" ~ '^(numeric|date|time|interval|uuid|json)' THEN '_' ELSE '' END FROM "furl:catalog:types"
    UNION ALL SELECT "#array_oid", '_' || "#name", -1, "#oid", 0, 'array_' FROM "furl:catalog:types"
  ) AS types (oid, typname, typlen, typelem, typarray, prefix);

CREATE VIEW pg_index AS
  SELECT relation + 1 AS indexrelid, relation AS indrelid, count(*) AS indnatts, count(*) AS indnkeyatts,
    true AS indisunique, false AS indnullsnotdistinct, true AS indisprimary, false AS indisexclusion,
    false AS indisclustered, true AS indisvalid, true AS indisready, true AS indislive, false AS indisreplident,
    array_agg(number ORDER BY place_in_key) AS indkey, array_agg(0) AS indclass, array_agg(0) AS indcollation,
    array_agg(0) AS indoption, CAST(NULL AS TEXT) AS indexprs, CAST(NULL AS TEXT) AS indpred
  FROM "furl:catalog:columns" WHERE place_in_key IS NOT NULL GROUP BY relation;

CREATE VIEW pg_constraint AS
  SELECT indexrelid AS oid, "#name" || '_pkey' AS conname, 2200 AS connamespace, 'p' AS contype, false AS condeferrable,
    false AS condeferred, true AS convalidated, indrelid AS conrelid, 0 AS contypid, indexrelid AS conindid,
    0 AS conparentid, 0 AS confrelid, ' ' AS confupdtype, ' ' AS confdeltype, ' ' AS confmatchtype, true AS conislocal,
    true AS connoinherit, indkey AS conkey, CAST(NULL AS BIGINT[]) AS confkey, CAST(NULL AS TEXT) AS conbin
  FROM pg_catalog.pg_index JOIN "furl:catalog:relations" ON "#oid" = indrelid;

CREATE VIEW pg_am AS SELECT * FROM (VALUES (2, 'heap', 't'), (403, 'btree', 'i')) AS methods (oid, amname, amtype);

CREATE VIEW pg_roles AS
  SELECT 10 AS oid, 'furl' AS rolname, false AS rolsuper, true AS rolinherit, false AS rolcreaterole, false AS rolcreatedb,
    true AS rolcanlogin, false AS rolreplication, -1 AS rolconnlimit, CAST(NULL AS TIMESTAMPTZ) AS rolvaliduntil,
    false AS rolbypassrls;

CREATE VIEW pg_database AS
  SELECT 1 AS oid, 'furl' AS datname, 10 AS datdba, 6 AS encoding, 'c' AS datlocprovider, false AS datistemplate,
    true AS datallowconn, -1 AS datconnlimit, 0 AS dattablespace, 'C' AS datcollate, 'C' AS datctype,
    CAST(NULL AS TEXT) AS daticulocale, CAST(NULL AS TEXT[]) AS datacl;

CREATE VIEW pg_settings AS
  SELECT name, setting FROM "furl:catalog:settings" WHERE name ~ '^(server_|max_|integer_|standard_|default_transaction_isolation)';

CREATE VIEW pg_tables AS
  SELECT 'public' AS schemaname, "#name" AS tablename, 'furl' AS tableowner, "#key" IS NOT NULL AS hasindexes
  FROM "furl:catalog:relations" WHERE "#kind" = 'r';

CREATE VIEW pg_views AS
  SELECT 'public' AS schemaname, "#name" AS viewname, 'furl' AS viewowner, "#query" AS definition
  FROM "furl:catalog:relations" WHERE "#kind" = 'v';

CREATE VIEW pg_matviews AS
  SELECT 'public' AS schemaname, "#name" AS matviewname, 'furl' AS matviewowner, true AS ispopulated, "#query" AS definition
  FROM "furl:catalog:relations" WHERE "#kind" = 'm';

CREATE VIEW pg_foreign_table AS
  SELECT "#oid" AS ftrelid, 1 AS ftserver, CAST(NULL AS TEXT[]) AS ftoptions FROM "furl:catalog:relations" WHERE "#kind" = 'f';

CREATE VIEW information_schema.schemata AS
  SELECT 'furl' AS catalog_name, nspname AS schema_name, 'furl' AS schema_owner FROM pg_catalog.pg_namespace;

CREATE VIEW information_schema.tables AS
  SELECT 'furl' AS table_catalog, 'public' AS table_schema, "#name" AS table_name,
    CASE "#kind" WHEN 'r' THEN 'BASE TABLE' WHEN 'v' THEN 'VIEW' ELSE 'FOREIGN' END AS table_type,
    CASE "#kind" WHEN 'r' THEN 'YES' ELSE 'NO' END AS is_insertable_into
  FROM "furl:catalog:relations" WHERE "#kind" <> 'm';

CREATE VIEW information_schema.views AS
  SELECT 'furl' AS table_catalog, schemaname AS table_schema, viewname AS table_name, definition AS view_definition
  FROM pg_catalog.pg_views;

CREATE VIEW information_schema.columns AS
  SELECT 'furl' AS table_catalog, 'public' AS table_schema, relations."#name" AS table_name, name AS column_name,
    number AS ordinal_position, default_value AS column_default, CASE WHEN is_required THEN 'NO' ELSE 'YES' END AS is_nullable,
    coalesce(types."#sql_name", 'ARRAY') AS data_type, CAST(NULL AS BIGINT) AS character_maximum_length,
    CASE type_oid WHEN 20 THEN 64 WHEN 701 THEN 53 ELSE digits END AS numeric_precision,
    CASE type_oid WHEN 20 THEN 0 ELSE scale END AS numeric_scale,
    CASE type_oid WHEN 1184 THEN 6 WHEN 1114 THEN 6 WHEN 1082 THEN 0 END AS datetime_precision,
    'pg_catalog' AS udt_schema, typname AS udt_name, 'NO' AS is_identity, 'NEVER' AS is_generated
  FROM "furl:catalog:columns" JOIN "furl:catalog:relations" AS relations ON relations."#oid" = relation
    JOIN pg_catalog.pg_type ON pg_type.oid = type_oid LEFT JOIN "furl:catalog:types" AS types ON types."#oid" = type_oid
  WHERE relations."#kind" <> 'm';

CREATE VIEW information_schema.table_constraints AS
  SELECT 'furl' AS constraint_catalog, 'public' AS constraint_schema, "#name" || '_pkey' AS constraint_name,
    'furl' AS table_catalog, 'public' AS table_schema, "#name" AS table_name, 'PRIMARY KEY' AS constraint_type
  FROM "furl:catalog:relations" WHERE "#key" IS NOT NULL;

CREATE VIEW information_schema.key_column_usage AS
  SELECT 'furl' AS constraint_catalog, 'public' AS constraint_schema, "#name" || '_pkey' AS constraint_name,
    'furl' AS table_catalog, 'public' AS table_schema, "#name" AS table_name, name AS column_name,
    place_in_key AS ordinal_position
  FROM "furl:catalog:columns" JOIN "furl:catalog:relations" ON "#oid" = relation WHERE place_in_key IS NOT NULL;

-- What furl does not have. A query that needs a row of one of these is not planned further, so each has only the columns
-- that outer joins ask for.

CREATE VIEW pg_description AS SELECT 0 AS objoid, 0 AS classoid, 0 AS objsubid, '' AS description WHERE false;
CREATE VIEW pg_collation AS SELECT 0 AS oid, '' AS collname, 0 AS collnamespace WHERE false;
CREATE VIEW pg_enum AS SELECT 0 AS oid, 0 AS enumtypid, 0 AS enumsortorder, '' AS enumlabel WHERE false;
CREATE VIEW pg_range AS SELECT 0 AS rngtypid, 0 AS rngsubtype, 0 AS rngmultitypid WHERE false;
CREATE VIEW pg_extension AS SELECT 0 AS oid, '' AS extname, '' AS extversion, 0 AS extnamespace WHERE false;
CREATE VIEW pg_opclass AS SELECT 0 AS oid, '' AS opcname, false AS opcdefault WHERE false;
CREATE VIEW pg_tablespace AS SELECT 0 AS oid, '' AS spcname WHERE false;
CREATE VIEW pg_inherits AS SELECT 0 AS inhrelid, 0 AS inhparent WHERE false;
CREATE VIEW pg_proc AS SELECT 0 AS oid, '' AS proname, 0 AS pronamespace WHERE false;
CREATE VIEW pg_depend AS SELECT 0 AS classid, 0 AS objid, 0 AS refobjid, 0 AS refobjsubid WHERE false;
CREATE VIEW pg_sequence AS SELECT 0 AS seqrelid WHERE false;
CREATE VIEW pg_auth_members AS SELECT 0 AS oid WHERE false;
CREATE VIEW pg_foreign_server AS SELECT 0 AS oid WHERE false;
CREATE VIEW pg_partitioned_table AS SELECT 0 AS oid WHERE false;
CREATE VIEW pg_policy AS SELECT 0 AS oid WHERE false;
CREATE VIEW pg_publication AS SELECT 0 AS oid WHERE false;
CREATE VIEW pg_publication_namespace AS SELECT 0 AS oid WHERE false;
CREATE VIEW pg_publication_rel AS SELECT 0 AS oid WHERE false;
CREATE VIEW pg_rewrite AS SELECT 0 AS oid WHERE false;
CREATE VIEW pg_statistic_ext AS SELECT 0 AS oid WHERE false;
CREATE VIEW pg_trigger AS SELECT 0 AS oid WHERE false;
CREATE VIEW information_schema.referential_constraints AS SELECT 0 AS oid WHERE false;
CREATE VIEW information_schema.routines AS SELECT 0 AS oid WHERE false;
CREATE VIEW information_schema.sequences AS SELECT 0 AS oid WHERE false;
