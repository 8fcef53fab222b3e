-- The bakery's own tables, in PostgreSQL's SQL.
CREATE TABLE products (id int PRIMARY KEY, name text NOT NULL, price numeric(5, 2), in_stock int);
CREATE TABLE sales (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    product_id int REFERENCES products,
    quantity int,
    sold_at timestamptz DEFAULT now()
);
INSERT INTO products VALUES (1, 'rye loaf', 4.20, 100000), (2, 'croissant', 1.80, 100000), (3, 'seed cake', 3.50, 100000);
