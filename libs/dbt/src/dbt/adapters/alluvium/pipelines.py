"""The pipeline that keeps one materialized view or streaming table."""

import hashlib

from alluvium import AlluviumError, Update
from dbt.adapters.base.relation import BaseRelation
from dbt.adapters.events.logging import AdapterLogger

from .connections import Handle
from .relation import DEFAULT_CATALOG

_logger = AdapterLogger("Alluvium")
_MAX_NAME_BYTES = 200


def name_for(relation: BaseRelation) -> str:
    parts = ("dbt", relation.database, relation.schema, relation.identifier)
    name = ".".join(part for part in parts if part).lower().replace(f"dbt.{DEFAULT_CATALOG}.", "dbt.", 1)
    if len(encoded := name.encode()) <= _MAX_NAME_BYTES:
        return name
    digest = hashlib.sha256(encoded).hexdigest()[:16]
    return f"{encoded[: _MAX_NAME_BYTES - len(digest) - 1].decode(errors='ignore')}-{digest}"


def deploy(handle: Handle, name: str, sql: str) -> list[str]:
    """It replaces, since the same model is the same pipeline from whichever folder dbt runs in."""
    return handle.client.deploy_sql(name, sql, replace=True).warnings


def run(handle: Handle, name: str, sql: str, *, full_refresh: bool, allow_data_loss: bool) -> Update:
    warnings = deploy(handle, name, sql)
    handle.pipeline = name
    try:
        update = handle.client.run(
            name, full_refresh_all=full_refresh, allow_data_loss=full_refresh and allow_data_loss
        )
    except AlluviumError as error:
        if "--allow-data-loss" not in error.help:
            raise
        advice = error.help.replace("pass --allow-data-loss", "set `allow_data_loss` in the model's config")
        raise AlluviumError(error.kind, error.message, advice) from None
    finally:
        handle.pipeline = None
    for warning in dict.fromkeys([*warnings, *update.warnings]):
        _logger.warning("{}", warning)
    return update


def delete(handle: Handle, name: str) -> None:
    try:
        handle.client.delete(name)
    except AlluviumError as error:
        if error.kind != "not_found":
            raise
