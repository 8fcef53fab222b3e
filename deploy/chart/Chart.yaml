apiVersion: v2
name: alluvium
description: Incremental ETL on Delta Lake, as a cluster of four services or as CronJobs
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
