-- More rows than one batch holds, so that results are put together from parts.
SELECT id % 3 AS g, sum(id) AS s, avg(id * 0.01) AS a, sum(CAST(id AS DECIMAL(38, 20))) AS w, max(double(id)) AS m FROM range(20000) GROUP BY 1
SELECT id % 3 AS g, median(id) AS m, mode(id % 7 = 0) AS o, size(collect_set(nullif(id % 5, 0))) AS c, percentile_approx(id DIV 5000, 0.6) AS p FROM range(20000) GROUP BY 1
SELECT id % 3 AS g, max_by(string(id), id * 7 % 20011) AS a, min_by(array(id), -id) AS b, max(struct(nullif(id % 4, 3), id)) AS c FROM range(20000) GROUP BY 1
SELECT count(DISTINCT id % 100, id % 7) AS a, count(DISTINCT string(id % 9)) AS b, sum(DISTINCT id % 10) AS c, bool_or(id = 19999) AS d, round(stddev(id), 4) AS e FROM range(20000)
SELECT id % 2 AS g, avg(DISTINCT id % 10) AS a FROM range(20000) GROUP BY 1
SELECT id % 2 AS g, md5(listagg(id, ',') WITHIN GROUP (ORDER BY id DESC)) AS l FROM range(20000) GROUP BY 1
SELECT sum(m) AS s FROM (SELECT median(id) OVER (PARTITION BY id % 2) AS m FROM range(20000))
SELECT sum(m) AS s FROM (SELECT max_by(id, id % 1000 * 100000 + id) OVER (PARTITION BY id % 2) AS m FROM range(20000))
SELECT sum(a * id) AS a, sum(b * id) AS b FROM (SELECT id, lag(x) IGNORE NULLS OVER w AS a, last(x, TRUE) OVER w AS b FROM (SELECT id, if(id % 700 = 0, id, NULL) AS x FROM range(9000)) WINDOW w AS (ORDER BY id))
SELECT sum(a * id) AS a FROM (SELECT id, lead(if(id % 700 = 0, id, NULL)) IGNORE NULLS OVER (ORDER BY id) AS a FROM range(9000))
SELECT sum(a) AS a FROM (SELECT sum(double(id)) OVER (ORDER BY id ROWS 2 PRECEDING) AS a FROM range(9000))
SELECT sum(e * p) AS s, count(*) AS n FROM range(9000) LATERAL VIEW OUTER posexplode(filter(sequence(0, id % 4), x -> x > 1)) t AS p, e
SELECT sum(aggregate(array_sort(transform(sequence(0, id % 5), x -> x * id % 7), (l, r) -> int(r - l)), 0L, (a, x) -> a * 3 + x)) AS s FROM range(9000)
SELECT count(*) AS n FROM range(9000) WHERE id NOT IN (SELECT id * 2 FROM range(9000))
SELECT count(*) AS n FROM range(9000) WHERE id NOT IN (SELECT nullif(id * 2, 17998) FROM range(9000))
SELECT count(*) AS n, count(a.id) AS l, count(b.id) AS r FROM range(9000) a FULL JOIN range(9000) b ON a.id = b.id * 2 AND a.id % 3 = 0
SELECT count(*) AS n, sum(c) AS c FROM (SELECT count(*) AS c FROM range(9000) GROUP BY id % 2, session_window(timestamp(id + id DIV 100 * 50), '10 seconds'))
-- Nested values as keys
SELECT DISTINCT s FROM VALUES (named_struct('a', 1)), (named_struct('a', 1)), (named_struct('a', NULL)) AS t(s) ORDER BY s
SELECT s.a, count(*) AS n FROM VALUES (named_struct('a', 1)), (named_struct('a', 1)) AS t(s) GROUP BY s.a
SELECT * FROM VALUES (named_struct('a', 1)) AS l(s) JOIN VALUES (named_struct('a', 1)), (named_struct('a', 2)) AS r(s) USING (s)
SELECT * FROM VALUES (array(1)) AS l(s) JOIN VALUES (array(1)), (array(2)) AS r(s) USING (s)
SELECT id, count(*) OVER (PARTITION BY a) AS n FROM VALUES (1, array(1)), (2, array(1)), (3, NULL) AS t(id, a)
SELECT a FROM VALUES (array(1, NULL)), (array(1, 2)), (array()), (NULL) AS t(a) ORDER BY a DESC
SELECT window_time(window) AS t FROM (SELECT window FROM VALUES (TIMESTAMP '2024-01-01 10:01:00') AS t(ts) GROUP BY window(ts, '1 hour'))
SELECT x, CASE WHEN x > 1 THEN raise_error('no') ELSE x END AS y FROM VALUES (1), (2) AS t(x)
SELECT x, CASE WHEN x > 2 THEN raise_error('no') ELSE x END AS y FROM VALUES (1), (2) AS t(x)
SELECT format_string('%(,d|%-6.2e|%X|%06.1f|% d|%%|%b', -1234567, 99999.5D, -1, -2.25D, 3, NULL) AS s
