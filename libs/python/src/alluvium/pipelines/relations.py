"""Spark Connect's relations as steps of SQL. Each is registered under the name that its kind has in a plan."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyspark.sql.connect.proto import Aggregate, SetOperation
from pyspark.sql.connect.types import proto_schema_to_pyspark_data_type
from pyspark.sql.pandas.types import from_arrow_schema

from . import (
    columns,
    differences,
    filtering,
    grouping,
    joins,
    literals,
    mapping,
    naming,
    nulls,
    reader,
    selection,
    sql_text,
    statistics,
    structs,
    types,
    unions,
)
from .expressions import Node, aliased, call, infix, reference, render, template
from .frame import Frame
from .layout import Layout
from .plans import input_of
from .problems import AnalysisException, Refusal
from .steps import Step, slot

_KINDS: dict[str, Callable[[Any], Frame]] = {"read": reader.read, "sql": sql_text.query}
_KINDS |= {"map_partitions": mapping.partitions, "group_map": mapping.groups, "co_group_map": mapping.cogroups}
_INSTEAD = {"apply_in_pandas_with_state": "use an aggregate, a window function or apply_changes"}


def translate(relation: Any) -> Frame:
    frame = _translated(relation)
    differences.warn_of(frame.step)
    return frame


def _translated(relation: Any) -> Frame:
    kind = relation.WhichOneof("rel_type")
    if kind == "with_relations" and relation.with_relations.root.HasField("sql"):
        return sql_text.query(relation.with_relations.root.sql, relation.with_relations.references)
    if kind not in _KINDS:
        raise Refusal(f"`{kind}`", _INSTEAD.get(kind, ""))
    return _KINDS[kind](getattr(relation, kind))


def _kind(*names: str) -> Callable[[Callable[[Any], Frame]], None]:
    return lambda function: _KINDS.update(dict.fromkeys(names, function))


def _step(name: str) -> Callable[[Callable[[Frame, Any], Frame]], None]:
    """For a kind that has one input."""

    def register(function: Callable[[Frame, Any], Frame]) -> None:
        _KINDS[name] = lambda relation: function(input_of(relation.input), relation)

    return register


def _nodes(expressions: Any) -> list[Node]:
    return [columns.of(expression) for expression in expressions]


def _items(frame: Frame, expressions: Any) -> list[Node]:
    return [replace(columns.of(each), label=naming.label(each, frame)) for each in expressions]


def _condition(join: Any) -> Node | None:
    return columns.of(join.join_condition) if join.HasField("join_condition") else None


_kind("with_relations")(lambda r: translate(r.root))
_kind("join")(lambda r: joins.join(input_of(r.left), input_of(r.right), [*r.using_columns], _condition(r), r.join_type))
_kind("lateral_join")(lambda r: joins.lateral(input_of(r.left), input_of(r.right), _condition(r), r.join_type))
_kind("range")(lambda r: Frame(Step(f"SELECT * FROM range({r.start}, {r.end}, {r.step})")))
_kind("hint", "collect_metrics")(lambda r: input_of(r.input))
_step("project")(lambda frame, r: selection.select(frame, _items(frame, r.expressions)))
_step("to_df")(lambda frame, r: selection.named(frame, [*r.column_names]))
_step("drop")(lambda frame, r: selection.dropped(frame, [*r.column_names], _nodes(r.columns)))
_step("filter")(lambda frame, r: filtering.where(frame, columns.of(r.condition)))
_step("limit")(lambda frame, r: filtering.sliced(frame, f"LIMIT {r.limit}"))
_step("offset")(lambda frame, r: filtering.sliced(frame, f"OFFSET {r.offset}"))
_step("with_watermark")(lambda frame, r: filtering.with_watermark(frame, r.event_time, r.delay_threshold))
_step("fill_na")(lambda frame, r: nulls.fill(frame, [*r.cols], [*r.values]))
_step("drop_na")(
    lambda frame, r: nulls.drop(frame, [*r.cols], r.min_non_nulls if r.HasField("min_non_nulls") else None)
)
_step("replace")(lambda frame, r: nulls.replace(frame, [*r.cols], [*r.replacements]))
_step("describe")(lambda frame, r: statistics.summary(frame, [*r.cols], statistics.DESCRIBED))
_step("summary")(lambda frame, r: statistics.summary(frame, [], [*r.statistics] or statistics.SUMMARISED))
_step("cov")(lambda frame, r: statistics.of_pair(frame, "covar_samp", r.col1, r.col2))
_step("corr")(lambda frame, r: statistics.of_pair(frame, "corr", r.col1, r.col2))
_step("approx_quantile")(lambda frame, r: statistics.quantiles(frame, [*r.cols], [*r.probabilities]))
_step("freq_items")(lambda frame, r: statistics.frequent(frame, [*r.cols], r.support))
_step("transpose")(lambda frame, r: statistics.transposed(frame, _nodes(r.index_columns)))
_step("crosstab")(lambda frame, r: statistics.crosstab(frame, r.col1, r.col2))


@_kind("local_relation")
def _(relation: Any) -> Frame:
    table = pa.ipc.open_stream(relation.data).read_all() if relation.data else None
    schema = types.of_json(relation.schema) if relation.schema else from_arrow_schema(table and table.schema, True)
    if not len(schema):
        return selection.select(Frame(Step(f"SELECT * FROM range({table.num_rows if table else 0})")), [])
    layout = Layout.named(schema.names)
    table = pa.table([[]] * len(schema), schema.names) if table is None else table
    frame = Frame(Step(literals.rows(table, schema, [field.stored for field in layout.fields])), lambda: layout)
    frame.has_twins = any(field.stored != field.name for field in layout.fields)
    return frame


@_kind("unresolved_table_valued_function")
def _(relation: Any) -> Frame:
    def layout() -> Layout:
        try:
            return frame.described()
        except AnalysisException as error:
            # It may be the right side of a lateral join, whose columns only the join can tell.
            if not error.message.startswith("there is no column"):
                raise
            return Layout(complete=False)

    sql = f"SELECT * FROM {render(call(relation.function_name, *_nodes(relation.arguments)))}"
    frame: Frame = Frame(Step(sql), layout)
    return frame


@_kind("nearest_by_join")
def _(relation: Any) -> Frame:
    left = selection.with_columns(input_of(relation.left), [aliased(template("monotonically_increasing_id()"), "_row")])
    rank, is_inner = columns.of(relation.ranking_expression), relation.join_type.lower() == "inner"
    pairs = joins.join(left, input_of(relation.right), [], template("isnotnull(", rank, ")"), 1 if is_inner else 3)
    order = pairs.sql(rank) + " DESC" * (relation.direction.lower() == "similarity")
    nearest = f"row_number() OVER (PARTITION BY _row ORDER BY {order}) <= {relation.num_results}"
    return selection.dropped(pairs.then(f"SELECT * FROM {slot(0)} QUALIFY {nearest}"), ["_row"], [])


@_kind("set_op")
def _(relation: Any) -> Frame:
    left, right = input_of(relation.left_input), input_of(relation.right_input)
    if relation.by_name:
        return unions.by_name(left, right, relation.allow_missing_columns)
    operator = SetOperation.SetOpType.Name(relation.set_op_type).removeprefix("SET_OP_TYPE_")
    return unions.combine(left, operator + " ALL" * relation.is_all, right)


@_step("subquery_alias")
def _(frame: Frame, relation: Any) -> Frame:
    return reader.aliased(frame, relation.alias)


@_step("with_columns")
def _(frame: Frame, relation: Any) -> Frame:
    items = [
        replace(columns.of(each.expr), aliases=(each.name[0],), metadata=each.metadata) for each in relation.aliases
    ]
    return selection.with_columns(frame, items)


@_step("with_columns_renamed")
def _(frame: Frame, relation: Any) -> Frame:
    return functools.reduce(
        lambda it, pair: selection.renamed(it, pair.col_name, pair.new_col_name), relation.renames, frame
    )


@_step("sort")
def _(frame: Frame, relation: Any) -> Frame:
    keys = [columns.sort_key(key) for key in relation.order]
    if not relation.is_global and frame.step.streaming:
        return frame
    result = filtering.sort(frame, keys)
    result.gathered_by = frame.gathered_by
    return result


@_step("tail")
def _(frame: Frame, relation: Any) -> Frame:
    count = f"(SELECT count(*) FROM {slot(0)})"
    position = "row_number() OVER (ORDER BY monotonically_increasing_id())"
    return frame.then(f"SELECT * FROM {slot(0)} QUALIFY {position} > {count} - {relation.limit}")


@_step("deduplicate")
def _(frame: Frame, relation: Any) -> Frame:
    if relation.all_columns_as_keys:
        return filtering.distinct(frame)
    return filtering.first_rows(frame, [*relation.column_names], relation.within_watermark)


def _gathered(frame: Frame, keys: list[Node] | None) -> Frame:
    result = frame.with_step(frame.step).in_order_of(frame)
    result.gathered_by, result.repeat = keys, frame.repeat
    return result


_step("repartition")(lambda frame, r: _gathered(frame, [] if r.num_partitions == 1 else None))


@_step("repartition_by_expression")
def _(frame: Frame, relation: Any) -> Frame:
    keys = [key.sort_order.child if key.HasField("sort_order") else key for key in relation.partition_exprs]
    keys = [
        key.direct_shuffle_partition_id.child if key.HasField("direct_shuffle_partition_id") else key for key in keys
    ]
    return _gathered(frame, [] if relation.num_partitions == 1 else _nodes(keys))


@_step("sample")
def _(frame: Frame, relation: Any) -> Frame:
    if relation.with_replacement:
        raise Refusal("a sample with replacement")
    # The one draw of each row decides which of several ranges it falls in.
    drawn = selection.with_columns(frame, [aliased(template(f"rand({literals.plain(relation.seed)})"), "_drawn")])
    low, high = (literals.plain(bound) for bound in (relation.lower_bound, relation.upper_bound))
    return selection.dropped(filtering.where(drawn, template(f"_drawn >= {low} AND _drawn < {high}")), ["_drawn"], [])


@_step("sample_by")
def _(frame: Frame, relation: Any) -> Frame:
    share = statistics.stratum_share(columns.of(relation.col), [*relation.fractions])
    return filtering.where(frame, infix(template(f"rand({literals.plain(relation.seed)})"), "<", share))


@_step("aggregate")
def _(frame: Frame, relation: Any) -> Frame:
    keys, values = _items(frame, relation.grouping_expressions), _items(frame, relation.aggregate_expressions)
    if relation.group_type == Aggregate.GROUP_TYPE_PIVOT:
        cases = [(literals.of_plan(value), _label(value)) for value in relation.pivot.values]
        return grouping.pivot(frame, keys, values, columns.of(relation.pivot.col), cases)
    kind = {Aggregate.GROUP_TYPE_ROLLUP: "ROLLUP", Aggregate.GROUP_TYPE_CUBE: "CUBE"}.get(relation.group_type, "")
    return grouping.aggregate(frame, keys, values, kind, [_nodes(each.grouping_set) for each in relation.grouping_sets])


def _label(literal: Any) -> str:
    kind = literal.WhichOneof("literal_type")
    return str(getattr(literal, kind)).lower() if kind == "boolean" else str(getattr(literal, kind))


@_step("unpivot")
def _(frame: Frame, relation: Any) -> Frame:
    values = _nodes(relation.values.values) if relation.HasField("values") else None
    return grouping.unpivot(
        frame, _nodes(relation.ids), values, relation.variable_column_name, relation.value_column_name
    )


@_step("to_schema")
def _(frame: Frame, relation: Any) -> Frame:
    own = {field.name.lower(): field for field in frame.schema()}

    def item(wanted: Any) -> Node:
        field = own.get(wanted.name.lower())
        value = template("NULL") if field is None else reference(field.name)
        value = (field and structs.align(value, field.dataType, wanted.dataType)) or value
        return aliased(template("CAST(", value, f" AS {types.ddl(wanted.dataType)})"), wanted.name)

    wanted: Any = proto_schema_to_pyspark_data_type(relation.schema)
    return selection.select(frame, [item(field) for field in wanted])
