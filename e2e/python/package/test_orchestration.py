"""examples/orchestration, against a real server.

Neither orchestrator is installed by default. The tasks' functions then run under stand-ins for the decorators, which
checks their use of Alluvium and nothing else. ALLUVIUM_TEST_AIRFLOW and ALLUVIUM_TEST_DAGSTER each name a Python that
has that orchestrator and the client's dependencies, and make it run its example.
"""

import os
import subprocess
import sys

import alluvium
import pytest

from lakes import PATIENCE_SECONDS
from package import REPOSITORY, SOURCE
from package.projects import Project

EXAMPLES = REPOSITORY / "examples/orchestration"
REAL = {
    "airflow": """
from datetime import UTC, datetime
from airflow_dag import dag
sys.exit(dag.test(logical_date=datetime.fromisoformat(day).replace(tzinfo=UTC)).state != "success")
""",
    "dagster": """
import dagster, dagster_asset
sys.exit(not dagster.materialize([dagster_asset.revenue], partition_key=day, raise_on_error=False).success)
""",
}
STAND_INS = {
    "airflow": """
from unittest.mock import MagicMock
sys.modules["airflow.sdk"] = sdk = MagicMock()
import airflow_dag
sdk.task.call_args.args[0](ds=day)
""",
    "dagster": """
from unittest.mock import MagicMock
sys.modules["dagster"] = dagster = MagicMock()
import dagster_asset
dagster.asset.return_value.call_args.args[0](MagicMock(partition_key=day))
""",
}


@pytest.mark.parametrize("orchestrator", REAL)
def test_a_task_runs_its_day_and_fails_with_the_pipeline(project: Project, orchestrator: str) -> None:
    python = os.environ.get(f"ALLUVIUM_TEST_{orchestrator.upper()}")
    script = "import sys; day = sys.argv[1]" + (REAL if python else STAND_INS)[orchestrator]
    with project.server() as address, alluvium.Client(address) as client:
        environment = project.environment | {
            "ALLUVIUM_SERVER": address,
            "PYTHONPATH": os.pathsep.join([str(SOURCE), str(EXAMPLES)]),
            "PYTHONDONTWRITEBYTECODE": "1",
            "AIRFLOW_HOME": str(project.folder),
            "AIRFLOW__CORE__DAGS_FOLDER": str(EXAMPLES),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "DAGSTER_DISABLE_TELEMETRY": "1",
        }

        def run(*arguments: str, status: int = 0) -> str:
            command = [python or sys.executable, *arguments]
            done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
            assert done.returncode == status, done.stdout + done.stderr
            return done.stdout + done.stderr

        if python and orchestrator == "airflow":
            run("-m", "airflow", "db", "migrate")
        client.query("CREATE TABLE orders AS SELECT make_date(2026, 1, id) AS day, 3 - id AS cents FROM range(1, 4)")
        client.deploy(EXAMPLES / "pipeline.sql", name="daily", configuration={"day": "2026-01-01"})
        run("-c", script, "2026-01-02")
        assert "the expectation `positive`" in run("-c", script, "2026-01-03", status=1)
        assert client.query("SELECT string(day) AS day, cents FROM revenue").to_pylist() == [
            {"day": "2026-01-02", "cents": 1}
        ]
