"""Names of tables, and their columns."""

from dataclasses import dataclass
from typing import ClassVar

from dbt.adapters.base.column import Column
from dbt.adapters.base.relation import BaseRelation
from dbt.adapters.contracts.relation import ComponentName
from dbt_common.dataclass_schema import StrEnum

from . import text

DEFAULT_CATALOG = "spark_catalog"


class Kind(StrEnum):
    """dbt's own kinds of relation, which cannot be extended, and streaming tables."""

    Table = "table"
    View = "view"
    CTE = "cte"
    MaterializedView = "materialized_view"
    StreamingTable = "streaming_table"
    Ephemeral = "ephemeral"
    External = "external"
    Function = "function"

    @classmethod
    def of(cls, table_type: str) -> "Kind":
        """From the `table_type` of `information_schema.tables`."""
        return cls.Table if table_type == "MANAGED" else cls(table_type.lower())


@dataclass(frozen=True, eq=False, repr=False)
class AlluviumRelation(BaseRelation):
    type: Kind | None = None  # type: ignore[assignment]
    quote_character: str = "`"
    require_alias: bool = False

    def quoted(self, identifier: str) -> str:
        return text.name(identifier)

    def render(self) -> str:
        """Leaves the default catalog out, so that a table has the name that a pipeline would give it."""
        if self.schema and (self.database or "").lower() == DEFAULT_CATALOG:
            return BaseRelation.render(self.include(database=False))
        return super().render()

    def _is_exactish_match(self, field: ComponentName, value: str) -> bool:
        """Case is ignored, in quotes too."""
        return self.path.get_lowered_part(field) == value.lower()


@dataclass
class AlluviumColumn(Column):
    """Its `dtype` is the whole type, as in `decimal(9,2)`."""

    TYPE_LABELS: ClassVar[dict[str, str]] = {"TEXT": "string", "STRING": "string", "INTEGER": "int", "FLOAT": "double"}

    @property
    def quoted(self) -> str:
        return text.name(self.column)

    @property
    def data_type(self) -> str:
        return self.dtype

    def is_string(self) -> bool:
        return self.dtype.lower().startswith(("string", "varchar", "char"))

    def is_integer(self) -> bool:
        return self.dtype.lower() in ("tinyint", "smallint", "int", "bigint")

    def is_float(self) -> bool:
        return self.dtype.lower() in ("float", "double")

    def is_numeric(self) -> bool:
        return self.dtype.lower().startswith("decimal")

    def can_expand_to(self, other_column: Column) -> bool:
        """A `string` has no length to raise, and a `varchar(n)` is a limit that someone chose."""
        return False

    @classmethod
    def string_type(cls, size: int) -> str:
        return "string"
