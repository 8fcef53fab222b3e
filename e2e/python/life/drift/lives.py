"""What happens to the pipeline while its types change. After each step, every table equals the model."""

import os
from collections import Counter
from copy import deepcopy
from datetime import date
from pathlib import Path
from random import Random

from life.drift.feed import KEYS, WORD, Feed, Format, moment
from life.drift.model import FEED, Dataset, Model, State
from life.folder import LONG_AGO, Folder
from life.lives import require, run_command, sql_command
from life.outcomes import describe
from life.pipelines import Kind, draw_filter


class DriftingLife:
    def __init__(self, path: Path, random: Random) -> None:
        self.folder, self.random = Folder(path), random
        self.feed = Feed(random.choice([Format.JSON, Format.CSV, *Format]))
        self.model = Model(self.feed, random)
        self.log = [self.model.spell()]
        self.earlier: list[tuple[Dataset, int, State]] = []  # Where a RESTORE may go.
        self.folder.define(self.model.spell())
        (path / FEED).mkdir()

    def live(self) -> None:
        self._land()
        self._run()
        steps = {
            self.run: 4,
            self.kill: 4,
            self.edit: 2,
            self.rename_flow: 1,
            self.rename_table: 1,
            self.restore: 4,
            self.refresh: 2,
            self.delete: 3,
            self.purge: 2,
        }
        for step in self.random.choices(list(steps), list(steps.values()), k=7):
            step()
        self.run()

    # Steps. Each leaves the tables up to date with one another.

    def run(self) -> None:
        self._drift()
        self._run()

    def kill(self) -> None:
        """Each table is as it was, or has taken in some of the files."""
        for _ in range(self.random.randint(1, 2)):
            self._drift()
            self._execute(run_command(), kill_at=self.random.uniform(0.2, 1.2))
            forks = [self.model.fork() for _ in self.feed.ends]
            for fork, end in zip(forks, self.feed.ends, strict=True):
                fork.run(end)
            self._compare(self.model, *forks)
        self._run()

    def edit(self) -> None:
        dataset, drops = self._choose(Kind.APPEND, Kind.CDC), draw_filter(self.random)
        dataset.flow.drops = drops
        self.earlier.clear()
        self._redefine(f"{dataset.table.name} drops n % 5 = {drops}")

    def rename_flow(self) -> None:
        flow = self._choose(Kind.APPEND, Kind.CDC).flow
        flow.name = f"{flow.key}_{len(self.log)}"
        self._redefine(f"the flow into {flow.key} is called {flow.name}")

    def rename_table(self) -> None:
        """It is a new table then, which reads its source from the start."""
        dataset = self.random.choice([each for each in self.model.datasets if self.model.below(each) == [each]])
        dataset.table.name = f"{dataset.flow.key}_{len(self.log)}"
        dataset.reset()
        self.earlier.clear()
        self._redefine(f"the table {dataset.flow.key} is called {dataset.table.name}")

    def restore(self) -> None:
        targets = [each for each in self.earlier if each[1] != self.folder.version(each[0].table.name)]
        if targets:
            dataset, version, state = self.random.choice(targets)
            dataset.state = deepcopy(state)
            self._sql(f"RESTORE TABLE {dataset.table.name} TO VERSION AS OF {version}")
        self.random.choice([self.run, self._run, self.kill])()

    def refresh(self) -> None:
        """Not of inferred input with a word in it, since a first batch with a word makes the column text."""
        self._drift()
        has_words = self.feed.format != Format.GIVEN and any(event.amount == WORD for event in self.feed.events)
        top = self.random.choice(self.model.datasets[1 if has_words else 0 : 4])
        command = run_command("--full-refresh", top.table.name, "--allow-data-loss")
        self._run()
        if self.random.random() < 0.3:
            self._execute(command, kill_at=self.random.uniform(0.2, 1))
        self._execute(command)
        for dataset in self.model.below(top):
            dataset.reset()
        self.earlier.clear()
        self.model.run()
        self._compare(self.model)

    def delete(self) -> None:
        dataset, key = self._choose(Kind.APPEND, Kind.CDC), str(self.random.choice(KEYS))
        dataset.state.contents.delete(dataset.table, lambda row: row.id == key)
        dataset.quarantine = {n: row for n, row in dataset.quarantine.items() if row.id != key}
        self.earlier.clear()
        self._sql(f"DELETE FROM {dataset.table.name} WHERE id = '{key}'")
        self.random.choice([self.run, self.purge])()

    def purge(self) -> None:
        for dataset in self.model.datasets:
            dataset.state.contents.purge()
        self.earlier.clear()
        self._sql(*(f"REORG TABLE {dataset.table.name} APPLY (PURGE)" for dataset in self.model.datasets))
        self.run()

    # Their parts

    def _choose(self, *kinds: Kind) -> Dataset:
        return self.random.choice([dataset for dataset in self.model.datasets if dataset.table.kind in kinds])

    def _drift(self) -> None:
        for _ in range(self.random.randint(1, 2)):
            self.feed.drift(self.random)
            self._land()

    def _land(self) -> None:
        events, number = self.feed.draw(self.random), len(self.feed.ends) - 1
        file = self.folder.folder / FEED / f"{number:03}"
        self.feed.write(file, events)
        os.utime(file, (LONG_AGO + number,) * 2)
        self.log.append(f"land {file.name}, with {', '.join(sorted(self.feed.drifts)) or 'the first types'}")
        self.log += [f"    {describe(event._fields, event)}" for event in events]

    def _redefine(self, what: str) -> None:
        self.log.append(f"edit: {what}")
        self.folder.define(self.model.spell())
        self.run()

    def _run(self) -> None:
        self._execute(run_command())
        self.model.run()
        self._compare(self.model)
        for dataset in self.model.datasets:
            if dataset.table.kind in (Kind.APPEND, Kind.CDC):
                self.earlier.append((dataset, self.folder.version(dataset.table.name), deepcopy(dataset.state)))

    def _sql(self, *statements: str) -> None:
        self._execute(sql_command(*statements))
        self._compare(self.model)

    def _execute(self, command: list[str], kill_at: float | None = None) -> None:
        self.log.append(f"alluvium {' '.join(command)}")
        [done] = self.folder.execute(command, kill_at=kill_at)
        if kill_at is not None and done.is_killed:
            self.log.append("    killed")
        else:
            require(done.status == 0, f"exit {done.status}: {done.errors.strip()}")

    def _compare(self, *models: Model) -> None:
        """Each table must be as in one of the models."""
        allowed, complaints = [model.tables() for model in models], []
        for name, (columns, wanted) in allowed[-1].items():
            rows = self.folder.rows(name, columns).elements()
            found = Counter(tuple(map(_widest, columns, values)) for values in rows)
            if all(found != tables[name][1] for tables in allowed):
                for word, odd in (("lacks", wanted - found), ("should not have", found - wanted)):
                    complaints += [f"{name} {word} {describe(columns, values)}" for values in odd.elements()]
        require(not complaints, "\n".join(complaints))


def _widest(column: str, value: object) -> object:
    """The value as it is once its column has widened."""
    if column in ("id", "code") and isinstance(value, int):
        return str(value)
    return moment(value) if isinstance(value, date) else value
