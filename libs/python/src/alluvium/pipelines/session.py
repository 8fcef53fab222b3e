"""The `spark` that a pipeline's files are given."""

import itertools
import re
from typing import Any, NoReturn, Self

from . import text, types
from .column import Column
from .context import current
from .expressions import literal, render
from .frame import DataFrame
from .functions import UserDefinedFunction, refuse_udf
from .problems import AnalysisException, Refusal
from .reader import DataFrameReader
from .steps import Step, slot

_NOTHING: Any = object()
_QUERY = r"\s*(\(|(select|with|from|values|table)\b)"
_TEMPORARY_VIEW = r"\s*create\s+(?:or\s+replace\s+)?temp(?:orary)?\s+view\s+(\S+)\s+as\b(.*)"


def parameter(key: str, default: Any = _NOTHING) -> Any:
    context = current()
    catalog, schema = (context.definition.get(name) for name in ("default_catalog", "default_schema"))
    built_in = {"pipelines.catalog": catalog, "pipelines.schema": schema, "pipelines.target": schema}
    built_in |= {"spark.sql.session.timeZone": "UTC", "spark.sql.ansi.enabled": "false"}
    known = {name: value for name, value in built_in.items() if value} | context.configuration()
    if key in known:
        return known[key]
    if default is not _NOTHING:
        return default
    if context.syntax_only:
        context.has_stand_ins = True
        # The SQL parser knows this for a parameter without a value.
        return "__parameter_" + re.sub(r"\W", "_", key)
    raise AnalysisException(f"the parameter `{key}` has no value", f"pass --set {key}=VALUE")


class RuntimeConfig:
    def get(self, key: str, default: Any = _NOTHING) -> Any:
        return parameter(key, default)

    def set(self, key: str, value: Any) -> None:
        if key.startswith(("fs.", "spark.hadoop.")):
            current().warn(f"`{key}` is not followed; stores take their credentials from the environment")
        current().settings[key] = text.setting(value)

    def unset(self, key: str) -> None:
        current().settings.pop(key, None)

    @property
    def getAll(self) -> dict[str, str]:
        return current().configuration()


class UDFRegistration:
    def __init__(self) -> None:
        self.names: set[str] = set()

    def register(self, name: str, f: Any, returnType: Any = None) -> UserDefinedFunction:
        self.names.add(name.lower())
        return f if isinstance(f, UserDefinedFunction) else UserDefinedFunction(f)

    def check(self, step: Step) -> None:
        for name in sorted(self.names):
            if any(re.search(rf"(?i)\b{re.escape(name)}`?\s*\(", each.sql) for each in step.closure()):
                raise refuse_udf(name)


class Catalog:
    def tableExists(self, tableName: str, dbName: str | None = None) -> bool:
        name = f"{dbName}.{tableName}" if dbName else tableName
        if current().syntax_only:
            return True
        try:
            SPARK.table(name)._typed()
        except AnalysisException:
            return False
        return True

    def setCurrentCatalog(self, catalogName: str) -> None:
        SPARK.sql(f"USE CATALOG {text.name(catalogName)}")

    def setCurrentDatabase(self, dbName: str) -> None:
        SPARK.sql(f"USE SCHEMA {text.name(dbName)}")

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"`spark.catalog.{name}` is not supported")


class Builder:
    def config(self, key: str | None = None, value: Any = None, **named: Any) -> Self:
        for name, given in ({key: value} if key else named.get("map") or {}).items():
            SPARK.conf.set(name, given)
        return self

    def _unchanged(self, *arguments: Any, **named: Any) -> Self:
        return self

    appName = master = enableHiveSupport = remote = _unchanged

    def getOrCreate(self) -> "SparkSession":
        return SPARK


class SparkSession:
    builder = Builder()
    conf = RuntimeConfig()
    catalog = Catalog()
    udf = UDFRegistration()
    version = "4.3.0"

    def __init__(self) -> None:
        self._views: dict[str, DataFrame] = {}

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"`spark.{name}` is not supported")

    @staticmethod
    def getActiveSession() -> "SparkSession":
        return SPARK

    active = getActiveSession

    @property
    def read(self) -> DataFrameReader:
        return DataFrameReader(False, self._views)

    @property
    def readStream(self) -> DataFrameReader:
        return DataFrameReader(True, self._views)

    def table(self, tableName: str) -> DataFrame:
        return self.read.table(tableName)

    def range(self, start: int, end: int | None = None, step: int = 1, numPartitions: int | None = None) -> DataFrame:
        start, end = (0, start) if end is None else (start, end)
        return DataFrame(Step(f"SELECT * FROM range({int(start)}, {int(end)}, {int(step)})"))

    def sql(self, sqlQuery: str, args: dict[str, Any] | list[Any] | None = None, **kwargs: Any) -> Any:
        views, written = dict(self._views), sqlQuery
        if kwargs:
            views |= {f"_given_{key}".lower(): df for key, df in kwargs.items() if isinstance(df, DataFrame)}
            given = {k: f"_given_{k}" if isinstance(v, DataFrame) else render(literal(v)) for k, v in kwargs.items()}
            written = written.format(**given)
        tokens = _bind(text.tokens(written), args)
        sql = "".join(tokens)
        if not re.match(_QUERY, sql, re.IGNORECASE):
            return self._command(sql)
        names = text.mentioned(sql)
        used = {name: view._published()._step for name, view in views.items() if name in names}
        if used:
            ctes = ", ".join(f"{text.quote(name)} AS (SELECT * FROM {slot(n)})" for n, name in enumerate(used))
            sql = f"WITH {ctes} ({sql})"
        words = [token.lower() for token in tokens if not token.isspace()]
        is_stream = any(
            word in ("cloud_files", "read_kafka", "read_kinesis", "read_sqs")
            or (word == "stream" and before in ("from", "join", ",") and after not in ("from", "as", ",", ""))
            for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False)
        )
        return DataFrame(Step(sql, tuple(used.values()), is_stream, frozenset(_tables(words) - used.keys())))

    def _command(self, sql: str) -> None:
        flags = re.IGNORECASE | re.DOTALL
        words = " ".join(sql.split()[:2]).upper()
        if view := re.match(_TEMPORARY_VIEW, sql, flags):
            self.sql(view[2]).createOrReplaceTempView(text.split_name(view[1])[-1])
        elif setting := re.match(r"\s*set\s+(?:time\s+zone\b|([^=\s]+)\s*=)(.*)", sql, flags):
            self.conf.set(setting[1] or "spark.sql.session.timeZone", setting[2].strip().strip("'\""))
        elif words.startswith("USE "):
            current().namespace.append(text.fragment(sql))
        elif re.match(r"\s*create\s+(or\s+replace\s+)?(temp(orary)?\s+)?function\b", sql, flags):
            current().graph.add_sql(sql)
        elif words in ("CREATE SCHEMA", "CREATE DATABASE", "CREATE CATALOG", "CREATE VOLUME"):
            current().warn(f"skipped a {words} statement, which defines nothing in a pipeline")
        else:
            raise Refusal(f"`{words}` in spark.sql()", "a pipeline's Python can only query; use `alluvium sql`")

    def createDataFrame(self, data: Any, schema: Any = None, **ignored: Any) -> DataFrame:
        names = list(schema) if isinstance(schema, list | tuple) else None
        if hasattr(data, "itertuples"):
            names, data = names or list(data.columns), data.itertuples(index=False, name=None)
        data = list(data)
        declared = types.parse(schema) if isinstance(schema, str) else None if names else schema
        if declared is not None and not isinstance(declared, types.StructType):
            declared, data = types.StructType().add("value", declared), [(value,) for value in data]
        if declared is None:
            declared = _inferred(data, names)
        rows = [", ".join(_constant(value, f.dataType) for value, f in _cells(row, declared)) for row in data]
        empty = ", ".join(_constant(None, field.dataType) for field in declared)
        columns = ", ".join(text.quote(field.name) for field in declared)
        values = ", ".join(f"({row})" for row in rows or [empty])
        return DataFrame(Step(f"SELECT * FROM VALUES {values} AS _rows({columns})" + ("" if rows else " WHERE FALSE")))


def _tables(words: list[str]) -> set[str]:
    """The names that stand where a table could."""
    after = (word for before, word in itertools.pairwise(words) if before in ("from", "join", "stream", "table"))
    has_list = [word for index, word in enumerate(words[1:]) if words[index] in (",", "(") and "from" in words[:index]]
    return {name for word in (*after, *has_list) for name in text.mentioned(word)}


def _bind(tokens: list[str], arguments: dict[str, Any] | list[Any] | None) -> list[str]:
    bound: list[str] = []
    positional = iter(arguments if isinstance(arguments, list) else [])
    for token in tokens:
        if token == "?" and isinstance(arguments, list):
            token = render(literal(next(positional)))
        elif isinstance(arguments, dict) and token in arguments and bound[-1:] == [":"] and bound[-2:-1] != [":"]:
            bound.pop()
            token = render(literal(arguments[token]))
        bound.append(token)
    return bound


def _cells(row: Any, schema: Any) -> list[tuple[Any, Any]]:
    values = [row.get(field.name) for field in schema] if isinstance(row, dict) else list(row)
    if len(values) != len(schema):
        raise AnalysisException(f"a row has {len(values)} values, and the schema has {len(schema)} columns")
    return list(zip(values, schema, strict=True))


def _constant(value: Any, data_type: Any) -> str:
    if isinstance(value, Column):
        raise AnalysisException("createDataFrame takes values, and not columns")
    if value is not None and isinstance(data_type, types.StructType):
        fields = (f"{text.string(f.name)}, {_constant(v, f.dataType)}" for v, f in _cells(value, data_type))
        return f"named_struct({', '.join(fields)})"
    if value and isinstance(data_type, types.ArrayType):
        return f"array({', '.join(_constant(element, data_type.elementType) for element in value)})"
    return f"CAST({render(literal(value))} AS {types.ddl(data_type)})"


def _inferred(data: list[Any], names: list[str] | None) -> types.StructType:
    if not data:
        raise AnalysisException("the columns of no rows cannot be inferred", "give createDataFrame a schema")
    if isinstance(data[0], dict):
        keys = list(dict.fromkeys(key for row in data for key in sorted(row)))
        return types.StructType([types.StructField(key, _type([row.get(key) for row in data])) for key in keys])
    own = getattr(data[0], "__fields__", None) or getattr(data[0], "_fields", None)
    own = own or [f"_{index + 1}" for index in range(len(data[0]))]
    columns = zip([*(names or []), *own[len(names or []) :]], zip(*data, strict=True), strict=True)
    return types.StructType([types.StructField(name, _type(list(values))) for name, values in columns])


def _type(values: list[Any]) -> types.DataType:
    values = [value for value in values if value is not None]
    kinds = {type(value).__name__ for value in values}
    simple = {"bool": "boolean", "int": "bigint", "float": "double", "str": "string", "bytes": "binary", "date": "date"}
    simple |= {"datetime": "timestamp", "Timestamp": "timestamp", "Decimal": "decimal(38,18)"}
    if len(kinds) == 1 and min(kinds) in simple:
        return types.parse(simple[min(kinds)])
    if kinds == {"list"}:
        return types.ArrayType(_type([element for value in values for element in value]))
    if kinds == {"dict"}:
        keys, elements = ([part for value in values for part in parts(value)] for parts in (dict.keys, dict.values))
        return types.MapType(_type(keys), _type(elements))
    if kinds and all(isinstance(value, tuple) for value in values):
        return _inferred(values, None)
    found = " and ".join(sorted(kinds)) or "only None"
    raise AnalysisException(f"the type of a column with {found} cannot be inferred", "give createDataFrame a schema")


SPARK = SparkSession()
