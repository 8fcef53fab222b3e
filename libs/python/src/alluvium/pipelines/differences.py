"""Warns of the functions whose values are not Spark's. Tables hold these values already, so they stay as they are."""

import re

from .context import current
from .steps import Step

_FILES = re.compile(r"(?i)\b(?:read|cloud)_files\s*\(\s*'([^']*)'")


def warn_of(step: Step) -> None:
    context = current()
    if re.search(r"(?i)\bapprox_count_distinct\s*\(", step.sql):
        context.warn("approx_count_distinct gives the exact count here, and not Spark's estimate", step.place)
    if re.search(r"(?i)\binput_file_name\s*\(", step.sql):
        paths = (context.locate(path) for each in step.closure() for path in _FILES.findall(each.sql))
        if any("://" not in path.removeprefix("file://") for path in paths):
            context.warn("input_file_name() gives a local path without Spark's `file://` before it", step.place)
