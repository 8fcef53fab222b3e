"""Functions and sources in Python. Each becomes an entry of the definition, which SQL calls by name.

A worker only ever gives one value for each row. So a function that takes a group is given it as an array, and one that
gives many rows gives an array of them.
"""

import re
from typing import Any

from pyspark.sql import types as spark
from pyspark.sql.datasource import CaseInsensitiveDict
from pyspark.util import PythonEvalType

from . import pickling, plans, text, types
from .context import current
from .expressions import Node, call, template
from .problems import AnalysisException, Refusal

# By the client's number for each, the manner in which `worker/calls.py` calls it.
_MANNERS = {
    PythonEvalType.SQL_BATCHED_UDF: "rows",
    PythonEvalType.SQL_ARROW_BATCHED_UDF: "rows",
    PythonEvalType.SQL_SCALAR_PANDAS_UDF: "pandas columns",
    PythonEvalType.SQL_SCALAR_ARROW_UDF: "arrow columns",
    PythonEvalType.SQL_SCALAR_PANDAS_ITER_UDF: "pandas iterator",
    PythonEvalType.SQL_SCALAR_ARROW_ITER_UDF: "arrow iterator",
    PythonEvalType.SQL_GROUPED_AGG_PANDAS_UDF: "pandas aggregate",
    PythonEvalType.SQL_GROUPED_AGG_ARROW_UDF: "arrow aggregate",
    PythonEvalType.SQL_GROUPED_AGG_PANDAS_ITER_UDF: "pandas aggregate iterator",
    PythonEvalType.SQL_GROUPED_AGG_ARROW_ITER_UDF: "arrow aggregate iterator",
    PythonEvalType.SQL_MAP_PANDAS_ITER_UDF: "pandas partition",
    PythonEvalType.SQL_MAP_ARROW_ITER_UDF: "arrow partition",
    PythonEvalType.SQL_GROUPED_MAP_PANDAS_UDF: "pandas group",
    PythonEvalType.SQL_GROUPED_MAP_ARROW_UDF: "arrow group",
    PythonEvalType.SQL_GROUPED_MAP_PANDAS_ITER_UDF: "pandas group iterator",
    PythonEvalType.SQL_GROUPED_MAP_ARROW_ITER_UDF: "arrow group iterator",
    PythonEvalType.SQL_COGROUPED_MAP_PANDAS_UDF: "pandas group",
    PythonEvalType.SQL_COGROUPED_MAP_ARROW_UDF: "arrow group",
}


def _define(label: str, packed: Any, returns: Any, name: str | None = None, **facts: bool) -> str:
    code = pickling.pack(label, packed)
    name = name or f"{re.sub(r'[^a-z0-9]+', '_', label.lower())}__{code.digest[:8]}"
    entry = {"name": name, "label": label, "returns": types.ddl(returns), "code": code.code, "digest": code.digest}
    current().functions[name] = entry | {"secrets": code.secrets, **facts}
    return text.quote(name)


def manner_of(function: Any) -> str:
    if function.python_udf.eval_type not in _MANNERS:
        raise Refusal(f"the kind of function that `{function.function_name}` is", "one that keeps state cannot be run")
    return _MANNERS[function.python_udf.eval_type]


def define(function: Any, keywords: list[str], name: str | None = None, is_deterministic: bool = True) -> str:
    """The name that SQL calls it by. Its last arguments are passed under the `keywords`."""
    manner = manner_of(function)
    code, returns = plans.take(function.python_udf.command)
    if "group" in manner or "partition" in manner:
        returns = spark.ArrayType(returns)
    deterministic = function.deterministic and is_deterministic
    packed = (manner, code, returns.json(), keywords, deterministic)
    return _define(function.function_name, packed, returns, name, deterministic=deterministic)


def collected(values: list[Node], over: Node | None = None) -> Node:
    fields = (part for index, value in enumerate(values) for part in (f"'_{index}'", value))
    return template(call("collect_list", call("named_struct", *fields)), over or "")


def called(function: Any, values: list[Node], keywords: list[str], over: Node | None) -> Node:
    is_aggregate = "aggregate" in manner_of(function)
    if over and not is_aggregate:
        raise AnalysisException(f"`{function.function_name}` is no aggregate, so it takes no window")
    return call(define(function, keywords), *([collected(values, over)] if is_aggregate else values))


def register(function: Any) -> None:
    if "aggregate" in manner_of(function):
        raise Refusal("calling an aggregate in Python from SQL", "pass it to agg()")
    define(function, [], function.function_name.lower())


def source(kind: str, options: dict[str, str], schema: Any) -> str:
    made = current().sources[kind]
    schema = schema or made(CaseInsensitiveDict(options)).schema()
    schema = types.parse(schema) if isinstance(schema, str) else schema
    return _define(kind, ("source", made, schema.json(), options, False), schema, is_source=True)
