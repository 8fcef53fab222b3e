-- Whole queries, so that each value is tied to its row's id.
SELECT id, row_number() OVER (PARTITION BY g ORDER BY x DESC, id) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, row_number() OVER (ORDER BY x NULLS LAST, id) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, rank() OVER (PARTITION BY g ORDER BY x) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, dense_rank() OVER (ORDER BY x DESC) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, percent_rank() OVER (PARTITION BY g ORDER BY x) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, cume_dist() OVER (PARTITION BY g ORDER BY x) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, ntile(3) OVER (ORDER BY id) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, lag(x) OVER (PARTITION BY g ORDER BY id) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, lag(x, 2, -1) OVER (ORDER BY id) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, lag(x) IGNORE NULLS OVER (ORDER BY id) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, lead(x) OVER (PARTITION BY g ORDER BY id) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, lead(x, 1, id) OVER (PARTITION BY g ORDER BY id) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, first_value(x) OVER (PARTITION BY g ORDER BY id) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, first(x, TRUE) OVER (PARTITION BY g ORDER BY id) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, last_value(x) OVER (PARTITION BY g ORDER BY id) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, last_value(x, TRUE) OVER (PARTITION BY g ORDER BY id) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, last_value(x) IGNORE NULLS OVER (PARTITION BY g ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, nth_value(x, 2) OVER (ORDER BY id) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, count(*) OVER () AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, count(x) OVER (PARTITION BY g) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, sum(x) OVER (ORDER BY x) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, sum(x) OVER (PARTITION BY g ORDER BY id ROWS UNBOUNDED PRECEDING) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, sum(x) OVER (ORDER BY x RANGE BETWEEN 3 PRECEDING AND CURRENT ROW) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, avg(x) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, max(x) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, round(100.0 * x / sum(x) OVER (PARTITION BY g), 2) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, collect_list(x) OVER (PARTITION BY g ORDER BY id) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
SELECT id, size(collect_set(x) OVER (PARTITION BY g)) AS v FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x) ORDER BY id
FROM VALUES (1, 'a', 10), (2, 'a', NULL), (3, 'a', 10), (4, 'a', 30), (5, 'b', NULL), (6, 'b', 5), (7, NULL, 8) AS t(id, g, x)
row_number() OVER (PARTITION BY g)
count(DISTINCT x) OVER (PARTITION BY g)
SELECT id, row_number() OVER w AS n, sum(x) OVER w AS s FROM VALUES (1, 5), (2, NULL), (3, 7) AS t(id, x) WINDOW w AS (ORDER BY id) ORDER BY id
SELECT g, sum(x) AS s, rank() OVER (ORDER BY sum(x) DESC) AS r, sum(sum(x)) OVER () AS total FROM VALUES ('a', 1), ('a', 2), ('b', 5), ('c', NULL) AS t(g, x) GROUP BY g
SELECT d, sum(x) OVER (ORDER BY d RANGE BETWEEN INTERVAL 2 DAYS PRECEDING AND CURRENT ROW) AS s FROM VALUES (DATE '2024-01-01', 1), (DATE '2024-01-03', 2), (DATE '2024-01-04', 4), (NULL, 8) AS t(d, x)
SELECT * FROM VALUES ('a', 1), ('a', 2), ('b', NULL) AS t(g, x) QUALIFY row_number() OVER (PARTITION BY g ORDER BY x DESC) = 1
SELECT g, x, rank() OVER (ORDER BY x DESC) AS r FROM VALUES ('a', 1), ('a', 2), ('b', NULL) AS t(g, x) QUALIFY r <= 2
-- Time windows
SELECT window.start, window.end, count(*) AS n FROM VALUES (TIMESTAMP '2024-01-01 10:01:00'), (TIMESTAMP '2024-01-01 10:09:59'), (TIMESTAMP '2024-01-01 10:10:00'), (NULL) AS t(ts) GROUP BY window(ts, '10 minutes')
SELECT window(ts, '10 minutes', '5 minutes'), count(*) AS n FROM VALUES (TIMESTAMP '2024-01-01 10:01:00'), (TIMESTAMP '2024-01-01 10:07:00') AS t(ts) GROUP BY window(ts, '10 minutes', '5 minutes')
SELECT window(ts, '1 day', '1 day', '6 hours') AS w FROM VALUES (TIMESTAMP '2024-01-01 05:00:00'), (NULL) AS t(ts)
SELECT session_window.start, session_window.end, count(*) AS n FROM VALUES (1, TIMESTAMP '2024-01-01 10:00:00'), (1, TIMESTAMP '2024-01-01 10:04:00'), (1, TIMESTAMP '2024-01-01 10:20:00') AS t(k, ts) GROUP BY k, session_window(ts, '5 minutes')
