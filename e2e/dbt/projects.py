"""What the tests do to a project."""

from pathlib import Path

from dbt.tests.util import run_dbt


class Shop:
    """A project whose models a test writes as it goes, and whose tables it reads through the client."""

    def __init__(self, project, client):
        self.root, self.schema, self.client = Path(project.project_root), project.test_schema, client

    def write(self, path, text):
        (self.root / path).parent.mkdir(exist_ok=True)
        (self.root / path).write_text(text)

    def model(self, name, materialized, sql, **config):
        self.write(f"models/{name}.sql", f"{{{{ config(**{dict(config, materialized=materialized)!r}) }}}}\n{sql}")

    def sql(self, sql):
        """`@` stands for the schema."""
        return [tuple(row.values()) for row in self.client.query(sql.replace("@", f"{self.schema}.")).to_pylist()]

    def rows(self, table):
        return sorted(self.sql(f"select * from @{table}"), key=repr)

    def kinds(self):
        where = f"table_schema = '{self.schema}'"
        return dict(self.sql(f"select table_name, table_type from information_schema.tables where {where}"))

    def pipelines(self):
        prefix = f"dbt.{self.schema}."
        return {each.name.removeprefix(prefix) for each in self.client.pipelines() if each.name.startswith(prefix)}

    def dbt(self, *arguments):
        return run_dbt(list(arguments))

    def failure(self, *arguments):
        (failed,) = [each for each in run_dbt(list(arguments), expect_pass=False) if each.status == "error"]
        return failed.message
