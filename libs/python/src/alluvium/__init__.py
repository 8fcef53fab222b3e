"""A client for Alluvium: deploy pipelines, run them, follow them, query their tables and push rows into them."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .client import Client
    from .errors import AlluviumError, Location, UpdateFailedError
    from .results import Deployment, Event, Pipeline, Receipt, TablePlan, TableProgress, Update

__all__ = [
    "AlluviumError",
    "Client",
    "Deployment",
    "Event",
    "Location",
    "Pipeline",
    "Receipt",
    "TablePlan",
    "TableProgress",
    "Update",
    "UpdateFailedError",
]

if not TYPE_CHECKING:
    # The bridge starts for every run of a Python pipeline, and needs neither gRPC nor Arrow.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = "client" if name == "Client" else "errors" if name.endswith(("Error", "Location")) else "results"
        return getattr(importlib.import_module(f"{__name__}.{module}"), name)
