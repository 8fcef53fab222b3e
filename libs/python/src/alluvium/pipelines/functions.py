"""`pyspark.sql.functions`: SQLFrame's, except where SQLFrame writes SQL with another meaning.

SQLFrame is written for many engines. It translates date patterns, adds casts, and gives `input_file_name()` as ''.
Those functions are in `_DIRECT`, and become the SQL function of the same name.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NoReturn

import sqlframe.base.functions
from sqlframe.spark import functions as sqlframe_spark
from sqlglot import exp

from . import text, types
from .column import Column, col, flatten, lit, node_of
from .expressions import Node, call, literal, operand, parse, parts_of, template, unaliased
from .problems import AnalysisException, Refusal

NO_PYTHON = "no Python runs on the rows; use pyspark.sql.functions, expr(), or CREATE FUNCTION in a SQL file"

# Each parameter has PySpark's name. A string names a column, unless the parameter starts with `'`.
# A parameter that ends in `?` may be left out, and one that starts with `*` takes the rest.
_DIRECT = {
    "add_months": "start months",
    "approx_count_distinct": "col rsd?",
    "approx_percentile": "col percentage accuracy?",
    "array_agg": "col",
    "array_position": "col 'value",
    "array_prepend": "col 'value",
    "array_remove": "col 'element",
    "array_repeat": "col count",
    "array_size": "col",
    "arrays_overlap": "a1 a2",
    "btrim": "str trim?",
    "ceil": "col scale?",
    "ceiling": "col scale?",
    "coalesce": "*cols",
    "concat": "*cols",
    "concat_ws": "'sep *cols",
    "convert_timezone": "sourceTz? targetTz sourceTs",
    "curdate": "",
    "current_date": "",
    "date_add": "start days",
    "date_diff": "end start",
    "date_format": "date 'format",
    "date_sub": "start days",
    "date_trunc": "'format timestamp",
    "dateadd": "start days",
    "datediff": "end start",
    "day": "col",
    "dayofmonth": "col",
    "dayofweek": "col",
    "dayofyear": "col",
    "decode": "col 'charset",
    "element_at": "col 'extraction",
    "encode": "col 'charset",
    "floor": "col scale?",
    "from_unixtime": "timestamp 'format?",
    "get": "col index",
    "get_json_object": "col 'path",
    "greatest": "*cols",
    "ilike": "str pattern escapeChar?",
    "input_file_name": "",
    "instr": "str 'substr",
    "last_day": "date",
    "least": "*cols",
    "levenshtein": "left right threshold?",
    "like": "str pattern escapeChar?",
    "localtimestamp": "",
    "log10": "col",
    "log2": "col",
    "lpad": "col len 'pad",
    "month": "col",
    "months_between": "date1 date2 roundOff?",
    "percentile": "col percentage frequency?",
    "percentile_approx": "col percentage accuracy?",
    "quarter": "col",
    "regexp_extract": "str 'pattern idx",
    "regexp_extract_all": "str regexp idx?",
    "regexp_like": "str regexp",
    "regexp_replace": "string 'pattern 'replacement position?",
    "rlike": "str regexp",
    "rpad": "col len 'pad",
    "session_user": "",
    "shiftrightunsigned": "col numBits",
    "split": "str 'pattern limit?",
    "substring": "str pos len",
    "timestamp_seconds": "col",
    "to_date": "col 'format?",
    "to_timestamp": "col 'format?",
    "to_timestamp_ltz": "timestamp format?",
    "to_timestamp_ntz": "timestamp format?",
    "to_unix_timestamp": "timestamp format?",
    "trunc": "date 'format",
    "try_element_at": "col extraction",
    "try_to_date": "col 'format?",
    "try_to_timestamp": "col format?",
    "unix_date": "col",
    "unix_micros": "col",
    "unix_millis": "col",
    "unix_seconds": "col",
    "var_samp": "col",
    "weekofyear": "col",
    "year": "col",
    # A parameter that starts with `>` is a Python function of columns.
    "aggregate": "col initialValue >merge >finish?",
    "array_sort": "col >comparator?",
    "exists": "col >f",
    "filter": "col >f",
    "forall": "col >f",
    "map_filter": "col >f",
    "map_zip_with": "col1 col2 >f",
    "reduce": "col initialValue >merge >finish?",
    "transform": "col >f",
    "transform_keys": "col >f",
    "transform_values": "col >f",
    "zip_with": "left right >f",
}

# How many lambdas are being written, so that an inner one does not hide the variables of an outer one.
_lambdas: list[None] = []


def _lambda(function: Callable[..., Column]) -> Node:
    parameters = [p for p in inspect.signature(function).parameters.values() if p.default is p.empty]
    names = [f"_x{len(_lambdas)}_{index}" for index in range(len(parameters))]
    _lambdas.append(None)
    try:
        body = function(*(Column(template(name)) for name in names))
    finally:
        _lambdas.pop()
    if not isinstance(body, Column):
        raise AnalysisException(f"the function must return a column, and it returned {type(body).__name__}")
    return template(f"({', '.join(names)}) -> " if names[1:] else f"{names[0]} -> ", literal(body))


def _direct(name: str, parameters: list[str]) -> Callable[..., Column]:
    keys = [parameter.strip("'>*?") for parameter in parameters]

    def function(*arguments: Any, **named: Any) -> Column:
        has_rest = any(parameter.startswith("*") for parameter in parameters)
        given = dict(zip(keys, arguments, strict=False))
        is_complete = all(
            p[-1] == "?" or p[0] == "*" or k in given | named for p, k in zip(parameters, keys, strict=True)
        )
        if not is_complete or set(named) - (set(keys) - set(given)) or (len(arguments) > len(keys) and not has_rest):
            raise TypeError(f"the arguments do not fit {name}({', '.join(keys)})")
        nodes = []
        for index, (parameter, key) in enumerate(zip(parameters, keys, strict=True)):
            value = (given | named).get(key)
            if parameter.startswith("*"):
                nodes += [node_of(column) for column in flatten(arguments[index:])]
            elif value is not None or not parameter.endswith("?"):
                convert: Any = {"'": literal, ">": _lambda}.get(parameter[0], node_of)
                nodes.append(convert(value))
        return Column(call(name, *nodes))

    function.__name__ = name
    return function


def _borrowed(function: Callable[..., Any]) -> Callable[..., Any]:
    """Without the alias that SQLFrame adds, such as `sum__x__`, a column gets the name that Spark gives it."""

    @functools.wraps(function)
    def wrapper(*arguments: Any, **named: Any) -> Any:
        result = function(*arguments, **named)
        if not isinstance(result, Column):
            return result
        if any(str(node.this).startswith("Column<'") for node in result.expression.find_all(exp.Literal)):
            raise AnalysisException(f"`{function.__name__}` got a column where it takes a constant")
        return Column(unaliased(result.expression))

    return wrapper


def expr(str: str) -> Column:
    return Column(parse(str))


def when(condition: Column, value: Any) -> Column:
    if not isinstance(condition, Column):
        raise AnalysisException("the condition of `when` must be a column", "write SQL inside expr()")
    return Column(exp.Case(ifs=[exp.If(this=literal(condition), true=literal(value))]))


def struct(*cols: Any) -> Column:
    return Column(call("struct", *(col(column).expression for column in flatten(cols))))


def count(col: Any) -> Column:
    node = node_of(col)
    return Column(call("count", template("*") if parts_of(node) == ("*",) else node))


def count_distinct(col: Any, *cols: Any) -> Column:
    rest = [piece for column in cols for piece in (", ", node_of(column))]
    return Column(template("count(DISTINCT ", node_of(col), *rest, ")"))


def log(arg1: Any, arg2: Any = None) -> Column:
    return Column(call("ln", node_of(arg1)) if arg2 is None else call("log", node_of(arg1), node_of(arg2)))


def unix_timestamp(timestamp: Any = None, format: Any = None) -> Column:
    given = [] if timestamp is None else [node_of(timestamp), *([] if format is None else [literal(format)])]
    return Column(call("unix_timestamp", *given))


def bitwise_not(col: Any) -> Column:
    return Column(exp.BitwiseNot(this=operand(node_of(col))))


def _array(borrowed: Callable[..., Column], *cols: Any) -> Column:
    return borrowed(*cols) if flatten(cols) else Column(call("array"))


def _offset(name: str) -> Callable[..., Column]:
    def function(col: Any, offset: int = 1, default: Any = None) -> Column:
        return Column(call(name, node_of(col), literal(offset), literal(default)))

    return function


def _trim(name: str, side: str) -> Callable[..., Column]:
    def function(col: Any, trim: Any = None) -> Column:
        if trim is None:
            return Column(call(name, node_of(col)))
        return Column(template(f"trim({side} ", node_of(trim), " FROM ", node_of(col), ")"))

    return function


def _by_unit(name: str) -> Callable[..., Column]:
    def function(unit: str, first: Any, second: Any) -> Column:
        if not unit.isalpha():
            raise AnalysisException(f"{unit!r} is not a unit of time")
        return Column(call(name, template(unit.upper()), node_of(first), node_of(second)))

    return function


def extract(field: Any, source: Any) -> Column:
    return Column(call("date_part", node_of(field), node_of(source)))


def _options(options: dict[str, Any] | None) -> list[Node]:
    return [literal({key: text.setting(value) for key, value in options.items()})] if options else []


def _reading(name: str) -> Callable[..., Column]:
    def function(col: Any, schema: Any, options: dict[str, Any] | None = None) -> Column:
        written = schema if isinstance(schema, str | Column) else types.columns(schema)
        return Column(call(name, node_of(col), literal(written), *_options(options)))

    return function


def _writing(name: str) -> Callable[..., Column]:
    return lambda col, options=None: Column(call(name, node_of(col), *_options(options)))


def schema_of_json(json: Any, options: dict[str, Any] | None = None) -> Column:
    return Column(call("schema_of_json", literal(json), *_options(options)))


def from_avro(
    data: Any,
    jsonFormatSchema: Any = None,
    options: dict[str, Any] | None = None,
    subject: str | None = None,
    schemaRegistryAddress: str | None = None,
) -> Column:
    registry = {"schemaRegistrySubject": subject, "schemaRegistryAddress": schemaRegistryAddress}
    given = (options or {}) | {key: value for key, value in registry.items() if value}
    return Column(call("from_avro", node_of(data), literal(jsonFormatSchema), *_options(given)))


def call_function(funcName: str, *cols: Any) -> Column:
    return Column(template(text.name(funcName), exp.Tuple(expressions=[node_of(column) for column in cols])))


def broadcast(df: Any) -> Any:
    return df


class UserDefinedFunction:
    """It may be defined, as in a module that several pipelines share. It is refused where it is used."""

    def __init__(self, function: Any) -> None:
        self.func = function

    def asNondeterministic(self) -> "UserDefinedFunction":
        return self

    def __call__(self, *cols: Any, **named: Any) -> NoReturn:
        raise refuse_udf(getattr(self.func, "__name__", "udf"))


def refuse_udf(name: str) -> Refusal:
    return Refusal(f"the Python UDF `{name}`", NO_PYTHON)


def udf(f: Any = None, returnType: Any = None, *rest: Any, **named: Any) -> Any:
    return UserDefinedFunction(f) if callable(f) else UserDefinedFunction


class PandasUDFType:
    SCALAR, SCALAR_ITER, GROUPED_MAP, GROUPED_AGG = 200, 204, 201, 202


def _all() -> dict[str, Any]:
    for module in (sqlframe.base.functions, sqlframe_spark):
        vars(module).update(col=col, lit=lit, when=when)
    found: dict[str, Any] = {
        name: _borrowed(function)
        for name, function in vars(sqlframe.base.functions).items()
        if hasattr(function, "unsupported_engines") and not name.startswith("_")
    }
    found |= {name: _direct(name, parameters.split()) for name, parameters in _DIRECT.items()}
    own = (broadcast, call_function, col, count, count_distinct, expr, extract, lit, log, schema_of_json, struct, when)
    found |= {function.__name__: function for function in (*own, bitwise_not, unix_timestamp)}
    found["bitwiseNOT"] = bitwise_not
    found["array"] = functools.partial(_array, found["array"])
    found |= {name: _offset(name) for name in ("lag", "lead")}
    found |= {name: _reading(name) for name in ("from_json", "from_csv")}
    found |= {name: _writing(name) for name in ("to_json", "to_csv")}
    found |= {name: _trim(name, side) for name, side in (("trim", "BOTH"), ("ltrim", "LEADING"), ("rtrim", "TRAILING"))}
    found |= {"timestamp_add": _by_unit("timestampadd"), "timestamp_diff": _by_unit("timestampdiff")}
    found |= {"column": col, "countDistinct": count_distinct, "approxCountDistinct": found["approx_count_distinct"]}
    found |= dict.fromkeys(("udf", "pandas_udf", "udtf", "arrow_udf"), udf)
    return found | {"Column": Column, "PandasUDFType": PandasUDFType, "UserDefinedFunction": UserDefinedFunction}


FUNCTIONS = _all()
