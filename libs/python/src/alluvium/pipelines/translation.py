"""Runs a pipeline's Python files, and gives the SQL that they stand for or calls their functions back."""

import contextlib
import linecache
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from . import hooks, modules, mounts, notebooks, queues, shipped, text
from .context import Context, Message, begin, current
from .dbutils import NotebookExit
from .graph import Graph, is_excused
from .problems import AnalysisException, NotYetKnown, Place, Refusal, as_problem, call_users


def start(context: Context) -> list[str]:
    """Prepares this process for the program of the definition, and returns the files to run."""
    program, files = context.definition["program"], context.definition.get("files") or []
    context.definition = context.definition | {"files": files[: program.get("sql_files", 0)], "functions": []}
    begin(context)
    modules.install()
    shipped.install(program)
    mounts.follow(context.definition.get("mounts") or {})
    return list(program["entries"])


def answer(request: Message, send: Callable[[Message], Message]) -> Message:
    """The request is a `RunProgram`."""
    context = Context(request["definition"], bool(request.get("syntax_only")), send, Graph())
    try:
        for path in start(context):
            try:
                run(context, path)
            except (NotYetKnown, Exception) as error:
                if not context.syntax_only or isinstance(error, SyntaxError) or not is_excused(error):
                    raise
                at = as_problem(error)["location"] or {"file": path, "line": 1}
                context.warn(f"the rest of the file was not checked: {error}", Place(at["file"], at["line"]))
        if request.get("sink") or request.get("events"):
            _call_back(context, request)
            return {"done": {"warnings": context.warnings}}
        return {
            "done": {"definition": _translated(context, request.get("deployed") or []), "warnings": context.warnings}
        }
    except (NotYetKnown, Refusal, SystemExit, Exception) as error:
        return {"problem": as_problem(error, may_show_rows=context.may_write)}


def _translated(context: Context, deployed: list[dict[str, str]]) -> Message:
    definition = context.with_files(context.graph.translate_all(deployed))
    facts = {"follows_data": context.follows_data, "looks_at": sorted(context.graph.looks_at)}
    facts |= {"sinks": list(context.sinks), "has_hooks": bool(context.hooks)}
    return definition | {"program": context.definition["program"] | shipped.program() | facts}


def _call_back(context: Context, request: Message) -> None:
    # The tables are in the storage by now, and the warnings have been given.
    context.graph.declarations, context.graph.sql_files, context.definition["files"] = [], [], []
    context.warnings, context.may_write = [], True
    if sink := request.get("sink"):
        queues.drain(text.name(sink), context.sinks[sink])
    else:
        hooks.tell(request["events"], request.get("outcome"))


def run(context: Context, path: str) -> None:
    source = notebooks.read(path)
    if source.is_sql:
        context.graph.sql_files.append({"path": path, "text": source.code})
        return
    file = shipped.absolute(path)
    base = Path(context.definition.get("base_path") or file.parent)
    folders = [folder for folder in file.parents if folder == file.parent or folder.is_relative_to(base)]
    sys.path[:] = dict.fromkeys([*map(str, folders), *sys.path])
    name = f"_alluvium_file_{len(sys.modules)}"
    module = sys.modules[name] = ModuleType(name)
    # On Databricks each file is the main one. The real main module stays, since it is ours.
    vars(module).update(__name__="__main__", __file__=str(file))
    _execute(path, source, vars(module), ())


def _execute(path: str, source: notebooks.Source, names: dict[str, Any], callers: tuple[Path, ...]) -> None:
    def run_other(written: str, arguments: dict[str, str]) -> None:
        for key, value in arguments.items():
            current().set(key, value)
        other, chain = notebooks.beside(path, written), (*callers, shipped.absolute(path))
        if shipped.absolute(other) in chain:
            raise AnalysisException(f"the notebooks run each other: {written} is running already")
        _execute(other, notebooks.read(other), names, chain)
        names[notebooks.RUN] = run_other

    linecache.cache[path] = (len(source.text), None, [line + "\n" for line in source.text.split("\n")], path)
    names[notebooks.RUN] = run_other
    with contextlib.suppress(NotebookExit):
        call_users(exec, compile(source.code, path, "exec", dont_inherit=True), names)
