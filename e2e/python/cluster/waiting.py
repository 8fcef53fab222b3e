"""Waiting for something that other processes do."""

import time
from collections.abc import Callable
from typing import TypeVar

# Only so that a hang fails its test.
PATIENCE_SECONDS = 90

T = TypeVar("T")


def eventually(what: str, look: Callable[[], T]) -> T:
    """The first true value that `look` gives."""
    deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.02
    while not (found := look()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.4)
    return found


def throughout(seconds: float, what: str, look: Callable[[], object]) -> None:
    """For things that must not happen. A slow machine can hide a fault from this, but cannot fail it."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert look(), f"it is no longer true that {what}"
        time.sleep(0.1)
