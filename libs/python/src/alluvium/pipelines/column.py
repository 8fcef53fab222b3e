"""SQLFrame's `Column`, amended where its answers are not Spark's.

It folds the case of names, leaves out parentheses, reads `0.1` as a decimal and lets `and` pass for `&`. Its functions
make columns of its own class, so the class is changed in place.
"""

import functools
from collections.abc import Iterable
from typing import Any, NoReturn

from sqlframe.base.column import Column
from sqlframe.base.window import Window, WindowSpec
from sqlframe.standalone import StandaloneSession
from sqlglot import exp
from sqlglot.dialects.dialect import Dialect

from . import structs, text, types
from .expressions import Node, aliased, call, literal, operand, parse, parts_of, reference, render, template, unaliased
from .problems import AnalysisException, Refusal

__all__ = ["SQLFRAME", "Column", "Window", "WindowSpec", "col", "flatten", "item_of", "lit", "names_of", "node_of"]

SQLFRAME = StandaloneSession()
SQLFRAME.input_dialect = Dialect.get_or_raise("spark, normalization_strategy=case_sensitive")


def col(col: Any) -> Column:
    """A string is a name, and anything else is a value."""
    return Column(reference(text.split_name(col)) if isinstance(col, str) else col)


def lit(col: Any) -> Column:
    return col if isinstance(col, Column) else Column(literal(col))


def node_of(column: Any) -> Node:
    return unaliased(col(column).expression)


def flatten(arguments: tuple[Any, ...]) -> list[Any]:
    """PySpark takes several arguments, or one list of them."""
    is_list = len(arguments) == 1 and not isinstance(arguments[0], str | bytes | Column)
    return list(arguments[0] if is_list and hasattr(arguments[0], "__iter__") else arguments)


def item_of(value: Any) -> Node:
    if not isinstance(value, str | Column):
        raise AnalysisException(f"expected a column or its name, and got {type(value).__name__}", "a value needs lit()")
    return col(value).expression


def names_of(subset: str | Iterable[str]) -> list[str]:
    return [subset] if isinstance(subset, str) else sorted(subset) if isinstance(subset, set) else list(subset)


def _infix(left: Any, operator: str, *right: str | Node) -> Column:
    node = template(operand(literal(left)), f" {operator}", *right)
    node.meta["loose"] = True
    return Column(node)


def _operator(symbol: str) -> Any:
    return lambda self, other: _infix(self, f"{symbol} ", operand(literal(other)))


def _function(name: str) -> Any:
    return lambda self, *others: Column(call(name, *map(literal, (self, *others))))


class _Amendments:
    expression: Node

    def __init__(self, expression: Any) -> None:
        if isinstance(expression, Column):
            expression = expression.expression
        elif isinstance(expression, str):
            expression = parse(expression)
        self.expression = expression if isinstance(expression, exp.Expr) else literal(expression)

    _lit = staticmethod(lit)
    ensure_col = staticmethod(col)

    def __repr__(self) -> str:
        return f"Column<'{render(self.expression)}'>"

    def __bool__(self) -> NoReturn:
        raise AnalysisException("a column is neither true nor false", "write &, | and ~ for and, or and not")

    def __iter__(self) -> NoReturn:
        raise AnalysisException("a column is not iterable", "import sum, min and max from pyspark.sql.functions")

    def __getattribute__(self, name: str) -> Any:
        # SQLFrame takes whatever has `__iter__` for a list. Without one, a loop over a column would never end.
        if name == "__iter__":
            raise AttributeError(name)
        return object.__getattribute__(self, name)

    def __contains__(self, item: object) -> NoReturn:
        raise AnalysisException("`in` cannot look into a column", "use .contains() or array_contains()")

    def __call__(self, *arguments: object, **named: object) -> NoReturn:
        name = (parts_of(self.expression) or (self.expression.meta.get("field", "?"),))[-1]
        raise Refusal(f"the method `{name}`", "check its spelling, or write this step with spark.sql() or expr()")

    def binary_op(self, klass: Any, other: Any, paren: bool = False) -> Column:
        left, right = literal(self), literal(other)
        # A chain of one connector needs no parentheses, and could be too long to have them.
        is_chain = klass in (exp.And, exp.Or) and type(left) is klass
        return Column(klass(this=left if is_chain else operand(left), expression=operand(right)))

    def inverse_binary_op(self, klass: Any, other: Any, paren: bool = False) -> Column:
        return lit(other).binary_op(klass, self)  # type: ignore[arg-type]

    def __add__(self, other: Any) -> Column:
        left = literal(self)
        return Column(
            exp.Add(this=left if type(left) is exp.Add else operand(left), expression=operand(literal(other)))
        )

    def __rpow__(self, other: Any) -> Column:
        return Column(call("power", literal(other), literal(self)))

    __pow__ = _function("power")
    startswith = _function("startswith")
    endswith = _function("endswith")
    contains = _function("contains")
    isNaN = _function("isnan")
    like = _operator("LIKE")
    ilike = _operator("ILIKE")
    rlike = _operator("RLIKE")
    bitwiseAND = _operator("&")
    bitwiseOR = _operator("|")
    bitwiseXOR = _operator("^")

    def isNull(self) -> Column:
        return _infix(self, "IS NULL")

    def isNotNull(self) -> Column:
        return _infix(self, "IS NOT NULL")

    def between(self, lowerBound: Any, upperBound: Any) -> Column:
        return _infix(self, "BETWEEN ", operand(literal(lowerBound)), " AND ", operand(literal(upperBound)))

    def isin(self, *cols: Any) -> Column:
        # A set has another order in each run, and the SQL must not.
        values = [literal(value) for value in flatten(cols)]
        if len(cols) == 1 and isinstance(cols[0], set | frozenset):
            values.sort(key=render)
        if not values:
            return Column(template("CASE WHEN ", literal(self.isNotNull()), " THEN FALSE END"))
        return _infix(self, "IN ", exp.Tuple(expressions=values))

    def alias(self, *alias: str, metadata: object = None) -> Column:
        return Column(aliased(self.expression, *alias))

    name = alias

    def cast(self, dataType: Any, verb: str = "CAST") -> Column:
        inner = literal(self)
        node = template(f"{verb}(", inner, f" AS {types.ddl(dataType)})")
        node.meta["name"] = (parts_of(inner) or (inner.meta.get("name"),))[-1]
        return Column(node)

    astype = cast

    def try_cast(self, dataType: Any) -> Column:
        return self.cast(dataType, "TRY_CAST")

    def getItem(self, key: Any) -> Column:
        node = template(operand(literal(self)), "[", literal(key), "]")
        node.meta["field"] = key if isinstance(key, str) else "?"
        return Column(node)

    def getField(self, name: Any) -> Column:
        field, owner = self.getItem(name), literal(self)
        if path := (parts_of(owner) or (owner.meta.get("name"),))[-1]:
            field.expression.meta["name"] = f"{path}.{name}"
        return field

    def withField(self, fieldName: str, col: Column) -> Column:
        return Column(structs.edit(literal(self), text.split_name(fieldName), literal(col)))

    def dropFields(self, *fieldNames: str) -> Column:
        paths = map(text.split_name, fieldNames)
        return Column(functools.reduce(lambda node, path: structs.edit(node, path, None), paths, literal(self)))

    def over(self, window: WindowSpec) -> Column:
        if not isinstance(window, WindowSpec):
            raise AnalysisException("`over` takes a window, such as Window.partitionBy()")
        node = window.expression.copy()
        node.set("this", literal(self))
        node.set("partition_by", [unaliased(key) for key in node.args.get("partition_by") or []])
        if order := node.args.get("order"):
            order.set("expressions", [unaliased(key) for key in order.expressions])
        return Column(node)


for _name, _member in vars(_Amendments).items():
    if callable(_member) or isinstance(_member, staticmethod):
        setattr(Column, _name, _member)


def _replacing(method: Any, clause: str) -> Any:
    """SQLFrame adds to a window's keys, where Spark replaces them."""

    def replace(self: WindowSpec, *cols: Any) -> Any:
        bare = WindowSpec(self.expression.copy())
        bare.expression.args.pop(clause, None)
        return method(bare, *flatten(cols))

    return replace


for _name, _clause in (("partitionBy", "partition_by"), ("orderBy", "order")):
    setattr(WindowSpec, _name, _replacing(getattr(WindowSpec, _name), _clause))
