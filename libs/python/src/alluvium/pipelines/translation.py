"""Runs a pipeline's Python files, and gives the SQL that they stand for."""

import linecache
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from . import modules, mounts, notebooks
from .context import Context, Message, begin
from .graph import Graph, is_excused
from .problems import AnalysisException, NotYetKnown, Place, Refusal, as_problem, call_users


def translate(request: Message, send: Callable[[Message], Message]) -> Message:
    context = Context(request["definition"], bool(request.get("syntax_only")), send, Graph())
    begin(context)
    modules.install()
    mounts.install()
    try:
        for number, path in enumerate(request["python"]):
            try:
                _run(context, path, f"_alluvium_file_{number}")
            except (NotYetKnown, Exception) as error:
                if not context.syntax_only or isinstance(error, SyntaxError) or not is_excused(error):
                    raise
                at = as_problem(error)["location"] or {"file": path, "line": 1}
                context.warn(f"the rest of the file was not checked: {error}", Place(at["file"], at["line"]))
        return {"files": context.graph.translate_all(), "warnings": context.warnings}
    except (NotYetKnown, Refusal, SystemExit, Exception) as error:
        return {"problem": as_problem(error)}


def _run(context: Context, path: str, name: str) -> None:
    source = notebooks.read(path)
    if source.is_sql:
        context.graph.sql_files.append({"path": path, "text": source.code})
        return
    file = Path(path).resolve()
    base = Path(context.definition.get("base_path") or file.parent)
    folders = [folder for folder in file.parents if folder == file.parent or folder.is_relative_to(base)]
    sys.path[:] = dict.fromkeys([*map(str, folders), *sys.path])
    module = sys.modules[name] = ModuleType(name)
    # On Databricks each file is the main one. The real main module stays, since it is the bridge.
    vars(module).update(__name__="__main__", __file__=str(file))
    _execute(path, source, vars(module), ())


def _execute(path: str, source: notebooks.Source, names: dict[str, Any], callers: tuple[Path, ...]) -> None:
    def run(written: str) -> None:
        other, chain = notebooks.beside(path, written), (*callers, Path(path).resolve())
        if Path(other).resolve() in chain:
            raise AnalysisException(f"the notebooks run each other: {written} is running already")
        _execute(other, notebooks.read(other), names, chain)
        names[notebooks.RUN] = run

    linecache.cache[path] = (len(source.text), None, [line + "\n" for line in source.text.split("\n")], path)
    names[notebooks.RUN] = run
    call_users(exec, compile(source.code, path, "exec", dont_inherit=True), names)
