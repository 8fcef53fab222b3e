"""A DMS pipeline in Python gives the same tables as its twin in SQL."""

import shutil
import subprocess

from deltalake import DeltaTable

from package import REPOSITORY
from package.projects import Project

PYTHON = """
    @dlt.table(comment="As DMS wrote it", table_properties={"quality": "bronze"})
    @dlt.expect_or_drop("has_id", "Id IS NOT NULL")
    def bronze():
        return (
            spark.readStream.format("cloudFiles")
            .option("cloudFiles.format", "csv")
            .option("cloudFiles.inferColumnTypes", True)
            .option("cloudFiles.schemaLocation", "/tmp/schemas")
            .load(spark.conf.get("landing"))
            .withColumn("File", col("_metadata.file_name"))
        )

    dlt.create_streaming_table("silver")
    dlt.apply_changes(
        target="silver",
        source="bronze",
        keys=["Id"],
        sequence_by=col("dmsTimestamp"),
        apply_as_deletes=expr("Op = 'D'"),
        except_column_list=["Op", "dmsTimestamp", "_rescued_data", "File"],
        stored_as_scd_type="2",
    )
"""

SQL = """
    CREATE OR REFRESH STREAMING TABLE bronze (CONSTRAINT has_id EXPECT (Id IS NOT NULL) ON VIOLATION DROP ROW)
    COMMENT 'As DMS wrote it' TBLPROPERTIES (quality = 'bronze')
    AS SELECT *, _metadata.file_name AS File
    FROM cloud_files('${landing}', 'csv', map('cloudFiles.inferColumnTypes', 'true'));

    CREATE OR REFRESH STREAMING TABLE silver;
    APPLY CHANGES INTO silver FROM STREAM(bronze) KEYS (Id) APPLY AS DELETE WHEN Op = 'D' SEQUENCE BY dmsTimestamp
    COLUMNS * EXCEPT (Op, dmsTimestamp, _rescued_data, File) STORED AS SCD TYPE 2;
"""

DROPS = [
    "Op,dmsTimestamp,Id,Name\nI,2024-03-01 00:00:00,1,Ann\nI,2024-03-01 00:00:00,2,Bo\nI,2024-03-01 00:00:00,,nobody\n",
    "Op,dmsTimestamp,Id,Name,City\nU,2024-03-03 00:00:00,1,Anne,Oslo\nD,2024-03-04 00:00:00,2,Bo,\n"
    "U,2024-03-02 00:00:00,1,Anna,Bern\n",
]


def shape(project, table):
    delta = DeltaTable(project.table(table))
    metadata = delta.metadata()
    return delta.schema().to_json(), metadata.description, metadata.configuration.get("quality"), delta.version()


def test_csv_bronze_and_type_2_history(tmp_path):
    python, sql = Project(tmp_path / "python"), Project(tmp_path / "sql")
    python.python(PYTHON)
    sql.write("pipeline.sql", SQL)
    landing = f"landing={tmp_path / 'landing'}"
    for number, drop in enumerate(DROPS):
        Project(tmp_path).write(f"landing/{number}.csv", drop)
        python.update("--set", landing)
        sql.run("--set", landing)
        assert python.tables("bronze", "silver") == sql.tables("bronze", "silver")
        assert [shape(python, name) for name in ("bronze", "silver")] == [shape(sql, n) for n in ("bronze", "silver")]

    assert python.rows("SELECT Id, Name, City, day(__START_AT), day(__END_AT) FROM silver ORDER BY 1, 4") == [
        (1, "Ann", None, 1, 2),
        (1, "Anna", "Bern", 2, 3),
        (1, "Anne", "Oslo", 3, None),
        (2, "Bo", None, 1, 4),
    ]


def test_the_example_gives_the_tables_of_the_sql_example(project):
    environment = project.environment | {"ALLUVIUM": str(project.binary), "TMPDIR": str(project.folder)}
    subprocess.run([REPOSITORY / "examples/dms-python/run"], env=environment, check=True)
    python = Project(next(project.folder.glob("alluvium-example.*")))

    for drop in sorted((REPOSITORY / "examples/dms/drops").iterdir()):
        shutil.copytree(drop, project.folder / "landing", dirs_exist_ok=True)
        project.command(
            "run", str(REPOSITORY / "examples/dms/pipeline.sql"), "--set", f"landing={project.folder}/landing"
        )

    names = ("subscriptions_raw", "subscription_history", "seats_by_tier")
    assert python.tables(*names) == project.tables(*names)
    assert python.tables("seats_by_tier") == [[("business", 2, 65), ("team", 3, 13)]]
