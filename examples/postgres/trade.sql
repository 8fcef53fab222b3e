-- Two sales and a new price, in PostgreSQL's SQL.
BEGIN;
INSERT INTO sales (product_id, quantity) VALUES (1, 1), (2, 6);
UPDATE products SET in_stock = in_stock - 1 WHERE id = 1;
UPDATE products SET in_stock = in_stock - 6 WHERE id = 2;
COMMIT;

UPDATE products SET price = 7.25 - price WHERE id = 3;
