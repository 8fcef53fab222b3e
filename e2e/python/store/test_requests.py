"""What work costs on an object store, in requests and bytes."""

from random import Random
from threading import Event

from lakes import NO_RETENTION_CHECK, PATIENCE_SECONDS
from store.bucket import Bucket, verbs

BRONZE = "CREATE STREAMING TABLE bronze AS SELECT * FROM STREAM read_files('landing', format => 'json');"
THREE_HOPS = f"""{BRONZE}
    CREATE STREAMING TABLE silver;
    APPLY CHANGES INTO silver FROM STREAM(bronze) KEYS (id) SEQUENCE BY seq;
    CREATE MATERIALIZED VIEW gold AS SELECT id % 3 AS shop, sum(seq) AS total FROM silver GROUP BY 1;"""


def test_a_warm_batch_reads_nothing_of_its_tables(bucket: Bucket) -> None:
    bucket.define(THREE_HOPS)
    bucket.land("landing/0.json", ({"id": key, "seq": 0} for key in range(1000)))
    with bucket.running():
        for number in (1, 2):
            bucket.wait_for("gold", number - 1)
            with bucket.counting() as calls:
                bucket.land(f"landing/{number}.json", [{"id": 7 * number, "seq": number}])
                bucket.wait_for("gold", number)
    # Rows, a checkpoint and a commit for each table, with two vectors and gold's state.
    assert verbs(calls, "lake/")["PUT"] == 12
    # A look for other writers' commits, which comes every few seconds, finds nothing.
    assert [call for call in calls if call.verb == "GET" and call.key.startswith("lake/") and call.received > 500] == []
    assert verbs(calls, "lake/").total() <= 15 + 2 * 3
    assert bucket.sql("SELECT total FROM gold ORDER BY shop") == [{"total": 0}, {"total": 1}, {"total": 2}]

    with bucket.counting() as calls:
        bucket.run()
    assert verbs(calls, ".parquet") == {} and verbs(calls, "lake/tables/")["PUT"] == 0
    assert len(calls) <= 36


def test_a_cold_run_fetches_a_keyed_table_before_its_source_has_committed(bucket: Bucket) -> None:
    bucket.define(THREE_HOPS)
    bucket.land("landing/0.json", ({"id": key, "seq": 0} for key in range(1000)))
    bucket.run()
    bucket.land("landing/1.json", [{"id": 7, "seq": 1}])
    fetched, in_time = Event(), []

    def hold_bronze(verb: str, key: str) -> None:
        if verb == "GET" and "/silver/part-" in key:
            fetched.set()
        elif verb == "PUT" and "/bronze/_delta_log/" in key:
            in_time.append(fetched.wait(PATIENCE_SECONDS / 4))

    bucket.fault = hold_bronze
    with bucket.counting() as calls:
        bucket.run()
    assert in_time == [True]
    assert verbs(calls, "/silver/part-")["GET"] == 1
    assert bucket.sql("SELECT total FROM gold ORDER BY shop") == [{"total": 0}, {"total": 1}, {"total": 0}]


def test_a_few_changes_to_a_large_history_read_a_small_part_of_it(bucket: Bucket) -> None:
    bucket.sql("CREATE TABLE events AS SELECT id, 0 AS seq, sha2(string(id), 256) AS note FROM range(200000)")
    bucket.define("""
        CREATE STREAMING TABLE history;
        APPLY CHANGES INTO history FROM STREAM(events) KEYS (id) SEQUENCE BY seq STORED AS SCD TYPE 2""")
    with bucket.counting() as load:
        bucket.run()
    bucket.sql("INSERT INTO events SELECT id * 9973, 1, 'new' FROM range(20)")
    with bucket.counting() as change:
        bucket.run()
    stored = sum(call.sent for call in load if "/history/part-" in call.key)
    assert sum(call.received for call in change if "/history/part-" in call.key) < stored / 10
    assert bucket.sql("SELECT count(*) AS n FROM history WHERE __END_AT IS NOT NULL") == [{"n": 20}]


def test_a_vacuum_opens_only_readers_and_starts_where_the_last_one_ended(bucket: Bucket) -> None:
    bucket.define(f"""{BRONZE.replace("'json'", "'json', maxFilesPerTrigger => 1")}
        CREATE STREAMING TABLE reader AS SELECT id FROM STREAM(bronze);
        CREATE MATERIALIZED VIEW other AS SELECT 1 AS n""")
    for number in range(8):
        bucket.land(f"landing/{number}.json", [{"id": number}])
    bucket.run()
    bucket.sql(NO_RETENTION_CHECK, "VACUUM bronze RETAIN 0 HOURS")
    bucket.land("lake/tables/torn/_delta_log/00000000000000000000.json", [{"add": 5}])
    with bucket.counting() as calls:
        bucket.sql(NO_RETENTION_CHECK, "VACUUM bronze RETAIN 0 HOURS")
    assert verbs(calls, "tables/reader/") and not verbs(calls, "tables/other/") and not verbs(calls, "tables/torn/")
    assert verbs(calls, "bronze/_alluvium/checkpoints/") == {"GET": 1}
    assert "is read by `reader`" in bucket.command("sql", "DROP TABLE bronze", status=1).stderr


def test_a_large_file_goes_up_in_parts(bucket: Bucket) -> None:
    (bucket.folder / "noise").mkdir()
    for number in range(3):
        (bucket.folder / f"noise/{number}").write_bytes(Random(number).randbytes(7 << 20))
    with bucket.counting() as calls:
        bucket.sql("CREATE TABLE t AS SELECT content FROM read_files('noise', format => 'binaryFile')")
    assert [call.sent >> 20 for call in calls if call.verb == "PUT" and ".parquet" in call.key].count(8) == 2
    assert bucket.sql("SELECT sum(length(content)) AS n FROM t") == [{"n": 21 << 20}]
