"""`spark.catalog`."""

from typing import Any, NoReturn

from pyspark.sql.catalog import Column, Table

from . import reader, text
from .context import current
from .problems import AnalysisException


def has_table(name: str) -> bool:
    """The name is SQL, and may be a path."""
    try:
        current().run(f"DESCRIBE DETAIL {name}")
    except AnalysisException as error:
        if not error.message.startswith(("there is no table", "there is no Delta table")):
            raise
        return False
    return True


class Catalog:
    def tableExists(self, tableName: str, dbName: str | None = None) -> bool:
        name, context = f"{dbName}.{tableName}" if dbName else tableName, current()
        context.note_look()
        if context.syntax_only or name.lower() in context.views:
            return True
        is_declared = text.split_name(name)[-1].lower() in context.graph.own_names()
        return (is_declared and context.graph.has_loaded) or has_table(text.name(name))

    def listTables(self, dbName: str | None = None, pattern: str | None = None) -> list[Table]:
        clauses = f" IN {text.name(dbName)}" if dbName else ""
        found = current().look(f"SHOW TABLES{clauses}{f' LIKE {text.string(pattern)}' if pattern else ''}").to_pylist()
        return [Table(row["tableName"], None, [row["database"]], None, "MANAGED", False) for row in found]

    def listColumns(self, tableName: str, dbName: str | None = None) -> list[Column]:
        schema = reader.table(f"{dbName}.{tableName}" if dbName else tableName, {}, streaming=False).schema()
        return [Column(field.name, None, field.dataType.simpleString(), True, False, False, False) for field in schema]

    def databaseExists(self, dbName: str) -> bool:
        """A schema needs no creating."""
        return True

    def currentCatalog(self) -> str:
        return current().place()[0] or "spark_catalog"

    def currentDatabase(self) -> str:
        return current().place()[1] or "default"

    def setCurrentCatalog(self, catalogName: str) -> None:
        current().namespace.append(f"USE CATALOG {text.name(catalogName)}")

    def setCurrentDatabase(self, dbName: str) -> None:
        current().namespace.append(f"USE SCHEMA {text.name(dbName)}")

    def dropTempView(self, viewName: str) -> bool:
        return bool(current().views.pop(viewName.lower(), None) or current().shared_views.pop(viewName.lower(), None))

    def dropGlobalTempView(self, viewName: str) -> bool:
        return self.dropTempView(f"global_temp.{viewName}")

    def _cache(self, *arguments: Any, **named: Any) -> None:
        """Each query reads the latest version, so there is nothing to keep or to refresh."""

    cacheTable = uncacheTable = clearCache = refreshTable = refreshByPath = _cache

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"`spark.catalog.{name}` is not supported")
