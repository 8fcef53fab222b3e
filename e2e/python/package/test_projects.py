"""How real projects are packaged: notebooks, bundles, and paths of the workspace."""

import json

TABLE = "import dlt\ndlt.table(lambda: spark.range({}), name='{}')\n"


def notebook(*cells, language="python"):
    cells = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"metadata": {"language_info": {"name": language}}, "cells": cells}, indent=1)


def test_notebooks_run_each_other_and_may_be_sql(project):
    project.write("p/shared/size.py", "# Databricks notebook source\nSIZE = 2\n" + TABLE.format(1, "common"))
    project.write("p/main.ipynb", notebook("%pip install x", "%run ./shared/size", TABLE.format("SIZE", "made")))
    total = "CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n FROM made"
    project.write("p/gold.ipynb", notebook("%md\nIt's gold", "%sql\n" + total, language="sql"))
    project.write("p/explore.ipynb", notebook("raise SystemExit"))
    project.write("p/forgot.py", "@dlt.table\ndef lost(): ...\n")
    assert "forgot.py: skipped" in project.command("run", "p").stderr
    assert project.tables("common", "total") == [[(0,)], [(2,)]]

    project.write("p/shared/size.py", "# MAGIC %run ../main\n")
    assert "run each other" in project.command("run", "p", status=2).stderr
    project.write("p/main.ipynb", notebook("import dlt", "x = 1\ny = absent"))
    assert "y = absent" in project.command("run", "p/main.ipynb", status=2).stderr


def test_files_and_imports_follow_mounts(project):
    project.write("code/rules.py", "LEAST = 2")
    project.write("code/more.json", "3")
    project.python("""
        import json, os, pathlib, sys
        sys.path.append("/Workspace/shop")
        from rules import LEAST
        path = "/Workspace/shop/more.json"
        more = [json.load(open(path)), int(pathlib.Path(path).read_text())]
        assert os.path.isfile("/Workspace/shop/rules.py") and len(os.listdir("/Workspace/shop")) == 2
        dlt.table(lambda: spark.range(LEAST, more[0] + more[1], 2), name="t")
    """)
    project.update("--mount", "/Workspace/shop=./code")
    assert project.tables("t") == [[(2,), (4,)]]


def test_a_bundle_gives_the_files_names_and_settings_of_its_target(project):
    project.write(
        "b/databricks.yml",
        """
        bundle: {name: shop}
        include: [resources/*.yml, absent/*.yml]
        variables: {size: {default: 1}, schema: {description: It has no default.}}
        targets:
          dev: {default: true, variables: {schema: "${bundle.name}_${bundle.target}"}}
          prod:
            variables: {size: 2}
            resources: {pipelines: {etl: {catalog: main}}}
        """,
    )
    project.write(
        "b/resources/all.yml",
        """
        resources:
          pipelines:
            other: {libraries: [{file: {path: ../src/other.sql}}]}
            etl:
              catalog: trial
              schema: ${var.schema}
              configuration: {size: "${var.size}", user: "${workspace.current_user.userName}"}
              libraries: [{notebook: {path: ../src/main}}]
        """,
    )
    project.write("b/src/main.py", "import importlib\nimportlib.import_module('helper')")
    project.write("b/src/helper.py", TABLE.format("int(spark.conf.get('size'))", "t"))
    assert "--name with one of" in project.command("run", "b", status=2).stderr
    assert "`user` is left out" in project.command("run", "b", "--name", "etl").stderr
    prod = ["run", "b/databricks.yml", "--name", "etl", "--target", "prod"]
    assert "--set schema=" in project.command(*prod, status=2).stderr
    project.command(*prod, "--set", "schema=sales")
    assert project.tables("trial.shop_dev.t", "main.sales.t") == [[(0,)], [(0,), (1,)]]
