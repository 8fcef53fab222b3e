"""Has the files that a pipeline's Python opens, lists and imports follow `--mount`, as paths in SQL do."""

import builtins
import functools
import io
import os
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from . import shipped
from .context import current
from .problems import Refusal


def _mounted(path: Any) -> Any:
    written = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    mounted = current().mounted(written) if isinstance(written, str) else None
    if mounted is None:
        return path
    if "://" in mounted.removeprefix("file://"):
        raise Refusal(f"opening {written} in an object store from Python", "use spark.read.text(), or dbutils.fs.ls()")
    return mounted.removeprefix("file://")


def _following(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def follow(*arguments: Any, **named: Any) -> Any:
        return function(*map(_mounted, arguments[:1]), *arguments[1:], **named)

    return follow


def _opening(function: Callable[..., Any]) -> Callable[..., Any]:
    """A file of settings that the server's disk does not have came with the pipeline."""

    @functools.wraps(function)
    def open_file(file: Any, mode: str = "r", *arguments: Any, **named: Any) -> Any:
        try:
            return function(file, mode, *arguments, **named)
        except (FileNotFoundError, PermissionError):
            if "r" not in mode or (text := shipped.given(file)) is None:
                raise
            return io.BytesIO(text.encode()) if "b" in mode else io.StringIO(text)

    return open_file


def _finder(entry: str) -> Any:
    finder = pkgutil.get_importer(mounted) if (mounted := _mounted(entry)) != entry else None
    if finder is None:
        raise ImportError(entry)
    return finder


def install() -> None:
    vars(builtins)["open"] = vars(io)["open"] = _opening(io.open)
    if current().definition.get("mounts"):
        of_os = ("listdir", "scandir", "stat", "lstat", "mkdir", "open", "remove", "rmdir", "unlink")
        for module, name in [(builtins, "open"), (io, "open"), *((os, name) for name in of_os)]:
            setattr(module, name, _following(getattr(module, name)))
        sys.path_hooks.insert(0, _finder)
