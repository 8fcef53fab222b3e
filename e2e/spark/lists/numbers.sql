FROM VALUES (0.5D, 1.45, 7L, 1.5F), (-0.4D, -1.55, -7L, -2.5F), (1e15D, 0.00, 0L, 0F), (double('NaN'), 9.99, 1250L, 0.1F), (NULL, NULL, NULL, NULL) AS t(x, n, i, f)
round(x)
round(x, 20)
bround(x, 1)
round(f)
round(n, 1)
bround(n, 1)
round(i, -2)
bround(i, -2)
round(i, 2)
ceil(x)
ceil(n)
ceil(i)
floor(f)
ceil(n, 1)
floor(i, -1)
ceil(f, 0)
rint(x)
abs(f)
abs(x)
-n
+i
signum(n)
f * 2
f / 2
f + n
i % 2.5
i DIV 2.5
pmod(n, 1)
pmod(f, 2)
try_mod(i, 0)
try_multiply(i, 9223372036854775807)
try_subtract(n, 1)
try_divide(n, i)
log1p(i)
round(log(i), 10)
log10(i)
sqrt(n)
pow(i, -1)
hypot(i, 0)
nanvl(x, n)
isnan(f)
least(x, f)
greatest(x, n, i)
x IN (0.5, double('NaN'))
n IN (1.45, 0)
i BETWEEN -7 AND '7'
f = 0.1
bit_count(i)
bit_get(i, 1)
i >> 1
shiftrightunsigned(i, 60)
i & 3
~i
bin(i)
hex(i)
conv(i, 10, 2)
conv(i, 10, -16)
width_bucket(n, 10, 0, 4)
CAST(f AS DECIMAL(10, 8))
CAST(f AS STRING)
nullif(n, 0)
zeroifnull(n)
FROM
round(NULL)
round(1.5, NULL)
round(123.456, -5)
round(0.1D + 0.2D, 2)
round(1e-320D, 2)
round(4.35D * 100)
round(1234.5F, -1)
exp(1)
e()
log(0)
log(10, 1000)
log10(1000)
pow(0, 0)
factorial(21)
degrees(pi())
round(tan(1) + cot(1) + sec(1) + csc(1) + sinh(1) + cosh(1) + tanh(1) + asinh(1) + acosh(2) + atanh(0.5) + atan(1) + expm1(1), 10)
conv('zz', 36, 10)
conv('12x', 10, 16)
conv('1', 1, 10)
1 << 33
-1 >>> 28
1Y | 2S
5 DIV 2.0
'6' DIV 4
'6' / '4'
'6' % 4
-'6'
NULL + 1
NULL + NULL
NULL / 1
-NULL
1 + TRUE
1e3
1.e1BD
.5
-2147483648
9223372036854775808
try_add(2147483647, 1)
try_cast(300 AS TINYINT)
CAST('3000000000' AS INT)
CAST('1.' AS INT)
CAST('.' AS INT)
CAST('0x1F' AS INT)
CAST('inf' AS DOUBLE)
CAST('1d' AS DOUBLE)
CAST(' 1.5 ' AS DECIMAL(3, 1))
CAST(1e-5D AS STRING)
CAST(123456789.0F AS STRING)
CAST(TRUE AS DOUBLE)
CAST(TRUE AS DECIMAL(3, 1))
CAST(0.1D AS BOOLEAN)
CAST(1 AS BINARY)
CAST(NULL AS ARRAY<INT>)
decimal('1.5')
tinyint('1') + smallint('2')
typeof(1 / 2)
typeof(NULL)
typeof(array(map('a', struct(1))))
rand() BETWEEN 0 AND 1
rand(42)
randn(42)
equal_null(NULL, NULL)
if(1 > 2, 'a', NULL)
if('true', 1, 2)
nvl(NULL, NULL)
coalesce(NULL, 1 / 0, 2)
coalesce(1, raise_error('no'))
assert_true(1 < 2)
assert_true(1 > 2)
CASE WHEN TRUE THEN 1 ELSE raise_error('no') END
decode(1, 1, 10)
decode(3, 1, 10, 2.5)
greatest('a', 'B')
greatest(NULL, NULL)
greatest(1, '2')
NULL IN (1)
1 IN (NULL)
NULL IN (NULL)
NOT NULL
NULL AND FALSE
TRUE > FALSE
'1' = TRUE
'1.0' = 1
'1.5' > 1
'a' < 1
1 = 1.0
2 BETWEEN 1 AND NULL
2 NOT BETWEEN 3 AND 4
(1 > 0) IS TRUE
NULL IS UNKNOWN
!TRUE
