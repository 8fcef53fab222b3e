"""A workload is one file in this folder, with a function `run(settings: Settings) -> Result`.

Its name is the file's, with hyphens for underscores. It checks its own result before it returns any figures.
"""

import importlib
import pkgutil
from collections.abc import Callable

from harness import BenchmarkError, Settings
from results import Result

Workload = Callable[[Settings], Result]


def names() -> list[str]:
    return sorted(module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__))


def load(name: str) -> Workload:
    try:
        run: Workload = importlib.import_module(f"{__name__}.{name.replace('-', '_')}").run
    except ModuleNotFoundError as error:
        raise BenchmarkError(f"{name} needs the package {error.name}; install e2e/bench/requirements.txt") from error
    return run
