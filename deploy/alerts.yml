# Prometheus's rules for Alluvium. Only the catalog that leads has current values.
groups:
  - name: alluvium
    rules:
      - alert: AlluviumHasNoLeader
        expr: absent(alluvium_leader == 1)
        for: 1m
        annotations:
          summary: No catalog leads, so no pipeline runs.
      - alert: AlluviumServiceHasNoWorker
        expr: alluvium_workers == 0 and on (instance) alluvium_leader == 1
        for: 1m
        annotations:
          summary: The service {{ $labels.service }} has no replica.
      - alert: AlluviumTableHasFailed
        expr: alluvium_failed == 1 and on (instance) alluvium_leader == 1
        for: 1m
        annotations:
          summary: The table {{ $labels.table }} of {{ $labels.pipeline }} has failed.
      - alert: AlluviumTableIsBehind
        expr: alluvium_lag_seconds > 900 and on (instance) alluvium_leader == 1
        annotations:
          summary: The table {{ $labels.table }} has been behind its input for over 15 minutes.
