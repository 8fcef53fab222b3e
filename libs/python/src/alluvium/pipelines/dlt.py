"""`dlt`, which is also `pyspark.pipelines`. Each call declares what one SQL statement does."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession

from . import columns, queues, snapshots, text, types
from .context import current
from .expressions import parse, render
from .graph import Declaration
from .problems import AnalysisException, Place, Refusal, here
from .queries import Writer, frame_of
from .steps import Piece, Statement

__all__ = [
    "append_flow",
    "apply_changes",
    "apply_changes_from_snapshot",
    "create_auto_cdc_flow",
    "create_auto_cdc_from_snapshot_flow",
    "create_sink",
    "create_streaming_live_table",
    "create_streaming_table",
    "create_table",
    "create_target_table",
    "create_view",
    "expect",
    "expect_all",
    "expect_all_or_drop",
    "expect_all_or_fail",
    "expect_all_or_quarantine",
    "expect_or_drop",
    "expect_or_fail",
    "expect_or_quarantine",
    "foreach_batch_sink",
    "materialized_view",
    "on_event_hook",
    "read",
    "readStream",
    "read_stream",
    "replace_flow",
    "table",
    "temporary_view",
    "update_flow",
    "view",
]

_ACTIONS = {"": "", "_or_drop": "DROP ROW", "_or_fail": "FAIL UPDATE", "_or_quarantine": "QUARANTINE"}
_POLICIES = ("auto", "incremental", "incremental_strict", "full")


@dataclass(frozen=True)
class _Rule:
    place: Place | None
    sql: str


@dataclass
class _Function:
    """A dataset's function, with the expectations that decorate it."""

    function: Callable[[], Any]
    rules: list[_Rule] = field(default_factory=list)
    is_declared: bool = False

    def __post_init__(self) -> None:
        self.__name__ = getattr(self.function, "__name__", "")

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.function(*arguments, **named)

    @staticmethod
    def of(function: Any) -> "_Function":
        if not callable(function):
            raise AnalysisException(f"expected a function that returns a DataFrame, and got {type(function).__name__}")
        if isinstance(function, _Function):
            return replace(function, rules=list(function.rules), is_declared=False)
        return _Function(function)


def _sql(value: Any) -> str:
    if not isinstance(value, str | Column):
        raise AnalysisException(f"expected SQL or a column, and got {type(value).__name__}")
    return render(parse(value) if isinstance(value, str) else columns.of_column(value))


def _names(given: Any) -> str:
    listed = sorted(given) if isinstance(given, set) else given if isinstance(given, list | tuple) else [given]
    return ", ".join(text.name(column) if isinstance(column, str) else _sql(column) for column in listed)


def _rules(expectations: dict[str, Any] | None, action: str) -> list[_Rule]:
    if not isinstance(expectations or {}, dict):
        raise AnalysisException("expectations must be a dict from names to conditions")
    suffix = f" ON VIOLATION {action}" if action else ""
    return [
        _Rule(here(), f"CONSTRAINT {text.string(name)} EXPECT ({_sql(condition)}){suffix}")
        for name, condition in (expectations or {}).items()
    ]


def _expect_all(action: str, expectations: dict[str, Any]) -> Callable[[Any], _Function]:
    rules = _rules(expectations, action)

    def decorate(function: Any) -> _Function:
        decorated = function if isinstance(function, _Function) and function.is_declared else _Function.of(function)
        decorated.rules[:0] = rules
        return decorated

    return decorate


def _expect(action: str, name: str = "", inv: Any = None, *, description: str = "", constraint: Any = None) -> Any:
    return _expect_all(action, {name or description: constraint if inv is None else inv})


expect, expect_or_drop, expect_or_fail, expect_or_quarantine = (
    functools.partial(_expect, action) for action in _ACTIONS.values()
)
expect_all, expect_all_or_drop, expect_all_or_fail, expect_all_or_quarantine = (
    functools.partial(_expect_all, action) for action in _ACTIONS.values()
)


@dataclass
class _Clauses:
    """What a table's declaration may say besides its name and query. These are the arguments of the decorators."""

    comment: str | None = None
    spark_conf: dict[str, str] | None = None
    table_properties: dict[str, Any] | None = None
    path: str | None = None
    partition_cols: Any = None
    cluster_by: Any = None
    cluster_by_auto: bool = False
    schema: Any = None
    row_filter: str | None = None
    temporary: bool = False
    private: bool = False
    refresh_policy: str | None = None
    format: str | None = None

    @staticmethod
    def of(arguments: dict[str, Any]) -> "_Clauses":
        if unknown := sorted(arguments.keys() - _Clauses.__annotations__.keys()):
            known = ", ".join(["name", *_Clauses.__annotations__])
            raise AnalysisException(f"`{unknown[0]}` is not an argument of a dataset", f"the arguments are {known}")
        clauses = _Clauses(**arguments)
        if clauses.row_filter:
            raise Refusal("`row_filter`", "filter the rows in a view")
        if (clauses.format or "delta").lower() != "delta":
            raise Refusal(f"a table of the format `{clauses.format}`", "every table is a Delta table")
        if (clauses.refresh_policy or "auto").lower() not in _POLICIES:
            raise AnalysisException(f"`refresh_policy` must be one of {', '.join(_POLICIES)}")
        return clauses

    def pieces(self, rules: list[_Rule], more_properties: dict[str, str]) -> list[Piece | str]:
        listed = [_Rule(None, types.columns(self.schema, declared=True).rstrip(", "))] if self.schema else []
        elements = [*listed, *rules]
        pieces: list[Piece | str] = [
            (rule.place, ("" if index else "(") + rule.sql + (")" if index + 1 == len(elements) else ","))
            for index, rule in enumerate(elements)
        ]
        properties = (self.table_properties or {}) | more_properties
        pairs = ", ".join(f"{text.string(key)} = {text.string(text.setting(v))}" for key, v in properties.items())
        return [
            *pieces,
            f"PARTITIONED BY ({_names(self.partition_cols)})" if self.partition_cols else "",
            f"CLUSTER BY ({_names(self.cluster_by)})" if self.cluster_by else "",
            f"COMMENT {text.string(self.comment)}" if self.comment else "",
            f"TBLPROPERTIES ({pairs})" if pairs else "",
            f"LOCATION {text.string(self.path)}" if self.path else "",
            f"REFRESH POLICY {self.refresh_policy.upper().replace('_', ' ')}" if self.refresh_policy else "",
        ]


def _replacing(keys: Any, sequence: Any) -> str:
    if bool(keys) != (sequence is not None):
        raise AnalysisException("give both `replace_using` and `sequence_by`")
    return f"REPLACE USING ({_names(keys)}) SEQUENCE BY {_names(sequence)}" if keys else ""


def _heading(flow: str, depends_on: Any) -> str:
    earlier = [depends_on] if isinstance(depends_on, str) else depends_on or []
    after = f" DEPENDS ON ({', '.join(map(text.quote, earlier))})" if earlier else ""
    return f"CREATE FLOW {text.quote(flow)}{after} AS "


def _dataset(kind: str | None, query_function: Any = None, name: str | None = None, **arguments: Any) -> Any:
    if isinstance(query_function, str):
        query_function, name = None, query_function
    replacing = _replacing(arguments.pop("replace_using", None), arguments.pop("sequence_by", None))
    condition = arguments.pop("replace_where", None)
    if condition is not None and (kind or replacing):
        other = "`replace_using`" if replacing else f"a {str(kind).lower()}"
        raise AnalysisException(f"`replace_where` cannot go with {other}", "give it alone, to @table")
    where = "" if condition is None else f"REPLACE WHERE ({_sql(condition)})"
    clauses, place = _Clauses.of(arguments), here()

    def declare(function: Any) -> _Function:
        declared = _Function.of(function)
        declared.is_declared = True
        written = text.name(name or declared.__name__)

        def translate(declaration: Declaration) -> list[Statement]:
            frame = frame_of(declared)
            if kind == "MATERIALIZED VIEW" and frame.step.streaming:
                raise AnalysisException("a materialized view cannot read a stream", "use @table, or spark.read")
            if where and frame.step.streaming:
                raise AnalysisException("a table with `replace_where` cannot read a stream", "use spark.read")
            words = kind or ("STREAMING TABLE" if frame.step.streaming or where else "MATERIALIZED VIEW")
            writer = Writer(declaration, clauses.spark_conf)
            query = writer.query(frame.step)
            if replacing and words != "STREAMING TABLE":
                raise AnalysisException("`replace_using` needs a table that reads a stream", "use spark.readStream")
            joint = f"FLOW {replacing or where} BY NAME" if replacing or where else "AS"
            return writer.add(f"CREATE {words} {written}", *clauses.pieces(declared.rules, {}), joint, *query)

        declaration = Declaration(written, translate, f"CREATE STREAMING TABLE {written}", is_view=kind == "VIEW")
        current().functions_of_datasets[declaration.key] = lambda: frame_of(declared)
        current().graph.add(replace(declaration, place=place or declaration.place))
        return declared

    return declare if query_function is None else declare(query_function)


table = create_table = functools.partial(_dataset, None)
materialized_view = functools.partial(_dataset, "MATERIALIZED VIEW")
view = temporary_view = create_view = functools.partial(_dataset, "VIEW")


def create_streaming_table(name: str, comment: str | None = None, **arguments: Any) -> None:
    given = {action: arguments.pop(f"expect_all{suffix}", None) for suffix, action in _ACTIONS.items()}
    rules = [rule for action, expectations in given.items() for rule in _rules(expectations, action)]
    clauses, graph = _Clauses.of({"comment": comment, **arguments}), current().graph
    written = text.name(name)

    def translate(declaration: Declaration) -> list[Statement]:
        pieces = clauses.pieces(rules, graph.properties_of(declaration))
        return Writer(declaration, clauses.spark_conf).add(f"CREATE STREAMING TABLE {written}", *pieces)

    graph.add(Declaration(written, translate, f"CREATE STREAMING TABLE {written}", settings=clauses.spark_conf or {}))


create_streaming_live_table = create_target_table = create_streaming_table


def append_flow(
    target: str,
    name: str | None = None,
    once: bool = False,
    spark_conf: dict[str, str] | None = None,
    comment: str | None = None,
    *,
    depends_on: Any = None,
) -> Callable[[Any], Any]:
    return _insert_flow(target, name, once, spark_conf, depends_on, "")


def update_flow(
    *, target: str, name: str | None = None, spark_conf: dict[str, str] | None = None, comment: str | None = None
) -> Callable[[Any], Any]:
    return _insert_flow(target, name, False, spark_conf, None, "", "update")


def replace_flow(
    target: str,
    *,
    replace_using: Any,
    sequence_by: Any,
    name: str | None = None,
    spark_conf: dict[str, str] | None = None,
    comment: str | None = None,
    depends_on: Any = None,
) -> Callable[[Any], Any]:
    return _insert_flow(target, name, False, spark_conf, depends_on, f" {_replacing(replace_using, sequence_by)}")


def _insert_flow(
    target: str,
    name: str | None,
    once: bool,
    spark_conf: dict[str, str] | None,
    depends_on: Any,
    replacing: str,
    mode: str = "append",
) -> Callable[[Any], Any]:
    place = here()

    def declare(function: Any) -> Any:
        declared = _Function.of(function)
        flow = name or declared.__name__
        declared.is_declared = True

        def translate(declaration: Declaration) -> list[Statement]:
            if declared.rules:
                raise AnalysisException("a flow has no expectations", "give them to create_streaming_table")
            writer = Writer(declaration, current().graph.settings_of(declaration) | (spark_conf or {}), flow)
            *schema, table = text.split_name(declaration.name)
            state = ".".join(map(text.quote, [*schema, f"{table}_{flow}_rows"]))
            is_queue = _plain(target) in current().sinks
            query = queues.stream(writer, frame_of(declared), state, mode, flow if is_queue else None)
            into = f"INSERT INTO {'ONCE ' if once else ''}{declaration.name} BY NAME"
            return writer.add(f"{_heading(flow, depends_on)}{into}{replacing}", *query)

        declaration = Declaration(text.name(target), translate)
        current().graph.add(replace(declaration, place=place or declaration.place))
        return declared

    return declare


def _either(clause: str, argument: str, only: Any, besides: Any) -> str:
    if only and besides:
        raise AnalysisException(f"give `{argument}column_list` or `{argument}except_column_list`, and not both")
    return f"{clause} ({_names(only)})" if only else f"{clause} * EXCEPT ({_names(besides)})" if besides else ""


def _history(scd_type: Any, only: Any, besides: Any) -> list[str]:
    if str(scd_type) not in ("1", "2"):
        raise AnalysisException(f"`stored_as_scd_type` must be 1 or 2, and is {scd_type!r}")
    return [f"STORED AS SCD TYPE {scd_type}", _either("TRACK HISTORY ON", "track_history_", only, besides)]


def _flow(name: str | None, once: bool, target: str, depends_on: Any) -> str:
    heading = _heading(name or text.split_name(target)[-1], depends_on) if name or depends_on else ""
    return f"{heading}APPLY CHANGES {'ONCE ' if once else ''}INTO {text.name(target)} FROM"


def apply_changes(
    target: str,
    source: str,
    keys: Any,
    sequence_by: Any,
    ignore_null_updates: bool = False,
    apply_as_deletes: Any = None,
    apply_as_truncates: Any = None,
    column_list: Any = None,
    except_column_list: Any = None,
    stored_as_scd_type: Any = 1,
    track_history_column_list: Any = None,
    track_history_except_column_list: Any = None,
    *,
    ignore_null_updates_column_list: Any = None,
    ignore_null_updates_except_column_list: Any = None,
    where: Any = None,
    name: str | None = None,
    flow_name: str | None = None,
    once: bool = False,
    comment: str | None = None,
    spark_conf: dict[str, str] | None = None,
    depends_on: Any = None,
) -> None:
    if not isinstance(source, str):
        raise AnalysisException("`source` must be the name of a table or view", "define one with @dlt.view")
    if not keys:
        raise AnalysisException("`keys` must name at least one column")
    some_nulls = ignore_null_updates_column_list, ignore_null_updates_except_column_list
    is_name = isinstance(sequence_by, str) and not set(sequence_by) & set("(,")
    sequence = _names(sequence_by) if is_name or isinstance(sequence_by, list | tuple) else _sql(sequence_by)
    clauses = [
        _flow(name or flow_name, once, target, depends_on),
        text.name(source) if once else f"STREAM({text.name(source)})",
        f"KEYS ({_names(keys)})",
        "" if where is None else f"WHERE {_sql(where)}",
        _either("IGNORE NULL UPDATES ON", "ignore_null_updates_", *some_nulls)
        or ("IGNORE NULL UPDATES" if ignore_null_updates else ""),
        "" if apply_as_deletes is None else f"APPLY AS DELETE WHEN {_sql(apply_as_deletes)}",
        "" if apply_as_truncates is None else f"APPLY AS TRUNCATE WHEN {_sql(apply_as_truncates)}",
        f"SEQUENCE BY {sequence}",
        _either("COLUMNS", "", column_list, except_column_list),
        *_history(stored_as_scd_type or 1, track_history_column_list, track_history_except_column_list),
    ]

    def translate(declaration: Declaration) -> list[Statement]:
        return Writer(declaration, current().graph.settings_of(declaration) | (spark_conf or {})).add(*clauses)

    current().graph.add(Declaration(text.name(target), translate))


create_auto_cdc_flow = apply_changes


def apply_changes_from_snapshot(
    target: str,
    source: Any = None,
    keys: Any = None,
    stored_as_scd_type: Any = 1,
    track_history_column_list: Any = None,
    track_history_except_column_list: Any = None,
    *,
    snapshot_and_version: Any = None,
    name: str | None = None,
    flow_name: str | None = None,
    depends_on: Any = None,
) -> None:
    source = source or snapshot_and_version
    if isinstance(source, tuple | list) and len(source) == 2:
        source = functools.partial(lambda pair, last: pair if last is None or last < pair[1] else None, source)
    if not isinstance(source, str) and (isinstance(source, DataFrame) or not callable(source)):
        raise AnalysisException("`source` must be a name, or a function that returns the next snapshot and its version")
    if not keys:
        raise AnalysisException("`keys` must name at least one column")
    heading = f"{_flow(name or flow_name, False, target, depends_on)} SNAPSHOT ("
    history = _history(stored_as_scd_type or 1, track_history_column_list, track_history_except_column_list)
    clauses = [f"KEYS ({_names(keys)})", *history]

    def translate(declaration: Declaration) -> list[Statement]:
        writer = Writer(declaration, current().graph.settings_of(declaration))
        if isinstance(source, str):
            return writer.add(f"{heading}SELECT * FROM {text.name(source)})", *clauses)
        frame, newest = snapshots.gather(source, target)
        declaration.properties = {snapshots.PROPERTY: newest} if newest else {}
        if frame is None:
            current().warn(f"the function has no snapshot for {declaration.name}", declaration.place)
            return []
        return writer.add(heading, *writer.query(frame.step), f") VERSION BY {snapshots.VERSION}", *clauses)

    current().graph.add(Declaration(text.name(target), translate, sets_properties=not isinstance(source, str)))


create_auto_cdc_from_snapshot_flow = apply_changes_from_snapshot


def _live(name: str) -> str:
    """A short name is a dataset of the pipeline in whichever schema it is, if there is one."""
    return f"LIVE.{name}" if len(text.split_name(name.strip())) == 1 else name


def read(name: str) -> DataFrame:
    return SparkSession.active().read.table(_live(name))


def read_stream(name: str) -> DataFrame:
    return SparkSession.active().readStream.table(_live(name))


readStream = read_stream


def create_sink(name: str, format: str, options: dict[str, Any] | None = None) -> None:
    written = text.name(name)
    pairs = [f"{text.string(key)} = {text.option(text.setting(value))}" for key, value in (options or {}).items()]
    sql = f"CREATE SINK {written} FORMAT {text.quote(format)}" + (f" OPTIONS ({', '.join(pairs)})" if pairs else "")
    current().graph.add(Declaration(written, lambda declaration: Writer(declaration, None).add(sql), sql))


def _plain(name: str) -> str:
    return ".".join(text.split_name(name.strip())).lower()


def foreach_batch_sink(name: Any = None) -> Any:
    place = here()

    def declare(function: Callable[[Any, int], None]) -> Any:
        own = name if isinstance(name, str) else function.__name__
        sql = f"CREATE STREAMING TABLE {text.name(own)} {queues.PROPERTIES}"
        declaration = Declaration(text.name(own), lambda declaration: Writer(declaration, None).add(sql), sql)
        current().graph.add(replace(declaration, place=place or declaration.place))
        current().sinks[_plain(own)] = function
        return function

    return declare(name) if callable(name) else declare


def on_event_hook(function: Any = None, *, max_allowable_consecutive_failures: int | None = None) -> Any:
    def declare(hook: Any) -> Any:
        current().on_declaration()
        current().hooks.append(hook)
        return hook

    return declare(function) if function else declare
