FROM VALUES ('order-123-ab'), ('ORDER_9'), ('50% off'), ('a.b@example.com'), ('né 日本 42'), (''), (NULL) AS t(s)
s LIKE 'order%'
s NOT LIKE '%-___-%'
s LIKE '%\_%'
s LIKE '%!%%' ESCAPE '!'
s ILIKE 'order%'
s LIKE ANY ('%off', 'a%')
s LIKE ALL ('o%', '%b')
s RLIKE '\\d{2,}'
s REGEXP '(?i)^order'
regexp_like(s, r'^[\w.]+@\w+\.[a-z]{2,}$')
regexp_extract(s, '(\\d+)')
regexp_extract(s, '([a-z]+)-(\\d+)', 2)
regexp_extract(s, '\\w+', 0)
regexp_extract_all(s, '([a-z]+)', 1)
regexp_replace(s, '[^0-9]', '')
regexp_replace(s, '(\\w+)-(\\d+)', '$2_$1')
regexp_replace(s, '\\s+', '_')
regexp_count(s, '\\d')
regexp_substr(s, '\\d+')
regexp_instr(s, '\\d+')
split(s, '[-_ ]')
split(s, '-', 2)
split(s, '\\.')[1]
FROM
'a\nb' LIKE 'a_b'
'123' RLIKE '^\d+$'
'a' RLIKE '('
regexp_extract('ab', '(a)(x)?', 2)
regexp_extract('ab', '(a)', 2)
regexp_extract('id=42;', '(?<=id=)(\\d+)(?=;)', 1)
regexp_replace('5', '(\\d)', '\\$$1')
regexp_replace('a, b!', '\\p{Punct}', '')
split(',a,,b,,', ',')
split('abc', '')
split('a.b', '.')
split('a|b', '\\|')
-- A group at a fixed distance from both ends of its match, and ones that only look so.
FROM VALUES ('/é/item/42?x=1'), ('/item/'), ('item/7/item/88\r\n'), ('日本item/9語z'), (''), (NULL) AS t(s)
regexp_extract(s, 'item/([0-9]+)', 1)
regexp_extract(s, '(?i)./ITEM/(\\d*)', 1)
regexp_extract(s, '.{2}(item)/(\\d)..', 1)
regexp_extract(s, '.{2}(item)/(\\d)..', 2)
regexp_extract(s, 'm/(\\d+)$', 1)
regexp_extract(s, 'm/(\\d+)\\R', 1)
regexp_extract(s, '(?:/i|本i)(tem|te)(?=/)', 1)
regexp_extract(s, '(?:/|本i)(.+?)/', 1)
regexp_extract(s, '(?=(it))i(tem)', 1)
regexp_extract(s, '((i)te)m', 2)
regexp_extract(s, 'x(=)|m(/)', 2)
regexp_extract(s, '/(\\d)?', 1)
regexp_extract(s, '(/)(\\d+)', 1)
regexp_replace(s, '\\d', '#') || upper(s) || lower(s) || trim(BOTH '/' FROM s) || replace(s, '/', '::')
