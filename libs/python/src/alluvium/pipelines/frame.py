"""The DataFrame that pipelines see. It works out what each name means, and has SQLFrame write the step.

Methods for which SQLFrame would list all columns, or lose track of a side of a join, write their own.
"""

import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NoReturn, Self

from . import edits, joins, rows, structs, text, types
from .column import Column, col, flatten, item_of, lit, names_of
from .context import current
from .expressions import (
    Node,
    aliased,
    literal,
    parse,
    parts_of,
    reference,
    references,
    render,
    render_all,
    unaliased,
)
from .functions import NO_PYTHON
from .grouping import GroupedData
from .layout import FRAMES, Field, Layout, MissingColumnError, unused
from .nulls import DataFrameNaFunctions
from .problems import AnalysisException, Refusal
from .selection import Selection, opaque, sqlframe_step
from .steps import Step, slot
from .text import quote

# With one of these, a SELECT list may not give one row for each row that it reads.
_ACROSS_ROWS = re.compile(
    r"\b(over|\w*explode\w*|inline\w*|stack|count\w*|\w*sum|\w*avg|mean|min\w*|max\w*|first\w*|last|last_value|any\w*"
    r"|collect_\w+|\w+_agg|listagg|std\w*|var\w*|\w*percentile\w*|approx_\w+|median|mode|bool_\w+|bit_\w+|some|every"
    r"|corr|covar_\w+|regr_\w+|skewness|kurtosis|window)\s*\(",
    re.IGNORECASE,
)

_NO_WRITING = "return the DataFrame from a function with @dlt.table"
_REFUSED = {
    **dict.fromkeys(("rdd", "foreach", "foreachPartition", "mapInPandas", "mapInArrow", "pandas_api"), NO_PYTHON),
    **dict.fromkeys(("write", "writeStream", "writeTo"), _NO_WRITING),
    **dict.fromkeys(("sample", "sampleBy", "randomSplit"), "filter on rand() or on a hash"),
    **dict.fromkeys(("describe", "summary", "stat", "approxQuantile", "crosstab"), "use aggregate functions"),
}


class DataFrame:
    def __init__(self, step: Step, layout: Callable[[], Layout] | None = None, *parents: "DataFrame") -> None:
        self._step = step
        self._typed = functools.cache(lambda: current().graph.describe(step))
        self._layout: Callable[[], Layout] = functools.cache(layout or self._described)
        self._number = len(FRAMES)
        FRAMES.append(self._layout)
        self._ancestors: frozenset[int] = frozenset([self._number]).union(*(p._ancestors for p in parents))
        # Until there is a join, a plain name is its own meaning, and the source need not be described.
        self._has_twins: bool = any(parent._has_twins for parent in parents)
        self._watermark: tuple[str, str] | None = parents[0]._watermark if parents else None
        self._order: list[Node] = []
        # Spark would still have the rows in the order of an earlier sort, which `_order` may no longer express.
        self._was_sorted = False
        self._edit: edits.Edit | None = None
        # For a step that works row by row: its input, and how to do the same to another.
        self._repeat: tuple[DataFrame, Callable[[DataFrame], DataFrame]] | None = None

    def _described(self, qualifier: str | None = None) -> Layout:
        typed = self._typed()
        return Layout.of([name for name, _ in typed] if typed else None, qualifier)

    def _resolve(self, node: Node) -> Node:
        node = structs.resolve(node, lambda inner: self.select(Column(aliased(inner, "_typed"))).schema[0].dataType)
        is_plain = all(len(parts_of(name)) == 1 and name.meta.get("frame") is None for name in references(node))
        return node if is_plain and not self._has_twins else self._layout().resolve(node, self._ancestors)

    def _same_columns(self, step: Step) -> "DataFrame":
        return DataFrame(step, self._layout, self)

    def _published(self, unique: bool = True) -> "DataFrame":
        """Without hidden columns, and with the names that Python sees."""
        if not self._has_twins:
            return self
        layout = self._layout()
        fields: list[Field] = []
        changed: dict[str, str | None] = {field.stored: None for field in layout.fields if field.hidden}
        for field in layout.shown:
            has_twin = len(layout.called(field.name)) > 1
            if has_twin and unique:
                raise AnalysisException(
                    f"the result has two columns called `{field.name}`", "drop or rename one, or join by names"
                )
            fields.append(field if has_twin else replace(field, stored=field.name))
            if fields[-1].stored != field.stored:
                changed[field.stored] = f"{quote(field.stored)} AS {quote(field.name)}"
        return self._edited(changed, [], fields) if changed else self

    def _edited(
        self, changed: dict[str, str | None], added: list[str], fields: list[Field], reads: Iterable[Node] = ()
    ) -> "DataFrame":
        before = self._layout()
        written = {*changed, *({field.stored for field in fields} - {field.stored for field in before.fields})}
        read = frozenset(parts_of(name)[0].lower() for node in reads for name in references(node))
        edit = edits.Edit(self._step, before, changed, tuple(added), read, frozenset(map(str.lower, written)))
        is_row_by_row = not _ACROSS_ROWS.search(" ".join([*added, *filter(None, changed.values())]))
        edit = edit.after(self._edit) if is_row_by_row else edit
        result = DataFrame(edit.step(), lambda: replace(before, fields=tuple(fields)), self)
        result._was_sorted = self._was_sorted
        result._has_twins |= any(field.stored != field.name for field in fields)
        if is_row_by_row:
            result._edit = edit
            result._repeat = (self, lambda other: other._edited(changed, added, fields, reads))
        return result

    # Columns

    def __getitem__(self, item: Any) -> Any:
        if isinstance(item, Column):
            return self.filter(item)
        if isinstance(item, list | tuple):
            return self.select(*item)
        parts = (self.columns[item],) if isinstance(item, int) else text.split_name(item)
        return Column(reference(parts, self._number))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name.endswith("__"):
            raise AttributeError(name)
        if name in _REFUSED:
            raise Refusal(f"`DataFrame.{name}`", _REFUSED[name])
        return Column(reference((name,), self._number))

    def __iter__(self) -> NoReturn:
        raise TypeError("a DataFrame is not iterable")

    @property
    def columns(self) -> list[str]:
        return [field.name for field in self._layout().all()]

    @property
    def schema(self) -> types.StructType:
        fields = self._layout().all()
        known = {name.lower(): data_type for name, data_type in self._typed() or []}
        if not known:
            Layout(complete=False).all()
        return types.StructType([types.StructField(f.name, types.parse(known[f.stored.lower()])) for f in fields])

    @property
    def dtypes(self) -> list[tuple[str, str]]:
        return [(field.name, field.dataType.simpleString()) for field in self.schema]

    @property
    def isStreaming(self) -> bool:
        return self._step.streaming

    @property
    def sparkSession(self) -> Any:
        from .session import SPARK

        return SPARK

    def alias(self, alias: str) -> "DataFrame":
        result = DataFrame(self._step, lambda: self._layout().aliased(alias), self)
        result._order, result._was_sorted = self._order, self._was_sorted
        return result

    def select(self, *cols: Any) -> "DataFrame":
        selection = Selection(self, [item_of(column) for column in flatten(cols)])
        step = sqlframe_step(lambda df: df.select(*selection.items, skip_update_display_name_mapping=True), self._step)
        result = selection.result(step)
        result._was_sorted = self._was_sorted
        if not _ACROSS_ROWS.search(step.sql):
            result._repeat = (self, lambda other: selection.result(Step(step.sql, (other._step,), place=step.place)))
        return result

    def selectExpr(self, *expr: str) -> "DataFrame":
        return self.select(*(Column(parse(item)) for item in flatten(expr)))

    def withColumn(self, colName: str, col: Column) -> "DataFrame":
        return self.withColumns({colName: col})

    def withColumns(self, colsMap: dict[str, Column]) -> "DataFrame":
        layout = self._layout()
        fields, added, reads = list(layout.fields), [], []
        changed: dict[str, str | None] = {}
        for name, column in colsMap.items():
            if not isinstance(column, Column):
                raise AnalysisException(f"the value of `{name}` must be a column", "a constant needs lit()")
            node = self._resolve(unaliased(column.expression))
            reads.append(node)
            old = layout.called(name)
            if (
                not old
                and not layout.complete
                and any(parts_of(n)[0].lower() == name.lower() for n in references(node))
            ):
                old = [Field(name, name)]
                fields += old
            for field in [*old] if old else [None]:
                others = [other for other in fields if other is not field]
                new = Field(name, unused(name, others))
                if field:
                    changed[field.stored] = render(aliased(node, new.stored))
                    fields = [new if other is field else other for other in fields]
                else:
                    added.append(render(aliased(node, new.stored)))
                    fields.append(new)
        return self._edited(changed, added, fields, reads)

    def withColumnRenamed(self, existing: str, new: str) -> "DataFrame":
        layout = self._layout()
        fields = list(layout.fields)
        if not layout.complete and not layout.called(existing):
            fields.append(Field(existing, existing))
        changed: dict[str, str | None] = {}
        for index, field in enumerate(fields):
            if field.is_called(existing) and not field.hidden:
                fields[index] = Field(new, unused(new, fields[:index] + fields[index + 1 :]))
                changed[field.stored] = f"{quote(field.stored)} AS {quote(fields[index].stored)}"
        return self._edited(changed, [], fields) if changed else self

    def withColumnsRenamed(self, colsMap: dict[str, str]) -> "DataFrame":
        return functools.reduce(lambda frame, pair: frame.withColumnRenamed(*pair), colsMap.items(), self)

    def drop(self, *cols: Any) -> "DataFrame":
        layout = self._layout()
        dropped: list[Field] = []
        for column in cols:
            try:
                is_name = isinstance(column, str)
                found, parts = (
                    (layout.called(column), (column,)) if is_name else layout.find(item_of(column), frozenset())
                )
            except IndexError:
                continue  # Spark ignores an expression that is not a column.
            if len(parts) == 1:
                dropped += found or ([] if layout.complete else [Field(parts[0], parts[0])])
        changed: dict[str, str | None] = dict.fromkeys(field.stored for field in dropped)
        return self._edited(changed, [], [f for f in layout.fields if f not in dropped]) if dropped else self

    def toDF(self, *cols: str) -> "DataFrame":
        if self._layout().complete and len(self.columns) != len(cols):
            raise AnalysisException(f"toDF got {len(cols)} names for {len(self.columns)} columns")
        fields: list[Field] = []
        for name in cols:
            fields.append(Field(name, unused(name, fields)))
        sql = f"SELECT * FROM {slot(0)} AS _named({', '.join(quote(field.stored) for field in fields)})"
        result = DataFrame(Step(sql, (self._published(unique=False)._step,)), lambda: Layout(tuple(fields)), self)
        result._has_twins = any(field.stored != field.name for field in fields)
        result._was_sorted = self._was_sorted
        return result

    def transform(self, func: Callable[..., "DataFrame"], *args: Any, **kwargs: Any) -> "DataFrame":
        return func(self, *args, **kwargs)

    # Rows

    def _goes_beneath(self, nodes: list[Node]) -> bool:
        """Spark lets a filter or a sort use columns that the step before it left out. It then comes first."""
        if not self._repeat:
            return False
        # Beneath the step, a filter also leaves an earlier sort within reach of a limit.
        source, is_missing = self._repeat[0], self._was_sorted and not self._order
        for name in (name for node in nodes for name in references(node)):
            try:
                found = self._layout().find(name, self._ancestors)[0]
            except MissingColumnError:
                found = []
            if found and found[0].identity not in {field.identity for field in source._layout().fields}:
                return False
            is_missing |= not found and source._ever_had(name)
        return is_missing and self._layout().complete

    def _ever_had(self, name: Node) -> bool:
        if self._layout().find(name, frozenset())[0]:
            return True
        return self._repeat is not None and self._repeat[0]._ever_had(name)

    def filter(self, condition: Column | str) -> "DataFrame":
        if not isinstance(condition, Column | str):
            raise AnalysisException(f"a condition must be a column or SQL, and this is {type(condition).__name__}")
        node = unaliased(parse(condition) if isinstance(condition, str) else condition.expression)
        if self._goes_beneath([node]):
            return self._redone(lambda source: source.filter(condition))
        step = sqlframe_step(lambda df: df.where(opaque(self._resolve(node))), self._step)
        result = self._same_columns(step)
        result._order, result._was_sorted = self._order, self._was_sorted
        return result

    where = filter

    def _redone(self, first: Callable[["DataFrame"], "DataFrame"]) -> "DataFrame":
        """The same columns, with `first` done to the input of the last step."""
        assert self._repeat
        source, repeat = first(self._repeat[0]), self._repeat[1]
        result = self._same_columns(repeat(source)._step)
        result._repeat, result._was_sorted = (source, repeat), source._was_sorted
        return result

    def orderBy(self, *cols: Any, ascending: Any = True) -> "DataFrame":
        keys = [self[key - 1] if isinstance(key, int) else key for key in flatten(cols)]
        directions = ascending if isinstance(ascending, list) else [ascending] * len(keys)
        nodes = [unaliased(item_of(key if up else col(key).desc())) for key, up in zip(keys, directions, strict=True)]
        if self._goes_beneath(nodes):
            return self._redone(lambda source: source.orderBy(*map(Column, nodes)))
        order = [self._resolve(node) for node in nodes]
        result = self._same_columns(Step(f"SELECT * FROM {slot(0)} ORDER BY {render_all(order)}", (self._step,)))
        result._order, result._was_sorted = order, True
        return result

    sort = orderBy

    def _is_sorted(self) -> bool:
        return bool(self._order) or (self._repeat is not None and self._repeat[0]._is_sorted())

    def _slice(self, clause: str) -> "DataFrame":
        if not self._order and self._repeat and self._is_sorted():
            return self._redone(lambda source: source._slice(clause))
        if self._was_sorted and not self._order:
            raise Refusal("a limit this far from its sort", "call orderBy() directly before limit()")
        order = f" ORDER BY {render_all(self._order)}" if self._order else ""
        result = self._same_columns(Step(f"SELECT * FROM {slot(0)}{order} {clause}", (self._step,)))
        result._order, result._was_sorted = self._order, self._was_sorted
        return result

    def limit(self, num: int) -> "DataFrame":
        return self._slice(f"LIMIT {int(num)}")

    def offset(self, num: int) -> "DataFrame":
        return self._slice(f"OFFSET {int(num)}")

    def distinct(self) -> "DataFrame":
        source = self._published(unique=False)
        return source._same_columns(sqlframe_step(lambda df: df.distinct(), source._step))

    def dropDuplicates(self, subset: Any = None, *more: str) -> "DataFrame":
        if subset is None:
            return self.distinct()
        keys = tuple(render(self._resolve(reference((name,)))) for name in [*names_of(subset), *more])
        if not keys:
            return self.limit(1)
        window = f"PARTITION BY {', '.join(keys)} ORDER BY {render_all(self._order) or keys[0]}"
        sql = f"SELECT * FROM {slot(0)} QUALIFY row_number() OVER ({window}) = 1"
        result = self._same_columns(Step(sql, (self._step,), distinct_on=keys))
        if self._watermark and (not self._layout().complete or self._layout().called(self._watermark[0])):
            return result.withWatermark(*self._watermark)
        return result

    drop_duplicates = dropDuplicates

    def dropDuplicatesWithinWatermark(self, subset: Any = None, *more: str) -> "DataFrame":
        current().warn("dropDuplicatesWithinWatermark also drops duplicates that are further apart than the watermark")
        return self.dropDuplicates(subset, *more)

    def withWatermark(self, eventTime: str, delayThreshold: str) -> "DataFrame":
        if not self.isStreaming:
            return self
        delay = re.sub(r"(?i)^\s*interval\s+", "", delayThreshold).strip()
        if not re.fullmatch(r"(\d+\s*[a-zA-Z]+\s*)+", delay):
            raise AnalysisException(f"{delayThreshold!r} is not a delay", "write it like '10 minutes'")
        delay = " ".join(re.findall(r"\d+|[a-zA-Z]+", delay))
        clause = f"WATERMARK {render(self._resolve(item_of(eventTime)))} DELAY OF INTERVAL {delay}"
        result = self._same_columns(Step(f"SELECT * FROM {slot(0)}", (self._step,), watermark=clause))
        result._watermark = (eventTime, delay)
        return result

    # NULLs

    @property
    def na(self) -> DataFrameNaFunctions:
        return DataFrameNaFunctions(self)

    def dropna(self, how: str = "any", thresh: int | None = None, subset: Any = None) -> "DataFrame":
        return self.na.drop(how, thresh, subset)

    def fillna(self, value: Any, subset: Any = None) -> "DataFrame":
        return self.na.fill(value, subset)

    def replace(self, to_replace: Any, value: Any = None, subset: Any = None) -> "DataFrame":
        return self.na.replace(to_replace, value, subset)

    # Several DataFrames

    def join(self, other: "DataFrame", on: Any = None, how: str | None = None) -> "DataFrame":
        if not isinstance(other, DataFrame):
            raise AnalysisException(f"`join` takes a DataFrame, and got {type(other).__name__}")
        terms = [] if on is None else [on] if isinstance(on, str | Column) else names_of(on)
        names = [term for term in terms if isinstance(term, str)]
        conditions = [literal(term) for term in terms if not isinstance(term, str)]
        left = joins.Side("_l", self._number, self._ancestors, self._layout())
        right = joins.Side("_r", other._number, other._ancestors, other._layout())
        sql, layout = joins.join(left, right, names, conditions, how or "inner")
        result = DataFrame(Step(sql, (self._step, other._step)), lambda: layout, self, other)
        result._has_twins = True
        return result

    def crossJoin(self, other: "DataFrame") -> "DataFrame":
        return self.join(other)

    def _combine(self, operator: str, other: "DataFrame") -> "DataFrame":
        left, right = self._published(unique=False), other._published(unique=False)
        sql = f"SELECT * FROM {slot(0)} {operator} SELECT * FROM {slot(1)}"
        step = Step(sql, (left._step, right._step))
        if operator == "UNION ALL" and re.fullmatch("(SELECT \\* FROM \0\\d+\0( UNION ALL )?){2,}", left._step.sql):
            # A union that is built in a loop stays one step.
            inputs = left._step.inputs
            step = Step(f"{left._step.sql} UNION ALL SELECT * FROM {slot(len(inputs))}", (*inputs, right._step))
        return left._same_columns(step)

    def union(self, other: "DataFrame") -> "DataFrame":
        return self._combine("UNION ALL", other)

    unionAll = union

    def unionByName(self, other: "DataFrame", allowMissingColumns: bool = False) -> "DataFrame":
        ours, theirs = ({name.lower(): name for name in frame.columns} for frame in (self, other))
        if (lone := ours.keys() ^ theirs.keys()) and not allowMissingColumns:
            raise AnalysisException(f"only one side has the column `{min(lone)}`", "pass allowMissingColumns=True")
        names = ours | {key: name for key, name in theirs.items() if key not in ours}

        left, right = self._nested_types(), other._nested_types()
        both = {key: structs.union(left[key], right[key], allowMissingColumns) for key in left if key in right}

        def aligned(frame: DataFrame, own: dict[str, str], nested: dict[str, Any]) -> DataFrame:
            rebuilt = {key: structs.align(reference((own[key],)), nested[key], both[key]) for key in both}
            if list(own) == list(names) and not any(rebuilt.values()):
                return frame

            def item(key: str, name: str) -> Any:
                if node := rebuilt.get(key):
                    return Column(aliased(node, name))
                return quote(name) if key in own else lit(None).alias(name)

            return frame.select(*(item(key, name) for key, name in names.items()))

        return aligned(self, ours, left).union(aligned(other, theirs, right))

    def _nested_types(self) -> dict[str, Any]:
        """Of the columns that hold structs. An empty source is waited for only if the Python builds one."""
        if not self._typed() and not any("struct" in step.sql.lower() for step in self._step.closure()):
            return {}
        return {f.name.lower(): f.dataType for f in self.schema if "struct<" in f.dataType.simpleString()}

    def intersect(self, other: "DataFrame") -> "DataFrame":
        return self._combine("INTERSECT", other)

    def intersectAll(self, other: "DataFrame") -> "DataFrame":
        return self._combine("INTERSECT ALL", other)

    def subtract(self, other: "DataFrame") -> "DataFrame":
        return self._combine("EXCEPT", other)

    def exceptAll(self, other: "DataFrame") -> "DataFrame":
        return self._combine("EXCEPT ALL", other)

    # Groups

    def groupBy(self, *cols: Any) -> GroupedData:
        return GroupedData(self, flatten(cols))

    groupby = groupBy

    def rollup(self, *cols: Any) -> GroupedData:
        return GroupedData(self, flatten(cols), "ROLLUP")

    def cube(self, *cols: Any) -> GroupedData:
        return GroupedData(self, flatten(cols), "CUBE")

    def agg(self, *exprs: Any) -> "DataFrame":
        return self.groupBy().agg(*exprs)

    def unpivot(self, ids: Any, values: Any, variableColumnName: str, valueColumnName: str) -> "DataFrame":
        kept = self.select(ids)
        if values is None:
            values = [quote(name) for name in self.columns if not kept._layout().called(name)]
        source = self.select(*flatten((ids,)), *flatten((values,)))._published()
        names = ", ".join(map(quote, self.select(values).columns))
        clause = f"{quote(valueColumnName)} FOR {quote(variableColumnName)} IN ({names})"
        return DataFrame(Step(f"SELECT * FROM {slot(0)} UNPIVOT INCLUDE NULLS ({clause})", (source._step,)))

    melt = unpivot

    # What only steers Spark

    def _unchanged(self, *arguments: Any, **named: Any) -> Self:
        return self

    cache = persist = unpersist = checkpoint = localCheckpoint = hint = _unchanged
    repartition = repartitionByRange = coalesce = sortWithinPartitions = _unchanged

    def _shown(self, *arguments: Any, **named: Any) -> None:
        current().warn("a pipeline shows nothing while it is defined; query its tables with `alluvium sql`")

    show = display = printSchema = explain = _shown

    def createOrReplaceTempView(self, name: str) -> None:
        self.sparkSession._views[name.lower()] = self

    createTempView = registerTempTable = createOrReplaceTempView

    # Rows that Python looks at, while the pipeline is being defined

    def collect(self) -> list[types.Row]:
        source = self._published(unique=False)
        return rows.fetch(source._step, source.schema, [field.stored for field in source._layout().all()])

    def toLocalIterator(self) -> Iterable[types.Row]:
        return iter(self.collect())

    def take(self, num: int) -> list[types.Row]:
        return self.limit(num).collect()

    def head(self, n: int | None = None) -> Any:
        return self.take(n) if n is not None else next(iter(self.take(1)), None)

    def first(self) -> Any:
        return self.head()

    def count(self) -> int:
        return int(self.groupBy().count().collect()[0][0])

    def isEmpty(self) -> bool:
        return not self.select(lit(1).alias("one")).take(1)

    def toPandas(self) -> Any:
        import pandas

        return pandas.DataFrame.from_records([tuple(row) for row in self.collect()], columns=self.columns)
