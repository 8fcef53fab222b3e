"""Tests of `alluvium serve`, on real processes that bind and connect only to loopback.

They need PostgreSQL's `initdb` on PATH, with its other programs beside it.
"""

import pytest

pytest.register_assert_rewrite("cluster.deployment", "cluster.pipelines", "cluster.servers")
