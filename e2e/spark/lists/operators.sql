1 + 2 * 3 - 4 % 3
1Y + 1S
1.5F + 1
1.5F * 1.5
'3' + '4'
'10' < '9'
1 = '1.5'
1 = TRUE
NULL = NULL
1 || 2.50 || TRUE
double('NaN') = double('NaN')
double('NaN') > double('Infinity')
coalesce(NULL, 1, 2.5)
coalesce(1, 'a')
coalesce(DATE '2024-01-02', TIMESTAMP '2024-01-01 10:00:00')
CASE WHEN TRUE THEN 1 ELSE DATE '2024-01-01' END
FROM VALUES (7, 2, '7'), (-7, 2, 'x'), (7, -3, '7.5'), (5, 0, ''), (3, 3, NULL), (NULL, 1, '1'), (NULL, NULL, NULL) AS t(a, b, s)
a + b
a * 2L - b
-a
a / b
a % b
a DIV b
a + s
a = s
a != b
a <=> b
a IS DISTINCT FROM b
a BETWEEN b AND 5
a IN (7, 3)
a NOT IN (7, NULL)
s IN (7, 1)
(a & b) | (a ^ ~b)
CASE WHEN a > b THEN 'more' WHEN a < b THEN 'less' END
CASE a WHEN 7 THEN 1 WHEN 5 THEN 2.5 ELSE 0 END
if(a > b, a, s)
coalesce(a, b, -1)
nvl(s, 'none')
ifnull(a, 0L)
nvl2(s, a, b)
nullif(a, b)
nullifzero(b)
zeroifnull(a)
isnull(a)
isnotnull(s)
greatest(a, b, 4)
least(a, b)
decode(a, 7, 'seven', NULL, 'missing', 'other')
decode(b, 2, 'two', 3, 'three')
FROM VALUES (TRUE, TRUE), (TRUE, NULL), (FALSE, NULL), (FALSE, TRUE), (NULL, NULL) AS t(p, q)
p AND q
p OR NOT q
p IS NOT TRUE
p = 'true'
