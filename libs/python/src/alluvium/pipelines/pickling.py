"""Packs users' functions for the workers, with a digest that changes only when what they do may change."""

import base64
import contextlib
import dis
import hashlib
import io
import json
import pickle
import sys
import types
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyspark import cloudpickle
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.session import SparkSession

from . import mounts, shipped
from .context import current
from .problems import AnalysisException, is_users
from .text import SECRET

_MAX_BYTES = 32 << 20


@dataclass(frozen=True)
class Packed:
    code: str
    digest: str
    secrets: list[str]


_CloudPickler: Any = cloudpickle.CloudPickler


class _Pickler(_CloudPickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.secrets: dict[str, None] = {}

    def persistent_id(self, value: Any) -> Any:
        """The worker puts the values of secrets in."""
        if not isinstance(value, str) or not (found := SECRET.findall(value)):
            return None
        self.secrets |= dict.fromkeys(f"{scope}/{key}" for scope, key in found)
        return SECRET.split(str.__str__(value))

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, DataFrame | SparkSession):
            raise TypeError("it uses `spark` or a DataFrame, which the workers do not have")
        return super().reducer_override(value)


class _Digester(_Pickler):
    """Leaves out where the code stands."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._files = {getattr(module, "__file__", None) for module in _users_modules()}

    def persistent_id(self, value: Any) -> Any:
        if type(value) is str:
            # The bytes are the same whether equal strings are one object or two.
            return b"file" if value in self._files else value.encode(errors="surrogatepass")
        return super().persistent_id(value)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):
            parts = (
                "code",
                "consts",
                "names",
                "varnames",
                "freevars",
                "cellvars",
                "argcount",
                "flags",
                "exceptiontable",
            )
            return tuple, ([*(getattr(value, f"co_{part}") for part in parts), *_imported(value, set())],)
        return super().reducer_override(value)


def _imported(code: types.CodeType, seen: set[Path]) -> Iterator[str]:
    """The texts of the project's modules that the code imports as it runs, which no pickle holds."""
    module = ""
    for step in (step for step in dis.get_instructions(code) if step.opname in ("IMPORT_NAME", "IMPORT_FROM")):
        module = step.argval if step.opname == "IMPORT_NAME" else module
        name = (module if step.opname == "IMPORT_NAME" else f"{module}.{step.argval}").replace(".", "/").lstrip("/")
        folders = [*filter(is_users, sys.path), str(Path(code.co_filename).parent)]
        for file in (shipped.absolute(Path(it, name + end)) for it in folders for end in (".py", "/__init__.py")):
            if file not in seen and is_users(str(file)) and shipped.exists(file):
                seen.add(file)
                yield (source := shipped.entry(file))
                yield from _imported(compile(source, file, "exec", dont_inherit=True), seen)


def _users_modules() -> list[types.ModuleType]:
    return [module for module in list(sys.modules.values()) if is_users(vars(module).get("__file__") or "<")]


@contextlib.contextmanager
def _by_value() -> Iterator[None]:
    """The workers do not have the project's modules."""
    modules = [module for module in _users_modules() if sys.modules.get(module.__name__) is module]
    inner: Any = cloudpickle.cloudpickle
    # A class would get a random id.
    tracker, inner._get_or_create_tracker_id = inner._get_or_create_tracker_id, lambda definition: None
    for module in modules:
        inner.register_pickle_by_value(module)
    try:
        yield
    finally:
        inner._get_or_create_tracker_id = tracker
        inner._PICKLE_BY_VALUE_MODULES.difference_update(module.__name__ for module in modules)


def pack(label: str, value: Any) -> Packed:
    code, digested = io.BytesIO(), io.BytesIO()
    pickler = _Pickler(code)
    try:
        with _by_value():
            pickler.dump(value)
            _Digester(digested).dump(value)
    except (TypeError, AttributeError, RecursionError, pickle.PicklingError) as error:
        help = "make what it needs inside the function, or pass it as an argument"
        raise AnalysisException(f"`{label}` cannot be sent to the workers: {error}", help) from None
    if code.tell() > _MAX_BYTES:
        raise AnalysisException(f"`{label}` refers to over {_MAX_BYTES >> 20} MB", "have it load that from a file")
    paths = ":".join(path for path in sys.path if path and is_users(path))
    used = json.dumps(mounts.named_in(current().definition.get("mounts") or {}, code.getvalue()), sort_keys=True)
    header = f"{sys.version_info.major}.{sys.version_info.minor}\n{paths}\n{used}\n".encode()
    digest = hashlib.sha256(digested.getvalue() + used.encode()).hexdigest()[:32]
    return Packed(base64.b64encode(header + code.getvalue()).decode(), digest, list(pickler.secrets))
