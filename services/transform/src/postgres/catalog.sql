-- PostgreSQL's catalog, as far as tools ask for it. A name is followed by `=` and its query, or by `:` and the columns of a table
-- that is always empty. Other tables that are always empty are listed at the end. A query may use those before it after a $.

relations = SELECT t.*, view_definition, CAST(16384 + pmod(xxhash64(table_schema, table_name), 2000000000) AS INT) AS __oid
  FROM $here.tables t LEFT JOIN $here.views USING (table_catalog, table_schema, table_name);
attributes = SELECT *, CAST(16384 + pmod(xxhash64(table_schema, table_name), 2000000000) AS INT) AS __oid FROM $here.columns;
comments = SELECT __oid, 0 AS __column, comment AS __text FROM $relations WHERE comment IS NOT NULL
  UNION ALL SELECT __oid, ordinal_position, comment FROM $attributes WHERE comment IS NOT NULL;

pg_namespace = SELECT CAST(16384 + pmod(xxhash64(schema_name), 2000000000) AS INT) AS oid, schema_name AS nspname, 10 AS nspowner,
  CAST(NULL AS ARRAY<STRING>) AS nspacl FROM $here.schemata UNION ALL SELECT 11, 'pg_catalog', 10, NULL;
-- A materialized view is a plain table here, since many tools list no others.
pg_class = SELECT __oid AS oid, table_name AS relname, CAST(16384 + pmod(xxhash64(table_schema), 2000000000) AS INT) AS relnamespace,
  0 AS reltype, 0 AS reloftype, 10 AS relowner, 0 AS relam, 0 AS relfilenode, 0 AS reltablespace, CAST(size_in_bytes div 8192 AS INT) AS relpages,
  CAST(coalesce(row_count, -1) AS FLOAT) AS reltuples, 0 AS reltoastrelid, false AS relhasindex, false AS relisshared, 'p' AS relpersistence,
  if(table_type = 'VIEW', 'v', 'r') AS relkind, 0S AS relchecks, false AS relhasrules, false AS relhastriggers, false AS relhassubclass,
  false AS relrowsecurity, false AS relforcerowsecurity, true AS relispopulated, 'd' AS relreplident, false AS relispartition,
  CAST(NULL AS ARRAY<STRING>) AS relacl, CAST(NULL AS ARRAY<STRING>) AS reloptions, CAST(NULL AS STRING) AS relpartbound FROM $relations;
pg_attribute = SELECT __oid AS attrelid, column_name AS attname, postgres_type AS atttypid, -1 AS attstattarget, -1S AS attlen,
  CAST(ordinal_position AS SMALLINT) AS attnum, if(data_type = 'ARRAY', 1, 0) AS attndims,
  coalesce(numeric_precision * 65536 + numeric_scale + 4, -1) AS atttypmod, 'p' AS attstorage, '' AS attcompression, is_nullable = 'NO' AS attnotnull,
  false AS atthasdef, '' AS attidentity, '' AS attgenerated, false AS attisdropped, true AS attislocal, 0 AS attinhcount, 0 AS attcollation,
  CAST(NULL AS ARRAY<STRING>) AS attacl, CAST(NULL AS ARRAY<STRING>) AS attoptions, CAST(NULL AS ARRAY<STRING>) AS attfdwoptions FROM $attributes;
pg_type = SELECT oid, typname, 11 AS typnamespace, 10 AS typowner, CAST(typlen AS SMALLINT) AS typlen, typlen > 0 AS typbyval, 'b' AS typtype, typcategory,
  true AS typisdefined, ',' AS typdelim, 0 AS typrelid, typelem, typarray, if(typelem > 0, 'array_in', typname || 'in') AS typinput,
  if(typelem > 0, 'array_recv', typname || 'recv') AS typreceive, 'p' AS typstorage, false AS typnotnull, 0 AS typbasetype, -1 AS typtypmod,
  0 AS typndims, 0 AS typcollation, CAST(NULL AS STRING) AS typdefault FROM $types AS types(oid, typname, typlen, typcategory, typelem, typarray);
pg_description = SELECT __oid AS objoid, 1259 AS classoid, __column AS objsubid, __text AS description FROM $comments;
pg_database = SELECT CAST(16384 + pmod(xxhash64(catalog_name, 0), 2000000000) AS INT) AS oid, catalog_name AS datname, 10 AS datdba, 6 AS encoding,
  'c' AS datlocprovider, false AS datistemplate, true AS datallowconn, -1 AS datconnlimit, 0 AS dattablespace, 'C' AS datcollate, 'C' AS datctype,
  CAST(NULL AS STRING) AS daticulocale, CAST(NULL AS STRING) AS datlocale, CAST(NULL AS STRING) AS daticurules, CAST(NULL AS ARRAY<STRING>) AS datacl
  FROM information_schema.catalogs;
pg_tablespace = SELECT 0 AS oid, 'pg_default' AS spcname, 10 AS spcowner;
pg_tables = SELECT table_schema AS schemaname, table_name AS tablename, 'alluvium' AS tableowner, CAST(NULL AS STRING) AS tablespace,
  false AS hasindexes, false AS hasrules, false AS hastriggers, false AS rowsecurity FROM $here.tables WHERE table_type != 'VIEW';
pg_views = SELECT table_schema AS schemaname, table_name AS viewname, 'alluvium' AS viewowner, view_definition AS definition FROM $here.views;
pg_stat_user_tables = SELECT __oid AS relid, table_schema AS schemaname, table_name AS relname, row_count AS n_live_tup FROM $relations WHERE table_type != 'VIEW';
pg_settings = SELECT name, setting, CAST(NULL AS STRING) AS unit, 'string' AS vartype FROM $settings AS settings(name, setting);
pg_roles = SELECT 10 AS oid, $user AS rolname, false AS rolsuper, true AS rolinherit, false AS rolcreaterole, false AS rolcreatedb, true AS rolcanlogin,
  false AS rolreplication, -1 AS rolconnlimit, CAST(NULL AS TIMESTAMP) AS rolvaliduntil, false AS rolbypassrls;
pg_user = SELECT $user AS usename, 10 AS usesysid, false AS usecreatedb, false AS usesuper;

information_schema.schemata = SELECT *, 'alluvium' AS schema_owner FROM $here.schemata;
information_schema.tables = SELECT table_catalog, table_schema, table_name, if(table_type = 'VIEW', 'VIEW', 'BASE TABLE') AS table_type,
  'NO' AS is_insertable_into, 'NO' AS is_typed FROM $here.tables;
information_schema.columns = SELECT table_catalog, table_schema, table_name, column_name, ordinal_position, column_default, is_nullable,
  if(data_type = 'ARRAY', 'ARRAY', $type_names[postgres_type]) AS data_type, character_maximum_length, CAST(NULL AS INT) AS character_octet_length,
  numeric_precision, if(numeric_precision > 0, 10, NULL) AS numeric_precision_radix, numeric_scale, datetime_precision, CAST(NULL AS STRING) AS collation_name,
  CAST(NULL AS STRING) AS domain_name, table_catalog AS udt_catalog, 'pg_catalog' AS udt_schema, typname AS udt_name, 'NO' AS is_identity,
  'NEVER' AS is_generated, 'NO' AS is_updatable FROM $here.columns JOIN $pg_type ON oid = postgres_type;

pg_am: oid INT, amname STRING, amtype STRING;
pg_attrdef: oid INT, adrelid INT, adnum SMALLINT, adbin STRING;
pg_collation: oid INT, collname STRING, collnamespace INT;
pg_constraint: oid INT, conname STRING, connamespace INT, contype STRING, condeferrable BOOLEAN, condeferred BOOLEAN, convalidated BOOLEAN, conrelid INT,
  contypid INT, conindid INT, conparentid INT, confrelid INT, confupdtype STRING, confdeltype STRING, conkey ARRAY<SMALLINT>, confkey ARRAY<SMALLINT>, conbin STRING;
pg_depend: classid INT, objid INT, objsubid INT, refclassid INT, refobjid INT, refobjsubid INT, deptype STRING;
pg_enum: oid INT, enumtypid INT, enumsortorder FLOAT, enumlabel STRING;
pg_index: indexrelid INT, indrelid INT, indnatts SMALLINT, indnkeyatts SMALLINT, indisunique BOOLEAN, indisprimary BOOLEAN, indisclustered BOOLEAN,
  indisvalid BOOLEAN, indkey ARRAY<SMALLINT>, indoption ARRAY<SMALLINT>, indexprs STRING, indpred STRING;
pg_inherits: inhrelid INT, inhparent INT, inhseqno INT;
pg_matviews: schemaname STRING, matviewname STRING, matviewowner STRING, ispopulated BOOLEAN, definition STRING;
pg_proc: oid INT, proname STRING, pronamespace INT, prokind STRING, prorettype INT;
pg_range: rngtypid INT, rngsubtype INT, rngmultitypid INT;
pg_shdescription: objoid INT, classoid INT, description STRING;
pg_auth_members, pg_event_trigger, pg_extension, pg_foreign_server, pg_foreign_table, pg_indexes, pg_opclass, pg_partitioned_table, pg_policy, pg_publication,
  pg_publication_namespace, pg_publication_rel, pg_rewrite, pg_sequence, pg_sequences, pg_statistic_ext, pg_trigger: oid INT;
