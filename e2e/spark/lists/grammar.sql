SELECT count(*) AS n FROM VALUES (1) AS t(x) WHERE FALSE GROUP BY ROLLUP (x)
SELECT sum(x) AS s FROM VALUES (1), (2) AS t(x) HAVING s > 1
SELECT x % 2 AS p, count(*) AS n FROM VALUES (1), (2), (3) AS t(x) GROUP BY x % 2 ORDER BY x % 2
SELECT x + 1 AS y FROM VALUES (1), (1) AS t(x) GROUP BY x
SELECT 'k' AS k, count(*) AS n FROM VALUES (1), (2) AS t(x) GROUP BY k
SELECT 'k' AS k, count(*) AS n FROM VALUES (1), (2) AS t(x) GROUP BY ALL
SELECT x, NULL AS z, count(*) AS n FROM VALUES (1), (2) AS t(x) GROUP BY 1, 2
SELECT x, grouping(x) AS g FROM VALUES (1) AS t(x) GROUP BY x WITH CUBE HAVING grouping(x) = 1
SELECT x, y, count(*) AS n FROM VALUES (1, 2) AS t(x, y) GROUP BY x, ROLLUP (y)
SELECT grouping(x) FROM VALUES (1) AS t(x) GROUP BY x
SELECT ALL x FROM VALUES 1, 2 AS t(x) LIMIT ALL
SELECT x FROM VALUES (2), (1) AS t(x) ORDER BY x LIMIT 1 + 0
SELECT x FROM VALUES (2), (1) AS t(x) SORT BY x
SELECT x FROM VALUES (2), (1) AS t(x) CLUSTER BY x
SELECT x FROM VALUES (2), (1) AS t(x) DISTRIBUTE BY x
SELECT * FROM (VALUES (1, 'a')) t
SELECT 1 AS a UNION ALL (SELECT 2 UNION SELECT 2) ORDER BY a DESC
SELECT 1 AS a UNION SELECT 2 INTERSECT SELECT 3
SELECT 1 AS a UNION DISTINCT SELECT 1 EXCEPT SELECT 2 EXCEPT SELECT 3
SELECT * FROM VALUES (1), (2), (3) AS t(x) EXCEPT SELECT 1 EXCEPT SELECT 2
SELECT * FROM VALUES (1), (2) AS t(x) INTERSECT SELECT 1 INTERSECT SELECT 2
SELECT array(1) AS a UNION ALL SELECT array(1.5) UNION ALL SELECT NULL
SELECT struct(1 AS a) AS s UNION ALL SELECT struct(2L AS b)
SELECT NULL AS a UNION SELECT NULL
WITH t AS (SELECT 1 AS x), u AS (WITH t AS (SELECT 2 AS x) SELECT * FROM t) SELECT * FROM t, u
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT * FROM t WHERE x = (SELECT max(x) FROM t u WHERE u.g = t.g)
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT * FROM t WHERE x > (SELECT avg(x) FROM t)
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT * FROM t WHERE x >= (SELECT avg(x) FROM t u WHERE u.g = t.g)
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT x, (SELECT sum(x) FROM t u WHERE u.x < t.x) AS s FROM t
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT x, (SELECT x FROM t u WHERE u.g = t.g ORDER BY x DESC LIMIT 1) AS s FROM t
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT x, (SELECT collect_list(x) FROM t u WHERE u.g = t.x) AS s FROM t
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT x, (SELECT g FROM t u WHERE u.x = t.x + 1) AS s FROM t
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT g, sum(x) / (SELECT sum(x) FROM t) AS s FROM t GROUP BY g HAVING count(*) >= (SELECT 1)
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT * FROM t WHERE (g, x) IN (SELECT g, max(x) FROM t GROUP BY g)
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT * FROM t WHERE x = 5 OR x IN (SELECT g FROM t WHERE g > 1)
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT x, CASE WHEN x IN (SELECT g FROM t) THEN 'y' ELSE 'n' END AS c FROM t
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT * FROM t WHERE EXISTS (SELECT * FROM t u WHERE u.g = t.g AND u.x > t.x)
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT * FROM t WHERE x = 5 OR EXISTS (SELECT * FROM t u WHERE u.g = t.g AND u.x > t.x)
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT * FROM t WHERE x NOT IN (SELECT g FROM t u WHERE u.x = t.x)
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT * FROM t, LATERAL (SELECT count(*) AS n FROM t u WHERE u.g = t.x)
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT * FROM t LEFT JOIN LATERAL (SELECT u.x AS y FROM t u WHERE u.g = t.x) ON TRUE
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT g, sum(x) AS s FROM t GROUP BY g QUALIFY rank() OVER (ORDER BY s DESC) = 1
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT * EXCEPT (n) FROM (SELECT *, row_number() OVER (PARTITION BY g ORDER BY x DESC) AS n FROM t) WHERE n = 1
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT DISTINCT g, sum(x) OVER (PARTITION BY g) AS s FROM t
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT hash(*) AS h, concat_ws('|', t.*) AS c, array(* EXCEPT (g)) AS a, to_json(struct(*)) AS j FROM t
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT * FROM t a FULL JOIN t b ON a.x > b.x + 2
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT a.x, coalesce(b.k, 'none') AS k FROM t a LEFT JOIN (SELECT x, 'k' AS k FROM t) b ON a.x = b.x + 1 WHERE b.x IS NULL
WITH t AS (SELECT * FROM VALUES (1, 1), (1, 2), (2, 5) AS t(g, x)) SELECT * FROM t PIVOT (avg(x) AS a, collect_list(x) AS l FOR g IN (1, 3))
SELECT * FROM VALUES (1, 'a', 5) AS t(g, k, x) PIVOT (max(x) FOR (g, k) IN ((1, 'a') AS one, (2, 'b') AS two))
SELECT * FROM VALUES (1, 2, 3, 4) AS t(a, b, c, d) UNPIVOT ((x, y) FOR k IN ((a, b) AS ab, (c, d) AS cd))
SELECT x FROM VALUES ('1'), ('a') AS t(x) WHERE x RLIKE '^\\d$' AND x + 1 = 2
SELECT x FROM VALUES (NULL), (1) AS t(x) WHERE x = x
SELECT x IN (1, NULL) AS a, x NOT IN (2, NULL) AS b, x IN (1) AND x IN (2) AS c, x IN (1, 2) AND x NOT IN (1, 2) AS d FROM VALUES (NULL), (1), (2) AS t(x)
SELECT x > 1 OR NOT x > 1 AS a, CASE WHEN x > 1 THEN TRUE ELSE FALSE END AS b FROM VALUES (NULL), (1), (2) AS t(x)
SELECT x, count(*) AS n FROM VALUES (0D), (-0D), (double('NaN')), (double('NaN')) AS t(x) GROUP BY x
SELECT r = r AS same FROM (SELECT rand() AS r FROM range(3))
SELECT u = v AS same FROM (SELECT uuid() AS u, u AS v FROM range(2))
SELECT `a.b`, `A b` FROM VALUES (1, 2) AS t(`a.b`, `a B`)
SELECT date, timestamp, value, key, end, order FROM VALUES (1, 2, 3, 4, 5, 6) AS t(date, timestamp, value, key, end, order)
SELECT IDENTIFIER('x') FROM VALUES (1) AS t(x)
SELECT x IS NOT NULL, x != 1, x BETWEEN 1 AND 2, x NOT IN (1), s LIKE 'a', nvl(x, 1), if(x > 1, 1, 2), year(d), x::string, trim(s), date_add(d, 1) FROM VALUES (1, 'a', DATE '2024-01-01') AS t(x, s, d)
SELECT min(x), avg(x), count(x), first(x), collect_list(x), count_if(x > 1), sum(x + 1), round(sum(x)), max(CAST(x AS DOUBLE)) FROM VALUES (1) AS t(x)
SELECT typeof(current_timestamp), to_date(s), date_trunc('month', s), date_format(s, 'y'), substr(s, 2), split(s, '-'), concat_ws('-', s) FROM VALUES ('2024-01-01') AS t(s)
