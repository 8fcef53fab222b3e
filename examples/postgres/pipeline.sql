-- From a bakery's PostgreSQL database to a gold table.
CREATE CONNECTION bakery TYPE POSTGRESQL
OPTIONS (host '${host}', port '${port}', database 'bakery', user 'baker', password secret('bakery', 'password'));

-- Bronze: a table for each of the database's, kept equal to it.
CREATE MIRROR raw FROM CONNECTION bakery;

-- Silver: every price that a product has had.
CREATE MIRROR history FROM CONNECTION bakery TABLES (products STORED AS SCD TYPE 2);

-- Gold. A sale and the stock that it takes are one transaction, so the view never shows one without the other.
CREATE MATERIALIZED VIEW sales_by_product AS
SELECT name, in_stock, count(sales.id) AS sales, coalesce(sum(sales.quantity), 0) AS sold
FROM raw.products LEFT JOIN raw.sales ON product_id = products.id
GROUP BY name, in_stock;
