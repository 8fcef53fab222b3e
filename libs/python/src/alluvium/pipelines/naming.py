"""The name that Spark gives a computed column, such as `round(price, 0)`."""

import decimal
import math
from collections.abc import Callable
from typing import Any

from pyspark.sql.connect.types import proto_schema_to_pyspark_data_type

from . import columns, literals, plans, types
from .context import current
from .expressions import Node, parse
from .frame import Frame
from .text import SECRET

_UPPER = """acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh cot csc degrees e exp expm1 floor hypot log
    log10 log1p log2 pi power radians regexp regexp_like rlike sec signum sin sinh spark_partition_id sqrt tan tanh"""
_OPERATORS = "+ - * / % < <= > >= <=> & | ^ and or = =="
# These name their own columns.
_GENERATORS = """explode explode_outer inline inline_outer json_tuple posexplode posexplode_outer stack variant_explode
    variant_explode_outer window session_window"""
_IN_UPPER_CASE, _INFIX, _UNNAMED = (frozenset(names.split()) for names in (_UPPER, _OPERATORS, _GENERATORS))
# The name shows only so many arguments.
_SHOWN = dict.fromkeys(("from_csv", "from_json", "from_xml", "to_csv", "to_json", "to_xml"), 1)
_SHOWN |= dict.fromkeys(("schema_of_csv", "schema_of_json", "schema_of_xml", "approx_count_distinct"), 1)
_SHOWN |= dict.fromkeys(("first", "last", "first_value", "last_value", "any_value"), 1)
_SHOWN |= {"nth_value": 2, "try_make_timestamp": 6}
# The name shows the defaults of the arguments that were left out.
_DEFAULTS = {
    "bround": [None, "0"],
    "round": [None, "0"],
    "hll_sketch_agg": [None, "12"],
    "hll_union": [None, None, "false"],
    "hll_union_agg": [None, "false"],
    "hmac": [None, None, "SHA-256"],
    "lag": [None, "1", "NULL"],
    "lead": [None, "1", "NULL"],
    "listagg": [None, "NULL"],
    "string_agg": [None, "NULL"],
    "position": [None, None, "1"],
    "regexp_extract_all": [None, None, "1"],
    "regexp_instr": [None, None, "0"],
    "regexp_replace": [None, None, None, "1"],
    "split": [None, None, "-1"],
    "substr": [None, None, str(2**31 - 1)],
    "to_unix_timestamp": [None, "yyyy-MM-dd HH:mm:ss"],
    "unix_timestamp": [None, "yyyy-MM-dd HH:mm:ss"],
    "substring": [None, None, str(2**31 - 1)],
}
_OTHER_NAMES = {"dateadd": "date_add", "current_database": "current_schema"}
_BY_POSITION = ("row_number", "rank", "dense_rank", "percent_rank", "ntile")


class _UnknownError(Exception):
    """The services name it."""


def label(expression: Any, frame: Frame) -> str | None:
    """None for what has a name already, and for what holds SQL text."""
    kind = expression.WhichOneof("expr_type")
    if kind in ("alias", "unresolved_attribute", "unresolved_star", "expression_string"):
        return None
    if kind == "cast" and (inner := expression.cast.expr).WhichOneof("expr_type") in ("alias", "unresolved_attribute"):
        return str(inner.alias.name[0]) if inner.alias.name else columns.of(inner).parts[-1]
    if kind == "cast" and expression.cast.expr.HasField("cast"):
        inner = label(expression.cast.expr, frame)
        if inner is None or not inner.startswith(("CAST(", "TRY_CAST(")):
            return inner
    try:
        return SECRET.sub("secret", _Names(frame).of(expression))
    except _UnknownError:
        return None


def _double(value: float) -> str:
    """As Java writes it."""
    if not math.isfinite(value):
        return str(value).replace("inf", "Infinity").replace("nan", "NaN")
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return repr(value)
    digits, _, exponent = f"{decimal.Decimal(repr(value)).normalize():E}".partition("E")
    return f"{digits}{'' if '.' in digits else '.0'}E{int(exponent)}"


class _Names:
    """Has a method for each kind of expression that it can name, under its name in the plan."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame

    def of(self, expression: Any) -> str:
        kind = expression.WhichOneof("expr_type")
        name: Callable[[Any], str] | None = getattr(self, kind, None)
        if name is None:
            raise _UnknownError
        return name(getattr(expression, kind))

    def _all(self, expressions: Any) -> str:
        return ", ".join(map(self.of, expressions))

    def _column(self, name: Node) -> str:
        is_plain = len(name.parts) == 1
        return name.parts[0] if is_plain else ".".join(self._frame.layout().find(name, frozenset())[1])

    def literal(self, literal: Any) -> str:
        kind = literal.WhichOneof("literal_type")
        value = getattr(literal, kind)
        match kind:
            case "string" | "integer" | "long" | "short" | "byte":
                return str(value)
            case "boolean":
                return str(value).lower()
            case "null":
                return "NULL"
            case "double" | "float":
                return _double(value)
            case "decimal":
                return str(value.value)
            case "binary":
                return f"X'{value.hex().upper()}'"
            case "date" | "time" | "timestamp":
                return literals.of_plan(literal).replace("+00:00", "")
        raise _UnknownError

    def unresolved_attribute(self, attribute: Any) -> str:
        return self._column(columns.name(attribute.unparsed_identifier))

    def unresolved_star(self, star: Any) -> str:
        if star.unparsed_target or not self._frame.layout().complete:
            raise _UnknownError
        return ", ".join(self._frame.columns())

    def expression_string(self, written: Any) -> str:
        node = parse(written.expression)
        if not node.parts or node.aliases or node.parts[-1] == "*":
            raise _UnknownError
        return self._column(node)

    def alias(self, alias: Any) -> str:
        return f"{self.of(alias.expr)} AS {alias.name[0]}"

    def cast(self, cast: Any) -> str:
        declared = types.parse(cast.type_str) if cast.type_str else proto_schema_to_pyspark_data_type(cast.type)
        function = "TRY_CAST" if cast.eval_mode == cast.EVAL_MODE_TRY else "CAST"
        return f"{function}({self.of(cast.expr)} AS {types.ddl(declared).replace('`', '')})"

    def unresolved_extract_value(self, extract: Any) -> str:
        child, key = self.of(extract.child), self.of(extract.extraction)
        if extract.extraction.literal.HasField("string") and extract.child.HasField("unresolved_attribute"):
            whole = self._frame.typed() and self._frame.type_of(self._frame.resolve(columns.of(extract.child)))
            if whole and whole.typeName() != "map":
                return f"{child}.{key}"
        return f"{child}[{key}]"

    def named_argument_expression(self, argument: Any) -> str:
        return f"{argument.key} => {self.of(argument.value)}"

    def common_inline_user_defined_function(self, function: Any) -> str:
        return f"{function.function_name}({self._all(function.arguments)})"

    def sort_order(self, order: Any) -> str:
        direction = "DESC" if order.direction == order.SORT_DIRECTION_DESCENDING else "ASC"
        nulls = "LAST" if order.null_ordering == order.SORT_NULLS_LAST else "FIRST"
        return f"{self.of(order.child)} {direction} NULLS {nulls}"

    def window(self, window: Any) -> str:
        function, frame = window.window_function.unresolved_function, window.frame_spec
        clauses = [f"PARTITION BY {self._all(window.partition_spec)}"] * bool(window.partition_spec)
        clauses += [f"ORDER BY {', '.join(map(self.sort_order, window.order_spec))}"] * bool(window.order_spec)
        unit, low, high = "ROWS", "UNBOUNDED PRECEDING", "CURRENT ROW"
        if window.HasField("frame_spec"):
            unit = "ROWS" if frame.frame_type == frame.FRAME_TYPE_ROW else "RANGE"
            low, high = _bound(frame.lower, "PRECEDING"), _bound(frame.upper, "FOLLOWING")
        elif function.function_name in ("lag", "lead"):
            distance = function.arguments[1].literal.integer * (-1 if function.function_name == "lag" else 1)
            low = high = f"{distance} FOLLOWING"
        elif not window.order_spec:
            high = "UNBOUNDED FOLLOWING"
        elif function.function_name not in _BY_POSITION:
            unit = "RANGE"
        name = self.of(window.window_function)
        name = name.upper() if function.function_name.endswith("rank") else name
        return f"{name} OVER ({' '.join([*clauses, f'{unit} BETWEEN {low} AND {high}'])})"

    def unresolved_function(self, function: Any) -> str:
        name, given = function.function_name.lower(), list(function.arguments)
        if name in _UNNAMED or name == "uuid":
            raise _UnknownError
        given = given[:-1] if given and given[-1].literal.long == plans.ANY_SEED else given
        shown = [self.of(each) for each in given[: _SHOWN.get(name)]]
        shown += [default for default in _DEFAULTS.get(name, [])[len(shown) :] if default]
        match name, shown:
            case _, [left, right] if name in _INFIX:
                return f"({left} {'=' if name == '==' else name.upper()} {right})"
            case "count", _ if given[0].HasField("unresolved_star") and not function.is_distinct:
                return "count(1)"
            case "ceil" | "floor", [_, _]:
                return f"{name}({', '.join(shown)})"
            case "like", [value, pattern]:
                return f"{value} LIKE {pattern}"
            case "not", [value]:
                return f"(NOT {value})"
            case "~", [value]:
                return f"~{value}"
            case "positive", [value]:
                return f"(+ {value})"
            case "isnull" | "isnotnull", [value]:
                return f"({value} IS {'NOT ' * (name == 'isnotnull')}NULL)"
            case "in", [value, *choices]:
                return f"({value} IN ({', '.join(choices)}))"
            case "when", _:
                branches = "".join(f" WHEN {a} THEN {b}" for a, b in zip(shown[::2], shown[1::2], strict=False))
                return f"CASE{branches}{f' ELSE {shown[-1]}' * (len(shown) % 2)} END"
            case "trim" | "ltrim" | "rtrim", [characters, value]:
                return f"TRIM({columns.SIDES[name]} {characters} FROM {value})"
            case "assert_true", [condition]:
                return f"assert_true({condition}, '{condition}' is not true!)"
            case "instr", [_, _, _]:
                return f"instr({', '.join(shown)}, 1)"
            case "mode", [value, is_lowest]:
                return f"mode() WITHIN GROUP (ORDER BY {value} DESC)" if is_lowest == "true" else f"mode({value})"
        if own := current().functions.get(name):
            return f"{own['label']}({', '.join(shown)})"
        written = name.upper() if name in _IN_UPPER_CASE else _OTHER_NAMES.get(name, name)
        return f"{written}({'DISTINCT ' * function.is_distinct}{', '.join(shown)})"


def _bound(bound: Any, far: str) -> str:
    if not bound.HasField("value"):
        return "CURRENT ROW" if bound.current_row else f"UNBOUNDED {far}"
    return f"{bound.value.literal.integer or bound.value.literal.long} FOLLOWING"
