"""A Delta table's log, followed from outside while it is being written."""

import json
from pathlib import Path
from typing import Any


class Log:
    """What the commits up to the last `catch_up` say. `newest` is the greatest value seen in a column of that name."""

    def __init__(self, table: Path) -> None:
        self.live_files = 0
        self.newest = -1
        self._folder = table / "_delta_log"
        self._sizes: list[int] = []

    def catch_up(self) -> "Log":
        while (commit := self._folder / f"{len(self._sizes):020}.json").exists():
            text = commit.read_bytes()
            self._sizes.append(len(text))
            for line in text.splitlines():
                self._apply(json.loads(line))
        return self

    def stored_bytes(self) -> int:
        return sum(self._sizes) + sum(file.stat().st_size for file in self._folder.glob("[0-9]*.parquet"))

    def bytes_to_open(self) -> int:
        """The last checkpoint and the commits after it, which is all that a reader loads."""
        pointer = self._folder / "_last_checkpoint"
        version = json.loads(pointer.read_text())["version"] if pointer.exists() else -1
        parts = self._folder.glob(f"{version:020}.checkpoint*.parquet")
        return sum(part.stat().st_size for part in parts) + sum(self._sizes[version + 1 :])

    def _apply(self, action: dict[str, Any]) -> None:
        if "remove" in action:
            self.live_files -= 1
        elif "add" in action:
            self.live_files += 1
            self.newest = max(self.newest, _newest(action["add"]))


def newest(commit: bytes) -> int:
    """The greatest value of the column `newest` in the files that one commit adds."""
    actions = map(json.loads, commit.splitlines())
    return max((_newest(action["add"]) for action in actions if "add" in action), default=-1)


def _newest(add: dict[str, Any]) -> int:
    return int(json.loads(add.get("stats") or "{}").get("maxValues", {}).get("newest", -1))
