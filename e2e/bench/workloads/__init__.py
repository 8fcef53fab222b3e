"""A workload is one file in this folder, with a function `run(settings: Settings) -> Result`.

Its name is the file's, with hyphens for underscores. It checks its own result before it returns any times.
"""

import importlib
import pkgutil
from collections.abc import Callable

from harness import Result, Settings


def names() -> list[str]:
    return sorted(module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__))


def load(name: str) -> Callable[[Settings], Result]:
    run: Callable[[Settings], Result] = importlib.import_module(f"{__name__}.{name.replace('-', '_')}").run
    return run
