"""Runs a pipeline's Python files, and gives the SQL that they stand for."""

import importlib.util
import linecache
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from . import modules
from .context import Context, Message, begin
from .graph import Graph, is_excused
from .problems import AnalysisException, NotYetKnown, Place, Refusal, as_problem, call_users


def translate(request: Message, send: Callable[[Message], Message]) -> Message:
    context = Context(request["definition"], bool(request.get("syntax_only")), send, Graph())
    begin(context)
    modules.install()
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
    try:
        source = importlib.util.decode_source(Path(path).read_bytes())
    except (OSError, UnicodeError) as error:
        raise AnalysisException(f"cannot read {path}: {error}") from None
    lines = source.split("\n")
    linecache.cache[path] = (len(source), None, [line + "\n" for line in lines], path)
    for index, line in enumerate(lines):
        magic = re.match(r"# MAGIC +%(\w+)|%(pip)\b", line)
        if magic and magic[2]:
            lines[index] = ""
        if magic and magic[1] != "md" and (magic[2] or _starts_cell(lines, index)):
            context.warn(f"skipped a %{magic[1] or magic[2]} cell: only Python cells are run", Place(path, index + 1))
    file = Path(path).resolve()
    base = Path(context.definition.get("base_path") or file.parent)
    folders = [folder for folder in file.parents if folder == file.parent or folder.is_relative_to(base)]
    sys.path[:] = dict.fromkeys([*map(str, folders), *sys.path])
    module = sys.modules[name] = ModuleType(name)
    # On Databricks each file is the main one. The real main module stays, since it is the bridge.
    vars(module).update(__name__="__main__", __file__=str(file))
    call_users(exec, compile("\n".join(lines), path, "exec", dont_inherit=True), vars(module))


def _starts_cell(lines: list[str], index: int) -> bool:
    return index == 0 or not lines[index - 1].startswith("# MAGIC")
