"""Under steady input, each container in turn is killed, paused or cut off. No row may be lost or repeated.

CHAOS_FAULTS=100 CHAOS_SEED=2 pytest -s e2e/python/containers/test_chaos.py
"""

import os
import statistics
import time
from collections import defaultdict
from contextlib import suppress
from itertools import islice
from pathlib import Path

from deltalake.exceptions import DeltaError

from containers.composition import HTTP, PORTS, WORKERS, Composition, address, eventually, output, read
from containers.faults import KINDS, SINGLE, TARGETS, Fault, faults, inflicted, victim
from containers.steady_input import PIPELINE, ROWS, SteadyInput

FAULTS = int(os.environ.get("CHAOS_FAULTS", "7"))
SEED = int(os.environ.get("CHAOS_SEED", "1"))
LEASE_SECONDS = int(os.environ.get("CHAOS_LEASE_SECONDS", "8"))
# After so long, no further fault begins.
SECONDS = float(os.environ.get("CHAOS_SECONDS", "inf"))


class Gold:
    """Watches the gold table in the store, for when each file's rows get there."""

    def __init__(self, cluster: Composition, source: SteadyInput) -> None:
        self.cluster = cluster
        self.source = source
        self.table = None
        self.version = None
        self.arrived: list[float] = []

    def look(self) -> None:
        # The store may still be starting, and at first there is no table.
        with suppress(DeltaError, OSError):
            self.table = self.table or self.cluster.table("gold")
            self.table.update_incremental()
            now = time.monotonic()
            if self.table.version() != self.version:
                last = max((row["last_id"] for row in read(self.table)), default=-1)
                self.arrived += [now] * ((last + 1) // ROWS - len(self.arrived))
                self.version = self.table.version()

    def wait_for_file(self, what: str, landed_after: float) -> None:
        def has_it() -> bool:
            self.look()
            return any(landed >= landed_after for landed in self.source.landed[: len(self.arrived)])

        eventually(what, has_it, pause=0.2)

    def longest_wait(self, since: float) -> float:
        """The longest that a file has waited for gold, counting only the time after `since`."""
        return max(arrived - max(landed, since) for landed, arrived in zip(self.source.landed, self.arrived))  # noqa: B905


def start(cluster: Composition) -> bool:
    (pipeline,) = cluster.call("ListPipelines")["pipelines"]
    if pipeline["state"] == "STATE_UNSPECIFIED":
        cluster.call("StartUpdate", {"pipeline": "chaos", "trigger": "TRIGGER_CONTINUOUS"}, role="writer")
    return pipeline["state"] != "STATE_UNSPECIFIED"


def survive(cluster: Composition, gold: Gold, fault: Fault) -> float:
    """Inflicts and heals a fault, and gives the recovery time."""
    service, container = victim(cluster, fault)
    since = time.monotonic()
    with inflicted(cluster, fault.kind, service, container):
        if fault.target in SINGLE:
            time.sleep(fault.leases * LEASE_SECONDS)
            since = time.monotonic()
        else:
            gold.wait_for_file(f"gold moves during '{fault}'", time.monotonic() + fault.leases * LEASE_SECONDS)

    pushes = gold.source.pushes
    gold.wait_for_file(f"gold moves after '{fault}'", time.monotonic())
    seconds = gold.longest_wait(since)
    if service in PORTS:
        url = f"http://{address(container)}:{PORTS[service]}/readyz"
        eventually(f"{container} is ready after '{fault}'", lambda: HTTP.open(url, timeout=10).status == 200)
    eventually(f"pushes go on after '{fault}'", lambda: gold.source.pushes > pushes)

    restarts = output("docker", "inspect", "--format={{.Name}} {{.RestartCount}}", *cluster.containers()).splitlines()
    assert [line for line in restarts if not line.endswith(" 0")] == [], f"a container crashed after '{fault}'"
    return seconds


def report(recoveries: dict[tuple[str, str], list[float]]) -> str:
    def cell(seconds: list[float]) -> str:
        return f"{statistics.median(seconds):.1f} ({max(seconds):.1f})" if seconds else ""

    rows = [["median (worst), in seconds", *KINDS], ["---"] * (len(KINDS) + 1)]
    rows += [[target, *(cell(recoveries[target, kind]) for kind in KINDS)] for target in TARGETS]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def test_no_fault_loses_or_repeats_a_row(standins: dict[str, str], tmp_path: Path) -> None:
    landing = tmp_path / "landing"
    landing.mkdir()
    landing.chmod(0o755)
    variables = standins | {"LANDING": str(landing), "LEASE_SECONDS": str(LEASE_SECONDS)}
    with Composition(tmp_path, variables).cleaned_up() as cluster:
        cluster.up("standby", *WORKERS, replicas=2)
        # They cannot be read from a container that is down.
        cluster.secrets()
        eventually("all workers have reported", lambda: len(cluster.call("DescribeCluster")["workers"]) == 6)
        definition = {"name": "chaos", "files": [{"path": "chaos.sql", "text": PIPELINE}]}
        eventually("it is deployed", lambda: cluster.call("Deploy", {"definition": definition}, role="admin"))
        eventually("it runs", lambda: start(cluster))

        source = SteadyInput(
            landing, [cluster.ports["catalog"], cluster.ports["standby"]], cluster.token("writer"), SEED
        )
        gold, recoveries = Gold(cluster, source), defaultdict(list)
        with source.flowing():
            gold.wait_for_file("gold has rows", time.monotonic())
            calm = time.monotonic()
            gold.wait_for_file("gold moves", calm + LEASE_SECONDS)
            print(f"\nSeed {SEED}, leases of {LEASE_SECONDS} s. With no fault: {gold.longest_wait(calm):.1f} s")
            for number, fault in enumerate(islice(faults(SEED), FAULTS), 1):
                recoveries[fault.target, fault.kind].append(seconds := survive(cluster, gold, fault))
                print(f"{number}. {fault}: {seconds:.1f} s", flush=True)
                if time.monotonic() > calm + SECONDS:
                    break
        gold.wait_for_file("gold has the last file", source.landed[-1])
        print(f"{report(recoveries)}\n{len(source.events)} rows landed, and {source.pushes * ROWS} were pushed.")

        for table, rows in (
            ("bronze", len(source.events)),
            ("silver", len(source.events)),
            ("pushed", source.pushes * ROWS),
        ):
            assert sorted(row["id"] for row in read(cluster.table(table))) == list(range(rows)), table
        assert read(cluster.table("accounts"), "SELECT * FROM t ORDER BY account") == source.accounts()
        assert read(cluster.table("gold"), "SELECT * FROM t ORDER BY region") == source.gold()
        recompute = "SELECT region, count(*), sum(cents), max(id) FROM accounts GROUP BY region ORDER BY region"
        recomputed = eventually("the cluster answers", lambda: cluster.query(recompute))
        assert recomputed == [[str(value) for value in row.values()] for row in source.gold()]
