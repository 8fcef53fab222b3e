"""What a translation knows: the SQL half of the pipeline, its settings, and the catalog that it may ask."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .problems import AnalysisException, NotYetKnown, Place, here

if TYPE_CHECKING:
    from .graph import Graph

Message = dict[str, Any]


@dataclass
class Context:
    definition: Message
    syntax_only: bool
    send: Callable[[Message], Message]
    graph: "Graph"
    warnings: list[str] = field(default_factory=list)
    # From `spark.conf.set`.
    settings: dict[str, str] = field(default_factory=dict)
    # The USE statements that have been run.
    namespace: list[str] = field(default_factory=list)
    # A parameter without a value has been read, so a failure may be the stand-in's fault.
    has_stand_ins: bool = False
    # Reading a path that does not exist fails at once, which is how snapshot functions find their end.
    checks_paths: bool = False

    def warn(self, message: str, place: Place | None = None) -> None:
        place = place or here()
        warning = f"{place}: {message}" if place else message
        if warning not in self.warnings:
            self.warnings.append(warning)

    def configuration(self) -> dict[str, str]:
        return {**(self.definition.get("configuration") or {}), **self.settings}

    def ask(self, question: Message) -> Message:
        if self.syntax_only:
            raise NotYetKnown("this needs the data")
        answer = self.send(question)
        if problem := answer.get("problem"):
            at = problem.get("location") or {}
            is_placed = "describe" in question and at.get("file")
            place = Place(at["file"], int(at["line"])) if is_placed else None
            raise AnalysisException(problem["message"], problem.get("help") or "", place)
        return answer

    def mounted(self, written: str) -> str | None:
        """Where a path is, if a mount covers it. It follows the rule that the services apply to paths in SQL."""
        path, located, longest = _canonical(written), None, -1
        for source, target in (self.definition.get("mounts") or {}).items():
            prefix = _canonical(source).rstrip("/")
            if (path == prefix or path.startswith(prefix + "/")) and len(prefix) > longest:
                located, longest = target.rstrip("/") + path[len(prefix) :], len(prefix)
        return located

    def locate(self, written: str) -> str:
        """Where a path in SQL would lead."""
        located = self.mounted(written) or written
        base = self.definition.get("base_path")
        return located if not base or re.match(r"/|[^/]*:(/|$)", located) else f"{base.rstrip('/')}/{located}"


def _canonical(path: str) -> str:
    return re.sub(r"^(dbfs:/*|/dbfs/+)", "/", path)


_current: list[Context] = []


def begin(context: Context) -> None:
    _current[:] = [context]


def current() -> Context:
    return _current[0]
