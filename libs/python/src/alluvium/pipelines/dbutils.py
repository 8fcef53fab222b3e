"""The parts of `dbutils` that pipelines and jobs use: secrets, widgets and files."""

import shutil
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from . import text
from .context import current
from .problems import AnalysisException, NotYetKnown, Refusal
from .settings import parameter


class _Partial:
    _name = "dbutils"

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"`{self._name}.{name}` is not supported")


class _Secret(str):
    """Stands for a secret, and may be put into an option's text. Only the service that needs the value reads it."""

    def _refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise Refusal("working on a secret's value in Python", "store it in the form that the option needs")

    encode = split = rsplit = partition = replace = lower = upper = __getitem__ = _refuse


class Secrets(_Partial):
    _name = "dbutils.secrets"

    def get(self, scope: str, key: str) -> str:
        return _Secret(text.secret(scope, key))


class Widgets(_Partial):
    _name = "dbutils.widgets"

    def __init__(self) -> None:
        self._defaults: dict[str, str] = {}

    def text(self, name: str, defaultValue: str = "", *rest: Any, **named: Any) -> None:
        self._defaults[name] = defaultValue

    dropdown = combobox = multiselect = text

    def get(self, name: str) -> Any:
        return parameter(name, self._defaults[name]) if name in self._defaults else parameter(name)

    def removeAll(self) -> None:
        self._defaults.clear()


class FileInfo(NamedTuple):
    path: str
    name: str
    size: int
    modificationTime: int

    def isDir(self) -> bool:
        return self.name.endswith("/")

    def isFile(self) -> bool:
        return not self.isDir()


class Files(_Partial):
    _name = "dbutils.fs"

    def ls(self, dir: str) -> list[FileInfo]:
        if current().syntax_only:
            raise NotYetKnown("this needs the data")
        current().note_look()
        located = _located(dir)
        if "://" in located:
            entries = _objects(located)
        elif Path(located).is_file():
            facts = Path(located).stat()
            return [FileInfo(dir, Path(located).name, facts.st_size, int(facts.st_mtime * 1000))]
        else:
            entries = _local(Path(located))
        if entries is None:
            raise AnalysisException(f"java.io.FileNotFoundException: No such file or directory {dir}")
        return [FileInfo(f"{dir.rstrip('/')}/{name}", name, *facts) for name, facts in sorted(entries.items())]

    def head(self, file: str, maxBytes: int = 65536) -> str:
        current().note_look()
        with _on_disk(file).open("rb") as opened:
            return opened.read(maxBytes).decode(errors="replace")

    def mkdirs(self, dir: str) -> bool:
        if "://" not in _located(dir):
            _to_change(dir).mkdir(parents=True, exist_ok=True)
        return True

    def put(self, file: str, contents: str, overwrite: bool = False) -> bool:
        _to_change(file).parent.mkdir(parents=True, exist_ok=True)
        with _to_change(file).open("w" if overwrite else "x") as opened:
            opened.write(contents)
        return True

    def rm(self, dir: str, recurse: bool = False) -> bool:
        path = _to_change(dir)
        if not path.exists():
            return False
        (Path.unlink if not path.is_dir() else shutil.rmtree if recurse else Path.rmdir)(path)
        return True

    def cp(self, source: str, dest: str, recurse: bool = False) -> bool:
        _to_change(dest).parent.mkdir(parents=True, exist_ok=True)
        if recurse and _on_disk(source).is_dir():
            shutil.copytree(_on_disk(source), _to_change(dest), dirs_exist_ok=True)
        else:
            shutil.copy(_on_disk(source), _to_change(dest))
        return True

    def mv(self, source: str, dest: str, recurse: bool = False) -> bool:
        _to_change(dest).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(_to_change(source), _to_change(dest))
        return True


def _located(path: str) -> str:
    return current().locate(path).removeprefix("file://").removeprefix("file:").rstrip("/")


def _on_disk(path: str) -> Path:
    if "://" in _located(path):
        raise Refusal(f"opening or changing {path} in an object store from Python", "use the store's own client")
    return Path(_located(path))


def _to_change(path: str) -> Path:
    if not current().may_write:
        raise Refusal("changing files while a pipeline is defined", "its Python also runs for `validate` and `plan`")
    return _on_disk(path)


def _local(folder: Path) -> dict[str, tuple[int, int]] | None:
    if not folder.is_dir():
        return None
    return {
        entry.name + "/" * entry.is_dir(): (entry.stat().st_size * entry.is_file(), int(entry.stat().st_mtime * 1000))
        for entry in folder.iterdir()
    }


def _objects(url: str) -> dict[str, tuple[int, int]] | None:
    """The services list an object store, since they have its credentials."""
    rest = f"substr(path, {len(url) + 2})"
    name = f"split_part({rest}, '/', 1) || if(contains({rest}, '/'), '/', '')"
    source = f"read_files({text.string(url)}, format => 'binaryFile')"
    sql = f"SELECT {name}, sum(length), max(unix_millis(modificationTime)) FROM {source} GROUP BY 1"
    found = zip(*(column.to_pylist() for column in current().look(sql).columns), strict=True)
    return {name: (0 if name.endswith("/") else int(size), int(time)) for name, size, time in found} or None


class NotebookExit(BaseException):
    """Ends the file that is running."""


class Notebook(_Partial):
    _name = "dbutils.notebook"

    def exit(self, value: object = None) -> None:
        raise NotebookExit


class Library(_Partial):
    _name = "dbutils.library"

    def restartPython(self) -> None:
        """`%pip` has installed nothing."""


class DBUtils(_Partial):
    secrets, widgets, fs, notebook, library = Secrets(), Widgets(), Files(), Notebook(), Library()

    def __init__(self, spark: object = None) -> None:
        pass
