"""Imports pandas only once something uses it. The client imports it at its start, and most pipelines never need it."""

import contextlib
import importlib
import importlib.util
import re
import sys
import threading
from pathlib import Path
from types import ModuleType
from typing import Any

_turn = threading.RLock()


class _Deferred(ModuleType):
    """Becomes the module itself when it is asked for something that it does not have."""

    def __reduce__(self) -> tuple[Any, ...]:
        """As the module itself is packed, so that a function's digest is the same either way."""
        return importlib.import_module("pyspark.cloudpickle.cloudpickle").subimport, (self.__name__,)

    def __getattr__(self, name: str) -> Any:
        with _turn:
            spec = vars(self)["__spec__"]
            if "__path__" not in vars(self):
                vars(self).update(vars(importlib.util.module_from_spec(spec)))
                try:
                    spec.loader.exec_module(self)
                except BaseException:
                    del self.__path__
                    raise
                self.__class__ = ModuleType  # type: ignore[assignment]
            if name not in vars(self):
                raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
            return vars(self)[name]


def _of_types(name: str) -> Any:
    return lambda value: getattr(importlib.import_module("pandas.api.types"), name)(value)


def import_client() -> None:
    spec = None if "pandas" in sys.modules else importlib.util.find_spec("pandas")
    version = None
    with contextlib.suppress(OSError):
        stamp = Path(spec.origin).with_name("_version_meson.py").read_text() if spec and spec.origin else ""
        version = re.search(r'__version__\s*=\s*"([^"]+)"', stamp)
    if not version:
        return
    pandas, types = _Deferred("pandas"), ModuleType("pandas.api.types")
    # What the client takes from it while it is imported: its version, a name for annotations and two functions.
    vars(pandas).update(__spec__=spec, __version__=version[1], DataFrame=object)
    vars(types).update({name: _of_types(name) for name in ("is_datetime64_dtype", "is_timedelta64_dtype")})
    sys.modules.update({each.__name__: each for each in (pandas, types)})
    try:
        importlib.import_module("pyspark.sql.connect.session")
    finally:
        del sys.modules[types.__name__], pandas.DataFrame
