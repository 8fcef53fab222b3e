"""A client for Alluvium: deploy pipelines, run them, follow them, query their tables and push rows into them."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .client import Client
    from .errors import AlluviumError, Location, UpdateFailedError
    from .interactive import spark
    from .results import (
        Deployment,
        Diff,
        Event,
        PastDeployment,
        Pipeline,
        Preview,
        Receipt,
        Rollback,
        TableDiff,
        TablePlan,
        TableProgress,
        Update,
        Validation,
        Verdict,
    )

__all__ = [
    "AlluviumError",
    "Client",
    "Deployment",
    "Diff",
    "Event",
    "Location",
    "PastDeployment",
    "Pipeline",
    "Preview",
    "Receipt",
    "Rollback",
    "TableDiff",
    "TablePlan",
    "TableProgress",
    "Update",
    "UpdateFailedError",
    "Validation",
    "Verdict",
    "spark",
]

if not TYPE_CHECKING:
    # A process that runs a user's code must confine itself before it imports gRPC or Arrow, which start threads.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        others = "errors" if name.endswith(("Error", "Location")) else "results"
        module = {"Client": "client", "spark": "interactive"}.get(name, others)
        return getattr(importlib.import_module(f"{__name__}.{module}"), name)
