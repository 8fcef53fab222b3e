"""Turns pipelines that were written for Databricks into Alluvium's SQL.

It replaces `dlt` and `pyspark` and amends SQLFrame for the whole process, so only `alluvium.bridge` imports it.
"""
