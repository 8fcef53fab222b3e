"""The datasets and flows that the Python declares, and their translation.

Their functions are called once all files have run, as on Databricks. One that needs the columns of another has that one
translated first, and the catalog then describes it.
"""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from . import carrying, steps, text
from .context import current
from .problems import AnalysisException, NotYetKnown, Place, Refusal, Unbuilt, as_problem, here
from .steps import Statement, Step

_PROBE = "_alluvium_columns"
_SQL_DATASET = (
    r"(?i)\b(?:streaming\s+table|live\s+table|materialized\s+view|view)\s+(?:if\s+not\s+exists\s+)?([\w`.${}-]+)"
)


@dataclass(eq=False)
class Declaration:
    """A dataset, or a flow into one."""

    name: str
    translate: Callable[["Declaration"], list[Statement]]
    # What stands in for it while it cannot be translated.
    placeholder: str | None = None
    is_view: bool = False
    place: Place = field(default_factory=lambda: here() or Place("<python>", 1))
    namespace: tuple[str, ...] = field(default_factory=lambda: tuple(current().namespace))
    statements: list[Statement] | None = None
    # A table's `spark_conf`, which its flows share.
    settings: dict[str, str] = field(default_factory=dict)
    # Properties that a flow needs its target to have, which are known once it is translated.
    sets_properties: bool = False
    properties: dict[str, str] = field(default_factory=dict)
    # For a view: the last parts of the names of the tables and views that it reads.
    reads: set[str] = field(default_factory=set)

    @property
    def key(self) -> str:
        return text.split_name(self.name.strip())[-1].lower()


class _Cycle(BaseException):
    def __init__(self, names: list[str]) -> None:
        self.names = names


class Graph:
    def __init__(self) -> None:
        self.declarations: list[Declaration] = []
        # Notebooks in SQL.
        self.sql_files: list[dict[str, str]] = []
        self._functions: list[Statement] = []
        self.has_loaded = False
        # Those of the pipeline's tables whose rows a dataset's function has asked for.
        self.looks_at: set[str] = set()
        self._translating: list[Declaration] = []
        self._described: dict[str, list[tuple[str, str]] | None] = {}
        self._runs: dict[Path, object] = {}

    def add(self, declaration: Declaration) -> None:
        if self.has_loaded:
            raise Refusal("defining a dataset inside the function of another", "define it at the top of the file")
        current().on_declaration()
        if self._is_first_run() and not current().is_interactive:
            self.declarations.append(declaration)

    def add_sql(self, sql: str) -> None:
        declaration = Declaration("function", lambda _: [])
        if self._is_first_run():
            self._functions.append(Statement(declaration.place, [(None, sql.strip())], preamble(declaration, {})))

    def _namesakes(self, declaration: Declaration) -> list[Declaration]:
        return [each for each in self.declarations if each.name.lower() == declaration.name.lower()]

    def settings_of(self, flow: Declaration) -> dict[str, str]:
        return {key: value for table in self._namesakes(flow) for key, value in table.settings.items()}

    def properties_of(self, table: Declaration) -> dict[str, str]:
        flows = [flow for flow in self._namesakes(table) if flow.sets_properties]
        for flow in flows:
            self._translate(flow)
        return {key: value for flow in flows for key, value in flow.properties.items()}

    def _is_first_run(self) -> bool:
        """A file of the pipeline that another one imports, or names in `%run`, runs twice, and declares once."""
        frame = inspect.currentframe()
        while frame and (frame.f_code.co_name != "<module>" or frame.f_code.co_filename.startswith("<")):
            frame = frame.f_back
        if not frame:
            return True
        return self._runs.setdefault(Path(frame.f_code.co_filename).resolve(), frame) is frame

    def _sql_text(self) -> str:
        return "\n".join(file["text"] for file in [*(current().definition.get("files") or []), *self.sql_files])

    def own_names(self) -> set[str]:
        in_sql = {name.split(".")[-1].strip("`").lower() for name in re.findall(_SQL_DATASET, self._sql_text())}
        return in_sql | {declaration.key for declaration in self.declarations}

    def is_view(self, key: str) -> bool:
        return any(declaration.is_view and declaration.key == key for declaration in self.declarations)

    def translate_all(self, deployed: list[dict[str, str]]) -> list[dict[str, str]]:
        self.has_loaded = True
        self._described.clear()
        for declaration in self.declarations:
            try:
                self._translate(declaration)
            except _Cycle as cycle:
                message = f"the datasets read each other: {' -> '.join(cycle.names)}"
                raise AnalysisException(message, place=declaration.place) from None
        carrying.keep_earlier(self._statements(), deployed, self._is_same)
        return self.sql_files + steps.files(self._statements())

    def _is_same(self, statement: Statement, *queries: str) -> bool:
        names = [f"{_PROBE}{number}" for number in (1, 2)]
        probes = [
            Statement(statement.place, [(None, f"CREATE VIEW {name} AS {query}")], statement.preamble)
            for name, query in zip(names, queries, strict=True)
        ]
        definition = current().with_files(self.sql_files + steps.files([*self._statements(), *probes]))
        request = {"definition": definition, "name": f"LIVE.{names[0]}", "compared_with": f"LIVE.{names[1]}"}
        try:
            return bool(current().ask({"describe": request}).get("is_same"))
        except AnalysisException:
            return False

    def files_of(self, views: dict[str, Step], more: list[Statement] | None = None) -> list[dict[str, str]]:
        """For a statement or a streaming query: the SQL functions, and these temporary views."""
        place = here() or Place("<python>", 1)
        made = [
            Statement(place, [(None, f"CREATE VIEW {text.quote(name)} AS"), *step.query()])
            for name, step in views.items()
        ]
        return steps.files([*self._functions, *made, *(more or [])])

    def rows(self, step: Step) -> pa.Table:
        context = current()
        context.note_look()
        if not self.has_loaded:
            return context.run(step.text(), self.sql_files + steps.files(self._known(with_datasets=False)))
        self._translate_inputs(step)
        own = self._tables_behind(step.reads())
        self.looks_at |= own
        try:
            return context.run(step.text(), self.sql_files + steps.files(self._known(with_datasets=True)))
        except AnalysisException as error:
            if own and error.message.startswith("there is no table"):
                raise Unbuilt(error.message) from None
            raise

    def _tables_behind(self, keys: set[str]) -> set[str]:
        found = set()
        for key in keys & self.own_names():
            declared = [each for each in self.declarations if each.key == key]
            for each in declared:
                found |= self._tables_behind(each.reads) if each.is_view else {".".join(text.split_name(each.name))}
            found |= set() if declared else {key}
        return found

    def _statements(self) -> list[Statement]:
        return self._functions + [statement for each in self.declarations for statement in each.statements or []]

    def _translate(self, declaration: Declaration) -> None:
        if declaration.statements is not None:
            return
        if declaration in self._translating:
            chain = self._translating[self._translating.index(declaration) :]
            raise _Cycle([each.name for each in (*chain, declaration)])
        self._translating.append(declaration)
        context = current()
        checks_paths, context.checks_paths = context.checks_paths, False
        try:
            declaration.statements = declaration.translate(declaration)
        except (NotYetKnown, Refusal, Exception) as error:
            if isinstance(error, AnalysisException | Refusal) and not as_problem(error)["location"]:
                error.place = declaration.place
            if not is_excused(error):
                raise
            outcome = "was not checked further" if context.syntax_only else "waits for the next run or deployment"
            context.follows_data = True
            if not isinstance(error, Unbuilt):
                context.warn(f"{declaration.name} {outcome}: {error}", declaration.place)
            pieces: list[steps.Piece] = [(None, declaration.placeholder or "")]
            stand_in = Statement(declaration.place, pieces, preamble(declaration, {}))
            declaration.statements = [stand_in] if declaration.placeholder else []
        finally:
            context.checks_paths = checks_paths
            self._translating.pop()

    def describe(self, step: Step) -> list[tuple[str, str]] | None:
        """The names and types of a step's columns, or None if they cannot be known yet."""
        context = current()
        if context.syntax_only:
            return None
        pieces = step.query()
        namespace = self._translating[-1].namespace if self._translating else tuple(context.namespace)
        key = repr((namespace, [sql for _, sql in pieces]))
        if key in self._described:
            return self._described[key]
        if self.has_loaded:
            self._translate_inputs(step)
        place = next((place for place, _ in pieces if place), None) or here() or Place("<python>", 1)
        probe = Declaration(_PROBE, lambda _: [], place=place, namespace=namespace)
        pieces = [(None, f"CREATE VIEW {_PROBE} AS"), *pieces]
        statement = Statement(place, pieces, preamble(probe, {}, pieces))
        needed = self._known(with_datasets=bool(step.reads()))
        files = self.sql_files + steps.files([*needed, statement])
        answer = context.ask({"describe": {"name": f"LIVE.{_PROBE}", "definition": context.with_files(files)}})
        if (missing := answer.get("missing")) and (self.has_loaded or not self._is_own(missing)):
            help = "define it in the pipeline, put it in the storage, or read it by its path"
            context.note_look()
            raise AnalysisException(f"there is no table `{missing[0]}`", "" if context.may_write else help)
        columns = [(column["name"], column["type"]) for column in answer.get("columns") or []] or None
        # Other programs change the tables while a job runs.
        if not context.may_write:
            self._described[key] = columns
        return columns

    def _known(self, with_datasets: bool) -> list[Statement]:
        """What has been translated, and stand-ins for the rest as far as other statements are not valid without."""
        known, in_sql = list(self._functions), text.mentioned(self._sql_text())
        for each in self.declarations:
            if with_datasets and each.statements is not None:
                known += each.statements
            elif each.placeholder and (each.key in in_sql or self._namesakes(each)[1:]):
                view = f"CREATE VIEW {each.name} AS SELECT * FROM STREAM({each.name[:-1]} not yet translated`)"
                sql = view if each.is_view else each.placeholder
                known.append(Statement(each.place, [(None, sql)], preamble(each, {})))
        return known

    def _is_own(self, missing: list[str]) -> bool:
        return all(name.split(".")[-1].lower() in self.own_names() for name in missing)

    def _translate_inputs(self, step: Step) -> None:
        """Translates whatever the step may read, itself or through SQL files. Names only hint at that, so a cycle
        among them counts only if the step plainly reads that dataset."""
        certain = {table for each in step.closure() if each.is_source for table in each.tables}
        possible, seen = step.reads(), set[Declaration]()
        in_sql = text.mentioned(self._sql_text())
        while True:
            possible |= in_sql if possible & in_sql else set()
            waiting = [each for each in self.declarations if each.key in possible and each not in seen]
            if not waiting:
                return
            for declaration in waiting:
                seen.add(declaration)
                try:
                    self._translate(declaration)
                except _Cycle:
                    is_namesake = declaration is self._translating[-1]
                    if declaration.key in certain and not is_namesake and self._is_only(declaration):
                        raise
                for statement in declaration.statements or []:
                    possible |= text.mentioned(" ".join(sql for _, sql in statement.pieces))

    def _is_only(self, declaration: Declaration) -> bool:
        return len({each.name.lower() for each in self.declarations if each.key == declaration.key}) == 1


def is_excused(error: BaseException) -> bool:
    """Whether it may only be that data or a parameter's value is not there."""
    return isinstance(error, NotYetKnown) or (isinstance(error, Exception) and current().has_stand_ins)


def preamble(declaration: Declaration, own: dict[str, str], pieces: list[steps.Piece] | None = None) -> tuple[str, ...]:
    kept = current().settings_for(" ".join(sql for _, sql in pieces or []), own)
    return (*(f"SET {key} = {text.string(value)}" for key, value in kept.items()), *declaration.namespace)
