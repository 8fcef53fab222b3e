"""`spark.read` and `spark.readStream`: formats and options become the sources of SQL."""

from typing import Any

from . import text, types, udfs, unions
from .context import current
from .frame import Frame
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
# These only cut the work into parts.
_JDBC_PARTS = ("partitioncolumn", "lowerbound", "upperbound", "numpartitions")

# By the name in lower case: the name as it was written, and the value.
Options = dict[str, tuple[str, str]]


def options_of(given: Any) -> Options:
    """A plan has them in no order."""
    return {key.lower(): (key, given[key]) for key in sorted(given)}


def aliased(frame: Frame, alias: str) -> Frame:
    result = Frame(frame.step, lambda: frame.layout().aliased(alias), frame).in_order_of(frame)
    result.alias = alias.lower()
    return result


def read(relation: Any) -> Frame:
    if relation.HasField("named_table"):
        named = relation.named_table
        return table(named.unparsed_identifier, options_of(named.options), relation.is_streaming)
    source = relation.data_source
    options, kind = options_of(source.options), _OTHER_NAMES.get(source.format, source.format.lower() or "delta")
    schema = types.of_json(source.schema) if source.schema.lstrip().startswith("{") else source.schema
    if kind in current().sources:
        paths = {"path": source.paths[0]} if source.paths else {}
        name = udfs.source(
            kind, dict(options.values()) | paths, types.parse(schema) if schema and isinstance(schema, str) else schema
        )
        return _source(f"{'STREAM ' * relation.is_streaming}{name}()", relation.is_streaming)
    if schema:
        options["schema"] = ("schema", types.columns(schema))
    if kind in ("jdbc", "postgresql", "mysql"):
        return _database(kind, options, [*source.predicates], relation.is_streaming)
    return _load(kind, [*source.paths], options, relation.is_streaming)


def table(name: str, options: Options, streaming: bool) -> Frame:
    context, parts = current(), text.split_name(name.strip())
    if len(parts) == 2 and parts[0].lower() == "delta" and "/" in parts[1]:
        return _load("delta", [parts[1]], options, streaming)
    is_live = context.is_interactive and len(parts) == 2 and parts[0].lower() == "live"
    if view := context.views.get(".".join(parts[is_live:]).lower()):
        return aliased(view, parts[-1])
    if context.is_interactive and (function := context.functions_of_datasets.get(parts[-1].lower())):
        return aliased(function(), parts[-1])
    frame = _delta(text.name(name), parts[-1].lower(), options, streaming)
    if context.may_write:
        frame.typed()
    return frame


def _database(kind: str, options: Options, predicates: list[str], streaming: bool) -> Frame:
    if streaming:
        raise Refusal("a stream from JDBC", "use spark.read, or CREATE MIRROR in a SQL file")
    options = {key: pair for key, pair in options.items() if key not in _JDBC_PARTS}
    if predicates:
        name = options.pop("dbtable")[1]
        options["query"] = ("query", " UNION ALL ".join(f"SELECT * FROM {name} WHERE {each}" for each in predicates))
    # Databricks' formats for one kind of database take a host, which overrides that of a URL.
    options = options if kind == "jdbc" else {"url": ("url", f"jdbc:{kind}://")} | options
    return _source(f"remote_query({_arguments(options)})", False)


def _load(kind: str, paths: list[str], options: Options, streaming: bool) -> Frame:
    if kind in _BROKERS:
        if not streaming:
            raise Refusal(f"reading {kind} as a batch", "use spark.readStream")
        return _source(f"STREAM {_BROKERS[kind]}({_arguments(options)})", True)
    if kind not in ("cloudfiles", "delta", *_FILES):
        formats = ", ".join(["cloudFiles", "delta", "jdbc", *_BROKERS, *_FILES])
        raise Refusal(f"the format `{kind}`", f"use one of {formats}, or a source in Python")
    paths = paths or [options["path"][1]] if paths or "path" in options else []
    if not paths:
        raise AnalysisException("`load` needs a path")
    options = {key: pair for key, pair in options.items() if key != "path"}
    frames = [_path(kind, path, options, streaming) for path in paths]
    context = current()
    if (context.checks_paths or (context.may_write and not streaming)) and not all(frame.typed() for frame in frames):
        raise AnalysisException(f"[PATH_NOT_FOUND] Path does not exist: {paths[0]}")
    return unions.all_by_name(frames)


def _path(kind: str, path: str, options: Options, streaming: bool) -> Frame:
    if kind == "delta":
        return _delta(f"delta.{text.quote(path)}", None, options, streaming, path)
    if kind == "cloudfiles":
        if not streaming:
            raise AnalysisException("cloudFiles is a stream", "use spark.readStream")
        if "cloudfiles.format" not in options:
            raise AnalysisException("cloudFiles needs a format", "add .option('cloudFiles.format', 'json')")
        defaults = {"inferColumnTypes": "false"}
    else:
        # Spark's own readers guess less than `read_files` does.
        defaults = {"format": kind}
        if kind not in ("dms", "debezium"):
            defaults["rescuedDataColumn"] = ""
        if kind == "csv":
            defaults |= {"header": "false", "inferColumnTypes": "false"}
    is_given = {key.removeprefix("cloudfiles.") for key in options}
    options = {key.lower(): (key, value) for key, value in defaults.items() if key.lower() not in is_given} | options
    return _source(f"{'STREAM ' * streaming}read_files({text.string(path)}, {_arguments(options)})", streaming)


def _delta(name: str, table: str | None, options: Options, streaming: bool, path: str = "") -> Frame:
    given = {key: value for key, (_, value) in options.items()}
    options = {key: pair for key, pair in options.items() if key not in ("schema", "mergeschema")}
    if streaming:
        pairs = ", ".join(f"{text.string(key)} = {text.string(value)}" for key, value in options.values())
        return _source(f"STREAM {name}" + (f" WITH ({pairs})" if pairs else ""), True, table)
    used: list[str] = []
    if "true" in (given.get("readchangefeed", "").lower(), given.get("readchangedata", "").lower()):
        used = [
            key for key in ("startingversion", "startingtimestamp", "endingversion", "endingtimestamp") if key in given
        ]
        if not used:
            raise AnalysisException("a change feed needs startingVersion or startingTimestamp")
        arguments = ", ".join(map(text.string, [path or name, *(given[key] for key in used)]))
        name = f"table_changes{'_by_path' * bool(path)}({arguments})"
    elif "versionasof" in given:
        name, used = f"{name} VERSION AS OF {int(given['versionasof'])}", ["versionasof"]
    elif "timestampasof" in given:
        name, used = f"{name} TIMESTAMP AS OF {text.string(given['timestampasof'])}", ["timestampasof"]
    for key in sorted(options.keys() - {*used, "readchangefeed", "readchangedata"}):
        current().warn(f"the option `{options[key][0]}` changes nothing when a table is read whole")
    return _source(name, False, table)


def _arguments(options: Options) -> str:
    return ", ".join(f"{text.quote(key)} => {text.option(value)}" for key, value in options.values())


def _source(relation: str, streaming: bool, table: str | None = None) -> Frame:
    step = Step(
        f"SELECT * FROM {relation}", streaming=streaming, tables=frozenset([table] if table else []), is_source=True
    )
    frame: Frame = Frame(step, lambda: frame.described(table))
    return frame
