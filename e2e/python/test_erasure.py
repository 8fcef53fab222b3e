"""After a delete, a purge and a vacuum, no file of the lake holds a person's e-mail address."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest

from lakes import NO_RETENTION_CHECK, Lake, Row

# One sorts before all the others and one after, so that both are bounds in statistics.
ERASED = ["aaa.first@example.com", "zzz.last@example.com"]
KEPT = "person7@example.com"
IS_ERASED = f"email IN ('{ERASED[0]}', '{ERASED[1]}')"

PIPELINE = """
CREATE STREAMING TABLE bronze TBLPROPERTIES (delta.checkpointInterval = 2)
AS SELECT * FROM STREAM read_files('people', format => 'json');
CREATE STREAMING VIEW events AS SELECT * FROM STREAM bronze WITH (skipChangeCommits = true);

CREATE STREAMING TABLE latest TBLPROPERTIES (delta.enableChangeDataFeed = true);
APPLY CHANGES INTO latest FROM STREAM(events) KEYS ({key}) IGNORE NULL UPDATES SEQUENCE BY seq COLUMNS id, email, plan;
CREATE STREAMING TABLE history;
APPLY CHANGES INTO history FROM STREAM(events) KEYS ({key}) SEQUENCE BY seq COLUMNS id, email, plan
STORED AS SCD TYPE 2;

CREATE STREAMING TABLE checked (CONSTRAINT is_plain EXPECT (email LIKE 'person%') ON VIOLATION QUARANTINE)
AS SELECT * FROM STREAM(events);

CREATE MATERIALIZED VIEW versions REFRESH POLICY INCREMENTAL STRICT
AS SELECT email, count(*) AS versions FROM history GROUP BY email;
CREATE MATERIALIZED VIEW last_by_plan REFRESH POLICY INCREMENTAL STRICT
AS SELECT plan, max(email) AS email FROM latest GROUP BY plan;
"""
STREAMING = ["bronze", "latest", "history", "checked", "checked_quarantine"]
ALL = [*STREAMING, "versions", "last_by_plan"]


def people(seq: int, plan: str | None) -> list[Row]:
    emails = [*ERASED, *(f"person{n}@example.com" for n in range(20))]
    return [{"id": n, "email": email, "plan": plan, "seq": seq} for n, email in enumerate(emails)]


def decoded(file: Path) -> bytes:
    """A Parquet file's values follow its bytes, which hold its statistics."""
    content = file.read_bytes()
    return content + str(pq.ParquetFile(file).read().to_pylist()).encode() if content.startswith(b"PAR1") else content


def holding(lake: Lake, *texts: str) -> list[str]:
    files = {str(file.relative_to(lake.storage)): decoded(file) for file in lake.storage.rglob("*") if file.is_file()}
    return sorted(name for name, content in files.items() if any(text.encode() in content for text in texts))


def purge(*tables: str) -> list[str]:
    return [f"REORG TABLE {table} APPLY (PURGE)" for table in tables]


def vacuum(*tables: str) -> list[str]:
    return [NO_RETENTION_CHECK, *(f"VACUUM {table} RETAIN 0 HOURS" for table in tables)]


@pytest.mark.parametrize("key", ["id", "email"])
def test_a_person_can_be_erased(lake: Lake, key: str) -> None:
    lake.define(PIPELINE.format(key=key))
    lake.land("people/1.json", people(1, "free"))
    lake.run()
    # An event that changes nothing, a partial one and a late one all leave hidden state.
    lake.land("people/2.json", people(2, "free") + people(5, "pro") + people(6, None) + people(3, "trial")[:5])
    lake.run()
    assert {name.split("/")[1] for name in holding(lake, *ERASED)} == set(ALL)
    assert any("_alluvium/state" in name for name in holding(lake, *ERASED))

    lake.sql(*(f"DELETE FROM {table} WHERE {IS_ERASED}" for table in STREAMING))
    lake.run()
    lake.sql(*purge(*ALL), *vacuum(*ALL))

    assert holding(lake, *ERASED) == []
    assert holding(lake, KEPT) != []

    # The pipeline goes on, with the others' history intact.
    lake.land("people/3.json", people(4, "trial")[9:10])
    lake.run()
    assert lake.sql(f"SELECT * FROM versions WHERE {IS_ERASED} OR email = '{KEPT}'") == [{"email": KEPT, "versions": 4}]
    assert holding(lake, *ERASED) == []


def test_a_flow_that_holds_the_purge_back_is_named(lake: Lake) -> None:
    lake.define("CREATE MATERIALIZED VIEW mailing REFRESH POLICY INCREMENTAL AS SELECT email FROM people")
    lake.land("people.json", people(1, "free"))
    lake.sql("CREATE TABLE people AS SELECT * FROM json.`people.json`")
    lake.run()

    script = [f"DELETE FROM people WHERE {IS_ERASED}", *purge("people"), *vacuum("people")]
    warning = lake.command("sql", ";\n".join(script)).stderr
    assert warning.startswith("warning: ")
    assert "`mailing`" in warning
    assert any(name.startswith("tables/people/") for name in holding(lake, *ERASED))

    lake.run()
    answers = lake.sql(*purge("mailing"), *vacuum("people", "mailing"))
    assert [answer["held_by"] for answer in answers[1:]] == [None, None]
    assert holding(lake, *ERASED) == []
