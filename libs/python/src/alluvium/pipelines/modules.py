"""Puts our `dlt` and `pyspark` where `import` finds them, before any real ones."""

import builtins
import sys
from types import ModuleType
from typing import Any, NoReturn

from . import dlt, functions, types
from .column import Column, Window, WindowSpec
from .context import current
from .dbutils import DBUtils
from .frame import DataFrame
from .grouping import GroupedData
from .problems import AnalysisException, Refusal
from .reader import DataFrameReader
from .session import SPARK, SparkSession


class _Absent:
    """A name that pipelines often import and seldom use."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, *arguments: Any, **named: Any) -> NoReturn:
        raise Refusal(f"`{self._name}`")

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("__") else Refusal(f"`{self._name}`")


def _absent(*names: str) -> dict[str, Any]:
    return {name: _Absent(name) for name in names}


def _display(*arguments: Any, **named: Any) -> None:
    current().warn("a pipeline shows nothing while it is defined; query its tables with `alluvium sql`")


def install() -> None:
    given = {"spark": SPARK, "dbutils": DBUtils(), "display": _display, "displayHTML": _display}
    api = {name: getattr(dlt, name) for name in dlt.__all__}
    data_types = {name: getattr(types, name) for name in types.__all__}
    families = {name: getattr(types, name) for name in ("NumericType", "IntegralType", "FractionalType")}
    errors = {"AnalysisException": AnalysisException, "PySparkException": AnalysisException}
    windows = {"Window": Window, "WindowSpec": WindowSpec}
    frames = {"DataFrame": DataFrame, "GroupedData": GroupedData}
    readers = {"DataFrameReader": DataFrameReader, "DataStreamReader": DataFrameReader}
    sql = {"SparkSession": SparkSession, "Column": Column, "Row": types.Row, **windows, **frames, **readers}
    # `from pyspark.sql.functions import *` brings these along on Databricks, and pipelines have come to rely on it.
    leaked = {"DataFrame": DataFrame} | {name: data_types[name] for name in ("StringType", "StructType", "ArrayType")}
    # As in PySpark, `import *` leaves Python's own `chr`, `random` and `uuid` alone.
    starred = [name for name in functions.FUNCTIONS | leaked if name not in ("chr", "random", "uuid")]
    contents: dict[str, dict[str, Any]] = {
        "dlt": api,
        "pyspark": {"Row": types.Row, "__version__": SPARK.version}
        | _absent("SparkConf", "SparkContext", "StorageLevel"),
        "pyspark.pipelines": api,
        "pyspark.errors": errors,
        "pyspark.dbutils": {"DBUtils": DBUtils},
        "pyspark.sql": sql | _absent("SQLContext"),
        "pyspark.sql.avro": {},
        "pyspark.sql.avro.functions": {"from_avro": functions.from_avro} | _absent("to_avro"),
        "pyspark.sql.column": {"Column": Column},
        "pyspark.sql.dataframe": frames,
        "pyspark.sql.functions": functions.FUNCTIONS | leaked | {"__all__": starred},
        "pyspark.sql.readwriter": readers,
        "pyspark.sql.session": {"SparkSession": SparkSession},
        "pyspark.sql.streaming": readers | _absent("StreamingQuery", "StreamingQueryListener"),
        "pyspark.sql.types": data_types | families | {"_parse_datatype_string": types.parse},
        "pyspark.sql.utils": errors,
        "pyspark.sql.window": windows,
        "delta": _absent("DeltaTable"),
        "delta.tables": _absent("DeltaTable"),
        "databricks": {},
        "databricks.sdk": _absent("WorkspaceClient"),
        "databricks.sdk.runtime": given,
    }
    for name, members in contents.items():
        module = sys.modules[name] = ModuleType(name)
        vars(module).update(members, __path__=[])
        parent, _, last = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], last, module)
    # Modules that the files import see these too, as on Databricks.
    vars(builtins).update(given, sc=_Absent("sc"))
