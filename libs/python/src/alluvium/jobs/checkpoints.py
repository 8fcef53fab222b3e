"""What a query's `checkpointLocation` holds: only the names under which the storage keeps its progress.

The services read and write that file, since they have the credentials of an object store.
"""

import re
import uuid
from dataclasses import dataclass

from ..pipelines import text
from ..pipelines.catalog import has_table
from ..pipelines.context import current
from ..pipelines.problems import AnalysisException

_FILE = "alluvium.json"
_SCHEMA = "_jobs"


@dataclass
class Checkpoint:
    # None for one that lasts only as long as its query.
    location: str | None
    id: str
    pipeline: str
    # The full name of its table, as SQL.
    table: str
    # That table has been made.
    has_begun: bool = False

    def save(self) -> None:
        if self.location:
            names = ", ".join(f"{text.string(getattr(self, key))} AS `{key}`" for key in ("id", "pipeline", "table"))
            current().run(
                f"COPY (SELECT {names}, {self.has_begun} AS has_begun) TO {text.string(_file(self.location))}"
            )

    def note_progress(self) -> None:
        if not self.has_begun and has_table(self.table):
            self.has_begun = True
            self.save()


def advice(help: str) -> str:
    """The services' own is for a pipeline, and a query has no full refresh."""
    anew = "start the query anew, with another checkpointLocation"
    return re.sub(r"rebuild [^;]*? with --full-refresh(; ALTER TABLE .. RESET CHECKPOINT.*)?", anew, help)


def own_table(name: str) -> str:
    """The full name, as SQL, of a table that a job makes for itself."""
    return ".".join(map(text.quote, filter(None, [current().place()[0], _SCHEMA, name])))


def vacuum(table: str) -> None:
    """Nobody would think of a job's own tables when a row is to be erased."""
    unchecked = {"spark.databricks.delta.retentionDurationCheck.enabled": "false"}
    current().run(f"VACUUM {table} RETAIN 0 HOURS", settings=unchecked)


def _file(location: str) -> str:
    return f"{location.rstrip('/')}/{_FILE}"


def files_in(folder: str) -> list[str]:
    """The names of those that lie directly in it."""
    try:
        found = current().run(f"SELECT path FROM list_files({text.string(folder)})")
    except AnalysisException as error:
        if not re.match(r"there (is|are) no ", error.message):
            raise
        return []
    return [path.rsplit("/", 1)[-1] for path in found["path"].to_pylist()]


def of(location: str | None, label: str) -> Checkpoint:
    names = files_in(location) if location else []
    if location and _FILE in names:
        schema = "id STRING, pipeline STRING, `table` STRING, has_begun BOOLEAN"
        source = f"read_files({text.string(_file(location))}, format => 'json', schema => '{schema}')"
        (row,) = current().run(f"SELECT id, pipeline, `table`, has_begun FROM {source}").to_pylist()
        found = Checkpoint(location, row["id"], row["pipeline"], text.name(row["table"]), row["has_begun"])
        if found.has_begun and not has_table(found.table):
            raise AnalysisException(
                f"the checkpoint {location} has its progress in {found.table}, which this storage does not have",
                "run the job on its own storage, or delete the checkpoint to start again",
            )
        return found
    if "metadata" in names:
        raise AnalysisException(
            f"{location} is a checkpoint of Spark's, which cannot be read, and starting again would repeat its rows",
            "choose another location, and start the source where Spark stopped, with startingVersion or modifiedAfter",
        )
    own, label = str(uuid.uuid4()), re.sub(r"[^a-z0-9]+", "_", label.lower()).strip("_")[-60:] or "query"
    table = own_table(f"{label}_{own[:8]}")
    made = Checkpoint(location, own, f"{current().definition.get('name') or 'job'}.{label}.{own[:8]}", table)
    made.save()
    return made
