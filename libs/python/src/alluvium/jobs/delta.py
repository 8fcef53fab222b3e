"""`delta.tables.DeltaTable`. Each call is one statement."""

from typing import Any, NoReturn, Self

from pyspark.sql import Column

from ..pipelines import columns, plans, reader, sql_text, text
from ..pipelines.catalog import has_table
from ..pipelines.context import current
from ..pipelines.expressions import Node, parse, reference, render, rewrite
from ..pipelines.frame import Frame
from ..pipelines.problems import AnalysisException, Refusal


def _node(value: Any) -> Node:
    if not isinstance(value, Node | Column | str):
        raise AnalysisException(f"expected SQL or a column, and got {type(value).__name__}", "a constant needs lit()")
    return value if isinstance(value, Node) else parse(value) if isinstance(value, str) else columns.of_column(value)


def _run(sql: str, views: dict[str, Frame] | None = None) -> Any:
    return plans.data_frame(sql_text.run(sql, {**current().views, **(views or {})}))


class Merge:
    def __init__(self, target: str, alias: str, frame: Frame | None, source: Frame, condition: Any) -> None:
        self._target, self._alias, self._frame, self._source = target, alias, frame, source
        self._source_alias = source.alias or next(iter(source.layout().qualifiers - {alias.lower()}), "_source")
        self._condition, self._evolves = self._sql(condition), False
        self._clauses: list[tuple[str, str]] = []

    def _sql(self, value: Any) -> str:
        def qualified(name: Node) -> Node:
            if name.origin is None:
                return name
            is_target = self._frame and name.origin.number in self._frame.ancestors
            is_source = name.origin.number in self._source.ancestors and not is_target
            return reference(self._source_alias if is_source else self._alias, *name.parts)

        return render(rewrite(_node(value), qualified))

    def when(self, case: str, condition: Any, verb: str, values: dict[str, Any] | None) -> Self:
        """Without `values`, all columns are taken from the source."""
        pairs = {text.name(name): self._sql(value) for name, value in (values or {}).items()}
        if verb == "UPDATE":
            verb += " SET " + (", ".join(f"{name} = {value}" for name, value in pairs.items()) or "*")
        elif verb == "INSERT":
            verb += f" ({', '.join(pairs)}) VALUES ({', '.join(pairs.values())})" if pairs else " *"
        self._clauses.append(
            (case, f"WHEN {case}{'' if condition is None else f' AND ({self._sql(condition)})'} THEN {verb}")
        )
        return self

    def whenMatchedUpdate(self, condition: Any = None, set: dict[str, Any] | None = None) -> Self:
        return self.when("MATCHED", condition, "UPDATE", _given(set))

    def whenMatchedUpdateAll(self, condition: Any = None) -> Self:
        return self.when("MATCHED", condition, "UPDATE", None)

    def whenMatchedDelete(self, condition: Any = None) -> Self:
        return self.when("MATCHED", condition, "DELETE", None)

    def whenNotMatchedInsert(self, condition: Any = None, values: dict[str, Any] | None = None) -> Self:
        return self.when("NOT MATCHED", condition, "INSERT", _given(values))

    def whenNotMatchedInsertAll(self, condition: Any = None) -> Self:
        return self.when("NOT MATCHED", condition, "INSERT", None)

    def whenNotMatchedBySourceUpdate(self, condition: Any = None, set: dict[str, Any] | None = None) -> Self:
        return self.when("NOT MATCHED BY SOURCE", condition, "UPDATE", _given(set))

    def whenNotMatchedBySourceDelete(self, condition: Any = None) -> Self:
        return self.when("NOT MATCHED BY SOURCE", condition, "DELETE", None)

    def withSchemaEvolution(self) -> Self:
        self._evolves = True
        return self

    def execute(self) -> Any:
        clauses = " ".join(sql for _, sql in sorted(self._clauses, key=lambda clause: len(clause[0])))
        into = f"MERGE{' WITH SCHEMA EVOLUTION' * self._evolves} INTO {self._target} AS {text.quote(self._alias)}"
        using = f"USING _merged AS {text.quote(self._source_alias)}"
        return _run(f"{into} {using} ON {self._condition} {clauses}", {"_merged": self._source})


def _given(values: dict[str, Any] | None) -> dict[str, Any]:
    if not values:
        raise AnalysisException("this needs a dict from columns to their values")
    return values


class _Optimize:
    def __init__(self, sql: str) -> None:
        self._sql = sql

    def where(self, partitionFilter: str) -> "_Optimize":
        return _Optimize(f"{self._sql} WHERE {text.fragment(partitionFilter)}")

    def executeCompaction(self) -> Any:
        return _run(self._sql)

    def executeZOrderBy(self, *cols: Any) -> Any:
        names = cols[0] if cols and isinstance(cols[0], list | tuple) else cols
        return _run(f"{self._sql} ZORDER BY ({', '.join(map(text.name, names))})")


class DeltaTable:
    def __init__(self, name: str, frame: Frame, alias: str) -> None:
        self._name, self._frame, self._alias = name, frame, alias

    @classmethod
    def forName(cls, sparkSession: Any, tableOrViewName: str) -> Self:
        name = text.name(tableOrViewName)
        frame = reader.table(name, {}, streaming=False)
        return cls(name, frame, text.split_name(name)[-1])

    @classmethod
    def forPath(cls, sparkSession: Any, path: str, hadoopConf: Any = None) -> Self:
        return cls.forName(sparkSession, text.delta_path(path)).alias("_target")

    @classmethod
    def isDeltaTable(cls, sparkSession: Any, identifier: str) -> bool:
        current().note_look()
        return has_table(text.delta_path(identifier))

    def alias(self, aliasName: str) -> Self:
        return type(self)(self._name, reader.aliased(self._frame, aliasName), aliasName)

    def toDF(self) -> Any:
        return plans.data_frame(self._frame)

    def merge(self, source: Any, condition: Any) -> Merge:
        return Merge(self._name, self._alias, self._frame, plans.frame_of(source), condition)

    def _where(self, condition: Any) -> str:
        return "" if condition is None else f" WHERE {render(_node(condition))}"

    def delete(self, condition: Any = None) -> None:
        _run(f"DELETE FROM {self._name} AS {text.quote(self._alias)}{self._where(condition)}")

    def update(self, condition: Any = None, set: dict[str, Any] | None = None) -> None:
        pairs = ", ".join(f"{text.name(name)} = {render(_node(value))}" for name, value in _given(set).items())
        _run(f"UPDATE {self._name} AS {text.quote(self._alias)} SET {pairs}{self._where(condition)}")

    def history(self, limit: int | None = None) -> Any:
        return _run(f"DESCRIBE HISTORY {self._name}{'' if limit is None else f' LIMIT {int(limit)}'}")

    def detail(self) -> Any:
        return _run(f"DESCRIBE DETAIL {self._name}")

    def vacuum(self, retentionHours: float | None = None) -> Any:
        return _run(
            f"VACUUM {self._name}{'' if retentionHours is None else f' RETAIN {float(retentionHours):g} HOURS'}"
        )

    def optimize(self) -> _Optimize:
        return _Optimize(f"OPTIMIZE {self._name}")

    def restoreToVersion(self, version: int) -> Any:
        return _run(f"RESTORE TABLE {self._name} TO VERSION AS OF {int(version)}")

    def restoreToTimestamp(self, timestamp: str) -> Any:
        return _run(f"RESTORE TABLE {self._name} TO TIMESTAMP AS OF {text.string(timestamp)}")

    @staticmethod
    def create(sparkSession: Any = None) -> NoReturn:
        raise Refusal("DeltaTable's builder", "use spark.sql('CREATE TABLE ...')")

    createIfNotExists = createOrReplace = replace = create
