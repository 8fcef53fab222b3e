-- One table for each kind of stored state. Later releases run this on the lakes that earlier ones wrote.
CREATE STREAMING TABLE events (CONSTRAINT has_id EXPECT (id IS NOT NULL) ON VIOLATION QUARANTINE)
AS SELECT * FROM STREAM read_files('landing', format => 'json');

CREATE STREAMING TABLE latest;
APPLY CHANGES INTO latest FROM STREAM(events) KEYS (id) APPLY AS DELETE WHEN op = 'D' SEQUENCE BY seq;

CREATE STREAMING TABLE history;
APPLY CHANGES INTO history FROM STREAM(events) KEYS (id) APPLY AS DELETE WHEN op = 'D' SEQUENCE BY seq STORED AS SCD TYPE 2;

CREATE MATERIALIZED VIEW totals REFRESH POLICY INCREMENTAL STRICT
AS SELECT city, count(*) AS n, sum(cents) AS cents, max(cents) AS most FROM latest GROUP BY city;

CREATE STREAMING TABLE pushed (id BIGINT);
