"""Spark Connect's expressions as SQL."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pyspark.sql.connect.proto import Expression, SubqueryExpression
from pyspark.sql.connect.types import proto_schema_to_pyspark_data_type

from . import literals, plans, settings, structs, subqueries, text, types, udfs
from .expressions import Node, aliased, call, infix, listed, operand, parse, template, unaliased
from .problems import AnalysisException, Refusal

_OPERATORS = "+ - * / % < <= > >= != & | ^ and or like ilike rlike"
_INFIX = {name: name.upper() for name in _OPERATORS.split()}
_INFIX |= {"==": "=", "=": "=", "<=>": "IS NOT DISTINCT FROM"}
SIDES = {"trim": "BOTH", "ltrim": "LEADING", "rtrim": "TRAILING"}
_AS_WORDS = {"timestampadd": 0, "timestampdiff": 0, "collate": 1}
# The client fills these last arguments in, each at its place. SQL has the same defaults.
_DEFAULTS = {"split": (2, "(-1)"), "months_between": (2, "TRUE"), "locate": (2, "1"), "sort_array": (1, "TRUE")}
_DEFAULTS |= {"percentile": (2, "1")}
_DEFAULTS |= dict.fromkeys(("percentile_approx", "approx_percentile"), (2, "10000"))
_DEFAULTS |= dict.fromkeys(("unix_timestamp", "from_unixtime"), (1, "'yyyy-MM-dd HH:mm:ss'"))
_WITH_SCHEMA = ("from_json", "from_csv", "from_xml")


def of(expression: Any) -> Node:
    return _Reader().node(expression)


def of_column(column: Any) -> Node:
    return of(column.to_plan(plans.client()))


def sort_key(order: Any) -> Node:
    return _Reader().sort_order(order)


def name(written: str) -> Node:
    return Node(parts=text.split_name(written))


def _constant(expression: Any, kind: str) -> Any:
    return getattr(expression.literal, kind) if expression.literal.HasField(kind) else None


def _constant_text(expression: Any) -> str | None:
    return literals.of_plan(expression.literal) if expression.HasField("literal") else None


class _Reader:
    """Has a method for each kind of expression, under its name in the plan."""

    def __init__(self) -> None:
        # The client numbers the parameters of lambdas through the whole program, and the SQL must not depend on that.
        self._parameters: dict[str, str] = {}

    def node(self, expression: Any) -> Node:
        kind = expression.WhichOneof("expr_type")
        read: Callable[[Any], Node] | None = getattr(self, kind, None)
        if read is None:
            raise Refusal(f"the expression `{kind}`")
        return read(getattr(expression, kind))

    def value(self, expression: Any) -> Node:
        return unaliased(self.node(expression))

    def literal(self, literal: Any) -> Node:
        return template(literals.of_plan(literal))

    def unresolved_attribute(self, attribute: Any) -> Node:
        origin = plans.origin(attribute.plan_id) if attribute.HasField("plan_id") else None
        return replace(name(attribute.unparsed_identifier), origin=None if attribute.is_metadata_column else origin)

    def unresolved_star(self, star: Any) -> Node:
        parts = text.split_name(star.unparsed_target or "*")
        return Node(parts=parts, origin=plans.origin(star.plan_id) if star.HasField("plan_id") else None)

    def unresolved_regex(self, regex: Any) -> Node:
        quoted = re.fullmatch(r"`(.+)`", regex.col_name)
        return Node(pattern=quoted[1]) if quoted else name(regex.col_name)

    def expression_string(self, written: Any) -> Node:
        return parse(written.expression)

    def alias(self, alias: Any) -> Node:
        return replace(aliased(self.node(alias.expr), *alias.name), metadata=alias.metadata)

    def cast(self, cast: Any) -> Node:
        declared = types.parse(cast.type_str) if cast.type_str else proto_schema_to_pyspark_data_type(cast.type)
        function = "TRY_CAST" if cast.eval_mode == Expression.Cast.EVAL_MODE_TRY else "CAST"
        return template(f"{function}(", self.value(cast.expr), f" AS {types.ddl(declared)})")

    def sort_order(self, order: Any) -> Node:
        is_descending = order.direction == order.SORT_DIRECTION_DESCENDING
        is_last = order.null_ordering == order.SORT_NULLS_LAST
        nulls = "" if is_last == is_descending else " NULLS LAST" if is_last else " NULLS FIRST"
        key = self.value(order.child)
        # In SQL a bare number would stand for a position.
        key = template(key, " + 0") if _constant(order.child, "integer") is not None else key
        return template(key, " DESC" * is_descending + nulls)

    def unresolved_extract_value(self, extract: Any) -> Node:
        return template(operand(self.value(extract.child)), "[", self.value(extract.extraction), "]")

    def update_fields(self, update: Any) -> Node:
        value = self.value(update.value_expression) if update.HasField("value_expression") else None
        return structs.edit(self.value(update.struct_expression), text.split_name(update.field_name), value)

    def lambda_function(self, function: Any) -> Node:
        names = [parameter.name_parts[0] for parameter in function.arguments]
        for each in names:
            self._parameters.setdefault(each, f"_x{len(self._parameters) + 1}")
        return template(f"({', '.join(self._parameters[each] for each in names)}) -> ", self.value(function.function))

    def unresolved_named_lambda_variable(self, variable: Any) -> Node:
        first, *rest = variable.name_parts
        return template(".".join([self._parameters[first], *map(text.quote, rest)]))

    def named_argument_expression(self, argument: Any) -> Node:
        return template(f"{text.quote(argument.key)} => ", self.value(argument.value))

    def call_function(self, function: Any) -> Node:
        return call(text.name(function.function_name), *map(self.value, function.arguments))

    def subquery_expression(self, subquery: Any) -> Node:
        if subquery.subquery_type == SubqueryExpression.SUBQUERY_TYPE_TABLE_ARG:
            raise Refusal("a table as an argument")
        query = subqueries.embedded(plans.frame(subquery.plan_id))
        if subquery.subquery_type == SubqueryExpression.SUBQUERY_TYPE_IN:
            return template("(", listed(map(self.value, subquery.in_subquery_values)), ") IN ", query, is_loose=True)
        is_test = subquery.subquery_type == SubqueryExpression.SUBQUERY_TYPE_EXISTS
        return template("EXISTS " * is_test, query)

    def window(self, window: Any) -> Node:
        clauses: list[str | Node] = []
        if window.partition_spec:
            clauses += ["PARTITION BY ", listed(map(self.value, window.partition_spec))]
        if window.order_spec:
            clauses += [" " * bool(clauses) + "ORDER BY ", listed(map(self.sort_order, window.order_spec))]
        if window.HasField("frame_spec"):
            frame = window.frame_spec
            unit = "ROWS" if frame.frame_type == frame.FRAME_TYPE_ROW else "RANGE"
            clauses.append(f" {unit} BETWEEN {_bound(frame.lower, 'PRECEDING')} AND {_bound(frame.upper, 'FOLLOWING')}")
        over, function = template(" OVER (", *clauses, ")"), window.window_function
        if function.HasField("common_inline_user_defined_function"):
            return self.common_inline_user_defined_function(function.common_inline_user_defined_function, over)
        return template(self.value(function), over)

    def common_inline_user_defined_function(self, function: Any, over: Node | None = None) -> Node:
        named = [each.named_argument_expression for each in function.arguments]
        values = [
            self.value(key.value if key.key else each) for each, key in zip(function.arguments, named, strict=True)
        ]
        return udfs.called(function, values, [each.key for each in named if each.key], over)

    def unresolved_function(self, function: Any) -> Node:
        called, given = function.function_name.lower(), list(function.arguments)
        if given and _constant(given[-1], "long") == plans.ANY_SEED:
            given.pop()
        if called == "struct":
            return call("struct", *(_field(self.node(each)) for each in given))
        if called == "not" and given[0].unresolved_function.function_name == "==":
            called, given = "!=", list(given[0].unresolved_function.arguments)
        values = [self.value(each) for each in given]
        if values and _DEFAULTS.get(called) == (len(values) - 1, _constant_text(given[-1])):
            values.pop()
        if called in _INFIX and len(values) == 2:
            return infix(values[0], _INFIX[called], values[1])
        if called in _AS_WORDS and (word := _constant(given[_AS_WORDS[called]], "string")):
            values[_AS_WORDS[called]] = template(word if re.fullmatch(r"\w+", word) else text.quote(word))
        if called in _WITH_SCHEMA and (schema := _constant(given[1], "string")) and schema.lstrip().startswith("{"):
            values[1] = template(text.string(types.columns(types.of_json(schema))))
        return _special(called, values, given) or template(
            f"{called if called.isidentifier() else text.name(called)}({'DISTINCT ' * function.is_distinct}",
            listed(values),
            ")",
        )


def _field(node: Node) -> Node:
    if node.aliases:
        return template(unaliased(node), f" AS {text.quote(node.aliases[0])}")
    return replace(node, is_field=True)


def _bound(bound: Any, far: str) -> str:
    if not bound.HasField("value"):
        return "CURRENT ROW" if bound.current_row else f"UNBOUNDED {far}"
    distance = bound.value.literal.integer or bound.value.literal.long
    return f"{abs(distance)} {'PRECEDING' if distance < 0 else 'FOLLOWING'}"


def _special(called: str, values: list[Node], given: list[Any]) -> Node | None:
    """The functions that SQL writes in another way."""
    flag = _constant(given[-1], "boolean") if given else None
    match called, values:
        case "not" | "!", [value]:
            return template("NOT ", operand(value), is_loose=True)
        case "negative", [value]:
            return template("-", operand(value), is_loose=True)
        case "lag" | "lead", [_, _]:
            return call(called, *values, "NULL")
        case "substr", [_, _, _]:
            return call("substring", *values)
        case "~", [value]:
            return template("~", operand(value), is_loose=True)
        case "isnull" | "isnotnull", [value]:
            return template(operand(value), " IS NULL" if called == "isnull" else " IS NOT NULL", is_loose=True)
        case "in", [value] if settings.parameter("spark.sql.ansi.enabled").lower() == "true":
            return template("FALSE")
        case "in", [value]:
            return template("CASE WHEN ", operand(value), " IS NOT NULL THEN FALSE END")
        case "in", [value, *choices]:
            return template(operand(value), " IN (", listed(choices), ")", is_loose=True)
        case "when", _:
            branches = (template(" WHEN ", a, " THEN ", b) for a, b in zip(values[::2], values[1::2], strict=False))
            return template("CASE", *branches, template(" ELSE ", values[-1]) if len(values) % 2 else "", " END")
        case "count", [_] if _constant(given[0], "integer") == 1:
            return template("count(*)")
        case ("first" | "last" | "first_value" | "last_value" | "any_value", [_, _]) | ("nth_value", [_, _, _]) if (
            flag is not None
        ):
            return template(call(called, *values[:-1]), " IGNORE NULLS" * flag)
        case "mode", [value, _] if flag is not None:
            return call("mode", value)
        case "trim" | "ltrim" | "rtrim", [characters, value]:
            return template(f"trim({SIDES[called]} ", characters, " FROM ", value, ")")
        case "extract", [_, value]:
            field = _constant(given[0], "string") or ""
            if not re.fullmatch(r"\w+", field):
                raise AnalysisException("`extract` needs the name of a field", "write lit('YEAR')")
            return call("date_part", text.string(field), value)
        case "product", [value]:
            factors = template("collect_list(CAST(", value, " AS DOUBLE))")
            return call("aggregate", factors, "CAST(NULL AS DOUBLE)", "(_a, _b) -> coalesce(_a, 1D) * _b")
        case "distributed_sequence_id", []:
            return template("CAST(row_number() OVER (ORDER BY monotonically_increasing_id()) - 1 AS BIGINT)")
    return None
