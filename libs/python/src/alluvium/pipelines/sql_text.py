"""`spark.sql`: queries, which may read temporary views, and the statements that change the session."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from . import columns, literals, plans, text, types
from .context import current
from .expressions import render
from .frame import AGGREGATE, Frame
from .problems import Refusal
from .steps import Step, slot

_FLAGS = re.IGNORECASE | re.DOTALL
_QUERY = r"\s*(\(|(select|with|from|values|table)\b)"
_TEMPORARY_VIEW = r"\s*create\s+(?:or\s+replace\s+)?(global\s+)?temp(?:orary)?\s+view\s+(\S+)\s+as\b(.*)"
_ONLY_READS = r"\s*(show|describe|desc|explain)\b"


def query(relation: Any, given: Iterable[Any] = ()) -> Frame:
    """`given` are the DataFrames that the text names in braces."""
    written, views = relation.query, dict(current().views)
    for number, each in enumerate(given):
        # Their own names are random.
        written = written.replace(plans.own_relation(each.common.plan_id).subquery_alias.alias, f"_given_{number}")
        views[f"_given_{number}"] = plans.input_of(each)
    return run("".join(_bind(text.tokens(written), relation)), views)


def run(sql: str, views: dict[str, Frame]) -> Frame:
    sql = re.sub(r"(?i)\bglobal_temp\.(\w+)", r"`global_temp.\1`", sql)
    names = text.mentioned(sql)
    used = {name: view.published().step for name, view in views.items() if name.split(".")[-1] in names}
    if not re.match(_QUERY, sql, _FLAGS):
        return _result(_command(sql, views, used))
    frame = Frame(step_of(sql, used))
    frame.was_sorted = "order" in map(str.lower, text.tokens(sql))
    if current().may_write:
        frame.typed()
    return frame


def aggregates(sql: str) -> bool:
    """Whether it may."""
    return bool(re.search(r"(?i)\bgroup\s+by\b", sql) or AGGREGATE.search(sql))


def step_of(sql: str, views: dict[str, Step]) -> Step:
    words = [token.lower() for token in text.tokens(sql) if not token.isspace()]
    is_stream = any(
        word in ("cloud_files", "read_kafka", "read_kinesis", "read_sqs")
        or (word == "stream" and before in ("from", "join", ",") and after not in ("from", "as", ",", ""))
        for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False)
    )
    ctes = ", ".join(f"{text.quote(name)} AS (SELECT * FROM {slot(n)})" for n, name in enumerate(views))
    return Step(
        f"WITH {ctes} ({sql})" if views else sql,
        tuple(views.values()),
        is_stream,
        aggregates(sql),
        remembers=True,
        tables=frozenset(_tables(words) - views.keys()),
        written=sql,
        views=tuple(views),
    )


def _result(table: pa.Table | None) -> Frame:
    if table is None or not table.num_columns:
        return Frame(Step("SELECT 1 AS done WHERE FALSE"))
    return Frame(Step(literals.rows(table, types.of_arrow(table.schema), table.column_names)))


def _command(sql: str, views: dict[str, Frame], used: dict[str, Step]) -> pa.Table | None:
    context, words = current(), " ".join(sql.split()[:2]).upper()
    if view := re.match(_TEMPORARY_VIEW, sql, _FLAGS):
        name = ("global_temp." if view[1] else "") + text.split_name(view[2])[-1].lower()
        (context.shared_views if view[1] else context.views)[name] = run(view[3], views)
    elif (view := re.fullmatch(r"\s*drop\s+view\s+(if\s+exists\s+)?(\S+)", sql, _FLAGS)) and (
        view[1] or view[2].lower() in views
    ):
        context.views.pop(view[2].lower(), None)
    elif setting := re.match(r"\s*set\s+(?:time\s+zone\b|([^=\s]+)\s*=)(.*)", sql, _FLAGS):
        context.set(setting[1] or "spark.sql.session.timeZone", setting[2].strip().strip("'\""))
    elif words.startswith("USE "):
        context.namespace.append(text.fragment(sql))
    elif re.match(r"\s*create\s+(or\s+replace\s+)?(temp(orary)?\s+)?function\b", sql, _FLAGS):
        context.graph.add_sql(sql)
    elif words in ("CREATE SCHEMA", "CREATE DATABASE", "CREATE CATALOG", "CREATE VOLUME"):
        if not context.may_write:
            context.warn(f"skipped a {words} statement, which defines nothing in a pipeline")
    elif words.split()[0] in ("CACHE", "UNCACHE", "REFRESH", "ANALYZE") and context.may_write:
        pass
    elif re.match(_ONLY_READS, sql, _FLAGS):
        return context.look(sql, used)
    elif context.may_write:
        return context.write(sql, used)
    else:
        raise Refusal(f"`{words}` in spark.sql()", "a pipeline's Python can only query; use `alluvium sql`, or a job")
    return None


def _tables(words: list[str]) -> set[str]:
    """The names that stand where a table could."""
    after = (word for before, word in itertools.pairwise(words) if before in ("from", "join", "stream", "table"))
    has_list = [word for index, word in enumerate(words[1:]) if words[index] in (",", "(") and "from" in words[:index]]
    return {name for word in (*after, *has_list) for name in text.mentioned(word)}


def _bind(tokens: list[str], relation: Any) -> list[str]:
    bound: list[str] = []
    positional = list(relation.pos_arguments)
    for token in tokens:
        if token == "?" and positional:
            token = render(columns.of(positional.pop(0)))
        elif token in relation.named_arguments and bound[-1:] == [":"] and bound[-2:-1] != [":"]:
            bound.pop()
            token = render(columns.of(relation.named_arguments[token]))
        bound.append(token)
    return bound
