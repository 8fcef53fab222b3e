//! Random queries. Each gives the columns `j INT, g STRING, v INT`, so any can be the input of any other.

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

/// `$1` and `$2` stand for inputs. Orders are total wherever a tie could show, so each query has one right answer.
pub const SHAPES: &[&str] = &[
    "SELECT j, g, v FROM $1 WHERE v > 2 OR g = 'a'",
    "SELECT v % 4 AS j, upper(g) AS g, j + 1 AS v FROM $1",
    "SELECT j, g, e AS v FROM $1 LATERAL VIEW explode(array(v, j)) x AS e",
    "SELECT e AS j, g, v FROM $1 LATERAL VIEW OUTER explode(CASE WHEN v > 3 THEN array(j, 1) END) x AS e",
    "WITH c AS (SELECT * FROM $1) SELECT a.j, b.g, a.v FROM c a JOIN c b ON a.j = b.v",
    "SELECT * FROM $1 UNION ALL SELECT * FROM $2",
    "SELECT * FROM $1 UNION SELECT * FROM $2",
    "SELECT * FROM $1 EXCEPT ALL SELECT * FROM $2",
    "SELECT DISTINCT j, g, v % 2 AS v FROM $1",
    "SELECT j, g, int(sum(v)) AS v FROM $1 GROUP BY j, g",
    "SELECT int(count(*)) AS j, g, int(avg(v) * 2) AS v FROM $1 GROUP BY g HAVING count(v) > 1",
    "SELECT j, min(g) AS g, max(v) AS v FROM $1 GROUP BY j",
    "SELECT j % 2 AS j, max(g) AS g, int(sum(bigint(v)) FILTER (WHERE g <> 'b')) AS v FROM $1 GROUP BY j % 2",
    "SELECT int(sum(v * 0.5)) AS j, g, int(sum(v * 0.25D) * 4) AS v FROM $1 GROUP BY g",
    "SELECT j, g, int(count(*)) AS v FROM $1 GROUP BY ROLLUP (j, g)",
    "SELECT int(count(v)) AS j, max(g) AS g, min(v) AS v FROM $1",
    "SELECT j, 'a' AS g, int(count(DISTINCT v)) AS v FROM $1 GROUP BY j",
    "SELECT int(count(DISTINCT j)) AS j, g, int(median(v) * 2) AS v FROM $1 GROUP BY g",
    "SELECT int(count(DISTINCT j, v)) AS j, g, int(sum(DISTINCT v) + count(*) + max(j)) AS v FROM $1 GROUP BY g",
    "SELECT int(count(DISTINCT g) FILTER (WHERE v > 2)) AS j, min(g) AS g, int(avg(DISTINCT v * 1D) * 8) AS v FROM $1",
    "SELECT int(var_pop(v) * 97 + 0.01) AS j, g, int(stddev(j) FILTER (WHERE v < 6) * 97 + 0.01) AS v FROM $1 GROUP BY g",
    "SELECT 1 AS j, g, int(floor(covar_samp(j, v) * 97 + covar_pop(v, j) + 0.00001)) AS v FROM $1 GROUP BY g",
    "SELECT max_by(v + 1, v) AS j, min_by(concat(g, v), v) FILTER (WHERE j > 1) AS g, int(count(*)) AS v FROM $1 GROUP BY g",
    "SELECT j, concat_ws('', sort_array(collect_set(g))) AS g, int(count(*)) AS v FROM $1 GROUP BY j",
    "SELECT a.j, b.g, a.v + b.v AS v FROM $1 a JOIN $2 b ON a.j = b.j",
    "SELECT a.j, a.g, b.v FROM $1 a JOIN $2 b ON a.j <=> b.j AND a.g = b.g",
    "SELECT a.j, b.g, c.v FROM $1 a JOIN $2 b ON a.j = b.j JOIN $1 c ON b.v = c.v AND c.g = 'a'",
    "SELECT a.j, b.g, a.v FROM $1 a LEFT JOIN $2 b ON a.j = b.j",
    "SELECT b.j, a.g, b.v FROM $1 a LEFT JOIN $2 b ON a.g = b.g AND a.v < b.v",
    "SELECT b.j, a.g, a.v FROM $1 a RIGHT JOIN $2 b ON a.j = bigint(b.v)",
    "SELECT j, a.g, b.v FROM $1 a FULL JOIN $2 b USING (j)",
    "SELECT a.j, b.g, b.v FROM $1 a FULL JOIN $2 b ON a.v = b.v AND a.g <> b.g",
    "SELECT a.j, b.g, a.v FROM $1 a LEFT JOIN $2 b ON a.v > b.v + 4",
    "SELECT a.j, b.g, b.v FROM $1 a JOIN $2 b ON a.g = b.g AND b.v BETWEEN a.j AND a.j + 1",
    "SELECT * FROM $1 a WHERE EXISTS (SELECT 1 FROM $2 b WHERE a.j = b.j AND b.v > a.v)",
    "SELECT * FROM $1 a WHERE NOT EXISTS (SELECT 1 FROM $2 b WHERE a.j = b.j AND a.g = b.g)",
    "SELECT * FROM $1 WHERE v IN (SELECT j FROM $2)",
    "SELECT * FROM $1 WHERE j NOT IN (SELECT v FROM $2 WHERE g = 'a' AND j < 2)",
    "SELECT * FROM $1 a WHERE v = 1 OR EXISTS (SELECT 1 FROM $2 b WHERE a.j = b.v)",
    "SELECT * FROM $1 WHERE v >= (SELECT avg(v) FROM $2)",
    "SELECT j, (SELECT g FROM $2 GROUP BY g HAVING g = 'a' AND count(*) > 2) AS g, v FROM $1",
    "SELECT j, g, (SELECT int(count(*)) FROM $2 b WHERE a.j = b.j) AS v FROM $1 a",
    "SELECT j, g, int(sum(v) OVER (PARTITION BY j ORDER BY g)) AS v FROM $1",
    "SELECT rank() OVER (PARTITION BY g ORDER BY v) AS j, g, max(v) OVER (PARTITION BY j % 2) AS v FROM $1",
    "SELECT j, g, lag(v) OVER (PARTITION BY g ORDER BY v, j) AS v FROM $1",
    "SELECT * FROM $1 QUALIFY row_number() OVER (PARTITION BY j ORDER BY v DESC, g) <= 2",
    "SELECT j, g, int(rank() OVER w) AS v FROM $1 WINDOW w AS (PARTITION BY g ORDER BY v, j) QUALIFY v < 7 AND rank() OVER w < 4",
    "SELECT * FROM $1 QUALIFY dense_rank() OVER (ORDER BY v DESC) = 1",
    "SELECT * FROM $1 QUALIFY row_number() OVER (PARTITION BY g ORDER BY j, v) = 2",
    "SELECT lead(j, 2) OVER w AS j, g, int(count(j) OVER (w ROWS UNBOUNDED PRECEDING)) AS v FROM $1 WINDOW w AS (PARTITION BY g ORDER BY v, j)",
    "SELECT row_number() OVER w AS j, g, max(j) OVER (w ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING) AS v FROM $1 WINDOW w AS (PARTITION BY g ORDER BY nvl(v, 0), j)",
    "SELECT int(sum(j) OVER (w RANGE 2 PRECEDING)) AS j, min(g) OVER w AS g, rank() OVER w AS v FROM $1 WINDOW w AS (PARTITION BY j % 2 ORDER BY v)",
    "SELECT last(j, true) OVER w AS j, first(g) OVER w AS g, int(sum(v * 0.5D) OVER w * 2) AS v FROM $1 WINDOW w AS (ORDER BY nvl(v, 3), j, g, v)",
    "SELECT * FROM $1 ORDER BY v DESC, j, g LIMIT 5",
    "SELECT * FROM $1 ORDER BY g, v, j LIMIT 4 OFFSET 2",
];

/// A shape whose inputs are tables or, while `depth` lasts, further shapes.
pub fn fill(shape: &str, tables: &[String], depth: usize, random: &mut StdRng) -> String {
    ["$1", "$2"].iter().fold(shape.to_owned(), |query, slot| {
        let input = if depth > 0 && random.random_bool(0.6) {
            fill(SHAPES.choose(random).unwrap(), tables, depth - 1, random)
        } else {
            format!("SELECT j, g, v FROM {}", tables.choose(random).unwrap())
        };
        query.replace(slot, &format!("({input})"))
    })
}
