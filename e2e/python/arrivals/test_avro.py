"""Avro files, and values whose schemas change in a registry."""

import io
import json
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import fastavro
import pytest

from arrivals.landing import Landing
from arrivals.mocks import serving
from lakes import Row

MOMENT = datetime(2024, 3, 1, 12, 0, 0, 123_000, UTC)
KEY = UUID("123e4567-e89b-12d3-a456-426614174000")


def record(name: str, /, **fields: object) -> Row:
    members = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "namespace": "shop", "fields": members}


def decimal(precision: int, scale: int) -> Row:
    return {"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale}


def timestamp(unit: str) -> Row:
    return {"type": "long", "logicalType": f"timestamp-{unit}"}


def entry(schema: Row, *references: str) -> Row:
    named = [{"name": f"shop.{name}", "subject": name, "version": 1} for name in references]
    return {"schema": json.dumps(schema), "references": named}


def framed(schema_id: int, schema: Row, value: Row) -> bytes:
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, value)
    return b"\0" + schema_id.to_bytes(4) + out.getvalue()


def decode(lake: Landing, registry: dict[str, Row], values: list[bytes]) -> list[Row]:
    lake.land("landing/values.json", ({"value": f"0x{value.hex()}"} for value in values))
    with serving(lambda path, _: (200, registry[path]) if path in registry else (404, {})) as address:
        options = f"map('schemaRegistryAddress', '{address}', 'schemaRegistrySubject', 'orders')"
        lake.define(f"""
            CREATE STREAMING TABLE t AS SELECT decoded.* FROM (
              SELECT from_avro(unhex(substr(value, 3)), NULL, {options}) AS decoded
              FROM STREAM read_files('landing', format => 'json'))""")
        lake.run()
    return lake.rows()


def test_a_file_with_xz_blocks_is_read(lake: Landing) -> None:
    rows, out = [{"id": n, "price": Decimal(n) / 4, "at": MOMENT} for n in range(50)], io.BytesIO()
    schema = record("Order", id="long", price=decimal(9, 2), at=timestamp("millis"))
    fastavro.writer(out, schema, rows, codec="xz", sync_interval=100)
    lake.load("orders.avro", out.getvalue(), "format => 'avro'")
    assert lake.rows() == rows


@pytest.mark.parametrize(
    ("kinds", "values", "wanted"),
    [
        ([decimal(9, 2), decimal(12, 4)], [Decimal("1.50"), Decimal("-2.0625")], None),
        ([timestamp("millis"), timestamp("micros")], [MOMENT, MOMENT.replace(microsecond=123_456)], None),
        (["int", "long"], [-7, 2**40], None),
        (["string", {"type": "string", "logicalType": "uuid"}], [str(KEY), KEY], [str(KEY)] * 2),
    ],
    ids=["decimal-gains-scale", "millis-to-micros", "int-to-long", "uuid"],
)
def test_old_values_keep_their_meaning(
    lake: Landing, kinds: list[object], values: list[object], wanted: list[object] | None
) -> None:
    schemas = [record("Order", id="int", v=kind) for kind in kinds]
    registry = {f"/schemas/ids/{n}": entry(schema) for n, schema in enumerate(schemas, 1)}
    registry["/subjects/orders/versions/latest"] = entry(schemas[-1])
    messages = [framed(n + 1, schemas[n], {"id": n, "v": value}) for n, value in enumerate(values)]
    assert decode(lake, registry, messages) == [{"id": n, "v": value} for n, value in enumerate(wanted or values)]


def test_references_are_followed(lake: Landing) -> None:
    town = record("Town", name="string")
    order = entry(record("Order", id="int", home="shop.Address", work=["null", "Address"]), "Address")
    registry = {
        "/subjects/Town/versions/1": entry(town),
        "/subjects/Address/versions/1": entry(record("Address", number="int", town="shop.Town"), "Town"),
        "/subjects/orders/versions/latest": order,
        "/schemas/ids/9": order,
    }
    whole = record("Order", id="int", home=record("Address", number="int", town=town), work=["null", "shop.Address"])
    oslo, bern = {"number": 4, "town": {"name": "Oslo"}}, {"number": 5, "town": {"name": "Bern"}}
    rows = [{"id": 1, "home": oslo, "work": bern}, {"id": 2, "home": bern, "work": None}]
    assert decode(lake, registry, [framed(9, whole, row) for row in rows]) == rows
