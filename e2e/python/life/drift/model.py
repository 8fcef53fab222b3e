"""The pipeline below the feed, as SQL and as a model."""

from collections import Counter, defaultdict
from copy import deepcopy
from dataclasses import dataclass, field
from random import Random

from life.contents import Changes, Contents
from life.drift.feed import WORD, Event, Feed, Format, moment
from life.pipelines import Flow, Kind, Table
from life.rows import Row

FEED, VIEW = "feed", "narrowed"
STORED = ("n", "id", "amount", "late", "day", "code")
TOTALS = ("id", "members", "amount", "late", "day")
SCHEMA = "n INT, id STRING, seq BIGINT, op STRING, amount DOUBLE, late INT, day TIMESTAMP, code STRING"
PASSED_ON = ", ".join(Event._fields)


@dataclass
class State:
    """What a RESTORE puts back. A row stands for the event at the place `n` of the feed."""

    contents: Contents
    seen: set[int] = field(default_factory=set)


@dataclass
class Dataset:
    table: Table
    state: State = field(init=False)
    quarantine: dict[int, Row] = field(init=False)

    def __post_init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.state, self.quarantine = State(Changes() if self.table.kind == Kind.CDC else Contents()), {}

    @property
    def flow(self) -> Flow:
        return self.table.flows[0]

    @property
    def source(self) -> str:
        return "bronze" if self.flow.source == VIEW else self.flow.source


class Model:
    def __init__(self, feed: Feed, random: Random) -> None:
        def dataset(name: str, kind: Kind, *sources: str, **settings: bool) -> Dataset:
            return Dataset(Table(name, kind, [Flow(name, random.choice(sources), f"into_{name}")], **settings))

        self.feed = feed
        self.datasets = [
            dataset("bronze", Kind.APPEND, FEED),
            dataset("silver", Kind.APPEND, "bronze", VIEW, quarantines=random.random() < 0.6),
            dataset("latest", Kind.CDC, "bronze", VIEW, "silver"),
            dataset("history", Kind.CDC, "bronze", VIEW, "silver", keeps_history=True),
            dataset("totals", Kind.VIEW, "bronze", "silver", "latest", is_incremental=random.random() < 0.7),
        ]
        if random.random() < 0.4:
            self.datasets.append(dataset("running", Kind.AGGREGATE, "bronze", "silver"))
        self.datasets[0].flow.is_file_by_file = random.random() < 0.3

    def fork(self) -> "Model":
        return deepcopy(self, {id(self.feed): self.feed})

    def below(self, top: Dataset) -> list[Dataset]:
        found = [top]
        for dataset in self.datasets:
            if any(dataset.source == above.table.name for above in found):
                found.append(dataset)
        return found

    def run(self, end: int | None = None) -> None:
        """Takes in the feed, or its first events."""
        rows = {FEED: [Row(str(e.id), n=e.n, seq=e.seq, op=e.op) for e in self.feed.events[:end]]}
        for dataset in self.datasets:
            if dataset.table.kind == Kind.VIEW:
                dataset.state.contents.rows = list(rows[dataset.source])
            else:
                self._take(dataset, [row for row in rows[dataset.source] if end is None or row.n < end])
            rows[dataset.table.name] = dataset.state.contents.rows

    def _take(self, dataset: Dataset, rows: list[Row]) -> None:
        table, state = dataset.table, dataset.state
        for row in (row for row in rows if row.n not in state.seen and row.n % 5 != dataset.flow.drops):
            is_misfit = self.feed.events[row.n].amount == WORD
            is_bad = (table.quarantines and row.n % 4 == 3) or (table.kind == Kind.CDC and is_misfit and row.op != "D")
            if is_bad or (is_misfit and dataset.source == FEED and self.feed.format == Format.GIVEN):
                dataset.quarantine[row.n] = row
            if not is_bad:
                state.contents.take(table, dataset.flow, [row])
        state.seen.update(row.n for row in rows)

    def tables(self) -> dict[str, tuple[tuple[str, ...], Counter[tuple]]]:
        """The columns and rows of each table."""
        tables = {}
        for dataset in self.datasets:
            table, rows = dataset.table, dataset.state.contents.rows
            if table.kind in (Kind.VIEW, Kind.AGGREGATE):
                tables[table.name] = TOTALS, Counter(self._totals(rows))
                continue
            spans = ("seq", "until") if table.keeps_history else ()
            tables[table.name] = STORED + spans, Counter(self._values(row) + row.values(spans) for row in rows)
            tables[f"{table.name}_quarantine"] = STORED, Counter(map(self._values, dataset.quarantine.values()))
        return tables

    def _values(self, row: Row) -> tuple:
        event = self.feed.events[row.n]
        amount = None if event.amount == WORD else event.amount
        return event.n, str(event.id), amount, event.late, moment(event.day), str(event.code)

    def _totals(self, rows: list[Row]) -> list[tuple]:
        groups = defaultdict(list)
        for row in rows:
            groups[row.id].append(self._values(row))
        totals = []
        for key, members in groups.items():
            _, _, amounts, lates, days, _ = (
                [value for value in column if value is not None] for column in zip(*members, strict=True)
            )
            totals.append((key, len(members), sum(amounts) if amounts else None, max(lates, default=None), max(days)))
        return totals

    def spell(self) -> str:
        statements = [f"CREATE TEMPORARY VIEW {VIEW} AS SELECT {PASSED_ON} FROM {self._stream('bronze')}"]
        return "".join(f"{statement};\n" for statement in statements + list(map(self._definition, self.datasets)))

    def _definition(self, dataset: Dataset) -> str:
        table, flow = dataset.table, dataset.flow
        totals = "SELECT id, count(*) AS members, sum(amount) AS amount, max(late) AS late, max(day) AS day"
        if table.kind == Kind.VIEW:
            policy = " REFRESH POLICY INCREMENTAL" if table.is_incremental else ""
            return f"CREATE MATERIALIZED VIEW {table.name}{policy} AS {totals} FROM {flow.source} GROUP BY id"
        heading, rows = f"CREATE STREAMING TABLE {table.name}", self._stream(flow.source)
        if table.kind == Kind.AGGREGATE:
            return f"{heading} AS {totals} FROM {rows} GROUP BY id"
        if table.quarantines:
            heading += " (CONSTRAINT sound EXPECT (n % 4 <> 3) ON VIOLATION QUARANTINE)"
        items = PASSED_ON if table.name == "silver" else "*"
        query = f"SELECT {items} FROM {rows}" + ("" if flow.drops is None else f" WHERE n % 5 <> {flow.drops}")
        action = f"INSERT INTO {table.name} BY NAME {query}"
        if table.kind == Kind.CDC:
            action = (
                f"APPLY CHANGES INTO {table.name} FROM ({query})\n  KEYS (id) APPLY AS DELETE WHEN op = 'D'"
                f" SEQUENCE BY seq COLUMNS {', '.join(STORED)} STORED AS SCD TYPE {2 if table.keeps_history else 1}"
            )
        return f"{heading};\nCREATE FLOW {flow.name} AS {action}"

    def _stream(self, source: str) -> str:
        if source != FEED:
            return f"STREAM({source})" + ("" if source == VIEW else " WITH (skipChangeCommits = true)")
        options = {
            Format.GIVEN: f"format => 'json', schema => '{SCHEMA}'",
            Format.JSON: "format => 'json', inferTimestamp => true",
        }.get(self.feed.format, f"format => '{self.feed.format}'")
        limit = ", maxFilesPerTrigger => 1" if self.datasets[0].flow.is_file_by_file else ""
        return f"STREAM read_files('{FEED}', {options}{limit})"
