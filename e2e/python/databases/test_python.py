import sys

from package import SOURCE


def test_python_reads_by_jdbc_and_writes_to_a_sink(either):
    shop = either
    shop.environment |= {"ALLUVIUM_PYTHON": sys.executable, "PYTHONPATH": str(SOURCE)}
    shop.db.sql("CREATE TABLE orders (id int PRIMARY KEY)", "INSERT INTO orders VALUES (1), (2), (3)")
    shop.connect("CREATE MIRROR raw FROM CONNECTION shop TABLES (orders)")
    kind, port = shop.server.kind.lower(), shop.server.port
    (shop.folder / "gold.py").write_text(f"""import dlt
url = "jdbc:{kind}://127.0.0.1:{port}/{shop.db.name}"
login = dict(user="etl", password=dbutils.secrets.get("db", "password"))
least = spark.read.format("jdbc").options(url=url, query="SELECT min(id) AS id FROM orders", **login).load().first().id
dlt.table(lambda: spark.read.jdbc(url, "orders", predicates=["id = 1", "id = 3"], properties=login), name="odd")
own = dict(host="127.0.0.1", port={port}, database="{shop.db.name}", dbtable="orders", **login)
dlt.table(lambda: spark.read.format("{kind}").options(**own).load(), name="every")
dlt.create_sink("out", "delta", dict(tableName="later"))
orders = spark.readStream.option("skipChangeCommits", True).table("raw.orders")
dlt.append_flow("out", "sent")(lambda: orders.where(orders.id > least))
""")
    shop.command("run", ".")
    found = [sorted(row["id"] for row in shop.rows(table)) for table in ("odd", "every", "later")]
    assert found == [[1, 3], [1, 2, 3], [2, 3]]
