FROM VALUES (CAST(1234.55 AS DECIMAL(10, 2)), CAST(0.125 AS DECIMAL(5, 3)), 3), (CAST(-2.50 AS DECIMAL(10, 2)), CAST(7 AS DECIMAL(5, 3)), -4), (CAST(0.05 AS DECIMAL(10, 2)), CAST(0 AS DECIMAL(5, 3)), 0), (NULL, NULL, NULL) AS t(a, b, i)
a + b
a - b
a * b
a / b
a % b
a DIV b
a + 1
a * 100
a / 3
a * i
a / i
i / a
a + bigint(i)
a * 1.19
i * 100.0 / 7
a * 2D
a + '1.5'
a > b
abs(a)
round(a)
round(a, 1)
round(a, 4)
round(a, -2)
bround(a, 1)
floor(a)
ceil(a)
floor(a, 1)
coalesce(a, 0)
coalesce(a, b)
if(i > 0, a, 0.0D)
greatest(a, b)
CAST(a AS DECIMAL(4, 1))
sum(a)
avg(a)
sum(a * b)
sum(a) / count(*)
sum(a) / sum(b)
round(avg(a), 2)
stddev(a)
-- Results that need more than 38 digits lose scale.
FROM VALUES (CAST(12345.678901234567 AS DECIMAL(38, 18)), CAST(3.3 AS DECIMAL(38, 10))), (CAST(-2 AS DECIMAL(38, 18)), CAST(3 AS DECIMAL(38, 10))), (NULL, NULL) AS t(a, b)
a + b
a * b
a / b
sum(a)
avg(b)
FROM
0.1 + 0.2
2.0 / 3.0
round(9.995, 2)
CAST(0.00000001 AS DECIMAL(12, 10))
99999999999999999999999999999999999999 + 1
