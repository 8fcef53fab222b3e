"""What the chaos test does to containers, and in which order."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

from containers.composition import WORKERS, Composition, eventually, inspect, output

# Nothing stands in for these, so the pipeline waits until they are back.
SINGLE = ("postgres", "store")
TARGETS = ("leader", "standby", *WORKERS, *SINGLE)
KINDS = ("kill", "pause", "cut off")


@dataclass(frozen=True)
class Fault:
    target: str
    kind: str
    replica: int
    # How long it lasts at the least.
    leases: float

    def __str__(self) -> str:
        return f"{self.kind} {self.target}"


def faults(seed: int) -> Iterator[Fault]:
    """Each round of 7 has every target, and any 3 rounds in a row have every kind of fault for every target."""
    chance = random.Random(seed)
    offsets = chance.sample(range(len(TARGETS)), len(TARGETS))
    for turn in count():
        for target, offset in chance.sample(list(zip(TARGETS, offsets, strict=True)), len(TARGETS)):
            leases = chance.uniform(0.5, 2) if target in SINGLE else 1
            yield Fault(target, KINDS[(offset + turn) % len(KINDS)], chance.randrange(2), leases)


def victim(cluster: Composition, fault: Fault) -> tuple[str, str]:
    """The fault's service and container."""
    if fault.target in WORKERS:
        return fault.target, cluster.containers(fault.target)[fault.replica]
    service = fault.target
    if service in ("leader", "standby"):
        leader = eventually("a catalog leads", lambda: cluster.call("DescribeCluster")["leader"])
        first_leads = inspect(cluster.container("catalog"))["Config"]["Hostname"] in leader
        service = "catalog" if first_leads == (fault.target == "leader") else "standby"
    return service, cluster.container(service)


@contextmanager
def inflicted(cluster: Composition, kind: str, service: str, container: str) -> Iterator[None]:
    # A container that is cut off goes on running, and its peers' packets vanish.
    harm, heal = {
        "kill": (["kill"], ["start"]),
        "pause": (["pause"], ["unpause"]),
        "cut off": (
            ["network", "disconnect", cluster.network],
            ["network", "connect", f"--alias={service}", cluster.network],
        ),
    }[kind]
    output("docker", *harm, container)
    try:
        yield
    finally:
        output("docker", *heal, container)
