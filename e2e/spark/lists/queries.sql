-- Column names
SELECT 1, 'a', 1.50, NULL, TRUE, DATE '2024-01-01'
SELECT i + 1, -i, i / 2, i > 0, i IS NULL, upper(s), CAST(i AS STRING), s || 'x' FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s)
SELECT count(*), count(DISTINCT s), sum(i), round(avg(i), 2), MAX(i) FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s)
SELECT coalesce(s, 'x'), CASE WHEN i = 1 THEN 'y' ELSE 'n' END, substring(s, 1, 2), i IN (1, 2) FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s)
SELECT I, t.S, i AS `my col`, s 2nd FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s)
SELECT p.a, l[0], m['k'] FROM VALUES (named_struct('a', 1), array(2), map('k', 3)) AS t(p, l, m)
SELECT * FROM VALUES (1, 'a'), (2.5, NULL)
-- Select lists
SELECT * EXCEPT (s), upper(s) AS s FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s)
SELECT t.*, i FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s)
SELECT i * 2 AS a, a + 1 AS b FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s)
SELECT i * 10 AS i, i + 1 AS b FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s)
SELECT s, sum(i) AS total, total * 2 AS twice FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) GROUP BY s
SELECT i AS a FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) WHERE a > 1
SELECT missing FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s)
SELECT DISTINCT s FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s)
SELECT /*+ REPARTITION(1) */ i FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) WHERE s <> 'a' OR i = 2
SELECT * FROM range(1, 8, 3)
-- Order and limits
SELECT i FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) ORDER BY i
SELECT i FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) ORDER BY i DESC
SELECT s, i FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) ORDER BY 1 DESC NULLS FIRST, 2 NULLS LAST
SELECT s FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) ORDER BY -i
SELECT s, i FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) ORDER BY ALL
SELECT s FROM VALUES ('b'), ('B'), ('é'), (''), ('10'), ('9') AS t(s) ORDER BY s
SELECT * FROM (SELECT i FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) ORDER BY i DESC LIMIT 2 OFFSET 1) ORDER BY i
-- Grouping
SELECT upper(s) AS u, count(*) AS n FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) GROUP BY ALL
SELECT upper(s) AS u, count(*) AS n FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) GROUP BY u HAVING n > 1
SELECT s, sum(i) AS n FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) GROUP BY 1 HAVING max(i) > 2
SELECT s FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) GROUP BY s ORDER BY count(*) DESC, s
SELECT s, i FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) GROUP BY s
SELECT s, i, count(*) AS n FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) GROUP BY ROLLUP (s, i)
SELECT s, i, grouping(s) AS gs, grouping_id() AS gid, count(*) AS n FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) GROUP BY CUBE (s, i)
SELECT s, i, sum(i) AS n FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) GROUP BY GROUPING SETS ((s), (i), ())
SELECT s, count(*) AS n FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) GROUP BY s WITH ROLLUP
-- Joins
SELECT * FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) JOIN VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x) ON t.i = u.i
SELECT * FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) LEFT JOIN VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x) ON t.i = u.i AND u.x > 10
SELECT * FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) JOIN VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x) ON t.i <=> u.i
SELECT * FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) JOIN VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x) ON t.i < u.i
SELECT * FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) JOIN VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x) USING (i)
SELECT * FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) RIGHT JOIN VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x) USING (i)
SELECT * FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) FULL OUTER JOIN VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x) USING (i)
SELECT i, t.i AS l, u.i AS r FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) FULL JOIN VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x) USING (i)
SELECT * FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) NATURAL JOIN VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x)
SELECT * FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) LEFT SEMI JOIN VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x) ON t.i = u.i
SELECT * FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) LEFT ANTI JOIN VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x) USING (i)
SELECT s, x FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) CROSS JOIN VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x) WHERE t.i = 1
SELECT i FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) JOIN VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x) ON t.i = u.i
SELECT * FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) JOIN VALUES ('1'), ('02'), ('x') AS u(k) ON t.i = u.k
-- Set operations
SELECT s FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) UNION SELECT 'z'
SELECT i AS a FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) UNION ALL SELECT 2.5 AS b
SELECT 1 AS a UNION ALL SELECT 'x'
SELECT NULL AS a, DATE '2024-01-01' AS b UNION ALL SELECT 1L, TIMESTAMP '2024-01-01 10:00:00'
SELECT 1 UNION SELECT 1, 2
SELECT i FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) INTERSECT SELECT i FROM VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x)
SELECT i FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) EXCEPT SELECT i FROM VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x)
SELECT s FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) EXCEPT ALL SELECT 'a'
SELECT s FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) INTERSECT ALL SELECT * FROM VALUES ('a'), ('a'), ('a')
SELECT s FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) MINUS SELECT 'a'
-- Subqueries
WITH a AS (SELECT * FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s)), b(k) AS (SELECT i + 1 FROM a) SELECT a.i, s FROM a JOIN b ON a.i = b.k
WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 3) SELECT * FROM r
SELECT i, (SELECT max(x) FROM VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x)) AS m FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s)
SELECT i, (SELECT count(*) FROM VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x) WHERE u.i = t.i) AS n FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s)
SELECT (SELECT x FROM VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x)) AS x
SELECT (SELECT x FROM VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x) WHERE x < 0) AS x
SELECT i FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) WHERE i IN (SELECT i FROM VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x))
SELECT i FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) WHERE i NOT IN (SELECT i FROM VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x))
SELECT i FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s) WHERE NOT EXISTS (SELECT 1 FROM VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x) WHERE u.i = t.i)
SELECT i, EXISTS (SELECT 1 FROM VALUES (1, 10), (1, 11), (4, 40), (NULL, 50) AS u(i, x) WHERE u.i = t.i) AS e FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s)
SELECT i, y FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s), LATERAL (SELECT t.i * 2 AS y)
-- Generators
SELECT id, explode(a) FROM VALUES (1, array('x', NULL)), (2, array()), (3, NULL) AS t(id, a)
SELECT id, posexplode(a) FROM VALUES (1, array('x', NULL)), (2, array()), (3, NULL) AS t(id, a)
SELECT id, posexplode_outer(a) AS (p, e) FROM VALUES (1, array('x', NULL)), (2, array()), (3, NULL) AS t(id, a)
SELECT explode(map('a', 1, 'b', NULL))
SELECT inline(array(named_struct('a', 1, 'b', 'x'), NULL))
SELECT stack(2, 'a', 1, 'b')
SELECT i, stack(2, 'once', i, 'twice', i * 2) AS (k, n) FROM VALUES (1, 'a'), (2, NULL), (3, 'a'), (NULL, 'b') AS t(i, s)
SELECT * FROM explode(array(1, 2))
SELECT id, e FROM VALUES (1, array('x', NULL)), (2, array()), (3, NULL) AS t(id, a) LATERAL VIEW explode(a) x AS e
SELECT id, x.* FROM VALUES (1, array('x', NULL)), (2, array()), (3, NULL) AS t(id, a) LATERAL VIEW OUTER posexplode(a) x AS p, e
SELECT id, e, f FROM VALUES (1, array('x', NULL)), (2, array()), (3, NULL) AS t(id, a) LATERAL VIEW explode(a) AS e LATERAL VIEW explode(a) AS f WHERE e IS NOT NULL
SELECT id, k, n FROM VALUES (1, array(struct('a', 1), struct('b', 2))), (2, NULL) AS t(id, a) LATERAL VIEW OUTER inline(a) x AS k, n
SELECT id, e FROM VALUES (1, array('x', NULL)), (2, array()), (3, NULL) AS t(id, a), LATERAL explode(a) AS x(e)
-- Pivots
SELECT * FROM VALUES (1, 'a', 10), (1, 'a', 5), (1, 'b', NULL), (2, 'b', 7) AS t(g, k, x) PIVOT (sum(x) FOR k IN ('a', 'b', 'z'))
SELECT * FROM VALUES (1, 'a', 10), (1, 'a', 5), (1, 'b', NULL), (2, 'b', 7) AS t(g, k, x) PIVOT (sum(x) AS s, count(x) AS n FOR k IN ('a' AS one, 'b' AS two))
SELECT * FROM VALUES (1, 'a', 10), (1, 'a', 5), (1, 'b', NULL), (2, 'b', 7) AS t(g, k, x) PIVOT (count(*) FOR g IN (1, 2))
SELECT * FROM VALUES (1, 10, NULL), (2, 30, 40) AS t(id, a, b) UNPIVOT (x FOR k IN (a, b))
SELECT * FROM VALUES (1, 10, NULL), (2, 30, 4.5) AS t(id, a, b) UNPIVOT INCLUDE NULLS (x FOR k IN (a AS first, b AS second))
-- Joins on `<=>` beside joins on `=`.
WITH t(x, y) AS (VALUES (1, NULL), (NULL, 2), (NULL, NULL), (1, 2)) SELECT a.x, a.y, b.y, c.x FROM t a JOIN t b ON a.x <=> b.x JOIN t c ON a.y = c.y
WITH t(x, y) AS (VALUES (1, NULL), (NULL, 2), (NULL, NULL), (1, 2)) SELECT a.x, a.y, b.y, c.x FROM t a JOIN t b ON a.x = b.x JOIN t c ON a.y <=> c.y
WITH t(x, y) AS (VALUES (1, NULL), (NULL, 2), (NULL, NULL), (1, 2)) SELECT a.x, a.y, b.y FROM t a JOIN t b ON a.x <=> b.x WHERE a.y = b.y
WITH t(x, y) AS (VALUES (1, NULL), (NULL, 2), (NULL, NULL), (1, 2)) SELECT a.x, b.x FROM t a LEFT JOIN t b ON a.x <=> b.x WHERE a.y = b.y
WITH t(x, y) AS (VALUES (1, NULL), (NULL, 2), (NULL, NULL), (1, 2)) SELECT * FROM (SELECT a.x, a.y, b.y AS z FROM t a, t b WHERE a.x IS NOT DISTINCT FROM b.x) WHERE y = z
-- Keys whose runs are longer than a batch.
WITH t AS (SELECT id, timestamp_seconds(id % 3) AS at FROM range(9000)) SELECT count(*) FROM t a LEFT SEMI JOIN t b ON a.at = b.at
WITH t AS (SELECT id, named_struct('n', id % 3) AS s FROM range(9000)) SELECT count(*) FROM t a LEFT ANTI JOIN (SELECT * FROM t WHERE id % 3 > 0) b ON a.s = b.s
-- A window by a column that an earlier window has made constant.
WITH t(i, d) AS (VALUES (1, 5), (0, 7)) SELECT b.d, rank() OVER (PARTITION BY b.d ORDER BY b.d) AS r FROM t a JOIN (SELECT explode_outer(array(i, 0)) AS i, coalesce(d, 0) AS d FROM (SELECT i, max(d) OVER () AS d FROM t)) b USING (i)
