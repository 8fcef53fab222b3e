"""Debian's PostgreSQL JDBC driver, which Report.java calls."""

import subprocess
from pathlib import Path
from urllib.parse import urlencode

import pytest

from clients.port import Port
from cluster.waiting import PATIENCE_SECONDS

DRIVER = "/usr/share/java/postgresql.jar"

Report = dict[str, list[str]]


@pytest.fixture(scope="module")
def report(port: Port) -> Report:
    options = {name: port.options[name] for name in ("user", "password", "sslmode", "sslrootcert")}
    url = f"jdbc:postgresql://127.0.0.1:{port.number}/postgres?{urlencode(options)}"
    command = ["java", "-Duser.timezone=America/New_York", "-cp", DRIVER, Path(__file__).with_name("Report.java"), url]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    report: Report = {}
    for line in done.stdout.splitlines():
        topic, row = line.split(":", 1)
        report.setdefault(topic, []).append(row)
    return report


def test_the_server(report: Report) -> None:
    assert report["product"] == ["PostgreSQL 16"]
    assert report["session"] == ["default|true"]
    assert {"int8", "numeric", "timestamptz"} <= set(report["types"])


def test_tables(report: Report) -> None:
    assert len(report["catalogs"]) == 1
    assert {"default", "shop"} <= set(report["schemas"])
    assert report["tables"] == [
        "default|orders|TABLE|One row for each order",
        "shop|kinds|TABLE|null",
        "shop|paid_orders|VIEW|null",
    ]
    assert "keys" not in report


def test_columns(report: Report) -> None:
    assert len(report["columns"]) == 10
    assert report["columns"][0] == "id|int8|0|NO|The number on the receipt"
    assert report["columns"][4] == "price|numeric|2|YES|null"


def test_a_prepared_statement_gives_the_same_in_text_and_in_binary(report: Report) -> None:
    assert (
        report["prepared"] == ["[2, 5.00, 1.5, 2024-02-29, 2024-02-29T12:00:00.250Z, 2024-02-29T12:00:00.250, [7]]"] * 8
    )
    assert report["described"] == ["numeric", "date"]


def test_a_fetch_size_reads_a_part_of_an_endless_result(report: Report) -> None:
    assert report["fetched"] == ["1050"]
