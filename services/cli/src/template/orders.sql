-- Bronze: every file that lands, read once.
CREATE OR REFRESH STREAMING TABLE order_events (
  CONSTRAINT has_id EXPECT (id IS NOT NULL) ON VIOLATION DROP ROW
)
AS SELECT * FROM STREAM read_files('${landing}/orders', format => 'csv');

-- Silver: the latest state of each order.
CREATE OR REFRESH STREAMING TABLE orders;

APPLY CHANGES INTO orders FROM STREAM(order_events)
KEYS (id)
APPLY AS DELETE WHEN op = 'delete'
SEQUENCE BY changed_at
COLUMNS * EXCEPT (op, _rescued_data);

-- Gold: always equal to its query.
CREATE OR REFRESH MATERIALIZED VIEW revenue
AS SELECT country, count(*) AS orders, sum(cents) AS cents FROM orders GROUP BY country;
