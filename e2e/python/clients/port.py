"""A server's PostgreSQL port, and the tables that clients find there."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg

from cluster.certificates import Authority
from cluster.deployment import Deployment
from cluster.pipelines import Pipeline
from cluster.tokens import TOKENS, require_tokens
from cluster.waiting import PATIENCE_SECONDS, eventually

ENDLESS = "range(1000000000000000)"

# Both dialects read these rows alike.
ORDERS = """VALUES
    (1, 'Ada', 'north', 3, 19.99, 0.5, true, DATE '2024-01-31', TIMESTAMP '2024-01-31 23:30:00'),
    (2, 'bob', 'south', 7, 5.00, 1.5, false, DATE '2024-02-29', TIMESTAMP '2024-02-29 12:00:00.25'),
    (3, 'Zoë', 'north', -7, 120.50, 2.5, true, DATE '2024-03-10', TIMESTAMP '2024-03-10 07:30:00'),
    (4, 'Ada', NULL, NULL, NULL, NULL, NULL, NULL, NULL),
    (5, NULL, 'east', 2, 0.05, -2.5, false, DATE '2023-01-01', TIMESTAMP '2023-01-01 00:00:00'),
    (6, 'd_e%', 'south', 10, 33.33, 10.25, true, DATE '2024-12-30', TIMESTAMP '2024-12-30 18:45:59.999999')"""

TABLES = f"""
CREATE MATERIALIZED VIEW orders (
    id BIGINT NOT NULL COMMENT 'The number on the receipt', customer STRING, region STRING, quantity INT,
    price DECIMAL(10, 2), weight DOUBLE, paid BOOLEAN, day DATE, placed TIMESTAMP, wall TIMESTAMP_NTZ
) COMMENT 'One row for each order' AS SELECT *, CAST(col9 AS TIMESTAMP_NTZ) FROM {ORDERS};

CREATE MATERIALIZED VIEW shop.kinds AS SELECT
    1 AS id, true AS flag, -8Y AS tiny, -300S AS small, 9223372036854775807L AS big, 1.5F AS single, 0.1D AS wide,
    -12345678901234567890.000100BD AS exact, 'naïve "text"' AS `Mixed Case`, X'00FF5C' AS bytes,
    DATE '1969-12-31' AS day, TIMESTAMP '2024-06-01 12:00:00.000123Z' AS instant,
    TIMESTAMP_NTZ '1999-12-31 23:59:59.5' AS wall, array(1, NULL, 3) AS numbers,
    array('a,b', 'NULL', NULL, '', 'q"\\\\') AS words, named_struct('a', 1, 'b', array('x')) AS record,
    map('k', 2) AS pairs, array(array(1), array(2, 3)) AS nested, parse_json('{{"v": [1, null]}}') AS anything;
"""


class Port:
    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        server = deployment.servers[0]
        line = eventually("the port is open", lambda: server.address and server.output.partition("postgresql://")[2])
        self.number = int(line.split()[0].rsplit(":", 1)[1])

    @property
    def options(self) -> dict[str, str]:
        """As libpq names them."""
        place = {"host": "127.0.0.1", "port": str(self.number), "dbname": "postgres"}
        trust = {"sslmode": "verify-full", "sslrootcert": str(self.deployment.authority)}
        return place | trust | {"user": "analyst", "password": TOKENS["reader"]}

    def connect(self, **options: object) -> psycopg.Connection:
        return psycopg.connect(**self.options | {"autocommit": True} | options)

    def psql(self, *commands: str, status: int = 0) -> str:
        """Gives rows with bars between their values, and then the errors."""
        command = ["psql", "-XA", psycopg.conninfo.make_conninfo(**self.options)]
        done = subprocess.run(
            command + [f"--command={one}" for one in commands],
            env={"PATH": os.environ["PATH"], "PGCLIENTENCODING": "UTF8"},
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr


@contextmanager
def serving(folder: Path) -> Iterator[Port]:
    """With tokens and TLS."""
    with Deployment(folder) as deployment:
        authority = Authority(folder, "ours")
        require_tokens(deployment)
        deployment.authority = authority.certificate
        deployment.serve("--postgres-port", 0, "--tls-ca", authority.certificate, *authority.issue("server").flags)
        deployment.wait_for_workers()
        Pipeline(deployment, "default", TABLES).deploy().update()
        deployment.sql("CREATE VIEW shop.paid_orders AS SELECT id, price FROM default.orders WHERE paid")
        yield Port(deployment)
