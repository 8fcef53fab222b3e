map()
map('a', 1, 'b', 2.5)
map('a', 1, 'a', 2)
map(NULL, 1)
map(1, 'x')[1]
map_from_arrays(array('a', 'b'), array(1, NULL))
map_from_arrays(array('a', 'b'), array(1))
map_from_entries(array(struct('a', 1), struct('b', 2)))
str_to_map('a:1,b:2,c')
str_to_map('a=1&b=', '&', '=')
FROM VALUES (map('b', 2, 'a', 1), 'a'), (map('c', NULL), 'c'), (map('a', 5), NULL), (map(), 'a'), (NULL, 'a') AS t(m, k)
m['a']
m.a
m[k]
element_at(m, k)
try_element_at(m, 'z')
size(m)
map_keys(m)
map_values(m)
map_entries(m)
map_contains_key(m, k)
map_concat(m, map('z', 26))
map('key', k)
