"""An Airflow 3 DAG that runs the deployed pipeline `daily` each day. It needs ALLUVIUM_SERVER and ALLUVIUM_TOKEN."""

from datetime import datetime

import alluvium
from airflow.sdk import DAG, task

with DAG("daily", schedule="@daily", start_date=datetime(2026, 1, 1), max_active_runs=1) as dag:

    @task
    def revenue(ds: str | None = None) -> int:
        with alluvium.Client() as client:
            update = client.run("daily", configuration={"day": ds})
        return update.tables["revenue"].output_rows

    revenue()
