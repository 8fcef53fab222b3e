FROM VALUES (TIMESTAMP '2024-01-15 12:00:00'), (TIMESTAMP '2024-07-15 23:30:00'), (TIMESTAMP '2024-03-10 02:30:00'), (TIMESTAMP '2024-11-03 01:30:00'), (NULL) AS t(ts)
to_utc_timestamp(ts, 'America/New_York')
from_utc_timestamp(ts, 'Europe/Berlin')
from_utc_timestamp(ts, '+05:30')
to_utc_timestamp(ts, 'PST')
from_utc_timestamp(ts, 'Nowhere/Land')
convert_timezone('UTC', 'Asia/Tokyo', ts)
SET spark.sql.session.timeZone = America/New_York
-- Instants on both sides of midnight and of the two clock changes
FROM VALUES (TIMESTAMP '2024-01-01 03:00:00Z'), (TIMESTAMP '2024-03-09 17:00:00Z'), (TIMESTAMP '2024-11-03 05:30:00Z'), (TIMESTAMP '2024-11-03 06:30:00Z'), (NULL) AS t(ts)
ts
date(ts)
year(ts)
hour(ts)
unix_timestamp(date_trunc('day', ts))
date_format(ts, 'yyyy-MM-dd HH:mm XXX z')
ts + INTERVAL 1 DAY
ts + INTERVAL 24 HOURS
timestampadd(HOUR, 24, ts)
CAST(ts AS TIMESTAMP_NTZ)
to_utc_timestamp(ts, 'Asia/Tokyo')
to_json(struct(ts))
FROM
current_timezone()
from_unixtime(0)
CAST('2024-03-10 02:30:00' AS TIMESTAMP)
unix_timestamp('2024-11-03 01:30:00')
bigint(timestamp(DATE '2024-07-01'))
to_timestamp('2024-07-01 12:00 +0200', 'yyyy-MM-dd HH:mm Z')
timestampdiff(HOUR, TIMESTAMP '2024-03-10 00:00:00', TIMESTAMP '2024-03-11 00:00:00')
SET spark.sql.session.timeZone = Asia/Kolkata
date_trunc('hour', TIMESTAMP '2024-01-01 20:00:00Z')
SELECT window(ts, '1 day') AS w FROM VALUES (TIMESTAMP '2024-01-01 03:00:00') AS t(ts)
