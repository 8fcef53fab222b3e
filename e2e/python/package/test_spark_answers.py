"""DataFrame programs give the columns, types and rows that Apache Spark gave."""

import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).with_name("spark")
ANSWERS = {
    name: value for name, value in json.loads((FOLDER / "answers.json").read_text()).items() if name != "version"
}


@pytest.fixture(scope="module")
def update(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    (folder / "programs.py").write_text((FOLDER / "programs.py").read_text())
    (folder / "pipeline.py").write_text(
        "import dlt, programs\n"
        "for name, program in programs.PROGRAMS.items():\n"
        "    dlt.table(program, name=name, refresh_policy='full')\n"
    )
    client.deploy(folder / "pipeline.py")
    client.start("pipeline")
    return client.wait("pipeline")


def test_every_program_has_an_answer(update):
    assert update.tables.keys() == ANSWERS.keys()


@pytest.mark.parametrize("name", ANSWERS)
def test_program(client, update, name):
    assert update.tables[name].error is None
    expected = ANSWERS[name]
    described = client.query(f"DESCRIBE {name}").to_pylist()
    assert [[row["col_name"], row["data_type"]] for row in described] == expected["columns"]

    quoted = ["`" + column.replace("`", "``") + "`" for column, _ in expected["columns"]]
    rows = client.query(f"SELECT {', '.join(f'CAST({column} AS STRING)' for column in quoted)} FROM {name}")
    assert sorted((list(row.values()) for row in rows.to_pylist()), key=repr) == expected["rows"]
