"""Has the files that a pipeline's Python opens, lists and imports follow `--mount`, as paths in SQL do."""

import builtins
import functools
import io
import os
import pkgutil
import re
import sys
from collections.abc import Callable
from typing import Any

from .problems import Refusal

_followed: dict[str, str] = {}


def _canonical(path: str) -> str:
    return re.sub(r"^(dbfs:/*|/dbfs/+)", "/", path)


def mounted(mounts: dict[str, str], written: str) -> str | None:
    """Where a path is, if a mount covers it. It follows the rule that the services apply to paths in SQL."""
    path, located, longest = _canonical(written), None, -1
    for source, target in mounts.items():
        prefix = _canonical(source).rstrip("/")
        if (path == prefix or path.startswith(prefix + "/")) and len(prefix) > longest:
            located, longest = target.rstrip("/") + path[len(prefix) :], len(prefix)
    return located


def named_in(mounts: dict[str, str], code: bytes) -> dict[str, str]:
    return {source: to for source, to in mounts.items() if _canonical(source).rstrip("/").encode() in code}


def _mounted(path: Any) -> Any:
    written = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    located = mounted(_followed, written) if isinstance(written, str) else None
    if located is None:
        return path
    if "://" in located.removeprefix("file://"):
        raise Refusal(f"opening {written} in an object store from Python", "use spark.read.text(), or dbutils.fs.ls()")
    return located.removeprefix("file://")


def _following(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def follow(*arguments: Any, **named: Any) -> Any:
        return function(*map(_mounted, arguments[:1]), *arguments[1:], **named)

    return follow


def _finder(entry: str) -> Any:
    finder = pkgutil.get_importer(located) if (located := _mounted(entry)) != entry else None
    if finder is None:
        raise ImportError(entry)
    return finder


@functools.cache
def _install() -> None:
    of_os = ("listdir", "scandir", "stat", "lstat", "mkdir", "open", "remove", "rmdir", "unlink")
    for module, name in [(builtins, "open"), (io, "open"), *((os, name) for name in of_os)]:
        setattr(module, name, _following(getattr(module, name)))
    sys.path_hooks.insert(0, _finder)


def follow(mounts: dict[str, str]) -> None:
    _followed.clear()
    _followed.update(mounts)
    if mounts:
        _install()
