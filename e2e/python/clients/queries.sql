-- Each line must give the same rows as in PostgreSQL, or fail where it fails. A line that is not a query is an expression,
-- and is computed for every order. One that starts with `!` is refused here, although PostgreSQL answers it.
-- One that starts with `~` has another answer here, which docs/clients.md tells.

-- Numbers.
quantity / 2
quantity % 3
id / quantity * 2
quantity / 2.0
price / 3
price / quantity
1.0 / 3
quantity::numeric / 7
quantity::float / 4
price * quantity
100.0 * quantity / nullif(id - 1, 0)
quantity / 0
weight / 0
2147483647 + quantity
2 ^ quantity
-2 ^ 2
round(price)
round(price, 1)
round(weight)
round(weight::numeric, 1)
trunc(weight)
trunc(price, 1)
ceil(weight) + floor(price)
ceiling(price)
abs(quantity) + sign(weight)
mod(quantity, 4)
power(quantity, 2) + sqrt(id) + exp(1) + ln(id)
log(id)
log(2, id)
sqrt(quantity)
ln(quantity)
greatest(quantity, id, NULL)
least(quantity, id)
width_bucket(price, 0, 100, 4)
quantity & 3 | 8
1e3 / 7
round(price / 7) / 2
floor(price) / 2
ceil(weight) / 2
round(quantity) / 2
trunc(weight) / 2
length(region) / 2
~ price * price * price * 1.000001
~ weight::numeric * weight::numeric / 3
-- Casts.
price::int
weight::int
CAST(weight AS bigint)
weight::text
1e20::float8::text
(weight * 1e8)::text || (weight / 1e8)::text
price::text
price::numeric(5, 1)
price::numeric(3, 1)
weight::real
paid::int
paid::text
quantity::boolean
'yes'::boolean AND 't'
' 12 '::int
'1.5'::int
customer::int
customer::varchar(2)
day::text
wall::text
placed::text
placed::date
day::timestamp
day::timestamptz
wall::time
'2024-01-01T10:00:00+02'::timestamptz
'2024-01-01 10:00:00+02'::timestamp
'2024-02-30'::date
! '20240229'::date
'\x00ff'::bytea
'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid::text
ARRAY[1, 2]::text
ARRAY[customer, 'a b', '']::text
~ (interval '1 day 2 hours')::text
-- Dates and times.
date_trunc('hour', placed)
date_trunc('day', wall)
date_trunc('week', day)
date_trunc('month', placed)::date
date_trunc('quarter', wall)
date_trunc('year', day)
! date_trunc('decade', wall)
date_trunc('milliseconds', wall)
date_trunc('fortnight', wall)
extract(year FROM day) * 100 + extract(month FROM day)
extract(year FROM day) / 10
extract(quarter FROM placed)
extract(week FROM day)
extract(isoyear FROM day)
extract(dow FROM day)
extract(isodow FROM day)
extract(doy FROM day)
extract(hour FROM placed)
extract(second FROM wall)
extract(epoch FROM placed)
extract(epoch FROM day)
extract(epoch FROM wall - timestamp '2024-01-01')
extract(day FROM wall - timestamp '2024-01-01')
date_part('minute', placed)
date_part('month', day) / 5
day + 1
day - 1
day - date '2024-01-01'
day - '2024-01-01'
day + interval '1 day'
day + interval '1 month'
day - interval '1 year 2 months 3 days'
day + interval '36 hours'
day + interval '1' day
day + quantity * interval '1 day'
day + (quantity || ' days')::interval
! wall + interval '1.5 hours'
! wall + '1 day'
placed - interval '01:30:00'
wall - timestamp '2024-01-01'
wall - timestamp '2024-01-01' > interval '30 days'
date_trunc('week', day + interval '1 day') - interval '1 day'
date_trunc('hour', wall) + interval '5 min' * floor(extract(minute FROM wall) / 5)
! age(day, date '2020-01-15')
date_bin(interval '15 minutes', wall, timestamp '2001-01-01')
make_date(2024, id::int, 1)
! make_interval(days => quantity)
placed AT TIME ZONE 'America/New_York'
wall AT TIME ZONE 'Asia/Kolkata'
wall AT TIME ZONE 'UTC' AT TIME ZONE 'Europe/Paris'
placed AT TIME ZONE '+03:00'
placed AT TIME ZONE 'UTC+3'
timezone('Asia/Tokyo', placed)
to_timestamp(1700000000 + id)
to_timestamp('2024-03-01 13:05:09.000123', 'YYYY-MM-DD HH24:MI:SS.US')
to_date('01 Mar 2024', 'DD Mon YYYY')
to_char(placed, 'YYYY-MM-DD HH24:MI:SS.MS')
to_char(day, 'Mon DD, YYYY')
to_char(day, 'Month|FMMonth|Day|Dy|DY')
to_char(day, 'YYYY-"Q"Q')
to_char(day, 'IYYY-IW D DDD')
to_char(wall, 'HH12:MI AM')
! to_char(price, '999.99')
! to_char(price, 'FM990.00')
! to_char(quantity, '000')
day BETWEEN '2024-01-01' AND '2024-02-29'
placed >= '2024-02-29 12:00:00+01'
day < current_date AND placed < now()
(day - date '2024-01-01') / 7
~ extract(epoch FROM interval '1 month')
! extract(hour FROM interval '90 minutes')
placed + interval '1 day'
placed - interval '23 hours'
placed - timestamptz '2024-03-01'
wall = placed
! date_trunc('day', placed, 'Asia/Tokyo')
day AT TIME ZONE 'Asia/Tokyo'
-- Text.
customer || '-' || quantity
customer || paid
concat(customer, region, quantity)
~ concat(paid, weight)
concat_ws(',', customer, region)
upper(region) || lower(customer)
initcap('mary-ann o''neil ' || customer)
length(customer) + octet_length(customer)
substring(customer FROM 2 FOR 1)
substr(customer, 0, 2)
substr(customer, -1)
substring(region FROM '[aeiou].')
left(region, -1) || right(region, 2)
position('o' IN region) + strpos(region, 'h')
btrim(region, 'nh') || ltrim(region, 'ns') || trim(BOTH 's' FROM region)
lpad(id::text, 3, '0') || rpad(region, 3)
replace(region, 'th', '') || translate(region, 'ao', '4') || reverse(region)
split_part('a,b,c', ',', id::int)
md5(customer)
chr(8364) || ascii(customer)
! format('%s has %s', customer, quantity)
'a\nb' || E'\t' || $$it's$$
customer LIKE 'd\_e\%'
customer ILIKE 'a%'
customer NOT LIKE '_o%'
customer LIKE 'd!_%' ESCAPE '!'
! region SIMILAR TO '(north|east)%'
customer ~ '^[A-Z]'
customer !~* '^a'
customer ~ '^[[:upper:]][[:alpha:]]a$'
region ~ '\ynorth\y'
regexp_replace(region, '[a-o]', '_')
regexp_replace(region, '(.)(.)', '\2\1', 'g')
! regexp_match(region, '(o)(.)')
regexp_split_to_array(region, 'o')
customer < 'a'
id::text || 1 + 2
region LIKE '%\h'
trim(E'\t a ')
quote_literal(customer)
replace(region, '', 'x')
regexp_replace(region, 'O', '$0', 'i')
E'a\nb' ~ 'a.b'
~ placed || ''
-- NULL and truth.
coalesce(region, customer, 'none')
nullif(quantity, 3)
CASE WHEN paid THEN price ELSE 0 END
region IS DISTINCT FROM 'north'
paid IS NOT TRUE
quantity NOT IN (3, NULL)
quantity = '3'
(id, quantity) > (2, 5)
-- Arrays and JSON.
region = ANY (ARRAY['north', 'east'])
quantity = ANY ('{3,7,NULL}')
quantity <> ALL ('{3,7}'::int[])
quantity > ALL (ARRAY[1, 2])
! customer LIKE ANY (ARRAY['A%', 'b%'])
(ARRAY[10, 20, 30])[id]
! (ARRAY[10, 20, 30])[2:3]
ARRAY[id] || ARRAY[1::bigint]
! ARRAY[1, 2] || quantity
! ARRAY[3, 7] @> ARRAY[quantity]
array_length(string_to_array(region, 'o'), 1)
array_to_string(ARRAY[customer, region], '/')
array_position(ARRAY['north', 'south'], region)
array_append(ARRAY[1], quantity)
array_remove(ARRAY[3, 7], quantity)
'{"a": {"b": [1, "x"]}}'::json -> 'a' -> 'b' ->> 1
~ ('{"a": "x"}'::jsonb -> 'a')::text
-- Queries.
TABLE orders ORDER BY id LIMIT 2
SELECT id FROM orders ORDER BY quantity
SELECT id FROM orders ORDER BY quantity DESC LIMIT 2
SELECT customer FROM orders ORDER BY 1 NULLS FIRST OFFSET 1 ROWS FETCH FIRST 3 ROWS ONLY
SELECT "o"."id" AS "Id", "o"."region" "the region" FROM "orders" "o" ORDER BY "Id" LIMIT ALL
SELECT DISTINCT ON (region) region, id FROM orders ORDER BY region, price DESC
SELECT region, count(*), count(DISTINCT customer), sum(quantity), sum(price), min(day) FROM orders GROUP BY 1 ORDER BY 1
SELECT avg(quantity), avg(weight) FROM orders WHERE id < 4
SELECT avg(price) FROM orders WHERE id < 4
SELECT sum(quantity) / count(*) FROM orders
SELECT sum(id) / count(*) FROM orders
SELECT sum(price) / sum(quantity) FROM orders
SELECT count(*) FILTER (WHERE paid), bool_and(paid), bool_or(paid) FROM orders
SELECT stddev(weight), var_pop(quantity), corr(weight, quantity) FROM orders
SELECT string_agg(customer, ', ' ORDER BY id DESC), string_agg(DISTINCT region, '|' ORDER BY region) FROM orders
SELECT array_agg(quantity ORDER BY id), array_agg(DISTINCT region ORDER BY region) FROM orders
SELECT array_agg(id), sum(id), string_agg(region, ',') FROM orders WHERE false
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY price), percentile_disc(0.9) WITHIN GROUP (ORDER BY quantity) FROM orders
SELECT mode() WITHIN GROUP (ORDER BY customer) FROM orders
SELECT count(*), count(region) * 100 / count(*), max(customer), min(placed) FROM orders
SELECT id, sum(id) OVER (ORDER BY id) / 4 FROM orders ORDER BY id
SELECT quantity % 2 AS id, count(*) FROM orders GROUP BY 1 ORDER BY id
SELECT DISTINCT ON (id) id % 2 AS id FROM orders ORDER BY id
SELECT DISTINCT ON (region) region FROM orders GROUP BY region, paid ORDER BY region, count(*) DESC
! SELECT generate_series(1, 2), generate_series(1, 3)
SELECT count(DISTINCT (region, paid)) FROM orders
SELECT (SELECT id FROM orders)
SELECT region, paid, grouping(region), count(*) FROM orders GROUP BY ROLLUP (region, paid) ORDER BY 1, 2, 3, 4
SELECT date_trunc('month', placed) AS month, sum(price) FROM orders GROUP BY month HAVING count(*) > 0 ORDER BY month
SELECT quantity / 5, count(*) FROM orders GROUP BY quantity / 5 ORDER BY quantity / 5
SELECT id, rank() OVER (ORDER BY region), lag(price) OVER (ORDER BY id), sum(price) OVER (ORDER BY day) FROM orders ORDER BY id
SELECT id, row_number() OVER w, ntile(2) OVER w FROM orders WINDOW w AS (ORDER BY quantity DESC) ORDER BY id
SELECT id, sum(quantity) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) FROM orders ORDER BY id
SELECT * FROM generate_series(1, 10, 4)
SELECT n FROM generate_series(3, 1) n
! SELECT generate_series(5, 1, 2)
~ SELECT d FROM generate_series(timestamp '2024-01-31', timestamp '2024-05-01', interval '1 month') d
SELECT d::date, count(id) FROM generate_series(date '2024-02-28', date '2024-03-01', '1 day') d LEFT JOIN orders ON day = d GROUP BY 1 ORDER BY 1
! SELECT * FROM unnest(ARRAY['a', 'b']) WITH ORDINALITY AS u(letter, place)
SELECT id, part FROM orders, unnest(string_to_array(region, 'o')) part ORDER BY 1, 2
SELECT id, most FROM orders o, LATERAL (SELECT max(price) AS most FROM orders WHERE region = o.region) m ORDER BY id
SELECT id FROM orders o WHERE EXISTS (SELECT 1 FROM orders WHERE customer = o.customer AND id <> o.id) ORDER BY id
SELECT id FROM orders WHERE id = ANY (SELECT quantity FROM orders) ORDER BY id
! SELECT id FROM orders WHERE price > ALL (SELECT price FROM orders WHERE id < 3) ORDER BY id
SELECT region FROM orders EXCEPT SELECT 'east' UNION SELECT 'west' ORDER BY 1
! SELECT column1, column2 FROM (VALUES (1, 'a'), (2, NULL)) v ORDER BY 1
WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 4) SELECT sum(n) FROM up
WITH totals AS MATERIALIZED (SELECT region, sum(price) AS total FROM orders GROUP BY 1) SELECT id, total FROM orders JOIN totals USING (region) ORDER BY id
