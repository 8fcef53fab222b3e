"""A pipeline's files as plain Python or SQL, whether they are modules, exported notebooks or Jupyter's."""

import itertools
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import shipped
from .context import current
from .problems import AnalysisException, Place
from .text import statements as statements_of

# What a `%run` cell calls.
RUN = "_alluvium_run"


@dataclass(frozen=True)
class Source:
    # Errors show this, and `code` has the same lines.
    text: str
    code: str
    is_sql: bool = False


def read(path: str) -> Source:
    try:
        content = shipped.entry(path)
        text, is_sql = _exported(json.loads(content)) if path.lower().endswith(".ipynb") else (content, False)
    except (OSError, SyntaxError, ValueError) as error:
        raise AnalysisException(f"cannot read {path}: {error}") from None
    except (AttributeError, KeyError, TypeError):
        raise AnalysisException(f"cannot read {path}: it is no Jupyter notebook of version 4") from None
    return Source(text, text if is_sql else _without_magic(path, text), is_sql)


def _exported(notebook: dict[str, Any]) -> tuple[str, bool]:
    """As Databricks exports it, and whether it is in SQL."""
    metadata = notebook.get("metadata", {})
    language = metadata.get("application/vnd.databricks.v1+notebook", {}).get("language")
    is_sql = (language or metadata.get("language_info", {}).get("name", "")).lower() == "sql"
    comment, cells = "--" if is_sql else "#", []
    for cell in notebook["cells"]:
        code = re.sub(rf"\A\s*%{'sql' if is_sql else 'python'}\b", "", "".join(cell["source"])).replace("\r\n", "\n")
        if cell["cell_type"] == "code":
            cells.append(re.sub(r"(?m)^", f"{comment} MAGIC ", code) if re.match(r"%(?!pip\b)", code) else code)
    return f"{comment} Databricks notebook source\n" + f"\n{comment} COMMAND ----------\n".join(cells) + "\n", is_sql


def _cell(lines: list[str], start: int, first: str) -> list[str]:
    rest = itertools.takewhile(lambda line: line.startswith("# MAGIC"), lines[start + 1 :])
    return [first.strip(), *(line.removeprefix("# MAGIC").removeprefix(" ") for line in rest)]


def _without_magic(path: str, text: str) -> str:
    written = text.split("\n")
    lines = list(written)
    for index, line in enumerate(written):
        magic = re.match(r"# MAGIC +%(\w+)(.*)|%(pip)\b", line)
        if not magic or magic[1] == "md" or (magic[1] and index > 0 and written[index - 1].startswith("# MAGIC")):
            continue
        if magic[1] == "run":
            # The path may stand on the next line.
            rest = [magic[2], *(later.removeprefix("# MAGIC") for later in written[index + 1 : index + 3])]
            other, *pairs = re.split(r"\s+\$(?=\w+=)", next((words.strip() for words in rest if words.strip()), ""))
            arguments = {key: value.strip("\"'") for key, _, value in (pair.partition("=") for pair in pairs)}
            other = other.strip("\"'")
            lines[index] = f"{RUN}({other!r}, {arguments!r})"
        elif magic[1] == "python":
            cell = _cell(written, index, magic[2])
            lines[index : index + len(cell)] = cell
        elif magic[1] == "sql" and current().client:
            statements = ("".join(tokens) for tokens in statements_of("\n".join(_cell(written, index, magic[2]))))
            calls = (f"spark.sql({sql!r})" for sql in statements if re.sub(r"--.*", "", sql).strip())
            lines[index] = "; ".join(calls)
        else:
            lines[index] = ""
            current().warn(f"skipped a %{magic[1] or magic[3]} cell: only Python cells are run", Place(path, index + 1))
    return "\n".join(lines)


def beside(path: str, other: str) -> str:
    """The notebook that `%run` names, which may lack its extension."""
    start = Path(path).parent / (current().mounted(other) or other)
    found = next((file for end in ("", ".py", ".ipynb") if shipped.exists(file := Path(f"{start}{end}"))), None)
    if not found:
        raise AnalysisException(f"there is no notebook {other}", "a path in the workspace needs a --mount")
    return str(found)
