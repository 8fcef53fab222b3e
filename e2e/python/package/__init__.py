"""Tests of the Python package and of the public API, against the real binary. They need `buf` and `grpcurl` on PATH."""

import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[3]
SOURCE = REPOSITORY / "libs/python/src"

sys.path.insert(0, str(SOURCE))
pytest.register_assert_rewrite("package.projects")
