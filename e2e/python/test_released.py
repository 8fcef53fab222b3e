"""What earlier releases stored opens whole, and carries on. Never rewrite an archive to make this pass."""

import pytest

from released import NEW_YEAR, RELEASED, event, serve, unpack

RELEASES = ["0.1", "0.2"]


@pytest.mark.parametrize("release", RELEASES)
def test_a_released_lake_and_catalog_carry_on(lake, release):
    unpack(RELEASED / f"{release}.tar.gz", lake)
    lake.environment["ALLUVIUM_HISTORY_RETENTION"] = "36500 days"

    def rows(query):
        return [tuple(row.values()) for row in lake.sql(query)]

    assert rows("SELECT * FROM totals") == [("Oslo", 2, 35, 20)]
    assert rows("SELECT cents FROM latest VERSION AS OF 0 ORDER BY id") == [(10,), (20,), (30,)]
    assert rows("SELECT cents, _violations FROM events_quarantine") == [(1, ["has_id"])]

    # The first two are late, for a deleted key and for a live one. The delete takes a city's maximum away.
    late = [event(3, 2, "U", "Lima", 31), event(1, 2, "U", "Oslo", 11)]
    lake.land("landing/2.json", [*late, event(2, 9, "D", "Oslo", 20), event(4, 9, "I", "Lima", 40)])
    with serve(lake) as server:
        [pipeline] = server.call("ListPipelines")["pipelines"]
        assert (pipeline["name"], pipeline["schedule"]["cron"]) == ("shop", NEW_YEAR)
        server.call("SetSchedule", pipeline="shop")
        server.call("StopUpdate", pipeline="shop")
        server.update()
        assert [server.push(sequence)["duplicate"] for sequence in (1, 2)] == [True, False]

    assert rows("SELECT count(*) FROM events") == [(9,)]
    assert rows("SELECT id, cents FROM latest ORDER BY id") == [(1, 15), (4, 40)]
    assert rows("SELECT id, cents, __START_AT, __END_AT FROM history ORDER BY 1, 3") == [
        (1, 10, 1, 2),
        (1, 11, 2, 5),
        (1, 15, 5, None),
        (2, 20, 1, 9),
        (3, 30, 1, 2),
        (3, 31, 2, 5),
        (4, 40, 9, None),
    ]
    assert rows("SELECT * FROM totals ORDER BY city") == [("Lima", 1, 40, 40), ("Oslo", 1, 15, 15)]
    assert rows("SELECT id FROM pushed ORDER BY id") == [(1,), (2,)]
    strategies = rows("SELECT batch, strategy FROM system.batches WHERE dataset = 'totals' ORDER BY batch")
    assert strategies == [(1, "full"), (2, "incremental"), (3, "incremental")]
