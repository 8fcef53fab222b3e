"""Trying a pipeline out: validate, plan, test, preview and diff."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from lakes import Lake

PIPELINE = """
CREATE STREAMING TABLE raw (CONSTRAINT known EXPECT (id IS NOT NULL) ON VIOLATION FAIL UPDATE,
    CONSTRAINT paid EXPECT (cents > 0) ON VIOLATION QUARANTINE)
AS SELECT *, _metadata.file_name AS file FROM STREAM read_files('in', format => 'json', schemaHints => 'cents INT');
CREATE TEMPORARY VIEW doubled AS SELECT id, cents * 2 AS cents FROM raw;
CREATE STREAMING TABLE latest;
APPLY CHANGES INTO latest FROM STREAM(raw) KEYS (id) SEQUENCE BY seq COLUMNS id, cents;
CREATE MATERIALIZED VIEW total AS SELECT sum(cents) AS cents FROM latest;
CREATE SINK out FORMAT delta OPTIONS (path 'delivered');
CREATE FLOW send AS INSERT INTO out BY NAME SELECT id FROM STREAM(raw);
"""
ELSEWHERE = """
CREATE STREAMING TABLE clicks AS SELECT CAST(value AS STRING) AS page
FROM STREAM read_kafka(bootstrapServers => '127.0.0.1:1', subscribe => 'clicks');
CREATE MATERIALIZED VIEW priced AS SELECT page, price.amount * 3 AS amount, day FROM clicks JOIN shop.prices
USING (page);
"""
TESTS = """
columns:
  prices: "price STRUCT<amount: DECIMAL(5, 2)>, day DATE"
tests:
  - name: bad rows are set aside
    given:
      in: [{id: 1, cents: 5, seq: 1}, {id: 2, cents: 0, seq: 1}]
    expect:
      raw_quarantine: [{id: 2}]
      doubled: "cents\\n10"
  - name: a table of the pipeline is given
    batches:
      - given: {raw: "id,cents,seq\\n1,5,2"}
        expect: {total: [{cents: 5}]}
      - given: {raw: "id,cents,seq\\n1,9,1\\n2,1,1"}
        expect: {total: [{cents: 6}]}
  - name: a row without an id stops the update
    given: {in: [{id: null, cents: 1, seq: 1}]}
    fails: known
  - name: a topic is joined with another team's table
    batches:
      - given: {clicks: [{page: "it's ${x}"}], prices: [{page: "it's ${x}", price: {amount: 0.1}, day: 2026-01-05}]}
        expect: {priced: [{amount: 0.3, day: 2026-01-05}]}
      - replace: {prices: []}
        expect: {priced: []}
  - name: a topic is given
    given: {kafka clicks: [{value: home}]}
    expect: {clicks: [{page: home}]}
"""


@pytest.fixture
def lake(tmp_path: Path) -> Lake:
    lake = Lake(tmp_path)
    lake.define(PIPELINE)
    lake.land("in/1.json", [{"id": 1, "cents": 10, "seq": 1}, {"id": 2, "cents": 20, "seq": 1}])
    return lake


def answer(lake: Lake, *arguments: str, status: int = 0) -> dict:
    return json.loads(lake.command(*arguments, "--format", "json", status=status).stdout)


def files(lake: Lake) -> dict[Path, bytes]:
    return {file: file.read_bytes() for file in lake.folder.rglob("*") if file.is_file()}


def test_a_new_project_passes_its_test(tmp_path: Path) -> None:
    lake = Lake(tmp_path)
    lake.command("init")
    assert lake.command("test").stdout.endswith("1 passed, 0 failed.\n")


def test_tests_need_no_storage_and_no_source(lake: Lake) -> None:
    lake.define(PIPELINE + ELSEWHERE)
    (lake.folder / "pipeline.test.yml").write_text("\ufeff" + TESTS.replace("\n", "\r\n"))
    before = files(lake)
    done = lake.attempt("test", "pipeline.sql")
    assert done.stdout.endswith("5 passed, 0 failed.\n"), done.stdout + done.stderr
    assert files(lake) == before
    assert answer(lake, "test", "pipeline.sql", "--only", "topic")["passed"] == 2


def test_a_failing_test_shows_why_in_text_and_in_junit(lake: Lake) -> None:
    (lake.folder / "pipeline.test.yml").write_text("""
tests:
  - {name: "<wrong> & \\e", given: {latest: "cents\\n5"}, expect: {total: "cents\\n6"}}
  - {name: no input, expect: {total: []}}
  - {name: misspelt, given: {latets: "cents\\n5"}, expect: {total: []}}
  - {name: misfit, given: {in: [{id: 1, cents: many}]}, expect: {raw: []}}
  - {name: no failure, given: {in: [{id: 1, cents: 1}]}, fails: known, expect: {raw: [{id: 1}]}}
""")
    printed = lake.command("test", "pipeline.sql", "--junit", "report.xml", status=1).stdout
    assert "      - 6\n" in printed and "      + 5\n" in printed and "\x1b" not in printed
    suite = ElementTree.parse(lake.folder / "report.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite[0].get("name")) == ("5", "5", "<wrong> &  ")
    reasons = ["has other rows", "gives no rows for the files in", "did you mean `latest`", "many", "did not fail"]
    for case, reason in zip(suite, reasons, strict=True):
        assert reason in case.find("failure").text


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("tests: [{name: a, expcet: {}}]", "unknown field `expcet`"),
        ("tests: [{name: a, given: {raw: [{id: 1}]}}]", "expects nothing"),
        ("tests: [{name: a, expect: {raw: 5}}]", "CSV text with a header"),
        ("tests: []", "no tests"),
    ],
)
def test_a_bad_file_of_tests_is_refused(lake: Lake, text: str, complaint: str) -> None:
    (lake.folder / "pipeline.test.yml").write_text(text)
    assert complaint in lake.command("test", "pipeline.sql", status=2).stderr


def test_preview_and_diff_show_an_edit_and_leave_everything_alone(lake: Lake) -> None:
    assert answer(lake, "preview", "total", "pipeline.sql") == {"cents": "30"}
    assert not lake.storage.exists()
    lake.run()
    lake.land("in/2.json", [{"id": 1, "cents": 15, "seq": 2}, {"id": 3, "cents": 0, "seq": 1}])
    edited = PIPELINE.replace("AS file FROM", "AS name FROM").replace("VIEW total", "VIEW sums")
    lake.define(edited.replace("cents INT'", "cents BIGINT'"))
    before = files(lake)

    shown = lake.command("preview", "raw", "pipeline.sql", "--format", "csv", "--limit", "2")
    assert shown.stdout.splitlines()[0].endswith(",name") and shown.stdout.count("1.json") == 2
    assert "more rows" in shown.stderr
    assert lake.command("preview", "doubled", "pipeline.sql", "--format", "csv").stdout.count("\n") == 4

    tables = {table["name"]: table for table in answer(lake, "diff", "pipeline.sql")["tables"]}
    changes = {name: (table["change"], table["added_rows"], table["removed_rows"]) for name, table in tables.items()}
    assert changes == {
        "raw": ("changed", 1, 0),
        "raw_quarantine": ("changed", 1, 0),
        "latest": ("changed", 1, 1),
        "sums": ("created", 1, 0),
        "total": ("left behind", 0, 0),
    }
    assert {"name": "cents", "before": "int", "after": "bigint"} in tables["raw"]["columns"]
    assert tables["latest"]["removed"] == [{"id": "1", "cents": "10"}]
    rebuilt = answer(lake, "diff", "pipeline.sql", "--full-refresh", "raw")["tables"][0]
    assert {"name": "file", "before": "string", "after": None} in rebuilt["columns"]

    planned = lake.command("plan", "pipeline.sql").stdout
    assert "leaves the column `file` behind" in planned and "the pipeline no longer has it" in planned
    assert files(lake) == before


def test_diff_says_which_table_would_fail(lake: Lake) -> None:
    lake.run()
    lake.land("in/2.json", [{"cents": 1, "seq": 1}])
    changes = [table["change"] for table in answer(lake, "diff", "pipeline.sql", status=1)["tables"]]
    assert changes == ["failed", "skipped", "skipped"]


def test_validate_reports_each_mistake_once_and_none_that_only_follows_from_another(lake: Lake) -> None:
    lake.define("""CREATE STREAMING TABLE raw AS SELECT * FROM STREAM read_files('in', format => 'json');
        CREATE MATERIALIZED VIEW a AS SELECT id FROM raw WHERE;
        CREATE MATERIALIZED VIEW b AS SELECT * FROM a;
        CREATE MATERIALIZED VIEW c AS SELECT cnets FROM raw;
        CREATE MATERIALIZED VIEW d AS SELECT * FROM c;
        CREATE MATERIALIZED VIEW e AS SELECT * FROM nowhere;
        CREATE STREAMING TABLE f AS SELECT * FROM raw;
        CREATE TEMPORARY VIEW g AS SELECT no_such_function(id) AS id FROM raw;
        CREATE MATERIALIZED VIEW h AS SELECT * FROM g JOIN raw USING (id);
        CREATE FLOW i AS INSERT INTO f BY NAME SELECT * FROM STREAM(raw);""")

    def lines(*flags: str) -> list[int]:
        problems = answer(lake, "validate", "pipeline.sql", *flags, status=2)["problems"]
        return [problem["location"]["line"] for problem in problems]

    assert lines() == [2, 4, 6, 7, 8]
    assert lines("--syntax-only") == [2, 8]


def test_validate_does_not_call_valid_what_it_could_not_check(lake: Lake) -> None:
    assert answer(lake, "validate", "pipeline.sql")["valid"] is True
    (lake.folder / "in/1.json").unlink()
    assert "valid" not in lake.command("validate", "pipeline.sql").stdout
    told = answer(lake, "validate", "pipeline.sql")
    assert told["valid"] is None and {"raw", "latest", "total"} <= set(told["unchecked"])
