-- PostgreSQL's functions that Spark lacks or computes otherwise, by their names and numbers of arguments. `*` is any number.
-- $1 to $9 are the arguments, $all is their list, and other names after a $ are in catalog.sql or are facts of the session.

version/0 = $version;
current_database/0 = $catalog;
current_catalog/0 = $catalog;
current_schema/0 = $schema;
current_schemas/1 = if($1, array('pg_catalog', $schema), array($schema));
current_user/0 = $user;
current_role/0 = $user;
session_user/0 = $user;
user/0 = $user;
current_setting/1 = (SELECT max(__value) FROM $settings AS __settings(__name, __value) WHERE lower(__name) = lower($1));
current_setting/2 = (SELECT max(__value) FROM $settings AS __settings(__name, __value) WHERE lower(__name) = lower($1));
pg_backend_pid/0 = $process;
pg_is_in_recovery/0 = false;
pg_encoding_to_char/1 = 'UTF8';
pg_client_encoding/0 = 'UTF8';
pg_get_userbyid/1 = 'alluvium';
pg_get_expr/* = CAST($1 AS STRING);
pg_get_constraintdef/* = CAST(NULL AS STRING);
pg_get_indexdef/* = CAST(NULL AS STRING);
pg_get_partkeydef/1 = CAST(NULL AS STRING);
pg_get_serial_sequence/2 = CAST(NULL AS STRING);
pg_get_viewdef/* = (SELECT max(view_definition) FROM $relations WHERE __oid = $1);
pg_tablespace_location/1 = '';
pg_table_is_visible/1 = $1 IN (SELECT __oid FROM $relations WHERE table_schema = $schema);
pg_type_is_visible/1 = true;
pg_function_is_visible/1 = true;
pg_collation_is_visible/1 = true;
pg_relation_is_publishable/1 = false;
-- A token is shown only what it may read.
has_table_privilege/2 = lower($2) LIKE '%select%';
has_table_privilege/3 = lower($3) LIKE '%select%';
has_any_column_privilege/2 = lower($2) LIKE '%select%';
has_any_column_privilege/3 = lower($3) LIKE '%select%';
has_column_privilege/3 = lower($3) LIKE '%select%';
has_schema_privilege/2 = lower($2) LIKE '%usage%';
has_schema_privilege/3 = lower($3) LIKE '%usage%';
has_database_privilege/* = true;
pg_has_role/* = true;
obj_description/* = (SELECT max(__text) FROM $comments WHERE __oid = $1 AND __column = 0);
col_description/2 = (SELECT max(__text) FROM $comments WHERE __oid = $1 AND __column = $2);
shobj_description/2 = CAST(NULL AS STRING);
pg_relation_size/* = (SELECT max(size_in_bytes) FROM $relations WHERE __oid = $1);
pg_database_size/1 = CAST(NULL AS BIGINT);
pg_table_size/1 = (SELECT max(size_in_bytes) FROM $relations WHERE __oid = $1);
pg_total_relation_size/1 = (SELECT max(size_in_bytes) FROM $relations WHERE __oid = $1);
pg_size_pretty/1 = CASE WHEN $1 < 10240 THEN $1 || ' bytes' WHEN $1 < 10485760 THEN ($1 + 512) div 1024 || ' kB' ELSE ($1 + 524288) div 1048576 || ' MB' END;
format_type/2 = $type_names[CAST($1 AS INT)] || if($1 = 1700 AND $2 > 4, '(' || ($2 - 4) div 65536 || ',' || ($2 - 4) % 65536 || ')', '');
to_regclass/1 = (SELECT max(__oid) FROM $relations WHERE lower(replace($1, '"', '')) IN (table_schema || '.' || table_name, if(table_schema = $schema, table_name, '')));
to_regtype/1 = $type_numbers[lower(replace($1, 'pg_catalog.', ''))];
regclass_name/1 = (SELECT max(if(table_schema = $schema, '', table_schema || '.') || table_name) FROM $relations WHERE __oid = $1);
regtype_name/1 = $type_names[CAST($1 AS INT)];
regnamespace_name/1 = (SELECT max(__name) FROM $pg_namespace AS __schemas(__oid, __name, __owner, __rights) WHERE __oid = $1);
to_regnamespace/1 = CAST(16384 + pmod(xxhash64(replace($1, '"', '')), 2000000000) AS INT);
quote_ident/1 = if($1 RLIKE '^[a-z_][a-z0-9_]*\\z' AND $1 NOT IN ('default', 'order', 'user', 'table', 'group'), $1, '"' || replace($1, '"', '""') || '"');
quote_literal/1 = '\'' || replace($1, '\'', '\'\'') || '\'';

-- Numbers.
sqrt/1 = if($1 < 0, raise_error('a negative number has no square root'), sqrt($1));
ln/1 = if($1 <= 0, raise_error('only a positive number has a logarithm'), ln($1));
log/1 = if($1 <= 0, raise_error('only a positive number has a logarithm'), log10($1));
-- These never give an integer, which `/` would round.
ceil/1 = `by type`($1, 'decimal', ceil($1), CAST(ceil($1) AS DOUBLE));
ceiling/1 = `by type`($1, 'decimal', ceil($1), CAST(ceil($1) AS DOUBLE));
floor/1 = `by type`($1, 'decimal', floor($1), CAST(floor($1) AS DOUBLE));
trunc/1 = `by type`($1, 'decimal', if($1 < 0, ceil($1), floor($1)), CAST(if($1 < 0, ceil($1), floor($1)) AS DOUBLE));
trunc/2 = if($1 < 0, ceil($1, $2), floor($1, $2));
round/1 = `by type`($1, 'decimal', round($1), bround(CAST($1 AS DOUBLE)));
div/2 = $1 div $2;
to_hex/1 = lower(hex($1));

-- Text.
-- Also a cast to text.
text/1 = `by type`($1, 'timestamp;|double|float|array', get(transform(array($1), __value ->
  `by type`(__value, 'timestamp', __value || regexp_replace(date_format(__value, 'xxx'), ':00\\z', ''),
  `by type`(__value, 'array', '{' || array_join(transform(CAST(__value AS ARRAY<STRING>), __item -> if(__item RLIKE '(?i)^(null)?\\z|[\\s,{}"\\\\]',
    '"' || replace(replace(__item, '\\', '\\\\'), '"', '\\"') || '"', __item)), ',', 'NULL') || '}',
  if(abs(__value) >= 0.0001 AND abs(__value) < 1e15, regexp_replace(CAST(CAST(CAST(__value AS STRING) AS DECIMAL(38, 22)) AS STRING), '\\.?0+\\z', ''),
    regexp_replace(regexp_replace(replace(regexp_replace(CAST(__value AS STRING), '\\.0(?=E|\\z)', ''), 'E', 'e+'), '\\+-(?=\\d\\z)', '-0'), '\\+-', '-'))))), 0),
  CAST($1 AS STRING));
concat/* = concat_ws('', $all);
chr/1 = decode(unhex(lpad(hex($1), 8, '0')), 'UTF-32');
initcap/1 = array_join(transform(regexp_extract_all($1, '(?s)[\\p{L}\\p{N}]+|.', 0), __word -> upper(left(__word, 1)) || lower(substr(__word, 2))), '');
regexp_split_to_array/2 = split($1, $2);
strpos/2 = instr($1, $2);
starts_with/2 = startswith($1, $2);
ltrim/2 = trim(LEADING $2 FROM $1);
rtrim/2 = trim(TRAILING $2 FROM $1);
left/2 = left($1, if($2 < 0, length($1) + $2, $2));
right/2 = right($1, if($2 < 0, length($1) + $2, $2));
substr/2 = `by type`($2, 'string', regexp_substr($1, $2), substr($1, greatest($2, 1) + $2 * 0));
substr/3 = substr($1, greatest($2, 1), $3 + least($2 - 1, 0) + $2 * 0);
encode/2 = CASE lower($2) WHEN 'hex' THEN lower(hex($1)) WHEN 'base64' THEN base64($1) ELSE CAST($1 AS STRING) END;
decode/2 = CASE lower($2) WHEN 'hex' THEN unhex($1) WHEN 'base64' THEN unbase64($1) ELSE CAST($1 AS BINARY) END;
gen_random_uuid/0 = uuid();

-- Dates and times.
localtimestamp/0 = localtimestamp();
transaction_timestamp/0 = now();
statement_timestamp/0 = now();
clock_timestamp/0 = now();
to_timestamp/1 = timestamp_seconds($1);
make_timestamp/6 = make_timestamp_ntz($all);
make_timestamptz/* = make_timestamp_ltz($all);
-- Spark gives NULL for a unit that it does not know.
date_trunc/2 = if(lower($1) NOT RLIKE '^(year|quarter|month|week|day|hour|minute|(milli|micro)?second)s?\\z', raise_error('`date_trunc` has no unit `' || $1 || '`'),
  `by type`($2, 'timestamp_ntz', CAST(date_trunc(trim(TRAILING 's' FROM lower($1)), $2) AS TIMESTAMP_NTZ), date_trunc(trim(TRAILING 's' FROM lower($1)), $2)));
date_bin/3 = time_bucket($1, $2, $3);
timezone/2 = `by type`($2, 'timestamp_ntz', CAST(convert_timezone($1, current_timezone(), $2) AS TIMESTAMP), convert_timezone(current_timezone(), $1, CAST($2 AS TIMESTAMP_NTZ)));
-- The fields of `extract` and `date_part`.
part epoch/1 = `by type`($1, 'timestamp;', unix_micros($1), `by type`($1, 'interval', timestampdiff(MICROSECOND, TIMESTAMP_NTZ '1970-01-01', TIMESTAMP_NTZ '1970-01-01' + $1),
  timestampdiff(MICROSECOND, TIMESTAMP_NTZ '1970-01-01', CAST($1 AS TIMESTAMP_NTZ)))) * 0.000001;
part dow/1 = dayofweek($1) - 1;
part isodow/1 = weekday($1) + 1;
part isoyear/1 = extract(YEAROFWEEK FROM $1);
part decade/1 = year($1) div 10;
part century/1 = (year($1) + 99) div 100;
part millennium/1 = (year($1) + 999) div 1000;
part millisecond/1 = extract(SECOND FROM $1) * 1000;
part microsecond/1 = extract(SECOND FROM $1) * 1000000;

-- Arrays, which count from 1.
array_length/2 = if($2 = 1, nullif(array_size($1), 0), NULL);
array_upper/2 = if($2 = 1, nullif(array_size($1), 0), NULL);
array_lower/2 = if($2 = 1 AND array_size($1) > 0, 1, NULL);
cardinality/1 = array_size($1);
array_position/2 = nullif(array_position($1, $2), 0);
array_remove/2 = if($2 IS NULL, array_compact($1), array_remove($1, $2));
array_cat/2 = concat($1, $2);
array_prepend/2 = array_prepend($2, $1);
array_to_string/2 = array_join(CAST($1 AS ARRAY<STRING>), $2);
array_to_string/3 = array_join(CAST($1 AS ARRAY<STRING>), $2, $3);
string_to_array/2 = if($1 = '', CAST(array() AS ARRAY<STRING>), split($1, '\\Q' || $2 || '\\E'));
unnest/1 = explode($1);
generate_series/2 = explode(filter(sequence($1, $2), __each -> $1 <= $2));
generate_series/3 = explode(sequence($1, $2, $3));
generate_subscripts/2 = explode(transform($1, (__each, __place) -> __place + 1));
row_to_json/1 = to_json($1);
json_build_object/* = to_json(named_struct($all));
