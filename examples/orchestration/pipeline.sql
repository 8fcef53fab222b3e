-- Each run computes one day again, and leaves the others as they are. Deploy it with a default for the parameter:
--
--   alluvium sql --server http://127.0.0.1:7410 "CREATE TABLE orders AS SELECT DATE '2026-01-05' AS day, 1200 AS cents"
--   alluvium deploy examples/orchestration/pipeline.sql --name daily --set day=2026-01-05
CREATE STREAMING TABLE revenue (CONSTRAINT positive EXPECT (cents > 0) ON VIOLATION FAIL UPDATE)
FLOW REPLACE WHERE day = DATE '${day}' BY NAME
SELECT day, sum(cents) AS cents FROM orders GROUP BY day;
