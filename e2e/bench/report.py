"""Results as Markdown, with the hardware and the versions that they hold for."""

import os
import platform
import re
from pathlib import Path
from statistics import median

from harness import Result

COLUMNS = ["workload", "size", "Alluvium", "peer", "peer's time", "speed-up", "notes"]


def markdown(results: dict[str, Result], repeats: int) -> str:
    rows = [COLUMNS, ["---"] * len(COLUMNS)]
    for name, result in results.items():
        for peer, times in result.peers.items():
            ratio = f"{median(times) / median(result.ours):.1f}x"
            rows.append([name, result.size, _seconds(result.ours), peer, _seconds(times), ratio, result.notes])
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"{table}\n\nTimes are the median of {repeats}, with the range in brackets. Measured on {_hardware()}."


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.2f} MB"


def _seconds(times: list[float]) -> str:
    return f"{median(times):.3f} s ({min(times):.3f} to {max(times):.3f})"


def _hardware() -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return f"{cores} cores of {_processor()}, {memory:.0f} GiB of memory, {platform.system()} {platform.machine()}"


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.+)$", info.read_text(), re.MULTILINE) if info.exists() else None
    return model[1] if model else platform.processor() or "an unknown processor"
