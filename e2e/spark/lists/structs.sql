struct(1, 'a')
struct(1 AS a, 'x' AS b)
named_struct('a', 1, 'b', named_struct('c', array(1, NULL)))
named_struct('a', 1).missing
(1, 'a') < (1, 'b')
struct(1, NULL) = struct(1, NULL)
array(named_struct('a', 1), named_struct('a', 2.5))
FROM VALUES (1, named_struct('name', 'Ann', 'home', named_struct('zip', 101)), array(named_struct('sku', 'a', 'qty', 2), named_struct('sku', 'b', 'qty', NULL))), (2, named_struct('name', NULL, 'home', NULL), array()), (3, NULL, NULL) AS t(id, p, items)
p
p.name
t.p.HOME.Zip
p['name']
p IS NULL
items.sku
items[0].qty
struct(id, p.name, id + 1)
named_struct('id', id, 'zip', p.home.zip)
coalesce(p.home, named_struct('zip', 0))
(id, p.name) IN ((1, 'Ann'), (4, 'Bo'))
SELECT p.* FROM VALUES (named_struct('a', 1, 'b', 'x')), (NULL) AS t(p)
SELECT struct(*) AS r FROM VALUES (1, 'x'), (2, NULL) AS t(a, b)
SELECT * EXCEPT (p.b) FROM VALUES (1, named_struct('a', 1, 'b', 'x')) AS t(id, p)
