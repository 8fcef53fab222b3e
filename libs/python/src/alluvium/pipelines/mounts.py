"""Has the files that a pipeline's Python opens, lists and imports follow `--mount`, as paths in SQL do."""

import builtins
import functools
import io
import os
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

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


def _finder(entry: str) -> Any:
    finder = pkgutil.get_importer(mounted) if (mounted := _mounted(entry)) != entry else None
    if finder is None:
        raise ImportError(entry)
    return finder


def install() -> None:
    if current().definition.get("mounts"):
        for module, name in [(builtins, "open"), (io, "open"), (os, "listdir"), (os, "scandir"), (os, "stat")]:
            setattr(module, name, _following(getattr(module, name)))
        sys.path_hooks.insert(0, _finder)
