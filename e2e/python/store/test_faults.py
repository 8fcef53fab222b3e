"""A store that misbehaves, and other processes that change what this one remembers."""

from collections import Counter

import pytest

from lakes import NO_RETENTION_CHECK, connect, query
from store.bucket import Bucket

PIPELINE = "CREATE STREAMING TABLE t AS SELECT id FROM STREAM read_files('landing', format => 'json')"


def ids(bucket: Bucket) -> list[int]:
    return [row["id"] for row in bucket.sql("SELECT id FROM t ORDER BY id")]


@pytest.mark.parametrize(("fault", "times"), [("lost", 1), ("refused", 6)])
def test_a_run_outlasts_faults_from_its_first_request_on(bucket: Bucket, fault: str, times: int) -> None:
    def at_first(verb: str, key: str) -> str | None:
        seen[verb, key] += 1
        is_hit = verb == "PUT" and ("probe" in key or "_delta_log" in key)
        return fault if is_hit and seen[verb, key] <= times else None

    seen = Counter[tuple[str, str]]()
    bucket.define(PIPELINE)
    bucket.land("landing/a.json", [{"id": 1}])
    bucket.fault = at_first
    bucket.run()
    assert ids(bucket) == [1]


def test_a_key_that_cannot_be_opened_stops_only_its_stream_until_it_is_skipped(bucket: Bucket) -> None:
    bucket.define(PIPELINE)
    bucket.land("landing/a.json", [{"id": 1}])
    bucket.run()
    bucket.land("landing/day//b.json", [{"id": 2}])
    bucket.land("landing/c.json", [{"id": 3}])
    bucket.land("lake/tables/t/stray//file", [])
    assert "SKIP FILE 'day//b.json'" in " ".join(bucket.command("run", "pipeline.sql", status=1).stderr.split())
    bucket.sql("ALTER TABLE t SKIP FILE 'day//b.json'", "VACUUM t")
    bucket.run()
    assert ids(bucket) == [1, 3]


def test_a_forbidden_listing_fails_at_once_and_says_why(bucket: Bucket) -> None:
    bucket.define(PIPELINE)
    bucket.land("landing/a.json", [{"id": 1}])
    bucket.fault = lambda verb, key: "forbidden" if verb == "LIST" and "landing" in key else None
    said = " ".join(bucket.command("run", "pipeline.sql", status=1).stderr.split())
    assert "403 Forbidden AccessDenied" in said and "check the credentials" in said and "gave up" not in said


def test_keys_come_from_the_chosen_profile(bucket: Bucket) -> None:
    del bucket.environment["AWS_ACCESS_KEY_ID"], bucket.environment["AWS_SECRET_ACCESS_KEY"]
    (bucket.folder / ".aws").mkdir()
    (bucket.folder / ".aws/credentials").write_text("[etl]\naws_access_key_id = a\naws_secret_access_key = secret\n")
    assert "no credentials" in bucket.command("sql", "CREATE TABLE t AS SELECT 1 AS id", status=2).stderr
    bucket.environment["AWS_PROFILE"] = "etl"
    bucket.sql("CREATE TABLE t AS SELECT 1 AS id")
    assert ids(bucket) == [1]


def test_a_running_flow_meets_what_another_process_did_to_its_table(bucket: Bucket) -> None:
    bucket.define(PIPELINE)
    bucket.land("landing/a.json", [{"id": 1}])
    with bucket.running():
        bucket.wait_for("t", 0)
        bucket.sql("INSERT INTO t VALUES (100)")
        bucket.land("landing/b.json", [{"id": 2}])
        bucket.wait_for("t", 2)
        assert ids(bucket) == [1, 2, 100]

        bucket.sql("DROP TABLE t")
        dropped = len(bucket.calls)
        bucket.land("landing/c.json", [{"id": 3}])
        bucket.wait_for("t", 0, after=dropped)
    assert ids(bucket) == [1, 2, 3]
    assert bucket.keys("lake/tables/t/_delta_log/") == [f"lake/tables/t/_delta_log/{0:020}.json"]


def test_a_server_does_not_answer_from_its_cache_with_rows_that_were_erased(bucket: Bucket) -> None:
    bucket.sql("CREATE TABLE t AS SELECT id FROM range(3)")
    with bucket.serve() as address, connect(address) as connection:
        assert query(connection, "SELECT id FROM t").num_rows == 3
        bucket.sql("DELETE FROM t WHERE id = 1", "REORG TABLE t APPLY (PURGE)")
        assert query(connection, "SELECT id FROM t VERSION AS OF 0").num_rows == 3
        bucket.sql(NO_RETENTION_CHECK, "VACUUM t RETAIN 0 HOURS")
        with pytest.raises(Exception, match="version 0"):
            query(connection, "SELECT id FROM t VERSION AS OF 0")
