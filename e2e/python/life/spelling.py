"""A pipeline as SQL."""

from life.pipelines import EXPORTS, Flow, Kind, Pipeline, Table
from life.rows import EVENT_COLUMNS

PROJECT = "name: pipeline\nlibraries: [{file: {path: pipeline.sql}}, {file: {path: functions.py}}]\n"
FUNCTIONS = "import dlt\nspark.udf.register('same', lambda n: n, 'bigint')\n"


def spell(pipeline: Pipeline) -> str:
    return "".join(f"{statement};\n" for table in pipeline.defined() for statement in _statements(pipeline, table))


def _statements(pipeline: Pipeline, table: Table) -> list[str]:
    if table.kind == Kind.VIEW:
        policy = " REFRESH POLICY INCREMENTAL" if table.is_incremental else ""
        return [f"CREATE MATERIALIZED VIEW {table.name}{policy}\n  AS {_query(pipeline, table, table.flows[0])}"]
    statements = [_heading(table)]
    for flow in table.flows:
        if flow.name:
            statements.append(f"CREATE FLOW {flow.name} AS {_action(pipeline, table, flow)}")
        elif table.kind in (Kind.CDC, Kind.SNAPSHOT):
            statements.append(_action(pipeline, table, flow))
        else:
            statements[0] += f"\n  AS {_query(pipeline, table, flow)}"
    return statements


def _heading(table: Table) -> str:
    heading, properties = f"CREATE STREAMING TABLE {table.name}", []
    if table.kind == Kind.MERGE:
        heading += " (id INT, who STRING, n BIGINT)"
    if table.quarantines:
        heading += " (CONSTRAINT sound EXPECT (n % 4 <> 3) ON VIOLATION QUARANTINE)"
    if table.is_protected:
        properties.append("pipelines.reset.allowed = false")
    if table.expires:
        properties.append("alluvium.retention.column = 'day', alluvium.retention.period = '30 days'")
    return f"{heading}\n  TBLPROPERTIES ({', '.join(properties)})" if properties else heading


def _action(pipeline: Pipeline, table: Table, flow: Flow) -> str:
    stored = f"STORED AS SCD TYPE {2 if table.keeps_history else 1}"
    if table.kind == Kind.SNAPSHOT:
        columns, version = ("id, who, n, seq", " VERSION BY seq") if table.is_versioned else ("id, who, n", "")
        files = f"read_files('{EXPORTS}', format => 'json', schema => '{_schema('INT')}')"
        return (
            f"APPLY CHANGES INTO {table.name}\n  FROM SNAPSHOT (SELECT {columns} FROM {files}){version}\n"
            f"  KEYS ({table.key}) {stored}"
        )
    query = _query(pipeline, table, flow)
    if table.kind == Kind.CDC:
        return (
            f"APPLY CHANGES INTO {table.name}\n  FROM ({query})\n"
            f"  KEYS ({table.key}) APPLY AS DELETE WHEN op = 'D' SEQUENCE BY seq COLUMNS id, who, n {stored}"
        )
    return adding(table.name, query) if table.kind == Kind.MERGE else f"INSERT INTO {table.name} BY NAME\n  {query}"


def adding(name: str, amounts: str) -> str:
    return (
        f"MERGE INTO {name} t USING ({amounts}) s ON t.id = s.id"
        " WHEN MATCHED THEN UPDATE SET n = t.n + s.n WHEN NOT MATCHED THEN INSERT *"
    )


def _query(pipeline: Pipeline, table: Table, flow: Flow) -> str:
    rows, items = f"{_source(pipeline, table, flow)} e", {column: f"e.{column}" for column in EVENT_COLUMNS}
    if flow.joins:
        rows += f" {'LEFT JOIN' if flow.is_left_join else 'JOIN'} {flow.joins} j ON e.id = j.id"
        items["n"] = "e.n + coalesce(j.n, 0) AS n"
    amount = "same({})".format if pipeline.calls_python else str
    if flow.drops is not None:
        rows += f" WHERE {amount('e.n')} % 5 <> {flow.drops}"
    if table.kind in (Kind.AGGREGATE, Kind.VIEW):
        return f"SELECT {table.key}, count(*) AS members, sum({amount('n')}) AS n FROM {rows} GROUP BY {table.key}"
    if table.kind == Kind.MERGE:
        return f"SELECT id, who, sum({amount('n')}) AS n FROM {rows} GROUP BY id, who"
    select = "SELECT DISTINCT" if table.kind == Kind.DISTINCT or flow.is_distinct else "SELECT"
    return f"{select} {', '.join(items.values())} FROM {rows}"


def _source(pipeline: Pipeline, table: Table, flow: Flow) -> str:
    if table.kind == Kind.VIEW:
        return flow.source
    if flow.reads_files:
        schema = _schema("BIGINT" if pipeline.is_wide else "INT")
        limit = ", maxFilesPerTrigger => 1" if flow.is_file_by_file else ""
        return f"STREAM read_files('{flow.source}', format => 'json', schema => '{schema}'{limit})"
    skips = pipeline.skips_changes or table.is_protected
    return f"STREAM({flow.source})" + (" WITH (skipChangeCommits = true)" if skips else "")


def _schema(amount: str) -> str:
    return f"id INT, who STRING, n {amount}, seq INT, op STRING, day DATE"
