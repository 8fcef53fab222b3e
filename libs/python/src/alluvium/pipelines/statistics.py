"""`describe`, `summary` and `DataFrame.stat`."""

import re
from typing import Any

from pyspark.sql import types as spark

from . import columns, filtering, grouping, selection
from .expressions import Node, aliased, call, reference, template
from .frame import Frame
from .literals import of_plan, plain
from .problems import AnalysisException
from .steps import Step, slot
from .text import quote, string

DESCRIBED = ["count", "mean", "stddev", "min", "max"]
SUMMARISED = ["count", "mean", "stddev", "min", "25%", "50%", "75%", "max"]


def _statistic(name: str, value: Node, is_text: bool) -> Node:
    number = template("TRY_CAST(", value, " AS DOUBLE)") if is_text else value
    if share := re.fullmatch(r"([\d.]+)%", name):
        return call("percentile_approx", number, plain(float(share[1]) / 100))
    if name in ("count_distinct", "approx_count_distinct"):
        return template("count(DISTINCT ", value, ")")
    if name not in DESCRIBED:
        raise AnalysisException(f"`{name}` is not a statistic", f"use one of {', '.join(SUMMARISED)}")
    return call(name, number if name in ("mean", "stddev") else value)


def summary(frame: Frame, names: list[str], statistics: list[str]) -> Frame:
    frame = selection.select(frame, [columns.name(name) for name in names]) if names else frame
    fields = [field for field in frame.schema() if isinstance(field.dataType, spark.NumericType | spark.StringType)]

    def row(statistic: str) -> Node:
        values = (_statistic(statistic, reference(f.name), isinstance(f.dataType, spark.StringType)) for f in fields)
        cells = (template("CAST(", value, " AS STRING)") for value in values)
        named = (template(f"'_{n}', ", cell) for n, cell in enumerate([template(string(statistic)), *cells]))
        return call("named_struct", *named)

    totals = grouping.aggregate(frame, [], [aliased(call("array", *map(row, statistics)), "rows")], "", [])
    return selection.named(selection.select(totals, [template("inline(rows)")]), ["summary", *(f.name for f in fields)])


def of_pair(frame: Frame, function: str, first: str, second: str) -> Frame:
    """As in Spark, NULL counts as 0."""
    values = (template("coalesce(CAST(", columns.name(name), " AS DOUBLE), 0D)") for name in (first, second))
    otherwise = "0D" if function == "covar_samp" else "CAST('NaN' AS DOUBLE)"
    return grouping.aggregate(
        frame, [], [aliased(call("coalesce", call(function, *values), otherwise), function)], "", []
    )


def quantiles(frame: Frame, names: list[str], shares: list[float]) -> Frame:
    def of(name: str) -> Node:
        number = template("nanvl(CAST(", columns.name(name), " AS DOUBLE), NULL)")
        return call("coalesce", call("percentile_approx", number, call("array", *map(plain, shares))), "array()")

    return grouping.aggregate(frame, [], [aliased(call("array", *map(of, names)), "quantiles")], "", [])


def crosstab(frame: Frame, first: str, second: str) -> Frame:
    down, across = (template("coalesce(CAST(", columns.name(name), " AS STRING), 'null')") for name in (first, second))
    counts = grouping.pivot(frame, [aliased(down, f"{first}_{second}")], [template("count(*)")], across, [])
    key, *others = counts.columns()
    return selection.select(
        counts, [reference(key), *(aliased(call("coalesce", reference(n), "0"), n) for n in others)]
    )


def frequent(frame: Frame, names: list[str], support: float) -> Frame:
    def items(name: str) -> str:
        counts = f"{frame.sql(columns.name(name))} AS item, count(*) AS n, sum(count(*)) OVER () AS total"
        chosen = f"(SELECT {counts} FROM {slot(0)} GROUP BY 1) WHERE n >= total * {plain(support)}"
        return f"(SELECT collect_list(item) FROM {chosen}) AS {quote(f'{name}_freqItems')}"

    return Frame(Step(f"SELECT {', '.join(map(items, names))}", (frame.step,)))


def transposed(frame: Frame, index: list[Node]) -> Frame:
    key = index[0] if index else reference(frame.columns()[0])
    values = [reference(name) for name in frame.columns() if name.lower() != key.parts[-1].lower()]
    cells = grouping.unpivot(filtering.where(frame, template(key, " IS NOT NULL")), [key], values, "key", "_value")
    wide = grouping.pivot(cells, [reference("key")], [call("first", reference("_value"))], reference(key.parts[-1]), [])
    order = call("array_position", call("array", *(string(value.parts[0]) for value in values)), reference("key"))
    return filtering.sort(wide, [order])


def stratum_share(column: Node, fractions: list[Any]) -> Node:
    cases = (
        template(" WHEN ", column, f" <=> {of_plan(each.stratum)} THEN {plain(each.fraction)}") for each in fractions
    )
    return template("CASE", *cases, " ELSE 0D END") if fractions else template("0D")
