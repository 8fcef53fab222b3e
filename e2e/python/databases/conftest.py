from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

pytest.register_assert_rewrite("databases.shops", "databases.lives")

from databases.servers import SERVERS, Server, running  # noqa: E402
from databases.shops import Shop  # noqa: E402


@pytest.fixture(scope="package")
def servers() -> Iterator[Callable[[str], Server]]:
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(running(name)))


def shops(*names: str):
    @pytest.fixture(params=names)
    def shop(request, servers, tmp_path: Path) -> Shop:
        return Shop(tmp_path, servers(request.param))

    return shop


shop = shops(*SERVERS)
either = shops("postgres", "mysql")
postgres = shops("postgres", "newest-postgres")
mysql = shops("mysql", "mariadb")
