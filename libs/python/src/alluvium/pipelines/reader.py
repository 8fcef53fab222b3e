"""`spark.read` and `spark.readStream`: formats and options become the sources of SQL."""

import functools
from typing import Any, Self

from . import text, types
from .context import current
from .frame import DataFrame
from .problems import AnalysisException, Refusal
from .steps import Step

_BROKERS = {"kafka": "read_kafka", "kinesis": "read_kinesis", "sqs": "read_sqs"}
_FILES = ("avro", "binaryfile", "csv", "debezium", "dms", "excel", "json", "orc", "parquet", "text", "xml")
_OTHER_NAMES = {
    "com.databricks.spark.csv": "csv",
    "com.databricks.spark.xml": "xml",
    "com.databricks.spark.avro": "avro",
    "com.crealytics.spark.excel": "excel",
}


class DataFrameReader:
    def __init__(self, streaming: bool, views: dict[str, DataFrame]) -> None:
        self._streaming, self._views = streaming, views
        self._format = "delta"
        # By the name in lower case: the name as it was written, and the value.
        self._options: dict[str, tuple[str, str]] = {}

    def format(self, source: str) -> Self:
        self._format = _OTHER_NAMES.get(source, source.lower())
        return self

    def option(self, key: str, value: Any) -> Self:
        if value is not None:
            self._options[key.lower()] = (key, text.setting(value))
        return self

    def options(self, *given: dict[str, Any], **named: Any) -> Self:
        for key, value in dict(*given, **named).items():
            self.option(key, value)
        return self

    def schema(self, schema: Any) -> Self:
        return self if schema is None else self.option("schema", types.columns(schema))

    def table(self, tableName: str) -> DataFrame:
        parts = text.split_name(tableName.strip())
        if len(parts) == 1 and parts[0].lower() in self._views:
            return self._views[parts[0].lower()].alias(parts[0])
        if len(parts) == 2 and parts[0].lower() == "delta" and "/" in parts[1]:
            return self.format("delta").load(parts[1])
        return self._delta(text.name(tableName), parts[-1].lower())

    def load(self, path: Any = None, format: str | None = None, schema: Any = None, **options: Any) -> DataFrame:
        self.format(format or self._format).schema(schema).options(**options)
        if self._format in _BROKERS:
            if not self._streaming:
                raise Refusal(f"reading {self._format} as a batch", "use spark.readStream")
            return _source(f"STREAM {_BROKERS[self._format]}({_arguments(self._options)})", True)
        if self._format in ("jdbc", "postgresql", "mysql"):
            if self._streaming:
                raise Refusal("a stream from JDBC", "use spark.read, or CREATE MIRROR in a SQL file")
            return _source(f"remote_query({_arguments(_with_url(self._format, self._options))})", False)
        if self._format not in ("cloudfiles", "delta", *_FILES):
            formats = ", ".join(["cloudFiles", "delta", "jdbc", *_BROKERS, *_FILES])
            raise Refusal(f"the format `{self._format}`", f"use one of {formats}")
        given = self._options.pop("path", (None, None))[1]
        paths = path if isinstance(path, list) else [path or given]
        if not paths or None in paths:
            raise AnalysisException("`load` needs a path")
        frames = [self._path(str(each)) for each in paths]
        if current().checks_paths and not all(frame._typed() for frame in frames):
            raise AnalysisException(f"[PATH_NOT_FOUND] Path does not exist: {paths[0]}")
        return functools.reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), frames)

    def _path(self, path: str) -> DataFrame:
        if self._format == "delta":
            return self._delta(f"delta.{text.quote(path)}", None)
        options = dict(self._options)
        if self._format == "cloudfiles":
            if not self._streaming:
                raise AnalysisException("cloudFiles is a stream", "use spark.readStream")
            if "cloudfiles.format" not in options:
                raise AnalysisException("cloudFiles needs a format", "add .option('cloudFiles.format', 'json')")
            defaults = {"inferColumnTypes": "false"}
        else:
            # Spark's own readers guess less than `read_files` does.
            defaults = {"format": self._format}
            if self._format not in ("dms", "debezium"):
                defaults["rescuedDataColumn"] = ""
            if self._format == "csv":
                defaults |= {"header": "false", "inferColumnTypes": "false"}
        is_given = {key.removeprefix("cloudfiles.") for key in options}
        options = {
            key.lower(): (key, value) for key, value in defaults.items() if key.lower() not in is_given
        } | options
        call = "STREAM read_files" if self._streaming else "read_files"
        return _source(f"{call}({text.string(path)}, {_arguments(options)})", self._streaming)

    def _delta(self, name: str, table: str | None) -> DataFrame:
        given = {key: value for key, (_, value) in self._options.items()}
        options = {key: pair for key, pair in self._options.items() if key not in ("schema", "mergeschema")}
        if self._streaming:
            pairs = ", ".join(f"{text.string(key)} = {text.string(value)}" for key, value in options.values())
            return _source(f"STREAM {name}" + (f" WITH ({pairs})" if pairs else ""), True, table)
        used: list[str] = []
        if "true" in (given.get("readchangefeed", "").lower(), given.get("readchangedata", "").lower()):
            used = [
                key
                for key in ("startingversion", "startingtimestamp", "endingversion", "endingtimestamp")
                if key in given
            ]
            bounds = ", ".join(text.string(given[key]) for key in used)
            if not used or not table:
                raise AnalysisException("a change feed needs a table's name, and startingVersion or startingTimestamp")
            name = f"table_changes({text.string(name)}, {bounds})"
        elif "versionasof" in given:
            name, used = f"{name} VERSION AS OF {int(given['versionasof'])}", ["versionasof"]
        elif "timestampasof" in given:
            name, used = f"{name} TIMESTAMP AS OF {text.string(given['timestampasof'])}", ["timestampasof"]
        for key in sorted(options.keys() - {*used, "readchangefeed", "readchangedata"}):
            current().warn(f"the option `{options[key][0]}` changes nothing when a table is read whole")
        return _source(name, False, table)

    def csv(self, path: Any, schema: Any = None, **options: Any) -> DataFrame:
        return self.load(path, "csv", schema, **options)

    def json(self, path: Any, schema: Any = None, **options: Any) -> DataFrame:
        return self.load(path, "json", schema, **options)

    def xml(self, path: Any, rowTag: str | None = None, schema: Any = None, **options: Any) -> DataFrame:
        return self.load(path, "xml", schema, rowTag=rowTag, **options)

    def parquet(self, *paths: str, **options: Any) -> DataFrame:
        return self.load(list(paths), "parquet", **options)

    def text(self, paths: Any, wholetext: bool | None = None, **options: Any) -> DataFrame:
        return self.load(paths, "text", wholeText=wholetext, **options)

    def orc(self, path: Any, **options: Any) -> DataFrame:
        return self.load(path, "orc")

    def jdbc(
        self,
        url: str,
        table: str,
        column: str | None = None,
        lowerBound: Any = None,
        upperBound: Any = None,
        numPartitions: int | None = None,
        predicates: list[str] | None = None,
        properties: dict[str, str] | None = None,
    ) -> DataFrame:
        """The arguments between `table` and `predicates` only cut the work into parts."""
        self.format("jdbc").options(properties or {}, url=url)
        if not predicates:
            return self.load(dbtable=table)
        return self.load(query=" UNION ALL ".join(f"SELECT * FROM {table} WHERE {each}" for each in predicates))


def _with_url(kind: str, options: dict[str, tuple[str, str]]) -> dict[str, tuple[str, str]]:
    """Databricks' formats for one kind of database take a host, which overrides that of a URL."""
    return options if kind == "jdbc" else {"url": ("url", f"jdbc:{kind}://")} | options


def _arguments(options: dict[str, tuple[str, str]]) -> str:
    return ", ".join(f"{text.quote(key)} => {text.option(value)}" for key, value in options.values())


def _source(relation: str, streaming: bool, table: str | None = None) -> DataFrame:
    tables = frozenset([table] if table else [])
    step = Step(f"SELECT * FROM {relation}", (), streaming, tables, is_source=True)
    frame: DataFrame = DataFrame(step, lambda: frame._described(table))
    return frame
