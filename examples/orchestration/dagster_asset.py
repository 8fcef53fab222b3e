"""A Dagster asset that runs the deployed pipeline `daily` for a day. It needs ALLUVIUM_SERVER and ALLUVIUM_TOKEN."""

import alluvium
import dagster as dg


@dg.asset(partitions_def=dg.DailyPartitionsDefinition("2026-01-01"), pool="daily")
def revenue(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
    with alluvium.Client() as client:
        update = client.run("daily", configuration={"day": context.partition_key})
    return dg.MaterializeResult(metadata={"update_id": update.id, "rows": update.tables["revenue"].output_rows})


defs = dg.Definitions(assets=[revenue])
