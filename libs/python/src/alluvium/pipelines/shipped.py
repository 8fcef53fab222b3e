"""The files of a pipeline's program. They go to the server with it, where they stand in for the user's own."""

import builtins
import functools
import importlib.abc
import importlib.machinery
import importlib.util
import io
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .context import current
from .problems import is_users

_SETTINGS = (".json", ".yml", ".yaml", ".toml", ".ini", ".cfg", ".conf", ".sql")
_MAX_SETTINGS_BYTES = 1 << 20

# By their absolute paths.
_given: dict[str, str] = {}
_read: dict[str, str] = {}
_opened: set[str] = set()
_directory = [str(Path.cwd())]


def absolute(path: Any) -> Path:
    return Path(_directory[0], path).resolve()


def given(path: Any) -> str | None:
    return _given.get(str(absolute(path))) if _given else None


def exists(path: Any) -> bool:
    return given(path) is not None or absolute(path).is_file()


def code(path: Any) -> str:
    text = given(path)
    if text is None:
        text = importlib.util.decode_source(absolute(path).read_bytes())
    return text


def entry(path: Any) -> str:
    """The text of a file that is run, and not imported."""
    return _read.setdefault(str(absolute(path)), code(path))


class _Loader(importlib.abc.SourceLoader):
    def __init__(self, path: str) -> None:
        self._path = path

    def get_filename(self, fullname: str) -> str:
        return self._path

    def get_data(self, path: str) -> bytes:
        return code(self._path).encode()


class _Finder(importlib.abc.MetaPathFinder):
    def find_spec(self, fullname: str, path: Sequence[str] | None, target: Any = None) -> Any:
        for folder in path or sys.path:
            start = absolute(Path(current().mounted(folder) or folder, fullname.rpartition(".")[2]))
            if file := next((file for file in (f"{start}/__init__.py", f"{start}.py") if file in _given), None):
                below = [str(start)] if file.endswith("/__init__.py") else None
                return importlib.util.spec_from_file_location(
                    fullname, file, loader=_Loader(file), submodule_search_locations=below
                )
            is_folder = any(file.startswith(f"{start}/") and file.endswith(".py") for file in _given)
            if is_folder and not importlib.machinery.PathFinder.find_spec(fullname, path):
                spec = importlib.machinery.ModuleSpec(fullname, None, is_package=True)
                spec.submodule_search_locations = [str(start)]
                return spec
        return None


def _note_open(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and isinstance(arguments[0], str | os.PathLike) and str(arguments[0]).endswith(_SETTINGS):
        _opened.add(str(arguments[0]))


def _opening(function: Callable[..., Any]) -> Callable[..., Any]:
    """A file of settings that the server's disk does not have came with the pipeline."""

    @functools.wraps(function)
    def open_file(file: Any, mode: str = "r", *arguments: Any, **named: Any) -> Any:
        try:
            return function(file, mode, *arguments, **named)
        except (FileNotFoundError, PermissionError):
            if "r" not in mode or (text := given(file)) is None:
                raise
            return io.BytesIO(text.encode()) if "b" in mode else io.StringIO(text)

    return open_file


def install(program: dict[str, Any]) -> None:
    vars(builtins)["open"] = vars(io)["open"] = _opening(io.open)
    _directory[0] = program.get("directory") or _directory[0]
    _given.update((file["path"], file["text"]) for file in program.get("files") or [])
    if _given:
        sys.meta_path.insert(0, _Finder())
    if Path(_directory[0]).is_dir():
        os.chdir(_directory[0])
    sys.addaudithook(_note_open)


def _code() -> dict[str, str]:
    modules = (vars(module).get("__file__") or "" for module in list(sys.modules.values()))
    return {
        str(absolute(file)): code(file) for file in modules if file.endswith(".py") and is_users(file) and exists(file)
    } | _read


def program() -> dict[str, Any]:
    """The fields of `PythonProgram` that tell of its files."""
    files, base = _given | _code(), Path(current().definition.get("base_path") or _directory[0])
    for path in [absolute(path) for path in list(_opened)] if not _given else []:
        is_own = path.is_relative_to(base) and is_users(str(path)) and not path.name.startswith(".")
        if is_own and path.is_file() and path.stat().st_size <= _MAX_SETTINGS_BYTES:
            files[str(path)] = path.read_text(errors="replace")
    return {"directory": _directory[0], "files": [{"path": path, "text": files[path]} for path in sorted(files)]}
