"""What dbt and the macros ask of Alluvium."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import agate
from dbt.adapters.base.column import Column as BaseColumn
from dbt.adapters.base.impl import ConstraintSupport
from dbt.adapters.base.meta import available
from dbt.adapters.base.relation import BaseRelation
from dbt.adapters.capability import Capability, CapabilityDict, CapabilitySupport, Support
from dbt.adapters.contracts.connection import AdapterResponse
from dbt.adapters.events.logging import AdapterLogger
from dbt.adapters.protocol import AdapterConfig
from dbt.adapters.sql.impl import SQLAdapter
from dbt_common.contracts.constraints import ConstraintType
from dbt_common.contracts.metadata import CatalogTable, ColumnMetadata, TableMetadata
from dbt_common.exceptions import DbtRuntimeError

from . import pipelines, seeds, text
from .connections import AlluviumConnectionManager, Handle, Row
from .relation import DEFAULT_CATALOG, AlluviumColumn, AlluviumRelation, Kind

_logger = AdapterLogger("Alluvium")


@dataclass
class AlluviumConfig(AdapterConfig):
    partition_by: str | list[str] | None = None
    cluster_by: str | list[str] | None = None
    tblproperties: dict[str, Any] | None = None
    allow_data_loss: bool | None = None


@dataclass(frozen=True)
class _Stored:
    kind: Kind
    pipeline: str | None


def _information(view: str, relation: BaseRelation) -> str:
    """The rows of a view of `information_schema` for a relation, or for a schema."""
    table = f" and lower(table_name) = {text.string(relation.identifier.lower())}" if relation.identifier else ""
    schema = text.string((relation.schema or "default").lower())
    catalog = text.name(relation.database or DEFAULT_CATALOG)
    return f"{catalog}.information_schema.{view} where lower(table_schema) = {schema}{table}"


class AlluviumAdapter(SQLAdapter):
    ConnectionManager = AlluviumConnectionManager
    Relation = AlluviumRelation
    Column = AlluviumColumn
    AdapterSpecificConfigs = AlluviumConfig

    CONSTRAINT_SUPPORT: ClassVar[dict[ConstraintType, ConstraintSupport]] = {  # type: ignore[misc]
        ConstraintType.check: ConstraintSupport.ENFORCED,
        ConstraintType.not_null: ConstraintSupport.ENFORCED,
        ConstraintType.unique: ConstraintSupport.NOT_SUPPORTED,
        ConstraintType.primary_key: ConstraintSupport.NOT_ENFORCED,
        ConstraintType.foreign_key: ConstraintSupport.NOT_ENFORCED,
    }
    _capabilities = CapabilityDict({Capability.GetCatalogForSingleRelation: CapabilitySupport(Support.Full)})

    @property
    def _handle(self) -> Handle:
        handle: Handle = self.connections.get_thread_connection().handle
        return handle

    def _rows(self, sql: str) -> list[Row]:
        """Values as they are. `execute` would guess the types of texts anew."""
        rows: list[Row] = self.connections.add_select_query(sql)[1].fetchall()
        return rows

    # Text

    @classmethod
    def date_function(cls) -> str:
        return "current_timestamp()"

    @available
    @classmethod
    def quote(cls, identifier: str) -> str:
        return text.name(identifier)

    @available
    def literal(self, value: object) -> str:
        return text.literal(value)

    @available
    def standardize_grants_dict(self, grants_table: agate.Table) -> dict[str, list[str]]:
        """Leaves out the rights that come from the schema or the catalog."""
        grants: dict[str, list[str]] = {}
        for row in grants_table:
            if row["objectType"] == "TABLE":
                grants.setdefault(row["actionType"].lower(), []).append(row["principal"])
        return grants

    def valid_incremental_strategies(self) -> list[str]:
        return ["append", "merge", "insert_overwrite"]

    @available.parse(lambda *arguments: "false")
    def partitions_in(self, source: BaseRelation, columns: Sequence[str]) -> str:
        """A condition that holds for the rows of the partitions for which `source` has rows."""
        names = list(map(text.name, columns))
        rows = self._rows(f"select distinct {', '.join(names)} from {source}")
        # An empty string is stored as NULL in a partition column.
        return text.any_of(
            [
                " and ".join(
                    f"nullif(cast({name} as string), '') is null"
                    if value in (None, "")
                    else f"{name} = {text.literal(value)}"
                    for name, value in zip(names, row, strict=True)
                )
                for row in rows
            ]
        )

    # The catalogue

    def list_schemas(self, database: str) -> list[str]:
        catalog = text.name((database or DEFAULT_CATALOG).strip("`"))
        return [name for (name,) in self._rows(f"select schema_name from {catalog}.information_schema.schemata")]

    @available.parse(lambda *arguments, **named: False)
    def check_schema_exists(self, database: str, schema: str) -> bool:
        return schema.lower() in self.list_schemas(database)

    def list_relations_without_caching(self, schema_relation: BaseRelation) -> list[BaseRelation]:
        schema = schema_relation.without_identifier()
        return [
            self.Relation.create(schema.database, schema.schema, name, Kind.of(kind))  # type: ignore[arg-type]
            for name, kind in self._rows(f"select table_name, table_type from {_information('tables', schema)}")
        ]

    @available.parse_list
    def get_columns_in_relation(self, relation: BaseRelation) -> list[BaseColumn]:
        return [AlluviumColumn(column.name, column.type) for column in self._columns(relation)]

    @available.parse_list
    def get_column_schema_from_query(self, sql: str) -> list[BaseColumn]:
        return [AlluviumColumn(name, data_type) for name, data_type, _ in self._rows(f"describe query {sql}")]

    def _columns(self, relation: BaseRelation) -> list[ColumnMetadata]:
        wanted = "full_data_type, ordinal_position, column_name, comment"
        rows = self._rows(f"select {wanted} from {_information('columns', relation)} order by ordinal_position")
        return [ColumnMetadata(*row) for row in rows]

    @available.parse_none
    def get_catalog_for_single_relation(self, relation: BaseRelation) -> CatalogTable | None:
        wanted = "table_type, table_schema, table_name, table_catalog, comment"
        rows = self._rows(f"select {wanted} from {_information('tables', relation)}")
        if not rows:
            return None
        kind, *others = rows[0]
        columns = {column.name: column for column in self._columns(relation)}
        return CatalogTable(TableMetadata(Kind.of(kind).value, *others), columns, stats={})

    def _stored(self, relation: BaseRelation) -> _Stored | None:
        rows = self._rows(f"select table_type, pipeline from {_information('tables', relation)}")
        return _Stored(Kind.of(rows[0][0]), rows[0][1]) if rows else None

    # Dropping

    def _refuse_foreign(self, relation: BaseRelation, stored: _Stored) -> None:
        if stored.pipeline and stored.pipeline != pipelines.name_for(relation):
            raise DbtRuntimeError(
                f"{relation} belongs to the pipeline `{stored.pipeline}`, so dbt leaves it alone. "
                "Give the model another name, or drop the table yourself."
            )

    @available.parse_none
    def drop_relation(self, relation: BaseRelation) -> None:
        """Drops whatever has the name, together with its pipeline, even if other models read it."""
        if stored := self._stored(relation):
            self._refuse_foreign(relation, stored)
            if stored.pipeline:
                with self.connections.exception_handler(""):
                    pipelines.delete(self._handle, stored.pipeline)
            self.execute(f"drop view {relation}" if stored.kind == Kind.View else f"drop table {relation} force")
        self.cache_dropped(relation)

    def drop_schema(self, relation: BaseRelation) -> None:
        for each in self.list_relations_without_caching(relation):
            self.drop_relation(each)
        self.cache.drop_schema(relation.database, relation.schema)

    @available.parse_none
    def make_way(self, relation: BaseRelation, sql: str) -> None:
        """Drops a relation of another kind that has this one's name, once the query to replace it is found sound."""
        existing = self.get_relation(relation.database, relation.schema, relation.identifier)
        if existing and existing.type != relation.type:
            self.execute(f"describe query {sql}")
            self.drop_relation(existing)

    # Pipelines

    @available.parse_none
    def run_pipeline(
        self, relation: BaseRelation, definition: str, full_refresh: bool, allow_data_loss: bool
    ) -> AdapterResponse:
        """Deploys a materialized view or a streaming table, and brings it up to date.

        `definition` is what follows the name in its `CREATE` statement.
        """

        def statement(named: BaseRelation) -> str:
            return f"create {str(relation.type).replace('_', ' ')} {named}\n{definition}"

        handle, name, stored = self._handle, pipelines.name_for(relation), self._stored(relation)
        _logger.debug("{}", f"Running the pipeline {name}: {statement(relation)}")
        with self.connections.exception_handler(definition):
            if stored:
                self._refuse_foreign(relation, stored)
            if stored and not stored.pipeline:
                # A mistake in the model must not cost the table or view that is there.
                trial = relation.incorporate(path={"identifier": f"{relation.identifier}__dbt_tmp"})
                pipelines.deploy(handle, pipelines.name_for(trial), statement(trial))
                pipelines.delete(handle, pipelines.name_for(trial))
                self.drop_relation(relation)
                stored = None
            rebuild = stored is not None and (full_refresh or str(stored.kind) != str(relation.type))
            try:
                update = pipelines.run(
                    handle, name, statement(relation), full_refresh=rebuild, allow_data_loss=allow_data_loss
                )
            finally:
                # Nothing else would ever lead dbt to a pipeline that has no table.
                if is_absent := not stored and not self._stored(relation):
                    pipelines.delete(handle, name)
        if is_absent:
            raise DbtRuntimeError(f"{relation} was not made, since its source has no data yet to take columns from")
        self.cache_dropped(relation)
        rows = sum(table.output_rows for table in update.tables.values())
        return AdapterResponse(_message=f"OK {rows}", code="OK", rows_affected=rows, query_id=update.id)

    # Seeds

    @classmethod
    def convert_text_type(cls, agate_table: agate.Table, col_idx: int) -> str:
        return "string"

    @classmethod
    def convert_number_type(cls, agate_table: agate.Table, col_idx: int) -> str:
        return seeds.number_type(agate_table.columns[col_idx])

    @classmethod
    def convert_integer_type(cls, agate_table: agate.Table, col_idx: int) -> str:
        return cls.convert_number_type(agate_table, col_idx)

    @classmethod
    def convert_datetime_type(cls, agate_table: agate.Table, col_idx: int) -> str:
        return "timestamp"

    @classmethod
    def convert_time_type(cls, agate_table: agate.Table, col_idx: int) -> str:
        """Delta stores neither times of day nor intervals."""
        return "string"

    @available.parse_none
    def load_seed(
        self, relation: BaseRelation, clauses: str, table: agate.Table, column_types: Mapping[str, str]
    ) -> None:
        """Replaces the table in one commit. Rows that need several statements are gathered beside it first."""
        types = {
            name: column_types.get(name) or self.convert_type(table, index) or "string"
            for index, name in enumerate(table.column_names)
        }
        query, *others = seeds.queries(table, types)
        gathered = relation.incorporate(path={"identifier": f"{relation.identifier}__dbt_tmp"})
        try:
            if others:
                self.add_query(f"create or replace table {gathered} as {query}", False, abridge_sql_log=True)
                for other in others:
                    self.add_query(f"insert into {gathered} {other}", False, abridge_sql_log=True)
                query = f"select * from {gathered}"
            self.make_way(relation, query)
            self.add_query(f"create or replace table {relation} {clauses} as {query}", False, abridge_sql_log=True)
        finally:
            if others:
                self.drop_relation(gathered)
