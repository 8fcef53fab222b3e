"""Reading a pipeline's files into a definition, by the same rules as the command line."""

import codecs
import re
from pathlib import Path
from typing import Any

import yaml

from .errors import AlluviumError
from .v1.pipeline_pb2 import Definition, SourceFile

_PROJECT_FILES = ("spark-pipeline.yml", "spark-pipeline.yaml", "pipeline.yml", "pipeline.yaml")
_KEYS = {"name", "catalog", "schema", "database", "target", "storage", "configuration", "libraries", "definitions"}
_MAX_DEPTH = 32


def read(path: Path) -> tuple[Definition, list[Path]]:
    """The definition with its SQL files, and the Python files that have yet to be translated."""
    try:
        return _read(path)
    except OSError as error:
        raise AlluviumError("invalid", f"cannot read {error.filename}: {error.strerror}") from None


def _read(path: Path) -> tuple[Definition, list[Path]]:
    whole = path.resolve(strict=True)
    is_project = path.suffix in (".yml", ".yaml")
    project_file = path if is_project else next((path / n for n in _PROJECT_FILES if (path / n).is_file()), None)
    folder, base = (path, whole) if path.is_dir() else (path.parent, whole.parent)
    project = _project(project_file) if project_file else {}
    named = {path}
    if project_file:
        files = sorted({file for include in project["includes"] for file in _included(folder, include)})
        named = {_notebook(folder / include) for include in project["includes"]}
    else:
        files = sorted(_below(path)) if path.is_dir() else [path]
    programs = (file for file in files if file.suffix.lower() in (".py", ".ipynb"))
    python = [file for file in programs if file in named or _defines_tables(file)]
    sql = [
        file
        for file in files
        if file.suffix.lower() == ".sql" or (file == path and file.suffix not in (".py", ".ipynb"))
    ]
    if not sql and not python:
        raise AlluviumError(
            "invalid", f"{path} has no SQL files, and no Python files that import dlt or pyspark.pipelines"
        )
    definition = Definition(
        name=project.get("name") or (base.name if path.is_dir() or is_project else path.stem),
        files=[SourceFile(path=str(file), text=_text(file)) for file in sql],
        configuration={key: setting(value) for key, value in (project.get("configuration") or {}).items()},
        base_path=str(base),
        default_catalog=project.get("catalog"),
        default_schema=project.get("schema") or project.get("database") or project.get("target"),
    )
    return definition, python


def _defines_tables(file: Path) -> bool:
    code = _text(file)
    if file.suffix.lower() == ".ipynb":
        if re.search(r'(?i)"(language|name)":\s*"sql"', code):
            return bool(re.search(r"(?i)\b(streaming|live)\s+table\b|\bmaterialized\s+view\b", code))
        code = code.replace("\\n", "\n").replace('"', "\n")
    imports = (set(re.split(r"[ ,.;]", line)) for line in re.findall(r"(?m)^\s*(?:import|from) .*", code))
    return any("dlt" in words or {"pyspark", "pipelines"} <= words for words in imports)


def setting(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _project(file: Path) -> dict[str, Any]:
    try:
        # Every value stays the text that it was written as.
        project = dict(yaml.load(_text(file), yaml.BaseLoader))
        entries = [next(iter(library.values())) for library in project.get("libraries") or project["definitions"]]
        includes = [entry.get("include") or entry["path"] for entry in entries]
    except yaml.YAMLError as error:
        raise AlluviumError("invalid", f"{file}: {error}") from None
    except (AttributeError, KeyError, StopIteration, TypeError, ValueError):
        raise AlluviumError("invalid", f"{file}: expected `libraries`, a list of `glob: {{include: ...}}`") from None
    if unknown := sorted(project.keys() - _KEYS):
        raise AlluviumError("invalid", f"{file}: unknown field `{unknown[0]}`")
    return project | {"includes": includes}


def _included(folder: Path, include: str) -> list[Path]:
    parts = include.split("/")
    plain = next((index for index, part in enumerate(parts) if set(part) & set("*?[{")), len(parts))
    start, pattern = folder / "/".join(parts[:plain]), "/".join(parts[plain:])
    if not pattern and not start.is_dir():
        return [_notebook(start)]
    matcher = _glob(pattern or "**")
    return [file for file in _below(start) if matcher.fullmatch(file.relative_to(start).as_posix())]


def _notebook(start: Path) -> Path:
    """One may be named without its extension."""
    candidates = [Path(f"{start}{end}") for end in ("", ".py", ".ipynb", ".sql")]
    return next((file for file in candidates if file.exists()), candidates[-1])


def _glob(pattern: str) -> re.Pattern[str]:
    def translate(found: re.Match[str]) -> str:
        token = found[0]
        if token.startswith("[") and token[1:]:
            return token.replace("[!", "[^", 1)
        if token.startswith("{") and token[1:]:
            return f"(?:{'|'.join(_glob(choice).pattern for choice in token[1:-1].split(','))})"
        return {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}.get(token, re.escape(token))

    return re.compile(re.sub(r"\*\*/|\*\*$|\[[^]]+]|\{[^}]*}|.", translate, pattern))


def _below(folder: Path, depth: int = 0) -> list[Path]:
    if depth > _MAX_DEPTH:
        raise AlluviumError("invalid", f"{folder} is more than {_MAX_DEPTH} folders deep", "is there a loop of links?")
    files = []
    for path in (path for path in folder.iterdir() if not path.name.startswith(".")):
        if not path.is_dir():
            files.append(path)
        elif not any((path / sign).exists() for sign in ("_catalog", "_delta_log", "pyvenv.cfg")):
            files += _below(path, depth + 1)
    return files


def _text(file: Path) -> str:
    content = file.read_bytes()
    try:
        text = content.decode(
            "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
        )
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")
