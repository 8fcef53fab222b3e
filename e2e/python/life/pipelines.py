"""What a pipeline defines, and drawing one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from random import Random

from life.rows import EVENT_COLUMNS, FOLDERS

EXPORTS = "exports"


class Kind(StrEnum):
    APPEND = "append"
    DISTINCT = "distinct"
    AGGREGATE = "aggregate"
    CDC = "cdc"
    SNAPSHOT = "snapshot"
    MERGE = "merge"
    VIEW = "view"
    PLAIN = "plain"  # Made by hand, for a stream to join.


@dataclass
class Flow:
    key: str  # What the model knows it by, whatever its name.
    source: str  # A folder or a table.
    name: str | None = None
    drops: int | None = None  # Its filter drops the rows whose `n` leaves this remainder by 5.
    joins: str | None = None
    is_left_join: bool = False
    is_distinct: bool = False
    is_file_by_file: bool = False

    @property
    def reads_files(self) -> bool:
        return self.source in (*FOLDERS, EXPORTS)


@dataclass
class Table:
    name: str
    kind: Kind
    flows: list[Flow] = field(default_factory=list)
    key: str = "id"  # The key of events, or what is grouped by.
    keeps_history: bool = False
    is_versioned: bool = False
    is_incremental: bool = False
    is_protected: bool = False
    quarantines: bool = False
    expires: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        """As fields of `Row`."""
        if self.kind in (Kind.APPEND, Kind.DISTINCT):
            return EVENT_COLUMNS
        if self.kind in (Kind.AGGREGATE, Kind.VIEW):
            return self.key, "members", "n"
        if not self.keeps_history:
            return "id", "who", "n"
        has_clock_times = self.kind == Kind.SNAPSHOT and not self.is_versioned
        return ("id", "who", "n", "is_current") if has_clock_times else ("id", "who", "n", "seq", "until")

    @property
    def inputs(self) -> set[str]:
        sources = {flow.source for flow in self.flows if not flow.reads_files}
        return sources | {flow.joins for flow in self.flows if flow.joins}


@dataclass
class Pipeline:
    tables: dict[str, Table] = field(default_factory=dict)  # Each after those that it reads.
    skips_changes: bool = True
    is_wide: bool = False
    calls_python: bool = False

    def __iter__(self) -> Iterator[Table]:
        return iter(self.tables.values())

    def of_kind(self, *kinds: Kind) -> list[Table]:
        return [table for table in self if table.kind in kinds]

    def defined(self) -> list[Table]:
        return [table for table in self if table.kind != Kind.PLAIN]

    def folders(self) -> list[str]:
        return sorted({flow.source for table in self for flow in table.flows if flow.reads_files})

    def streams_of(self, name: str) -> list[tuple[Table, Flow]]:
        readers = (table for table in self if table.kind != Kind.VIEW)
        return [(table, flow) for table in readers for flow in table.flows if flow.source == name]

    def below(self, names: Iterable[str], *, through_protected: bool = True) -> list[str]:
        """These tables and all that depends on them."""
        found = set(names)
        for table in self:
            if table.inputs & found and (through_protected or not table.is_protected):
                found.add(table.name)
        return [name for name in self.tables if name in found]

    def origins(self, source: str) -> set[str]:
        if source not in self.tables:
            return {source}
        return {origin for flow in self.tables[source].flows for origin in self.origins(flow.source)}


KINDS = {
    Kind.APPEND: 6,
    Kind.DISTINCT: 2,
    Kind.AGGREGATE: 2,
    Kind.CDC: 4,
    Kind.SNAPSHOT: 1,
    Kind.MERGE: 2,
    Kind.VIEW: 3,
}


def draw_pipeline(random: Random) -> Pipeline:
    pipeline, size = Pipeline(skips_changes=random.random() < 0.85), random.randint(3, 6)
    _add_table(random, pipeline, Kind.APPEND)
    while len(pipeline.tables) < size:
        kind = random.choices(list(KINDS), list(KINDS.values()))[0]
        if kind != Kind.SNAPSHOT or not pipeline.of_kind(kind):
            _add_table(random, pipeline, kind)
    return pipeline


def draw_filter(random: Random) -> int | None:
    return random.choice([None, None, None, 1, 2, 3, 4])


def _add_table(random: Random, pipeline: Pipeline, kind: Kind) -> None:
    table = Table(f"{kind}_{len(pipeline.tables)}", kind)
    if kind == Kind.VIEW:
        source = random.choice(pipeline.defined())
        table.flows = [Flow(table.name, source.name, drops=draw_filter(random))]
        table.key = "who" if "who" in source.columns else source.key
        table.is_incremental = random.random() < 0.7
    elif kind == Kind.SNAPSHOT:
        table.flows = [Flow(table.name, EXPORTS)]
        table.is_versioned = random.random() < 0.5
    else:
        _add_streams(random, pipeline, table)
    if kind in (Kind.CDC, Kind.SNAPSHOT):
        table.key, table.keeps_history = random.choice(["id", "who"]), random.random() < 0.5
    elif kind == Kind.AGGREGATE:
        table.key = random.choice(["id", "who", "who", "day"])
    if kind in (Kind.APPEND, Kind.CDC) and not table.flows[0].is_distinct:
        table.quarantines = random.random() < 0.25
    table.expires = kind == Kind.APPEND and random.random() < 0.15
    table.is_protected = kind != Kind.VIEW and bool(table.inputs) and random.random() < 0.15
    pipeline.tables[table.name] = table


def _add_streams(random: Random, pipeline: Pipeline, table: Table) -> None:
    streams = [each.name for each in pipeline.of_kind(Kind.APPEND, Kind.DISTINCT)]
    source = random.choice(streams if streams and random.random() < 0.85 else FOLDERS)
    first = _draw_flow(random, pipeline, table, source)
    table.flows.append(first)
    others = [each for each in (*streams, *FOLDERS) if pipeline.origins(each).isdisjoint(pipeline.origins(source))]
    if table.kind == Kind.CDC and not first.joins and random.random() < 0.2:
        first.is_distinct = True
    elif table.kind in (Kind.APPEND, Kind.CDC, Kind.MERGE) and others and random.random() < 0.25:
        second = _draw_flow(random, pipeline, table, random.choice(others))
        second.name = second.key
        table.flows.append(second)


def _draw_flow(random: Random, pipeline: Pipeline, table: Table, source: str) -> Flow:
    flow = Flow(f"{table.name}_{source}", source, drops=draw_filter(random))
    flow.is_file_by_file = flow.reads_files and random.random() < 0.3
    if table.kind == Kind.MERGE or random.random() < 0.2:
        flow.name = flow.key
    if table.kind in (Kind.APPEND, Kind.CDC) and pipeline.tables and random.random() < 0.3:
        keyed = pipeline.of_kind(Kind.CDC, Kind.SNAPSHOT, Kind.MERGE)
        flow.joins = random.choice(["rates", *(each.name for each in keyed if not each.keeps_history)])
        flow.is_left_join = random.random() < 0.5
        pipeline.tables.setdefault(flow.joins, Table(flow.joins, Kind.PLAIN))
    return flow
