-- A small shop, from landed files to reports. Try it with examples/shop/run.
--
--   orders/*.json   -> orders_raw    -> orders    -> orders_by_status, revenue_by_country
--   customers/*.csv -> customers_raw -> customers -> revenue_by_country
--
-- The parameter `landing` is the folder that files arrive in: give it with --set landing=DIR.

-- Bronze: what arrived, as it arrived. A streaming table reads each file once; column types are inferred.

CREATE OR REFRESH STREAMING TABLE orders_raw
COMMENT 'Every insert, update and delete in the order database'
AS SELECT * FROM STREAM read_files('${landing}/orders', format => 'json');

CREATE OR REFRESH STREAMING TABLE customers_raw
COMMENT 'Exports of new and changed customers'
AS SELECT * FROM STREAM read_files('${landing}/customers', format => 'csv');

-- Silver: one current row for each key.

-- The rule drops order 106, whose amount is negative. Rules do not apply to deletes, which carry only their key.
CREATE OR REFRESH STREAMING TABLE orders (
  CONSTRAINT positive_amount EXPECT (cents > 0) ON VIOLATION DROP ROW
)
COMMENT 'Each order as it is now';

-- The highest `seq` wins, whatever the order of arrival. In the sample data:
--   a tie:        order 103 is paid and shipped at one `seq`, so the later line wins;
--   a late event: the second drop says that order 101 was paid, but it has already shipped;
--   a delete:     the second drop removes order 104.
APPLY CHANGES INTO orders
FROM STREAM(orders_raw)
KEYS (order_id)
APPLY AS DELETE WHEN op = 'delete'
SEQUENCE BY seq
COLUMNS order_id, customer_id, status, cents
STORED AS SCD TYPE 1;

CREATE OR REFRESH STREAMING TABLE customers
COMMENT 'Each customer as they are now';

APPLY CHANGES INTO customers
FROM STREAM(customers_raw)
KEYS (customer_id)
SEQUENCE BY updated_at
COLUMNS customer_id, name, country
STORED AS SCD TYPE 1;

-- Gold: a materialized view always equals its query. The default policy picks the cheaper way to get there, which
-- for so few rows may be to start again. INCREMENTAL asks it to work from the change.

CREATE OR REFRESH MATERIALIZED VIEW orders_by_status
COMMENT 'Where orders stand'
REFRESH POLICY INCREMENTAL
AS SELECT status, count(*) AS orders, sum(cents) AS cents
FROM orders
GROUP BY status;

-- Either side of the join may change: in the second drop customer 3 moves from BE to NL, with their orders.
CREATE OR REFRESH MATERIALIZED VIEW revenue_by_country
COMMENT 'Orders that have been paid for'
REFRESH POLICY INCREMENTAL
AS SELECT c.country, count(*) AS orders, sum(o.cents) AS cents
FROM orders o
JOIN customers c ON o.customer_id = c.customer_id
WHERE o.status IN ('paid', 'shipped')
GROUP BY c.country;
