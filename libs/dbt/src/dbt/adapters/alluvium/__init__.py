"""The dbt adapter for Alluvium."""

from dbt.adapters.base.plugin import AdapterPlugin
from dbt.include.alluvium import PACKAGE_PATH

from .adapter import AlluviumAdapter
from .connections import AlluviumCredentials

Plugin = AdapterPlugin(
    adapter=AlluviumAdapter,  # type: ignore[arg-type]
    credentials=AlluviumCredentials,
    include_path=PACKAGE_PATH,
)
