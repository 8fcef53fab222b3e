"""Clones, renames, erasures and trials in an object store, which can neither link nor rename a file."""

import json
import time

from lakes import NO_RETENTION_CHECK
from store.bucket import Bucket, verbs

BRIEF = "TBLPROPERTIES (delta.deletedFileRetentionDuration = 'interval 1 second')"


def data_files(bucket: Bucket, table: str) -> list[str]:
    return [key for key in bucket.keys(f"lake/tables/{table}/") if "part-" in key]


def total(bucket: Bucket, table: str) -> int:
    return bucket.sql(f"SELECT sum(n) AS n FROM {table}")[0]["n"]


def test_a_shallow_clone_copies_nothing_and_outlives_a_vacuum_and_a_drop_of_its_original(bucket: Bucket) -> None:
    bucket.sql(f"CREATE TABLE s.t PARTITIONED BY (p) {BRIEF} AS SELECT id AS n, 'a b%' AS p FROM range(10)")
    bucket.sql("DELETE FROM s.t WHERE n = 9")
    with bucket.counting() as calls:
        bucket.sql("CREATE TABLE one SHALLOW CLONE s.t", "CREATE TABLE two SHALLOW CLONE one")
    assert verbs(calls, ".parquet") == {}
    bucket.sql("CREATE TABLE deep DEEP CLONE two", "DROP TABLE one", "INSERT OVERWRITE s.t VALUES (100, 'x')")
    assert "shallow clone" in bucket.attempt("sql", "ALTER TABLE s.t RENAME TO u").stderr

    assert bucket.sql(NO_RETENTION_CHECK, "VACUUM s.t RETAIN 0 HOURS")[0]["held_by"] == "the clone `two`"
    bucket.sql("DROP TABLE s.t")
    time.sleep(1.1)
    bucket.sql("CREATE TABLE other (n INT)", "DROP TABLE other", "ALTER TABLE two RENAME TO three")
    assert (total(bucket, "three"), total(bucket, "deep")) == (36, 36)

    bucket.sql("DROP TABLE three")
    assert data_files(bucket, "s/t") == []


def test_an_erasure_frees_the_files_that_a_clone_shares(bucket: Bucket) -> None:
    bucket.sql("CREATE TABLE a AS SELECT id AS n FROM range(10)", "CREATE TABLE b SHALLOW CLONE a")
    [shared] = data_files(bucket, "a")
    assert "the clone `b`" in str(bucket.sql("ERASE FROM a WHERE n = 9"))
    assert shared in data_files(bucket, "a")
    time.sleep(1)
    assert {row["result"] for row in bucket.sql("ERASE FROM ALL TABLES WHERE n = 9")} == {"erased"}
    assert shared not in data_files(bucket, "a")
    assert (total(bucket, "a"), total(bucket, "b")) == (36, 36)


def test_a_renamed_table_goes_on_and_a_diff_writes_nothing(bucket: Bucket) -> None:
    pipeline = """
        CREATE STREAMING TABLE {0} AS SELECT * FROM STREAM read_files('landing', format => 'json');
        CREATE STREAMING TABLE copy AS SELECT * FROM STREAM({0});
    """
    bucket.define(pipeline.format("raw"))
    bucket.land("landing/1.json", [{"n": 1}])
    bucket.run()
    bucket.sql("ALTER TABLE raw RENAME TO bronze")
    assert bucket.keys("lake/tables/raw/") == []
    bucket.define(pipeline.format("bronze"))
    bucket.land("landing/2.json", [{"n": 2}])

    with bucket.counting() as calls:
        told = json.loads(bucket.command("diff", "pipeline.sql", "--format", "json").stdout)["tables"]
    assert verbs(calls).keys() <= {"GET", "HEAD", "LIST"}
    assert [(table["name"], table["added_rows"]) for table in told] == [("bronze", 1), ("copy", 1)]
    bucket.run()
    assert (total(bucket, "bronze"), total(bucket, "copy")) == (3, 3)
