-- The history of a table that AWS DMS replicates. Try it with examples/dms/run.
--
-- DMS writes a folder for each table: LOAD*.csv is the full load, and files named by time hold the changes since.
-- The parameter `landing` stands for the bucket: give it with --set landing=DIR.

-- Bronze. These files have no header, so `schema` names the columns that follow `Op`; the first is the one that
-- DMS adds with TimestampColumnName. Full-load rows have no `Op`, and are given 'I'.
CREATE OR REFRESH STREAMING TABLE subscriptions_raw
COMMENT 'The full load and every change since'
AS SELECT * FROM STREAM read_files(
  '${landing}/billing/subscriptions',
  format => 'dms',
  schema => 'changed_at TIMESTAMP, id INT, tier STRING, seats INT'
);

-- Silver. Type 2 keeps a row for each version, valid from __START_AT until __END_AT, which is NULL for the current one.
CREATE OR REFRESH STREAMING TABLE subscription_history
COMMENT 'Every version of every subscription';

-- In the sample data:
--   subscription 2 changes in the instant of the full load, and a full-load row loses every tie;
--   subscription 3 changes twice in one transaction, and only the outcome becomes a version;
--   subscription 5 is updated to the values that it had, which starts no version;
--   in the second drop, a late change splits a version of subscription 1, and subscription 4 is deleted.
APPLY CHANGES INTO subscription_history
FROM STREAM(subscriptions_raw)
KEYS (id)
APPLY AS DELETE WHEN Op = 'D'
SEQUENCE BY changed_at
COLUMNS id, tier, seats
STORED AS SCD TYPE 2;

-- Gold. INCREMENTAL asks the view to work from the change even where, as here, starting again would be cheap.
CREATE OR REFRESH MATERIALIZED VIEW seats_by_tier
COMMENT 'Current subscriptions'
REFRESH POLICY INCREMENTAL
AS SELECT tier, count(*) AS subscriptions, sum(seats) AS seats
FROM subscription_history
WHERE __END_AT IS NULL
GROUP BY tier;
