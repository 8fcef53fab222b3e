"""Lets `import dlt` work under pytest and in a notebook. A session puts the real module in this one's place."""

import alluvium

alluvium.spark()
