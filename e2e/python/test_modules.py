"""No crate's modules import each other in a cycle.

Modules are compared with their siblings, and a module's children count as part of it. A name that a parent re-exports
is followed to where it is defined.
"""

import re
from collections.abc import Iterator
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CRATES = sorted(manifest.parent for manifest in ROOT.glob("*/*/Cargo.toml"))
USE = re.compile(r"(pub(?:\(\w+\))? )?\buse ([^;]+);")

Name = tuple[str, ...]


def leaves(tree: str) -> Iterator[str]:
    """`a::{b, c::{d}}` gives `a::b` and `a::c::d`."""
    stack = [""]
    for part in re.findall(r"[\w:*]+(?: as \w+)?\{?|\}", tree.strip().removeprefix("{").replace("::\n", "::")):
        if part == "}":
            stack = stack[:-1] or [""]
        elif part.endswith("{"):
            stack.append(stack[-1] + part[:-1])
        else:
            yield (stack[-1] + part.split(" as ")[0]).removesuffix("::self")


class Crate:
    def __init__(self, folder: Path) -> None:
        self.code: dict[Name, str] = {}
        for file in (folder / "src").rglob("*.rs"):
            parts = file.relative_to(folder / "src").with_suffix("").parts
            if not any(part.endswith("tests") for part in parts):
                text = file.read_text().split("#[cfg(test)]\nmod tests {")[0]
                self.code[parts[:-1] if parts[-1] in ("mod", "lib") else parts] = re.sub(r"(?m)^ *//.*", "", text)

    def absolute(self, module: Name, path: str) -> Name | None:
        first, *rest = path.split("::")
        if first == "super":
            return self.absolute(module[:-1], "::".join(rest if rest[:1] == ["super"] else ["self", *rest]))
        start = {"crate": (), "self": module}.get(first, (*module, first))
        return (*start, *rest) if start in self.code else None

    def home(self, name: Name) -> Name:
        length = max(length for length in range(len(name) + 1) if name[:length] in self.code)
        module, rest = name[:length], name[length:]
        for _, tree in USE.findall(self.code[module]) if rest else []:
            for leaf in leaves(tree):
                if leaf.rpartition("::")[2] == rest[0] and (source := self.absolute(module, leaf)):
                    return self.home((*source, *rest[1:]))
        return module

    def imports(self) -> dict[Name, set[Name]]:
        graph: dict[Name, set[Name]] = {}
        for module, code in self.code.items():
            paths = [leaf for is_public, tree in USE.findall(code) if not is_public for leaf in leaves(tree)]
            for path in paths + re.findall(r"\b(?:crate|super)(?:::\w+)+", USE.sub("", code)):
                other = self.home(name) if (name := self.absolute(module, path)) else ()
                fork = next(
                    (at for at, pair in enumerate(zip(module, other, strict=False)) if len(set(pair)) > 1), None
                )
                if fork is not None:
                    graph.setdefault(module[: fork + 1], set()).add(other[: fork + 1])
        return graph


@pytest.mark.parametrize("folder", CRATES, ids=lambda folder: folder.name)
def test_the_modules_form_no_cycle(folder: Path) -> None:
    TopologicalSorter(Crate(folder).imports()).prepare()


def test_a_cycle_through_a_re_export_is_found(tmp_path: Path) -> None:
    files = {"lib": "pub use a::A;", "a": "use crate::{b::{self, B}};", "b/mod": "", "b/inner": "fn f(_: crate::A) {}"}
    for name, code in files.items():
        (tmp_path / f"src/{name}").parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"src/{name}.rs").write_text(code)
    assert Crate(tmp_path).imports() == {("a",): {("b",)}, ("b",): {("a",)}}
