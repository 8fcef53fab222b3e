"""The rows of `feed`, as each format and dialect writes them."""

import base64
import csv
import gzip
import io
import json
import lzma
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from xml.sax.saxutils import escape

import cramjam
import fastavro
import openpyxl
import pyarrow as pa
from pyarrow import orc, parquet

from arrivals.feed import widened
from lakes import Row

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The time in archives, so that a seed always gives the same bytes.
ARCHIVED = (2024, 1, 1, 0, 0, 0)


@dataclass(frozen=True)
class Format:
    suffix: str
    options: str
    write: Callable[[list[Row]], bytes]
    nests: bool = True
    letters: str = "aéßЖ語🙂\\"

    def fitted(self, rows: list[Row]) -> list[Row]:
        return [{name: value for name, value in row.items() if self.nests or name != "buyer"} for row in rows]


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return value.isoformat() if isinstance(value, date) else "" if value is None else str(value)


def _csv(rows: list[Row], encoding: str = "utf-8", **dialect: object) -> bytes:
    out = io.StringIO()
    csv.writer(out, **dialect).writerows([list(rows[0]), *(map(_text, row.values()) for row in rows)])
    return out.getvalue().encode(encoding)


def _spark_csv(rows: list[Row]) -> bytes:
    def field(value: object) -> str:
        text = _text(value)
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"' if set(text) & set('",\n') else text

    lines = [list(rows[0]), *(row.values() for row in rows)]
    return "".join(",".join(map(field, line)) + "\n" for line in lines).encode()


def _json(row: Row, **style: object) -> str:
    # The library cannot write a Decimal as a number, but writes integers of any size.
    return json.dumps(row, default=lambda value: int(value) if isinstance(value, Decimal) else _text(value), **style)


def _json_lines(rows: list[Row]) -> bytes:
    return "".join(_json(row, ensure_ascii=False) + "\n" for row in rows).encode()


def _json_array(rows: list[Row]) -> bytes:
    return ("[" + ",\n".join(_json(row, indent=2) for row in rows) + "]").encode()


def _element(name: str, value: object) -> str:
    if isinstance(value, list):
        return "".join(_element(name, item) for item in value)
    if isinstance(value, dict):
        return f"<{name}>{''.join(_element(*member) for member in value.items())}</{name}>\n"
    return f"<{name}/>" if value is None else f"<{name}>{escape(_text(value))}</{name}>"


def _xml(rows: list[Row], encoding: str = "UTF-8") -> bytes:
    text = f'<?xml version="1.0" encoding="{encoding}"?>\n' + _element("rows", {"row": rows})
    return text.encode(encoding, "xmlcharrefreplace")


def workbook(sheets: dict[str, list[list[object]]], hidden: str | None = None) -> bytes:
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, lines in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == hidden else "visible"
        for line in lines:
            sheet.append(line)
    book.save(out)
    return out.getvalue()


def _xlsx(rows: list[Row]) -> bytes:
    def cell(value: object) -> object:
        # Excel has no time zones, and keeps 15 digits of a number.
        if isinstance(value, datetime):
            return value.replace(tzinfo=None)
        return str(value) if isinstance(value, Decimal) else value

    return workbook({"Rows": [list(rows[0]), *([cell(value) for value in row.values()] for row in rows)]})


def _typed(rows: list[Row]) -> pa.Table:
    """Each column has the type of its last value, as after an ALTER TABLE at the source."""
    kinds = {int: pa.int32(), Decimal: pa.decimal128(30, 0), type(None): pa.int16()}

    def column(name: str) -> pa.Array:
        last = rows[-1][name]
        values = [(row if type(row[name]) is type(last) else widened(row))[name] for row in rows]
        return pa.array([row[name] for row in rows] if name == "late" else values, kinds.get(type(last)))

    return pa.table({name: column(name) for name in rows[0]})


def _arrow(write: Callable[[pa.Table, io.BytesIO], None], rows: list[Row]) -> bytes:
    out = io.BytesIO()
    write(_typed(rows), out)
    return out.getvalue()


def _avro_type(name: str, kind: pa.DataType) -> object:
    if pa.types.is_struct(kind):
        fields = [{"name": field.name, "type": ["null", _avro_type(field.name, field.type)]} for field in kind]
        return {"type": "record", "name": name, "fields": fields}
    if pa.types.is_list(kind):
        return {"type": "array", "items": _avro_type(name, kind.value_type)}
    return {
        pa.bool_(): "boolean",
        pa.int16(): "int",
        pa.int32(): "int",
        pa.int64(): "long",
        pa.float64(): "double",
        pa.string(): "string",
        pa.date32(): {"type": "int", "logicalType": "date"},
        pa.timestamp("us", "UTC"): {"type": "long", "logicalType": "timestamp-micros"},
        pa.decimal128(30, 0): {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 0},
    }[kind]


def _avro(rows: list[Row], codec: str = "null") -> bytes:
    table, out = _typed(rows), io.BytesIO()
    schema = _avro_type("row", pa.struct(table.schema))
    fastavro.writer(out, schema, table.to_pylist(), codec=codec, sync_marker=b"sixteen bytes..!")
    return out.getvalue()


def _connect_type(kind: pa.DataType) -> Row:
    if pa.types.is_struct(kind):
        return {"type": "struct", "fields": [{"field": field.name} | _connect_type(field.type) for field in kind]}
    if pa.types.is_list(kind):
        return {"type": "array", "items": _connect_type(kind.value_type)}
    return {
        pa.bool_(): {"type": "boolean"},
        pa.date32(): {"type": "int32", "name": "io.debezium.time.Date"},
        pa.timestamp("us", "UTC"): {"type": "int64", "name": "io.debezium.time.MicroTimestamp"},
        pa.decimal128(30, 0): {
            "type": "bytes",
            "name": "org.apache.kafka.connect.data.Decimal",
            "parameters": {"scale": "0", "connect.decimal.precision": "30"},
        },
    }.get(kind, {"type": str(kind)})


def _connect_value(value: date | Decimal) -> object:
    if isinstance(value, Decimal):
        return base64.b64encode(int(value).to_bytes(13, signed=True)).decode()
    return (value - EPOCH) // timedelta(microseconds=1) if isinstance(value, datetime) else (value - EPOCH.date()).days


def _debezium(rows: list[Row]) -> bytes:
    table = _typed(rows)
    row_type = pa.struct(table.schema)
    envelope = {"before": row_type, "after": row_type, "source": pa.struct({"lsn": pa.int64()}), "op": pa.string()}
    schema = _connect_type(pa.struct(envelope))
    events = ({"before": None, "after": row, "source": {"lsn": row["id"] + 1}, "op": "c"} for row in table.to_pylist())
    lines = (json.dumps({"schema": schema, "payload": event}, default=_connect_value) + "\n" for event in events)
    return "".join(lines).encode()


def zipped(members: dict[str, bytes]) -> bytes:
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name, ARCHIVED), content, zipfile.ZIP_DEFLATED)
    return out.getvalue()


def _packed(inner: Format, suffix: str, pack: Callable[[bytes], bytes]) -> Format:
    return replace(inner, suffix=f"{inner.suffix}.{suffix}", write=lambda rows: bytes(pack(inner.write(rows))))


def _encoded(name: str, letters: str) -> Format:
    return replace(
        CSV, options=f"{CSV.options}, encoding => '{name}'", write=partial(_csv, encoding=name), letters=letters
    )


CSV = Format("csv", "format => 'csv'", _csv, nests=False)
JSON = Format("json", "format => 'json', inferTimestamp => true", _json_lines)
XML = Format("xml", "format => 'xml', rowTag => 'row'", _xml)
AVRO = Format("avro", "format => 'avro'", _avro)

FORMATS = {
    "csv": CSV,
    "csv-semicolon": replace(CSV, write=partial(_csv, delimiter=";", encoding="utf-8-sig")),
    "csv-tab": replace(CSV, write=partial(_csv, delimiter="\t", lineterminator="\n")),
    "csv-backslash": replace(CSV, options=rf"{CSV.options}, escape => '\\'", write=_spark_csv),
    "csv-backslash-unstated": replace(CSV, write=_spark_csv, letters="aé語"),
    "csv-utf-16": replace(CSV, write=partial(_csv, encoding="utf-16")),
    "csv-shift-jis": _encoded("Shift_JIS", "a表ソ語"),
    "csv-windows-1251": _encoded("windows-1251", "aЖяё"),
    "csv-gz": _packed(CSV, "gz", partial(gzip.compress, mtime=0)),
    "csv-xz": _packed(CSV, "xz", lzma.compress),
    "csv-zip": _packed(CSV, "zip", lambda content: zipped({"rows.csv": content})),
    "json-lines": JSON,
    "json-array": replace(JSON, write=_json_array),
    "json-zst": _packed(JSON, "zst", cramjam.zstd.compress),
    "json-lz4": _packed(JSON, "lz4", cramjam.lz4.compress),
    "xml": XML,
    "xml-latin-1": replace(XML, write=partial(_xml, encoding="ISO-8859-1")),
    "xlsx": Format("xlsx", "format => 'excel'", _xlsx, nests=False),
    "parquet": Format("parquet", "format => 'parquet'", partial(_arrow, parquet.write_table)),
    "orc": Format("orc", "format => 'orc'", partial(_arrow, orc.write_table)),
    "avro": AVRO,
    "avro-xz": replace(AVRO, write=partial(_avro, codec="xz")),
    "debezium": Format("json", "format => 'debezium'", _debezium),
}
