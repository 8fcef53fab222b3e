import os
import shutil
import socket
import subprocess
from pathlib import Path

from readers import read_with_deltalake


def test_the_example_runs():
    with socket.create_server(("127.0.0.1", 0)) as free:
        environment = os.environ | {"PGPORT": str(free.getsockname()[1])}
    script = Path(__file__).parents[3] / "examples/postgres/run"
    printed = subprocess.run([script], env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    tables = Path(printed.split()[-1])
    assert sorted(read_with_deltalake(tables / "sales_by_product")["sold"].to_pylist()) == [0, 2, 12]
    shutil.rmtree(tables.parents[1])
