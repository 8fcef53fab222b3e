"""Tables that delta-rs writes, as sources of streams and views."""

from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from lakes import Lake, connect, query
from readers import comparable, read_with_deltalake

PIPELINE = """
CREATE MATERIALIZED VIEW copy REFRESH POLICY INCREMENTAL STRICT AS SELECT * FROM delta.`theirs`;
CREATE MATERIALIZED VIEW totals REFRESH POLICY INCREMENTAL STRICT
AS SELECT city, count(*) AS n, sum(price) AS price FROM delta.`theirs` GROUP BY city;
CREATE STREAMING TABLE appended AS SELECT id FROM STREAM delta.`theirs` WITH (skipChangeCommits = true);

CREATE STREAMING TABLE mirror;
APPLY CHANGES INTO mirror FROM STREAM delta.`theirs` WITH (readChangeFeed = true)
KEYS (id) WHERE _change_type <> 'update_preimage' APPLY AS DELETE WHEN _change_type = 'delete'
SEQUENCE BY _commit_version COLUMNS * EXCEPT (_change_type, _commit_version, _commit_timestamp);
"""


def orders(ids: Iterable[int]) -> pa.Table:
    cities = ["Oslo", "São Paulo/SP", None]
    return pa.Table.from_pylist(
        [
            {
                "id": n,
                "city": cities[n % 3],
                "price": Decimal(100 + n) / 100,
                "placed": datetime(2024, 3, 1, 12, 0, 0, n, UTC),
                "buyer": {"name": f"n{n}", "tags": ["a", None]},
            }
            for n in ids
        ]
    )


def check_copies(lake: Lake) -> None:
    lake.run()
    theirs = read_with_deltalake(lake.folder / "theirs")
    totals = theirs.group_by("city").aggregate([([], "count_all"), ("price", "sum")])
    assert comparable(read_with_deltalake(lake.table("copy"))) == comparable(theirs)
    assert comparable(read_with_deltalake(lake.table("mirror"))) == comparable(theirs)
    assert comparable(read_with_deltalake(lake.table("totals"))) == comparable(
        totals.rename_columns(["city", "n", "price"])
    )


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({}, id="plain"),
        pytest.param({"partition_by": ["city"]}, id="partitioned"),
        pytest.param({"configuration": {"delta.enableChangeDataFeed": "true"}}, id="change-feed"),
        pytest.param({"configuration": {"delta.columnMapping.mode": "name"}}, id="column-mapping"),
    ],
)
def test_streams_and_views_follow_another_writer(lake: Lake, options: dict[str, object]) -> None:
    path = lake.folder / "theirs"
    write_deltalake(path, orders(range(10)), **options)
    write_deltalake(path, orders(range(10, 20)), mode="append")
    # The first run has only a checkpoint to start from.
    DeltaTable(path).create_checkpoint()
    (path / "_delta_log" / f"{0:020}.json").unlink()
    lake.define(PIPELINE)
    check_copies(lake)

    write_deltalake(path, orders(range(20, 30)), mode="append")
    DeltaTable(path).delete("id IN (0, 11)")
    DeltaTable(path).update({"city": "'Bern'"}, predicate="id % 7 = 2")
    if "delta.columnMapping.mode" not in options.get("configuration", {}):
        DeltaTable(path).optimize.compact()
    DeltaTable(path).create_checkpoint()
    write_deltalake(path, orders(range(30, 35)), mode="append")
    check_copies(lake)

    assert sorted(read_with_deltalake(lake.table("appended"))["id"].to_pylist()) == list(range(35))
    strategies = lake.sql("SELECT strategy FROM system.batches WHERE dataset = 'totals' ORDER BY batch")
    assert strategies == [{"strategy": "full"}, {"strategy": "incremental"}]


def test_a_plain_stream_stops_at_another_writers_delete(lake: Lake) -> None:
    write_deltalake(lake.folder / "theirs", orders(range(5)))
    lake.define("CREATE STREAMING TABLE ours AS SELECT * FROM STREAM(delta.`theirs`)")
    lake.run()
    DeltaTable(lake.folder / "theirs").delete("id = 1")
    assert "skipChangeCommits" in lake.command("run", "pipeline.sql", status=1).stderr
    assert read_with_deltalake(lake.table("ours")).num_rows == 5


def test_both_engines_take_turns_on_one_table(lake: Lake) -> None:
    write_deltalake(lake.table("shared"), orders(range(10)))
    with lake.serve() as address, connect(address) as connection:
        query(connection, "DELETE FROM shared WHERE id = 3")
        write_deltalake(lake.table("shared"), orders(range(10, 15)), mode="append")
        query(connection, "UPDATE shared SET id = -id WHERE id IN (4, 12)")
        query(connection, "OPTIMIZE shared")
        ours = query(connection, "SELECT * FROM shared")
    assert sorted(ours["id"].to_pylist()) == [-12, -4, 0, 1, 2, 5, 6, 7, 8, 9, 10, 11, 13, 14]
    assert comparable(read_with_deltalake(lake.table("shared"))) == comparable(ours)
