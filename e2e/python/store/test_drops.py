"""DROP and UNDROP in an object store, where a table's files stay in its folder."""

import subprocess
import time

import pytest

from lakes import NO_RETENTION_CHECK
from store.bucket import Bucket, verbs

BRIEF = "TBLPROPERTIES (delta.deletedFileRetentionDuration = 'interval 1 second')"


def data_files(bucket: Bucket) -> list[str]:
    return [key for key in bucket.keys("lake/") if "/part-" in key]


@pytest.mark.parametrize(("old", "new"), [("t", "t"), ("a.t", "a")])
def test_a_drop_copies_no_data_and_a_new_table_in_the_folder_leaves_it_alone(
    bucket: Bucket, old: str, new: str
) -> None:
    bucket.sql(f"CREATE TABLE {old} AS SELECT 1 AS n", f"INSERT INTO {old} VALUES (2)")
    with bucket.counting() as calls:
        bucket.sql(f"DROP TABLE {old}")
    assert verbs(calls, ".parquet") == {} and verbs(calls, "checkpoints/")["PUT"] == 0

    # A vacuum after a purge deletes every older file that the table does not name.
    bucket.sql(f"CREATE TABLE {new} {BRIEF} AS SELECT id AS n FROM range(5, 8)", f"DELETE FROM {new} WHERE n = 5")
    time.sleep(1)
    bucket.sql(NO_RETENTION_CHECK, f"REORG TABLE {new} APPLY (PURGE)", f"VACUUM {new} RETAIN 0 HOURS")
    assert len(data_files(bucket)) == 3

    bucket.sql(f"DROP TABLE {new}")
    time.sleep(1.1)
    bucket.sql("CREATE TABLE other (n INT)", "DROP TABLE other")
    assert len(data_files(bucket)) == 2
    bucket.sql(f"UNDROP TABLE {old}")
    assert bucket.sql(f"SELECT sum(n) AS n FROM {old}") == [{"n": 3}]
    assert bucket.keys(f"lake/_dropped/{old}/") == []


def test_a_drop_that_was_cut_short_costs_the_living_table_nothing(bucket: Bucket) -> None:
    bucket.sql(f"CREATE TABLE t {BRIEF} AS SELECT 1 AS n")
    command = [bucket.binary, "sql", "DROP TABLE t"]
    bucket.fault = lambda verb, key: "refused" if verb == "PUT" and "_delta_log" in key else None
    with subprocess.Popen(command, cwd=bucket.folder, env=bucket.environment) as dropping:
        while not any(call.key.endswith("left-behind.json") for call in bucket.calls):
            assert dropping.poll() is None
            time.sleep(0.02)
        dropping.kill()
    bucket.fault = lambda verb, key: None
    time.sleep(1.1)
    bucket.sql("CREATE TABLE other (n INT)", "DROP TABLE other")
    assert bucket.keys("lake/_dropped/t/") == []
    assert bucket.sql("SELECT n FROM t") == [{"n": 1}]
