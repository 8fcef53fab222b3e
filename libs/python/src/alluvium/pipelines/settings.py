"""`spark.conf`."""

import re
from types import SimpleNamespace
from typing import Any

from .context import current
from .problems import AnalysisException

NOTHING: Any = object()

_NEVER = str(2**62)
# Spark's defaults, of what the client or a program may ask for.
_OF_THE_CLIENT = {
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.caseSensitive": "false",
    "spark.sql.mapKeyDedupPolicy": "EXCEPTION",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.execution.pythonUDTF.arrow.enabled": "false",
    "spark.sql.session.localRelationCacheThreshold": _NEVER,
    "spark.sql.session.localRelationSizeLimit": _NEVER,
    "spark.sql.session.localRelationChunkSizeRows": _NEVER,
    "spark.sql.session.localRelationChunkSizeBytes": _NEVER,
    "spark.sql.session.localRelationBatchOfChunksSizeBytes": _NEVER,
    "spark.sql.execution.pandas.convertToArrowArraySafely": "true",
    "spark.sql.execution.pandas.inferPandasDictAsMap": "false",
    "spark.sql.execution.pandas.structHandlingMode": "legacy",
    "spark.sql.execution.arrow.useLargeVarTypes": "false",
    "spark.sql.execution.arrow.pyspark.selfDestruct.enabled": "false",
    "spark.sql.execution.pythonUDF.arrow.enabled": "false",
    "spark.sql.pyspark.inferNestedDictAsStruct.enabled": "false",
    "spark.sql.pyspark.legacy.inferArrayTypeFromFirstElement.enabled": "false",
    "spark.sql.pyspark.legacy.inferMapTypeFromFirstPair.enabled": "false",
    "spark.sql.repl.eagerEval.enabled": "false",
    "spark.sql.repl.eagerEval.maxNumRows": "20",
    "spark.sql.repl.eagerEval.truncate": "20",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}


def parameter(key: str, default: Any = NOTHING) -> Any:
    context = current()
    catalog, schema = (context.definition.get(name) for name in ("default_catalog", "default_schema"))
    built_in = {"pipelines.catalog": catalog, "pipelines.schema": schema, "pipelines.target": schema}
    built_in |= {
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.ansi.enabled": "false",
        "spark.sql.shuffle.partitions": "200",
    }
    known = _OF_THE_CLIENT | {name: value for name, value in built_in.items() if value} | context.configuration()
    if key in known:
        return known[key]
    if default is not NOTHING:
        return default
    if context.syntax_only:
        context.has_stand_ins = True
        # The SQL parser knows this for a parameter without a value.
        return "__parameter_" + re.sub(r"\W", "_", key)
    raise AnalysisException(f"the parameter `{key}` has no value", f"pass --set {key}=VALUE")


def answer(operation: Any) -> Any:
    """What a server says to a `ConfigRequest`."""
    context, pairs = current(), []
    match operation.WhichOneof("op_type"):
        case "set":
            for pair in operation.set.pairs:
                context.set(pair.key, pair.value)
        case "unset":
            for key in operation.unset.keys:
                context.settings.pop(key, None)
            context.follow_time_zone()
        case "get":
            pairs = [(key, parameter(key)) for key in operation.get.keys]
        case "get_option":
            pairs = [(key, parameter(key, None)) for key in operation.get_option.keys]
        case "get_with_default":
            given = operation.get_with_default.pairs
            pairs = [(it.key, parameter(it.key, it.value if it.HasField("value") else None)) for it in given]
        case "get_all":
            pairs = list(context.configuration().items())
        case "is_modifiable":
            pairs = [(key, "true") for key in operation.is_modifiable.keys]
    return SimpleNamespace(pairs=pairs, warnings=[])
