"""`DataFrame.write`, `writeTo` and `mergeInto`, as statements."""

import uuid
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql.connect.proto import MergeAction, WriteOperation, WriteOperationV2

from ..pipelines import columns, plans, text
from ..pipelines.catalog import has_table
from ..pipelines.context import TRANSACTION, current
from ..pipelines.expressions import render
from ..pipelines.frame import Frame
from ..pipelines.problems import AnalysisException, Refusal
from . import checkpoints, delta

FILES = ("parquet", "csv", "json")
_OF_FILES = {"header": "header", "sep": "sep", "delimiter": "sep", "escapeformulas": "escapeFormulas"}
# These only tune Spark, or are read elsewhere.
_IGNORED = (
    "path",
    "compression",
    "checkpointlocation",
    "maxrecordsperfile",
    "mergeschema",
    "overwriteschema",
    "optimizewrite",
)


def check_may_write(what: str) -> None:
    if not current().may_write:
        help = "return the DataFrame from a function with @dlt.table, or run the file by itself as a job"
        raise Refusal(f"`{what}` in a pipeline", help)


def lowered(options: Any) -> dict[str, str]:
    return {key.lower(): options[key] for key in sorted(options)}


def query_of(frame: Frame) -> str:
    if frame.step.streaming:
        raise AnalysisException("a stream cannot be written as a batch", "use writeStream")
    return frame.published().step.text()


@dataclass
class Table:
    """A Delta table, and how it is to be written."""

    # As SQL, which may give a path.
    name: str
    options: dict[str, str]
    partitions: list[str] = field(default_factory=list)
    clusters: list[str] = field(default_factory=list)
    properties: dict[str, str] = field(default_factory=dict)

    def _is_on(self, option: str) -> bool:
        return self.options.get(option, "").lower() == "true"

    def clauses(self) -> str:
        lists = [("PARTITIONED BY", self.partitions), ("CLUSTER BY", self.clusters)]
        properties = self.properties | {key: value for key, value in self.options.items() if key.startswith("delta.")}
        pairs = ", ".join(f"{text.string(key)} = {text.string(value)}" for key, value in properties.items())
        written = "".join(f" {words} ({', '.join(map(text.name, names))})" for words, names in lists if names)
        return written + (f" TBLPROPERTIES ({pairs})" if pairs else "")

    def _run(self, sql: str, query: str) -> None:
        given = (self.options.get("txnappid"), self.options.get("txnversion"))
        settings = {key: value for key, value in zip(TRANSACTION, given, strict=True) if value is not None}
        if mode := self.options.get("partitionoverwritemode"):
            settings["spark.sql.sources.partitionOverwriteMode"] = mode
        # The first write makes the table, and would be an INSERT the next time.
        current().write(sql, settings=settings, known_as=f"INTO {self.name} {query}")

    def create(self, query: str, how: str = "TABLE") -> None:
        self._run(f"CREATE {how} {self.name}{self.clauses()} AS {query}", query)

    def insert(self, query: str, overwrites: bool, by_name: bool = True) -> None:
        evolves = " WITH SCHEMA EVOLUTION" * self._is_on("mergeschema")
        condition = self.options.get("replacewhere") if overwrites else None
        verb = f"INSERT{evolves} {'OVERWRITE' if overwrites and not condition else 'INTO'}"
        replacing = f" REPLACE WHERE {text.fragment(condition)}" if condition else ""
        self._run(f"{verb} {self.name}{' BY NAME' * by_name}{replacing} {query}", query)

    def save(self, query: str, mode: str) -> None:
        if not has_table(self.name):
            self.create(query)
        elif mode == "overwrite" and self._is_on("overwriteschema") and "replacewhere" not in self.options:
            self.create(query, "OR REPLACE TABLE")
        elif mode in ("append", "overwrite"):
            self.insert(query, mode == "overwrite")
        elif mode != "ignore":
            raise AnalysisException(f"there is already a table {self.name}", "choose the mode 'append' or 'overwrite'")


def export(query: str, kind: str, path: str, options: dict[str, str], part: str | None) -> None:
    """Adds a file with that part in its name, or else replaces all."""
    if unknown := [key for key in options if key not in _OF_FILES and key not in _IGNORED]:
        raise Refusal(f"the option `{unknown[0]}` for writing files")
    # A program reads these, as it would Spark's.
    own = {"header": "false", "escapeFormulas": "false"} | {
        _OF_FILES[k]: v for k, v in options.items() if k in _OF_FILES
    }
    pairs = f" OPTIONS ({', '.join(f'{key} {text.string(value)}' for key, value in own.items())})" * (kind == "csv")
    if part is None:
        current().write(f"INSERT OVERWRITE DIRECTORY {text.string(path)} USING {kind}{pairs} {query}")
    else:
        file = f"{path.rstrip('/')}/part-{part}.{kind}"
        current().write(f"COPY ({query}) TO {text.string(file)} FORMAT {kind}{pairs}")


def _write(command: Any) -> None:
    check_may_write("write")
    query, options, kind = query_of(plans.input_of(command.input)), lowered(command.options), command.source.lower()
    mode = WriteOperation.SaveMode.Name(command.mode).removeprefix("SAVE_MODE_").lower()
    options["mergeschema"] = "true" if command.with_schema_evolution else options.get("mergeschema", "")
    path, layout = command.path or options.get("path"), ([*command.partitioning_columns], [*command.clustering_columns])
    if command.HasField("table") and path:
        raise Refusal("a table with a path of its own", "use saveAsTable() without the path, or save()")
    if command.HasField("table"):
        table = Table(text.name(command.table.table_name), options, *layout)
        if command.table.save_method == command.table.TABLE_SAVE_METHOD_INSERT_INTO:
            table.insert(query, mode == "overwrite", by_name=False)
        else:
            table.save(query, mode)
    elif kind == "noop":
        current().run(f"SELECT count(hash(CAST(struct(*) AS STRING))) FROM ({query})")
    elif kind not in ("", "delta", *FILES):
        raise Refusal(f"writing the format `{kind}`", "use delta, parquet, csv or json, or CREATE SINK in a pipeline")
    elif not path:
        raise AnalysisException("`save` needs a path")
    elif kind not in FILES:
        Table(text.delta_path(path), options, *layout).save(query, mode)
    elif any(layout):
        raise Refusal(f"partitions of {kind} files", "use the format delta")
    elif mode in ("append", "overwrite") or not checkpoints.files_in(path):
        export(query, kind, path, options, str(uuid.uuid4()) if mode == "append" else None)
    elif mode != "ignore":
        raise AnalysisException(f"there are already files in {path}", "choose the mode 'append' or 'overwrite'")


def _write_to(command: Any) -> None:
    check_may_write("writeTo")
    query, options = query_of(plans.input_of(command.input)), lowered(command.options)
    partitions = [render(columns.of(each)) for each in command.partitioning_columns]
    table = Table(
        text.name(command.table_name),
        options,
        partitions,
        [*command.clustering_columns],
        dict(command.table_properties),
    )
    options["mergeschema"] = "true" if command.with_schema_evolution else options.get("mergeschema", "")
    match command.mode:
        case WriteOperationV2.MODE_CREATE:
            table.create(query)
        case WriteOperationV2.MODE_REPLACE if not has_table(table.name):
            raise AnalysisException(f"there is no table {table.name}", "use createOrReplace()")
        case WriteOperationV2.MODE_REPLACE | WriteOperationV2.MODE_CREATE_OR_REPLACE:
            table.create(query, "OR REPLACE TABLE")
        case WriteOperationV2.MODE_OVERWRITE:
            options["replacewhere"] = render(columns.of(command.overwrite_condition))
            table.insert(query, overwrites=True)
        case mode:
            options["partitionoverwritemode"] = "dynamic"
            table.insert(query, mode == WriteOperationV2.MODE_OVERWRITE_PARTITIONS)


def _merge_into(command: Any) -> None:
    check_may_write("mergeInto")
    name = text.name(command.target_table_name)
    merge = delta.Merge(
        name,
        text.split_name(name)[-1],
        None,
        plans.input_of(command.source_table_plan),
        columns.of(command.merge_condition),
    )
    kinds = [("MATCHED", command.match_actions), ("NOT MATCHED", command.not_matched_actions)]
    for when, actions in [*kinds, ("NOT MATCHED BY SOURCE", command.not_matched_by_source_actions)]:
        for action in (each.merge_action for each in actions):
            verb, _, star = MergeAction.ActionType.Name(action.action_type).removeprefix("ACTION_TYPE_").partition("_")
            pairs = (
                None if star else {render(columns.of(each.key)): columns.of(each.value) for each in action.assignments}
            )
            merge.when(when, columns.of(action.condition) if action.HasField("condition") else None, verb, pairs)
    (merge.withSchemaEvolution() if command.with_schema_evolution else merge).execute()


COMMANDS = {"write_operation": _write, "write_operation_v2": _write_to, "merge_into_table_command": _merge_into}
