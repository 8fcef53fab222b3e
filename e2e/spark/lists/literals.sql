-- Numbers
42
-2147483648
2147483648
9223372036854775808
7Y
7S
7L
12.50
0.001
.5
1.5e3
2.5F
2.5D
10BD
-- Strings
''
"double 'quoted'"
'it\'s'
'it''s'
'one' 'two'
'tab\there\nback\\slash'
'\d\%\_'
'caf\u00e9'
r'C:\new\d'
-- Other types
NULL
TRUE
X'4869'
DATE '2024-02-29'
DATE '2023-02-29'
TIMESTAMP '2024-02-29 13:04:05.120'
TIMESTAMP '2024-02-29T13:04:05+02:00'
TIMESTAMP_NTZ '2024-02-29 13:04:05'
