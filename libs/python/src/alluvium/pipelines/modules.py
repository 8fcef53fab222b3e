"""Makes this process one in which `import dlt`, `pyspark` and `spark` lead to Alluvium."""

import builtins
import functools
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any

import pyspark
import pyspark.sql

from ..jobs import delta, writes
from . import amendments, batches, dlt, plans, relations
from .dbutils import DBUtils
from .session import COMMANDS, CONTEXT, Partial, SparkSession

_OF_STREAMS = ("write_stream_operation_start", "streaming_query_command", "streaming_query_manager_command")


def _of_streams(kind: str, command: Any) -> Any:
    """These bring the server's client with them, which a pipeline has no use for."""
    from ..jobs import streams

    return streams.COMMANDS[kind](command)


@functools.cache
def install() -> Any:
    """Returns the session."""
    # With the whole of PySpark installed, this is what chooses its client.
    os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"
    plans.install(relations.translate)
    amendments.install()
    batches.install()
    COMMANDS.update(writes.COMMANDS | {kind: functools.partial(_of_streams, kind) for kind in _OF_STREAMS})
    spark = SparkSession()
    pyspark.sql.connect.session.SparkSession._set_default_and_active_session(spark)

    def configured(builder: Any) -> Any:
        for key, value in builder._options.items():
            spark.conf.set(key, value)
        return spark

    for builder in (pyspark.sql.SparkSession.Builder, SparkSession.Builder):
        plans.amend(builder, getOrCreate=configured, create=configured)
    given = {"spark": spark, "dbutils": DBUtils(), "display": amendments.display, "displayHTML": amendments.display}
    api = {name: getattr(dlt, name) for name in dlt.__all__}
    tables = {"DeltaTable": delta.DeltaTable, "configure_spark_with_delta_pip": lambda builder, *packages: builder}
    contents: dict[str, dict[str, Any]] = {
        "dlt": api,
        "pyspark.pipelines": api,
        "pyspark.dbutils": {"DBUtils": DBUtils},
        "delta": tables,
        "delta.tables": tables,
    }
    if not importlib.util.find_spec("databricks"):
        contents |= {"databricks": {}, "databricks.sdk": {"WorkspaceClient": Partial("WorkspaceClient")}}
    contents["databricks.sdk.runtime"] = given
    for name, members in contents.items():
        module = sys.modules[name] = ModuleType(name)
        vars(module).update(members, __path__=[])
        parent, _, last = name.rpartition(".")
        if parent in sys.modules:
            setattr(sys.modules[parent], last, module)
    # Pipelines often import these, and seldom use them.
    plans.amend(pyspark, **{name: Partial(name) for name in ("SparkContext", "RDD") if not hasattr(pyspark, name)})
    # Modules that the files import see these too, as on Databricks.
    vars(builtins).update(given, sc=CONTEXT)
    return spark
