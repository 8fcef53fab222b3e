"""Turns PySpark programs into Alluvium's SQL.

Apache's client builds the plans, and `session.py` stands in for the server that it would send them to.
"""
