"""Results as Markdown, with the hardware and the versions that they hold for."""

import os
import platform
import re
import subprocess
from datetime import date
from pathlib import Path
from statistics import median

from results import Figure, Race, Record

RACE_COLUMNS = ["workload", "work", "Alluvium", "peer", "peer's time", "speed-up", "target", "met", "notes"]
FIGURE_COLUMNS = ["workload", "measure", "result", "target", "met", "notes"]


def tables(records: dict[str, Record]) -> str:
    """One table for the times beside peers, and one for all other figures."""
    results = {name: record.result for name, record in records.items() if record.result}
    races = [[name, *_race(race)] for name, result in results.items() for race in result.races]
    figures = [[name, *_figure(figure)] for name, result in results.items() for figure in result.figures]
    parts = [_table(columns, rows) for columns, rows in [(RACE_COLUMNS, races), (FIGURE_COLUMNS, figures)] if rows]
    if failed := [name for name in records if name not in results]:
        parts.append(f"These failed, and have no result: {', '.join(failed)}.")
    return "\n\n".join(parts)


def markdown(records: dict[str, Record]) -> str:
    groups: dict[str, list[str]] = {}
    for name, record in records.items():
        groups.setdefault(record.conditions, []).append(name)
    lines = [tables(records), "", "Times are medians, with the range and the number of runs in brackets."]
    for conditions, names in groups.items():
        lines.append(f"Measured with {conditions}{': ' + ', '.join(names) if len(groups) > 1 else ''}.")
    return "\n".join(lines) + "\n"


def conditions(binary: Path) -> str:
    version = subprocess.run([binary, "--version"], capture_output=True, text=True, check=True).stdout.strip()
    return f"{version} on {date.today()}, on {_hardware()}"


def number(value: float) -> str:
    """Three digits, or more where they come before the point."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.1f}" if value >= 9.995 else f"{value:.2f}"


def megabytes(size: float) -> str:
    return f"{number(size / 1e6)} MB"


def seconds(times: list[float]) -> str:
    return f"{median(times):.3f} s ({spread(times)})"


def spread(times: list[float]) -> str:
    return f"{min(times):.3f} to {max(times):.3f}, n={len(times)}"


def _race(race: Race) -> list[str]:
    target = "" if race.target is None else f"at least {race.target:g}x"
    times = [seconds(race.ours), race.peer, seconds(race.theirs)]
    return [race.what, *times, f"{number(race.speed_up)}x", target, _met(race), race.notes]


def _figure(figure: Figure) -> list[str]:
    unit = figure.unit if figure.unit in ("x", "%") else f" {figure.unit}"
    target = "" if figure.target is None else f"at most {figure.target:,g}{unit}"
    value = f"{figure.value:,}" if isinstance(figure.value, int) else number(figure.value)
    return [figure.what, value + unit, target, _met(figure), figure.notes]


def _met(row: Race | Figure) -> str:
    return "" if row.target is None else "**no**" if row.misses else "yes"


def _table(columns: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [columns, ["---"] * len(columns), *rows])


def _hardware() -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return f"{cores} cores of {_processor()}, {memory:.0f} GiB of memory, {platform.system()} {platform.machine()}"


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.+)$", info.read_text(), re.MULTILINE) if info.exists() else None
    return model[1] if model else platform.processor() or "an unknown processor"
