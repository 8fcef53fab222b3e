"""Structured Streaming jobs: scripts that write tables and start queries by themselves."""
