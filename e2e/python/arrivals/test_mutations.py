"""Damaged files never make a reader panic, hang, or write a table that delta-rs cannot open."""

import io
import zipfile
from pathlib import Path
from random import Random

import pytest

from arrivals.feed import draw_rows
from arrivals.formats import FORMATS, zipped
from arrivals.landing import Landing, seeds
from readers import read_with_deltalake

# Each has a table of its own, so that one run tries them all.
MUTANTS = 6
SPLINTERS = [b"\0", b"\xff" * 8, b"\xff\xff\xff\x7f", b'"', b"\\", b"\n", b",", b"[", b"{", b"<", b"-", b"9" * 40]


def mutate(random: Random, content: bytes) -> bytes:
    data = bytearray(content)
    for _ in range(random.randint(1, 3)):
        at, splinter = random.randrange(len(data)), random.choice(SPLINTERS)
        # Most keep the length, or formats with a footer would be refused before anything is decoded.
        match random.choices(["flip", "overwrite", "insert", "delete", "truncate"], [5, 4, 1, 1, 1])[0]:
            case "flip":
                data[at] ^= 1 << random.randrange(8)
            case "overwrite":
                data[at : at + len(splinter)] = splinter
            case "insert":
                data[at:at] = splinter
            case "delete":
                del data[at + 1 : at + random.randint(2, 30)]
            case "truncate":
                del data[at + 1 :]
    return bytes(data)


def mutate_workbook(random: Random, content: bytes) -> bytes:
    """Within the archive, whose checksums would hide the damage from the reader of sheets."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist() if name != "docProps/core.xml"}
    name = random.choice(["xl/worksheets/sheet1.xml"] * 3 + ["xl/workbook.xml", "xl/styles.xml"])
    return zipped(members | {name: mutate(random, members[name])})


@pytest.mark.parametrize("seed", seeds())
@pytest.mark.parametrize("name", FORMATS)
def test_damage_is_refused_or_read(lake: Landing, name: str, seed: int) -> None:
    random, form = Random(f"{name} {seed}"), FORMATS[name]
    rows = form.fitted(draw_rows(random, form.letters))
    sound, damage = form.write(rows), mutate_workbook if name == "xlsx" else mutate
    files = {"sound": sound} | {f"mutant_{number}": damage(random, sound) for number in range(MUTANTS)}
    for table, content in files.items():
        lake.put(f"{table}/rows.{form.suffix}", content)
    lake.define(
        "".join(
            f"CREATE STREAMING TABLE {table} AS SELECT * FROM STREAM read_files('{table}', {form.options});\n"
            for table in files
        )
    )

    done = lake.attempt("run", "pipeline.sql")

    assert done.returncode in (0, 1), done.stderr
    written = [table for table in files if any(lake.table(table).glob("_delta_log/*.json"))]
    counts = {table: read_with_deltalake(lake.table(table)).num_rows for table in written}
    assert counts.get("sound") == len(rows), done.stderr


@pytest.mark.parametrize("name", ["column.orc", "metadata.orc", "decimal.parquet"])
def test_a_file_that_makes_a_library_panic_is_named(lake: Landing, name: str) -> None:
    lake.put(f"landing/{name}", (Path(__file__).parent / "damaged" / name).read_bytes())
    said = lake.refusal("SELECT * FROM read_files('landing')")
    assert name in said
    assert "panicked" not in said
