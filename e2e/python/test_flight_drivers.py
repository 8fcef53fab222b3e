"""The calls of Flight SQL that Arrow's JDBC driver and BI tools make, besides queries."""

from collections.abc import Iterator

import pyarrow as pa
import pytest
from adbc_driver_flightsql import DatabaseOptions, dbapi
from google.protobuf import any_pb2, empty_pb2, unknown_fields
from pyarrow import flight

from lakes import Lake, query

TOKEN = "the-token-of-a-test-admin"


@pytest.fixture(scope="module")
def address(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    lake = Lake(tmp_path_factory.mktemp("drivers"))
    lake.sql(
        "CREATE TABLE shop.sales.customers (region STRING, id INT, PRIMARY KEY (region, id))",
        "CREATE TABLE shop.sales.orders (id BIGINT PRIMARY KEY, region STRING, buyer INT,"
        " price DECIMAL(9, 2) COMMENT 'net', day DATE,"
        " FOREIGN KEY (region, buyer) REFERENCES customers)",
        "CREATE TABLE plain AS SELECT 1 AS id",
        "CREATE VIEW seen AS SELECT id FROM plain",
    )
    (lake.folder / "tokens").write_text(f"admin {TOKEN}\nworker {TOKEN}-worker\n")
    with lake.serve("catalog", "--tokens", "tokens") as address:
        yield address


def connect(address: str, **options: str) -> dbapi.Connection:
    return dbapi.connect(address, autocommit=True, db_kwargs={"username": "anyone", "password": TOKEN, **options})


def command(name: str, texts: dict[int, str]) -> bytes:
    """A message of Flight SQL whose fields are strings of under 128 bytes."""
    body = b"".join(bytes([number << 3 | 2, len(text)]) + text.encode() for number, text in texts.items())
    return any_pb2.Any(type_url=f"type.googleapis.com/arrow.flight.protocol.sql.{name}", value=body).SerializeToString()


OPTIONS = flight.FlightCallOptions(headers=[(b"authorization", f"Bearer {TOKEN}".encode())])


def listed(address: str, name: str, texts: dict[int, str]) -> pa.Table:
    with flight.connect(address) as client:
        info = client.get_flight_info(flight.FlightDescriptor.for_command(command(name, texts)), OPTIONS)
        return client.do_get(info.endpoints[0].ticket, OPTIONS).read_all()


@pytest.mark.parametrize(
    ("sql", "columns", "parameters"),
    [
        (
            "SELECT id, day FROM shop.sales.orders WHERE price > ? AND day IN (?, ?) LIMIT ?",
            ["id", "day"],
            ["decimal128(9, 2)", "date32[day]", "date32[day]", "int32"],
        ),
        ("SELECT CAST(? AS DOUBLE) AS a, upper(?) AS b", ["a", "b"], ["double", "string"]),
        ("INSERT INTO shop.sales.orders (day, id) VALUES (?, ?)", [], ["date32[day]", "int64"]),
        ("UPDATE shop.sales.orders o SET buyer = ? WHERE o.id BETWEEN ? AND 9", [], ["int32", "int64"]),
        ("SHOW SCHEMAS", ["databaseName"], []),
        ("USE sales", [], []),
    ],
)
def test_a_prepared_statement_has_columns_and_typed_parameters(
    address: str, sql: str, columns: list[str], parameters: list[str]
) -> None:
    action = flight.Action("CreatePreparedStatement", command("ActionCreatePreparedStatementRequest", {1: sql}))
    with flight.connect(address) as client:
        [answer] = client.do_action(action, OPTIONS)
    result = empty_pb2.Empty.FromString(any_pb2.Any.FromString(answer.body.to_pybytes()).value)
    schemas = {
        field.field_number: pa.ipc.read_schema(pa.py_buffer(field.data))
        for field in unknown_fields.UnknownFieldSet(result)
        if field.field_number > 1
    }
    assert schemas.get(2, pa.schema([])).names == columns
    assert [str(kind) for kind in schemas[3].types] == parameters


def test_the_columns_of_a_query_are_told_without_running_it(address: str) -> None:
    with connect(address) as connection, connection.cursor() as cursor:
        assert cursor.adbc_execute_schema("SELECT id, raise_error('ran') AS never FROM seen").names == ["id", "never"]


def test_keys(address: str) -> None:
    primary = listed(address, "CommandGetPrimaryKeys", {1: "shop", 2: "sales", 3: "customers"})
    assert primary.select(["column_name", "key_sequence"]).to_pydict() == {
        "column_name": ["region", "id"],
        "key_sequence": [1, 2],
    }
    for name, texts in [
        ("CommandGetImportedKeys", {3: "orders"}),
        ("CommandGetExportedKeys", {3: "customers"}),
        ("CommandGetCrossReference", {3: "customers", 6: "orders"}),
    ]:
        keys = listed(address, name, texts)
        assert (keys["pk_column_name"].to_pylist(), keys["fk_column_name"].to_pylist()) == (
            ["region", "id"],
            ["region", "buyer"],
        )
    assert listed(address, "CommandGetImportedKeys", {3: "customers"}).num_rows == 0


def test_types_and_facts(address: str) -> None:
    assert {"DECIMAL", "STRING", "TIMESTAMP"} <= set(
        listed(address, "CommandGetXdbcTypeInfo", {})["type_name"].to_pylist()
    )
    assert set(range(500, 577)) <= set(listed(address, "CommandGetSqlInfo", {})["info_name"].to_pylist())


def test_every_table_that_is_listed_can_be_queried_by_that_name(address: str) -> None:
    tables = [tuple(row.values()) for row in listed(address, "CommandGetTables", {}).to_pylist()]
    assert ("spark_catalog", "default", "seen", "VIEW") in tables
    with connect(address) as connection:
        for catalog, schema, name, _ in tables:
            told = connection.adbc_get_table_schema(name, catalog_filter=catalog, db_schema_filter=schema)
            assert query(connection, f"SELECT * FROM `{catalog}`.`{schema}`.`{name}`").column_names == told.names


def test_a_session_is_kept_in_a_cookie_or_given_in_headers(address: str) -> None:
    place = """SELECT current_catalog() || '.' || current_schema() || ' ' || current_timezone() AS at
        FROM (SELECT count(*) FROM orders)"""
    with connect(address, **{DatabaseOptions.WITH_COOKIE_MIDDLEWARE.value: "true"}) as connection:
        query(connection, "USE shop.sales")
        query(connection, "SET TIME ZONE 'Asia/Tokyo'")
        assert query(connection, place)["at"].to_pylist() == ["shop.sales Asia/Tokyo"]
        connection.adbc_current_db_schema = "other"
        assert (connection.adbc_current_catalog, connection.adbc_current_db_schema) == ("shop", "other")
    header = DatabaseOptions.RPC_CALL_HEADER_PREFIX.value
    with connect(address, **{f"{header}catalog": "shop", f"{header}schema": "sales"}) as connection:
        assert query(connection, place)["at"].to_pylist() == ["shop.sales UTC"]
        with pytest.raises(dbapi.Error, match="keeps cookies"):
            query(connection, "USE other")
